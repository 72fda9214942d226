//! Children get the umask, niceness and limits of their own client, whichever started the daemon.

use depute::adapters::scripted::Reply;
use rustix::process::getpriority_process;
use serde_json::json;

use crate::fixtures::{create_hanging_environment, run_prompt_as_command};
use crate::harness::{CommandOutput, TestEnvironment, assert_contains, get_file_mode, wait_until};

#[track_caller]
fn run_in_shell(env: &TestEnvironment, prefix: &str, arguments: &[&str]) -> CommandOutput {
    env.run_command(&mut env.build_shell_command(prefix, arguments))
        .expect_code(0)
}

#[test]
fn new_files_and_directories_have_umask_of_own_client() {
    let env = TestEnvironment::new(|request| {
        let prompt = request.prompt();
        let name = prompt.lines().next().unwrap();
        match request.turn() {
            1 => Reply::call(
                "write_file",
                json!({"path": format!("{name}/a/tool"), "content": ""}),
            ),
            2 => Reply::call("shell", json!({"command": format!("touch {name}/shell")})),
            _ => Reply::text("Done."),
        }
    });
    run_in_shell(&env, "umask 000; exec", &["ls"]);
    let daemon_pid = env.get_daemon_pid();

    for umask in [0o077, 0o002, 0o027] {
        let name = format!("{umask:03o}");
        run_in_shell(
            &env,
            &format!("umask {name}; exec"),
            &["ask", "-p", "full", &name],
        );

        for (path, base_mode) in [
            ("", 0o777),
            ("a", 0o777),
            ("a/tool", 0o666),
            ("shell", 0o666),
        ] {
            let path = env.workspace.join(&name).join(path);
            assert_eq!(get_file_mode(&path), base_mode & !umask, "{path:?}");
        }
    }
    assert_eq!(env.get_daemon_pid(), daemon_pid);
}

#[test]
fn commands_have_niceness_and_limits_of_own_client() {
    let env = TestEnvironment::new(run_prompt_as_command);
    run_in_shell(&env, "ulimit -S -t 1000; exec", &["ls"]);
    let daemon_pid = env.get_daemon_pid();
    let base_niceness = getpriority_process(None).unwrap();
    let script = "echo [$(nice) $(ulimit -S -n) $(ulimit -S -t)]";

    for (increment, file_limit, cpu_limit) in [(3, 200, 2000), (0, 300, 3000)] {
        let prefix =
            format!("ulimit -S -n {file_limit}; ulimit -t {cpu_limit}; exec nice -n {increment}");
        let output = run_in_shell(&env, &prefix, &["ask", "-p", "full", script]);

        let niceness = (base_niceness + increment).min(19);
        assert_contains(
            &output.stdout,
            &[&format!("[{niceness} {file_limit} {cpu_limit}]")],
        );
    }
    assert_eq!(env.get_daemon_pid(), daemon_pid);
}

#[test]
fn restricted_daemon_is_replaced_when_idle_and_reported_when_in_use() {
    let env = create_hanging_environment();
    run_in_shell(&env, "ulimit -t 1000; exec", &["ask", "--detach", "First."]);
    let restricted_pid = env.get_daemon_pid();
    let session_id = env.get_latest_session_id();

    let output = env
        .run_depute(&["ask", "--detach", "Second."])
        .expect_code(0);
    assert_contains(&output.stderr, &["warning", "hard `cpu` limit of 1000"]);
    assert_eq!(env.get_daemon_pid(), restricted_pid);

    env.run_json(0, &["cancel", &session_id]);
    env.run_json(0, &["cancel", &env.get_latest_session_id()]);
    wait_until("the daemon to be replaced", || {
        let output = env
            .run_depute(&["ask", "--detach", "Third."])
            .expect_code(0);
        env.run_json(0, &["cancel", output.stdout.trim()]);
        !output.stderr.contains("warning")
    });
    assert_ne!(env.get_daemon_pid(), restricted_pid);
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "needs root, to create a network namespace"]
fn daemon_without_network_is_replaced() {
    let env = TestEnvironment::new(|_| Reply::text("Done."));
    run_in_shell(&env, "exec unshare --net", &["ls"]);

    wait_until("a run to reach the provider", || {
        env.run_depute(&["ask", "Hi."]).stdout == "Done.\n"
    });
}
