//! Operations on directory trees in which a child may have set any permissions.

use std::fs::{self, DirEntry, Permissions};
use std::io;
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::path::Path;

const OWNER_ACCESS_MODE: u32 = 0o700;

/// Removes the file or directory tree at `path`, if it exists. Follows no symlink.
pub(crate) fn remove_path(path: &Path) -> io::Result<()> {
    match fs::symlink_metadata(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
        Err(error) => return Err(error),
        Ok(metadata) if !metadata.is_dir() => return fs::remove_file(path),
        Ok(_) => {}
    }

    match fs::remove_dir_all(path) {
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
            visit_files(path, |_| Ok(()))?;
            fs::remove_dir_all(path)
        }
        result => result,
    }
}

/// Removes every FIFO under `root`, and gives the owner full access to every directory.
pub(crate) fn remove_fifos(root: &Path) -> io::Result<()> {
    visit_files(root, |entry| {
        if entry.file_type()?.is_fifo() {
            fs::remove_file(entry.path())?;
        }
        Ok(())
    })
}

/// Calls `visit` for each non-directory under `root`. Gives the owner full access to each
/// directory before reading it, and skips a directory that belongs to another user and cannot be
/// read.
fn visit_files(root: &Path, visit: impl Fn(&DirEntry) -> io::Result<()>) -> io::Result<()> {
    let mut pending_directories = vec![root.to_owned()];

    while let Some(directory) = pending_directories.pop() {
        let entries = match open_directory_with_access(&directory) {
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => continue,
            result => result?,
        };

        for entry in entries {
            let entry = entry?;
            if entry.file_type()?.is_dir() {
                pending_directories.push(entry.path());
            } else {
                visit(&entry)?;
            }
        }
    }
    Ok(())
}

fn open_directory_with_access(directory: &Path) -> io::Result<fs::ReadDir> {
    let mode = fs::symlink_metadata(directory)?.permissions().mode();
    if mode & OWNER_ACCESS_MODE != OWNER_ACCESS_MODE {
        fs::set_permissions(directory, Permissions::from_mode(mode | OWNER_ACCESS_MODE))?;
    }
    fs::read_dir(directory)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn traversal_restores_directory_access_and_follows_no_symlink() {
        let root = tempfile::tempdir().unwrap();
        let [tree, inside, outside] =
            ["tree", "tree/inside", "outside"].map(|path| root.path().join(path));
        for directory in [&inside, &outside] {
            fs::create_dir_all(directory).unwrap();
            fs::set_permissions(directory, Permissions::from_mode(0o500)).unwrap();
        }
        std::os::unix::fs::symlink(&outside, tree.join("link")).unwrap();
        let get_mode = |path: &Path| fs::metadata(path).unwrap().permissions().mode() & 0o777;

        remove_fifos(&tree).unwrap();
        assert_eq!(get_mode(&inside), 0o700);

        remove_path(&tree).unwrap();
        assert!(!tree.exists());
        assert_eq!(get_mode(&outside), 0o500);
    }
}
