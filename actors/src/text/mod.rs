//! String helpers: truncation, formatting of lists and fuzzy matching.

pub mod nesting;

/// Minimum Jaro-Winkler similarity for a spelling suggestion.
const MIN_SIMILARITY: f64 = 0.8;
/// Longer input is truncated before comparison, which bounds the comparison's cost.
const MAX_COMPARED_BYTES: usize = 200;
const MAX_LISTED_NAMES: usize = 8;

/// Compiles a regular expression that is a constant of the program. Panics if `source` is invalid.
pub fn compile_regex(source: &str) -> regex::Regex {
    regex::Regex::new(source).expect("the regular expression is valid")
}

/// Returns the longest prefix of `text` that has at most `max_bytes` and is valid UTF-8.
pub fn take_prefix(text: &str, max_bytes: usize) -> &str {
    &text[..text.floor_char_boundary(max_bytes)]
}

/// Returns the longest suffix of `text` that has at most `max_bytes` and is valid UTF-8.
pub fn take_suffix(text: &str, max_bytes: usize) -> &str {
    &text[text.ceil_char_boundary(text.len().saturating_sub(max_bytes))..]
}

/// Returns at most `max_bytes` of the first line of `text`, plus an ellipsis if anything is
/// omitted.
pub fn truncate_to_line(text: &str, max_bytes: usize) -> String {
    let text = text.trim();
    let line = take_prefix(text, max_bytes)
        .lines()
        .next()
        .unwrap_or_default();
    if line.len() < text.len() {
        format!("{line}…")
    } else {
        line.to_owned()
    }
}

/// Returns the largest limit for which `sizes`, each capped at that limit, sum to at most
/// `total_size` (max-min fairness). Returns `total_size` if no size needs capping.
pub(crate) fn compute_size_limit(mut sizes: Vec<usize>, total_size: usize) -> usize {
    sizes.sort_unstable();
    let mut remaining_size = total_size;
    for (index, size) in sizes.iter().enumerate() {
        let limit = remaining_size / (sizes.len() - index);
        if *size > limit {
            return limit;
        }
        remaining_size -= size;
    }
    total_size
}

/// Returns the candidate most similar to `input`, if it is similar enough to suggest as a typo fix.
pub fn find_closest_match<'a>(
    input: &str,
    candidates: impl IntoIterator<Item = &'a str>,
) -> Option<&'a str> {
    let input = take_prefix(input, MAX_COMPARED_BYTES);
    candidates
        .into_iter()
        .map(|candidate| (strsim::jaro_winkler(input, candidate), candidate))
        .filter(|(similarity, _)| *similarity > MIN_SIMILARITY)
        .max_by(|(left, _), (right, _)| left.total_cmp(right))
        .map(|(_, candidate)| candidate)
}

/// Joins the first eight `names` with commas, and appends the number omitted.
pub fn format_truncated_list<T: std::fmt::Display>(names: impl IntoIterator<Item = T>) -> String {
    let mut names = names.into_iter();
    let listed_names: Vec<_> = names
        .by_ref()
        .take(MAX_LISTED_NAMES)
        .map(|name| name.to_string())
        .collect();
    let list = listed_names.join(", ");
    match names.count() {
        0 => list,
        omitted_count => format!("{list} and {omitted_count} more"),
    }
}
