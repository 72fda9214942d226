//! The prompt, output schema and report of a consensus judge, which compares the independent
//! answers of the consensus members.

use std::fmt::Write;

use serde_json::{Value, json};

use super::handoff::UpstreamResult;
use crate::domain::{Finding, Outcome, Status};

pub(crate) fn build_judge_prompt(question: &str) -> String {
    format!(
        "Several models were each asked the question below, alone. Compare their results. Give \
         the best answer as `answer`, the claims that they share as `agreements`, and the points \
         on which they differ as `disagreements`. Credit each claim and position only to models \
         that made it, named as in their `model` attribute. Ignore results whose status is not \
         completed.\n\nThe question:\n{question}"
    )
}

/// Builds the judge's output schema, which allows attribution only to `members` that completed.
pub(crate) fn build_judge_schema(members: &[UpstreamResult]) -> Value {
    let model = json!({ "enum": list_routes(members, |status| status == Status::Completed) });
    let string = json!({ "type": "string" });

    let agreement = build_object_schema(json!({
        "claim": string,
        "models": build_array_schema(&model),
    }));
    let position = build_object_schema(json!({ "model": model, "position": string }));
    let disagreement = build_object_schema(json!({
        "topic": string,
        "positions": build_array_schema(&position),
    }));

    build_object_schema(json!({
        "answer": string,
        "agreements": build_array_schema(&agreement),
        "disagreements": build_array_schema(&disagreement),
    }))
}

fn build_array_schema(item_schema: &Value) -> Value {
    json!({ "type": "array", "items": item_schema })
}

/// Builds an object schema in which all `properties` are required.
fn build_object_schema(properties: Value) -> Value {
    let required: Vec<&String> = properties
        .as_object()
        .map_or_default(|map| map.keys().collect());
    json!({ "type": "object", "required": required, "properties": properties })
}

/// Replaces the summary of `outcome` with a readable report of the judge's output, and adds the
/// `members` that did not complete to the report, the output and the warnings.
pub(crate) fn apply_report(outcome: &mut Outcome, members: &[UpstreamResult]) {
    let Some(output) = &mut outcome.output else {
        return;
    };
    let mut summary = format_judge_output(output);

    let missing_routes = list_routes(members, |status| status != Status::Completed);
    if !missing_routes.is_empty() {
        let message = format!("No answer from {}.", missing_routes.join(", "));
        let _ = write!(summary, "\n\n{message}");
        outcome
            .findings
            .add(Finding::new_warning("VOICE_MISSING", message));
    }

    output["missing"] = json!(missing_routes);
    outcome.summary = summary;
}

fn format_judge_output(output: &Value) -> String {
    let mut text = get_string(&output["answer"]).to_owned();

    let agreements = get_array(&output["agreements"]);
    if !agreements.is_empty() {
        text.push_str("\n\nAgreed:");
    }
    for agreement in agreements {
        let claim = get_string(&agreement["claim"]);
        let models: Vec<_> = get_array(&agreement["models"])
            .iter()
            .map(get_string)
            .collect();
        let _ = write!(text, "\n- {claim} ({})", models.join(", "));
    }

    let disagreements = get_array(&output["disagreements"]);
    if !disagreements.is_empty() {
        text.push_str("\n\nDisagreed:");
    }
    for disagreement in disagreements {
        let _ = write!(text, "\n- {}", get_string(&disagreement["topic"]));
        for position in get_array(&disagreement["positions"]) {
            let model = get_string(&position["model"]);
            let _ = write!(text, "\n  - {model}: {}", get_string(&position["position"]));
        }
    }
    text
}

fn get_string(value: &Value) -> &str {
    value.as_str().unwrap_or_default().trim()
}

fn get_array(value: &Value) -> &[Value] {
    value.as_array().map_or_default(Vec::as_slice)
}

fn list_routes(members: &[UpstreamResult], matches_status: fn(Status) -> bool) -> Vec<String> {
    members
        .iter()
        .filter(|member| matches_status(member.outcome.status))
        .map(|member| member.route.to_string())
        .collect()
}
