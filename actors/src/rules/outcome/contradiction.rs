//! Detects an answer whose text seems to say that the task was not done.
//!
//! A match only makes depute ask the child for its outcome, so the patterns need not be complete.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Map, Value};

use crate::text::{compile_regex, take_prefix, take_suffix};

/// Bytes searched at the start and at the end of an answer.
const SEARCH_WINDOW_BYTES: usize = 400;

/// Every match of the pattern contains one of these. Most answers contain none, which saves
/// compiling the pattern.
const KEYWORDS: [&str; 7] = ["not ", "n't", "n’t", "unable", "fail", "完成", "失败"];

/// True if `text` opens or closes by saying, outside any quotation, that the task was not done.
pub(super) fn admits_failure(text: &str) -> bool {
    static QUOTATION: LazyLock<Regex> =
        LazyLock::new(|| compile_regex(r#"(?s)```.*?(```|$)|`[^`]*`?|"[^"]*"?|“[^”]*”?"#));
    static ADMISSION: LazyLock<Regex> = LazyLock::new(|| {
        compile_regex(concat!(
            r"(^|[^a-z])i ?((could|can|did) ?n?(o|'|’)t|(was|am|'m|’m) (unable|not able) to",
            r"|failed to) (complete|finish|do|help with) ",
            r"(it|this|that|(the|this|that|your) ([a-z]+ )?(task|work|request|job))",
            r"( because| since|[.!:;]|$)",
            r"|^(the )?task failed|(我|，)(无法|未能)完成|^任务失败",
        ))
    });

    let windows = [
        take_prefix(text, SEARCH_WINDOW_BYTES),
        take_suffix(text, SEARCH_WINDOW_BYTES),
    ];
    windows.into_iter().any(|window| {
        let window = window.to_lowercase();
        KEYWORDS.iter().any(|keyword| window.contains(keyword))
            && ADMISSION.is_match(&QUOTATION.replace_all(&window, "…"))
    })
}

/// True if `text` is, or ends in, a tool call that the provider did not parse. With `expects_json`,
/// plain JSON is never treated as a tool call.
pub(super) fn is_unparsed_tool_call(text: &str, expects_json: bool) -> bool {
    const TAG_PAIRS: [(&str, &str); 3] = [
        ("<tool_call>", "</tool_call>"),
        ("<function=", "</function>"),
        ("<function_calls>", "</function_calls>"),
    ];

    text.starts_with("[TOOL_CALLS]")
        || TAG_PAIRS.iter().any(|(opening_tag, closing_tag)| {
            text.ends_with(closing_tag) && text.contains(opening_tag)
        })
        || (!expects_json && is_json_tool_call(text))
}

fn is_json_tool_call(text: &str) -> bool {
    let json = text.trim_start_matches("```json").trim_matches('`');
    let Ok(call) = serde_json::from_str::<Map<String, Value>>(json) else {
        return false;
    };

    let arguments = call.get("arguments").or(call.get("parameters"));
    call.len() == 2 && call.contains_key("name") && arguments.is_some_and(Value::is_object)
}
