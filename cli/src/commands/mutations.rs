//! `depute cancel`, `approve`, `deny` and `prune`.

use std::time::Duration;

use depute_actors::{Pruned, Result, SessionView};
use depute_adapters::config::ProcessAttributes;

use crate::arguments::GlobalArgs;
use crate::client::Client;
use crate::exit::Exit;
use crate::protocol::{ActionRequest, PruneRequest};
use crate::terminal::format::{format_count, format_run_counts, format_run_name};
use crate::terminal::output::print_output;
use crate::terminal::prompt::format_request_heading;
use crate::terminal::report::iter_all_runs;

const BYTES_PER_MIB: f64 = 1024.0 * 1024.0;

/// Runs `depute cancel`.
pub async fn cancel_target(global: &GlobalArgs, id: &str) -> Result<Exit> {
    // Cancellation needs no configuration, so a load error falls back to the default context.
    let request = ActionRequest {
        context: Some(global.load_context().unwrap_or_default()),
    };
    let client = Client::connect_default().await?;
    let view: SessionView = client.post_json(&["cancel", id], &request).await?;

    print_output(global, &view, |view| match (&view.parent, &view.runs[..]) {
        (None, [run]) => format!("{}: {}\n", format_run_name(run), run.status),
        _ => format!("{}\n", format_run_counts(iter_all_runs(view))),
    })?;
    Ok(Exit::Success)
}

/// Runs `depute approve` if `approved` is true, and `depute deny` otherwise.
pub async fn decide_request(global: &GlobalArgs, id: &str, approved: bool) -> Result<Exit> {
    let client = Client::connect_for_work().await?;
    let context = global.load_context()?;
    let response = client.send_decision(id, approved, Some(context)).await?;

    print_output(global, &response, |response| {
        let decision = if approved { "Approved" } else { "Denied" };
        format!(
            "{decision}: {}\n",
            format_request_heading(&response.request)
        )
    })?;
    Ok(Exit::Success)
}

/// Runs `depute prune`.
pub async fn prune_sessions(global: &GlobalArgs, older_than: Duration) -> Result<Exit> {
    let age_ms = older_than.as_millis().try_into().unwrap_or(u64::MAX);
    let request = PruneRequest {
        before: depute_actors::get_unix_millis().saturating_sub(age_ms),
        process: Some(ProcessAttributes::current()),
    };

    let client = Client::connect_default().await?;
    let pruned: Pruned = client.post_json(&["prune"], &request).await?;

    print_output(global, &pruned, |pruned| {
        format_prune_result(pruned, older_than)
    })?;
    Ok(Exit::Success)
}

fn format_prune_result(pruned: &Pruned, older_than: Duration) -> String {
    if pruned.sessions == 0 {
        let age = humantime::format_duration(older_than);
        return format!("No ended session is older than {age}.\n");
    }

    let sessions = format_count(pruned.sessions, "session");
    let runs = format_count(pruned.runs, "run");
    let mib_before = pruned.bytes_before as f64 / BYTES_PER_MIB;
    let mib_after = pruned.bytes_after as f64 / BYTES_PER_MIB;

    format!(
        "Removed {sessions} with {runs}. \
         Store size: {mib_before:.1} MiB before, {mib_after:.1} MiB after.\n"
    )
}
