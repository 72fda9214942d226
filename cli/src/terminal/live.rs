//! The live display: one line for each run, redrawn in place and limited to the terminal height.

use std::collections::BTreeMap;
use std::fmt::Write;

use console::{Alignment, Style, Term, measure_text_width, pad_str, truncate_str};
use depute_actors::{Phase, RunView, Status, Usage};

use super::escape::escape_line;
use super::format::{
    format_elapsed, format_evidence, format_route, format_run_counts, format_run_name,
    format_run_state, format_tokens, get_state_style, join_non_empty,
};
use super::output::write_stderr;

const MAX_NAME_WIDTH: usize = 28;
const MAX_ROUTE_WIDTH: usize = 36;
const STATE_WIDTH: usize = 9;
const ELAPSED_WIDTH: usize = 6;

/// The block of lines that is redrawn on standard error.
#[derive(Default)]
pub struct LiveDisplay {
    current_lines: Vec<String>,
}

impl LiveDisplay {
    /// Draws `runs`, which are keyed by run number, over the previous frame.
    pub fn draw_frame(&mut self, runs: &BTreeMap<u32, RunView>) {
        let (row_count, column_count) = Term::stderr().size();
        let max_height = usize::from(row_count).saturating_sub(2).max(2);
        let max_width = usize::from(column_count).saturating_sub(1);

        self.replace_lines(render_frame(runs, max_height, max_width));
    }

    /// Erases the frame, so that other output can be printed.
    pub fn clear_frame(&mut self) {
        self.replace_lines(Vec::new());
    }

    /// Writes the whole frame with one system call, which prevents flicker.
    fn replace_lines(&mut self, lines: Vec<String>) {
        if lines == self.current_lines {
            return;
        }

        // The ANSI sequences are: `A` cursor up, `K` erase to end of line, `J` erase below.
        let mut output = "\r".to_owned();
        if !self.current_lines.is_empty() {
            let _ = write!(output, "\x1b[{}A", self.current_lines.len());
        }
        for line in &lines {
            let _ = writeln!(output, "{line}\x1b[K");
        }
        output.push_str("\x1b[J");

        write_stderr(&output);
        self.current_lines = lines;
    }
}

/// A run with its variable-width cells.
struct RunRow<'a> {
    run: &'a RunView,
    route: String,
    name: String,
    tokens: String,
}

fn render_frame(runs: &BTreeMap<u32, RunView>, max_height: usize, max_width: usize) -> Vec<String> {
    let rows: Vec<RunRow> = select_visible_runs(runs, max_height)
        .into_iter()
        .map(|run| RunRow {
            run,
            route: format_route(run),
            name: format_run_name(run),
            tokens: format_tokens(&run.usage),
        })
        .collect();

    let route_width = measure_column(rows.iter().map(|row| &row.route)).min(MAX_ROUTE_WIDTH);
    let name_width = measure_column(rows.iter().map(|row| &row.name)).min(MAX_NAME_WIDTH);
    let tokens_width = measure_column(rows.iter().map(|row| &row.tokens));

    let mut lines = Vec::with_capacity(rows.len() + 1);
    for row in &rows {
        let route = fit_cell(&row.route, route_width, Alignment::Left);
        let name = fit_cell(&row.name, name_width, Alignment::Left);

        let state = fit_cell(&format_run_state(row.run), STATE_WIDTH, Alignment::Left);
        let state = get_state_style(row.run).for_stderr().apply_to(state);

        let elapsed = format_elapsed(row.run.started_at, row.run.ended_at);
        let elapsed = fit_cell(&elapsed, ELAPSED_WIDTH, Alignment::Right);

        let tokens = fit_cell(&row.tokens, tokens_width, Alignment::Right);
        let detail = dim_text(&format_detail(row.run));
        lines.push(format!(
            "{route}  {name}  {state}  {elapsed}  {tokens}  {detail}"
        ));
    }

    if rows.len() < runs.len() {
        lines.push(format_footer(runs, rows.len()));
    }

    lines
        .iter()
        .map(|line| truncate_str(line, max_width, "…").into_owned())
        .collect()
}

/// Returns the runs to display, in run order. If not all fit in `max_height` lines, one line is
/// reserved for the footer.
fn select_visible_runs(runs: &BTreeMap<u32, RunView>, max_height: usize) -> Vec<&RunView> {
    let mut visible_runs: Vec<&RunView> = runs.values().collect();

    if visible_runs.len() > max_height {
        let visible_count = max_height - 1;
        visible_runs.select_nth_unstable_by_key(visible_count, |run| {
            (get_display_rank(run), run.logical_run_id.number)
        });
        visible_runs.truncate(visible_count);
        visible_runs.sort_by_key(|run| run.logical_run_id.number);
    }

    visible_runs
}

/// Returns the display rank of `run`. If the frame overflows, the lowest ranks are displayed.
fn get_display_rank(run: &RunView) -> u8 {
    match (run.phase, run.status) {
        _ if !run.pending_requests.is_empty() => 0,
        (Phase::Executing | Phase::Settling, _) => 1,
        (_, Status::Failed | Status::TimedOut | Status::Partial) => 2,
        (Phase::Queued, _) => 3,
        _ => 4,
    }
}

/// Returns the display width of the widest of `cells`.
fn measure_column<'a>(cells: impl Iterator<Item = &'a String>) -> usize {
    cells
        .map(|cell| measure_text_width(cell))
        .max()
        .unwrap_or(0)
}

/// Truncates or pads `text` to exactly `width` columns.
fn fit_cell(text: &str, width: usize, alignment: Alignment) -> String {
    let truncated_text = truncate_str(text, width, "…");
    pad_str(&truncated_text, width, alignment, None).into_owned()
}

/// Formats the last column: the reason for waiting, the error code, the activity or the evidence.
fn format_detail(run: &RunView) -> String {
    let detail = if !run.pending_requests.is_empty() {
        "for approval".to_owned()
    } else if let Some(error) = &run.error {
        error.code.to_string()
    } else if let Some(activity) = &run.activity {
        activity.clone()
    } else if run.phase == Phase::Queued && !run.depends_on.is_empty() {
        format!("after {}", run.depends_on.join(", "))
    } else {
        format_evidence(run)
    };

    escape_line(&detail).into_owned()
}

/// Formats the totals of all `runs`, for a frame that displays only `visible_count` of them.
fn format_footer(runs: &BTreeMap<u32, RunView>, visible_count: usize) -> String {
    let usage: Usage = runs.values().map(|run| run.usage).sum();
    let counts = format_run_counts(runs.values()).replace("running", "unfinished");
    let totals = join_non_empty([counts, format_tokens(&usage)], ", ");

    dim_text(&format!(
        "{visible_count} of {} runs shown: {totals}",
        runs.len()
    ))
}

fn dim_text(text: &str) -> String {
    Style::new().dim().for_stderr().apply_to(text).to_string()
}
