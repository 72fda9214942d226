//! File system operations that are too slow for an async worker thread.

use std::io;
use std::path::Path;

/// Calls `operation` with `path` on the blocking thread pool.
pub(super) async fn run_blocking<T: Send + 'static>(
    path: &Path,
    operation: impl FnOnce(&Path) -> io::Result<T> + Send + 'static,
) -> io::Result<T> {
    let path = path.to_owned();
    tokio::task::spawn_blocking(move || operation(&path)).await?
}
