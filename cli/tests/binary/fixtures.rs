//! Workflows, provider scripts and environments that several test modules use.

use std::path::{Path, PathBuf};

use depute::adapters::provider::Wire;
use depute::adapters::scripted::{Gate, Received, Reply};
use serde_json::{Value, json};

use crate::harness::{
    API_KEY, BINARY_PATH, TestEnvironment, expect_array, expect_string, wait_for_value,
};

/// A workflow in which `copy` (on the default model) depends on `research` (on `acme/large`).
pub const TWO_TASK_WORKFLOW: &str = "
name: launch
inputs: { topic: { default: tea } }
tasks:
  research: { model: acme/large, prompt: 'Research {{ inputs.topic }}.' }
  copy: { depends_on: [research], prompt: Write the post. }
";

/// Creates a repository whose only commit adds the file `committed`.
pub const INIT_REPOSITORY_SCRIPT: &str = "git init -q; echo old > committed; git add .
    git -c user.name=t -c user.email=t@t commit -qm one";

const CHAIN_ROUTES: [&str; 3] = ["a/x", "b/y", "c/z"];

/// Creates an environment whose provider delays `reply_text` until the returned gate opens.
pub fn create_gated_environment(reply_text: &'static str) -> (TestEnvironment, Gate) {
    let gate = Gate::new();
    let provider_gate = gate.clone();
    let env = TestEnvironment::new(move |_| Reply::text(reply_text).hold(&provider_gate));

    (env, gate)
}

/// Creates an environment whose provider starts each reply and never finishes it.
pub fn create_hanging_environment() -> TestEnvironment {
    TestEnvironment::new(|_| Reply::text("Partial").then_hang())
}

/// A provider script that runs the first line of the prompt in `shell`, then returns the output.
pub fn run_prompt_as_command(request: &Received) -> Reply {
    match request.tool_results().pop() {
        None => Reply::call("shell", json!({"command": request.prompt().lines().next()})),
        Some(result) => Reply::text(format!("Output: {result}")),
    }
}

/// Runs `script` in the workspace, outside depute, and returns its standard output.
#[track_caller]
pub fn run_shell(env: &TestEnvironment, script: &str) -> String {
    let mut command = std::process::Command::new("sh");
    command
        .args(["-ec", script])
        .current_dir(&env.workspace)
        .env("GIT_CONFIG_GLOBAL", "/dev/null");
    env.run_command(&mut command).expect_code(0).stdout
}

/// Returns the shell command prefix that runs `depute` against the daemon of `env`.
pub fn build_nested_invocation(env: &TestEnvironment) -> String {
    format!(
        "env -i DEPUTE_HOME='{}' DEPUTE_CONFIG='{}' ACME_API_KEY=k '{BINARY_PATH}'",
        env.state_directory.display(),
        env.config_path.display(),
    )
}

/// Returns the path of the executable `name` that `.ci/run` installed under `DEPUTE_PROGRAMS`.
pub fn get_program_path(name: &str) -> PathBuf {
    let programs_directory = std::env::var_os("DEPUTE_PROGRAMS")
        .expect("DEPUTE_PROGRAMS should be the directory in which .ci/run installs programs");

    Path::new(&programs_directory)
        .join("node_modules/.bin")
        .join(name)
}

/// Waits until the session has exactly `request_count` pending requests, and returns their ids.
pub fn wait_for_pending_requests(
    env: &TestEnvironment,
    session_id: &str,
    request_count: usize,
) -> Vec<String> {
    wait_for_value(&format!("{request_count} pending requests"), || {
        let session = env.run_json(0, &["show", session_id]);
        let request_ids: Vec<_> = session["runs"]
            .as_array()?
            .iter()
            .flat_map(|run| expect_array(&run["pending_requests"]))
            .map(|request| expect_string(&request["request_id"]))
            .collect();

        if request_ids.len() == request_count {
            Some(request_ids)
        } else {
            None
        }
    })
}

/// Returns the `spawn_subagents` arguments for a chain of three tasks on three routes.
pub fn build_chain_arguments() -> Value {
    json!({"tasks": [
        {
            "prompt": "Research.",
            "model": CHAIN_ROUTES[0],
            "workflow_id": "launch",
            "task_key": "research",
        },
        {
            "prompt": "Write.",
            "model": CHAIN_ROUTES[1],
            "workflow_id": "launch",
            "task_key": "copy",
            "depends_on": ["research"],
        },
        {
            "prompt": "Build.",
            "model": CHAIN_ROUTES[2],
            "workflow_id": "launch",
            "task_key": "site",
            "depends_on": ["copy"],
        },
    ]})
}

/// Creates an environment with the chain's three providers, each on a different API format.
///
/// The chain's results exceed the size limit of one tool result. The model `acme/large` acts as a
/// parent that delegates the chain.
pub fn create_chain_environment() -> TestEnvironment {
    let env = TestEnvironment::new(|request| {
        if request.model != "large" {
            let padding = "\"more\"\n".repeat(3_000);
            return Reply::chunks([format!("made-by-{}\n{padding}", request.model)]);
        }

        match request.tool_results().last() {
            None => Reply::call("spawn_subagents", build_chain_arguments()),
            Some(result) => {
                let has_final_result = result.contains("made-by-z");
                Reply::text(format!("Final result received: {has_final_result}"))
            }
        }
    });

    for (name, api_format) in [
        ("a", Wire::Chat),
        ("b", Wire::Responses),
        ("c", Wire::Messages),
    ] {
        env.append_config(&env.provider.config(name, api_format));
        env.append_config("api_key_env = 'ACME_API_KEY'\n");
    }

    env
}

/// Asserts that each task of the chain ran once, on its route, with the API key and its upstream
/// result. Returns the session.
pub fn assert_chain_completed(env: &TestEnvironment) -> Value {
    let session = env.run_json(0, &["show", &env.get_latest_session_id()]);
    let describe_outcome = |run: &Value| {
        let route = &run["provenance"]["effective"];
        format!("{} {}/{}", run["status"], route["provider"], route["model"]).replace('"', "")
    };
    let outcomes: Vec<_> = expect_array(&session["runs"])
        .iter()
        .map(describe_outcome)
        .collect();
    assert_eq!(
        outcomes,
        CHAIN_ROUTES.map(|route| format!("completed {route}"))
    );

    let mut child_requests = env.provider.received();
    child_requests.retain(|request| request.model != "large");
    let api_keys: Vec<_> = child_requests.iter().map(|request| request.key()).collect();
    assert_eq!(api_keys, [Some(API_KEY); 3]);
    assert!(child_requests[2].contains("made-by-y"));

    session
}
