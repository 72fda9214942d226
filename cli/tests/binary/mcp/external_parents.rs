//! The real Claude Code and Codex as parents, configured by `mcp install` and driven by a scripted
//! model.

use std::process::{Command, Stdio};

use depute::adapters::provider::Wire;
use depute::adapters::scripted::{Call, Reply, ScriptedProvider};
use serde_json::{Value, json};

use super::client::McpClient;
use super::fixtures::{build_approval_response, build_single_task, create_file_writer_environment};
use crate::fixtures::{
    assert_chain_completed, build_chain_arguments, create_chain_environment, get_program_path,
};
use crate::harness::{API_KEY, TestEnvironment, assert_contains};

const CLAUDE_SPAWN_TOOL: &str = "mcp__depute__spawn_subagents";

/// Starts a parent model that makes the tool call from `build_call`, then reports whether the
/// tool result contains the chain's final result without truncation.
fn start_parent_provider(
    build_call: impl Fn() -> Call + Send + Sync + 'static,
) -> ScriptedProvider {
    ScriptedProvider::start(move |request| match request.tool_results().last() {
        None => Reply::calls([build_call()]),
        Some(result) if result.contains("made-by-z") && !result.contains("truncated") => {
            Reply::text("Result received.")
        }
        Some(result) => Reply::text(format!("Unexpected: {result}")),
    })
    .unwrap()
}

/// Runs `mcp install` for the program `name`, and builds a command for it. The command has no
/// `DEPUTE_*` variables, so it depends only on the installed configuration.
fn build_parent_command(env: &TestEnvironment, name: &str) -> Command {
    env.run_depute(&["mcp", "install", name]).expect_code(0);

    let mut command = Command::new(get_program_path(name));
    command
        .current_dir(&env.workspace)
        .stdin(Stdio::null())
        .env_clear()
        .env("PATH", std::env::var_os("PATH").unwrap())
        .env("HOME", env.root.path())
        .env("ACME_API_KEY", API_KEY)
        .env("OLLAMA_HOST", env.provider.origin());
    command
}

fn build_claude_command(env: &TestEnvironment, parent_provider: &ScriptedProvider) -> Command {
    let mut command = build_parent_command(env, "claude");
    command
        .env("ANTHROPIC_BASE_URL", parent_provider.url(Wire::Messages))
        .env("ANTHROPIC_API_KEY", "dummy")
        .env("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1")
        .env("DISABLE_AUTOUPDATER", "1")
        .args(["-p", "--model", "planner", "--permission-mode", "manual"]);

    // This flag replaces the user's approval of Claude Code's own permission prompt.
    command.arg("--allowedTools=mcp__depute");
    command
}

fn build_codex_command(
    env: &TestEnvironment,
    parent_provider: &ScriptedProvider,
    sandbox_mode: &str,
) -> Command {
    let mut command = build_parent_command(env, "codex");
    command
        .args(["exec", "--skip-git-repo-check"])
        .args(["--sandbox", sandbox_mode])
        .args(["--model", "planner"]);

    // The first four settings disable Codex's own network requests.
    let url = json!(parent_provider.url(Wire::Responses));
    for setting in [
        "check_for_update_on_startup=false",
        "analytics.enabled=false",
        "features.plugins=false",
        "features.apps=false",
        &format!("model_providers.p={{name='p', base_url={url}, wire_api='responses'}}"),
        "model_provider='p'",
    ] {
        command.args(["-c", setting]);
    }

    command
}

fn build_codex_spawn_call(arguments: Value) -> Call {
    Call::new("spawn_subagents", arguments).namespace("mcp__depute")
}

/// Returns Claude Code's next `control_request` or `result` message, skipping the other types.
fn receive_control_or_result_message(client: &McpClient) -> Value {
    loop {
        let message = client.receive_message();
        if message["type"] == "control_request" || message["type"] == "result" {
            return message;
        }
    }
}

#[test]
#[ignore = "needs claude"]
fn claude_code_delegates_chain_across_three_models() {
    let env = create_chain_environment();
    let parent_provider =
        start_parent_provider(|| Call::new(CLAUDE_SPAWN_TOOL, build_chain_arguments()));
    let mut command = build_claude_command(&env, &parent_provider);

    let output = env.run_command(command.arg("Launch it.")).expect_code(0);

    assert_contains(&output.stdout, &["Result received."]);
    let parent_tools = parent_provider.received()[0].tools();
    assert!(parent_tools.contains(&CLAUDE_SPAWN_TOOL.into()));
    assert_eq!(assert_chain_completed(&env)["name"], "claude-code");
}

#[test]
#[ignore = "needs codex"]
fn codex_delegates_chain_across_three_models_within_its_sandbox_mode() {
    for (sandbox_mode, can_write) in [("read-only", false), ("workspace-write", true)] {
        let env = create_chain_environment();
        let parent_provider =
            start_parent_provider(|| build_codex_spawn_call(build_chain_arguments()));
        let mut command = build_codex_command(&env, &parent_provider, sandbox_mode);

        let output = env.run_command(command.arg("Launch it.")).expect_code(0);

        assert_contains(&output.stdout, &["Result received."]);
        assert_eq!(assert_chain_completed(&env)["name"], "codex-mcp-client");
        let child_tools = env.provider.received()[0].tools();
        assert_eq!(child_tools.contains(&"write_file".into()), can_write);
    }
}

#[test]
#[ignore = "needs claude"]
fn claude_code_forwards_child_approval_request_to_user() {
    let env = create_file_writer_environment(1);
    let parent_provider =
        start_parent_provider(|| Call::new(CLAUDE_SPAWN_TOOL, build_single_task("Write.")));
    let mut command = build_claude_command(&env, &parent_provider);
    command.args([
        "--verbose",
        "--input-format=stream-json",
        "--output-format=stream-json",
        "--permission-prompt-tool=stdio",
    ]);

    let mut client = McpClient::from_command(command);
    client.send_message(json!({
        "type": "user",
        "message": {"role": "user", "content": "Launch it."},
    }));

    let control_request = receive_control_or_result_message(&client);
    assert_contains(
        &control_request["request"].to_string(),
        &["elicitation", "0.txt"],
    );

    client.send_message(json!({
        "type": "control_response",
        "response": {
            "subtype": "success",
            "request_id": control_request["request_id"],
            "response": build_approval_response(),
        },
    }));

    let final_message = receive_control_or_result_message(&client);
    assert_contains(&final_message["result"].to_string(), &["Finished."]);
    assert!(env.has_file("0.txt"));
    client.close_connection();
}

#[test]
#[ignore = "needs codex"]
fn non_interactive_codex_approves_no_request_even_with_full_access() {
    let env = create_file_writer_environment(1);
    let parent_provider =
        start_parent_provider(|| build_codex_spawn_call(build_single_task("Write.")));
    let mut command = build_codex_command(&env, &parent_provider, "danger-full-access");

    let output = env.run_command(command.arg("Launch it.")).expect_code(0);

    assert_contains(&output.stdout, &["pending_requests", "depute approve"]);
    assert!(!env.has_file("0.txt"));
}
