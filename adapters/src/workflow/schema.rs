//! The JSON Schema of workflow files.

use depute_actors::{Budget, MAX_WORKFLOW_RUNS, Task};
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde_json::{Value, json};

use super::Workflow;
use super::task::TASK_KEYS;

impl Workflow {
    /// Builds the JSON Schema of a workflow file, for completion and validation in editors.
    pub fn build_json_schema() -> Value {
        // Draft 7 has the widest editor support.
        let mut generator = SchemaSettings::draft07()
            .with(|settings| settings.inline_subschemas = true)
            .into_generator();
        let budget = generator.subschema_for::<Budget>();
        let task = build_task_schema(Task::json_schema(&mut generator).to_value());
        let input = json!({
            "description": "A map of these keys, or the default value",
            "additionalProperties": false,
            "properties": {
                "default": {
                    "description": "The default value. A provided value must have the same type",
                },
                "description": { "type": "string" },
                "required": {
                    "type": "boolean",
                    "description": "Default: true unless there is a default",
                },
            },
        });
        json!({
            "$schema": "http://json-schema.org/draft-07/schema#",
            "title": "depute workflow",
            "type": "object",
            "required": ["tasks"],
            "additionalProperties": false,
            "patternProperties": { "^(x-|\\$schema$)": {} },
            "properties": {
                "name": { "type": "string", "description": "Default: the file's name" },
                "description": { "type": "string" },
                "inputs": { "type": "object", "additionalProperties": input },
                "defaults": { "$ref": "#/definitions/task" },
                "budget": budget,
                "tasks": {
                    "type": "object",
                    "minProperties": 1,
                    "maxProperties": MAX_WORKFLOW_RUNS,
                    "propertyNames": { "pattern": "^[A-Za-z0-9][A-Za-z0-9._:-]{0,159}$" },
                    "additionalProperties": { "$ref": "#/definitions/task" },
                },
            },
            "definitions": { "task": task },
        })
    }
}

/// Adapts the generated schema of [`Task`] to the keys and value forms of a workflow file.
fn build_task_schema(mut generated_schema: Value) -> Value {
    let mut properties = generated_schema["properties"].take();
    properties["prompt_file"] = json!({
        "type": "string",
        "description": "Path of a prompt file, relative to the workflow file.",
    });
    properties["template"] = properties["result_template"].take();
    properties["tasks"] = json!({
        "type": "object",
        "description": "The members of a group. A member's depends_on names its siblings.",
        "minProperties": 1,
        "propertyNames": { "pattern": "^[A-Za-z0-9][A-Za-z0-9._-]{0,159}$" },
        "additionalProperties": { "$ref": "#/definitions/task" },
    });
    properties["env"]["additionalProperties"] = json!({ "type": ["string", "number", "boolean"] });
    for key in ["when", "approval", "fail_if"] {
        properties[key]["type"] = json!(["string", "boolean"]);
    }
    properties["output_schema"]["type"] = json!("object");

    let take_property = |key: &&str| {
        let mut property = properties[key].take();
        if property["type"] == "array" || property["type"][0] == "array" {
            property["type"] = json!(["array", "string"]);
        }
        (key.to_string(), property)
    };
    json!({
        "type": ["object", "null"],
        "additionalProperties": false,
        "properties": TASK_KEYS.iter().map(take_property).collect::<Value>(),
    })
}
