//! Prepares an attempt's working directory: its worktree, `setup` and the state of its protected
//! paths.

use super::attempt::Child;
use super::commands::CommandRole;
use super::worktree::format_conflict_note;
use crate::domain::{Cause, Change, Code, Error, Result, Step, TaskKind};
use crate::rules::attempt::BASELINE_MARK;
use crate::rules::outcome::format_output_tail;
use crate::text::{format_truncated_list, truncate_to_line};

impl Child {
    /// Opens the worktree, and runs `setup` if the checkout is new. Returns what the child has to
    /// be told about the checkout.
    pub(super) async fn prepare_worktree(&self) -> Result<Option<String>> {
        let checkout = self.open_worktree().await?;

        let mut briefing = None;
        if !checkout.conflicts.is_empty() {
            if self.task().get_kind() == TaskKind::Run || !self.policy().may_write() {
                return Err(build_conflict_error(&checkout.conflicts));
            }
            briefing = Some(format_conflict_note(&checkout.conflicts));
        }

        if checkout.needs_setup
            && let Some(command) = &self.task().setup
        {
            let report = self.run_command(CommandRole::Setup, command).await?;
            match (report.failure, &mut briefing) {
                (None, _) => {}
                // A conflict in a manifest must not prevent its own resolution.
                (Some(failure), Some(briefing)) => {
                    *briefing += &format!(
                        "\n\nThe setup command `{command}` {failure}. Run it again after you have \
                         resolved the conflicts."
                    );
                }
                (Some(failure), None) => {
                    let message = format!(
                        "setup (`{}`) {failure}. Resume the run to execute it again.{}",
                        truncate_to_line(command, 200),
                        format_output_tail(&report.text)
                    );
                    return Err(Error::new(Code::CommandFailed, message));
                }
            }
            self.finish_setup().await?;
        }
        Ok(briefing)
    }

    /// Returns the state of `protected_paths` before the child first ran, and journals it if it is
    /// new. A retry in the workspace keeps it, because the earlier changes are still there.
    pub(super) async fn load_baseline(&self) -> Result<String> {
        if self.cause() != Cause::First {
            let first_attempt = if self.uses_worktree() {
                self.first_attempt().number
            } else {
                1
            };
            for record in self.host().load_journal().await? {
                if record.attempt.number >= first_attempt
                    && let Change::Step(Step::Mark { name, value }) = record.change
                    && name == BASELINE_MARK
                {
                    return Ok(value);
                }
            }
        }

        let baseline = self
            .record_protected_paths(&self.task().protected_paths)
            .await?;
        self.note(Step::Mark {
            name: BASELINE_MARK.to_owned(),
            value: baseline.clone(),
        });
        self.flush_steps().await?;
        Ok(baseline)
    }
}

pub(super) fn build_conflict_error(paths: &[String]) -> Error {
    let message = format!(
        "The worktree has merge conflicts in {}. Only a `prompt` task that may write can resolve \
         them: put one between the conflicting tasks and this one.",
        format_truncated_list(paths)
    );
    Error::new(Code::MergeConflict, message)
}
