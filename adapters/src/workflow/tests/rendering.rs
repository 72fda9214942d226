//! Tests of the rendered graph and the JSON Schema.

use depute_actors::Code;
use serde_json::json;

use super::*;

#[test]
fn graph_is_rendered_in_dependency_order_with_escaped_labels() {
    let workflow = parse_text(&CHAIN_WORKFLOW.replace("'true'", "'\"<b>\" > \"\"'")).unwrap();
    assert_eq!(
        workflow.render_text(),
        "1  research  acme/large\n2  copy      acme/small  <- research; when \"<b>\" > \"\"\n"
    );
    let copy_node = "t0[\"copy<br>acme/small<br>when #34;#60;b#62;#34; #62; #34;#34;\"]";
    assert_eq!(
        workflow.render_mermaid(),
        format!("flowchart TD\n  {copy_node}\n  t1[\"research<br>acme/large\"]\n  t1 --> t0\n")
    );
}

#[test]
fn members_are_rendered_within_their_group() {
    let text = "tasks:
  lint: { depends_on: polish, run: ruff check }
  polish:
    tasks:
      review: { depends_on: fix, template: Fine. }
      fix: { prompt: Fix., best_of: [a/b, a/c], check: pytest }
";
    let workflow = parse_text(text).unwrap();

    assert_eq!(
        workflow.render_text(),
        "1    polish         (group)\n\
         1.1  polish:fix     a/b         best of a/b, a/c; checked by `pytest`\n\
         1.2  polish:review  (template)  <- fix\n\
         2    lint           (command)   <- polish; runs `ruff check`\n"
    );
    assert!(
        workflow
            .render_mermaid()
            .ends_with("    t1_1 --> t1_0\n  end\n  t1 --> t0\n")
    );

    let validator = jsonschema::validator_for(&Workflow::build_json_schema()).unwrap();
    let mut report = ErrorReport::new("w.yaml", Code::InvalidSubagentSpec);
    let mut document = report.parse_yaml(text).unwrap().value.to_json();
    validator.validate(&document).unwrap();
    document["tasks"]["polish"]["tasks"]["fix"]["chekc"] = json!("pytest");
    assert!(!validator.is_valid(&document));
}

#[test]
fn json_schema_matches_parser_keys() {
    let schema = Workflow::build_json_schema();
    let list_property_names = |schema: &Value| {
        schema["properties"]
            .as_object()
            .unwrap()
            .keys()
            .cloned()
            .collect::<Vec<_>>()
    };
    let task = &schema["definitions"]["task"];
    assert_eq!(list_property_names(&schema), parse::TOP_LEVEL_KEYS);
    assert_eq!(
        list_property_names(&schema["properties"]["inputs"]["additionalProperties"]),
        crate::workflow::inputs::INPUT_KEYS
    );
    assert_eq!(
        list_property_names(&schema["properties"]["budget"]),
        task::BUDGET_KEYS
    );
    assert_eq!(
        list_property_names(&task["properties"]["limits"]),
        task::LIMIT_KEYS
    );
    let mut api_only_keys = list_property_names(schemars::schema_for!(Task).as_value());
    api_only_keys.retain(|key| !task["properties"][key].is_object());
    assert_eq!(
        api_only_keys,
        ["workflow_id", "task_key", "result_template"]
    );
}

#[test]
fn example_workflows_are_valid_and_match_schema() {
    let validator = jsonschema::validator_for(&Workflow::build_json_schema()).unwrap();
    for name in ["launch", "research", "review", "revise"] {
        let source = WorkflowSource::load(
            format!("{}/../examples/{name}.yaml", env!("CARGO_MANIFEST_DIR")),
            &[],
        )
        .unwrap();
        source
            .parse()
            .unwrap()
            .with_placeholder_inputs()
            .tasks()
            .unwrap();
        let mut document = ErrorReport::new(name, Code::InvalidSubagentSpec)
            .parse_yaml(&source.text)
            .unwrap()
            .value
            .to_json();
        validator.validate(&document).unwrap();
        document["defaults"] = json!({"modle": "a/b"});
        assert!(!validator.is_valid(&document));
    }
}
