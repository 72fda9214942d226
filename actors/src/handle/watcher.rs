//! Cursor-based subscription to a session's events.

use std::sync::Arc;

use futures::{Stream, TryStreamExt, stream};
use parking_lot::Mutex;
use tokio::sync::watch;

use super::views::convert_to_events;
use crate::actors::engine::Engine;
use crate::actors::replay::RECORDS_PER_READ;
use crate::actors::retention::RetentionGuard;
use crate::actors::tracker::RunTracker;
use crate::domain::{Cursor, Depth, Event, Result, RunView, SessionId, Status, Update};
use crate::ports::{LogPage, Projection, Store};

/// Reads a session's stored events in order, and waits for a commit at the end of the log. A slow
/// watcher applies no backpressure, and misses only events that the store no longer retains.
pub struct Watcher {
    engine: Arc<Engine>,
    session_id: SessionId,
    cursor: Cursor,
    commit_receiver: watch::Receiver<()>,
    is_first_read: bool,
    tracker: Arc<Mutex<RunTracker>>,
    _retention_guard: RetentionGuard,
}

impl Watcher {
    pub(super) fn new(engine: Arc<Engine>, session_id: SessionId, cursor: Cursor) -> Self {
        Self {
            commit_receiver: engine.notifier.subscribe(session_id),
            _retention_guard: engine.retention.retain_session(session_id),
            engine,
            session_id,
            cursor,
            is_first_read: true,
            tracker: Arc::default(),
        }
    }

    /// Returns the changes since the previous call. The first call returns immediately, and later
    /// calls wait for a change. This method is cancel safe.
    pub async fn next(&mut self) -> Result<Update> {
        let Some(page) = self.wait_for_page().await? else {
            return Ok(self.consume_page(None));
        };
        let (page, runs) = self.track_changes(page).await?;
        Ok(Update {
            runs,
            ..self.consume_page(Some(page))
        })
    }

    /// Converts the watcher into a stream of events, which ends when every run has ended.
    pub fn into_event_stream(self) -> impl Stream<Item = Result<Event>> + Send {
        let pages = stream::try_unfold(Some(self), async |watcher| {
            let Some(mut watcher) = watcher else {
                return Result::Ok(None);
            };
            let page = watcher.wait_for_page().await?;
            let update = watcher.consume_page(page);

            let events = stream::iter(update.events.into_iter().map(Ok));
            let next_state = if update.idle { None } else { Some(watcher) };
            Ok(Some((events, next_state)))
        });
        pages.try_flatten()
    }

    /// Reads the page after `self.cursor`, or `None` if the session is not stored. Except on the
    /// first read, waits until the log has advanced.
    async fn wait_for_page(&mut self) -> Result<Option<LogPage>> {
        let session_id = self.session_id;
        let cursor = self.cursor;

        loop {
            self.commit_receiver.mark_unchanged();
            let page = self
                .engine
                .read_store(move |store| {
                    store.read_log(session_id, cursor, RECORDS_PER_READ, Projection::Status)
                })
                .await?;
            if self.is_first_read || page.as_ref().is_some_and(|page| page.cursor > cursor) {
                return Ok(page);
            }

            tokio::select! {
                biased;
                _ = self.commit_receiver.changed() => {}
                error = self.engine.notifier.wait_for_failure() => return Err(error),
            }
        }
    }

    /// Returns `page` with the views of the runs that it changed.
    async fn track_changes(&self, page: LogPage) -> Result<(LogPage, Vec<RunView>)> {
        let tracker = self.tracker.clone();
        let apply_page = move |store: &dyn Store| {
            let mut views = Vec::new();
            tracker
                .lock()
                .apply_page(store, &page, |run| views.push(run.to_view(Depth::Brief)))?;
            Ok((page, views))
        };
        self.engine.read_store(apply_page).await
    }

    /// Advances the cursor past `page`, and returns the update without `runs`. For cancel safety,
    /// no `await` may follow this call.
    fn consume_page(&mut self, page: Option<LogPage>) -> Update {
        self.is_first_read = false;
        let Some(page) = page else {
            return Update {
                cursor: self.cursor,
                ..Update::default()
            };
        };

        self.cursor = page.cursor;
        Update {
            cursor: page.cursor,
            events: convert_to_events(page.records),
            runs: Vec::new(),
            idle: page.cursor == page.summary.cursor && page.summary.status != Status::Running,
        }
    }
}
