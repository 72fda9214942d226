//! A provider's model listing: its response format, and its cache file.

use std::collections::BTreeSet;
use std::fs::DirBuilder;
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use depute_actors::{Millis, get_unix_millis};
use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

/// The model ids and aliases in a listing.
pub(super) type ModelNames = Arc<BTreeSet<String>>;

/// The result of the last listing request for one URL and API key.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Listing {
    #[serde(rename = "at")]
    pub fetched_at: Millis,
    /// `None` if the provider returned no usable listing.
    pub models: Option<ModelNames>,
}

impl Listing {
    /// True if the listing was fetched less than `max_age` ago.
    pub fn is_newer_than(&self, max_age: Millis) -> bool {
        get_unix_millis().abs_diff(self.fetched_at) < max_age
    }

    /// Reads the cache file at `path`, or returns `None` if the file is missing or invalid.
    pub async fn read_cache_file(path: &Path) -> Option<Self> {
        let bytes = tokio::fs::read(path).await.ok()?;
        serde_json::from_slice(&bytes).ok()
    }

    /// Writes the cache file at `path`. Errors are ignored, because the cache is an optimization.
    pub async fn write_cache_file(&self, path: PathBuf) {
        if let Ok(bytes) = serde_json::to_vec(self) {
            let _ = tokio::task::spawn_blocking(move || write_file_atomically(&path, &bytes)).await;
        }
    }
}

#[derive(Deserialize)]
struct ListingPage {
    data: Vec<ListedModel>,
    #[serde(default)]
    has_more: bool,
}

#[derive(Deserialize)]
struct ListedModel {
    id: String,
    aliases: Option<Vec<String>>,
}

/// Parses the `body` of a listing response, and strips `name_prefix` from each name. Returns
/// `None` if the listing is invalid, empty or incomplete.
pub(super) fn parse_listing(body: &[u8], name_prefix: &str) -> Option<ModelNames> {
    let page: ListingPage = serde_json::from_slice(body).ok()?;
    if page.has_more || page.data.is_empty() {
        return None;
    }

    let names = page
        .data
        .into_iter()
        .flat_map(|model| model.aliases.into_iter().flatten().chain([model.id]))
        .map(|mut name| {
            if name.starts_with(name_prefix) {
                name.replace_range(..name_prefix.len(), "");
            }
            name
        });
    Some(Arc::new(names.collect()))
}

fn write_file_atomically(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let directory = path.parent().unwrap_or(path);
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(directory)?;

    let mut temporary_file = NamedTempFile::new_in(directory)?;
    temporary_file.write_all(bytes)?;
    temporary_file.persist(path)?;
    Ok(())
}
