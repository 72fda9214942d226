//! Approval requests: their text, and the interactive yes/no prompt.

use std::fs::File;
use std::io::{BufRead, BufReader, IsTerminal};

use console::Style;
use depute_actors::Request;
use rustix::termios::{QueueSelector, tcflush};
use tokio::task::JoinHandle;

use super::escape::escape_line;
use super::format::indent_lines;
use super::output::write_stderr;

const PROMPT_TEXT: &str = "Approve? [y/n] ";

/// Reads approval decisions from `/dev/tty`. Standard input is not used, because it may be a pipe
/// that supplied the task's prompt.
pub struct ApprovalPrompt {
    tty: File,
    /// A blocking read cannot be cancelled, so a read that outlives its request is reused for the
    /// next request.
    pending_read: Option<JoinHandle<Option<String>>>,
}

impl ApprovalPrompt {
    /// Returns `None` if there is no controlling terminal, or standard error is not a terminal.
    pub fn open() -> Option<Self> {
        if !std::io::stderr().is_terminal() {
            return None;
        }

        let tty = File::open("/dev/tty").ok()?;
        Some(Self {
            tty,
            pending_read: None,
        })
    }

    /// Prints `request` and the prompt. Discards earlier input, which must not approve `request`.
    pub fn show_request(&mut self, request: &Request) {
        let _ = tcflush(&self.tty, QueueSelector::IFlush);
        self.pending_read.take_if(|read| read.is_finished());

        let heading = Style::new()
            .bold()
            .for_stderr()
            .apply_to(format_request_heading(request));
        let detail = format_request_detail(request, "  | ");
        write_stderr(&format!("{heading}\n{detail}{PROMPT_TEXT}"));
    }

    /// Returns true for yes, false for no, and `None` at end of input. The future is cancel-safe.
    pub async fn read_decision(&mut self) -> Option<bool> {
        loop {
            if self.pending_read.is_none() {
                let tty = self.tty.try_clone().ok()?;
                let read_line = || BufReader::new(tty).lines().next()?.ok();
                self.pending_read = Some(tokio::task::spawn_blocking(read_line));
            }

            let join_result = self.pending_read.as_mut()?.await;
            self.pending_read = None;

            let line = join_result.ok().flatten()?;
            match line.trim().to_lowercase().as_str() {
                "y" | "yes" => return Some(true),
                "n" | "no" => return Some(false),
                _ => write_stderr(PROMPT_TEXT),
            }
        }
    }
}

/// Formats the agent name, the tool and the summary of `request` as one escaped line.
pub fn format_request_heading(request: &Request) -> String {
    let Request {
        agent_name,
        summary,
        ..
    } = request;
    let heading = match &request.tool {
        Some(tool) => format!("{agent_name} asks to use {tool}: {summary}"),
        None => format!("{agent_name} needs approval to start: {summary}"),
    };

    escape_line(&heading).into_owned()
}

/// Formats the full command, diff or question of `request`, with `prefix` before each line.
/// Returns an empty string if the detail equals the summary.
pub fn format_request_detail(request: &Request, prefix: &str) -> String {
    if request.detail.trim() == request.summary {
        return String::new();
    }

    indent_lines(&request.detail, prefix)
}

/// Formats `request` with the commands that approve and deny it, with `indent` before each line.
pub fn format_pending_request(request: &Request, indent: &str) -> String {
    let id = request.id.to_short_string();
    let heading = format_request_heading(request);
    let detail = format_request_detail(request, &format!("{indent}  | "));

    format!(
        "{indent}{heading}\n{detail}\
         {indent}  Respond with `depute approve {id}` or `depute deny {id}`.\n"
    )
}
