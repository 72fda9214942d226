//! The differences between runtimes in configuration and tool names.

use std::path::Path;

use depute::adapters::provider::Wire;
use depute::adapters::scripted::{Call, Received, Reply, ScriptedProvider};
use depute::{Permissions, RunView, Session, SessionSpec, Task};
use depute_tests::fakes::start_provider;
use depute_tests::fixtures::{TestEnvironment, find_external_program};
use depute_tests::wait::SessionExt;
use serde_json::json;

/// The runtime under test.
#[derive(Clone, Copy, PartialEq)]
pub enum RuntimeKind {
    Native,
    ClaudeCode,
    Codex,
}

impl RuntimeKind {
    /// Returns the value of a task's `runtime` key.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Native => "native",
            Self::ClaudeCode => "claude-code",
            Self::Codex => "codex",
        }
    }

    /// Builds the TOML table that configures `provider` as `name`, in this runtime's API format.
    pub fn build_provider_config(self, name: &str, provider: &ScriptedProvider) -> String {
        let api_format = match self {
            Self::Native => Wire::Chat,
            Self::ClaudeCode => Wire::Messages,
            Self::Codex => Wire::Responses,
        };
        provider.config(name, api_format)
    }

    /// Builds the TOML table that selects this runtime's real executable, if it has one.
    pub fn build_program_config(self) -> String {
        match self {
            Self::Native => String::new(),
            Self::ClaudeCode => self.build_command_config(&find_external_program("claude")),
            Self::Codex => self.build_command_config(&find_external_program("codex")),
        }
    }

    /// Builds the TOML table that sets this runtime's `command` to `executable`.
    pub fn build_command_config(self, executable: &Path) -> String {
        format!("\n[runtimes.{}]\ncommand = {executable:?}\n", self.as_str())
    }

    /// Creates an environment from `config` and `variables` that uses the real executable.
    pub async fn create_environment(
        self,
        config: String,
        variables: &[(&str, &str)],
    ) -> TestEnvironment {
        TestEnvironment::with_variables(config + &self.build_program_config(), variables).await
    }

    /// Starts a provider that runs `script`, and an environment that names the provider `acme`.
    pub async fn start_environment(
        self,
        script: impl Fn(&Received) -> Reply + Send + Sync + 'static,
    ) -> (TestEnvironment, ScriptedProvider) {
        let provider = start_provider(script);
        let config = self.build_provider_config("acme", &provider);
        (self.create_environment(config, &[]).await, provider)
    }

    /// Creates a session on this runtime and the route `acme/m`, after applying `configure`.
    pub async fn create_session(
        self,
        env: &TestEnvironment,
        configure: impl FnOnce(&mut SessionSpec),
    ) -> Session {
        env.create_session_with(|spec| {
            spec.runtime = self.as_str().to_owned();
            spec.model = Some("acme/m".into());
            configure(spec);
        })
        .await
    }

    /// Creates a session on this runtime with the profile `permissions`.
    pub async fn create_session_with_permissions(
        self,
        env: &TestEnvironment,
        permissions: Permissions,
    ) -> Session {
        self.create_session(env, |spec| spec.permissions = Some(permissions))
            .await
    }

    /// Runs `task` in a new session with the profile `permissions`.
    pub async fn run_task(
        self,
        env: &TestEnvironment,
        permissions: Permissions,
        task: Task,
    ) -> RunView {
        let session = self.create_session_with_permissions(env, permissions).await;
        session.run_task(task).await
    }

    /// Returns the name under which the model calls the host's tool `name`.
    pub fn format_host_tool_name(self, name: &str) -> String {
        match self {
            Self::ClaudeCode => format!("mcp__depute__{name}"),
            Self::Native | Self::Codex => name.to_owned(),
        }
    }

    /// Builds a call of this runtime's shell tool.
    pub fn build_shell_call(self, command: &str) -> Call {
        match self {
            Self::Native => Call::new("shell", json!({"command": command})),
            Self::ClaudeCode => Call::new("Bash", json!({"command": command})),
            Self::Codex => Call::new("exec_command", json!({"cmd": command})),
        }
    }

    /// Builds a reply that runs `command`.
    pub fn build_shell_reply(self, command: &str) -> Reply {
        Reply::calls([self.build_shell_call(command)])
    }

    /// Builds a reply that creates the file `path` with the single line `line`.
    pub fn build_write_reply(self, path: &str, line: &str) -> Reply {
        let content = format!("{line}\n");
        match self {
            Self::Native => Reply::call("write_file", json!({"path": path, "content": content})),
            Self::ClaudeCode => {
                Reply::call("Write", json!({"file_path": path, "content": content}))
            }
            Self::Codex => {
                let patch =
                    format!("*** Begin Patch\n*** Add File: {path}\n+{line}\n*** End Patch");
                self.build_shell_reply(&format!("apply_patch <<'E'\n{patch}\nE"))
            }
        }
    }

    /// Builds a reply that reads `path` under a profile that restricts commands.
    pub fn build_read_reply(self, path: &str) -> Reply {
        match self {
            Self::Native | Self::Codex => Reply::call("read_file", json!({"path": path})),
            Self::ClaudeCode => Reply::call("Read", json!({"file_path": path})),
        }
    }

    /// Provider script that runs `command` in the first turn, and then replies with its result.
    pub fn run_command_and_report(self, request: &Received, command: &str) -> Reply {
        match request.tool_results().last() {
            None => self.build_shell_reply(command),
            Some(result) => Reply::text(format!("Result: {result}")),
        }
    }
}

/// Provider script that returns one of `replies` for each tool result so far, and then `done`.
pub fn reply_in_sequence(request: &Received, replies: impl IntoIterator<Item = Reply>) -> Reply {
    let index = request.tool_results().len();
    replies
        .into_iter()
        .nth(index)
        .unwrap_or_else(|| Reply::text("done"))
}
