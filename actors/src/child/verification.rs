//! Decides on an answer: applies the outcome rules, and then the task's checks.

use super::attempt::Child;
use super::commands::CommandRole;
use super::preparation::build_conflict_error;
use super::worktree::format_conflict_note;
use crate::domain::{Answer, Code, Error, Result, Status, TaskKind, get_unix_millis};
use crate::rules::outcome::{self, CheckFailure, Criteria, MarkerRule, Verdict};
use crate::rules::prompt::consensus;
use crate::text::{format_truncated_list, truncate_to_line};

impl Child {
    /// Decides on `answer`. `baseline` is the initial state of `protected_paths`, if there are any.
    pub(super) async fn verify_answer(
        &self,
        answer: &Answer,
        baseline: Option<&str>,
    ) -> Result<Verdict> {
        let task = self.task();
        let mut verdict = if task.get_kind() == TaskKind::Run {
            evaluate_command(self, answer)?
        } else {
            let has_missing_write = self.has_missing_write().await;
            self.evaluate_answer(answer, has_missing_write)
        };
        if verdict.outcome.status != Status::Completed {
            return Ok(verdict);
        }

        if self.uses_worktree() || baseline.is_some() || !task.check.is_empty() {
            verdict = Box::pin(self.check_work(answer, verdict, baseline)).await?;
        }
        if task.fail_if.is_some() {
            let variables = &self.get_inputs().template_variables;
            verdict.outcome = outcome::apply_assertion(verdict.outcome, task, variables);
        }
        Ok(verdict)
    }

    fn evaluate_answer(&self, answer: &Answer, has_missing_write: bool) -> Verdict {
        let task = self.task();
        let requires_marker = self
            .0
            .offer
            .get()
            .is_some_and(|offer| offer.requires_marker);
        let marker_rule = if !requires_marker {
            MarkerRule::Implied
        } else if task.require_outcome == Some(false) {
            MarkerRule::Optional
        } else {
            MarkerRule::Required
        };

        let output_schema = self.build_output_schema();
        let criteria = Criteria {
            secret: &self.run().admission.secret,
            output_schema: output_schema.as_ref(),
            marker_rule,
            has_check: !task.check.is_empty(),
            has_missing_write,
        };
        let history = self.read_state(|state| state.history().clone());
        let mut verdict = outcome::evaluate_answer(answer, &criteria, &history);

        if task.get_run_kind().is_consensus() && verdict.follow_up.is_none() {
            let members = &self.0.ready_run.handoff.prompt_results;
            consensus::apply_report(&mut verdict.outcome, members);
        }
        verdict
    }

    /// True if a write was denied because no one could be asked, and its file is still unchanged.
    async fn has_missing_write(&self) -> bool {
        let workspaces = &self.0.settings.services.workspaces;
        for write in self.read_state(|state| state.history().denied_writes.clone()) {
            if workspaces
                .read_file_stamp(self.workspace(), &write.path)
                .await
                == write.stamp
            {
                return true;
            }
        }
        false
    }

    /// Returns the completed `verdict` unchanged if the work passes every check.
    async fn check_work(
        &self,
        answer: &Answer,
        verdict: Verdict,
        baseline: Option<&str>,
    ) -> Result<Verdict> {
        // Checks can take long, and a resume must not request the answer again.
        self.update_state(|state| state.record_answer(answer, get_unix_millis()));
        self.flush_steps().await?;

        let conflicts = self.list_conflicts().await?;
        let failure = if conflicts.is_empty() {
            self.run_checks(baseline).await?
        } else if self.task().get_kind() == TaskKind::Run {
            let error = build_conflict_error(&conflicts);
            return Ok(outcome::reject_outcome(verdict.outcome, error).into());
        } else {
            Some(CheckFailure {
                code: Code::MergeConflict,
                reason: format_conflict_note(&conflicts),
                output: None,
            })
        };

        let Some(failure) = failure else {
            return Ok(verdict);
        };
        let max_checks = self.limits().get_max_checks();
        Ok(self.read_state(|state| {
            let is_resumed = state.is_reviewing_ended_attempt();
            failure.into_verdict(verdict.outcome, state.history(), max_checks, is_resumed)
        }))
    }

    /// Returns the first failure among `protected_paths` and the commands of `check`.
    async fn run_checks(&self, baseline: Option<&str>) -> Result<Option<CheckFailure>> {
        let failure = self.check_protected_paths(baseline).await?;
        if failure.is_some() || self.task().check.is_empty() {
            return Ok(failure);
        }

        for command in &self.task().check {
            let report = self.run_command(CommandRole::Check, command).await?;
            if let Some(failure) = report.failure {
                return Ok(Some(CheckFailure {
                    code: Code::CheckFailed,
                    reason: format!("The check `{}` {failure}.", truncate_to_line(command, 500)),
                    output: Some(report.text).filter(|text| !text.trim().is_empty()),
                }));
            }
        }

        // A check runs the child's code, which could change a protected file too.
        self.check_protected_paths(baseline).await
    }

    async fn check_protected_paths(&self, baseline: Option<&str>) -> Result<Option<CheckFailure>> {
        let Some(baseline) = baseline else {
            return Ok(None);
        };
        let globs = &self.task().protected_paths;
        let paths = self.list_protected_changes(globs, baseline).await?;

        Ok((!paths.is_empty()).then(|| CheckFailure {
            code: Code::CheckFailed,
            reason: format!(
                "These protected paths were changed, added or deleted, and must be as they were: \
                 {}.",
                format_truncated_list(&paths)
            ),
            output: None,
        }))
    }
}

/// Decides on the `answer` that the runtime of a `run` task returned.
fn evaluate_command(child: &Child, answer: &Answer) -> Result<Verdict> {
    let report = serde_json::from_str(&answer.text).map_err(|error| {
        let message = format!("Cannot parse the command's stored result ({error}). Retry the run.");
        Error::new(Code::RuntimeError, message)
    })?;
    Ok(outcome::evaluate_command(report, child.task()).into())
}
