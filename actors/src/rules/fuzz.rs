//! Invariants for arbitrary answers and templates, checked by `scripts/fuzz.sh`.

use serde_json::{Value, json};

use crate::domain::{Answer, Ending, Items, MAX_ITEMS, Outcome, Status};
use crate::rules::outcome::{self, Criteria, History, MarkerRule};
use crate::rules::template::{self, ENVIRONMENT};

/// A target's name, and a function that panics if its input violates an invariant.
pub type Target = (&'static str, fn(&[u8]));

/// The fuzz targets of this crate.
pub const TARGETS: &[Target] = &[("markers", fuzz_markers), ("jinja", fuzz_templates)];

/// Returns the outcome of a first `answer` that needs no marker, ignoring any follow-up.
fn evaluate_answer(
    answer: &Answer,
    secret: &str,
    output_schema: Option<&serde_json::Value>,
) -> Outcome {
    let criteria = Criteria {
        secret,
        output_schema,
        marker_rule: MarkerRule::Optional,
        ..Criteria::default()
    };
    outcome::evaluate_answer(answer, &criteria, &History::default()).outcome
}

fn fuzz_markers(input: &[u8]) {
    const SECRET: &str = "5ec2e7";
    let text = String::from_utf8_lossy(input);

    let outcome = evaluate_answer(&Answer::finished(&*text), SECRET, None);
    assert!(outcome.status != Status::Completed || !outcome.summary.is_empty());
    if !text.contains(SECRET) {
        assert_eq!(
            outcome.summary.trim(),
            text.trim(),
            "text without the secret is never a marker"
        );
        assert!(outcome.status != Status::Partial || outcome.error.is_some());
    }

    let marked_answer = Answer::finished(format!("{text}\n[[outcome:{SECRET}:failed]]"));
    let marked_outcome = evaluate_answer(&marked_answer, SECRET, None);
    assert_eq!(
        marked_outcome.status,
        Status::Failed,
        "the last marker takes precedence"
    );
    assert_eq!(marked_outcome.summary, outcome.summary);

    for ending in [Ending::CutOff, Ending::Refused] {
        let answer = Answer {
            ending,
            ..Answer::finished(&*text)
        };
        assert_ne!(
            evaluate_answer(&answer, SECRET, None).status,
            Status::Completed
        );
    }

    let structured_outcome = evaluate_answer(
        &Answer::finished(&*text),
        SECRET,
        Some(&json!({"type": "object"})),
    );
    if structured_outcome.status == Status::Completed {
        assert!(
            structured_outcome
                .output
                .is_some_and(|output| output.is_object())
        );
    }
}

/// Metering rewrites a template's bytecode. Metering may reject a template that Jinja accepts, but
/// never changes a result.
fn fuzz_templates(input: &[u8]) {
    let Ok(source) = str::from_utf8(input) else {
        return;
    };
    // `debug()` prints the interpreter state, which metering changes.
    if source.contains("debug") {
        return;
    }

    let context = template::convert_to_jinja(&json!({
        "inputs": {"s": "a é\nb", "n": 3, "l": [1, "2", null, [0.5]], "m": {"k": true, "j": {}}},
    }));
    if template::find_references(source, true).is_ok()
        && let Ok(text) = template::render_template(source, &context, &Default::default())
    {
        let unmetered_result = ENVIRONMENT.render_str(source, &context);
        assert_eq!(
            unmetered_result.map_err(|error| error.to_string()),
            Ok(text)
        );
    }

    if template::find_references(source, false).is_ok()
        && let Ok(items) = template::evaluate_items(&Items::Expression(source.into()), &context)
    {
        assert!(items.len() <= MAX_ITEMS);
        let parsed_items: Vec<Value> = serde_json::from_str(&json!(items).to_string()).unwrap();
        assert_eq!(
            parsed_items, items,
            "stored items must round-trip for a resume"
        );
        assert_eq!(template::evaluate_condition(source, &context).err(), None);
    }
}
