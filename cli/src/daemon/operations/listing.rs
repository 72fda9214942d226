//! Lists stored sessions.

use std::path::Path;

use depute_actors::{Code, Handle, Result, SessionSummary};

use crate::protocol::{SessionFilter, SessionList};

const DEFAULT_LIMIT: usize = 50;
/// The maximum number of session summaries in one read from the store.
const MAX_BATCH_SIZE: usize = 1024;

/// Returns up to `filter.limit` sessions that match `filter`, newest first.
pub async fn list_sessions(handle: &Handle, filter: SessionFilter) -> Result<SessionList> {
    let limit = filter.limit.unwrap_or(DEFAULT_LIMIT);
    let name_substring = filter.name.map(|name| name.to_lowercase());
    let matches_filter = |summary: &SessionSummary| {
        filter.status.is_none_or(|status| status == summary.status)
            && name_substring
                .as_ref()
                .is_none_or(|substring| matches_name(summary, substring))
    };

    let mut before_id = match &filter.before {
        Some(id_text) => Some(handle.resolve(id_text).await?.session_id()),
        None => None,
    };

    // Without a filter, a first batch of `limit` summaries is sufficient.
    let mut batch_size = limit.min(MAX_BATCH_SIZE);
    let mut sessions = Vec::new();

    while sessions.len() < limit {
        let batch = handle.sessions(before_id, batch_size).await?;
        let is_last_batch = batch.len() < batch_size;
        before_id = batch.last().map(|summary| summary.session_id);
        batch_size = MAX_BATCH_SIZE;

        for summary in batch.into_iter().filter(matches_filter) {
            if sessions.len() == limit {
                break;
            }
            if matches_workspace(handle, &summary, filter.workspace.as_deref()).await? {
                sessions.push(summary);
            }
        }

        if is_last_batch {
            break;
        }
    }

    Ok(SessionList { sessions })
}

fn matches_name(summary: &SessionSummary, lowercase_substring: &str) -> bool {
    summary
        .name
        .as_ref()
        .is_some_and(|name| name.to_lowercase().contains(lowercase_substring))
}

async fn matches_workspace(
    handle: &Handle,
    summary: &SessionSummary,
    workspace: Option<&Path>,
) -> Result<bool> {
    let Some(workspace) = workspace else {
        return Ok(true);
    };

    match handle.get_spec(summary.session_id).await {
        Ok(spec) => Ok(spec.workspace == workspace),
        // A prune deleted the session after it was listed.
        Err(error) if error.code == Code::NotFound => Ok(false),
        Err(error) => Err(error),
    }
}
