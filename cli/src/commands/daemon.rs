//! `depute daemon start`, `stop` and `status`.

use depute_actors::Result;
use serde_json::json;

use crate::arguments::{DaemonCommand, GlobalArgs};
use crate::client::Client;
use crate::exit::Exit;
use crate::home::Home;
use crate::protocol::{DaemonInfo, StopRequest};
use crate::terminal::escape::escape_control_chars;
use crate::terminal::format::format_count;
use crate::terminal::output::print_output;

/// Runs `depute daemon`. `main` handles [`DaemonCommand::Serve`], which needs its own runtime.
pub async fn run_daemon_command(global: &GlobalArgs, command: DaemonCommand) -> Result<Exit> {
    let home = Home::from_environment()?;
    let client = match command {
        DaemonCommand::Start => Some(Client::connect_for_work().await?),
        _ => Client::connect_if_running(&home).await?,
    };

    match (command, client) {
        (_, None) => print_status(global, &home, None, "Not running.")?,
        (DaemonCommand::Stop, Some(client)) => {
            let info = client.stop_daemon(StopRequest::default()).await?;
            print_status(global, &home, None, &describe_stopped_daemon(&info))?;
        }
        (_, Some(client)) => {
            let info = &client.daemon_info;
            print_status(
                global,
                &home,
                Some(info),
                &describe_running_daemon(info, &home),
            )?;
        }
    }

    Ok(Exit::Success)
}

fn describe_stopped_daemon(info: &DaemonInfo) -> String {
    if info.live_sessions == 0 {
        return "Stopped.".to_owned();
    }

    let sessions = format_count(info.live_sessions, "active session");
    format!("Stopped, with {sessions}. Continue with `depute resume`.")
}

fn describe_running_daemon(info: &DaemonInfo, home: &Home) -> String {
    format!(
        "Running: depute {}, process {}, {}.\nLog: {}",
        info.version,
        info.pid,
        format_count(info.live_sessions, "active session"),
        home.get_log_path().display()
    )
}

/// Prints `info` as JSON, or `message` as text. `info` is `None` if no daemon is running.
fn print_status(
    global: &GlobalArgs,
    home: &Home,
    info: Option<&DaemonInfo>,
    message: &str,
) -> Result<()> {
    let status = json!({
        "running": info.is_some(),
        "pid": info.map(|info| info.pid),
        "version": info.map(|info| &info.version),
        "live_sessions": info.map(|info| info.live_sessions),
        "home": home.path().to_string_lossy(),
    });

    print_output(global, &status, |_| escape_control_chars(message) + "\n")
}
