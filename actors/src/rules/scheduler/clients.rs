//! The client on whose behalf each unfinished run executes.

use std::collections::HashMap;

use crate::domain::{Cause, Change, Record, Role};

/// Maps each unfinished run to the client that queued its attempt.
pub(crate) struct RunClients<Client> {
    /// By run number. A run that was loaded from the store has no entry until an approval.
    clients: HashMap<u32, Client>,
}

impl<Client: Clone> RunClients<Client> {
    pub fn new() -> Self {
        Self {
            clients: HashMap::new(),
        }
    }

    /// Assigns the attempt that `record` queues, if it queues one. `requester` is the client whose
    /// command produced `record`.
    ///
    /// A new member inherits the client of its group, and a fallback keeps that of its run.
    pub fn apply_record(&mut self, record: &Record, requester: Option<&Client>) {
        let client = match &record.change {
            Change::Admitted(admission) => match admission.role {
                Role::Member { group, .. } => self.clients.get(&group),
                Role::Child | Role::Parent => requester,
            },
            Change::Requeued { cause, .. } if *cause != Cause::Fallback => requester,
            _ => None,
        };

        if let Some(client) = client.cloned() {
            self.clients.insert(record.attempt.run.number, client);
        }
    }

    /// Assigns the run `member` to the client of the run `group`, which requeued it.
    pub fn inherit_client(&mut self, member: u32, group: u32) {
        if let Some(client) = self.clients.get(&group).cloned() {
            self.clients.insert(member, client);
        }
    }

    /// Assigns the run `run_number` to `client`, unless it has a client.
    pub fn claim_run(&mut self, run_number: u32, client: &Client) {
        self.clients
            .entry(run_number)
            .or_insert_with(|| client.clone());
    }

    /// Removes the entry of a run that has ended.
    pub fn remove_run(&mut self, run_number: u32) {
        self.clients.remove(&run_number);
    }

    pub fn find_client(&self, run_number: u32) -> Option<&Client> {
        self.clients.get(&run_number)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::{Status, Task};
    use crate::rules::fixtures::build_run;

    fn build_admission_record(run_number: u32, role: Role) -> Record {
        let run = build_run(run_number, Task::new("prompt"), role);
        run.build_record(0, Change::Admitted(run.admission.clone()))
    }

    fn build_requeue_record(run_number: u32, cause: Cause) -> Record {
        let run = build_run(run_number, Task::new("prompt"), Role::Child);
        let change = Change::Requeued {
            route: run.admission.route.clone(),
            cause,
            after: Status::Failed,
            prompt: None,
        };
        run.build_record(0, change)
    }

    #[test]
    fn attempt_belongs_to_requester_unless_it_is_member_or_fallback() {
        let build_member_role = |group| Role::Member {
            group,
            position: 0,
            item: None,
        };
        let mut clients = RunClients::new();
        clients.claim_run(9, &"approver");

        // Record, requester, expected client of the record's run.
        for (record, requester, expected) in [
            (build_admission_record(1, Role::Child), "first", "first"),
            (
                build_admission_record(2, build_member_role(1)),
                "second",
                "first",
            ),
            (build_requeue_record(2, Cause::Fallback), "second", "first"),
            (build_requeue_record(2, Cause::Resume), "second", "second"),
            (
                build_admission_record(3, build_member_role(9)),
                "second",
                "approver",
            ),
        ] {
            clients.apply_record(&record, Some(&requester));
            let actual = clients.find_client(record.attempt.run.number);
            assert_eq!(actual, Some(&expected), "{record:?}");
        }
        clients.claim_run(1, &"approver");
        assert_eq!(clients.find_client(1), Some(&"first"));

        clients.inherit_client(4, 1);
        assert_eq!(clients.find_client(4), Some(&"first"));
    }
}
