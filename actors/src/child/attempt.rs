//! [`Child`]: the shared state of one executing attempt, and its accessors.

use std::any::Any;
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock, OnceLock};

use futures::future::BoxFuture;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::{Notify, oneshot};
use tokio::time::Instant;

use super::runtime::Offer;
use super::settings::Settings;
use super::tool::ParentToolFactory;
use crate::domain::{
    AttemptId, Cause, Error, Limits, Policy, Result, Route, Run, SessionSpec, Step, Task, Work,
};
use crate::ports::attempt_host::AttemptHost;
use crate::rules::attempt::AttemptState;
use crate::rules::graph::{ReadyRun, RunInputs};
use crate::rules::prompt::{consensus, handoff, system};

/// One executing attempt: its inputs, and the methods through which a runtime reports its work.
///
/// Clones refer to the same attempt, and have no effect once it has ended.
#[derive(Clone)]
pub struct Child(pub(super) Arc<ChildInner<dyn AttemptHost>>);

pub(super) struct ChildInner<Host: ?Sized> {
    pub ready_run: ReadyRun,
    pub settings: Arc<Settings>,
    pub policy: Policy,
    pub parent_tools: ParentToolFactory,
    /// Set in the prepare phase.
    pub offer: OnceLock<Offer>,
    /// Set in the prepare phase, if the attempt has a worktree.
    pub worktree: OnceLock<PathBuf>,
    /// True once the write lock is acquired. The mutex makes concurrent tool calls share one wait.
    pub has_write_lock: tokio::sync::Mutex<bool>,
    pub state: Mutex<ChildState>,
    /// Wakes the watchdog when a deadline has moved or a checkpoint is needed.
    pub watchdog_signal: Notify,
    /// Notified of each `Halted` event, including one that the finalize phase ignores.
    pub halt_signal: Notify,
    /// Stored inline as the unsized last field, which saves an allocation for each attempt.
    pub host: Host,
}

/// The state machine, with the channels and futures that must change atomically with it.
pub(super) struct ChildState {
    pub attempt: AttemptState,
    /// The pending approval requests, by request number.
    pub approval_senders: HashMap<u32, oneshot::Sender<bool>>,
    pub cleanup_tasks: Vec<BoxFuture<'static, ()>>,
}

impl Child {
    pub(crate) fn new(
        ready_run: ReadyRun,
        settings: Arc<Settings>,
        parent_tools: ParentToolFactory,
        host: impl AttemptHost,
    ) -> Self {
        let mut attempt = AttemptState::new(ready_run.run.clone(), Instant::now());
        attempt.uses_worktree = ready_run.uses_worktree();
        let state = ChildState {
            attempt,
            approval_senders: HashMap::new(),
            cleanup_tasks: Vec::new(),
        };

        Self(Arc::new(ChildInner {
            policy: Policy::new(&settings.spec, ready_run.run.task()),
            ready_run,
            settings,
            parent_tools,
            offer: OnceLock::new(),
            worktree: OnceLock::new(),
            has_write_lock: tokio::sync::Mutex::new(false),
            state: Mutex::new(state),
            watchdog_signal: Notify::new(),
            halt_signal: Notify::new(),
            host,
        }))
    }

    /// The id of the attempt.
    pub fn id(&self) -> AttemptId {
        self.run().attempt_id()
    }

    /// The attempt that started the journal. It is stable across resumes, so it can identify a
    /// saved conversation.
    pub fn first_attempt(&self) -> AttemptId {
        self.run().id.to_attempt_id(self.run().find_journal_start())
    }

    /// The reason why the attempt was created.
    pub fn cause(&self) -> Cause {
        self.run().latest_attempt().cause
    }

    /// The requested route.
    pub fn route(&self) -> &Route {
        &self.run().latest_attempt().route
    }

    /// The task as admitted. For the text to send, use [`Child::prompt`] and [`Child::system`].
    pub fn task(&self) -> &Task {
        self.run().task()
    }

    /// The limits of the task.
    pub fn limits(&self) -> &Limits {
        &self.task().limits
    }

    /// The settings of the session.
    pub fn session_spec(&self) -> &SessionSpec {
        &self.0.settings.spec
    }

    /// The permission policy of the run.
    pub fn policy(&self) -> &Policy {
        &self.0.policy
    }

    /// The canonical path of the working directory: the run's worktree, or else the workspace.
    pub fn workspace(&self) -> &Path {
        self.0
            .worktree
            .get()
            .unwrap_or(&self.session_spec().workspace)
    }

    /// True if the run executes in its own git worktree.
    pub fn uses_worktree(&self) -> bool {
        self.0.ready_run.uses_worktree()
    }

    /// Returns the upstream work that the worktree starts from.
    pub(super) fn list_input_work(&self) -> Vec<Work> {
        self.get_inputs().work.clone()
    }

