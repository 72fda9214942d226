//! Tests of inputs and prompt files.

use std::fs;

use serde_json::json;

use super::*;

#[test]
fn input_value_is_converted_to_type_of_default() {
    let workflow_text = "inputs: { text: { required: false }, number: 1, flag: true, list: [] }\n\
        tasks: { a: { prompt: p } }";
    for (name, value_text, expected) in [
        ("text", "007 {{ x }}", Ok(json!("007 {{ x }}"))),
        ("text", "false", Ok(json!(false))),
        ("text", "no", Ok(json!("no"))),
        ("number", "2.5\n", Ok(json!(2.5))),
        ("number", "1,5", Err("must be a number")),
        ("flag", "No", Ok(json!(false))),
        ("list", "[a, 2]", Ok(json!(["a", 2]))),
        ("list", "- a\n- b\n", Ok(json!(["a", "b"]))),
        ("list", "a,b", Err("must be a list")),
        ("nubmer", "1", Err("Did you mean `number`?")),
    ] {
        let workflow = parse_text(workflow_text).unwrap().input(name, value_text);
        match expected {
            Ok(value) => assert_eq!(
                (
                    &workflow.session_spec().inputs[name],
                    workflow.tasks().is_ok()
                ),
                (&value, true)
            ),
            Err(expected_text) => assert!(
                workflow
                    .tasks()
                    .unwrap_err()
                    .message
                    .contains(expected_text),
                "{name}={value_text}"
            ),
        }
    }
    assert!(
        parse_text(workflow_text)
            .unwrap()
            .input("flag", true)
            .input("flag", false)
            .tasks()
            .unwrap_err()
            .message
            .contains("twice")
    );
}

#[test]
fn required_input_is_enforced_unless_placeholders_are_used() {
    let workflow = parse_text(
        "inputs: { list: { default: [], required: true }, text: }\ntasks: { a: { prompt: p } }",
    )
    .unwrap();
    assert!(
        workflow
            .tasks()
            .unwrap_err()
            .message
            .contains("has 2 problems")
    );
    assert_eq!(workflow.with_placeholder_inputs().tasks().unwrap().len(), 1);
}

#[test]
fn prompt_file_is_confined_to_workflow_directory_and_input_file_is_not() {
    let root = tempfile::tempdir().unwrap();
    let directory = root.path().join("flow");
    let outside_path = root.path().join("outside.md");
    fs::create_dir(&directory).unwrap();
    fs::write(&outside_path, "Outside").unwrap();
    fs::write(directory.join("p.md"), "\u{feff}About\r\n{{ inputs.a }}").unwrap();
    fs::write(directory.join(".env"), "KEY=1").unwrap();
    fs::write(directory.join("wide.md"), b"\xff\xfeA\0").unwrap();
    std::os::unix::fs::symlink(&outside_path, directory.join("link.md")).unwrap();
    let load_workflow = |prompt_file: &str| {
        let text =
            format!("inputs: {{ a:, b: }}\ntasks: {{ t: {{ prompt_file: {prompt_file} }} }}");
        fs::write(directory.join("w.yaml"), text).unwrap();
        let inputs = [format!("a=@{}", outside_path.display()), "b=@@me=1".into()];
        WorkflowSource::load(directory.join("w.yaml"), &inputs)
            .unwrap()
            .parse()
            .unwrap()
    };
    assert_eq!(
        load_workflow("p.md").tasks().unwrap()[0].prompt,
        "About\n{{ inputs.a }}"
    );
    assert_eq!(
        json!(load_workflow("p.md").session_spec().inputs),
        json!({"a": "Outside", "b": "@me=1"})
    );
    for (file, expected_text) in [
        ("../outside.md", "workflow's directory"),
        ("link.md", "workflow's directory"),
        (".env", "not hidden"),
        ("none.md", "cannot be read"),
        ("wide.md", "Save the file as UTF-8"),
    ] {
        assert!(
            load_workflow(file)
                .tasks()
                .unwrap_err()
                .message
                .contains(expected_text),
            "{file}"
        );
    }
}
