//! Validation of answers against a task's `output_schema`.

use serde_json::Value;

use crate::text::nesting::{MAX_NESTING, is_too_deep};
use crate::text::truncate_to_line;

const MAX_ERROR_BYTES: usize = 300;
const MAX_REPORTED_ERRORS: usize = 5;

/// Compiles `schema`. The validator cannot read files or URLs, so an external `$ref` is an error.
pub(crate) fn compile_schema(schema: &Value) -> Result<jsonschema::Validator, String> {
    jsonschema::validator_for(schema).map_err(|error| {
        // The text after this phrase describes the validator's build options.
        let message = error.to_string();
        truncate_to_line(
            message.split(" in a registry").next().unwrap_or_default(),
            MAX_ERROR_BYTES,
        )
    })
}

/// Parses `text` as JSON and validates it against `schema`. The error lists the violations.
pub(crate) fn parse_output(text: &str, schema: &Value) -> Result<Value, String> {
    let value: Value = serde_json::from_str(text)
        .or_else(|error| serde_json::from_str(extract_code_block(text).ok_or(error)?))
        .map_err(|error| format!("the text is not JSON ({error})"))?;
    if is_too_deep(&value) {
        return Err(format!(
            "the value is nested more than {MAX_NESTING} levels deep"
        ));
    }

    let validator = compile_schema(schema)?;
    let violations: Vec<String> = validator
        .iter_errors(&value)
        .take(MAX_REPORTED_ERRORS)
        .map(|error| {
            let message = truncate_to_line(&error.to_string(), MAX_ERROR_BYTES);
            format!("at \"{}\": {message}", error.instance_path())
        })
        .collect();
    if violations.is_empty() {
        Ok(value)
    } else {
        Err(violations.join("; "))
    }
}

/// Returns the text between the first and the last Markdown code fence, without a `json` label.
fn extract_code_block(text: &str) -> Option<&str> {
    let (_, after_opening_fence) = text.split_once("```")?;
    let (block, _) = after_opening_fence.rsplit_once("```")?;
    Some(
        block
            .strip_prefix("json")
            .unwrap_or(block.trim_prefix("JSON")),
    )
}
