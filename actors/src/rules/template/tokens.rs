//! Static checks on a template's tokens, for errors that Jinja would report only at run time.

use minijinja::context;
use minijinja::machinery::{Token, tokenize};

use super::environment::ENVIRONMENT;
use crate::domain::Status;

/// Jinja recurses once for each operator in a chain, with no limit, and a stack overflow aborts the
/// process.
const MAX_OPERATORS: usize = 300;
/// Jinja also recurses for each `elif`, and for each level of nesting that assignments add to a
/// value.
const MAX_NESTED_CONSTRUCTS: usize = 200;
/// The keywords that can precede an expression.
const KEYWORDS: [&str; 14] = [
    "and",
    "or",
    "not",
    "in",
    "if",
    "elif",
    "else",
    "autoescape",
    "include",
    "extends",
    "import",
    "from",
    "do",
    "call",
];

/// Returns the tokens before the first syntax error, which the parser reports later.
pub(super) fn tokenize_source(source: &str, is_template: bool) -> Vec<Token<'_>> {
    tokenize(source, !is_template, Default::default())
        .map_while(Result::ok)
        .map(|(token, _)| token)
        .collect()
}

/// Rejects input that is too complex to parse safely, and unknown filters, tests, statuses and
/// methods.
pub(super) fn validate_tokens(tokens: &[Token]) -> Result<(), String> {
    check_complexity(tokens)?;
    (0..tokens.len()).try_for_each(|index| check_leading_name(&tokens[index..]))
}

fn check_complexity(tokens: &[Token]) -> Result<(), String> {
    use Token::*;

    let tags =
        tokens.split(|token| matches!(token, VariableStart | VariableEnd | BlockStart | BlockEnd));
    if tags.clone().any(|tag| count_operators(tag) > MAX_OPERATORS) {
        return Err(format!(
            "an expression exceeds the limit of {MAX_OPERATORS} names and operators"
        ));
    }

    // Jinja evaluates `[..] * n` by constant folding at compile time, which is not metered.
    if tags
        .clone()
        .any(|tag| tag.iter().any(|token| matches!(token, Mul)) && has_list_literal(tag))
    {
        return Err("an expression cannot contain both `*` and a list literal".to_owned());
    }

    if tags.map(count_nested_constructs).sum::<usize>() > MAX_NESTED_CONSTRUCTS {
        return Err(format!(
            "the template exceeds the limit of {MAX_NESTED_CONSTRUCTS} `elif` branches, and \
             brackets or filters in `set`"
        ));
    }
    Ok(())
}

fn count_operators(tag: &[Token]) -> usize {
    use Token::*;

    tag.iter()
        .filter(|token| {
            !matches!(
                token,
                TemplateData(_) | Str(_) | String(_) | Int(_) | Float(_) | Comma | Colon
            )
        })
        .count()
}

fn count_nested_constructs(tag: &[Token]) -> usize {
    use Token::*;

    match tag {
        [Ident("elif"), ..] => 1,
        [Ident("set" | "with"), rest @ ..] => rest
            .iter()
            .filter(|token| matches!(token, BracketOpen | BraceOpen | ParenOpen | Pipe))
            .count(),
        _ => 0,
    }
}

/// True if a `[` in `tag` starts a list literal and not a subscript.
fn has_list_literal(tag: &[Token]) -> bool {
    use Token::*;

    let mut bracket_indices = (0..tag.len()).filter(|index| matches!(tag[*index], BracketOpen));
    bracket_indices.any(|index| match tag[..index] {
        [.., Ident("is"), Ident(_)] | [.., Ident("is"), Ident("not"), Ident(_)] => true,
        [.., Ident(word)] => KEYWORDS.contains(&word),
        [.., BracketClose | ParenClose] => false,
        _ => true,
    })
}

/// Checks the filter, test, status or method, if any, that the start of `tokens` names.
fn check_leading_name(tokens: &[Token]) -> Result<(), String> {
    use Token::*;

    match tokens {
        [Pipe, Ident(name), ..] => check_builtin_exists(name, "filter"),
        [Ident("is"), Ident("not"), Ident(name), ..] | [Ident("is"), Ident(name), ..] => {
            check_builtin_exists(name, "test")
        }
        [Ident("tasks"), Dot, Ident(_), rest @ ..]
        | [Ident("tasks"), BracketOpen, Str(_), BracketClose, rest @ ..]
        | [Ident("previous"), rest @ ..]
            if let [Dot, Ident("status"), Eq | Ne, Str(status), ..] = rest =>
        {
            check_status_exists(status)
        }
        [receiver, Dot, Ident(name), ParenOpen, ..] if !matches!(receiver, Ident("loop")) => Err(
            format!("values have no methods such as `.{name}()`; use a filter, like `| trim`"),
        ),
        _ => Ok(()),
    }
}

/// Fails unless the built-in `name` exists. `kind` is `filter` or `test`.
fn check_builtin_exists(name: &str, kind: &str) -> Result<(), String> {
    let exists = ENVIRONMENT
        .compile_expression_owned(format!("name is {kind}"))
        .and_then(|expression| expression.eval(context! { name }))
        .is_ok_and(|value| value.is_true());
    exists.ok_or_else(|| format!("there is no {kind} named `{name}`"))
}

fn check_status_exists(status: &str) -> Result<(), String> {
    if serde_json::from_value::<Status>(status.into()).is_err() {
        return Err(format!(
            "unknown run status {status:?}; expected completed, partial, failed, cancelled, \
             timed_out or skipped"
        ));
    }
    Ok(())
}

/// Returns the attribute paths that start at the variable `root`, or none if the template shadows
/// `root`. Jinja's `undeclared_variables` stops at a subscript, as in `tasks['my-key'].summary`,
/// and omits sliced values.
pub(super) fn find_variable_paths(root: &str, tokens: &[Token]) -> Vec<Vec<String>> {
    use Token::*;

    let mut paths = Vec::new();
    for (index, token) in tokens.iter().enumerate() {
        if !matches!(token, Ident(name) if *name == root) {
            continue;
        }
        let mut rest = match (&tokens[..index], &tokens[index + 1..]) {
            ([.., Dot], _) => continue,
            ([.., Ident("for" | "set")], _)
            | (_, [Assign | Comma | ParenClose | Ident("in"), ..]) => return Vec::new(),
            (_, rest) => rest,
        };

        let mut path = vec![root.to_owned()];
        while let [Dot, Ident(segment), remaining @ ..]
        | [BracketOpen, Str(segment), BracketClose, remaining @ ..] = rest
        {
            path.push((*segment).to_owned());
            rest = remaining;
        }
        paths.push(path);
    }
    paths
}
