//! Builds a prompt from the arguments and standard input.

use std::io::{IsTerminal, Read};
use std::time::Duration;

use depute_actors::{Code, Error, MAX_PROMPT_BYTES, Result};
use depute_adapters::normalize_text;
use tokio::time::timeout;

use crate::error::wrap_error;
use crate::terminal::output::print_notice;

/// If standard input is still open after this delay, `read_stdin` prints a notice.
const NOTICE_DELAY: Duration = Duration::from_secs(2);

/// Joins `arguments` with spaces, and appends standard input unless it is a terminal.
pub async fn read_prompt(arguments: &[String]) -> Result<String> {
    let mut parts = vec![arguments.join(" ")];
    if !std::io::stdin().is_terminal() {
        parts.push(decode_input(read_stdin().await?)?);
    }

    parts.retain(|part| !part.trim().is_empty());
    if parts.is_empty() {
        let message = "There is no prompt. Pass the prompt as an argument or on standard input.";
        return Err(Error::new(Code::InvalidSubagentSpec, message));
    }

    Ok(parts.join("\n\n"))
}

/// Reads standard input until EOF, or until the size exceeds [`MAX_PROMPT_BYTES`].
async fn read_stdin() -> Result<Vec<u8>> {
    let mut read_task = tokio::task::spawn_blocking(|| {
        let mut bytes = Vec::new();
        let mut limited_stdin = std::io::stdin().take(MAX_PROMPT_BYTES as u64 + 1);
        limited_stdin.read_to_end(&mut bytes).map(|_| bytes)
    });

    let join_result = match timeout(NOTICE_DELAY, &mut read_task).await {
        Ok(join_result) => join_result,
        Err(_) => {
            print_notice(
                "Waiting for standard input to end, because it is appended to the prompt. \
                 To skip standard input, add </dev/null.",
            );
            read_task.await
        }
    };

    join_result
        .unwrap_or_else(|error| Err(error.into()))
        .map_err(wrap_error("Cannot read standard input"))
}

/// Checks the size and the encoding of `bytes`, and normalizes the line endings.
fn decode_input(bytes: Vec<u8>) -> Result<String> {
    if bytes.len() > MAX_PROMPT_BYTES {
        let message = format!(
            "Standard input exceeds the limit of {} MiB. Refer to a file in the prompt instead.",
            MAX_PROMPT_BYTES >> 20
        );
        return Err(Error::new(Code::InvalidSubagentSpec, message));
    }

    match String::from_utf8(bytes) {
        Ok(text) if !text.contains('\0') => Ok(normalize_text(&text)),
        _ => {
            let message = "Standard input is not UTF-8 text. Convert it to UTF-8.";
            Err(Error::new(Code::InvalidSubagentSpec, message))
        }
    }
}
