//! Formatting of numbers, times and run states. An unknown value is omitted or printed as
//! "unknown", never as 0.

use std::collections::BTreeMap;

use comfy_table::{Table, presets};
use console::Style;
use depute_actors::{Evidence, Millis, Phase, RunView, Status, TaskKind, Usage};

use super::escape::{escape_control_chars, escape_line};

/// Formats `count` with the singular or plural of `noun`: `1 run`, `2 runs`.
pub fn format_count(count: impl TryInto<u64>, noun: &str) -> String {
    let count = count.try_into().unwrap_or(u64::MAX);
    let suffix = if count == 1 { "" } else { "s" };
    format!("{count} {noun}{suffix}")
}

fn format_duration(millis: Millis) -> String {
    let seconds = millis / 1000;

    match seconds {
        0 => format!("{millis}ms"),
        1..60 => format!("{seconds}.{}s", millis % 1000 / 100),
        60..3600 => format!("{}m{:02}s", seconds / 60, seconds % 60),
        _ => format!("{}h{:02}m", seconds / 3600, seconds % 3600 / 60),
    }
}

/// Formats the time from `started_at` to `ended_at`, which defaults to now. Returns an empty string
/// if `started_at` is `None`.
pub fn format_elapsed(started_at: Option<Millis>, ended_at: Option<Millis>) -> String {
    let Some(started_at) = started_at else {
        return String::new();
    };

    let ended_at = ended_at.unwrap_or_else(depute_actors::get_unix_millis);
    format_duration(ended_at.saturating_sub(started_at))
}

/// Formats `timestamp` in the system time zone with the `strftime` pattern `pattern`.
pub fn format_timestamp(timestamp: Millis, pattern: &str) -> String {
    jiff::Timestamp::from_millisecond(timestamp.cast_signed())
        .unwrap_or_default()
        .to_zoned_datetime(jiff::tz::TimeZone::system())
        .strftime(pattern)
        .to_string()
}

/// Formats the total token count. Returns an empty string if the count is unknown.
pub fn format_tokens(usage: &Usage) -> String {
    match usage.sum_tokens() {
        Some(token_count @ 10_000..) => format!("{}k tokens", token_count / 1000),
        Some(token_count) => format_count(token_count, "token"),
        None => String::new(),
    }
}

/// Formats the reported, estimated and unknown parts of the cost. Returns an empty string if
/// `usage` has no cost data.
pub fn format_cost(usage: &Usage) -> String {
    let mut parts = Vec::new();

    if let Some(usd) = usage.cost_usd {
        parts.push(format_usd(usd));
    }
    if let Some(usd) = usage.estimated_cost_usd {
        parts.push(format!("{} (estimated)", format_usd(usd)));
    }
    if usage.cost_is_partial {
        parts.push("an unknown cost".to_owned());
    }

    parts.join(" + ")
}

fn format_usd(usd: f64) -> String {
    if usd > 0.0 && usd < 0.0001 {
        "under $0.0001".to_owned()
    } else {
        format!("${usd:.4}")
    }
}

/// Formats the request count, tool call count, token counts and cost on one line.
pub fn format_usage(usage: &Usage) -> String {
    if usage.requests == 0 && usage.sum_tokens().is_none() {
        return "no requests".to_owned();
    }

    let format_optional_count =
        |count: Option<u64>| count.map_or("unknown".to_owned(), |count| count.to_string());
    let tokens = match (usage.input_tokens, usage.output_tokens) {
        (None, None) => "tokens unknown".to_owned(),
        (input_tokens, output_tokens) => {
            format!(
                "{} tokens in, {} out",
                format_optional_count(input_tokens),
                format_optional_count(output_tokens)
            )
        }
    };

    let requests = format_count(usage.requests, "request");
    let tool_calls = match usage.tool_calls {
        0 => String::new(),
        call_count => format_count(call_count, "tool call"),
    };

    join_non_empty([requests, tool_calls, tokens, format_cost(usage)], ", ")
}

/// Joins the non-empty strings of `parts` with `separator`.
pub fn join_non_empty(parts: impl IntoIterator<Item = String>, separator: &str) -> String {
    let parts: Vec<_> = parts.into_iter().filter(|part| !part.is_empty()).collect();
    parts.join(separator)
}

/// Formats `counts` as in `2 completed, 1 failed`.
pub fn format_status_counts(counts: &BTreeMap<Status, u32>) -> String {
    let parts = counts
        .iter()
        .map(|(status, count)| format!("{count} {status}"));
    join_non_empty(parts, ", ")
}

/// Counts `runs` by status, and formats the counts with [`format_status_counts`].
pub fn format_run_counts<'a>(runs: impl IntoIterator<Item = &'a RunView>) -> String {
    let mut counts = BTreeMap::new();
    for run in runs {
        *counts.entry(run.status).or_default() += 1;
    }

    format_status_counts(&counts)
}

/// Returns the escaped agent name of `run`. For a group member, returns `task_key`, which is
/// unique within the group.
pub fn format_run_name(run: &RunView) -> String {
    let name = match &run.task_key {
        Some(task_key) if run.member_of.is_some() => task_key,
        _ => &run.agent_name,
    };

    escape_line(name).into_owned()
}

/// Returns the escaped requested route, or the kind of a run that has no model.
pub fn format_route(run: &RunView) -> String {
    match run.kind {
        TaskKind::Prompt => escape_line(&run.provenance.requested.to_string()).into_owned(),
        kind => kind.to_string(),
    }
}

/// Returns `verified` if a command confirmed the result of `run`, `unverified` if it completed
/// otherwise, and an empty string if it has no evidence.
pub fn format_evidence(run: &RunView) -> String {
    run.evidence.map_or_default(|evidence| match evidence {
        Evidence::Check => "verified".to_owned(),
        _ => "unverified".to_owned(),
    })
}

/// Returns the status of `run`, with `running` refined to `waiting` or `queued` where that applies.
pub fn format_run_state(run: &RunView) -> String {
    if !run.pending_requests.is_empty() {
        "waiting".to_owned()
    } else if run.phase == Phase::Queued {
        "queued".to_owned()
    } else {
        run.status.to_string()
    }
}

/// Returns the style for the output of [`format_run_state`].
pub fn get_state_style(run: &RunView) -> Style {
    if !run.pending_requests.is_empty() {
        return Style::new().yellow();
    }

    match run.status {
        Status::Running if run.phase == Phase::Queued => Style::new().dim(),
        Status::Running => Style::new().cyan(),
        Status::Completed => Style::new().green(),
        Status::Partial | Status::Cancelled => Style::new().yellow(),
        Status::Failed | Status::TimedOut => Style::new().red(),
        Status::Skipped => Style::new().dim(),
    }
}

/// Formats `rows` as aligned columns without borders, and escapes every cell.
pub fn format_table<const N: usize>(
    header: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(header);

    for row in rows {
        table.add_row(row.map(|cell| escape_line(&cell).into_owned()));
    }
    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
    }

    table.trim_fmt() + "\n"
}

/// Escapes `text` and prefixes each line with `prefix`. Because of the escaping, `text` cannot
/// overwrite the prefix or print an unprefixed line.
pub fn indent_lines(text: &str, prefix: &str) -> String {
    let mut output = String::new();

    for line in escape_control_chars(text).trim_end().lines() {
        output.push_str(format!("{prefix}{line}").trim_end());
        output.push('\n');
    }

    output
}
