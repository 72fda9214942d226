//! The Jinja environment: its limits, and the filters that are added or removed.

use std::io::Write;
use std::sync::LazyLock;

use minijinja::value::{Kwargs, StringInput, ValueKind};
use minijinja::{Environment, ErrorKind, State, UndefinedBehavior, Value, escape_formatter};

use super::metering;
use crate::domain::MAX_PROMPT_BYTES;

/// Fuel limit for one evaluation. The limit allows a loop over the longest `for_each` list, and is
/// exhausted within a fraction of a second.
pub(super) const MAX_FUEL: u64 = 2_000_000;
const MAX_RECURSION_DEPTH: usize = 40;
const JSON_BYTES_PER_FUEL: u64 = 8;

pub(crate) static ENVIRONMENT: LazyLock<Environment<'static>> = LazyLock::new(|| {
    let mut environment = Environment::new();
    environment.set_undefined_behavior(UndefinedBehavior::Strict);
    // Without debug mode, errors in a release build do not name the undefined variable.
    environment.set_debug(true);
    environment.set_fuel(Some(MAX_FUEL));
    environment.set_recursion_limit(MAX_RECURSION_DEPTH);

    // `namespace` lets a loop double a string on every iteration, which fuel does not measure.
    environment.remove_global("namespace");
    environment.remove_filter("pprint");

    // A missing value must not reach a model as the word "None".
    environment.set_formatter(|output, state, value| {
        escape_formatter(output, state, &metering::replace_none(value.clone()))
    });
    environment.add_filter("join", join_items);
    environment.add_filter(
        metering::REPLACE_NONE_FILTER,
        metering::replace_none_in_list,
    );

    environment.add_filter("tojson", format_json);
    environment.add_filter(metering::CHARGE_FUEL_FILTER, metering::charge_fuel);
    environment.add_filter(
        metering::CHECK_COMPARISON_FILTER,
        metering::check_comparison,
    );
    environment
});

/// The `join` filter, for which `none` is empty text.
fn join_items(
    state: &mut State,
    items: &Value,
    joiner: Option<StringInput<'_>>,
    attribute: Option<&str>,
    keyword_arguments: Kwargs,
) -> Result<Value, minijinja::Error> {
    let items = match items.kind() {
        ValueKind::Seq | ValueKind::Iterable => {
            metering::charge_fuel(state, items)?;
            items.try_iter()?.map(metering::replace_none).collect()
        }
        _ => items.clone(),
    };
    minijinja::filters::join(state, &items, joiner, attribute, keyword_arguments)
}

/// A buffer that fails writes beyond `MAX_PROMPT_BYTES`.
#[derive(Default)]
struct BoundedBuffer(Vec<u8>);

impl Write for BoundedBuffer {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        if self.0.len() + bytes.len() > MAX_PROMPT_BYTES {
            return Err(std::io::ErrorKind::FileTooLarge.into());
        }
        self.0.write(bytes)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

/// The `tojson` filter. HTML characters are not escaped, unlike in the built-in filter.
fn format_json(
    state: &State,
    value: &Value,
    indent: Option<Value>,
    keyword_arguments: Kwargs,
) -> Result<String, minijinja::Error> {
    if value.is_undefined() {
        return Err(ErrorKind::UndefinedError.into());
    }

    let indent = indent.or(keyword_arguments.get("indent")?);
    let mut buffer = BoundedBuffer::default();
    let write_result = if indent.is_some_and(|indent| indent.is_true()) {
        serde_json::to_writer_pretty(&mut buffer, value)
    } else {
        serde_json::to_writer(&mut buffer, value)
    };
    write_result.map_err(|_| ErrorKind::WriteFailure)?;

    state.consume_fuel(buffer.0.len() as u64 / JSON_BYTES_PER_FUEL)?;
    Ok(String::from_utf8_lossy_owned(buffer.0))
}
