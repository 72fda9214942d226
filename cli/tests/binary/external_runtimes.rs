//! Children on the real Claude Code and Codex, in the cases that need a daemon process.

use std::fs;

use depute::adapters::provider::Wire;
use depute::adapters::scripted::Reply;
use depute_adapters::config::Program;
use rustix::process::Signal;
use serde_json::json;

use crate::fixtures::{build_nested_invocation, get_program_path};
use crate::harness::{TestEnvironment, assert_contains, wait_until};

/// The background process holds a lock on the file `lock` until it exits.
const LONG_RUNNING_SCRIPT: &str = r#"echo once >> log
perl -e 'open F, ">lock"; flock F, 2; open G, ">started"; sleep 300' &
sleep 300"#;

/// Creates an environment with the runtime of `program` configured. The model runs `command.sh` in
/// its first reply, and then echoes the tool results and the prompt.
fn create_environment(program: &'static Program) -> TestEnvironment {
    let env = TestEnvironment::with_api_format(Wire::Messages, move |request| {
        if request.number > 1 {
            let tool_results = request.tool_results().concat();
            Reply::text(format!("{tool_results} {}", request.prompt()))
        } else if program == Program::CODEX {
            Reply::call("exec_command", json!({"cmd": "sh command.sh"}))
        } else {
            Reply::call("Bash", json!({"command": "sh command.sh"}))
        }
    });

    let runtime = program.runtime;
    let program_path = get_program_path(program.command);
    env.append_config(&format!(
        "[runtimes.{runtime}]\ncommand = {program_path:?}\n"
    ));
    env
}

#[test]
#[ignore = "needs claude and codex"]
fn external_child_running_depute_is_rejected() {
    for program in Program::ALL {
        let env = create_environment(program);
        let invocation = build_nested_invocation(&env);
        let script = format!("{invocation} ask Help. </dev/null; echo exit $?");
        env.write_file("command.sh", &script);

        let runtime = program.runtime;
        let arguments = ["ask", "--runtime", runtime, "--permissions", "full", "Go."];
        let output = env.run_depute(&arguments).expect_code(0);

        assert_contains(
            &output.stdout,
            &["A child agent cannot use depute", "exit 2"],
        );
        assert_eq!(env.provider.count(), 2);
    }
}

#[test]
#[ignore = "needs claude and codex"]
fn resume_after_daemon_kill_terminates_commands_without_repeating_them() {
    for program in Program::ALL {
        let env = create_environment(program);
        let runtime = program.runtime;
        let workflow = format!("tasks: {{ a: {{ prompt: the-task, runtime: {runtime} }} }}");
        env.write_file("flow.yaml", &workflow);
        env.write_file("command.sh", LONG_RUNNING_SCRIPT);

        let session_id = env.create_session(
            0,
            &["run", "flow.yaml", "--permissions", "full", "--detach"],
        );
        wait_until("the background process to start", || {
            env.has_file("started")
        });
        env.kill_daemon(Signal::KILL);

        let output = env.run_depute(&["resume", &session_id]).expect_code(0);
        assert_contains(&output.stdout, &["Outcome unknown"]);
        assert!(env.provider.received()[1].contains("the-task"));

        let lock_file = fs::File::open(env.workspace.join("lock")).unwrap();
        lock_file
            .try_lock()
            .expect("the background process should have exited");

        let log = fs::read_to_string(env.workspace.join("log")).unwrap();
        assert_eq!(log, "once\n");
    }
}
