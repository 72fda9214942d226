//! `depute ls`, `show`, `events` and `export`.

use std::pin::pin;

use depute_actors::{Code, Depth, Error, Result, SessionSummary, SessionView};
use futures::{StreamExt, TryStreamExt};
use serde_json::json;
use tokio_util::codec::{FramedRead, LinesCodec};
use tokio_util::io::StreamReader;

use crate::arguments::{EventsArgs, GlobalArgs, ListArgs};
use crate::client::Client;
use crate::exit::Exit;
use crate::home::Home;
use crate::protocol::{SessionFilter, SessionList, UpdatesQuery, is_run_id};
use crate::terminal::escape::escape_json;
use crate::terminal::format::{
    format_cost, format_status_counts, format_table, format_timestamp, format_tokens,
    join_non_empty,
};
use crate::terminal::output::{
    print_error, print_json, print_json_line, print_notice, print_output, write_stdout,
};
use crate::terminal::report::{MAX_DETAILED_RUNS, format_event, format_session, iter_all_runs};

/// Runs `depute ls`.
pub async fn list_sessions(global: &GlobalArgs, args: ListArgs) -> Result<Exit> {
    let filter = SessionFilter {
        before: args.before,
        limit: Some(args.limit),
        status: args.status,
        name: args.name,
        workspace: None,
    };
    let client = Client::connect_default().await?;
    let list: SessionList = client.get_json(&["sessions"], &filter).await?;

    print_output(global, &list, format_session_list)?;

    if !global.json
        && list.sessions.len() == args.limit
        && let Some(oldest_session) = list.sessions.last()
    {
        let id = oldest_session.session_id.to_short_string();
        print_notice(&format!("To list older sessions, add --before {id}"));
    }

    Ok(Exit::Success)
}

fn format_session_list(list: &SessionList) -> String {
    if list.sessions.is_empty() {
        return "No sessions.\n".to_owned();
    }

    let header = ["SESSION", "STARTED", "STATUS", "RUNS", "USAGE", "NAME"];
    format_table(header, list.sessions.iter().map(format_session_row))
}

fn format_session_row(session: &SessionSummary) -> [String; 6] {
    let mut status = session.status.to_string();
    if session.pending_requests > 0 {
        status += ", needs approval";
    }

    let run_counts = if session.counts.len() == 1 {
        session.counts.values().sum::<u32>().to_string()
    } else {
        format_status_counts(&session.counts)
    };
    let usage = [format_tokens(&session.usage), format_cost(&session.usage)];

    [
        session.session_id.to_short_string(),
        format_timestamp(session.created_at, "%F %R"),
        status,
        run_counts,
        join_non_empty(usage, ", "),
        session.name.clone().unwrap_or_default(),
    ]
}

/// Runs `depute show`.
pub async fn show_target(global: &GlobalArgs, id: &str) -> Result<Exit> {
    let client = Client::connect_default().await?;
    let view = load_shown_view(global, &client, id).await?;

    let short_id = match view.runs.first() {
        Some(run) if is_run_id(id) => run.logical_run_id.to_short_string(),
        _ => view.session_id.to_short_string(),
    };

    print_output(global, &view, |view| format_session(view, &short_id))?;
    Ok(Exit::Success)
}

/// Loads the view of `id`. The table of a large session needs only previews of the results.
async fn load_shown_view(global: &GlobalArgs, client: &Client, id: &str) -> Result<SessionView> {
    if !global.json && !is_run_id(id) {
        let view = client.get_view(id, Depth::Preview).await?;
        if iter_all_runs(&view).count() > MAX_DETAILED_RUNS {
            return Ok(view);
        }
    }
    client.get_view(id, Depth::Attempts).await
}

/// Runs `depute events`. `--json` prints one document, or with `--follow` one line for each event.
pub async fn print_events(global: &GlobalArgs, args: EventsArgs) -> Result<Exit> {
    let client = Client::connect_default().await?;
    let query = UpdatesQuery {
        after: args.after,
        events: true,
        follow: args.follow,
    };
    let mut updates = pin!(client.stream_updates(&args.id, query).await?);

    let prints_one_document = global.json && !args.follow;
    let mut buffered_events = Vec::new();
    let mut last_cursor = None;

    while let Some(result) = updates.next().await {
        let update = match result {
            Ok(update) => update,
            Err(error) if last_cursor.is_none() => return Err(error),
            Err(error) => {
                print_error(global.json, &error);
                return Ok(Exit::Incomplete);
            }
        };
        last_cursor = Some(update.cursor);

        if prints_one_document {
            buffered_events.extend(update.events);
        } else {
            for event in &update.events {
                let is_stdout_open = if global.json {
                    print_json_line(event)?
                } else {
                    write_stdout(&format_event(event))?
                };
                if !is_stdout_open {
                    return Ok(Exit::Success);
                }
            }
        }

        if update.idle {
            break;
        }
    }

    if prints_one_document {
        let cursor = last_cursor.unwrap_or(args.after);
        print_json(&json!({ "events": buffered_events, "cursor": cursor }))?;
    }

    Ok(Exit::Success)
}

/// Runs `depute export`.
pub async fn export_store() -> Result<Exit> {
    let home = Home::from_environment()?;
    let client = Client::connect(&home).await?;

    let chunks = client
        .stream_body(&["export"])
        .await?
        .map_err(std::io::Error::other);
    let mut lines = pin!(FramedRead::new(
        StreamReader::new(chunks),
        LinesCodec::new()
    ));

    let to_truncation_error = |_| {
        let log_path = home.get_log_path();
        let message = format!(
            "The export is truncated. The cause is in {}.",
            log_path.display()
        );
        Error::new(Code::PersistenceUnavailable, message)
    };

    while let Some(line) = lines.try_next().await.map_err(to_truncation_error)? {
        let is_stdout_open = write_stdout(&escape_json(&(line + "\n")))?;
        if !is_stdout_open {
            break;
        }
    }

    Ok(Exit::Success)
}
