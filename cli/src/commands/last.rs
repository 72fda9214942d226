//! The id `last`: the newest session of the current directory.

use std::path::{Path, PathBuf};

use depute_actors::{Code, Error, Result};

use crate::client::Client;
use crate::error::wrap_error;
use crate::protocol::{SessionFilter, SessionList};

const LAST_ID: &str = "last";

/// If the session component of `id` is `last`, as in `last` or `last.3`, replaces it with the short
/// id of the session.
pub async fn expand_last_id(id: &mut String) -> Result<()> {
    if id.split('.').next() != Some(LAST_ID) {
        return Ok(());
    }

    let directory =
        std::env::current_dir().map_err(wrap_error("Cannot determine the current directory"))?;
    let client = Client::connect_default().await?;

    for workspace in list_workspace_candidates(&directory) {
        let filter = SessionFilter {
            limit: Some(1),
            workspace: Some(workspace),
            ..SessionFilter::default()
        };
        let list: SessionList = client.get_json(&["sessions"], &filter).await?;

        if let Some(session) = list.sessions.first() {
            id.replace_range(..LAST_ID.len(), &session.session_id.to_short_string());
            return Ok(());
        }
    }

    let message = format!(
        "`last` matches no session, because none has the workspace {}. `depute ls` lists all \
         sessions.",
        directory.display()
    );
    Err(Error::new(Code::NotFound, message))
}

/// Returns `directory`, followed by its ancestors within its git repository.
fn list_workspace_candidates(directory: &Path) -> Vec<PathBuf> {
    let root_index = directory
        .ancestors()
        .position(|ancestor| ancestor.join(".git").exists());

    let candidates = directory.ancestors().take(root_index.unwrap_or(0) + 1);
    candidates.map(Path::to_owned).collect()
}
