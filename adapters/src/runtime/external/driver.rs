//! Implements [`Runtime`] for any [`ExternalProgram`]: the set-up and the event loop of an attempt.

use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

use depute_actors::{
    Answer, Capability, Child, Millis, Offer, Result, Route, Runtime, Terms, async_trait,
    get_unix_millis,
};
use futures::stream::{FuturesUnordered, StreamExt};
use tokio::sync::Mutex;

use super::account::build_account_offer;
use super::call_tracker::CallTracker;
use super::context::RuntimeContext;
use super::event::{ProgramEvent, ProgressEvent, ToolEvent};
use super::gateway::{Relay, TurnRecorder};
use super::interface::{AttemptContext, ExternalProgram};
use super::routes::has_web_search;
use super::storage::prune_conversations;
use crate::config::Program;

/// The runtime that executes attempts in the program `P`.
pub(crate) struct ExternalRuntime<P> {
    context: RuntimeContext,
    program: PhantomData<fn() -> P>,
}

impl<P> ExternalRuntime<P> {
    pub fn new(context: RuntimeContext) -> Self {
        Self {
            context,
            program: PhantomData,
        }
    }
}

#[async_trait]
impl<P: ExternalProgram> Runtime for ExternalRuntime<P> {
    async fn offer(&self, terms: &Terms) -> Result<Offer> {
        let config = &self.context.config;
        let provider = self.context.resolve_provider(P::PROGRAM, &terms.route)?;
        let policy = P::get_effective_policy(&terms.policy, provider.is_some())?;
        P::PROGRAM.find_executable(config)?;

        let mut offer = match provider {
            Some(provider) => provider.build_offer(terms).await?,
            None => {
                let can_limit_tool_calls = P::REQUESTS_APPROVAL_FOR_EVERY_CALL;
                build_account_offer(P::PROGRAM, config, terms, can_limit_tool_calls)?
            }
        };

        offer.requires_marker = true;
        offer.writes_unasked = P::writes_without_approval(&policy);
        offer.capabilities = self.context.tool_factory.list_capabilities(&policy);
        if has_web_search(P::PROGRAM, provider, &policy) {
            offer.capabilities.push(Capability::NetworkSearch);
        }
        Ok(offer)
    }

    async fn routes(&self) -> Vec<Route> {
        self.context.list_routes(P::PROGRAM).await
    }

    async fn prune_files(&self, before: Millis) {
        let directory = self.context.state_directory.clone();
        let min_age = Duration::from_millis(get_unix_millis().saturating_sub(before));
        let _ = tokio::task::spawn_blocking(move || prune_conversations(&directory, min_age)).await;
    }

    async fn run(&self, child: Child) -> Result<Answer> {
        run_program::<P>(&self.context, &child).await
    }
}

/// Runs one turn of the program `P` for `child`, and returns the model's answer.
async fn run_program<P: ExternalProgram>(
    runtime: &RuntimeContext,
    child: &Child,
) -> Result<Answer> {
    let relay = open_relay(runtime, P::PROGRAM, child)?;
    let provider = relay.as_ref().map(|relay| relay.provider);
    let tools = P::select_tools(runtime, child, provider).await;
    let tracker = CallTracker::new(child, &runtime.tool_factory, &tools);
    let attempt = AttemptContext {
        runtime,
        child,
        tools: &tools,
        relay: relay.as_ref(),
    };

    let connection = Arc::new(Mutex::new(P::connect(&attempt).await?));
    child.defer(clean_up_program(connection.clone(), child.clone()));
    let mut connection = connection.lock().await;

    let turn = run_event_loop(&mut *connection, &attempt, &tracker);
    let answer = match &relay {
        Some(relay) => relay.serve_requests(&tracker, turn).await?,
        None => turn.await?,
    };

    connection.finish_turn(child).await;
    Ok(answer)
}

/// Issues a gateway token for the attempt. Returns `None` on an account route.
fn open_relay<'a>(
    runtime: &'a RuntimeContext,
    program: &Program,
    child: &'a Child,
) -> Result<Option<Relay<'a>>> {
    let Some(provider) = runtime.resolve_provider(program, child.route())? else {
        return Ok(None);
    };

    let token = runtime.gateway.issue_token().map_err(|error| {
        program.build_error(format!("cannot run: the gateway did not start ({error})"))
    })?;
    Ok(Some(Relay::new(
        token,
        provider,
        child,
        &runtime.tool_factory,
    )))
}

async fn clean_up_program<P: ExternalProgram>(connection: Arc<Mutex<P>>, child: Child) {
    let mut connection = connection.lock().await;
    connection.clean_up(child.is_done()).await;
}

/// Starts the turn, and handles the program's events until `ProgramEvent::Finished`.
async fn run_event_loop<P: ExternalProgram>(
    connection: &mut P,
    attempt: &AttemptContext<'_, P::Tools>,
    tracker: &CallTracker<'_>,
) -> Result<Answer> {
    connection.start_turn(attempt).await?;

    let mut handlers = FuturesUnordered::new();
    let mut events = Vec::new();
    loop {
        let message = tokio::select! {
            biased;
            Some(result) = handlers.next() => {
                result?;
                continue;
            }
            message = connection.read_message() => message?,
        };

        connection.translate_message(attempt, message, &mut events);
        for event in events.drain(..) {
            match event {
                ProgramEvent::Progress(event) => apply_progress_event(tracker, event)?,
                ProgramEvent::Tool(event) => handlers.push(handle_tool_event(tracker, event)),
                ProgramEvent::Finished(outcome) => return outcome,
            }
        }
    }
}

fn apply_progress_event(tracker: &CallTracker, event: ProgressEvent) -> Result<()> {
    let child = tracker.child;
    match event {
        ProgressEvent::CallReported(call) => {
            tracker.register_call(call);
        }
        ProgressEvent::Finding(finding) => child.found(finding),
        ProgressEvent::Activity(text) => child.activity(&text),
        ProgressEvent::Heartbeat => child.touch(),
        ProgressEvent::TurnStarted => tracker.begin_turn()?,
        ProgressEvent::TextStarted => child.begin_text(),
        ProgressEvent::TextDelta(delta) => child.text(&delta),
        ProgressEvent::ModelReported(model) => child.check_model(&model)?,
        ProgressEvent::UsageReported(usage) => child.meter(usage),
    }
    Ok(())
}

async fn handle_tool_event(tracker: &CallTracker<'_>, event: ToolEvent) -> Result<()> {
    match event {
        ToolEvent::ApprovalRequested {
            call_id,
            plan,
            send_response,
        } => {
            let decision = tracker.authorize_call(&call_id, plan).await?;
            send_response(decision);
        }
        ToolEvent::UntrackedApprovalRequested {
            action,
            send_response,
        } => {
            let decision = tracker.child.authorize(&action).await;
            send_response(decision.is_ok());
        }
        ToolEvent::BridgedCallRequested {
            call_id,
            tool,
            arguments,
            send_response,
        } => {
            let result = tracker
                .execute_bridged_call(&call_id, &*tool, arguments)
                .await?;
            send_response(result);
        }
        ToolEvent::CallStarted { call, action } => {
            tracker.register_started_call(call, action).await?
        }
        ToolEvent::CallEnded { call_id, result } => tracker.record_result(&call_id, result).await?,
    }
    Ok(())
}
