//! A session's progress on standard error: a live display on a terminal, otherwise log lines.

use std::collections::{BTreeMap, HashSet, VecDeque};
use std::fmt::Write;
use std::io::IsTerminal;

use depute_actors::{Phase, Request, RequestId, RunView};

use super::format::{
    format_elapsed, format_evidence, format_route, format_run_name, format_tokens, join_non_empty,
};
use super::live::LiveDisplay;
use super::output::write_stderr;

/// Tracks and displays the runs of one session, and queues their approval requests.
pub struct ProgressReporter {
    /// The latest view of each run, keyed by run number.
    runs: BTreeMap<u32, RunView>,
    /// `None` if standard error does not support cursor movement.
    live_display: Option<LiveDisplay>,
    /// The id of every request that has ever been in `request_queue`.
    known_request_ids: HashSet<RequestId>,
    request_queue: VecDeque<Request>,
}

impl ProgressReporter {
    /// Creates a reporter with no runs.
    pub fn new() -> Self {
        let live_display = if std::io::stderr().is_terminal() && !console::is_dumb() {
            Some(LiveDisplay::default())
        } else {
            None
        };

        Self {
            runs: BTreeMap::new(),
            live_display,
            known_request_ids: HashSet::new(),
            request_queue: VecDeque::new(),
        }
    }

    /// True if [`Self::draw_frame`] produces output.
    pub fn has_live_display(&self) -> bool {
        self.live_display.is_some()
    }

    /// True if no run has been received yet.
    pub fn is_empty(&self) -> bool {
        self.runs.is_empty()
    }

    /// True if there is at least one run, and every run is terminal.
    pub fn are_all_runs_terminal(&self) -> bool {
        !self.runs.is_empty() && self.runs.values().all(|run| run.terminal)
    }

    /// Records `changed_runs`. Without a live display, logs each attempt's start and end.
    pub fn update_runs(&mut self, mut changed_runs: Vec<RunView>) {
        // Log in causal order: terminal runs first, by end time, and members before their group.
        changed_runs.sort_by_key(|run| {
            (
                !run.terminal,
                run.ended_at,
                run.terminal && run.member_of.is_none(),
            )
        });

        let mut log_lines = String::new();
        for run in changed_runs {
            for request in &run.pending_requests {
                if self.known_request_ids.insert(request.id) {
                    self.request_queue.push_back(request.clone());
                }
            }

            let run_number = run.logical_run_id.number;
            let previous_state = self.runs.get(&run_number).and_then(get_attempt_state);
            if self.live_display.is_none() && previous_state != get_attempt_state(&run) {
                write_log_line(&run, &mut log_lines);
            }

            self.runs.insert(run_number, run);
        }

        write_stderr(&log_lines);
    }

    /// Returns the next request that is still pending. Each request is returned at most once.
    pub fn pop_pending_request(&mut self) -> Option<Request> {
        while let Some(request) = self.request_queue.pop_front() {
            if self.is_request_pending(request.id) {
                return Some(request);
            }
        }

        None
    }

    /// True if the latest view of its run lists `request_id` as pending.
    pub fn is_request_pending(&self, request_id: RequestId) -> bool {
        self.runs
            .get(&request_id.attempt.run.number)
            .is_some_and(|run| {
                run.pending_requests
                    .iter()
                    .any(|request| request.id == request_id)
            })
    }

    /// Redraws the live display, if there is one.
    pub fn draw_frame(&mut self) {
        if let Some(display) = &mut self.live_display {
            display.draw_frame(&self.runs);
        }
    }

    /// Erases the live display, so that other output can be printed.
    pub fn clear_frame(&mut self) {
        if let Some(display) = &mut self.live_display {
            display.clear_frame();
        }
    }
}

/// Returns the attempt number and whether `run` is terminal, or `None` for a queued run.
fn get_attempt_state(run: &RunView) -> Option<(u32, bool)> {
    if run.phase == Phase::Queued {
        return None;
    }

    Some((run.provenance.attempt_number, run.terminal))
}

fn write_log_line(run: &RunView, output: &mut String) {
    if run.phase == Phase::Queued {
        return;
    }

    let name = format_run_name(run);
    let route = format_route(run);
    let attempt = match run.provenance.attempt_number {
        0 | 1 => String::new(),
        attempt_number => format!("attempt {attempt_number}"),
    };

    if run.terminal {
        let elapsed = format_elapsed(run.started_at, run.ended_at);
        let tokens = format_tokens(&run.usage);
        let error_code = run
            .error
            .as_ref()
            .map_or_default(|error| error.code.to_string());

        let evidence = format_evidence(run);
        let details = join_non_empty(
            [route, attempt, elapsed, tokens, error_code, evidence],
            ", ",
        );
        let _ = writeln!(output, "{name}: {} ({details})", run.status);
    } else {
        let details = join_non_empty([route, attempt], ", ");
        let _ = writeln!(output, "{name}: started ({details})");
    }
}
