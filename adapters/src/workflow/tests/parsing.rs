//! Tests of the tasks that a valid file produces.

use std::time::Duration;

use depute_actors::{Capability, Isolation, Items, Join, Limits, Permissions, Repeat};
use serde_json::json;

use super::*;

#[test]
fn tasks_inherit_defaults_and_limits_merge_by_key() {
    let workflow = parse_text(CHAIN_WORKFLOW).unwrap();
    let build_limits = |max_turns| Limits {
        max_turns: Some(max_turns),
        idle_timeout: Some(Duration::from_secs(90).into()),
        ..Limits::default()
    };
    let copy = Task::from_template("Write 🚀\nbriefly.\n")
        .model("acme/small")
        .key("My-launch", "copy");
    let research = Task::from_template("Research {{ inputs.topic }}.")
        .model("acme/large")
        .key("My-launch", "research");
    let copy = Task {
        limits: build_limits(9),
        when: Some("true".into()),
        ..copy.after(["research"])
    };
    assert_eq!(
        workflow.tasks().unwrap(),
        [
            copy,
            Task {
                limits: build_limits(5),
                ..research
            }
        ]
    );
    let spec = workflow.session_spec();
    assert_eq!(
        (spec.name.as_deref(), spec.budget.max_requests),
        (Some("My launch!"), Some(50))
    );
    assert_eq!(json!(spec.inputs), json!({"topic": "tea"}));
    assert_eq!(workflow.list_final_keys(), ["copy"]);
}

#[test]
fn all_task_keys_are_parsed() {
    let text = "tasks:
  007: { prompt: 42, approval: false, for_each: [1, 007, 1.5, true, no, 1234e56, { a: ~ }] }
  b: { prompt: p, approval: yes, repeat: { until: output.done, max: 3 }, tools: [], consensus: [a/b, a/c] }
  c:
    prompt: p
    depends_on: 007, b
    fallback: a/b
    runtime: codex
    agent: reviewer
    agent_name: Third
    system: s
    tools: grep
    disallowed_tools: [shell]
    permissions: read-only
    required_capabilities: read_workspace
    artifacts: a, b.md
    isolation: worktree
    output_schema: { type: [object, null], const: { type: null } }
    join: any
    approval: Go?
";
    let build_task = |key| Task::from_template("p").key("w", key);
    let convert_to_strings = |names: &[&str]| {
        names
            .iter()
            .map(|name| name.to_string())
            .collect::<Vec<_>>()
    };
    let items =
        serde_json::from_value(json!([1, "007", 1.5, true, "no", "1234e56", {"a": null}])).unwrap();
    let expected = [
        Task {
            prompt: "42".into(),
            for_each: Some(Items::List(items)),
            ..build_task("007")
        },
        Task {
            approval: Some("Start this task?".into()),
            repeat: Some(Repeat {
                until: "output.done".into(),
                max: 3,
            }),
            tools: Some(Vec::new()),
            consensus: convert_to_strings(&["a/b", "a/c"]),
            ..build_task("b")
        },
        Task {
            fallback: convert_to_strings(&["a/b"]),
            runtime: Some("codex".into()),
            agent: Some("reviewer".into()),
            agent_name: Some("Third".into()),
            system: Some("s".into()),
            tools: Some(convert_to_strings(&["grep"])),
            disallowed_tools: convert_to_strings(&["shell"]),
            permissions: Some(Permissions::ReadOnly),
            required_capabilities: vec![Capability::ReadWorkspace],
            artifacts: convert_to_strings(&["a, b.md"]),
            isolation: Some(Isolation::Worktree),
            output_schema: Some(json!({"type": ["object", "null"], "const": {"type": null}})),
            join: Join::Any,
            approval: Some("Go?".into()),
            ..build_task("c").after(["007", "b"])
        },
    ];
    assert_eq!(parse_tasks(text).unwrap(), expected);
}

#[test]
fn defaults_apply_only_to_kinds_that_take_them() {
    let text =
        "defaults: { model: a/b, check: pytest, setup: uv sync, env: { A: 1 }, when: 'true' }
tasks:
  g:
    tasks:
      a: { prompt: p, setup: '', protected_paths: tests, require_outcome: no }
      b: { run: ls, env: { B: b }, stdin: s, idempotent: yes, isolation: none }
      c: { template: t, fail_if: summary }
";
    let expected_members = json!([
        {"prompt": "p", "template": true, "model": "a/b", "task_key": "a", "check": ["pytest"],
         "protected_paths": ["tests"], "require_outcome": false, "env": {"A": "1"}},
        {"prompt": "", "template": true, "task_key": "b", "isolation": "none", "run": "ls",
         "setup": "uv sync", "env": {"A": "1", "B": "b"}, "stdin": "s", "idempotent": true},
        {"prompt": "", "template": true, "task_key": "c", "result_template": "t",
         "fail_if": "summary"},
    ]);

    assert_eq!(
        json!(parse_tasks(text).unwrap()),
        json!([{"prompt": "", "template": true, "workflow_id": "w", "task_key": "g",
                "when": "true", "tasks": expected_members}])
    );
}

#[test]
fn each_limit_key_sets_its_own_field() {
    let build_limit_entry = |(key, number): (&&str, u32)| {
        let value = if key.ends_with("timeout") {
            json!(format!("{number}s"))
        } else {
            json!(number)
        };
        (
            key.to_string(),
            if *key == "max_cost_usd" {
                json!(0.5)
            } else {
                value
            },
        )
    };
    let limits: Value = task::LIMIT_KEYS
        .iter()
        .zip(1..)
        .map(build_limit_entry)
        .collect();
    let tasks =
        parse_tasks(&json!({"tasks": {"a": {"prompt": "p", "limits": limits}}}).to_string())
            .unwrap();
    assert_eq!(json!(tasks[0].limits), limits);
}

#[test]
fn formatting_variants_parse_to_same_tasks() {
    let json_text = "{\n\t\"$schema\": \"s.json\",\n\t\"name\":\"My launch!\",\
        \"inputs\":{\"topic\":\"tea\"},\n\
        \t\"defaults\": {\"model\": \"acme\\/small\", \
        \"limits\": {\"max_turns\": 5.0, \"idle_timeout\": 90}},\n\
        \t\"tasks\": {\"copy\": {\"depends_on\": [\"research\"], \"when\": true, \
        \"limits\": {\"max_turns\": 9},\n\
        \t\t\"prompt\": \"Write \\ud83d\\ude80\\nbriefly.\\n\", \"system\": null},\n\
        \t\"research\": {\"model\": \"acme/large\", \
        \"prompt\": \"Research {{ inputs.topic }}.\"},}\n}";
    for text in [
        format!("\u{feff}{}", CHAIN_WORKFLOW.replace('\n', "\r\n")),
        CHAIN_WORKFLOW.replace('\n', "\r"),
        format!("# A comment\n\n---\n{CHAIN_WORKFLOW}\n---\n"),
        CHAIN_WORKFLOW
            .replace("[research]", "research")
            .replace("'true'", "True")
            .replace("90s", "1M 30s"),
        CHAIN_WORKFLOW.replace("[research]", "\n    - research # first\n    tools:"),
        format!(
            "x-big: &big {{ model: acme/large, prompt: x }}\n{}",
            CHAIN_WORKFLOW.replace("model: acme/large", "<<: *big")
        ),
        json_text.to_owned(),
    ] {
        assert_eq!(parse_tasks(&text), parse_tasks(CHAIN_WORKFLOW), "{text}");
    }
}
