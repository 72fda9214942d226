//! Follows a session or a run until it ends: `depute watch`, and every command that starts work.

use std::pin::pin;
use std::time::Duration;

use depute_actors::{Cursor, Depth, RequestId, Result, SessionId, SessionView, Status};
use futures::StreamExt;
use serde_json::json;
use tokio::signal::unix::Signal;
use tokio::time::MissedTickBehavior;

use crate::arguments::GlobalArgs;
use crate::client::Client;
use crate::error::wrap_error;
use crate::exit::Exit;
use crate::protocol::{ActionRequest, ClientContext, UpdatesQuery, is_run_id};
use crate::terminal::escape::escape_control_chars;
use crate::terminal::interrupt::install_sigint_handler;
use crate::terminal::output::{print_error, print_json, print_notice, print_output, write_stderr};
use crate::terminal::progress::ProgressReporter;
use crate::terminal::prompt::{ApprovalPrompt, format_pending_request};
use crate::terminal::report::{
    find_quoted_commands, format_final_results, format_session_summary, iter_all_runs,
};

const FRAME_INTERVAL: Duration = Duration::from_millis(100);

/// Installs a SIGINT handler. After this call, Ctrl-C no longer terminates the process.
pub fn listen_for_sigint() -> Result<Signal> {
    install_sigint_handler().map_err(wrap_error("Cannot register the SIGINT handler"))
}

/// Runs `depute watch`. SIGINT exits without cancelling any run, because `watch` starts none.
pub async fn watch_target(global: &GlobalArgs, id: &str) -> Result<Exit> {
    let client = Client::connect_default().await?;
    let mut follower = Follower::new(
        global,
        &client,
        global.load_context().ok(),
        id.to_owned(),
        ApprovalPrompt::open(),
        listen_for_sigint()?,
    );

    let result = follower.follow_from_snapshot().await;
    follower.progress.draw_frame();

    match result {
        Ok(FollowOutcome::Ended) => follower.print_results(&follower.load_results().await?),
        Ok(FollowOutcome::Interrupted) => {
            let id = escape_control_chars(id);
            print_notice(&format!(
                "\nStill running. To cancel, run `depute cancel {id}`."
            ));
            Ok(Exit::Interrupted)
        }
        Err(error) if follower.progress.is_empty() => Err(error),
        Err(error) => {
            print_error(global.json, &error);
            Ok(Exit::Incomplete)
        }
    }
}

/// The reason that a [`Follower`] stopped reading updates.
#[derive(PartialEq)]
enum FollowOutcome {
    /// The session is idle, or the followed run is terminal.
    Ended,
    /// The process received SIGINT.
    Interrupted,
}

/// Displays the progress of a session or a run, and prompts for its approval requests.
pub struct Follower<'a> {
    global: &'a GlobalArgs,
    client: &'a Client,
    context: Option<ClientContext>,
    /// A session id or a run id.
    id: String,
    approval_prompt: Option<ApprovalPrompt>,
    sigint: Signal,
    progress: ProgressReporter,
}

impl<'a> Follower<'a> {
    /// Creates a follower of `id`. `context` is sent with approvals and cancellations.
    pub fn new(
        global: &'a GlobalArgs,
        client: &'a Client,
        context: Option<ClientContext>,
        id: String,
        approval_prompt: Option<ApprovalPrompt>,
        sigint: Signal,
    ) -> Self {
        Self {
            global,
            client,
            context,
            id,
            approval_prompt,
            sigint,
            progress: ProgressReporter::new(),
        }
    }

    /// Follows a session that this command started, cancels it on SIGINT, and prints its results.
    /// `is_interrupted` is true if SIGINT has already been received.
    pub async fn supervise_session(mut self, session_id: SessionId, is_interrupted: bool) -> Exit {
        let error = match self.follow_or_cancel_session(is_interrupted).await {
            Ok(exit) => return exit,
            Err(error) => error,
        };

        if self.global.json {
            let _ = print_json(&json!({ "error": error, "session_id": session_id }));
        }
        print_error(false, &error);
        print_notice(&format!("Next: depute resume {}", self.id));

        Exit::Incomplete
    }

    async fn follow_or_cancel_session(&mut self, is_interrupted: bool) -> Result<Exit> {
        if is_interrupted || self.follow_updates(0).await? == FollowOutcome::Interrupted {
            return self.cancel_session().await;
        }

        self.progress.draw_frame();
        let view = self.load_results().await?;
        self.print_results(&view)
    }

    /// Cancels the session, and prints its results. A second SIGINT exits without waiting.
    async fn cancel_session(&mut self) -> Result<Exit> {
        let path = ["cancel", &self.id];
        let request = ActionRequest {
            context: self.context.clone(),
        };
        let view: SessionView = tokio::select! {
            result = self.client.post_json(&path, &request) => result?,
            _ = self.sigint.recv() => return Ok(Exit::Interrupted),
        };

        self.progress
            .update_runs(iter_all_runs(&view).cloned().collect());
        self.progress.draw_frame();
        self.print_results(&view)?;

        Ok(Exit::Interrupted)
    }

