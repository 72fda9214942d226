//! `depute ui`: prints the URL of the live page, and opens it in a browser.

use std::fmt::Write;
use std::io::IsTerminal;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use depute_actors::{Depth, Result};

use crate::arguments::{GlobalArgs, UiArgs};
use crate::client::Client;
use crate::exit::Exit;
use crate::protocol::{OpenPageRequest, OpenPageResponse, is_run_id};
use crate::terminal::output::{print_notice, print_output};

const OPEN_COMMAND: &str = if cfg!(target_os = "macos") {
    "open"
} else {
    "xdg-open"
};

/// Runs `depute ui`.
pub async fn open_page(global: &GlobalArgs, args: UiArgs) -> Result<Exit> {
    let context = global.load_context()?;
    let client = Client::connect_for_work().await?;
    let url_suffix = match &args.id {
        Some(id) => build_url_suffix(&client, id).await?,
        None => String::new(),
    };

    let should_open_browser =
        !args.no_open && !global.json && has_desktop() && std::io::stdout().is_terminal();
    let request = OpenPageRequest {
        context,
        with_ticket: should_open_browser,
    };
    let mut response: OpenPageResponse = client.post_json(&["page"], &request).await?;

    if let Some(ticket_url) = response.ticket_url.take()
        && let Err(error) = spawn_browser(&(ticket_url + &url_suffix))
    {
        print_notice(&format!(
            "Cannot start a browser with `{OPEN_COMMAND}`: {error}. Open the URL manually."
        ));
    }

    response.url += &url_suffix;
    print_output(global, &response, |response| format!("{}\n", response.url))?;
    Ok(Exit::Success)
}

/// Returns the parameters of the URL fragment that select the session or run `id`.
async fn build_url_suffix(client: &Client, id: &str) -> Result<String> {
    let view = client.get_view(id, Depth::Brief).await?;
    let mut suffix = format!("&session={}", view.session_id);

    if is_run_id(id)
        && let Some(run) = view.runs.first()
    {
        let _ = write!(suffix, "&run={}", run.logical_run_id);
    }

    Ok(suffix)
}

fn has_desktop() -> bool {
    cfg!(target_os = "macos")
        || std::env::var_os("DISPLAY").is_some()
        || std::env::var_os("WAYLAND_DISPLAY").is_some()
}

fn spawn_browser(url: &str) -> std::io::Result<()> {
    Command::new(OPEN_COMMAND)
        .arg(url)
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .process_group(0)
        .spawn()?;

    Ok(())
}
