//! Evaluates a template with two checks inserted into its bytecode: each list and map consumes fuel
//! for its full size, and each comparison is checked for mismatched types. `~` also gets empty text
//! in place of `none`.
//!
//! Jinja's fuel counts the elements of a list, but not their contents. `[a, a]` therefore doubles a
//! value at almost no cost, and printing or comparing the result would be unmetered.

use minijinja::machinery::{
    CodeGenerator, Instruction, Instructions, eval, make_string_output, parse, parse_expr,
};
use minijinja::value::ValueKind;
use minijinja::{AutoEscape, Environment, Error, ErrorKind, State, Value};

use crate::text::truncate_to_line;

// These filter names are not valid identifiers, so no template can call them.
pub(super) const CHARGE_FUEL_FILTER: &str = "<charge_fuel>";
pub(super) const CHECK_COMPARISON_FILTER: &str = "<check_comparison>";
pub(super) const REPLACE_NONE_FILTER: &str = "<replace_none>";

const VALUES_PER_FUEL: u64 = 4;
const MAX_TEXT_BYTES: usize = 128 << 20;
const MAX_DEPTH: usize = 256;

pub(super) struct Evaluation {
    /// The output of a template.
    pub text: String,
    /// The value of an expression.
    pub value: Value,
    pub fuel_used: u64,
}

pub(super) fn evaluate_metered_source(
    environment: &Environment<'static>,
    source: &str,
    is_template: bool,
    context: &Value,
) -> Result<Evaluation, Error> {
    let mut generator = CodeGenerator::new("", source);
    if is_template {
        generator.compile_stmt(&parse(source, "", Default::default())?);
    } else {
        generator.compile_expr(&parse_expr(source)?);
    }

    let (mut instructions, mut blocks) = generator.finish();
    insert_checks(&mut instructions);
    blocks.values_mut().for_each(insert_checks);

    let mut text = String::new();
    let (value, state) = eval(
        environment,
        &instructions,
        context.clone(),
        &blocks,
        &mut make_string_output(&mut text),
        AutoEscape::None,
    )?;
    Ok(Evaluation {
        text,
        value: value.unwrap_or_default(),
        fuel_used: state.fuel_levels().map_or(0, |(used, _)| used),
    })
}

/// Replaces each instruction that creates or traverses a value with a jump to a trampoline, which
/// runs the instruction with its checks. Trampolines are appended, so no jump target moves.
fn insert_checks(instructions: &mut Instructions) {
    use Instruction::*;

    // The operand is wrapped in a list, where keyword arguments and undefined are ordinary values.
    let fuel_charge = [
        DupTop,
        BuildList(Some(1)),
        ApplyFilter(CHARGE_FUEL_FILTER, Some(1), !0),
        DiscardTop,
    ];
    let comparison_check = [
        BuildList(Some(2)),
        DupTop,
        ApplyFilter(CHECK_COMPARISON_FILTER, Some(1), !0),
        DiscardTop,
        UnpackList(2),
        Swap,
    ];

    let none_replacement = [
        BuildList(Some(2)),
        ApplyFilter(REPLACE_NONE_FILTER, Some(1), !0),
        UnpackList(2),
        Swap,
    ];

    // This jump ends the program before the first trampoline.
    let original_length = instructions.add(Jump(u32::MAX));
    for index in 0..original_length {
        let line = instructions.get_line(index).unwrap_or(1) as u16;
        let Some(instruction) = instructions.get(index) else {
            continue;
        };

        let is_comparison = matches!(
            instruction,
            Eq | Ne | Gt | Gte | Lt | Lte | CompareAndPreserve(_)
        );
        let traverses_operand = is_comparison
            || matches!(
                instruction,
                In | ApplyFilter(_, Some(2..), _) | PerformTest(_, Some(2..), _)
            );
        let creates_value = matches!(
            instruction,
            BuildList(_)
                | BuildTuple(_)
                | BuildMap(_)
                | Add
                | Mul
                | ApplyFilter(..)
                | CallFunction(..)
                | CallObject(_)
        );
        let is_concatenation = matches!(instruction, StringConcat);
        if !traverses_operand && !creates_value && !is_concatenation {
            continue;
        }

        let mut trampoline = Vec::new();
        if is_concatenation {
            trampoline.extend_from_slice(&none_replacement);
        }
        if is_comparison {
            trampoline.extend_from_slice(&comparison_check);
        }
        if traverses_operand {
            trampoline.extend_from_slice(&fuel_charge);
        }
        trampoline.push(instruction.clone());
        if creates_value {
            trampoline.extend_from_slice(&fuel_charge);
        }
        trampoline.push(Jump(index + 1));

        let mut trampoline_start = u32::MAX;
        for instruction in trampoline {
            trampoline_start = trampoline_start.min(instructions.add_with_line(instruction, line));
        }
        if let Some(instruction) = instructions.get_mut(index) {
            *instruction = Jump(trampoline_start);
        }
    }
}

