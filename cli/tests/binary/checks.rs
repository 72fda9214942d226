//! The flags for checks and outcomes, and how the terminal shows each kind of task.

use depute::adapters::scripted::Reply;

use crate::fixtures::run_prompt_as_command;
use crate::harness::{TestEnvironment, assert_contains};

#[test]
fn check_flag_needs_no_approval_and_result_is_shown_as_verified() {
    let env = TestEnvironment::new(|_| Reply::text("Done."));

    let output = env.run_depute(&["ask", "Go.", "--check", "true"]);
    assert_contains(&output.expect_code(0).stderr, &[", verified)"]);
    assert_contains(
        &env.run_depute(&["show", "last"]).stdout,
        &["completed  verified"],
    );

    let output = env.run_depute(&["ask", "Go."]);
    assert_contains(&output.expect_code(0).stderr, &[", unverified)"]);

    let session = env.run_json(1, &["ask", "Go.", "--check", "true", "--check", "false"]);
    assert_eq!(session["runs"][0]["error"]["code"], "CHECK_FAILED");
}

#[test]
fn protect_flag_fails_run_that_changes_protected_file() {
    let env = TestEnvironment::new(run_prompt_as_command);

    let session = env.run_json(1, &["ask", "touch a.lock", "-pfull", "--protect", "*.lock"]);

    assert_eq!(session["runs"][0]["error"]["code"], "CHECK_FAILED");
}

#[test]
fn no_require_outcome_flag_accepts_unmarked_answer() {
    let env = TestEnvironment::new(|_| Reply::text("Forty-two.").unmarked());
    env.write_file(
        "group.yaml",
        "tasks: { a: { tasks: { b: { prompt: Go. } } } }",
    );

    for arguments in [["ask", "Go."], ["agent", "Go."], ["run", "group.yaml"]] {
        env.run_depute(&arguments).expect_code(1);

        let output = env.run_depute(&[&arguments[..], &["--no-require-outcome"]].concat());
        assert_eq!(output.expect_code(0).stdout, "Forty-two.\n");
    }
}

#[test]
fn failed_assertion_prints_its_text_and_runs_without_model_show_their_kind() {
    let env = TestEnvironment::new(|_| Reply::text("Unused."));
    let workflow = "tasks:
      count: { run: echo 3 }
      verdict: { depends_on: [count], template: '{{ tasks.count.summary | trim }} findings', fail_if: 'true' }";
    env.write_file("verdict.yaml", workflow);

    let output = env
        .run_depute(&["run", "verdict.yaml", "-pfull"])
        .expect_code(1);

    assert_eq!(output.stdout, "3 findings\n");
    assert_contains(
        &output.stderr,
        &["verdict: failed (template, ASSERTION_FAILED)"],
    );
    let report = env.run_depute(&["show", "last"]).stdout;
    assert_contains(&report, &["kind       run"]);
    assert!(!report.contains("depute/"), "{report}");
}

#[test]
fn output_of_failed_commands_is_printed() {
    let env = TestEnvironment::new(|_| Reply::text("Unused."));
    let workflow = "tasks:
      first: { run: 'seq 1000; exit 3' }
      second: { depends_on: [first], join: settled, run: 'echo broken; exit 4' }";
    env.write_file("commands.yaml", workflow);

    let output = env
        .run_depute(&["run", "commands.yaml", "-pfull"])
        .expect_code(1);

    assert_eq!(output.stdout, "broken\n");
    assert_contains(
        &output.stderr,
        &[".\n  | 981\n", "  | 1000\n", "Next: depute retry"],
    );
}
