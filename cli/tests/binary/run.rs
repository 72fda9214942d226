//! `depute run`: output, flags and exit codes.

use std::time::Duration;

use depute::adapters::scripted::Reply;
use serde_json::json;

use crate::fixtures::TWO_TASK_WORKFLOW;
use crate::harness::{TestEnvironment, assert_contains, expect_array, expect_string};

#[test]
fn workflow_prints_final_result_and_plain_progress() {
    let env = TestEnvironment::new(|request| {
        Reply::text(format!("Written by {}.", request.model)).usage(7, 3)
    });
    env.write_file("flow.yaml", TWO_TASK_WORKFLOW);

    let output = env
        .run_depute(&["run", "flow.yaml", "--input", "topic=bees"])
        .expect_code(0);
    assert_eq!(output.stdout, "Written by small.\n");
    assert_contains(
        &output.stderr,
        &[
            "research: completed (acme/large",
            "2 completed; 2 requests, 14 tokens in, 6 out",
        ],
    );

    let first_prompt = env.provider.received()[0].prompt();
    assert!(first_prompt.starts_with("Research bees."));

    let session_id = env.get_latest_session_id();
    let output = env.run_depute(&["show", &session_id]).expect_code(0);
    assert_contains(
        &output.stdout,
        &["effective  acme/large", "Written by large."],
    );
}

#[test]
fn run_and_show_print_same_json_document() {
    let env = TestEnvironment::new(|request| match request.model.as_str() {
        "large" => Reply::text("Findings.").no_usage().no_model(),
        _ => Reply::error(403, "Forbidden."),
    });
    env.write_file("flow.yaml", TWO_TASK_WORKFLOW);

    let mut run_document = env.run_json(1, &["run", "flow.yaml"]);
    assert_eq!(run_document["status"], "failed");
    assert_eq!(run_document["usage"]["requests"], 2);

    let research_run = &run_document["runs"][0];
    assert_eq!(research_run["status"], "completed");
    assert_eq!(research_run["summary"], "Findings.");
    assert!(research_run["usage"]["input_tokens"].is_null());
    assert!(research_run["provenance"]["effective"].is_null());

    let copy_run = &run_document["runs"][1];
    assert_eq!(copy_run["workflow_id"], "launch");
    assert_eq!(copy_run["task_key"], "copy");
    assert_eq!(copy_run["phase"], "terminal");
    assert_eq!(copy_run["error"]["code"], "AUTH_FORBIDDEN");
    assert_eq!(copy_run["error"]["http_status"], 403);
    assert_eq!(
        copy_run["provenance"]["requested"],
        json!({"provider": "acme", "model": "small"})
    );

    // `show` adds only the `attempts` field of each run.
    let session_id = expect_string(&run_document["session_id"]);
    let show_document = env.run_json(0, &["show", &session_id[..13]]);
    for (index, run) in expect_array(&show_document["runs"]).iter().enumerate() {
        assert_eq!(run["attempts"][0]["attempt_number"], 1);
        run_document["runs"][index]["attempts"] = run["attempts"].clone();
    }
    assert_eq!(show_document, run_document);

    let single_run_document = env.run_json(0, &["show", &format!("{session_id}.1")]);
    assert_eq!(
        single_run_document["runs"],
        json!([run_document["runs"][0]])
    );

    let stdout = env.run_depute(&["show", &session_id]).expect_code(0).stdout;
    assert_contains(
        &stdout,
        &["tokens unknown", "not reported", "Next: depute resume"],
    );
    assert!(!stdout.contains("0 tokens"), "{stdout}");
}

