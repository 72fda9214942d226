//! The attempt's git worktree, and the state of its protected paths.

use tokio::time::Instant;

use super::attempt::Child;
use crate::domain::{Artifact, ArtifactKind, Finding, Result, WORKTREE_NOT_SAVED, Work};
use crate::ports::{Checkout, CheckoutSpec, Workspaces};
use crate::text::format_truncated_list;

/// Builds the message that asks a child to resolve the conflicts in `paths`.
pub(super) fn format_conflict_note(paths: &[String]) -> String {
    format!(
        "A merge in your working directory has unresolved conflicts in {}. Resolve each so that \
         the intent of both sides is kept, and remove the conflict markers. A file with no markers \
         is binary, or was renamed or deleted on one side: write it, delete it, or keep it with \
         `git add`. If you started the merge yourself, also stage each file with `git add`.",
        format_truncated_list(paths.iter().map(|path| format!("{path:?}")))
    )
}

impl Child {
    /// Opens the worktree, which becomes the working directory.
    pub(super) async fn open_worktree(&self) -> Result<Checkout> {
        let spec = self.build_checkout_spec();
        let checkout = self.workspaces().open_checkout(&spec).await?;

        let _ = self.0.worktree.set(checkout.directory.clone());
        Ok(checkout)
    }

    /// Records that `setup` has succeeded. Until then, nothing in the checkout is committed.
    pub(super) async fn finish_setup(&self) -> Result<()> {
        self.workspaces().finish_setup(self.first_attempt()).await
    }

    /// Returns the paths with unresolved merge conflicts. The list is empty outside a worktree.
    pub(super) async fn list_conflicts(&self) -> Result<Vec<String>> {
        if self.0.worktree.get().is_none() {
            return Ok(Vec::new());
        }
        self.workspaces().list_conflicts(self.first_attempt()).await
    }

    /// Returns a baseline of the files in the working directory that match `globs`.
    pub(super) async fn record_protected_paths(&self, globs: &[String]) -> Result<String> {
        self.workspaces()
            .record_protected_paths(self.workspace(), globs)
            .await
    }

    /// Returns the paths that match `globs` and have changed since `baseline`.
    pub(super) async fn list_protected_changes(
        &self,
        globs: &[String],
        baseline: &str,
    ) -> Result<Vec<String>> {
        self.workspaces()
            .list_protected_changes(self.workspace(), globs, baseline)
            .await
    }

    /// Commits and removes the worktree, including `paths`. Adds its branch or the failure to
    /// `findings`, and returns its work.
    pub(super) async fn close_worktree(
        &self,
        paths: &[String],
        findings: &mut Vec<Finding>,
    ) -> Option<Box<Work>> {
        let spec = self.build_checkout_spec();
        let halt_signal = Box::pin(self.wait_for_halt());
        let closed = self
            .workspaces()
            .close_checkout(&spec, paths, halt_signal)
            .await;

        let mut work = closed.work.map(Box::new);
        if let Some(work) = &mut work
            && work.branch.is_none()
        {
            let input = spec
                .inputs
                .iter()
                .find(|input| input.commits == work.commits);
            work.branch = input.and_then(|input| input.branch.clone());
        }

        findings.extend(closed.warnings.into_iter().map(Finding::Warning));
        if let Some(error) = closed.error {
            let directory = self.0.worktree.get().map(|path| path.display().to_string());
            findings.extend(directory.map(|path| build_branch_artifact(path, false)));
            findings.push(Finding::new_warning(WORKTREE_NOT_SAVED, error.message));
        } else if let Some(branch) = work.as_ref().and_then(|work| work.branch.clone()) {
            findings.push(build_branch_artifact(branch, true));
        }
        work
    }

    fn workspaces(&self) -> &dyn Workspaces {
        &*self.0.settings.services.workspaces
    }

    fn build_checkout_spec(&self) -> CheckoutSpec {
        CheckoutSpec {
            workspace: self.session_spec().workspace.clone(),
            attempt: self.first_attempt(),
            task_name: self.task().display_name().to_owned(),
            snapshot: self.run().admission.snapshot.clone(),
            inputs: self.list_input_work(),
            has_setup: self.has_setup(),
        }
    }

    /// Completes once the attempt has been halted, or `limits.hard_timeout` has expired.
    async fn wait_for_halt(&self) {
        let execution_time =
            self.update_state(|state| state.timeouts.get_execution_time(Instant::now()));
        let remaining_time = self
            .limits()
            .get_hard_timeout()
            .saturating_sub(execution_time);

        let _ = tokio::time::timeout(remaining_time, self.0.halt_signal.notified()).await;
    }
}

fn build_branch_artifact(path: String, persisted: bool) -> Finding {
    Finding::Artifact(Artifact {
        kind: ArtifactKind::Branch,
        path,
        persisted,
    })
}
