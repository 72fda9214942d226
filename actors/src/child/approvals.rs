//! Authorization of an action: the policy, user approval and the workspace's write lock.

use std::mem::DropGuard;

use tokio::sync::oneshot;

use super::attempt::Child;
use crate::domain::{Access, Action, Code, Error, Finding, Request, Result, get_unix_millis};
use crate::ports::attempt_host::CommitReceipt;
use crate::rules::outcome::{DeniedWrite, HistoryEntry};
use crate::rules::permission::PermissionDecision;
use crate::text::truncate_to_line;

/// The maximum length of the command or diff in a request. A longer action is denied instead of
/// truncated, because the user must review the complete text.
const MAX_DETAIL_BYTES: usize = 1 << 20;

const MAX_SUMMARY_BYTES: usize = 300;

/// The maximum number of requests for one write whose file keeps changing.
const MAX_REQUESTS_PER_WRITE: usize = 5;

impl Child {
    /// Returns once `action` may run: it is allowed or approved, and if it writes, the run holds
    /// the workspace's write lock. The error is a message for the model.
    pub async fn authorize(&self, action: &Action) -> Result<(), String> {
        let policy = self.policy();
        let decision = policy.check_permission(action);
        let result = match decision {
            PermissionDecision::Allow => Ok(()),
            PermissionDecision::Ask => self.request_approval(action).await,
            PermissionDecision::Deny => Err(format!(
                "Denied: the {} profile does not allow {}.",
                policy.permissions, action.tool
            )),
        };
        if let Err(reason) = result {
            self.record_denial(action, decision).await;
            return Err(reason);
        }
        if action.access == Access::Write {
            self.record_allowed_write(&action.summary);
        }

        if action.access.may_modify_workspace() {
            self.acquire_write_lock()
                .await
                .map_err(|error| error.message)?;
        }
        self.check_not_halted().map_err(|error| error.message)
    }

    /// Like [`Child::authorize`], but an approved write runs only with the effect that was shown.
    ///
    /// Files may change during the waits for the decision and the write lock, so `plan_again` then
    /// computes the action anew. If its `detail` differs, approval is requested again.
    pub async fn authorize_planned<Plan: Future<Output = Result<Action, String>>>(
        &self,
        action: &Action,
        plan_again: impl Fn() -> Plan,
    ) -> Result<(), String> {
        if action.access != Access::Write
            || self.policy().check_permission(action) != PermissionDecision::Ask
        {
            return self.authorize(action).await;
        }

        let mut shown_action = action.clone();
        for _ in 0..MAX_REQUESTS_PER_WRITE {
            self.authorize(&shown_action).await?;

            let current_action = plan_again().await?;
            if current_action == shown_action {
                return Ok(());
            }
            if current_action.summary != action.summary {
                return Err(format!(
                    "{} now resolves to {}, which was not approved. The call was not executed.",
                    action.summary, current_action.summary
                ));
            }
            shown_action = current_action;
        }

        Err(format!(
            "{} changed during each of {MAX_REQUESTS_PER_WRITE} approval requests. The call was \
             not executed.",
            action.summary
        ))
    }

    /// Journals the denial of `action`, which the child is then asked about.
    async fn record_denial(&self, action: &Action, decision: PermissionDecision) {
        if self.check_not_halted().is_err() {
            return;
        }

        let settings = &self.0.settings;
        let mut write = None;
        if action.access == Access::Write
            && decision == PermissionDecision::Ask
            && settings.is_unattended()
        {
            let path = action.summary.clone();
            let workspaces = &settings.services.workspaces;
            let stamp = workspaces.read_file_stamp(self.workspace(), &path).await;
            write = Some(DeniedWrite { path, stamp });
        }

        let summary = truncate_to_line(&action.summary, MAX_SUMMARY_BYTES);
        let call = format!("{} {summary}", action.tool);
        let entry = HistoryEntry::Denied { call, write };
        self.update_state(|state| state.record_history(entry, get_unix_millis()));
    }

    /// Journals that `path` may now be written, if an earlier write to it was denied.
    fn record_allowed_write(&self, path: &str) {
        self.update_state(|state| {
            let denied_writes = &state.history().denied_writes;
            if denied_writes.iter().any(|write| write.path == path) {
                let entry = HistoryEntry::WriteAllowed(path.to_owned());
                state.record_history(entry, get_unix_millis());
            }
        });
    }

