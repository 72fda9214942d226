//! The command line, environment and sandbox of one `claude` process.

use std::path::{Path, PathBuf};
use std::{fs, io};

use serde_json::{Map, json};
use tokio::process::Command;

use super::tools::ClaudeTools;
use crate::command::build_temp_variables;
use crate::process::Process;
use crate::runtime::external::gateway::Relay;
use crate::runtime::external::{AttemptContext, ProgramProcess};

const BASE_ARGUMENTS: &[&str] = &[
    "--print",
    "--verbose",
    "--input-format=stream-json",
    "--output-format=stream-json",
    "--permission-mode=manual",
    "--permission-prompt-tool=stdio",
    "--strict-mcp-config",
    "--disable-slash-commands",
];

/// Variables that, when set to 1, disable the network traffic, file reads and processes that the
/// task does not need.
const OPT_OUT_VARIABLES: &[&str] = &[
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC",
    "DISABLE_AUTOUPDATER",
    "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS",
    "CLAUDE_CODE_DISABLE_ATTACHMENTS",
    "CLAUDE_CODE_DISABLE_AUTO_MEMORY",
    "CLAUDE_CODE_DISABLE_GIT_INSTRUCTIONS",
    "CLAUDE_CODE_DISABLE_NONSTREAMING_FALLBACK",
    "CLAUDE_CODE_DISABLE_EXPERIMENTAL_BETAS",
    "CLAUDE_CODE_SKIP_MCP_DEBUG_LOG_FILES",
];

/// Variables that select the models of Claude Code's features. All are set to the route's model.
const MODEL_VARIABLES: &[&str] = &[
    "ANTHROPIC_DEFAULT_HAIKU_MODEL",
    "ANTHROPIC_DEFAULT_SONNET_MODEL",
    "ANTHROPIC_DEFAULT_OPUS_MODEL",
    "ANTHROPIC_DEFAULT_FABLE_MODEL",
    "ANTHROPIC_SMALL_FAST_MODEL",
    "CLAUDE_CODE_SUBAGENT_MODEL",
];

/// Claude Code's timeouts for MCP calls, which must never expire before depute's.
const MCP_TIMEOUT_VARIABLES: &[&str] = &[
    "MCP_TOOL_TIMEOUT",
    "CLAUDE_CODE_MCP_TOOL_IDLE_TIMEOUT",
    "CLAUDE_CODE_SDK_MCP_TOOL_IDLE_TIMEOUT",
];

/// Claude Code's timeouts for commands, which are set to `limits.tool_timeout`.
const COMMAND_TIMEOUT_VARIABLES: &[&str] = &["BASH_DEFAULT_TIMEOUT_MS", "BASH_MAX_TIMEOUT_MS"];

/// The maximum delay of a JavaScript timer.
const MAX_TIMEOUT_MS: u128 = i32::MAX as u128;

/// A script that is sourced before each command. Restores the user's `HOME`, which development
/// tools need, and removes the gateway's credentials.
const COMMAND_PRELUDE: &str = "export HOME=\"$DEPUTE_USER_HOME\"\n\
    unset DEPUTE_USER_HOME ANTHROPIC_API_KEY ANTHROPIC_BASE_URL CLAUDE_CODE_MESSAGING_TOKEN\n";

/// The paths inside a conversation directory.
struct ProcessPaths {
    /// The process's `HOME`, except on an account route.
    home: PathBuf,
    temp_directory: PathBuf,
    /// The file that contains [`COMMAND_PRELUDE`].
    prelude_script: PathBuf,
}

impl ProcessPaths {
    fn new(conversation_directory: &Path) -> Self {
        Self {
            home: conversation_directory.join("home"),
            temp_directory: conversation_directory.join("tmp"),
            prelude_script: conversation_directory.join("before-commands.sh"),
        }
    }
}

/// Spawns `executable` for `attempt`. `conversation_flag` is `--resume=ID` or `--session-id=ID`.
pub(super) fn spawn_process(
    attempt: &AttemptContext<'_, ClaudeTools>,
    conversation_directory: &Path,
    executable: &Path,
    conversation_flag: &str,
) -> io::Result<Process> {
    let AttemptContext {
        runtime,
        child,
        tools,
        ..
    } = attempt;

    let paths = ProcessPaths::new(conversation_directory);
    fs::create_dir_all(&paths.home)?;
    fs::create_dir_all(&paths.temp_directory)?;
    fs::write(&paths.prelude_script, COMMAND_PRELUDE)?;

    let configure_command = |command: &mut Command| {
        ProgramProcess::configure_stdio(command);
        command
            .current_dir(child.workspace())
            .arg(conversation_flag);
        add_arguments(command, attempt);

        set_common_environment(command, attempt);
        match attempt.relay {
            Some(relay) => set_gateway_environment(command, attempt, relay, &paths),
            None => set_account_environment(command, attempt),
        }
        if tools.is_sandboxed {
            command.envs(build_temp_variables(&paths.temp_directory, child.policy()));
        }
    };

    let launcher = runtime.create_launcher();
    if !tools.is_sandboxed {
        return launcher.spawn_process(executable, configure_command);
    }

    let writable_paths = vec![paths.home.clone(), paths.temp_directory.clone()];
    let readable_paths = vec![paths.prelude_script.clone()];
    let sandbox = runtime
        .tool_factory
        .create_sandbox(child, writable_paths, readable_paths)?;
    sandbox.spawn_process(&launcher, executable, configure_command)
}

