//! One attempt's Codex thread: its start, resumption and shutdown.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use std::{fs, io, mem};

use depute_actors::{Permissions, Result};
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio::time::timeout;

use super::server::{AppServer, RUN_MARKERS_DIRECTORY};
use super::settings::{ATTEMPT_VARIABLE, SandboxSettings, build_thread_params, build_turn_params};
use super::tools::CodexTools;
use crate::codec::as_str_or_empty;
use crate::command::create_temp_directory;
use crate::config::Program;
use crate::filesystem::TempPath;
use crate::runtime::external::{
    AttemptContext, build_user_message, find_conversation_id, record_conversation_id,
};

/// Timeout for the server to interrupt a thread's turns and unsubscribe from the thread.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(3);

/// A conversation on an [`AppServer`].
pub(super) struct Thread {
    pub server: Arc<AppServer>,
    /// Empty until the thread has started.
    pub id: String,
    attempt_id: String,
    /// `None` before `start_turn` and after `shut_down`.
    messages: Option<mpsc::UnboundedReceiver<Value>>,
    /// The id of each active turn, by the id of this thread or of a worker thread. The turn id is
    /// empty if not yet known, or if the turn has been interrupted.
    active_turns: HashMap<String, String>,
    /// A file that prevents the removal of the server's home while the run can be resumed.
    run_marker: Option<PathBuf>,
    temp_directory: Option<TempPath>,
    has_shell: bool,
}

impl Thread {
    /// Connects to the session's server, and starts the server if necessary.
    pub async fn connect(attempt: &AttemptContext<'_, CodexTools>) -> Result<Self> {
        let AttemptContext { runtime, child, .. } = attempt;
        let run_id = child.id().run;

        let mut home = None;
        let mut run_marker = None;
        if attempt.uses_gateway() {
            let directory = runtime.open_conversation_directory(Program::CODEX, run_id.session)?;
            let path = create_run_marker(&directory.path, &run_id.number.to_string())
                .map_err(|error| Program::CODEX.build_directory_error(&directory.path, error))?;
            home = Some(directory);
            run_marker = Some(path);
        }

        Ok(Self {
            server: AppServer::get_or_start(runtime, child, home).await?,
            id: String::new(),
            attempt_id: child.id().to_string(),
            messages: None,
            active_turns: HashMap::new(),
            run_marker,
            temp_directory: None,
            has_shell: attempt.tools.has_shell(),
        })
    }

    /// Starts the thread, as a fork of the saved thread if there is one, and starts its turn.
    pub async fn start_turn(&mut self, attempt: &AttemptContext<'_, CodexTools>) -> Result<()> {
        let child = attempt.child;
        let policy = child.policy();

        if self.has_shell && matches!(policy.permissions, Permissions::Ask | Permissions::Edit) {
            let directory =
                create_temp_directory(&attempt.runtime.state_directory).map_err(|error| {
                    Program::CODEX.build_directory_error(&std::env::temp_dir(), error)
                })?;
            self.temp_directory = Some(directory);
        }
        let temp_path = self.temp_directory.as_ref().map(TempPath::path);
        let sandbox = SandboxSettings::new(attempt, temp_path);
        let mut params = build_thread_params(attempt, &sandbox, temp_path);

        let fork_result = match find_conversation_id(child) {
            Some(saved_id) => self.fork_thread(saved_id, params.clone()).await.ok(),
            None => None,
        };
        let (result, user_message) = match fork_result {
            // Codex saves each item before acting on the item, so a saved thread has every result.
            Some(result) => (result, build_user_message(child, Some(&|_| true))),
            None => {
                params["dynamicTools"] = attempt.tools.build_declarations().into();
                let result = self.server.call_method("thread/start", params).await?;
                (result, build_user_message(child, None))
            }
        };

        self.id = as_str_or_empty(&result["thread"]["id"]).to_owned();
        record_conversation_id(child, &self.id);
        self.messages = Some(self.server.subscribe_to_thread(&self.id));

        let params = build_turn_params(&self.id, &user_message, &sandbox, self.has_shell);
        self.active_turns.insert(self.id.clone(), String::new());
        match self.server.call_method("turn/start", params).await {
            Ok(result) => {
                let turn_id = as_str_or_empty(&result["turn"]["id"]).to_owned();
                self.active_turns.insert(self.id.clone(), turn_id);
                Ok(())
            }
            Err(error) => {
                self.active_turns.clear();
                Err(error)
            }
        }
    }

    /// Forks the thread `saved_id`. `thread/resume` is not used, because a thread that the server
    /// still has loaded would keep its old token and permissions.
    async fn fork_thread(&self, saved_id: String, mut params: Value) -> Result<Value> {
        params["threadId"] = saved_id.into();
        params["excludeTurns"] = true.into();
        self.server.call_method("thread/fork", params).await
    }

    /// Reads the next message for this thread or one of its workers. This method is cancel safe.
    pub async fn read_message(&mut self) -> Result<Value> {
        let Some(messages) = &mut self.messages else {
            return Err(self.server.get_failure());
        };
        let Some(message) = messages.recv().await else {
            return Err(self.server.get_failure());
        };

        let params = &message["params"];
        let thread_id = as_str_or_empty(&params["threadId"]);
        match as_str_or_empty(&message["method"]) {
            "turn/started" => {
                let turn_id = as_str_or_empty(&params["turn"]["id"]).to_owned();
                self.active_turns.insert(thread_id.to_owned(), turn_id);
            }
            "turn/completed" => {
                self.active_turns.remove(thread_id);
            }
            _ => {}
        }
        Ok(message)
    }

    /// Interrupts the active turns, kills the attempt's commands, and unsubscribes so that the
    /// server unloads the thread. Does nothing if the thread is not running.
    pub async fn shut_down(&mut self) {
        if self.messages.is_none() {
            return;
        }

        _ = timeout(SHUTDOWN_TIMEOUT, self.interrupt_and_unsubscribe()).await;
        if self.has_shell {
            let variable = format!("{ATTEMPT_VARIABLE}={}", self.attempt_id);
            self.server.process_tree.kill_by_variable(&variable);
        }

        self.messages = None;
        self.temp_directory = None;
    }

    /// Allows the server's home to be removed, once no other run has a marker file there.
    pub fn remove_run_marker(&mut self) {
        if let Some(path) = self.run_marker.take() {
            _ = fs::remove_file(path);
        }
    }

    async fn interrupt_and_unsubscribe(&mut self) -> Result<()> {
        while !self.active_turns.is_empty() {
            for (thread_id, turn_id) in &mut self.active_turns {
                if !turn_id.is_empty() {
                    let params = json!({"threadId": thread_id, "turnId": mem::take(turn_id)});
                    self.server.send_request("turn/interrupt", params);
                }
            }
            self.read_message().await?;
        }

        // A command outlives its turn, whether or not the turn was interrupted.
        let params = json!({"threadId": self.id});
        self.server
            .send_request("thread/backgroundTerminals/clean", params.clone());
        self.server
            .call_method("thread/unsubscribe", params)
            .await?;
        Ok(())
    }
}

/// Creates the empty marker file `file_name` in the server's `home`, and returns its path.
fn create_run_marker(home: &Path, file_name: &str) -> io::Result<PathBuf> {
    let directory = home.join(RUN_MARKERS_DIRECTORY);
    fs::create_dir_all(&directory)?;

    let path = directory.join(file_name);
    fs::write(&path, "")?;
    Ok(path)
}
