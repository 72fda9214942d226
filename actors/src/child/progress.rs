//! Progress reporting, flushing and the watchdog.
//!
//! Journal steps are committed before any operation that depends on them. Other progress is
//! coalesced, and committed by the watchdog after a short delay.

use tokio::time::{Instant, sleep_until};

use super::attempt::Child;
use super::stalls::{StallSubscription, measure_stalled_time};
use crate::domain::{Error, Finding, Result, Step, get_unix_millis};
use crate::ports::attempt_host::CommitReceipt;
use crate::rules::attempt::AttemptState;
use crate::rules::attempt::timeouts::PauseKind;

/// A guard that suspends the attempt's idle and hard timeouts until it is dropped.
pub struct Pause {
    child: Child,
    kind: PauseKind,
}

impl Child {
    /// Resets the idle timeout.
    pub fn touch(&self) {
        self.update_state(|state| state.timeouts.reset_idle_timeout(Instant::now()));
    }

    /// Appends `delta` to the streamed text, which is kept regardless of the attempt's outcome.
    pub fn text(&self, delta: &str) {
        let needs_checkpoint = self.update_state(|state| {
            state.timeouts.reset_idle_timeout(Instant::now());
            state.append_text(delta)
        });

        if needs_checkpoint {
            self.wake_watchdog();
        }
    }

    /// Makes the next delta replace the streamed text. [`Child::reserve`] also does this.
    pub fn begin_text(&self) {
        self.update_state(AttemptState::begin_message);
    }

    /// Sets a short description of the current activity. Repeated values are coalesced.
    pub fn activity(&self, text: &str) {
        self.update_state(|state| {
            state.timeouts.reset_idle_timeout(Instant::now());
            state.update_activity(text, get_unix_millis());
        });
    }

    /// Adds a source, an artifact or a warning to the result.
    pub fn found(&self, finding: Finding) {
        self.update_state(|state| state.add_finding(finding, get_unix_millis()));
    }

    /// Sets `activity`, and suspends the timeouts during an external wait such as a cooldown.
    pub fn waiting(&self, activity: &str) -> Pause {
        self.activity(activity);
        self.pause_timeouts(PauseKind::Wait)
    }

    /// Appends `step` to the journal.
    ///
    /// The step is durable before the next request is reserved and before any tool runs, and shares
    /// a commit with the records of that request or call.
    pub fn note(&self, step: Step) {
        self.update_state(|state| state.record_step(step, get_unix_millis()));
    }

    /// Returns once everything reported so far is durable.
    pub async fn flush(&self) -> Result<()> {
        let (receipt, step_count) = self.update_state(|state| {
            state.check_not_halted()?;
            Ok((self.submit_records(state), state.outbox().step_count()))
        })?;

        if let Err(error) = self.wait_for_commit(receipt).await {
            return Err(self.halt(error));
        }

        self.update_state(|state| {
            state.mark_steps_committed(step_count);
            state.check_not_halted()
        })
    }

    /// Flushes only if a journal step is not yet durable.
    pub(super) async fn flush_steps(&self) -> Result<()> {
        if self.read_state(|state| state.outbox().has_uncommitted_steps()) {
            self.flush().await?;
        }
        Ok(())
    }

    /// Submits the outbox for a commit. The caller holds the lock on `state`, which keeps the
    /// records of concurrent callers in order.
    pub(super) fn submit_records(&self, state: &mut AttemptState) -> CommitReceipt {
        self.host()
            .append_records(state.take_records(get_unix_millis()))
    }

    /// Returns the result of the commit that `receipt` belongs to.
    pub(crate) async fn wait_for_commit(&self, receipt: CommitReceipt) -> Result<()> {
        receipt
            .await
            .unwrap_or_else(|_| Err(self.host().get_shutdown_error()))
    }

    pub(super) fn pause_timeouts(&self, kind: PauseKind) -> Pause {
        self.update_state(|state| {
            let now = Instant::now();
            state.timeouts.exclude_stalls(measure_stalled_time(), now);
            state.timeouts.begin_pause(kind, now);
        });
        Pause {
            child: self.clone(),
            kind,
        }
    }

    /// Commits checkpoints until the idle or hard timeout expires, and returns that error.
    pub(super) async fn run_watchdog(&self) -> Error {
        let _stall_subscription = StallSubscription::new();
        let mut checkpoint_deadline = None;
        loop {
            let next_deadline = match self.check_deadlines(&mut checkpoint_deadline) {
                Ok(next_deadline) => next_deadline,
                Err(error) => return error,
            };

            let signal = &self.0.watchdog_signal;
            match next_deadline {
                Some(deadline) => {
                    let sleep_start = Instant::now();
                    tokio::select! {
                        () = sleep_until(deadline) => {}
                        () = signal.notified() => {}
                    }
                    self.record_wakeup(sleep_start, deadline);
                }
                None => signal.notified().await,
            }
        }
    }

    /// Excludes the stalls within a sleep from the timeouts, or the whole sleep if it has ended
    /// long after `deadline`.
    pub(super) fn record_wakeup(&self, sleep_start: Instant, deadline: Instant) {
        self.update_state(|state| {
            let now = Instant::now();
            state.timeouts.record_wakeup(sleep_start, deadline, now);
            state.timeouts.exclude_stalls(measure_stalled_time(), now);
        });
    }

    /// Submits a checkpoint if `checkpoint_deadline` has passed, and schedules the next one.
    ///
    /// Returns the earliest pending deadline. Fails if a timeout has expired.
    fn check_deadlines(
        &self,
        checkpoint_deadline: &mut Option<Instant>,
    ) -> Result<Option<Instant>> {
        self.update_state(|state| {
            let now = Instant::now();
            state.timeouts.exclude_stalls(measure_stalled_time(), now);

            if checkpoint_deadline
                .take_if(|deadline| *deadline <= now)
                .is_some()
            {
                self.submit_records(state);
            }
            if let Some(delay) = state.get_checkpoint_delay() {
                checkpoint_deadline.get_or_insert(now + delay);
            }

            let timeout_deadline = state.timeouts.check_deadlines(self.limits(), now)?;
            Ok([timeout_deadline, *checkpoint_deadline]
                .into_iter()
                .flatten()
                .min())
        })
    }
}

impl Drop for Pause {
    fn drop(&mut self) {
        self.child.update_state(|state| {
            state.timeouts.end_pause(self.kind, Instant::now());
            if self.kind == PauseKind::Wait {
                state.reset_activity(get_unix_millis());
            }
        });
        self.child.wake_watchdog();
    }
}
