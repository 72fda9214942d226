//! The client of the daemon's delegation endpoints.

use std::path::PathBuf;
use std::pin::pin;
use std::time::Duration;

use depute_actors::{
    Awaited, Begun, Code, Error, RequestId, Result, SessionId, Standing, ToolReply,
};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout};

use super::client_profile::ClientProfile;
use super::shared_client::SharedClient;
use crate::client::Client;
use crate::protocol::{
    ClientContext, DelegationCallRequest, DelegationCallResponse, DelegationWaitRequest, Delegator,
    SessionOptions,
};

/// The maximum number of daemon restarts during one wait.
const MAX_RECONNECT_COUNT: usize = 3;
const POLL_RETRY_DELAY: Duration = Duration::from_secs(1);
/// The maximum number of calls that start at once, so that a burst does not delay other clients of
/// the daemon.
const MAX_CONCURRENT_STARTS: usize = 4;
const START_PERMIT_TIMEOUT: Duration = Duration::from_millis(50);

/// Sends the tool calls of one MCP server to the daemon. All calls use one session.
pub struct DelegationClient {
    config_path: Option<PathBuf>,
    default_model: Option<String>,
    options: SessionOptions,
    /// `None` until the first spawn stores the session.
    session_id: Mutex<Option<SessionId>>,
    /// Held by a call that may create the session, so that concurrent spawns share one session.
    session_creation_lock: tokio::sync::Mutex<()>,
    shared_client: SharedClient,
    start_permits: Semaphore,
}

impl DelegationClient {
    /// Creates a client whose session is attended. The workspace defaults to the current directory.
    pub fn new(
        config_path: Option<PathBuf>,
        default_model: Option<String>,
        options: SessionOptions,
    ) -> Result<Self> {
        let mut options = options.with_default_workspace()?;
        options.attended = Some(true);

        Ok(Self {
            config_path,
            default_model,
            options,
            session_id: Mutex::default(),
            session_creation_lock: tokio::sync::Mutex::default(),
            shared_client: SharedClient::default(),
            start_permits: Semaphore::new(MAX_CONCURRENT_STARTS),
        })
    }

    /// Starts a call of `tool`. The request is never retried, because a spawn whose response was
    /// lost may have taken effect.
    pub async fn start_call(
        &self,
        profile: &ClientProfile,
        tool: &str,
        arguments: Value,
    ) -> Result<Begun> {
        let creation_guard = self.session_creation_lock.lock().await;
        if self.session_id.lock().is_some() {
            drop(creation_guard);
        }

        let request = DelegationCallRequest {
            delegator: self.build_delegator(profile)?,
            tool: tool.to_owned(),
            arguments,
        };
        let client = self
            .shared_client
            .get_or_connect(Client::connect_for_work())
            .await?;
        let result = self
            .limit_starts(client.post_json(&["delegation"], &request))
            .await;
        if result.is_err() {
            self.shared_client.invalidate_client(&client).await;
        }

        let response: DelegationCallResponse = result.map_err(add_lost_response_hint)?;
        if response.session_id.is_some() {
            *self.session_id.lock() = response.session_id;
        }

        Ok(response.outcome)
    }

    /// Returns the tool result when the `awaited` runs have ended, or at `deadline`.
    pub async fn finish_call(
        &self,
        profile: &ClientProfile,
        awaited: &Awaited,
        deadline: Instant,
    ) -> Result<ToolReply> {
        let mut reconnect_count = 0;

        loop {
            let mut awaited = awaited.clone();
            awaited.wait = Some(deadline.saturating_duration_since(Instant::now()));

            let is_reply_valid = |reply: &ToolReply| !reply.is_error;
            let result = self
                .post_wait_request("finish", profile, awaited, None, is_reply_valid)
                .await;
            let is_success = result.as_ref().is_ok_and(is_reply_valid);
            if is_success || reconnect_count == MAX_RECONNECT_COUNT {
                return result;
            }

            reconnect_count += 1;
        }
    }

    /// Sleeps for `initial_delay`, and then waits until the progress of the `awaited` runs differs
    /// from `previous_progress`.
    pub async fn poll_progress(
        &self,
        profile: &ClientProfile,
        awaited: &Awaited,
        previous_progress: &Standing,
        initial_delay: Duration,
    ) -> Standing {
        tokio::time::sleep(initial_delay).await;

        loop {
            let previous_progress = Some(previous_progress.clone());
            let request = self.post_wait_request(
                "standing",
                profile,
                awaited.clone(),
                previous_progress,
                |_| true,
            );

            match request.await {
                Ok(progress) => return progress,
                // The concurrent `finish_call` reports the error.
                Err(_) => tokio::time::sleep(POLL_RETRY_DELAY).await,
            }
        }
    }

    /// Cancels the `awaited` runs.
    pub async fn cancel_call(&self, profile: &ClientProfile, awaited: &Awaited) -> Result<()> {
        self.post_wait_request("abandon", profile, awaited.clone(), None, |()| true)
            .await
    }

    /// Approves or denies the pending request `request_id`.
    pub async fn send_decision(&self, request_id: RequestId, approved: bool) -> Result<()> {
        let context = ClientContext::load(self.config_path.as_deref()).ok();
        let client = Client::connect_for_work().await?;

        client
            .send_decision(&request_id.to_string(), approved, context)
            .await?;
        Ok(())
    }

    /// Awaits `request` with a start permit, which a slow request releases early.
    async fn limit_starts<T>(&self, request: impl Future<Output = T>) -> T {
        let mut request = pin!(request);
        let permit = self.start_permits.acquire().await;
        if let Ok(response) = timeout(START_PERMIT_TIMEOUT, &mut request).await {
            return response;
        }

        drop(permit);
        request.await
    }

    /// Sends a request to `/api/delegation/{endpoint}`. After a failure, the next request connects
    /// again.
    async fn post_wait_request<T: DeserializeOwned + Send>(
        &self,
        endpoint: &str,
        profile: &ClientProfile,
        awaited: Awaited,
        previous_progress: Option<Standing>,
        is_reply_valid: impl Fn(&T) -> bool,
    ) -> Result<T> {
        let request = DelegationWaitRequest {
            delegator: self.build_delegator(profile)?,
            awaited,
            previous_progress,
        };

        let client = self
            .shared_client
            .get_or_connect(Client::connect_default())
            .await?;
        let result = client.post_json(&["delegation", endpoint], &request).await;
        if !result.as_ref().is_ok_and(is_reply_valid) {
            self.shared_client.invalidate_client(&client).await;
        }
        result
    }

    /// Reloads the configuration for each request, so that a change to the file takes effect
    /// without a restart of the MCP client.
    fn build_delegator(&self, profile: &ClientProfile) -> Result<Delegator> {
        Ok(Delegator {
            context: ClientContext::load(self.config_path.as_deref())?,
            session_id: *self.session_id.lock(),
            name: Some(profile.name.clone()),
            model: self.default_model.clone(),
            options: self.options.clone(),
            caller: profile.caller.clone(),
        })
    }
}

/// Appends to an `INTERRUPTED` error that the call may have spawned runs.
fn add_lost_response_hint(mut error: Error) -> Error {
    if error.code == Code::Interrupted {
        error.message += " The call may have taken effect: list the runs first.";
    }

    error
}
