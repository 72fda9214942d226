//! One `codex app-server` process, and the routing of its JSON-RPC messages to the attempts that
//! own its threads.

use std::collections::HashMap;
use std::fs;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use depute_actors::text::truncate_to_line;
use depute_actors::{Child, Error, Result};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::process::Command;
use tokio::sync::{mpsc, oneshot};
use tokio_util::task::AbortOnDropHandle;

use crate::codec::as_str_or_empty;
use crate::config::Program;
use crate::process::{Launcher, ProcessTree};
use crate::runtime::external::{
    ConversationDirectory, MessageSender, ProgramProcess, RuntimeContext,
};

const CONFIG_OVERRIDES: [&str; 5] = [
    "check_for_update_on_startup=false",
    "analytics.enabled=false",
    "features.plugins=false",
    "features.apps=false",
    "skills.bundled.enabled=false",
];

/// The subdirectory of a server's home with an empty file for each run that can still be resumed.
pub(super) const RUN_MARKERS_DIRECTORY: &str = "unfinished";

/// The JSON-RPC error code.
const METHOD_NOT_FOUND: i32 = -32601;

/// The maximum size of the server's error text in an error message.
const MAX_QUOTED_ERROR_BYTES: usize = 400;

/// A session's servers.
#[derive(Default)]
struct SessionServers(tokio::sync::Mutex<Vec<(LaunchSettings, Arc<AppServer>)>>);

/// What a server inherits from its client. Attempts share a server only if these are equal.
#[derive(PartialEq)]
struct LaunchSettings {
    executable: PathBuf,
    launcher: Launcher,
    /// The value of `CODEX_HOME`, if it is set.
    codex_home: Option<PathBuf>,
}

/// A running `codex app-server`. `Drop` kills its process tree.
pub(super) struct AppServer {
    pub process_tree: ProcessTree,
    sender: MessageSender,
    router: Arc<MessageRouter>,
    /// The server's `CODEX_HOME`, or `None` if the server uses the user's `CODEX_HOME`.
    home: Option<ConversationDirectory>,
    _reader_task: AbortOnDropHandle<()>,
}

#[derive(Default)]
struct MessageRouter {
    table: Mutex<RoutingTable>,
    /// Set when the server has exited or violated the protocol.
    failure: OnceLock<Error>,
}

#[derive(Default)]
struct RoutingTable {
    last_request_id: u64,
    /// By request id.
    pending_requests: HashMap<u64, oneshot::Sender<Value>>,
    /// By thread id.
    subscribers: HashMap<String, mpsc::UnboundedSender<Value>>,
}

/// Sends the response to one request of the server.
pub(super) struct RpcResponder {
    sender: MessageSender,
    request_id: Value,
    method: String,
}

impl AppServer {
    /// Returns the server for the session and the client of `child`, and starts one if none is
    /// running. `home` is `None` on an account route.
    pub async fn get_or_start(
        runtime: &RuntimeContext,
        child: &Child,
        home: Option<ConversationDirectory>,
    ) -> Result<Arc<Self>> {
        let settings = LaunchSettings {
            executable: Program::CODEX.find_executable(&runtime.config)?,
            launcher: runtime.create_launcher(),
            codex_home: match &home {
                Some(home) => Some(home.path.clone()),
                None => runtime
                    .config
                    .environment
                    .get("CODEX_HOME")
                    .map(PathBuf::from),
            },
        };

        let session_servers = child.session_state::<SessionServers>();
        let mut servers = session_servers.0.lock().await;
        if let Some((_, server)) = servers.iter().find(|(known, _)| *known == settings)
            && !server.router.has_failed()
        {
            return Ok(server.clone());
        }

        let server = Arc::new(Self::start_process(runtime, &settings, home).await?);
        servers.retain(|(known, _)| *known != settings);
        servers.push((settings, server.clone()));
        Ok(server)
    }

    async fn start_process(
        runtime: &RuntimeContext,
        settings: &LaunchSettings,
        home: Option<ConversationDirectory>,
    ) -> Result<Self> {
        let spawn_result = settings
            .launcher
            .spawn_process(&settings.executable, |command| {
                configure_command(command, runtime, settings);
            });
        let process = ProgramProcess::new(Program::CODEX, spawn_result)?;

        let router = Arc::new(MessageRouter::default());
        let server = Self {
            process_tree: process.process.get_process_tree(),
            sender: process.sender.clone(),
            router: router.clone(),
            home,
            _reader_task: AbortOnDropHandle::new(tokio::spawn(router.route_messages(process))),
        };

        let params = json!({
            "clientInfo": {"name": "depute", "version": env!("CARGO_PKG_VERSION")},
            "capabilities": {"experimentalApi": true},
        });
        server.call_method("initialize", params).await?;
        server
            .sender
            .send_message(&json!({"method": "initialized"}));
        Ok(server)
    }

    /// Sends a request, and returns a receiver for the response, which the caller may drop.
    pub fn send_request(&self, method: &str, params: Value) -> oneshot::Receiver<Value> {
        let (response_sender, response_receiver) = oneshot::channel();

        let mut table = self.router.table.lock();
        if !self.router.has_failed() {
            table.last_request_id += 1;
            let id = table.last_request_id;
            table.pending_requests.insert(id, response_sender);

            let request = json!({"id": id, "method": method, "params": params});
            self.sender.send_message(&request);
        }
        response_receiver
    }