    pub(super) async fn request_approval(&self, action: &Action) -> Result<(), String> {
        let tool = &action.tool;
        let reason_suffix = action
            .sensitive
            .as_ref()
            .map_or_default(|reason| format!(" ({reason})"));
        let summary = format!(
            "{}{reason_suffix}",
            truncate_to_line(&action.summary, MAX_SUMMARY_BYTES)
        );

        if self.0.settings.is_unattended() {
            self.found(build_unattended_warning(action, &summary));
            return Err(format!(
                "Denied: {tool} needs approval{reason_suffix}, and the session is unattended."
            ));
        }

        let detail = if action.detail.is_empty() {
            &action.summary
        } else {
            &action.detail
        };
        if detail.len() > MAX_DETAIL_BYTES {
            return Err(format!(
                "Denied: the {tool} call is too large to review ({} bytes, limit \
                 {MAX_DETAIL_BYTES}). Split it into smaller calls.",
                detail.len()
            ));
        }

        let _pause = self.waiting("waiting for approval");
        let (request, receiver) = self.open_request(tool, summary, detail);
        // The request must not stay pending if this future is dropped.
        let _deny_on_drop = DropGuard::new(request.id.number, |request_number| {
            self.resolve_request(request_number, false);
        });
        self.flush().await.map_err(|error| error.message)?;

        let decision = self.wait_for_decision(&request, receiver);
        match tokio::time::timeout(self.limits().get_approval_timeout(), decision).await {
            Ok(true) => Ok(()),
            Ok(false) => Err(format!(
                "Denied: the user did not approve this {tool} call. Do not try it another way."
            )),
            Err(_) => {
                let timeout = humantime::format_duration(self.limits().get_approval_timeout());
                let message = format!(
                    "The request to use {tool} was not approved or denied within \
                     limits.approval_timeout ({timeout}). Resume the run to repeat the request."
                );
                Err(self.halt(Error::new(Code::Timeout, message)).message)
            }
        }
    }

    /// Records a new request, and returns it with the receiver of its decision.
    fn open_request(
        &self,
        tool: &str,
        summary: String,
        detail: &str,
    ) -> (Request, oneshot::Receiver<bool>) {
        let (sender, receiver) = oneshot::channel();

        let mut state = self.0.state.lock();
        let request = state
            .attempt
            .open_request(tool, summary, detail, get_unix_millis());
        state.approval_senders.insert(request.id.number, sender);

        (request, receiver)
    }

    /// Returns the first decision on `request`, from either the approver or a call by request id.
    async fn wait_for_decision(
        &self,
        request: &Request,
        mut receiver: oneshot::Receiver<bool>,
    ) -> bool {
        tokio::select! {
            decision = &mut receiver => return decision.unwrap_or(false),
            approved = self.host().wait_for_approval(request) => {
                self.resolve_request(request.id.number, approved);
            }
        }
        receiver.await.unwrap_or(false)
    }

    /// Records the decision on the request `request_number`, and wakes the call that waits for it.
    ///
    /// Returns `None` if the request is not pending or the attempt is halted.
    pub(crate) fn resolve_request(
        &self,
        request_number: u32,
        approved: bool,
    ) -> Option<CommitReceipt> {
        let mut state = self.0.state.lock();
        let sender = state.approval_senders.remove(&request_number)?;
        if state.attempt.is_halted() {
            return None;
        }

        state
            .attempt
            .close_request(request_number, approved, get_unix_millis());
        let _ = sender.send(approved);
        Some(self.submit_records(&mut state.attempt))
    }

    /// Acquires the workspace's write lock, unless the run is read-only or has its own worktree.
    pub(super) async fn acquire_write_lock(&self) -> Result<()> {
        if !self.policy().may_write() || self.0.worktree.get().is_some() {
            return Ok(());
        }
        let mut has_write_lock = self.0.has_write_lock.lock().await;
        if *has_write_lock {
            return Ok(());
        }

        if !self.host().try_acquire_write_lock(self.workspace()) {
            let _pause = self.waiting("waiting for the workspace");
            self.flush().await?;

            // Before the first write, only a runtime that has started a program has a cleanup task.
            let has_live_program = self.read_state(|state| state.has_cleanup);
            self.host()
                .acquire_write_lock(self.workspace(), has_live_program)
                .await?;
        }

        // The attempt may already have ended, in which case nothing else would release the lock.
        if let Err(error) = self.check_not_halted() {
            self.host().release_write_lock();
            return Err(error);
        }
        *has_write_lock = true;
        Ok(())
    }
}

/// Builds the warning for an `action` that needs approval in a session that cannot prompt.
fn build_unattended_warning(action: &Action, summary: &str) -> Finding {
    let tool = &action.tool;
    let flag = match action.sensitive {
        Some(_) => "--permissions full".to_owned(),
        None => format!("--allow {tool}"),
    };

    let message = format!(
        "{tool} was denied, because it needs approval and the session is unattended: {summary}. \
         {flag} allows it."
    );
    Finding::new_warning("PERMISSION_DENIED", message)
}
