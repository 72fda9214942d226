//! Sends a request that starts work, and then follows the session or detaches from it.

use std::pin::pin;
use std::time::Duration;

use depute_actors::text::truncate_to_line;
use depute_actors::{Depth, Result};
use serde::Serialize;
use tokio::time::timeout;

use super::follow::{Follower, listen_for_sigint};
use crate::arguments::{GlobalArgs, StartArgs};
use crate::client::Client;
use crate::exit::Exit;
use crate::protocol::{
    ClientContext, CreateSessionRequest, InitialWork, SessionOptions, StartResponse,
};
use crate::terminal::output::{print_error, print_json, print_notice, write_stdout};
use crate::terminal::prompt::ApprovalPrompt;

/// After SIGINT, the timeout for the start response, whose session id is needed to cancel the work.
const INTERRUPTED_START_TIMEOUT: Duration = Duration::from_secs(2);
const MAX_SESSION_NAME_BYTES: usize = 60;

/// Returns the start of `prompt` on one line.
pub fn derive_session_name(prompt: &str) -> String {
    truncate_to_line(prompt, MAX_SESSION_NAME_BYTES)
}

/// Creates a session for `work`, and follows the session to its end unless `args.detach` is set.
/// `model` is the default route of the session's tasks.
pub async fn start_session(
    global: &GlobalArgs,
    name: Option<String>,
    model: Option<String>,
    work: InitialWork,
    args: StartArgs,
) -> Result<Exit> {
    let mut options = SessionOptions::from(args.session).with_default_workspace()?;
    let context = global.load_context()?;
    let client = Client::connect_for_work().await?;

    let launcher = Launcher::new(global, &client, context.clone(), args.detach);
    options.attended = Some(launcher.is_attended());

    let request = CreateSessionRequest {
        context,
        name,
        model,
        options,
        work,
    };
    launcher.submit_request(&["sessions"], &request).await
}

/// Submits one request that starts work.
pub struct Launcher<'a> {
    global: &'a GlobalArgs,
    client: &'a Client,
    context: ClientContext,
    should_detach: bool,
    approval_prompt: Option<ApprovalPrompt>,
}

impl<'a> Launcher<'a> {
    /// Creates a launcher. `context` is sent with later approvals and cancellations.
    pub fn new(
        global: &'a GlobalArgs,
        client: &'a Client,
        context: ClientContext,
        should_detach: bool,
    ) -> Self {
        Self {
            global,
            client,
            context,
            should_detach,
            approval_prompt: ApprovalPrompt::open(),
        }
    }

    /// True if a user can respond to approval requests: at this terminal, or, for a detached
    /// session, with `depute approve`.
    pub fn is_attended(&self) -> bool {
        self.should_detach || self.approval_prompt.is_some()
    }

    /// Posts `body` to `path`, and then detaches from the session or follows it until it ends.
    pub async fn submit_request(self, path: &[&str], body: &impl Serialize) -> Result<Exit> {
        let mut sigint = listen_for_sigint()?;
        let mut request = pin!(self.client.post_json::<StartResponse>(path, body));

        let (response, is_interrupted) = tokio::select! {
            result = &mut request => (result?, false),
            _ = sigint.recv() => match timeout(INTERRUPTED_START_TIMEOUT, request).await {
                Ok(Ok(response)) => (response, true),
                _ => return Ok(Exit::Interrupted),
            },
        };

        let id = response.session_id.to_short_string();
        if self.should_detach && !is_interrupted {
            // The work has started, so an error must not produce the exit code of a refusal.
            if let Err(error) = self.print_detached_session(&id).await {
                print_error(self.global.json, &error);
                return Ok(Exit::Incomplete);
            }
            return Ok(Exit::Success);
        }

        let follower = Follower::new(
            self.global,
            self.client,
            Some(self.context),
            id,
            self.approval_prompt,
            sigint,
        );
        Ok(follower
            .supervise_session(response.session_id, is_interrupted)
            .await)
    }

    async fn print_detached_session(&self, id: &str) -> Result<()> {
        print_notice(&format!(
            "Started. Follow the session with `depute watch {id}`."
        ));

        if self.global.json {
            return print_json(&self.client.get_view(id, Depth::Result).await?);
        }

        write_stdout(&format!("{id}\n"))?;
        Ok(())
    }
}