/// Rejects a comparison of a numeric or boolean string with a number or boolean. In Jinja, `"1" >
/// 3` is true and `"1" == 1` is false, so a workflow would silently take the wrong branch.
pub(super) fn check_comparison(mut operands: Vec<Value>) -> Result<(), Error> {
    operands.sort_by_key(|value| value.as_str().is_some());
    let [other_operand, string_operand] = &operands[..] else {
        return Ok(());
    };
    let Some(text) = string_operand.as_str().map(str::trim) else {
        return Ok(());
    };

    let is_number = text.parse::<f64>().is_ok_and(f64::is_finite);
    let is_boolean = text.eq_ignore_ascii_case("true") || text.eq_ignore_ascii_case("false");
    let hint = match other_operand.kind() {
        ValueKind::Number if is_number => "a number; add `| float` to the string",
        ValueKind::Bool if is_boolean => "a boolean; compare it with a string",
        _ => return Ok(()),
    };

    let message = format!(
        "the string {:?} is compared with {hint}",
        truncate_to_line(text, 40)
    );
    Err(Error::new(ErrorKind::InvalidOperation, message))
}

/// Returns empty text if `value` is `none`, and otherwise `value`.
pub(super) fn replace_none(value: Value) -> Value {
    if value.is_none() {
        Value::from("")
    } else {
        value
    }
}

/// Applies [`replace_none`] to the operands of `~`.
pub(super) fn replace_none_in_list(operands: &Value) -> Result<Value, Error> {
    Ok(operands.try_iter()?.map(replace_none).collect())
}

/// Consumes fuel for every element of `value`, counting a shared element once for each reference.
pub(super) fn charge_fuel(state: &State, value: &Value) -> Result<(), Error> {
    SizeCounter::default().add_value(state, value, 0)
}

#[derive(Default)]
struct SizeCounter {
    value_count: u64,
    text_bytes: usize,
}

impl SizeCounter {
    fn add_value(&mut self, state: &State, value: &Value, depth: usize) -> Result<(), Error> {
        self.value_count += 1;
        self.text_bytes += value.as_str().map_or(0, str::len);
        if self.value_count.is_multiple_of(VALUES_PER_FUEL) {
            state.consume_fuel(1)?;
        }
        if self.text_bytes > MAX_TEXT_BYTES || depth > MAX_DEPTH {
            let message = format!(
                "a list or map exceeds the limit of {} MiB or {MAX_DEPTH} levels",
                MAX_TEXT_BYTES >> 20
            );
            return Err(Error::new(ErrorKind::OutOfFuel, message));
        }

        let Some(entries) = value.as_object().and_then(|object| object.try_iter_pairs()) else {
            return Ok(());
        };
        for (key, element) in entries {
            self.add_value(state, &key, depth + 1)?;
            self.add_value(state, &element, depth + 1)?;
        }
        Ok(())
    }
}
