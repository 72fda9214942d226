//! Digests with which a later change to a file is detected.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use aws_lc_rs::digest::{Context, SHA256};
use rustix::fs::{Mode, OFlags};
use serde::{Deserialize, Serialize};

use super::stored_path::StoredPath;

const BUFFER_BYTES: usize = 64 * 1024;

/// The number of bytes of a SHA-256 digest that are kept.
const DIGEST_BYTES: usize = 16;

/// The type, executable bit and contents that a path had.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Fingerprint {
    pub path: StoredPath,
    digest: String,
}

impl Fingerprint {
    /// Reads `path`, which is relative to `root` and need not exist.
    fn read_path(root: &Path, path: PathBuf) -> Self {
        Self {
            digest: compute_digest(&root.join(&path)),
            path: StoredPath(path),
        }
    }

    pub fn read_paths(root: &Path, paths: impl IntoIterator<Item = PathBuf>) -> Vec<Self> {
        let paths = paths.into_iter();
        paths.map(|path| Self::read_path(root, path)).collect()
    }

    pub fn is_unchanged(&self, root: &Path) -> bool {
        compute_digest(&root.join(&self.path.0)) == self.digest
    }
}

fn compute_digest(path: &Path) -> String {
    let mut context = Context::new(&SHA256);
    if let Err(error) = hash_path(path, &mut context) {
        return format!("{:?}", error.kind());
    }

    format_hex(&context.finish().as_ref()[..DIGEST_BYTES])
}

pub(super) fn format_hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

fn hash_path(path: &Path, context: &mut Context) -> io::Result<()> {
    let metadata = fs::symlink_metadata(path)?;
    if metadata.is_symlink() {
        context.update(b"l");
        context.update(fs::read_link(path)?.as_os_str().as_bytes());
        return Ok(());
    }
    if !metadata.is_file() {
        context.update(if metadata.is_dir() { b"d" } else { b"o" });
        return Ok(());
    }

    let is_executable = metadata.permissions().mode() & 0o100 != 0;
    context.update(if is_executable { b"x" } else { b"f" });
    hash_file(open_regular_file(path)?, context)
}

/// Adds the contents of `file` to `context`.
pub(super) fn hash_file(mut file: File, context: &mut Context) -> io::Result<()> {
    let mut buffer = vec![0; BUFFER_BYTES];
    while let byte_count @ 1.. = file.read(&mut buffer)? {
        context.update(&buffer[..byte_count]);
    }
    Ok(())
}

/// Opens `path` for reading. Fails instead of following a symlink or blocking on a FIFO.
pub(super) fn open_regular_file(path: &Path) -> io::Result<File> {
    let flags = OFlags::NONBLOCK | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let file = File::from(rustix::fs::open(path, flags, Mode::empty())?);

    if !file.metadata()?.is_file() {
        return Err(io::ErrorKind::InvalidInput.into());
    }
    Ok(file)
}
