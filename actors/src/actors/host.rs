//! The `AttemptHost` of an attempt that executes in the same process as its session.

use std::path::Path;
use std::sync::Arc;

use futures::future::{BoxFuture, pending};
use parking_lot::Mutex;
use ractor::ActorRef;

use super::context::SessionContext;
use super::messages::{RunMessage, SessionMessage};
use super::write_locks::WriteGuard;
use crate::child::Settings;
use crate::domain::{Change, Error, Record, Request, Result, Run, Step, StepKey, ToolResult};
use crate::ports::attempt_host::{AttemptHost, CommitReceipt, SessionValues};
use crate::ports::{JournalQuery, Store};
use crate::rules::attempt::AttemptEvent;
use crate::rules::attempt::budget::{BudgetDecision, BudgetScope, LedgerEntry};
use crate::rules::attempt::journal::loader::JournalLoader;

/// Connects one attempt to its session and to its run actor.
pub(crate) struct SessionHost {
    context: Arc<SessionContext>,
    /// The session's spec at the start of the attempt, and the services of the run's client.
    settings: Arc<Settings>,
    run_number: u32,
    /// The number of the attempt that started the journal.
    journal_start: u32,
    run_actor: ActorRef<RunMessage>,
    write_guard: Mutex<Option<WriteGuard>>,
}

impl SessionHost {
    pub(super) fn new(
        context: Arc<SessionContext>,
        settings: Arc<Settings>,
        run: &Run,
        run_actor: ActorRef<RunMessage>,
    ) -> Self {
        Self {
            context,
            settings,
            run_number: run.id.number,
            journal_start: run.find_journal_start(),
            run_actor,
            write_guard: Mutex::new(None),
        }
    }

    pub fn context(&self) -> &Arc<SessionContext> {
        &self.context
    }

    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    fn build_journal_query(&self, tool_call: Option<StepKey>) -> JournalQuery {
        JournalQuery {
            run: self.context.id.to_run_id(self.run_number),
            first_attempt: self.journal_start,
            tool_call,
        }
    }
}

impl AttemptHost for SessionHost {
    fn append_records(&self, records: Vec<Record>) -> CommitReceipt {
        self.context.engine.append_records(self.context.id, records)
    }

    fn get_shutdown_error(&self) -> Error {
        self.context.engine.notifier.get_shutdown_error()
    }

    fn load_journal(&self) -> BoxFuture<'_, Result<Vec<Record>>> {
        let query = self.build_journal_query(None);
        let engine = &self.context.engine;
        let read_journal = move |store: &dyn Store| {
            let mut loader = JournalLoader::new(query.first_attempt);
            store.visit_journal(query, &mut |record| {
                record.map(|record| loader.push_record(record))
            })?;
            Ok(loader.into_records())
        };

        Box::pin(async move {
            let _permit = engine.journal_permits.acquire().await;
            engine.read_store(read_journal).await
        })
    }

    fn load_tool_result(&self, key: StepKey) -> BoxFuture<'_, Result<Option<ToolResult>>> {
        let query = self.build_journal_query(Some(key));

        Box::pin(self.context.engine.read_store(move |store| {
            let mut tool_result = None;
            store.visit_journal(query, &mut |record| {
                if let Change::Step(Step::ToolEnded { result, .. }) = record?.change {
                    tool_result = Some(result);
                }
                Ok(())
            })?;
            Ok(tool_result)
        }))
    }

    fn reserve_budget(&self, entry: &LedgerEntry) -> Result<BudgetDecision> {
        let mut ledger = self.context.ledger.lock();
        let decision =
            ledger.check_entry(entry, &self.settings.spec.budget, BudgetScope::Session)?;
        if decision == BudgetDecision::Allow {
            ledger.apply_entry(entry);
        }
        Ok(decision)
    }

    fn wait_for_request_end(&self) -> BoxFuture<'_, ()> {
        Box::pin(self.context.request_end_signal.notified())
    }

    fn record_usage(&self, entry: &LedgerEntry) {
        self.context.ledger.lock().apply_entry(entry);
        if matches!(entry, LedgerEntry::RequestEnded(_)) {
            self.context.request_end_signal.notify_waiters();
        }
    }

    fn try_acquire_write_lock(&self, workspace: &Path) -> bool {
        let write_locks = &self.context.engine.write_locks;
        let Some(guard) = write_locks.try_lock_workspace(workspace) else {
            return false;
        };

        *self.write_guard.lock() = Some(guard);
        true
    }

    fn acquire_write_lock<'a>(
        &'a self,
        workspace: &'a Path,
        has_live_program: bool,
    ) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move {
            self.context.send_message(if has_live_program {
                SessionMessage::SuspendRun(self.run_number)
            } else {
                SessionMessage::YieldSlot(self.run_number)
            });

            let write_locks = &self.context.engine.write_locks;
            let guard = write_locks.lock_workspace(workspace).await;
            self.context
                .send_request(|reply| SessionMessage::ReacquireSlot(self.run_number, reply))
                .await?;

            *self.write_guard.lock() = Some(guard);
            Ok(())
        })
    }

    fn release_write_lock(&self) {
        *self.write_guard.lock() = None;
    }

    fn wait_for_approval<'a>(&'a self, request: &'a Request) -> BoxFuture<'a, bool> {
        match &self.settings.services.approver {
            Some(approver) => approver.approve(request),
            None => Box::pin(pending()),
        }
    }

    fn halt_attempt(&self, error: Error) {
        let _ = self
            .run_actor
            .cast(RunMessage::Event(AttemptEvent::Halted(error)));
    }

    fn session_values(&self) -> &SessionValues {
        &self.context.values
    }
}
