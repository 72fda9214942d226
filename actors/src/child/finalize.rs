//! The finalize phase: cleanup, artifact verification and closing the worktree.

use std::io::ErrorKind;
use std::mem::{self, DropGuard};
use std::panic::AssertUnwindSafe;
use std::time::Duration;

use futures::FutureExt;
use futures::future::{BoxFuture, join_all};
use tokio_util::task::AbortOnDropHandle;

use super::attempt::Child;
use crate::domain::{Artifact, ArtifactKind, Finding, Work};
use crate::rules::recovery::build_interrupted_error;

/// The timeout for all of an attempt's cleanup tasks together.
const CLEANUP_TIMEOUT: Duration = Duration::from_secs(10);

impl Child {
    /// Awaits the cleanup tasks, and returns the verified state of the attempt's artifacts and the
    /// work of its worktree.
    pub(crate) async fn finalize_attempt(&self) -> (Vec<Finding>, Option<Box<Work>>) {
        let mut paths = self.update_state(|state| {
            state.skip_text_checkpoint();
            self.submit_records(state);
            state.list_written_files()
        });
        paths.extend_from_slice(&self.task().artifacts);

        self.run_cleanup_tasks().await;

        let mut findings = self.verify_files(&paths).await;
        let mut work = None;
        if self.uses_worktree() {
            work = Box::pin(self.close_worktree(&paths, &mut findings)).await;
        }
        (findings, work)
    }

    /// Ends an attempt whose actor has failed or was killed. The future waits for `task`, the
    /// actor's last task, then runs the cleanup tasks and releases the write lock.
    ///
    /// The worktree stays for a resume, as it does after a crash.
    pub(crate) fn abandon_attempt(
        &self,
        task: Option<AbortOnDropHandle<()>>,
    ) -> impl Future<Output = ()> + Send + use<> {
        self.update_state(|state| state.abandon_attempt(build_interrupted_error()));
        self.0.halt_signal.notify_one();

        // Cleanup tasks may hold the `Child` that holds them. The guard breaks that cycle even if
        // the future is dropped.
        let child = DropGuard::new(self.clone(), |child| {
            drop(child.take_cleanup_tasks());
            child.host().release_write_lock();
        });
        async move {
            if let Some(task) = task {
                let _ = task.await;
            }
            child.run_cleanup_tasks().await;
        }
    }

    fn take_cleanup_tasks(&self) -> Vec<BoxFuture<'static, ()>> {
        mem::take(&mut self.0.state.lock().cleanup_tasks)
    }

    async fn run_cleanup_tasks(&self) {
        let cleanup_tasks = self.take_cleanup_tasks();
        let guarded_tasks = cleanup_tasks
            .into_iter()
            .map(|task| AssertUnwindSafe(task).catch_unwind());

        let _ = tokio::time::timeout(CLEANUP_TIMEOUT, join_all(guarded_tasks)).await;
    }

    /// Syncs `paths` to disk, and returns an artifact for each with `persisted` set on success.
    async fn verify_files(&self, paths: &[String]) -> Vec<Finding> {
        let workspaces = &self.0.settings.services.workspaces;
        let sync_results = workspaces.persist(self.workspace(), paths).await;

        let mut findings = Vec::new();
        for (path, sync_result) in paths.iter().zip(sync_results) {
            let file = Finding::Artifact(Artifact {
                kind: ArtifactKind::File,
                path: path.clone(),
                persisted: sync_result.is_ok(),
            });

            // A child may remove or rename a file that it wrote. Only a declared file must exist.
            if sync_result == Err(ErrorKind::NotFound) && !self.task().artifacts.contains(path) {
                self.update_state(|state| state.remove_finding(&file));
            } else {
                findings.push(file);
            }
        }
        findings
    }
}