    /// True if the task has a command that prepares a new checkout.
    pub(super) fn has_setup(&self) -> bool {
        self.task().setup.is_some()
    }

    /// Builds the first user message: the task's prompt, followed by the upstream results and any
    /// conflicts in the worktree.
    pub fn prompt(&self) -> String {
        let ready_run = &self.0.ready_run;
        let prompt = ready_run
            .start
            .prompt
            .as_deref()
            .unwrap_or(&self.task().prompt);

        let mut message = handoff::build_prompt(prompt, &ready_run.handoff.prompt_results);
        if let Some(briefing) = self.read_state(|state| state.history().briefing.clone()) {
            message += &format!("\n\n{briefing}");
        }
        message
    }

    /// Builds the system prompt that depute requires. A runtime may prepend its own instructions.
    pub fn system(&self) -> String {
        let rendered_system = self.0.ready_run.start.system.as_deref();

        system::build_system_prompt(
            rendered_system.or(self.task().system.as_deref()),
            self.task(),
            self.build_output_schema().as_ref(),
            &self.run().admission.secret,
        )
    }

    /// Returns the steps to continue from, which are empty unless the attempt resumes a run or
    /// repairs an answer. If the last step is a [`Step::Note`], it is the next message for the
    /// model.
    pub fn journal(&self) -> Arc<[Step]> {
        self.read_state(|state| state.journal().steps.clone())
    }

    /// Builds the next user message for a program that stores its own conversation. The message
    /// applies only if the journal is not empty.
    pub fn resume_note(&self) -> String {
        self.read_state(|state| state.journal().build_resume_note())
    }

    /// Returns the session's value of type `T`, which is created on first use, and dropped when the
    /// session's actor stops.
    pub fn session_state<T: Any + Default + Send + Sync>(&self) -> Arc<T> {
        self.host().session_values().get_or_default()
    }

    /// Registers `cleanup`, which is awaited before the attempt ends with any outcome, and before
    /// the workspace's write lock is released.
    pub fn defer(&self, cleanup: impl Future<Output = ()> + Send + 'static) {
        let mut state = self.0.state.lock();
        state.attempt.has_cleanup = true;
        state.cleanup_tasks.push(Box::pin(cleanup));
    }

    /// True if the answer is complete, so that cleanup does not have to keep data for a resume.
    pub fn is_done(&self) -> bool {
        self.read_state(AttemptState::is_complete)
    }

    /// Ends the attempt with `error`, regardless of what the runtime returns afterwards.
    ///
    /// Only the first call has an effect. Every call returns the first call's `error`.
    pub fn halt(&self, error: Error) -> Error {
        self.update_state(|state| {
            if !state.is_halted() {
                self.host().halt_attempt(error.clone());
            }
            state.set_halt_error(error).clone()
        })
    }

    pub(crate) fn ready_run(&self) -> &ReadyRun {
        &self.0.ready_run
    }

    pub(crate) fn run(&self) -> &Run {
        &self.0.ready_run.run
    }

    /// Returns the values for the task's commands and `fail_if`, and its upstream work.
    pub(super) fn get_inputs(&self) -> &RunInputs {
        static EMPTY_INPUTS: LazyLock<RunInputs> = LazyLock::new(RunInputs::default);
        self.0.ready_run.inputs.as_deref().unwrap_or(&EMPTY_INPUTS)
    }

    pub(crate) fn host(&self) -> &dyn AttemptHost {
        &self.0.host
    }

    /// Returns the halt error, if there is one.
    pub(super) fn check_not_halted(&self) -> Result<()> {
        self.read_state(AttemptState::check_not_halted)
    }

    pub(super) fn read_state<T>(&self, read: impl FnOnce(&AttemptState) -> T) -> T {
        read(&self.0.state.lock().attempt)
    }

    /// Calls `update` under the state's lock, and wakes the watchdog if `update` queued a record.
    pub(super) fn update_state<T>(&self, update: impl FnOnce(&mut AttemptState) -> T) -> T {
        let mut state = self.0.state.lock();
        let previous_record_count = state.attempt.outbox().record_count();

        let result = update(&mut state.attempt);

        if state.attempt.outbox().record_count() > previous_record_count {
            self.wake_watchdog();
        }
        result
    }

    pub(super) fn wake_watchdog(&self) {
        self.0.watchdog_signal.notify_one();
    }

    /// Returns the JSON Schema that the answer must match, if there is one.
    pub(super) fn build_output_schema(&self) -> Option<Value> {
        if self.task().get_run_kind().is_consensus() {
            Some(consensus::build_judge_schema(
                &self.0.ready_run.handoff.prompt_results,
            ))
        } else {
            self.task().output_schema.clone()
        }
    }
}