#[test]
fn rejected_command_exits_2_and_stores_no_session() {
    let env = TestEnvironment::new(|_| Reply::text("Done."));
    env.write_file("flow.yaml", TWO_TASK_WORKFLOW);
    env.write_file(
        "cycle.yaml",
        "tasks: { a: { prompt: A, depends_on: [b] }, b: { prompt: B, depends_on: [a] } }",
    );
    env.write_file("invalid.toml", "default_modle = 'acme/small'");

    let cases: [(&[&str], &str, &str); _] = [
        (
            &["run", "missing.yaml"],
            "INVALID_SUBAGENT_SPEC",
            "missing.yaml",
        ),
        (
            &["run", "cycle.yaml"],
            "INVALID_DEPENDENCY_SPEC",
            "cycle.yaml:1",
        ),
        (
            &["run", "flow.yaml", "--input", "topci=x"],
            "INVALID_SUBAGENT_SPEC",
            "topic",
        ),
        (
            &["run", "flow.yaml", "--jobs", "0"],
            "INVALID_SUBAGENT_SPEC",
            "--jobs",
        ),
        (
            &["run", "flow.yaml", "--permissions", "all"],
            "INVALID_SUBAGENT_SPEC",
            "read-only",
        ),
        (
            &["run", "flow.yaml", "--config", "invalid.toml"],
            "INVALID_CONFIG",
            "default_model",
        ),
        (
            &["run", "flow.yaml", "--workspace", "nowhere"],
            "INVALID_CONFIG",
            "nowhere",
        ),
        (
            &["ask", "-m", "acme/huge", "Hi."],
            "MODEL_UNAVAILABLE",
            "acme/large",
        ),
        (&["ask"], "INVALID_SUBAGENT_SPEC", "no prompt"),
        (&["show", "../owner"], "NOT_FOUND", "../owner"),
        (&["show", ""], "NOT_FOUND", "id"),
        (&["show", "."], "NOT_FOUND", "id"),
        (&["watch", "0123"], "NOT_FOUND", "0123"),
        (&["resume", "0123"], "NOT_FOUND", "0123"),
    ];
    for (arguments, expected_error_code, expected_text) in cases {
        let error = &env.run_json(2, arguments)["error"];
        assert_eq!(error["code"], expected_error_code, "{arguments:?}: {error}");
        assert_contains(&expect_string(&error["message"]), &[expected_text]);

        let output = env.run_depute(arguments).expect_code(2);
        assert!(output.stdout.is_empty(), "{output:?}");
        assert_contains(&output.stderr, &[expected_text]);
    }

    assert_eq!(env.run_json(0, &["ls"]), json!({"sessions": []}));
    assert_eq!(env.provider.count(), 0);
}

#[test]
fn flags_set_concurrency_route_and_budget() {
    let env = TestEnvironment::new(|_| Reply::text("Done.").delay(Duration::from_millis(20)));
    env.write_file(
        "flow.yaml",
        "tasks: { each: { for_each: [1, 2, 3, 4], prompt: 'Item {{ item }}.' } }",
    );

    let session = env.run_json(
        1,
        &[
            "run",
            "flow.yaml",
            "--jobs",
            "1",
            "-m",
            "acme/large",
            "--max-requests",
            "3",
        ],
    );
    assert_eq!(session["runs"][4]["error"]["code"], "MAX_BUDGET");
    assert_eq!(env.provider.count(), 3);
    assert_eq!(env.provider.most_at_once(), 1);
    for request in env.provider.received() {
        assert_eq!(request.model, "large");
    }

    let session_id = env.get_latest_session_id();
    let session = env.run_json(0, &["resume", &session_id, "--max-requests", "4"]);
    assert_eq!(session["usage"]["requests"], 4);
}

#[test]
fn plain_progress_is_in_dependency_order() {
    let env = TestEnvironment::new(|_| Reply::text("Done."));
    let workflow = "\
tasks:
  each: { for_each: [a, b, c], prompt: '{{ item }}' }
  merge: { depends_on: [each], prompt: Merge. }";
    env.write_file("flow.yaml", workflow);

    let stderr = env.run_depute(&["run", "flow.yaml"]).expect_code(0).stderr;

    let last_item_offset = (0..=3)
        .filter_map(|item| stderr.find(&format!("each:{item}: completed")))
        .max()
        .unwrap();
    let group_offset = stderr.find("each: completed").unwrap();
    let dependent_offset = stderr.find("merge: ").unwrap();
    assert!(
        [last_item_offset, group_offset, dependent_offset].is_sorted(),
        "{stderr}"
    );
}

#[test]
fn two_inputs_from_stdin_are_rejected() {
    let env = TestEnvironment::new(|_| Reply::text("Done."));
    env.write_file(
        "flow.yaml",
        "inputs: { x: , y: }\ntasks: { a: { prompt: '{{ inputs.x }}{{ inputs.y }}' } }",
    );

    let output = env
        .run_depute(&["run", "flow.yaml", "-i", "x=@-", "-i", "y=@-"])
        .expect_code(2);

    assert_contains(&output.stderr, &["`x` and `y` both read standard input"]);
}

#[test]
fn closed_output_pipe_exits_0() {
    let env = TestEnvironment::new(|_| Reply::text("Done."));
    env.run_depute(&["ask", "Hi."]).expect_code(0);
    let session_id = env.get_latest_session_id();

    let commands: [&[&str]; _] = [
        &["ask", "Hi."],
        &["ls"],
        &["show", &session_id],
        &["events", &session_id],
        &["export"],
        &["completions", "zsh"],
        &["--help"],
    ];
    for arguments in commands {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);

        let mut command = env.build_command(arguments);
        command.stdout(writer.try_clone().unwrap()).stderr(writer);
        assert_eq!(command.status().unwrap().code(), Some(0), "{arguments:?}");
    }
}
