//! Writing to standard output and standard error.

use std::io::{ErrorKind, IsTerminal};
use std::os::fd::AsFd;

use depute_actors::{Error, Result};
use rustix::fs::FileType;
use serde::Serialize;

use super::escape::{escape_control_chars, escape_json};
use super::interrupt::OutputStream;
use crate::arguments::GlobalArgs;
use crate::error::wrap_error;
use crate::protocol::ErrorResponse;

static STDOUT: OutputStream = OutputStream::new();
static STDERR: OutputStream = OutputStream::new();

/// True if SIGINT ended a blocked write, so that some output is missing.
pub fn is_output_abandoned() -> bool {
    STDOUT.is_abandoned() || STDERR.is_abandoned()
}

/// True if standard output is a regular file, which cannot pass control characters to a terminal.
pub fn is_stdout_regular_file() -> bool {
    rustix::fs::fstat(std::io::stdout())
        .is_ok_and(|status| FileType::from_raw_mode(status.st_mode).is_file())
}

/// Writes `text` to standard output. Returns false if the reader has closed the pipe.
pub fn write_stdout(text: &str) -> Result<bool> {
    write_stdout_bytes(text.as_bytes())
}

/// Like [`write_stdout`], for output that need not be UTF-8.
pub fn write_stdout_bytes(bytes: &[u8]) -> Result<bool> {
    match STDOUT.write_all(std::io::stdout().as_fd(), bytes) {
        Ok(()) => Ok(true),
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(false),
        Err(error) => Err(wrap_error("Cannot write to standard output")(error)),
    }
}

/// Writes `text` to standard error. A write error is ignored, so that it cannot abort a command.
pub fn write_stderr(text: &str) {
    let _ = STDERR.write_all(std::io::stderr().as_fd(), text.as_bytes());
}

/// Writes `line` and a newline to standard error.
pub fn print_notice(line: &str) {
    write_stderr(&format!("{line}\n"));
}

/// Prints `value` as JSON: indented if standard output is a terminal, otherwise on one line.
pub fn print_json(value: &impl Serialize) -> Result<()> {
    if std::io::stdout().is_terminal() {
        write_json(serde_json::to_string_pretty(value))?;
    } else {
        print_json_line(value)?;
    }

    Ok(())
}

/// Prints `value` as one line of JSON. Returns false if the reader has closed the pipe.
pub fn print_json_line(value: &impl Serialize) -> Result<bool> {
    write_json(serde_json::to_string(value))
}

fn write_json(serialized: serde_json::Result<String>) -> Result<bool> {
    let json = serialized.map_err(wrap_error("Cannot serialize the output"))?;
    write_stdout(&escape_json(&(json + "\n")))
}

/// Prints `value` as JSON if `--json` is set, otherwise as the text that `format_text` returns.
/// The returned text must already be escaped.
pub fn print_output<T: Serialize>(
    global: &GlobalArgs,
    value: &T,
    format_text: impl FnOnce(&T) -> String,
) -> Result<()> {
    if global.json {
        return print_json(value);
    }

    write_stdout(&format_text(value))?;
    Ok(())
}

/// Prints `error` as JSON on standard output if `as_json` is true. Otherwise, or if that write
/// fails, prints `error` as text on standard error.
pub fn print_error(as_json: bool, error: &Error) {
    if as_json && print_json(&ErrorResponse::from(error.clone())).is_ok() {
        return;
    }

    let separator = if error.message.contains('\n') {
        '\n'
    } else {
        ' '
    };
    let message = escape_control_chars(&error.message);
    print_notice(&format!("error: {}:{separator}{message}", error.code));
}
