//! Jinja templates and expressions. Only a task's own text is evaluated, never a substituted value.

mod environment;
mod metering;
mod result;
#[cfg(test)]
mod tests;
mod tokens;

use std::cell::Cell;
use std::collections::BTreeSet;
use std::panic::{AssertUnwindSafe, catch_unwind};

use minijinja::value::{Serde, ValueKind};
use minijinja::{ErrorKind, Value};

pub(super) use self::environment::ENVIRONMENT;
use self::environment::MAX_FUEL;
pub(crate) use self::result::{RESULT_ATTRIBUTES, build_result_value};
use crate::domain::{Items, MAX_ITEMS, MAX_PROMPT_BYTES};
use crate::text::nesting::{MAX_NESTING, is_too_deep};

/// Fuel limit for all runs of one `for_each` together. One unit of fuel writes at most 64 bytes, so
/// this also bounds their memory.
const MAX_SHARED_FUEL: u64 = 10_000_000;

/// Strings that a condition treats as false. Jinja treats any non-empty string as true, so
/// `--input deploy=no` would otherwise run the task that the input should disable.
const FALSE_STRINGS: [&str; 4] = ["false", "no", "off", "0"];

pub(crate) fn convert_to_jinja(data: &impl serde::Serialize) -> Value {
    Value::from(Serde(data))
}

/// True if `template` contains an expression, statement or comment tag.
pub(crate) fn has_tags(template: &str) -> bool {
    ["{{", "{%", "{#"].iter().any(|tag| template.contains(tag))
}

/// Removes enclosing braces, so that `when: "{{ a }}"` is equivalent to `when: a`.
fn strip_delimiters(expression: &str) -> &str {
    let expression = expression.trim();
    expression.strip_circumfix("{{", "}}").unwrap_or(expression)
}

/// Validates a template or an expression, and returns the variable paths that it reads, such as
/// `["inputs", "topic"]`.
pub(crate) fn find_references(
    source: &str,
    is_template: bool,
) -> Result<BTreeSet<Vec<String>>, String> {
    let source = if is_template {
        source
    } else {
        strip_delimiters(source)
    };
    let tokens = tokens::tokenize_source(source, is_template);
    tokens::validate_tokens(&tokens)?;

    let mut names = catch_jinja_panic(|| {
        if is_template {
            Ok(ENVIRONMENT
                .template_from_str(source)?
                .undeclared_variables(true))
        } else {
            Ok(ENVIRONMENT
                .compile_expression(source)?
                .undeclared_variables(true))
        }
    })
    .map_err(format_error)?;
    names.retain(|name| ENVIRONMENT.globals().all(|(global, _)| global != name));

    let mut paths: BTreeSet<_> = names
        .iter()
        .map(|name| name.split('.').map(str::to_owned).collect())
        .collect();
    for root in ["inputs", "tasks"] {
        paths.extend(tokens::find_variable_paths(root, &tokens));
    }
    Ok(paths)
}

/// Renders `template`. `shared_fuel_used` accumulates the fuel of all templates of one `for_each`.
pub(crate) fn render_template(
    template: &str,
    context: &Value,
    shared_fuel_used: &Cell<u64>,
) -> Result<String, String> {
    if shared_fuel_used.get() >= MAX_SHARED_FUEL {
        return Err(format!(
            "the runs of one for_each together exceed the limit of {MAX_SHARED_FUEL} steps"
        ));
    }

    let evaluation = catch_jinja_panic(|| {
        metering::evaluate_metered_source(&ENVIRONMENT, template, true, context)
    });
    let fuel_used = match &evaluation {
        Ok(evaluation) => evaluation.fuel_used,
        Err(error) if matches!(error.kind(), ErrorKind::OutOfFuel | ErrorKind::WriteFailure) => {
            MAX_FUEL
        }
        Err(_) => 0,
    };
    shared_fuel_used.update(|total| total + fuel_used);

    let text = evaluation.map_err(format_error)?.text;
    if text.len() > MAX_PROMPT_BYTES {
        return Err(format_error(ErrorKind::WriteFailure.into()));
    }
    Ok(text)
}

