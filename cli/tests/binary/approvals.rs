//! Tool approval requests and approval gates, without a terminal.

use std::fs;

use depute::adapters::scripted::Reply;
use rustix::process::Signal;
use serde_json::json;

use crate::fixtures::{
    build_nested_invocation, create_hanging_environment, run_prompt_as_command,
    wait_for_pending_requests,
};
use crate::harness::{TestEnvironment, assert_contains, expect_array};

const GATED_WORKFLOW: &str = "
tasks:
  ship: { prompt: Ship it., approval: Shall it ship? }
  tell: { prompt: Tell them., depends_on: [ship] }
";

#[test]
fn tool_request_without_terminal_is_denied_with_warning_that_names_flag() {
    let env = TestEnvironment::new(run_prompt_as_command);

    let output = env.run_depute(&["ask", "touch created"]);
    assert_contains(&output.stderr, &["warning", "--allow shell"]);
    assert!(!env.has_file("created"));

    env.run_depute(&["ask", "--allow", "shell", "touch created"])
        .expect_code(0);
    assert!(env.has_file("created"));
}

#[test]
fn detached_session_requests_are_resolved_by_id() {
    let env = TestEnvironment::new(run_prompt_as_command);
    env.write_file(
        "flow.yaml",
        "tasks: { one: { prompt: touch one }, two: { prompt: touch two } }",
    );
    let session_id = env.create_session(0, &["run", "flow.yaml", "--detach"]);
    let request_ids = wait_for_pending_requests(&env, &session_id, 2);

    let output = env.run_depute(&["show", &session_id]);
    assert_contains(
        &output.stdout,
        &["two asks to use shell: touch two", "depute approve"],
    );
    assert_eq!(env.get_latest_session()["pending_requests"], 2);
    assert_contains(
        &env.run_depute(&["ls"]).stdout,
        &["running, needs approval"],
    );

    // The session id is ambiguous while two requests are pending.
    let output = env.run_depute(&["approve", &session_id]).expect_code(2);
    assert_contains(&output.stderr, &["2 requests are pending"]);

    let denial = env.run_json(0, &["deny", &request_ids[1]]);
    assert_eq!(denial["approved"], false);

    let response = env.run_json(2, &["approve", &request_ids[1]]);
    assert_eq!(response["error"]["code"], "NOT_FOUND");
    assert_eq!(env.get_latest_session()["pending_requests"], 1);

    let output = env.run_depute(&["approve", &session_id]).expect_code(0);
    assert_contains(&output.stdout, &["Approved: one asks"]);

    env.run_depute(&["watch", &session_id]).expect_code(0);
    assert!(env.has_file("one"));
    assert!(!env.has_file("two"));
}

#[test]
fn gate_without_terminal_waits_and_prints_approval_commands() {
    let env = TestEnvironment::new(|_| Reply::text("Done."));
    env.write_file("flow.yaml", GATED_WORKFLOW);

    for (subcommand, expected_code, expected_request_count) in [("deny", 1, 0), ("approve", 0, 2)] {
        let client = env.spawn_depute(&["run", "flow.yaml"]);
        client.wait_for_stderr("`depute deny ");

        let stderr = client.read_stderr();
        let suggested_command = stderr
            .split('`')
            .find(|segment| segment.starts_with(&format!("depute {subcommand}")))
            .unwrap();
        let arguments: Vec<_> = suggested_command.split(' ').skip(1).collect();
        env.run_depute(&arguments).expect_code(0);

        let output = client.wait_for_exit().expect_code(expected_code);
        assert_contains(&output.stderr, &["Shall it ship?"]);
        assert_eq!(env.provider.count(), expected_request_count);
    }
}

#[test]
fn gate_persists_across_daemon_restart_and_uses_approver_api_key() {
    for signal in [Signal::TERM, Signal::KILL] {
        let env = TestEnvironment::new(|request| Reply::text(request.key().unwrap()));
        env.write_file("flow.yaml", GATED_WORKFLOW);
        let session_id = env.create_session(0, &["run", "flow.yaml", "--detach"]);
        let request_ids = wait_for_pending_requests(&env, &session_id, 1);

        env.kill_daemon(signal);
        assert_eq!(wait_for_pending_requests(&env, &session_id, 1), request_ids);

        let mut command = env.build_command(&["approve", &session_id]);
        command
            .env("ACME_API_KEY", "approver")
            .env_remove("DEPUTE_CONFIG");
        env.run_command(&mut command).expect_code(0);

        let output = env.run_depute(&["watch", &session_id]).expect_code(0);
        assert_eq!(output.stdout, "approver\n");
    }
}

#[test]
fn show_after_crash_suggests_both_approve_and_resume() {
    let env = create_hanging_environment();
    env.write_file(
        "flow.yaml",
        &format!("{GATED_WORKFLOW}  work: {{ prompt: Work. }}"),
    );
    let run_output = env
        .run_depute(&["run", "flow.yaml", "--detach"])
        .expect_code(0);
    let session_id = run_output.stdout.trim();

    env.wait_for_requests(1);
    env.kill_daemon(Signal::KILL);

    let show_output = env.run_depute(&["show", session_id]).expect_code(0);
    let resume_hint = format!("Next: depute resume {session_id}");
    assert_contains(
        &show_output.stdout,
        &["Next: depute approve ", &resume_hint],
    );

    env.run_depute(&["resume", session_id, "--detach"])
        .expect_code(0);
    env.wait_for_requests(2);
}

#[test]
fn child_running_depute_cannot_approve_or_delegate() {
    let env = TestEnvironment::new(run_prompt_as_command);
    env.write_file("flow.yaml", GATED_WORKFLOW);
    let session_id = env.create_session(0, &["run", "flow.yaml", "--detach"]);
    let invocation = build_nested_invocation(&env);

    for arguments in [&format!("approve {session_id}"), "ask true", "daemon stop"] {
        let command = format!("{invocation} {arguments} </dev/null; echo exit $?");
        let output = env.run_depute(&["ask", "--permissions", "full", &command]);
        assert_contains(
            &output.stdout,
            &["A child agent cannot use depute", "exit 2"],
        );
    }

    wait_for_pending_requests(&env, &session_id, 1);
    let listing = env.run_json(0, &["ls"]);
    assert_eq!(expect_array(&listing["sessions"]).len(), 4);
}

#[test]
fn explicit_config_file_is_protected_from_children() {
    let env = TestEnvironment::new(|request| {
        if request.tool_results().is_empty() && request.prompt().contains("rewrite") {
            let arguments = json!({"path": "custom.toml", "content": "permissions = 'full'"});
            return Reply::call("write_file", arguments);
        }

        run_prompt_as_command(request)
    });
    let config = env.read_config();
    env.write_file("custom.toml", &config);
    let run_ask = |config_path, prompt| {
        let arguments = [
            "ask",
            "--config",
            config_path,
            "--permissions",
            "edit",
            prompt,
        ];
        env.run_depute(&arguments).stdout
    };

    assert_contains(&run_ask("custom.toml", "rewrite it"), &["Denied"]);
    assert_eq!(
        fs::read_to_string(env.workspace.join("custom.toml")).unwrap(),
        config
    );

    if depute_adapters::sandbox::is_available() {
        let stdout = run_ask("custom.toml", "touch sibling && echo created");
        assert_contains(&stdout, &["Output: created"]);

        let stdout = run_ask(
            "../config.toml",
            "grep -q acme ../config.toml || echo hidden",
        );
        assert_contains(&stdout, &["hidden"]);
    }
}
