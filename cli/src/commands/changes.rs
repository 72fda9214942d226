//! `depute diff` and `depute apply`.

use std::io::IsTerminal;

use console::Style;
use depute_actors::{DiffFormat, Result};
use serde_json::json;

use crate::arguments::{ApplyArgs, DiffArgs, GlobalArgs};
use crate::client::Client;
use crate::exit::Exit;
use crate::protocol::{ApplyRequest, ApplyResponse, DiffRequest};
use crate::terminal::escape::{escape_control_chars, escape_line};
use crate::terminal::format::format_count;
use crate::terminal::output::{print_json, print_notice, print_output, write_stdout_bytes};

/// Runs `depute diff`.
pub async fn show_diff(global: &GlobalArgs, args: DiffArgs) -> Result<Exit> {
    let format = match (args.stat, args.binary) {
        (true, _) => DiffFormat::Stat,
        (_, true) => DiffFormat::Binary,
        _ => DiffFormat::Patch,
    };
    let request = DiffRequest {
        context: global.load_context()?,
        format,
    };
    let client = Client::connect_default().await?;
    let diff = client.post_for_bytes(&["diff", &args.id], &request).await?;

    if global.json {
        print_json(&json!({ "diff": String::from_utf8_lossy(&diff) }))?;
    } else if diff.is_empty() {
        print_notice("The work changes no file.");
    } else {
        print_diff(&diff)?;
    }
    Ok(Exit::Success)
}

/// Prints `diff` escaped and colored on a terminal. Other readers, such as `git apply`, get the
/// exact bytes.
pub fn print_diff(diff: &[u8]) -> Result<()> {
    if !std::io::stdout().is_terminal() {
        write_stdout_bytes(diff)?;
        return Ok(());
    }

    let mut output = String::new();
    for line in escape_control_chars(&String::from_utf8_lossy(diff)).lines() {
        output += &format!("{}\n", select_line_style(line).apply_to(line));
    }
    write_stdout_bytes(output.as_bytes())?;
    Ok(())
}

fn select_line_style(line: &str) -> Style {
    match line.as_bytes() {
        [b'+', b'+', b'+', b' ', ..] | [b'-', b'-', b'-', b' ', ..] => Style::new().bold(),
        [b'+', ..] => Style::new().green(),
        [b'-', ..] => Style::new().red(),
        [b'@', ..] => Style::new().cyan(),
        _ if line.starts_with("diff ") => Style::new().bold(),
        _ => Style::new(),
    }
}

/// Runs `depute apply`.
pub async fn apply_work(global: &GlobalArgs, args: ApplyArgs) -> Result<Exit> {
    let request = ApplyRequest {
        context: global.load_context()?,
        force: args.force,
    };
    let client = Client::connect_for_work().await?;
    let response: ApplyResponse = client.post_json(&["apply", &args.id], &request).await?;

    print_output(global, &response, |response| {
        let lines = response.files.iter();
        lines
            .map(|path| format!("{}\n", escape_line(path)))
            .collect()
    })?;

    // The paths are relative to the repository's root, which can be above the workspace.
    let mut ancestors = response.workspace.ancestors();
    let root = ancestors.find(|directory| directory.join(".git").exists());
    let root = root.unwrap_or(&response.workspace).display().to_string();
    let root = escape_line(&root);
    print_notice(&match response.files.len() {
        0 => format!("{root} already has this work. No file was modified."),
        file_count => format!(
            "Changed {} in {root}. Nothing was staged or committed.",
            format_count(file_count, "file")
        ),
    });
    Ok(Exit::Success)
}
