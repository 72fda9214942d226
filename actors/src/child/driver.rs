//! The work task: executes the effects of the prepare, execute and repair phases.

use std::any::Any;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures::FutureExt;

use super::attempt::Child;
use super::commands::CommandRuntime;
use super::runtime::Runtime;
use crate::domain::{Capability, Cause, Code, Error, Result, TaskKind, get_unix_millis};
use crate::rules::attempt::{AttemptEffect, AttemptEvent, WorkResult};

/// The result of the prepare phase.
struct Preparation {
    runtime: Arc<dyn Runtime>,
    /// What the child has to be told about its worktree.
    briefing: Option<String>,
    /// The initial state of `protected_paths`, if the task has any.
    baseline: Option<String>,
}

impl Child {
    /// Applies `event` to the attempt's state machine.
    pub(crate) fn apply_event(&self, event: AttemptEvent) -> Option<AttemptEffect> {
        if matches!(event, AttemptEvent::Halted(_)) {
            self.0.halt_signal.notify_one();
        }
        self.update_state(|state| state.apply_event(event, get_unix_millis()))
    }

    /// Runs the attempt until it has a final answer, fails, panics or times out.
    pub(crate) async fn run_work(&self) -> WorkResult {
        tokio::select! {
            biased;
            result = AssertUnwindSafe(self.execute_effects()).catch_unwind() => {
                result.unwrap_or_else(|payload| Err(self.build_panic_error(&*payload)))
            }
            error = self.run_watchdog() => Err(self.halt(error)),
        }
    }

    async fn execute_effects(&self) -> WorkResult {
        let Preparation {
            runtime,
            mut briefing,
            baseline,
        } = match self.prepare_attempt().await {
            Ok(preparation) => preparation,
            Err(error) => {
                // The journal of a resume determines whether a fallback may follow this error.
                if error.from_provider && self.cause() == Cause::Resume {
                    let records = self.host().load_journal().await?;
                    self.update_state(|state| state.replay_records(records));
                }
                return Err(error);
            }
        };

        let mut event = AttemptEvent::Prepared;
        loop {
            event = match self.apply_event(event) {
                Some(AttemptEffect::LoadJournal) => {
                    AttemptEvent::JournalLoaded(self.host().load_journal().await?)
                }
                Some(AttemptEffect::FlushAndLoadJournal) => {
                    self.flush().await?;
                    AttemptEvent::JournalLoaded(self.host().load_journal().await?)
                }
                Some(AttemptEffect::RunRuntime) => {
                    if let Some(briefing) = briefing.take() {
                        self.update_state(|state| {
                            state.record_briefing(briefing, get_unix_millis())
                        });
                    }
                    AttemptEvent::Answered(runtime.run(self.clone()).await?)
                }
                Some(AttemptEffect::Evaluate(answer)) => {
                    // Boxed, so that the future is not part of every attempt that awaits its model.
                    let verdict =
                        Box::pin(self.verify_answer(&answer, baseline.as_deref())).await?;
                    AttemptEvent::Evaluated(answer, Box::new(verdict))
                }
                Some(AttemptEffect::FinishWork(outcome)) => return Ok(outcome),
                Some(
                    AttemptEffect::StartWork | AttemptEffect::Finalize | AttemptEffect::Report(_),
                ) => {
                    unreachable!("the work task got an effect that only the run actor executes")
                }
                None => {
                    self.check_not_halted()?;
                    unreachable!("the work task's events are ignored only after a halt")
                }
            };
        }
    }

    /// Resolves the runtime, and acquires the worktree and the write lock if the task needs them.
    ///
    /// The futures that a plain task does not await are boxed, to keep them out of its own.
    async fn prepare_attempt(&self) -> Result<Preparation> {
        let task = self.task();
        let runtime = match task.get_kind() {
            TaskKind::Run => Arc::new(CommandRuntime),
            _ => self.resolve_runtime().await?,
        };

        let mut briefing = None;
        if self.uses_worktree() {
            briefing = Box::pin(self.prepare_worktree()).await?;
        }

        // In the workspace, another writer's change to a protected path must not count as this
        // run's. A writer therefore takes the lock, and a read-only run is not compared.
        let has_protected_paths =
            !task.protected_paths.is_empty() && (self.policy().may_write() || self.uses_worktree());
        let needs_write_lock = has_protected_paths
            || self.0.offer.get().is_some_and(|offer| offer.writes_unasked)
            || task
                .required_capabilities
                .contains(&Capability::WriteWorkspace);
        if needs_write_lock {
            Box::pin(self.acquire_write_lock()).await?;
        }

        let mut baseline = None;
        if has_protected_paths {
            baseline = Some(Box::pin(self.load_baseline()).await?);
        }

        self.touch();
        Ok(Preparation {
            runtime,
            briefing,
            baseline,
        })
    }

    /// Returns the task's runtime, and stores its offer.
    async fn resolve_runtime(&self) -> Result<Arc<dyn Runtime>> {
        let settings = &self.0.settings;
        let terms = settings.build_terms(self.task(), self.route().clone());
        let (runtime, offer) = settings
            .request_offer(&self.run().admission.runtime, &terms)
            .await?;

        let _ = self.0.offer.set(offer);
        Ok(runtime)
    }

    fn build_panic_error(&self, payload: &(dyn Any + Send)) -> Error {
        let runtime = &self.run().admission.runtime;
        let reason = match payload.downcast_ref::<String>() {
            Some(reason) => reason.as_str(),
            None => payload
                .downcast_ref::<&str>()
                .copied()
                .unwrap_or("no message"),
        };

        let message = format!("The {runtime} runtime panicked ({reason}). Retry the run.");
        Error::new(Code::RuntimeError, message)
    }
}
