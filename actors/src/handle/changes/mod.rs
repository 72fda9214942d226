//! Shows the code that a run or a session produced, and applies it to the workspace.

mod selection;

use self::selection::WorkSelection;
use super::Handle;
use crate::actors::errors::build_not_found_error;
use crate::actors::replay::replay_session;
use crate::domain::{Code, Depth, Error, Id, Result};
use crate::ports::DiffFormat;
use crate::text::format_truncated_list;

impl Handle {
    /// Returns the difference between the snapshot and the work of `id`: that of a run, or that of
    /// a session's final tasks, merged. A diff need not be UTF-8.
    pub async fn diff_work(&self, id: Id, format: DiffFormat) -> Result<Vec<u8>> {
        let selection = self.select_work(id).await?;
        selection.check_has_work()?;

        let spec = self.get_spec(id.session_id()).await?;
        self.services
            .workspaces
            .diff_work(&spec.workspace, &selection.work, format)
            .await
    }

    /// Merges the work that [`Handle::diff_work`] shows into the files of the session's workspace,
    /// as uncommitted changes. Returns the changed paths, relative to the repository's root.
    ///
    /// On an error, no file has changed. Work that did not complete is an error unless `force` is
    /// true.
    pub async fn apply_work(&self, id: Id, force: bool) -> Result<Vec<String>> {
        let session_id = id.session_id();
        let _retention_guard = self.retain_session(session_id);
        let selection = self.select_work(id).await?;
        selection.check_has_work()?;

        if !force && !selection.incomplete_runs.is_empty() {
            let message = format!(
                "The work did not complete: {}. Resume it, or pass --force to apply it as it is.",
                format_truncated_list(&selection.incomplete_runs)
            );
            return Err(Error::new(Code::TaskFailed, message));
        }

        let spec = self.get_spec(session_id).await?;
        self.services
            .workspaces
            .apply_work(&spec.workspace, session_id, &selection.work)
            .await
    }

    async fn select_work(&self, id: Id) -> Result<WorkSelection> {
        let session_id = id.session_id();
        let session = self
            .engine
            .read_store(move |store| replay_session(store, session_id, Depth::Brief))
            .await?;
        let (_, runs) = session.ok_or_else(|| build_not_found_error(&session_id))?;

        let run_id = match id {
            Id::Session(_) => return Ok(WorkSelection::from_session(&runs)),
            Id::Run(run_id) => run_id,
            Id::Request(request_id) => request_id.attempt.run,
        };
        let run = runs.iter().find(|run| run.id == run_id);
        let run = run.ok_or_else(|| build_not_found_error(&run_id))?;
        Ok(WorkSelection::from_targets(&runs, vec![run]))
    }
}
