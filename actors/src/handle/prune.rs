//! Deletes old sessions, and the files that belong to them outside the store.

use std::time::Duration;

use uuid::Uuid;

use super::Handle;
use crate::actors::retention::RetentionGuard;
use crate::domain::{Code, Millis, Result, SessionId, get_unix_millis};
use crate::ports::{Pruned, Store};

impl Handle {
    /// Deletes the ended sessions whose last update precedes `before`, and frees their disk space.
    /// Their worktrees are committed and removed, their branches are deleted if the work was applied
    /// or is contained in another, and each runtime deletes its files of that age.
    ///
    /// A session stays while it has a `Session`, a `Watcher` or a [`RetentionGuard`], or is being
    /// exported.
    pub async fn prune(&self, before: Millis) -> Result<Pruned> {
        let pruned = self.prune_store(before).await?;

        self.close_orphaned_worktrees().await;
        self.prune_orphaned_branches().await;
        for runtime in self.services.runtimes.values() {
            runtime.prune_files(before).await;
        }
        Ok(pruned)
    }

    /// Excludes session `id` from later prunes until the guard is dropped.
    pub fn retain_session(&self, id: SessionId) -> RetentionGuard {
        self.engine.retention.retain_session(id)
    }

    /// Like [`Handle::retain_session`], but also waits for a prune that may have selected the
    /// session already. Afterwards the session either stays or is gone.
    pub(super) async fn retain_stored_session(&self, id: SessionId) -> Result<RetentionGuard> {
        let guard = self.retain_session(id);
        let retention = self.engine.retention.clone();

        if let Some(cutoff_time) = retention.get_prune_cutoff()
            && !self.is_live(id)
        {
            let wait_if_selected = move |store: &dyn Store| {
                let summary = store.sessions(id, id, 1)?.pop();
                if summary.is_some_and(|summary| summary.updated_at < cutoff_time) {
                    retention.wait_for_prune_batch();
                }
                Ok(())
            };
            self.engine.read_store(wait_if_selected).await?;
        }
        Ok(guard)
    }

    async fn prune_store(&self, before: Millis) -> Result<Pruned> {
        // Once the clock has passed the cutoff, no session that starts during the prune matches it.
        let cutoff_time = before.min(get_unix_millis() + 1);
        tokio::time::sleep(Duration::from_millis(1)).await;
        self.engine.wait_for_commits().await?;

        let mut total = Pruned {
            bytes_before: self.engine.read_store(|store| store.size()).await?,
            ..Pruned::default()
        };

        let mut batch_start = Some(SessionId(Uuid::nil()));
        while let Some(first_id) = batch_start {
            let retention = self.engine.retention.clone();
            let prune_batch = move |store: &dyn Store| {
                retention.run_prune_batch(cutoff_time, |retained_ids| {
                    store.prune(first_id, cutoff_time, &retained_ids)
                })
            };

            let (batch, next_id) = self.engine.read_store(prune_batch).await?;
            total.sessions += batch.sessions;
            total.runs += batch.runs;
            batch_start = next_id;
        }

        total.bytes_after = self.engine.read_store(|store| store.size()).await?;
        Ok(total)
    }

    /// Closes each worktree whose name is the id of a session that is no longer stored.
    async fn close_orphaned_worktrees(&self) {
        let workspaces = &self.services.workspaces;

        for name in workspaces.list_worktrees() {
            if self.is_orphaned(&name).await
                && let Err(error) = workspaces.close_orphaned_worktree(&name).await
            {
                tracing::warn!("cannot remove worktree {name}: {error}");
            }
        }
    }

    async fn prune_orphaned_branches(&self) {
        let workspaces = &self.services.workspaces;

        for session in workspaces.list_branch_sessions() {
            if self.is_orphaned(&session).await
                && let Err(error) = workspaces.prune_branches(&session).await
            {
                tracing::warn!("cannot prune the branches of session {session}: {error}");
            }
        }
    }

    /// True if the session component of `id_text` matches no stored session.
    async fn is_orphaned(&self, id_text: &str) -> bool {
        let lookup_result = self.resolve(id_text).await;
        lookup_result.is_err_and(|error| error.code == Code::NotFound)
    }
}
