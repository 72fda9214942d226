//! The output of `depute show`.

use std::fmt::Write;

use console::style;
use depute_actors::text::truncate_to_line;
use depute_actors::{AttemptView, Cause, RunView, SessionView, TaskKind};

use super::next_commands::suggest_next_commands;
use super::runs::iter_all_runs;
use crate::terminal::escape::escape_line;
use crate::terminal::format::{
    format_count, format_elapsed, format_evidence, format_route, format_run_counts,
    format_run_name, format_run_state, format_table, format_tokens, format_usage, get_state_style,
    indent_lines, join_non_empty,
};
use crate::terminal::prompt::format_pending_request;

/// A session with more runs than this is printed as a table.
pub const MAX_DETAILED_RUNS: usize = 20;
/// The maximum number of result lines for each run of a session with several runs.
const MAX_PREVIEW_LINES: usize = 12;
/// The maximum length of the table's `RESULT` cell.
const MAX_RESULT_CELL_BYTES: usize = 60;
const FIELD_LABEL_WIDTH: usize = 11;

/// Formats `view`. `id` is the short id of the requested session or run.
pub fn format_session(view: &SessionView, id: &str) -> String {
    let runs: Vec<_> = iter_all_runs(view).collect();
    let name = escape_line(view.name.as_deref().unwrap_or_default());
    let mut output = format!(
        "Session {}  {}\n",
        view.session_id.to_short_string(),
        style(name).bold()
    );

    if runs.len() > 1 {
        let counts = format_run_counts(iter_all_runs(view));
        let usage = format_usage(&view.usage);
        let _ = writeln!(output, "{}: {counts}; {usage}", view.status);
    }

    if runs.len() > MAX_DETAILED_RUNS {
        let header = ["RUN", "NAME", "STATE", "MODEL", "TIME", "TOKENS", "RESULT"];
        output.push('\n');
        output += &format_table(header, iter_all_runs(view).map(format_table_row));

        for request in runs.iter().flat_map(|run| &run.pending_requests) {
            output += &format_pending_request(request, "");
        }
    } else {
        let max_result_lines = if runs.len() == 1 {
            usize::MAX
        } else {
            MAX_PREVIEW_LINES
        };
        for run in runs {
            output.push('\n');
            write_run(run, max_result_lines, &mut output);
        }
    }

    let commands = suggest_next_commands(view, id);
    if !commands.is_empty() {
        let _ = writeln!(output, "\nNext: {}", commands.join("\nNext: "));
    }

    output
}

fn format_table_row(run: &RunView) -> [String; 7] {
    let result = run
        .error
        .as_ref()
        .map_or(&run.summary, |error| &error.message);

    [
        run.logical_run_id.to_short_string(),
        format_run_name(run),
        join_non_empty([format_run_state(run), format_evidence(run)], ", "),
        format_route(run),
        format_elapsed(run.started_at, run.ended_at),
        format_tokens(&run.usage),
        truncate_to_line(result, MAX_RESULT_CELL_BYTES),
    ]
}

/// Writes the heading, fields, pending requests and first `max_result_lines` result lines of `run`.
fn write_run(run: &RunView, max_result_lines: usize, output: &mut String) {
    let name = style(format_run_name(run)).bold();
    let state = get_state_style(run)
        .apply_to(format_run_state(run))
        .to_string();
    let elapsed = format_elapsed(run.started_at, run.ended_at);
    let details = join_non_empty([state, format_evidence(run), elapsed], "  ");
    let _ = writeln!(output, "{name}  {details}");

    write_run_fields(run, output);

    for request in &run.pending_requests {
        output.push_str(&format_pending_request(request, "  "));
    }

    let result = indent_lines(&run.summary, "  | ");
    output.extend(result.split_inclusive('\n').take(max_result_lines));

    let omitted_count = result.lines().count().saturating_sub(max_result_lines);
    if omitted_count > 0 {
        let omitted_lines = format_count(omitted_count, "more line");
        let id = run.logical_run_id.to_short_string();
        let _ = writeln!(output, "  ... {omitted_lines}: depute show {id}");
    }
}

fn write_run_fields(run: &RunView, output: &mut String) {
    let provenance = &run.provenance;
    let requested = format!("{} ({})", provenance.requested, provenance.runtime);
    write_field("run", &run.logical_run_id.to_short_string(), output);

    let has_model = run.kind == TaskKind::Prompt;
    if has_model {
        write_field("requested", &requested, output);
    } else {
        write_field("kind", &run.kind.to_string(), output);
    }

    if has_model && run.started_at.is_some() {
        let effective = match &provenance.effective {
            Some(route) => route.to_string(),
            None => "not reported".to_owned(),
        };
        write_field("effective", &effective, output);
        write_field("usage", &format_usage(&run.usage), output);
    }

    write_field("after", &run.depends_on.join(", "), output);
    write_field(
        "activity",
        run.activity.as_deref().unwrap_or_default(),
        output,
    );

    if run.attempts.len() > 1 {
        for attempt in &run.attempts {
            write_field("attempt", &format_attempt(attempt, has_model), output);
        }
    }

    if let Some(error) = &run.error {
        write_field("error", &error.to_string(), output);
    }
    for warning in &run.warnings {
        let value = format!("{}: {}", warning.code, warning.message);
        write_field("warning", &value, output);
    }

    for source in &run.sources {
        let title = source
            .title
            .as_ref()
            .map_or_default(|title| format!("{title}, "));
        let value = format!("{} ({title}{})", source.uri, source.trust);
        write_field("source", &value, output);
    }

    for artifact in &run.artifacts {
        let suffix = if run.terminal && !artifact.persisted {
            ", not confirmed on disk"
        } else {
            ""
        };
        let value = format!("{} ({}{suffix})", artifact.path, artifact.kind);
        write_field("artifact", &value, output);
    }
}

/// Writes `label` and `value` in two columns. Writes nothing if `value` is empty.
fn write_field(label: &str, value: &str, output: &mut String) {
    let value = indent_lines(value, &" ".repeat(2 + FIELD_LABEL_WIDTH));
    if value.is_empty() {
        return;
    }

    let label = style(format!("{label:<FIELD_LABEL_WIDTH$}")).dim();
    let _ = write!(output, "  {label}{}", value.trim_start());
}

fn format_attempt(attempt: &AttemptView, has_model: bool) -> String {
    let provenance = &attempt.provenance;
    let cause = match attempt.cause {
        Cause::First => "",
        Cause::Retry => " (retry)",
        Cause::Resume => " (resume)",
        Cause::Fallback => " (fallback)",
    };

    let details = [
        if has_model {
            format!("{} on {}", attempt.status, provenance.requested)
        } else {
            attempt.status.to_string()
        },
        provenance
            .effective
            .as_ref()
            .map_or_default(|route| format!("answered by {route}")),
        format_elapsed(attempt.started_at, attempt.ended_at),
        attempt
            .error
            .as_ref()
            .map_or_default(|error| error.code.to_string()),
    ];

    let details = join_non_empty(details, ", ");
    format!("{}{cause}: {details}", provenance.attempt_number)
}
