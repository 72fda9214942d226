//! The handlers that stream server-sent events.

use std::time::Duration;

use axum::extract::{Path, State};
use axum::http::HeaderMap;
use axum::response::IntoResponse;
use axum::response::sse::{Event, Sse};
use depute_actors::{Cursor, Error, Handle, RunId, Update, Watcher};
use futures::stream::unfold;
use serde::Serialize;
use tokio::sync::watch;
use tokio::time::{Instant, Interval, interval_at};

use super::extractors::QueryParams;
use crate::daemon::operations::target::Target;
use crate::daemon::state::Daemon;
use crate::protocol::{CLOSED_EVENT, ErrorResponse, UpdatesQuery};

/// The changes of a busy session are batched for this interval, so that a short run is sent once
/// instead of once for each step.
const UPDATE_INTERVAL: Duration = Duration::from_millis(25);
/// The number of initial updates that are sent without delay, so that batching does not delay the
/// end of a short session.
const UPDATE_BURST_SIZE: u32 = 40;
/// The minimum interval between two events of `GET /api/changes`.
const CHANGE_INTERVAL: Duration = Duration::from_millis(250);

/// Handles `GET /api/sessions/{id}/updates`.
pub async fn stream_updates(
    State(daemon): State<Daemon>,
    Path(id): Path<String>,
    QueryParams(query): QueryParams<UpdatesQuery>,
    headers: HeaderMap,
) -> Result<impl IntoResponse, ErrorResponse> {
    let target = Target::resolve_id(&daemon.handle, &id).await?;

    // A reconnecting browser sends the cursor of the last update that it received.
    let start_cursor = headers
        .get("last-event-id")
        .and_then(|value| value.to_str().ok()?.parse().ok())
        .unwrap_or(query.after);
    let end_cursor = if query.follow {
        None
    } else {
        Some(daemon.handle.get_summary(target.session_id).await?.cursor)
    };

    let stream = UpdateStream {
        watcher: daemon.handle.subscribe(target.session_id, start_cursor),
        daemon,
        run_id: target.run_id,
        includes_events: query.events,
        end_cursor,
        throttle: create_update_throttle(),
        is_finished: false,
    };

    Ok(Sse::new(unfold(stream, |mut stream| async move {
        let event = stream.read_event().await?;
        Some((Ok::<_, !>(event), stream))
    })))
}

/// Creates an interval whose first [`UPDATE_BURST_SIZE`] ticks are already due.
fn create_update_throttle() -> Interval {
    let now = Instant::now();
    let start = now
        .checked_sub(UPDATE_INTERVAL * UPDATE_BURST_SIZE)
        .unwrap_or(now);
    interval_at(start, UPDATE_INTERVAL)
}

struct UpdateStream {
    daemon: Daemon,
    watcher: Watcher,
    /// If set, updates are restricted to this run.
    run_id: Option<RunId>,
    includes_events: bool,
    /// If set, the stream is not throttled, and ends at this cursor.
    end_cursor: Option<Cursor>,
    throttle: Interval,
    is_finished: bool,
}

impl UpdateStream {
    /// Waits for the next event. Returns `None` at the end of the stream.
    async fn read_event(&mut self) -> Option<Event> {
        if self.is_finished {
            return None;
        }
        if self.end_cursor.is_none() {
            self.throttle.tick().await;
        }

        let mut result = self.watcher.next().await;

        // A shutdown also makes the session idle. The client must receive the shutdown error, or
        // it would treat the session as finished.
        if self.daemon.shutdown_requested.is_cancelled() {
            result = Err(self.daemon.handle.closed().await);
        }

        match result {
            Ok(mut update) => {
                self.filter_update(&mut update);
                self.is_finished = self.end_cursor.is_some_and(|end| update.cursor >= end);
                Some(build_json_event(&update).id(update.cursor.to_string()))
            }
            Err(error) => {
                self.is_finished = true;
                Some(build_closed_event(error))
            }
        }
    }

    fn filter_update(&self, update: &mut Update) {
        let is_selected =
            |run_id: RunId| self.run_id.is_none_or(|selected_id| selected_id == run_id);

        update
            .events
            .retain(|event| self.includes_events && is_selected(event.logical_run_id));
        update.runs.retain(|run| is_selected(run.logical_run_id));
    }
}

/// Handles `GET /api/changes`. Sends an empty event immediately, and again after each commit.
pub async fn stream_changes(State(daemon): State<Daemon>) -> impl IntoResponse {
    let mut changes = daemon.handle.watch_commits();
    changes.mark_changed();

    let stream = ChangeStream {
        handle: daemon.handle,
        changes,
        next_event_at: Instant::now(),
        is_finished: false,
    };

    Sse::new(unfold(stream, |mut stream| async move {
        let event = stream.read_event().await?;
        Some((Ok::<_, !>(event), stream))
    }))
}

struct ChangeStream {
    handle: Handle,
    changes: watch::Receiver<()>,
    /// The earliest time of the next event.
    next_event_at: Instant,
    is_finished: bool,
}

impl ChangeStream {
    /// Waits for the next event. Returns `None` at the end of the stream.
    async fn read_event(&mut self) -> Option<Event> {
        if self.is_finished {
            return None;
        }

        tokio::time::sleep_until(self.next_event_at).await;

        tokio::select! {
            Ok(()) = self.changes.changed() => {
                self.next_event_at = Instant::now() + CHANGE_INTERVAL;
                Some(Event::default().data("{}"))
            }
            error = self.handle.closed() => {
                self.is_finished = true;
                Some(build_closed_event(error))
            }
        }
    }
}

fn build_closed_event(error: Error) -> Event {
    build_json_event(&ErrorResponse { error }).event(CLOSED_EVENT)
}

fn build_json_event(value: &impl Serialize) -> Event {
    let json = serde_json::to_string(value).expect("views have only string keys");
    Event::default().data(json)
}
