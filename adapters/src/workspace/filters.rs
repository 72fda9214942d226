//! Finds the paths that have a `filter` attribute, such as those of Git LFS and git-crypt.
//!
//! Filters are disabled, so such a file can be neither converted to its blob nor restored from it.

use std::collections::BTreeSet;
use std::io;
use std::path::PathBuf;

use super::git::GitClient;
use super::index::to_path;

/// The location from which `.gitattributes` files are read.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum AttributeSource {
    WorkingTree,
    Index,
}

/// Returns those of `paths`, a list in git's `-z` format, that have a `filter` attribute.
pub(super) async fn find_filtered_paths(
    git: &GitClient,
    paths: &[u8],
    source: AttributeSource,
) -> io::Result<BTreeSet<PathBuf>> {
    if paths.is_empty() {
        return Ok(BTreeSet::new());
    }

    let mut arguments = vec!["check-attr", "-z", "--stdin"];
    if source == AttributeSource::Index {
        arguments.push("--cached");
    }
    arguments.push("filter");

    let listing = git.run_with_input(&arguments, paths).await?;
    let fields: Vec<&[u8]> = listing.split(|byte| *byte == 0).collect();
    let (records, _) = fields.as_chunks::<3>();

    Ok(records
        .iter()
        .filter(|[_, _, value]| !matches!(*value, b"unspecified" | b"unset"))
        .map(|[path, _, _]| to_path(path).to_owned())
        .collect())
}
