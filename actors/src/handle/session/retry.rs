//! Retries and resumes runs, as [`plan_retry`] decides.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::future::try_join_all;

use super::{Session, get_workflow_key};
use crate::actors::errors::build_not_found_error;
use crate::actors::messages::{SessionMessage, WorkflowCommand};
use crate::actors::replay::replay_session;
use crate::child::OfferCache;
use crate::domain::{Cause, Depth, Result, RunId};
use crate::rules::graph::retry::{RetryRequest, RetryScope, RetryTarget, plan_retry};
use crate::rules::scheduler::WorkflowKey;

/// The overrides for a new attempt. The default overrides nothing.
#[derive(Clone, Debug, Default)]
pub struct Retry {
    /// The new route, as `provider/model`.
    pub model: Option<String>,
    /// The new prompt, as plain text. Valid only for a retry of one run.
    pub prompt: Option<String>,
}

impl Retry {
    /// Creates overrides that set only `model`.
    pub fn on(route: impl Into<String>) -> Self {
        Self {
            model: Some(route.into()),
            prompt: None,
        }
    }

    /// Parses the overrides. Fails if `model` is not a valid route.
    pub(crate) fn to_request(&self, cause: Cause) -> Result<RetryRequest> {
        Ok(RetryRequest {
            cause,
            route: self.model.as_deref().map(str::parse).transpose()?,
            prompt: self.prompt.as_deref().map(Arc::from),
        })
    }
}

impl Session {
    /// Adds an attempt with an empty journal to a run that did not complete, and requeues the runs
    /// that its failure blocked.
    pub async fn retry(&self, run_id: RunId, overrides: Retry) -> Result<()> {
        self.requeue_run(run_id, overrides.to_request(Cause::Retry)?)
            .await
    }

    /// Like [`Session::retry`], but the attempt continues the journal.
    pub async fn resume(&self, run_id: RunId, overrides: Retry) -> Result<()> {
        self.requeue_run(run_id, overrides.to_request(Cause::Resume)?)
            .await
    }

    /// Retries every run that ended with a status other than `Completed` or `Skipped`. A route
    /// override applies to the tasks that had started, including their remaining items and rounds,
    /// but not to consensus members.
    pub async fn retry_all(&self, overrides: Retry) -> Result<()> {
        self.requeue_session(overrides.to_request(Cause::Retry)?)
            .await
    }

    /// Like [`Session::retry_all`], but the attempts continue their journals.
    pub async fn resume_all(&self, overrides: Retry) -> Result<()> {
        self.requeue_session(overrides.to_request(Cause::Resume)?)
            .await
    }

    async fn requeue_run(&self, run_id: RunId, request: RetryRequest) -> Result<()> {
        self.context()
            .send_request(SessionMessage::WaitForCommits)
            .await?;
        self.check_membership(&[run_id])?;

        let runs = self
            .context()
            .engine
            .load_runs(vec![run_id], Depth::Result)
            .await?;
        let run = runs.first().ok_or_else(|| build_not_found_error(&run_id))?;
        self.execute_retry(RetryScope::Run(run), &request).await
    }

    async fn requeue_session(&self, request: RetryRequest) -> Result<()> {
        self.context()
            .send_request(SessionMessage::WaitForCommits)
            .await?;

        let id = self.id();
        let snapshot = self
            .context()
            .engine
            .read_store(move |store| replay_session(store, id, Depth::Result))
            .await?;
        let runs = snapshot.map_or_default(|(_, runs)| runs);
        self.execute_retry(RetryScope::Session(&runs), &request)
            .await
    }

    /// Checks the route of every planned attempt, and only then sends the targets to their
    /// workflow actors.
    async fn execute_retry(&self, scope: RetryScope<'_>, request: &RetryRequest) -> Result<()> {
        let context = self.context();
        let settings = self.get_settings();
        let mut offer_cache = OfferCache::default();
        let mut targets_by_workflow = BTreeMap::<WorkflowKey, Vec<RetryTarget>>::new();

        for (run, target) in plan_retry(scope, request)? {
            let route = target.resolve_route(run, request.cause);
            settings
                .check_route(run.task(), &run.admission.runtime, route, &mut offer_cache)
                .await?;
            targets_by_workflow
                .entry(get_workflow_key(run.task()))
                .or_default()
                .push(target);
        }

        let cause = request.cause;
        let replies = targets_by_workflow.into_iter().map(|(key, targets)| {
            let settings = settings.clone();
            context.send_request(move |reply| {
                SessionMessage::Command(
                    key,
                    WorkflowCommand::RetryRuns(targets, cause, settings, reply),
                )
            })
        });
        try_join_all(replies).await?;
        Ok(())
    }
}
