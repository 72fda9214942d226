//! Submits a batch of tasks to their workflow actors.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::future::try_join_all;
use tokio::sync::oneshot;

use super::{Session, get_workflow_key};
use crate::actors::admission_vote::AdmissionVote;
use crate::actors::messages::{SessionMessage, WorkflowCommand};
use crate::domain::{Admission, Problem, Result, Role, RunId, Task};
use crate::rules::admission::ensure_no_problems;
use crate::rules::scheduler::WorkflowKey;

impl Session {
    /// Admits all `tasks` or none, and returns their run ids in the same order.
    pub(super) async fn submit_tasks(&self, tasks: Vec<Task>, role: Role) -> Result<Vec<RunId>> {
        let context = self.context();
        let settings = self.get_settings();
        let task_count = tasks.len();
        let mut admissions = settings.admit_tasks(tasks, role).await?;
        settings.add_command_gates(&mut admissions)?;
        let warnings = settings.attach_snapshot(&mut admissions).await?;

        let mut indices_by_workflow = BTreeMap::<WorkflowKey, Vec<usize>>::new();
        for (index, admission) in admissions.iter().enumerate() {
            indices_by_workflow
                .entry(get_workflow_key(&admission.task))
                .or_default()
                .push(index);
        }

        let mut votes = match indices_by_workflow.len() {
            0 | 1 => Vec::new(),
            workflow_count => AdmissionVote::create_votes(workflow_count),
        };
        let mut commands = Vec::with_capacity(indices_by_workflow.len());
        let mut replies = Vec::with_capacity(indices_by_workflow.len());
        for (key, indices) in &indices_by_workflow {
            let (sender, receiver) = oneshot::channel();
            let batch = select_admissions(&admissions, indices);
            commands.push((
                key.clone(),
                WorkflowCommand::Admit(
                    batch,
                    settings.clone(),
                    votes.pop(),
                    warnings.clone(),
                    sender,
                ),
            ));
            replies.push(context.engine.wait_for_reply(receiver));
        }
        context.send_message(SessionMessage::AdmitBatch(commands, admissions.len()));
        let results = try_join_all(replies).await?;

        let mut run_ids = vec![self.id().to_run_id(0); admissions.len()];
        for (indices, result) in indices_by_workflow.values().zip(results) {
            match result {
                Ok(admitted_ids) => {
                    for (index, run_id) in indices.iter().zip(admitted_ids) {
                        run_ids[*index] = run_id;
                    }
                }
                Err(problems) => ensure_no_conflicts(problems, indices, &admissions)?,
            }
        }
        run_ids.truncate(task_count);
        Ok(run_ids)
    }
}

fn select_admissions(admissions: &[Arc<Admission>], indices: &[usize]) -> Vec<Arc<Admission>> {
    indices
        .iter()
        .map(|index| admissions[*index].clone())
        .collect()
}

/// Converts one workflow's `problems` into an error for the whole batch. `indices` maps the
/// workflow's task indices to indices into `admissions`.
fn ensure_no_conflicts(
    mut problems: Vec<Problem>,
    indices: &[usize],
    admissions: &[Arc<Admission>],
) -> Result<()> {
    if problems.is_empty() {
        return Ok(());
    }

    for problem in &mut problems {
        problem.task = indices[problem.task.min(indices.len() - 1)];
    }
    let tasks: Vec<Task> = admissions
        .iter()
        .map(|admission| admission.task.clone())
        .collect();
    ensure_no_problems(problems, &tasks)
}