    /// Loads the view that [`Follower::print_results`] needs. As text, it prints only final results
    /// and the output of failed commands.
    async fn load_results(&self) -> Result<SessionView> {
        if self.global.json {
            return self.client.get_view(&self.id, Depth::Result).await;
        }
        let query = [("depth", "preview"), ("final_results", "true")];
        let mut view: SessionView = self
            .client
            .get_json(&["sessions", &self.id], &query)
            .await?;

        for run_id in find_quoted_commands(&view) {
            let run_view = self
                .client
                .get_view(&run_id.to_string(), Depth::Result)
                .await?;
            let run = view
                .runs
                .iter_mut()
                .find(|run| run.logical_run_id == run_id);
            if let Some((run, full_run)) = run.zip(run_view.runs.into_iter().next()) {
                run.summary = full_run.summary;
            }
        }
        Ok(view)
    }

    /// Prints the results and the summary of `view`, and returns the exit code for its status.
    fn print_results(&self, view: &SessionView) -> Result<Exit> {
        print_output(self.global, view, format_final_results)?;
        print_notice(&format_session_summary(view));

        Ok(view.status.into())
    }

    /// Follows from the current view, which is much smaller than the history of updates.
    async fn follow_from_snapshot(&mut self) -> Result<FollowOutcome> {
        let view = self.client.get_view(&self.id, Depth::Brief).await?;
        self.progress
            .update_runs(view.parent.into_iter().chain(view.runs).collect());

        if view.status != Status::Running {
            return Ok(FollowOutcome::Ended);
        }

        self.follow_updates(view.cursor).await
    }

    /// Displays the updates after the cursor `after`, until the work ends or SIGINT is received.
    async fn follow_updates(&mut self, after: Cursor) -> Result<FollowOutcome> {
        let client = self.client;
        let id = self.id.clone();
        let query = UpdatesQuery {
            after,
            events: false,
            follow: true,
        };
        let mut updates = pin!(client.stream_updates(&id, query).await?);

        let mut frame_timer = tokio::time::interval(FRAME_INTERVAL);
        frame_timer.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut prompted_id: Option<RequestId> = None;

        loop {
            if prompted_id.is_none() {
                prompted_id = self.show_pending_requests();
            }

            let approval_prompt = &mut self.approval_prompt;
            let read_decision = async { approval_prompt.as_mut()?.read_decision().await };
            let should_draw = self.progress.has_live_display() && prompted_id.is_none();

            tokio::select! {
                update = updates.next() => {
                    let update = update.ok_or_else(|| client.build_disconnect_error())??;
                    self.progress.update_runs(update.runs);

                    if prompted_id.is_some_and(|id| !self.progress.is_request_pending(id)) {
                        prompted_id = None;
                        print_notice("(no longer pending)");
                    }
                    if update.idle || (is_run_id(&id) && self.progress.are_all_runs_terminal()) {
                        return Ok(FollowOutcome::Ended);
                    }
                }
                decision = read_decision, if prompted_id.is_some() => {
                    let request_id = prompted_id.take().expect("the branch requires a prompt");
                    self.submit_decision(request_id, decision).await;
                }
                _ = frame_timer.tick(), if should_draw => self.progress.draw_frame(),
                _ = self.sigint.recv() => {
                    if prompted_id.is_some() {
                        write_stderr("\n");
                    }
                    return Ok(FollowOutcome::Interrupted);
                }
            }
        }
    }

    /// Prompts for the next new request, and returns its id. Without a terminal, prints every new
    /// request with the commands that decide it, and returns `None`.
    fn show_pending_requests(&mut self) -> Option<RequestId> {
        while let Some(request) = self.progress.pop_pending_request() {
            self.progress.clear_frame();

            if let Some(approval_prompt) = &mut self.approval_prompt {
                approval_prompt.show_request(&request);
                return Some(request.id);
            }

            write_stderr(&format_pending_request(&request, ""));
        }

        None
    }

    /// Sends `decision` to the daemon. `None` (end of input) leaves the request pending.
    async fn submit_decision(&self, request_id: RequestId, decision: Option<bool>) {
        let id = request_id.to_short_string();
        let Some(approved) = decision else {
            print_notice(&format!(
                "\nThe request is still pending. Run `depute approve {id}` or `depute deny {id}`."
            ));
            return;
        };

        if let Err(error) = self
            .client
            .send_decision(&id, approved, self.context.clone())
            .await
        {
            print_notice(&escape_control_chars(&error.message));
        }
    }
}