fn evaluate_expression(expression: &str, context: &Value) -> Result<Value, String> {
    let expression = strip_delimiters(expression);
    let evaluation = catch_jinja_panic(|| {
        metering::evaluate_metered_source(&ENVIRONMENT, expression, false, context)
    })
    .map_err(format_error)?;
    if evaluation.value.is_undefined() {
        return Err(format!("`{expression}` is undefined"));
    }
    Ok(evaluation.value)
}

/// Evaluates `expression` as a boolean. Any of `FALSE_STRINGS` is false, in any letter case.
pub(crate) fn evaluate_condition(expression: &str, context: &Value) -> Result<bool, String> {
    let condition = evaluate_expression(expression, context)?;
    let is_false_string = condition.as_str().is_some_and(|text| {
        FALSE_STRINGS
            .iter()
            .any(|word| text.trim().eq_ignore_ascii_case(word))
    });
    Ok(condition.is_true() && !is_false_string)
}

/// Evaluates the list of a `for_each`.
pub(crate) fn evaluate_items(
    source: &Items,
    context: &Value,
) -> Result<Vec<serde_json::Value>, String> {
    let list = match source {
        Items::Expression(expression) => evaluate_expression(expression, context)?,
        Items::List(list) => convert_to_jinja(list),
    };
    if !matches!(list.kind(), ValueKind::Seq | ValueKind::Iterable) {
        return Err(format!(
            "expected a list, got a value of kind {}",
            list.kind()
        ));
    }

    let elements: Vec<Value> =
        catch_jinja_panic(|| Ok(list.try_iter()?.take(MAX_ITEMS + 1).collect()))
            .map_err(format_error)?;
    if elements.len() > MAX_ITEMS {
        return Err(format!(
            "the list exceeds the limit of {MAX_ITEMS} items; split the list"
        ));
    }
    elements.iter().map(convert_item_to_json).collect()
}

fn convert_item_to_json(item: &Value) -> Result<serde_json::Value, String> {
    let json = serde_json::to_value(item).map_err(|error| error.to_string())?;
    if is_too_deep(&json) {
        return Err(format!(
            "an item is nested deeper than the limit of {MAX_NESTING} levels"
        ));
    }
    Ok(json)
}

/// Converts a panic to an error. Jinja panics on some input, such as `'%é' | format(1)`, which must
/// fail one task and not the workflow actor.
fn catch_jinja_panic<T>(
    operation: impl FnOnce() -> Result<T, minijinja::Error>,
) -> Result<T, minijinja::Error> {
    catch_unwind(AssertUnwindSafe(operation)).unwrap_or_else(|_| {
        Err(minijinja::Error::new(
            ErrorKind::InvalidOperation,
            "Jinja cannot evaluate this input",
        ))
    })
}

fn format_error(error: minijinja::Error) -> String {
    let location = match error.line() {
        Some(line) if line > 1 => format!(" on line {line}"),
        _ => String::new(),
    };
    match (error.kind(), error.detail()) {
        (ErrorKind::OutOfFuel, Some(detail)) => detail.to_owned(),
        (ErrorKind::OutOfFuel, None) => format!("evaluation exceeds the limit of {MAX_FUEL} steps"),
        (ErrorKind::WriteFailure, _) => format!(
            "the output exceeds the limit of {} MiB",
            MAX_PROMPT_BYTES >> 20
        ),
        (ErrorKind::UndefinedError, Some(detail)) if detail.starts_with("`previous.") => format!(
            "{detail}{location}; `previous` is none in the first round, so test it with \
             `if previous`"
        ),
        (kind, Some(detail)) => format!("{kind}{location}: {detail}"),
        (kind, None) => format!("{kind}{location}"),
    }
}