    /// Sends a request, and waits for its result.
    pub async fn call_method(&self, method: &str, params: Value) -> Result<Value> {
        let Ok(mut response) = self.send_request(method, params).await else {
            return Err(self.get_failure());
        };

        if let Some(reason) = response["error"]["message"].as_str() {
            let reason = truncate_to_line(reason, MAX_QUOTED_ERROR_BYTES);
            return Err(Program::CODEX.build_error(format!("rejected {method}: {reason}")));
        }
        Ok(response["result"].take())
    }

    /// Creates the responder for a `request` of the server.
    pub fn create_responder(&self, request: &Value) -> RpcResponder {
        RpcResponder::new(&self.sender, request)
    }

    /// Returns a receiver for the messages of `thread_id`. The channel closes if the server fails.
    pub fn subscribe_to_thread(&self, thread_id: &str) -> mpsc::UnboundedReceiver<Value> {
        let (sender, receiver) = mpsc::unbounded_channel();

        let mut table = self.router.table.lock();
        table.subscribers.retain(|_, sender| !sender.is_closed());
        if !self.router.has_failed() {
            table.subscribers.insert(thread_id.to_owned(), sender);
        }
        receiver
    }

    /// Routes the messages of the thread `worker_id` to the subscriber of `parent_id`.
    pub fn attach_worker(&self, parent_id: &str, worker_id: &str) {
        let subscribers = &mut self.router.table.lock().subscribers;
        if let Some(sender) = subscribers.get(parent_id).cloned() {
            subscribers.entry(worker_id.to_owned()).or_insert(sender);
        }
    }

    /// Returns the reason why the server no longer responds.
    pub fn get_failure(&self) -> Error {
        match self.router.failure.get() {
            Some(error) => error.clone(),
            None => Program::CODEX.build_error("is no longer running"),
        }
    }
}

impl Drop for AppServer {
    fn drop(&mut self) {
        self.process_tree.kill_all();

        // `remove_dir` fails unless the directory is empty, that is, unless every run is complete.
        if let Some(home) = &self.home
            && fs::remove_dir(home.path.join(RUN_MARKERS_DIRECTORY)).is_ok()
        {
            _ = fs::remove_dir_all(&home.path);
        }
    }
}

impl MessageRouter {
    fn has_failed(&self) -> bool {
        self.failure.get().is_some()
    }

    /// Routes the messages of `process` until a read fails, and then closes every channel.
    async fn route_messages(self: Arc<Self>, mut process: ProgramProcess) {
        let failure = loop {
            match process.read_message().await {
                Ok(message) => self.route_message(message, &process.sender),
                Err(error) => break error,
            }
        };

        // The server's commands must have exited before an attempt sees the failure and releases
        // the workspace's write lock.
        process.kill_tree().await;
        _ = self.failure.set(failure);
        *self.table.lock() = RoutingTable::default();
    }

    fn route_message(&self, message: Value, sender: &MessageSender) {
        let mut table = self.table.lock();

        // The server's requests have ids of their own, so only a missing `method` marks a response.
        if message["method"].is_null() {
            if let Some(id) = message["id"].as_u64()
                && let Some(response_sender) = table.pending_requests.remove(&id)
            {
                _ = response_sender.send(message);
            }
            return;
        }

        let thread_id = as_str_or_empty(&message["params"]["threadId"]);
        let undelivered_message = match table.subscribers.get(thread_id) {
            Some(subscriber) => subscriber.send(message).err().map(|error| error.0),
            None => Some(message),
        };
        if let Some(request) = undelivered_message
            && !request["id"].is_null()
        {
            RpcResponder::new(sender, &request).send_unsupported_error();
        }
    }
}

impl RpcResponder {
    fn new(sender: &MessageSender, request: &Value) -> Self {
        Self {
            sender: sender.clone(),
            request_id: request["id"].clone(),
            method: as_str_or_empty(&request["method"]).to_owned(),
        }
    }

    pub fn send_result(self, result: Value) {
        let response = json!({"id": self.request_id, "result": result});
        self.sender.send_message(&response);
    }

    pub fn send_unsupported_error(self) {
        let message = format!("depute does not support this `{}` request.", self.method);
        let response = json!({
            "id": self.request_id,
            "error": {"code": METHOD_NOT_FOUND, "message": message},
        });
        self.sender.send_message(&response);
    }
}

fn configure_command(command: &mut Command, runtime: &RuntimeContext, settings: &LaunchSettings) {
    ProgramProcess::configure_stdio(command);
    // Codex reads settings from its working directory, which must not be the workspace.
    command.current_dir("/");

    command.arg("app-server");
    for setting in CONFIG_OVERRIDES {
        command.args(["-c", setting]);
    }

    if let Some(codex_home) = &settings.codex_home {
        command.env("CODEX_HOME", codex_home);
    }
    command.env("NO_COLOR", "1").env_remove("CODEX_API_KEY");
    runtime.bypass_proxy(command);
}
