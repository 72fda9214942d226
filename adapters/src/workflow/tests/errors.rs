//! Tests of the errors that an invalid file produces.

use depute_actors::MAX_WORKFLOW_RUNS;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;

use super::*;

#[test]
fn parse_and_admission_errors_are_reported_together() {
    let lines = [
        ("nmae: x", "Did you mean `name`?"),
        ("model: a/b", "Move it into a task"),
        ("inputs: { topic: }", "--input topic="),
        ("defaults: { system: '{{ inputs.nope }}' }", "nope"),
        ("tasks:", ""),
        ("  first: { promt: p }", "Did you mean `prompt`?"),
        ("  first: { prompt: p }", "already defined on line 6"),
        ("  b: { model: a/b }", "has no prompt"),
        (
            "  c: { prompt: p, depends_on: frist }",
            "Did you mean `first`?",
        ),
        ("  d: { prompt: p, depends_on: e }", "cycle"),
        ("  e: { prompt: p, depends_on: d }", ""),
        ("  f:", ""),
        (
            "    prompt: Fix issue #12",
            "parses the text after `#` as a comment",
        ),
        ("    when: 1 +", "syntax"),
        ("    join: every", "one of: all, any, settled"),
        ("    limits: { idle_timeout: soon }", "like 90s"),
        ("    output_schema: { type: word }", "chema"),
        (
            "    tools: [shout, read_*, read_fiel]",
            "Did you mean `read_file`?",
        ),
        ("    disallowed_tools: Bash", "Did you mean `shell`?"),
        ("  g:", ""),
        ("    tools: shell(git diff)", "Use an unscoped tool name"),
        ("    prompt: {{ inputs.topic }}", "Quote the value"),
        ("  h: { prompt: '{{ tasks.f.summary }}' }", "depends_on"),
        (
            "  i: { run: ls, model: a/b }",
            "`model` is not a key of a `run` task",
        ),
        (
            "  j: { prompt: p, run: ls }",
            "`run` is not a key of a `prompt` task",
        ),
        (
            "  k: { template: t, zzz: 1 }",
            "one of: depends_on, agent_name, output_schema,",
        ),
        ("  l: { run: 'ls {{ inputs.topic }}' }", "never a template"),
        (
            "  m: { prompt: p, protected_paths: 'a/[b' }",
            "not a valid glob",
        ),
        ("  n: { run: ls, env: { 1A: x } }", "not a variable name"),
        (
            "  o: { run: ls, env: { A: '{{ item }}' } }",
            "`item` is unknown",
        ),
        ("  p: { prompt: p, best_of: [a/b] }", "2 to 32 routes"),
        ("  q: { tasks: {} }", "at least one task"),
        ("  r:", ""),
        ("    depends_on: b", ""),
        ("    repeat: { until: tasks.u.output, max: 2 }", ""),
        ("    check: pytest", "not a key of a group"),
        ("    tasks:", ""),
        ("      s: { run: ls, depends_on: b }", "not in this group"),
        (
            "      t: { template: '{{ tasks.c.summary }}' }",
            "not listed in depends_on",
        ),
        (
            "      u: { template: '{{ tasks.b.diff }} {{ round }}' }",
            "",
        ),
        ("      v: { run: ls, depends_on: v }", "depends on itself"),
        (
            "      w: { run: ls, fail_if: sumary }",
            "did you mean `summary`",
        ),
        ("  my task: { prompt: p }", "my task"),
        ("  \"\\e[2J\": 3", "`\\u{1b}[2J` must be a map"),
    ];
    let message = get_error_message(&lines.map(|(line, _)| line).join("\n"));
    for (line_number, (line, expected_text)) in (1..).zip(lines).take(lines.len() - 1) {
        let error_lines: Vec<_> = message
            .lines()
            .filter(|error_line| error_line.contains(&format!("w.yaml:{line_number}: ")))
            .collect();
        assert_eq!(
            error_lines.len(),
            usize::from(!expected_text.is_empty()),
            "{line}\n{message}"
        );
        assert!(
            error_lines
                .iter()
                .all(|error_line| error_line.contains(expected_text)),
            "{line}\n{message}"
        );
    }
    assert!(
        message.contains(lines[lines.len() - 1].1) && !message.contains('\u{1b}'),
        "{message}"
    );
}

#[test]
fn invalid_document_is_rejected_with_cause() {
    let exponential_aliases = (1..40).fold("x-0: &a0 [x, x]\n".to_owned(), |text, level| {
        format!("{text}x-{level}: &a{level} [*a{0}, *a{0}]\n", level - 1)
    });
    for (text, expected_text) in [
        ("", "w.yaml:1: A workflow must be a map"),
        ("{\"tasks\": \"\u{7f}\"}", "Remove the control character"),
        ("name:\u{a0}a\ntasks:", "no-break"),
        ("```yaml\ntasks:", "code fence"),
        ("tasks: [a]", "`tasks` must be a map"),
        ("tasks:\n\ta: {}", "not tabs"),
        (
            "tasks:\n  a:\n    prompt: Note: this",
            "w.yaml:3: Invalid syntax",
        ),
        (
            "{\"tasks\": {\"a\": {\"prompt\": \"p\"}}",
            "Check the commas",
        ),
        ("tasks: { a: { prompt: !important this } }", "as a tag"),
        ("name: a\n---\nname: b", "w.yaml:3: A second document"),
        ("tasks: &a { b: *a }", "alias"),
        (&exponential_aliases, "Aliases expand to more than"),
        (
            &format!("{}{}", "[".repeat(100), "]".repeat(100)),
            "nested more than",
        ),
        (&"[".repeat(100_000), "Invalid syntax"),
    ] {
        assert!(
            get_error_message(text).contains(expected_text),
            "{}",
            get_error_message(text)
        );
    }
}

#[test]
fn task_count_limit_is_inclusive() {
    let build_workflow_text = |task_count| {
        (0..task_count).fold("defaults: {prompt: p}\ntasks:\n".to_owned(), |text, key| {
            text + &format!(" {key}:\n")
        })
    };
    assert_eq!(
        parse_tasks(&build_workflow_text(MAX_WORKFLOW_RUNS))
            .unwrap()
            .len(),
        MAX_WORKFLOW_RUNS
    );
    assert!(
        get_error_message(&build_workflow_text(MAX_WORKFLOW_RUNS + 1))
            .contains("exceed the limit of 100000")
    );
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    })]

    #[test]
    fn mutated_file_yields_printable_output_or_error(
        offset in 0..CHAIN_WORKFLOW.len(),
        length in 0..30usize,
        replacement in r#"(.|[\[\]{}:,"'&*!|#\n -]|<<){0,8}"#,
    ) {
        let mut text = CHAIN_WORKFLOW.to_owned();
        let range = text.floor_char_boundary(offset)..text.floor_char_boundary(offset + length);
        text.replace_range(range, &replacement);

        let rendering = parse_text(&text).and_then(|workflow| {
            workflow.tasks()?;
            Ok(workflow.render_text() + &workflow.render_mermaid())
        });
        let output = rendering.unwrap_or_else(|error| error.message);
        prop_assert!(!output.is_empty());
        prop_assert!(output.chars().all(|character| !character.is_control() || character == '\n'));
    }

    #[test]
    fn prompt_round_trips_through_json(prompt in r"p[^{\x7f-\x9f]{0,40}") {
        let tasks = parse_tasks(&format!("{:#}", json!({"tasks": {"a": {"prompt": prompt}}})));
        prop_assert_eq!(&tasks.unwrap()[0].prompt, &prompt);
    }
}
