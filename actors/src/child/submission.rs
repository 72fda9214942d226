//! The steps between a submission's validation and its first record: the approval of its commands,
//! and the snapshot of the workspace.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::settings::Settings;
use crate::domain::{
    Admission, Code, CommandApproval, Error, NO_MODEL_PROVIDER, Policy, Result, Role, Task,
    TaskKind, Warning,
};
use crate::rules::admission::command_gate::add_command_gate;
use crate::rules::admission::{ProblemReporter, ensure_no_problems};
use crate::rules::permission::{PermissionDecision, matches_tool_list};

impl Settings {
    /// Appends a gate for each workflow whose commands need approval. Fails if the session does not
    /// allow a command, or has no one to approve it.
    pub fn add_command_gates(&self, admissions: &mut Vec<Arc<Admission>>) -> Result<()> {
        let mut problems = Vec::new();
        let mut gated_workflows = BTreeSet::new();
        for (index, admission) in admissions.iter().enumerate() {
            let mut reporter = ProblemReporter::new(index, &mut problems);
            if self.check_commands(&admission.task, &mut reporter) {
                gated_workflows.extend(admission.task.workflow_id.clone());
            }
        }
        if !problems.is_empty() {
            let tasks = admissions.iter().map(|admission| admission.task.clone());
            return ensure_no_problems(problems, &tasks.collect::<Vec<_>>());
        }

        for workflow_id in gated_workflows {
            let tasks = admissions
                .iter_mut()
                .filter(|admission| admission.task.workflow_id.as_ref() == Some(&workflow_id))
                .map(|admission| &mut Arc::make_mut(admission).task);
            let task = add_command_gate(tasks);

            admissions.push(Arc::new(Admission {
                task,
                route: TaskKind::Template.build_placeholder_route(),
                runtime: NO_MODEL_PROVIDER.to_owned(),
                secret: Admission::generate_secret(),
                role: Role::Child,
                snapshot: None,
            }));
        }
        Ok(())
    }

    /// Takes one snapshot for the `admissions` that request a worktree, and returns its warnings.
    pub async fn attach_snapshot(&self, admissions: &mut [Arc<Admission>]) -> Result<Vec<Warning>> {
        let needs_snapshot = |admission: &Arc<Admission>| admission.task.requests_worktree();
        if !admissions.iter().any(needs_snapshot) {
            return Ok(Vec::new());
        }

        let workspaces = &self.services.workspaces;
        let Some(snapshot) = workspaces.take_snapshot(&self.spec.workspace).await? else {
            return Ok(Vec::new());
        };
        for admission in admissions {
            Arc::make_mut(admission).snapshot = Some(snapshot.commit.clone());
        }
        Ok(snapshot.warnings)
    }

    /// Decides whether the commands of `task`, which has `policy`, may run.
    pub(super) fn check_command_permission(
        &self,
        task: &Task,
        policy: &Policy,
    ) -> PermissionDecision {
        let lacks_shell = |tools: &Vec<String>| !matches_tool_list(tools, "shell");
        if task.command_approval == CommandApproval::EachCall
            && self.spec.tools.as_ref().is_some_and(lacks_shell)
        {
            return PermissionDecision::Deny;
        }

        let sandboxed = self.services.commands.is_sandboxed(policy);
        policy.check_task_command(task.command_approval, sandboxed)
    }

    /// True if neither an approver nor a person can decide an approval request.
    pub(super) fn is_unattended(&self) -> bool {
        self.services.approver.is_none() && !self.spec.attended
    }

    /// Reports the commands of `task` and its members that cannot run. Returns true if any needs
    /// the workflow's gate.
    fn check_commands(&self, task: &Task, reporter: &mut ProblemReporter) -> bool {
        let mut needs_gate = false;
        for member in &task.tasks {
            let mut reporter =
                reporter.enter_member(member.task_key.as_deref().unwrap_or_default());
            needs_gate |= self.check_commands(member, &mut reporter);
        }
        if task.iter_commands().next().is_none() {
            return needs_gate;
        }

        let policy = Policy::new(&self.spec, task);
        let decision = self.check_command_permission(task, &policy);
        if decision == PermissionDecision::Allow {
            return needs_gate;
        }
        if decision == PermissionDecision::Ask && !self.is_unattended() {
            return needs_gate || task.command_approval == CommandApproval::Together;
        }

        let fields: BTreeSet<_> = task.iter_commands().map(|(field, _)| field).collect();
        for field in fields {
            reporter.report_error(field, build_command_permission_error(field, decision));
        }
        needs_gate
    }
}

/// Builds the error for the command in `field`, which is denied or has no one to approve it.
pub(super) fn build_command_permission_error(field: &str, decision: PermissionDecision) -> Error {
    let message = match decision {
        PermissionDecision::Deny => format!(
            "The command in {field} cannot run, because the permissions or the session's tools \
             exclude shell. --permissions edit allows commands in the sandbox."
        ),
        _ => format!(
            "The command in {field} needs approval, and the session is unattended. --allow shell \
             allows it, as does --permissions edit where there is a sandbox."
        ),
    };
    Error::new(Code::CapabilityUnavailable, message)
}
