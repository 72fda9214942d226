//! The handle's read-only methods. They read the store, and need no session actor.

use super::Handle;
use super::views::{build_session_view, list_sessions, load_run_detail};
use crate::actors::errors::build_not_found_error;
use crate::actors::replay::replay_session;
use crate::domain::{
    Change, Code, Depth, Error, Id, Result, RunDetail, RunId, RunView, SessionId, SessionSpec,
    SessionSummary, SessionView, Step,
};
use crate::ports::{JournalQuery, Store};
use crate::text::{format_truncated_list, truncate_to_line};

const UUID_DIGIT_COUNT: usize = 32;
/// The maximum number of sessions that the error for an ambiguous prefix lists.
const MAX_LISTED_MATCHES: usize = 8;

impl Handle {
    /// Resolves `text` to a session, run or request id. Its session component can be any prefix
    /// that matches exactly one session.
    pub async fn resolve(&self, text: &str) -> Result<Id> {
        let text = text.trim();
        let build_error =
            || build_not_found_error(&format_args!("{:?}", truncate_to_line(text, 80)));

        let (first_id, last_id) = parse_session_prefix(text).ok_or_else(build_error)?;
        let matches = self
            .engine
            .read_store(move |store| store.sessions(first_id, last_id, MAX_LISTED_MATCHES))
            .await?;

        match matches.as_slice() {
            [] => Err(build_error()),
            [summary] => Id::parse_in_session(summary.session_id, text),
            _ => {
                let ids = format_truncated_list(
                    matches
                        .iter()
                        .map(|summary| summary.session_id.to_short_string()),
                );
                let message =
                    format!("{text} matches several sessions, such as {ids}. Use a longer prefix.");
                Err(Error::new(Code::NotFound, message))
            }
        }
    }

    /// Returns up to `limit` sessions, newest first. If `before` is set, returns only older ones.
    pub async fn sessions(
        &self,
        before: Option<SessionId>,
        limit: usize,
    ) -> Result<Vec<SessionSummary>> {
        self.engine
            .read_store(move |store| list_sessions(store, before, limit))
            .await
    }

    /// Returns the summary of session `id`.
    pub async fn get_summary(&self, id: SessionId) -> Result<SessionSummary> {
        let mut summaries = self
            .engine
            .read_store(move |store| store.sessions(id, id, 1))
            .await?;
        summaries.pop().ok_or_else(|| build_not_found_error(&id))
    }

    /// Returns the stored settings of session `id`.
    pub async fn get_spec(&self, id: SessionId) -> Result<SessionSpec> {
        let spec = self.engine.read_store(move |store| store.spec(id)).await?;
        spec.ok_or_else(|| build_not_found_error(&id))
    }

    /// Returns session `id` with all its runs at `depth`.
    pub async fn view(&self, id: SessionId, depth: Depth) -> Result<SessionView> {
        let snapshot = self
            .engine
            .read_store(move |store| replay_session(store, id, depth))
            .await?;
        let (summary, runs) = snapshot.ok_or_else(|| build_not_found_error(&id))?;
        Ok(build_session_view(summary, runs, depth))
    }

    /// Returns the current state of the runs `ids` at `depth`.
    pub async fn runs(&self, ids: &[RunId], depth: Depth) -> Result<Vec<RunView>> {
        let runs = self.engine.load_runs(ids.to_vec(), depth).await?;
        Ok(runs.iter().map(|run| run.to_view(depth)).collect())
    }

    /// Returns run `id` with its attempts, prompt and events.
    pub async fn detail(&self, id: RunId) -> Result<RunDetail> {
        let result = self
            .engine
            .read_store(move |store| load_run_detail(store, id))
            .await?;
        let (detail, _) = result.ok_or_else(|| build_not_found_error(&id))?;
        Ok(detail)
    }

    /// Returns every journal step of run `id`, each with its attempt number.
    pub async fn journal(&self, id: RunId) -> Result<Vec<(u32, Step)>> {
        let read_steps = move |store: &dyn Store| {
            let mut steps = Vec::new();
            store.visit_journal(JournalQuery::new(id), &mut |record| {
                let record = record?;
                if let Change::Step(step) = record.change {
                    steps.push((record.attempt.number, step));
                }
                Ok(())
            })?;
            Ok(steps)
        };
        self.engine.read_store(read_steps).await
    }
}

/// Returns the inclusive range of session ids that start with the first component of `text`.
fn parse_session_prefix(text: &str) -> Option<(SessionId, SessionId)> {
    let digits = text.split('.').next()?.replace('-', "");
    if digits.is_empty() {
        return None;
    }

    let first_id = format!("{digits:0<UUID_DIGIT_COUNT$}").parse().ok()?;
    let last_id = format!("{digits:f<UUID_DIGIT_COUNT$}").parse().ok()?;
    Some((first_id, last_id))
}
