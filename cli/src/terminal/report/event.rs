//! The output of `depute events`.

use depute_actors::text::truncate_to_line;
use depute_actors::{Event, EventKind};

use crate::terminal::escape::escape_line;
use crate::terminal::format::format_timestamp;

const MAX_PARTIAL_RESULT_BYTES: usize = 80;

/// Formats `event` as one line: the cursor, the time, the attempt id and a description.
pub fn format_event(event: &Event) -> String {
    let time = format_timestamp(event.at, "%T%.3f");
    let description = describe_event_kind(&event.kind);

    format!(
        "{:>5}  {time}  {}.{}  {}\n",
        event.cursor,
        event.logical_run_id.to_short_string(),
        event.attempt_number,
        escape_line(&description)
    )
}

fn describe_event_kind(kind: &EventKind) -> String {
    match kind {
        EventKind::Started => "started".to_owned(),
        EventKind::Activity { text } => format!("activity  {text}"),
        EventKind::ToolStarted { tool, summary } => format!("tool_started  {tool} {summary}"),
        EventKind::ToolCompleted { tool, is_error } => {
            let suffix = if *is_error { ", with an error" } else { "" };
            format!("tool_completed  {tool}{suffix}")
        }
        EventKind::PermissionRequested(request) => {
            let id = request.id.to_short_string();
            format!("permission_requested  {id} {}", request.summary)
        }
        EventKind::PermissionResolved {
            request_id,
            approved,
        } => {
            let decision = if *approved { "approved" } else { "denied" };
            format!(
                "permission_resolved  {} {decision}",
                request_id.to_short_string()
            )
        }
        EventKind::PartialResult { text } => {
            let preview = truncate_to_line(text, MAX_PARTIAL_RESULT_BYTES);
            format!("partial_result  {preview}")
        }
        EventKind::RouteWarning { message } => format!("route_warning  {message}"),
        EventKind::Settling => "settling".to_owned(),
        EventKind::Terminal { status, error } => match error {
            Some(error) => format!("terminal  {status}, {error}"),
            None => format!("terminal  {status}"),
        },
    }
}