/// Reads the saved conversation `id`. Returns `None` if its transcript has no user message.
pub(super) fn read_transcript(
    attempt: &AttemptContext<'_, ClaudeTools>,
    conversation_directory: &Path,
    id: &str,
) -> Option<String> {
    let environment = &attempt.runtime.config.environment;
    let config_directory = if attempt.uses_gateway() {
        ProcessPaths::new(conversation_directory)
            .home
            .join(".claude")
    } else if let Some(directory) = environment.get("CLAUDE_CONFIG_DIR") {
        directory.into()
    } else {
        environment.get_home_directory()?.join(".claude")
    };

    let path = fs::read_dir(config_directory.join("projects"))
        .ok()?
        .flatten()
        .map(|project| project.path().join(format!("{id}.jsonl")))
        .find(|path| path.is_file())?;
    let transcript = String::from_utf8_lossy_owned(fs::read(path).ok()?);

    if transcript.contains(r#""type":"user""#) {
        Some(transcript)
    } else {
        None
    }
}

fn add_arguments(command: &mut Command, attempt: &AttemptContext<'_, ClaudeTools>) {
    let tools = attempt.tools;
    let tool_names: Vec<_> = tools.program_tools.iter().map(|tool| tool.name).collect();

    // Bridged tools are allowed here, because depute authorizes each call before execution.
    let mut allow_rules = Vec::new();
    let mut mcp_servers = Map::new();
    for server in tools.bridged_tools.keys() {
        allow_rules.push(format!("mcp__{server}"));
        mcp_servers.insert(server.clone(), json!({"type": "sdk", "name": server}));
    }
    let settings = json!({"permissions": {"ask": tool_names, "allow": allow_rules}});
    let mcp_config = json!({"mcpServers": mcp_servers});

    command.args(BASE_ARGUMENTS);
    command.arg(format!("--model={}", attempt.child.route().model));
    // With any setting source, a file in the workspace could run hooks and redirect requests.
    command.args(["--setting-sources", ""]);
    command.args(["--tools", &tool_names.join(",")]);
    command.args(["--settings", &settings.to_string()]);
    command.args(["--mcp-config", &mcp_config.to_string()]);

    if !attempt.uses_gateway() {
        command.arg("--include-partial-messages");
    } else if tool_names.is_empty() {
        // Omits the prompt text about a shell and a working directory, which the child does not
        // have. The flag also disables the login, so an account route cannot use it.
        command.arg("--bare");
    }
}

fn set_common_environment(command: &mut Command, attempt: &AttemptContext<'_, ClaudeTools>) {
    let child = attempt.child;
    let tool_timeout_ms = child
        .limits()
        .get_tool_timeout()
        .as_millis()
        .clamp(1, MAX_TIMEOUT_MS);

    set_variables(command, OPT_OUT_VARIABLES, "1");
    set_variables(command, MODEL_VARIABLES, &child.route().model);
    set_variables(command, MCP_TIMEOUT_VARIABLES, &MAX_TIMEOUT_MS.to_string());
    set_variables(
        command,
        COMMAND_TIMEOUT_VARIABLES,
        &tool_timeout_ms.to_string(),
    );
    command.env_remove("ANTHROPIC_AUTH_TOKEN");
    command.env_remove("CLAUDE_CONFIG_DIR");
}

fn set_account_environment(command: &mut Command, attempt: &AttemptContext<'_, ClaudeTools>) {
    if let Some(directory) = attempt.runtime.config.environment.get("CLAUDE_CONFIG_DIR") {
        command.env("CLAUDE_CONFIG_DIR", directory);
    }

    let max_retries = attempt.child.limits().get_request_retries();
    command.env("CLAUDE_CODE_MAX_RETRIES", max_retries.to_string());
}

fn set_gateway_environment(
    command: &mut Command,
    attempt: &AttemptContext<'_, ClaudeTools>,
    relay: &Relay,
    paths: &ProcessPaths,
) {
    let user_home = attempt.runtime.config.environment.get_home_directory();
    command.env("HOME", &paths.home);
    command.env(
        "DEPUTE_USER_HOME",
        user_home.as_ref().unwrap_or(&paths.home),
    );
    command.env("CLAUDE_ENV_FILE", &paths.prelude_script);

    attempt.runtime.bypass_proxy(command);
    command.env("ANTHROPIC_BASE_URL", &relay.token.url);
    command.env("ANTHROPIC_API_KEY", &relay.token.secret);

    // The gateway applies retries and timeouts.
    command.env("CLAUDE_CODE_MAX_RETRIES", "0");
    command.env("API_TIMEOUT_MS", MAX_TIMEOUT_MS.to_string());
    command.env("CLAUDE_ENABLE_STREAM_WATCHDOG", "0");
    command.env("CLAUDE_ENABLE_BYTE_WATCHDOG", "0");

    // Otherwise `messages` contains entries with the role `system`, which most providers reject.
    command.env("CLAUDE_CODE_MODEL_CAPABILITIES", "-mid_conv_system");

    let context_window = relay.provider.get_context_window();
    command.env("CLAUDE_CODE_MAX_CONTEXT_TOKENS", context_window.to_string());
    if let Some(limit) = relay.provider.max_output_tokens() {
        command.env("CLAUDE_CODE_MAX_OUTPUT_TOKENS", limit.to_string());
    }
}

fn set_variables(command: &mut Command, names: &[&str], value: &str) {
    for name in names {
        command.env(name, value);
    }
}
