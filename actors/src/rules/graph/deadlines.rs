//! Timeouts for dependencies that are never submitted or never end.

use std::time::Duration;

use humantime::format_duration;

use super::Graph;
use super::plan::Deadline;
use crate::domain::{Code, Error, Millis, Run};
use crate::text::format_truncated_list;

/// The timeout for the submission of a dependency that does not exist yet.
const SUBMISSION_TIMEOUT: Duration = Duration::from_secs(5);

impl Graph {
    /// Fails the attempt of `deadline` if the attempt is still waiting for its dependencies.
    pub fn expire_deadline(&mut self, deadline: Deadline) {
        let attempt_id = deadline.attempt_id();
        let Some(node) = self.find_waiting_node(attempt_id) else {
            return;
        };

        let keys = &node.run.task().depends_on;
        let missing_keys = format_truncated_list(
            keys.iter()
                .filter(|key| !self.run_by_key.contains_key(*key)),
        );
        let unfinished_keys =
            format_truncated_list(keys.iter().filter(|key| !self.has_task_ended(key)));

        let error = if !missing_keys.is_empty() {
            let message = format!(
                "No task in this workflow has the key {missing_keys}. Submit the dependency, then \
                 retry this run."
            );
            Error::new(Code::DependencyNotFound, message)
        } else if matches!(deadline, Deadline::DependenciesEnded(_)) && !unfinished_keys.is_empty()
        {
            let timeout = format_duration(node.run.task().limits.get_dependency_timeout());
            let message = format!(
                "{unfinished_keys} did not end within limits.dependency_timeout ({timeout}). Retry \
                 this run after the dependency ends."
            );
            Error::new(Code::DependencyTimeout, message)
        } else {
            return;
        };
        self.stop_run(attempt_id.run.number, error.into());
    }

    /// Adds the deadlines of a blocked run to the plan. `batch_start` is the lowest run number of
    /// the batch that submitted the run. Dependencies within the batch have no default timeout.
    pub(super) fn schedule_deadlines(&mut self, run_number: u32, batch_start: u32) {
        self.add_deadlines(run_number, Duration::ZERO, |dependency| {
            dependency.id.number < batch_start
        });
    }

    /// Adds the deadlines of a stored run to the plan, counted from when its attempt was queued.
    pub(super) fn restore_deadlines(&mut self, run_number: u32, now: Millis) {
        let run = self.get_run(run_number);
        let is_requeued = run.attempts.len() > 1;
        let queued_at = run.latest_attempt().queued_at;
        let elapsed = Duration::from_millis(now.saturating_sub(queued_at));

        // The runs of one batch share a timestamp. A requeued run has a default timeout only for
        // a dependency that was missing when it was requeued.
        self.add_deadlines(run_number, elapsed, |dependency| {
            let admitted_at = dependency.attempts[0].queued_at;
            admitted_at > queued_at || (admitted_at < queued_at && !is_requeued)
        });
    }

    /// Adds the deadlines of a run that has waited for `elapsed`. `has_default_timeout` selects the
    /// existing dependencies to which the default `dependency_timeout` applies.
    fn add_deadlines(
        &mut self,
        run_number: u32,
        elapsed: Duration,
        has_default_timeout: impl Fn(&Run) -> bool,
    ) {
        let node = &self.nodes[&run_number];
        if node.unfinished_dependency_count == 0 {
            return;
        }
        let task = node.run.task();
        let attempt_id = node.run.attempt_id();

        let mut has_missing_dependency = false;
        let mut has_timeout = task.limits.dependency_timeout.is_some();
        for key in &task.depends_on {
            match self.run_by_key.get(key) {
                None => has_missing_dependency = true,
                Some(dependency) => has_timeout |= has_default_timeout(self.get_run(*dependency)),
            }
        }

        if has_missing_dependency {
            let delay = SUBMISSION_TIMEOUT.saturating_sub(elapsed);
            let deadline = Deadline::DependenciesSubmitted(attempt_id);
            self.plan.deadlines.push((delay, deadline));
        }
        if has_timeout || has_missing_dependency {
            let delay = task.limits.get_dependency_timeout().saturating_sub(elapsed);
            let deadline = Deadline::DependenciesEnded(attempt_id);
            self.plan.deadlines.push((delay, deadline));
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use crate::domain::{Admission, Role, Run, SessionId};
    use crate::rules::graph::test_support::{DEFAULT_ROUTE, admit_tasks, build_task, create_graph};

    #[test]
    fn loaded_run_keeps_remainder_of_its_deadlines() {
        let build_run = |number, task, queued_at| {
            let admission = Admission {
                task,
                route: DEFAULT_ROUTE.parse().unwrap(),
                runtime: String::new(),
                secret: String::new(),
                role: Role::Child,
                snapshot: None,
            };
            let run_id = SessionId::from_timestamp(0).to_run_id(number);
            Run::from_admission(run_id, Arc::new(admission), queued_at)
        };
        // The dependency's key and admission time, the time of loading, and the expected delays.
        let cases = [
            ("a", 1_000, 3_000, vec![]),
            ("a", 0, 3_000, vec![1798]),
            ("a", 2_000, 3_000, vec![1798]),
            ("absent", 1_000, 3_000, vec![3, 1798]),
            ("absent", 1_000, 9_000_000, vec![0, 0]),
        ];

        for (dependency_key, admitted_at, now, expected_seconds) in cases {
            let runs = vec![
                build_run(1, build_task("b").after([dependency_key]), 1_000),
                build_run(2, build_task("a"), admitted_at),
            ];
            let mut graph = create_graph();

            graph.load_runs(runs, now);
            let ((), plan) = graph.apply_update(now, |_| {});

            let seconds: Vec<u64> = plan
                .deadlines
                .iter()
                .map(|(delay, _)| delay.as_secs())
                .collect();
            assert_eq!(seconds, expected_seconds, "{dependency_key} {admitted_at}");
        }
    }

    #[test]
    fn default_deadline_applies_only_to_dependencies_outside_batch() {
        let mut graph = create_graph();
        let cases = [
            (vec![build_task("b").after(["a"]), build_task("a")], vec![]),
            (vec![build_task("c").after(["a"])], vec![1800]),
            (vec![build_task("d").after(["absent"])], vec![5, 1800]),
        ];

        for (tasks, expected_seconds) in cases {
            let plan = admit_tasks(&mut graph, tasks);
            let seconds: Vec<u64> = plan
                .deadlines
                .iter()
                .map(|(delay, _)| delay.as_secs())
                .collect();
            assert_eq!(seconds, expected_seconds);
        }
    }
}
