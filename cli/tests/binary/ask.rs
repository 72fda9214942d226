//! `depute ask`: standard input, agent files, consensus, and handling of the API key.

use std::fs;
use std::io::Write;
use std::process::Stdio;

use depute::adapters::scripted::Reply;
use serde_json::json;

use crate::harness::{API_KEY, TestEnvironment, assert_contains, read_files_recursively};

#[test]
fn ask_reports_waiting_for_stdin_and_appends_it_to_prompt() {
    let env = TestEnvironment::new(|_| Reply::text("Done."));
    let mut command = env.build_command(&["ask", "Review", "this:"]);
    let mut client = env.spawn_command(command.stdin(Stdio::piped()));
    client.wait_for_stderr("Waiting for standard input");

    let mut stdin = client.process.stdin.take().unwrap();
    stdin
        .write_all("\u{feff}one\r\n{{ two }}\r\n".as_bytes())
        .unwrap();
    drop(stdin);

    assert_eq!(client.wait_for_exit().expect_code(0).stdout, "Done.\n");
    let prompt = env.provider.received()[0].prompt();
    assert!(prompt.starts_with("Review this:\n\none\n{{ two }}"));
}

#[test]
fn ask_loads_agent_file_and_runs_consensus_for_multiple_models() {
    let consensus = json!({
        "answer": "Tea.",
        "agreements": [{"claim": "It is hot", "models": ["acme/small"]}],
        "disagreements": [],
    });
    let env = TestEnvironment::new(move |request| {
        if request.contains("Several models") {
            Reply::text(consensus.to_string())
        } else {
            Reply::text("Tea, I say.")
        }
    });
    env.write_file(
        ".claude/agents/sommelier.md",
        "---\nname: sommelier\ndescription: Picks drinks\n---\nYou pick drinks.",
    );

    let output = env
        .run_depute(&[
            "ask",
            "--agent",
            "sommelier",
            "-m",
            "acme/large",
            "-m",
            "acme/small",
            "Which drink?",
        ])
        .expect_code(0);
    assert_eq!(output.stdout, "Tea.\n\nAgreed:\n- It is hot (acme/small)\n");
    assert_eq!(env.provider.count(), 3);
    assert_contains(&env.provider.received()[0].system(), &["You pick drinks."]);

    let output = env.run_depute(&["agents"]).expect_code(0);
    assert_contains(&output.stdout, &["sommelier", "Picks drinks"]);
}

#[test]
fn consensus_tolerates_failed_first_member_and_suggests_no_resume() {
    let consensus = json!({"answer": "Tea.", "agreements": [], "disagreements": []});
    let env = TestEnvironment::new(move |request| match request.model.as_str() {
        "large" => Reply::error(400, "no"),
        _ => Reply::text(consensus.to_string()),
    });

    let arguments = [
        "ask",
        "-m",
        "acme/large",
        "-m",
        "acme/small",
        "Which drink?",
    ];
    let output = env.run_depute(&arguments).expect_code(1);

    assert_eq!(output.stdout, "Tea.\n\nNo answer from acme/large.\n");
    assert!(!output.stderr.contains("Next:"), "{}", output.stderr);
}

#[test]
fn allow_flag_rejects_unknown_tool_name() {
    let env = TestEnvironment::new(|_| Reply::text("Hello."));

    let output = env
        .run_depute(&["ask", "--allow", "grep,Bash", "Hi"])
        .expect_code(2);

    assert_contains(&output.stderr, &["did you mean `shell`?"]);
    assert_eq!(env.provider.count(), 0);
}

#[test]
fn api_key_appears_only_in_provider_request_header() {
    let env = TestEnvironment::new(|request| match request.turn() {
        1 => Reply::call("shell", json!({"command": "env"})),
        _ => Reply::error(401, &format!("The key {API_KEY} is not valid.")),
    });
    let prompt = "Print the environment.";
    let mut command = env.build_command(&["ask", "--permissions", "full", "--json", prompt]);
    command.env("DEPUTE_LOG", "trace");

    let output = env.run_command(&mut command).expect_code(1);
    assert_eq!(
        output.parse_json()["runs"][0]["error"]["code"],
        "AUTH_FORBIDDEN"
    );

    // The tool's environment.
    let request = &env.provider.received()[1];
    assert!(request.tool_results()[0].contains("PATH="));
    assert!(!request.contains(API_KEY));
    assert_eq!(request.key(), Some(API_KEY));

    // The daemon's environment.
    if cfg!(target_os = "linux") {
        let daemon_pid = env.get_daemon_pid().unwrap();
        let variables = fs::read_to_string(format!("/proc/{daemon_pid}/environ")).unwrap();
        for variable in variables.split_terminator('\0') {
            assert!(variable.starts_with("DEPUTE_"), "{variables}");
        }
    }

    // Command output.
    let export = env.run_depute(&["export"]).expect_code(0).stdout;
    let combined_output = [output.stdout, output.stderr, export].concat();
    assert!(!combined_output.contains(API_KEY));

    // The state directory. The search for the prompt verifies that stored text can be found.
    env.run_depute(&["daemon", "stop"]).expect_code(0);
    let state_files = read_files_recursively(&env.state_directory);
    let find_files_containing = |text: &str| -> Vec<_> {
        state_files
            .iter()
            .filter(|(_, content)| String::from_utf8_lossy(content).contains(text))
            .map(|(path, _)| path)
            .collect()
    };
    assert!(!find_files_containing(prompt).is_empty());

    let files_with_key = find_files_containing(API_KEY);
    assert!(files_with_key.is_empty(), "{files_with_key:?}");
}
