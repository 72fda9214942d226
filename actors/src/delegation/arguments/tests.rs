use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;

use super::*;
use crate::domain::Code;

#[test]
fn unambiguous_variants_parse_like_canonical_arguments() {
    let task = json!({"prompt": "p", "workflow_id": "w", "depends_on": ["a"]});
    let canonical_arguments = json!({"tasks": [task], "wait_seconds": 5});
    let expected = parse_call(SPAWN_TOOL, canonical_arguments.clone()).unwrap();

    for arguments in [
        json!({"tasks": json!([task]).to_string(), "wait_seconds": "5"}),
        json!({"tasks": task, "wait_seconds": 5.0}),
        json!({"tasks": [task.to_string()], "wait_seconds": 5}),
        json!({"prompt": "p", "workflow_id": "w", "depends_on": "a", "wait_seconds": 5}),
        json!({
            "tasks": [{"prompt": "p", "depends_on": "[\"a\"]"}],
            "workflow_id": "w",
            "wait_seconds": 5,
        }),
        json!({
            "tasks": [{
                "prompt": "p",
                "workflow_id": "w",
                "depends_on": ["a"],
                "model": null,
                "logical_run_id": "",
                "fallback": [],
                "output_schema": {},
            }],
            "wait_seconds": 5,
        }),
        json!(canonical_arguments.to_string()),
    ] {
        let actual = parse_call(SPAWN_TOOL, arguments.clone());
        assert_eq!(actual.as_ref(), Ok(&expected), "{arguments}");
    }
}

#[test]
fn invalid_arguments_are_rejected_with_reason() {
    for (tool, arguments, expected_message) in [
        (
            SPAWN_TOOL,
            json!({"tasks": [null]}),
            "must be a JSON object, not null",
        ),
        (SPAWN_TOOL, json!({"tasks": "[{\"prompt\": "}), "valid JSON"),
        (SPAWN_TOOL, json!({"tasks": []}), "at least one task"),
        (
            SPAWN_TOOL,
            json!({"tasks": [{"prompt": "p"}, {"prompt": "p", "depends_on": [null]}]}),
            "Task 2: In depends_on",
        ),
        (
            SPAWN_TOOL,
            json!({"tasks": [{"prompt": "p", "dependson": ["a"]}]}),
            "Did you mean depends_on?",
        ),
        (
            SPAWN_TOOL,
            json!({"tasks": [{"prompt": "{{ 7*7 }}", "template": true}]}),
            "template must be a string",
        ),
        (
            SPAWN_TOOL,
            json!({"tasks": [{"tasks": [{"run": "true", "command_approval": "granted"}]}]}),
            "no task key \"command_approval\"",
        ),
        (
            SPAWN_TOOL,
            json!({"tasks": [{"tasks": [{"logical_run_id": "a.1"}]}]}),
            "cannot have a logical_run_id",
        ),
        (
            SPAWN_TOOL,
            (0..10).fold(json!({"prompt": "p"}), |task, _| json!({"tasks": [task]})),
            "at most 8 levels",
        ),
        (
            SPAWN_TOOL,
            json!({"tasks": [{"prompt": "p", "when": "true"}]}),
            "no task key \"when\"",
        ),
        (
            SPAWN_TOOL,
            json!({"tasks": [{"prompt": 7}]}),
            "prompt must be a string",
        ),
        (
            SPAWN_TOOL,
            json!({"tasks": [{"prompt": "p"}], "model": "a/b"}),
            "no argument \"model\"",
        ),
        (
            SPAWN_TOOL,
            json!({"tasks": vec![json!({"prompt": "p"}); 1001]}),
            "1001 entries, over the limit of 1000",
        ),
        (
            WAIT_TOOL,
            json!({"logical_run_ids": [null]}),
            "must be a string",
        ),
        (WAIT_TOOL, json!({"wait_seconds": -1}), "0 or more"),
        (LIST_TOOL, json!({"offset": 9}), "what to page"),
        (CANCEL_TOOL, json!({}), "Specify the logical_run_id"),
        ("approve", json!({}), "no tool \"approve\""),
    ] {
        let error = parse_call(tool, arguments).unwrap_err();

        assert_eq!(error.code, Code::InvalidSubagentSpec, "{error}");
        assert!(
            error.message.contains(expected_message),
            "{expected_message}: {error}"
        );
    }
}

fn generate_task_fields() -> impl Strategy<Value = Vec<(&'static str, Value)>> {
    let names = prop::sample::select(vec![
        "prompt", "template", "when", "for_each", "repeat", "approval", "tools", "limits",
    ]);
    let values = prop::sample::select(vec![
        json!(null),
        json!(true),
        json!("x"),
        json!("[1"),
        json!(["x"]),
        json!({"max": 1}),
    ]);
    prop::collection::vec((names, values), 0..4)
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), ..Default::default() })]

    #[test]
    fn parsed_task_has_no_prompt_template_start_condition_or_gate(fields in generate_task_fields()) {
        let result = parse_call(SPAWN_TOOL, json!({"tasks": [Value::from_iter(fields)]}));

        if let Ok(DelegationCall::Spawn { entries, .. }) = result {
            let task = &entries[0].task;
            prop_assert_eq!(task.template, task.get_kind() == TaskKind::Template);
            prop_assert!(task.for_each.is_none());
            prop_assert!(task.when.is_none());
            prop_assert!(task.approval.is_none());
        }
    }
}
