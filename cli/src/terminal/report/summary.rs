//! The output that a command prints when a session ends.

use std::collections::HashSet;
use std::fmt::Write;

use depute_actors::{Code, RunId, RunView, SessionView, Status};

use super::next_commands::suggest_next_commands;
use super::runs::{has_error_code, iter_all_runs, list_branches};
use crate::terminal::escape::{escape_control_chars, escape_line};
use crate::terminal::format::{format_run_counts, format_run_name, format_usage, indent_lines};
use crate::terminal::output::is_stdout_regular_file;

/// The maximum number of runs whose errors and warnings the summary prints.
const MAX_RUNS_WITH_DIAGNOSTICS: usize = 10;
/// The number of lines that the summary prints from the end of a failed command's output.
const OUTPUT_TAIL_LINE_COUNT: usize = 20;

/// Formats the results of the session's final runs, with headings if there are several. They are
/// escaped unless standard output is a regular file.
pub fn format_final_results(view: &SessionView) -> String {
    let final_runs = find_final_runs(view);
    let is_exact = is_stdout_regular_file();
    let mut sections = Vec::new();

    for run in &final_runs {
        let has_result = matches!(run.status, Status::Completed | Status::Partial)
            || has_error_code(run, Code::AssertionFailed)
            || has_command_output(run);
        if !has_result || run.summary.is_empty() {
            continue;
        }

        let result = if is_exact {
            run.summary.trim_suffix('\n').to_owned()
        } else {
            escape_control_chars(run.summary.trim_end())
        };
        if final_runs.len() > 1 {
            sections.push(format!("## {}\n\n{result}\n", format_run_name(run)));
        } else {
            sections.push(format!("{result}\n"));
        }
    }

    sections.join("\n")
}

/// Returns the parent run if there is one, otherwise the top-level runs that have no dependents.
pub fn find_final_runs(view: &SessionView) -> Vec<&RunView> {
    if let Some(parent) = &view.parent {
        return vec![parent];
    }
    if let [run] = &view.runs[..] {
        return vec![run];
    }

    let dependency_keys: HashSet<_> = view
        .runs
        .iter()
        .flat_map(|run| run.depends_on.iter().map(|key| (&run.workflow_id, key)))
        .collect();
    let has_dependents = |run: &RunView| {
        run.task_key
            .as_ref()
            .is_some_and(|key| dependency_keys.contains(&(&run.workflow_id, key)))
    };

    view.runs
        .iter()
        .filter(|run| run.member_of.is_none() && !has_dependents(run))
        .collect()
}

/// Formats the session's errors, warnings, branches and usage, and the suggested next commands.
pub fn format_session_summary(view: &SessionView) -> String {
    let mut output = String::new();
    write_diagnostics(view, &mut output);
    write_branches(view, &mut output);

    let id = view.session_id.to_short_string();
    let counts = format_run_counts(iter_all_runs(view));
    let usage = format_usage(&view.usage);
    let _ = write!(output, "Session {id}: {counts}; {usage}.");

    for command in suggest_next_commands(view, &id) {
        let _ = write!(output, "\nNext: {command}");
    }

    output
}

/// Returns the failed commands whose output the summary quotes. That of a final run is its result.
pub fn find_quoted_commands(view: &SessionView) -> Vec<RunId> {
    let final_ids: HashSet<RunId> = find_final_runs(view)
        .iter()
        .map(|run| run.logical_run_id)
        .collect();

    iter_all_runs(view)
        .filter(|run| has_command_output(run) && !final_ids.contains(&run.logical_run_id))
        .map(|run| run.logical_run_id)
        .take(MAX_RUNS_WITH_DIAGNOSTICS)
        .collect()
}

fn has_command_output(run: &RunView) -> bool {
    has_error_code(run, Code::CommandFailed) && !run.summary.is_empty()
}

fn write_diagnostics(view: &SessionView, output: &mut String) {
    let quoted_ids = find_quoted_commands(view);
    let mut runs: Vec<_> = iter_all_runs(view)
        .filter(|run| run.error.is_some() || !run.warnings.is_empty())
        .collect();

    // Root causes precede the dependency failures that result from them.
    runs.sort_by_key(|run| has_error_code(run, Code::DependencyFailed));

    for run in runs.iter().take(MAX_RUNS_WITH_DIAGNOSTICS) {
        let name = format_run_name(run);
        let mut write_message = |message: String| {
            let _ = writeln!(output, "{name}: {}", indent_lines(&message, "  ").trim());
        };

        if let Some(error) = &run.error
            && error.code != Code::Cancelled
        {
            write_message(error.to_string());
        }
        for warning in &run.warnings {
            write_message(format!("warning: {}", warning.message));
        }

        if quoted_ids.contains(&run.logical_run_id) {
            let lines: Vec<&str> = run.summary.trim_end().lines().collect();
            let tail = &lines[lines.len().saturating_sub(OUTPUT_TAIL_LINE_COUNT)..];
            output.push_str(&indent_lines(&tail.join("\n"), "  | "));
        }
    }

    let omitted_count = runs.len().saturating_sub(MAX_RUNS_WITH_DIAGNOSTICS);
    if omitted_count > 0 {
        let _ = writeln!(
            output,
            "... and {omitted_count} more with an error or a warning."
        );
    }
}

/// Names each branch once, with the first run that has it. Later runs only passed its work on.
fn write_branches(view: &SessionView, output: &mut String) {
    let mut listed_branches = HashSet::new();

    for run in iter_all_runs(view).filter(|run| run.member_of.is_none()) {
        for branch in list_branches(run).filter(|branch| listed_branches.insert(*branch)) {
            let name = format_run_name(run);
            let branch = escape_line(branch);
            let _ = writeln!(output, "{name}: changes are on the branch {branch}");
        }
    }
}
