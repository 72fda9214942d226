//! Replaces a set of files in a directory tree, either all of them or none.
//!
//! Each file is replaced by one rename, so a crash leaves every path in its old or its new state.

use std::collections::HashSet;
use std::fs::{self, Metadata, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use crate::filesystem::{TEMP_FILE_PREFIX, TempPath};

/// The addition, replacement or deletion of one file or symlink.
pub(super) struct FileChange {
    /// The path relative to the root.
    pub path: PathBuf,
    pub has_old_file: bool,
    /// If true, the staging directory has the new file at `path`.
    pub has_new_file: bool,
}

/// The inverse of one completed operation.
enum UndoStep {
    RestoreFile { backup: PathBuf, path: PathBuf },
    RemoveFile(PathBuf),
    RestoreDirectory(PathBuf, Permissions),
    RemoveDirectory(PathBuf),
}

pub(super) struct FileTransaction {
    root: PathBuf,
    /// The workspace, in `root`. It stays even if it becomes empty.
    workspace: PathBuf,
    /// A directory in `root`, and therefore on its file system, for new files and backups.
    temp_directory: TempPath,
    /// The file system's time at the start of the transaction.
    start_time: (i64, i64),
}

impl FileTransaction {
    /// `prefix` is the path of the workspace, relative to `root`.
    pub fn begin(state_directory: &Path, root: &Path, prefix: &Path) -> io::Result<Self> {
        let temp_directory = TempPath::new(state_directory, root, TEMP_FILE_PREFIX);
        fs::create_dir(temp_directory.path())?;

        Ok(Self {
            root: root.to_owned(),
            workspace: root.join(prefix),
            start_time: get_change_time(&temp_directory.path().metadata()?),
            temp_directory,
        })
    }

    /// The directory that the caller creates and fills with the new files.
    pub fn get_staging_directory(&self) -> PathBuf {
        self.temp_directory.path().join("new")
    }

    /// Returns the paths at which a change would destroy data that it does not account for: an
    /// unexpected file, or one that was modified after the transaction began.
    pub fn list_blocked_paths<'a>(&self, changes: &'a [FileChange]) -> io::Result<Vec<&'a Path>> {
        let deleted_paths: HashSet<PathBuf> = changes
            .iter()
            .filter(|change| !change.has_new_file)
            .map(|change| self.root.join(&change.path))
            .collect();

        let mut blocked_paths = Vec::new();
        for change in changes {
            if self.is_blocked(change, &deleted_paths)? {
                blocked_paths.push(change.path.as_path());
            }
        }
        Ok(blocked_paths)
    }

    /// Makes all `changes`. After an error, reverts those that were made.
    pub fn commit_changes(&self, changes: &[FileChange]) -> io::Result<()> {
        // Deletions come first, because a file can replace a directory and the reverse.
        let mut changes: Vec<_> = changes.iter().collect();
        changes.sort_by_key(|change| change.has_new_file);

        let mut undo_steps = Vec::new();
        for change in changes {
            let Err(error) = self.make_change(change, &mut undo_steps) else {
                continue;
            };

            let mut message = format!("cannot write {}: {error}", change.path.display());
            for step in undo_steps.into_iter().rev() {
                if let Err(error) = step.revert_operation() {
                    message += &format!(", and an earlier change was not reverted: {error}");
                }
            }
            return Err(io::Error::other(message));
        }
        Ok(())
    }

    fn is_blocked(
        &self,
        change: &FileChange,
        deleted_paths: &HashSet<PathBuf>,
    ) -> io::Result<bool> {
        let mut path = self.root.clone();
        let mut components = change.path.components().peekable();

        while let Some(component) = components.next() {
            path.push(component);
            let Some(metadata) = find_metadata(&path)? else {
                return Ok(false);
            };

            match (components.peek(), metadata.is_dir()) {
                (Some(_), true) => {}
                (Some(_), false) => return Ok(!deleted_paths.contains(&path)),
                (None, true) => return has_other_files(&path, deleted_paths),
                (None, false) => {
                    return Ok(!change.has_old_file || get_change_time(&metadata) > self.start_time);
                }
            }
        }
        Ok(true)
    }

    fn make_change(&self, change: &FileChange, undo_steps: &mut Vec<UndoStep>) -> io::Result<()> {
        let path = self.root.join(&change.path);
        let new_path = self.get_staging_directory().join(&change.path);
        let backup = self
            .temp_directory
            .path()
            .join(undo_steps.len().to_string());

        match find_metadata(&path)? {
            Some(metadata) if metadata.is_dir() => remove_empty_tree(&path, undo_steps)?,
            Some(_) if !change.has_new_file => {
                fs::rename(&path, &backup)?;
                undo_steps.push(UndoStep::RestoreFile {
                    backup,
                    path: path.clone(),
                });
                self.remove_empty_parents(&path, undo_steps);
            }
            Some(metadata) => {
                copy_permissions(&metadata, &new_path)?;
                fs::hard_link(&path, &backup).or_else(|_| fs::copy(&path, &backup).map(drop))?;
                fs::rename(new_path, &path)?;
                undo_steps.push(UndoStep::RestoreFile { backup, path });
                return Ok(());
            }
            None => {}
        }

        if change.has_new_file {
            create_parents(&path, undo_steps)?;
            fs::rename(new_path, &path)?;
            undo_steps.push(UndoStep::RemoveFile(path));
        }
        Ok(())
    }

    fn remove_empty_parents(&self, path: &Path, undo_steps: &mut Vec<UndoStep>) {
        for directory in path.ancestors().skip(1) {
            if self.workspace.starts_with(directory)
                || remove_directory(directory, undo_steps).is_err()
            {
                return;
            }
        }
    }
}

impl UndoStep {
    fn revert_operation(self) -> io::Result<()> {
        match self {
            Self::RestoreFile { backup, path } => fs::rename(backup, path),
            Self::RemoveFile(path) => fs::remove_file(path),
            Self::RestoreDirectory(path, permissions) => {
                fs::create_dir(&path)?;
                fs::set_permissions(path, permissions)
            }
            Self::RemoveDirectory(path) => fs::remove_dir(path),
        }
    }
}

fn get_change_time(metadata: &Metadata) -> (i64, i64) {
    (metadata.ctime(), metadata.ctime_nsec())
}

fn find_metadata(path: &Path) -> io::Result<Option<Metadata>> {
    match fs::symlink_metadata(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

/// True if a file under `directory` is not in `deleted_paths`.
fn has_other_files(directory: &Path, deleted_paths: &HashSet<PathBuf>) -> io::Result<bool> {
    for entry in fs::read_dir(directory)? {
        let entry = entry?;
        let is_other = if entry.file_type()?.is_dir() {
            has_other_files(&entry.path(), deleted_paths)?
        } else {
            !deleted_paths.contains(&entry.path())
        };
        if is_other {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Gives the file at `new_path` the permissions of the file that it replaces, except for a changed
/// executable bit. git stores no other permission.
fn copy_permissions(old_metadata: &Metadata, new_path: &Path) -> io::Result<()> {
    let new_metadata = fs::symlink_metadata(new_path)?;
    if !old_metadata.is_file() || !new_metadata.is_file() {
        return Ok(());
    }

    let old_mode = old_metadata.mode() & 0o777;
    let mode = match (old_mode & 0o100 != 0, new_metadata.mode() & 0o100 != 0) {
        (false, true) => old_mode | ((old_mode & 0o444) >> 2),
        (true, false) => old_mode & !0o111,
        _ => old_mode,
    };
    if mode != new_metadata.mode() & 0o777 {
        fs::set_permissions(new_path, Permissions::from_mode(mode))?;
    }
    Ok(())
}

fn create_parents(path: &Path, undo_steps: &mut Vec<UndoStep>) -> io::Result<()> {
    if let Some(parent) = path.parent()
        && find_metadata(parent)?.is_none()
    {
        create_parents(parent, undo_steps)?;
        fs::create_dir(parent)?;
        undo_steps.push(UndoStep::RemoveDirectory(parent.to_owned()));
    }
    Ok(())
}

/// Removes `directory`, which must contain only directories.
fn remove_empty_tree(directory: &Path, undo_steps: &mut Vec<UndoStep>) -> io::Result<()> {
    for entry in fs::read_dir(directory)? {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            remove_empty_tree(&entry.path(), undo_steps)?;
        }
    }
    remove_directory(directory, undo_steps)
}

fn remove_directory(directory: &Path, undo_steps: &mut Vec<UndoStep>) -> io::Result<()> {
    let permissions = directory.metadata()?.permissions();
    fs::remove_dir(directory)?;
    undo_steps.push(UndoStep::RestoreDirectory(
        directory.to_owned(),
        permissions,
    ));
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn build_change(path: &str, has_old_file: bool, has_new_file: bool) -> FileChange {
        FileChange {
            path: path.into(),
            has_old_file,
            has_new_file,
        }
    }

    #[test]
    fn failed_change_reverts_earlier_changes() {
        let [state, root] = [(); 2].map(|()| tempfile::tempdir().unwrap());
        fs::create_dir(root.path().join("old")).unwrap();
        for path in ["old/deleted", "replaced"] {
            fs::write(root.path().join(path), "old").unwrap();
        }
        let transaction = FileTransaction::begin(state.path(), root.path(), Path::new("")).unwrap();
        let staging_directory = transaction.get_staging_directory();
        fs::create_dir_all(staging_directory.join("new")).unwrap();
        for path in ["new/added", "replaced"] {
            fs::write(staging_directory.join(path), "new").unwrap();
        }
        let changes = [
            build_change("new/added", false, true),
            build_change("old/deleted", true, false),
            build_change("replaced", true, true),
            build_change("unstaged", false, true),
        ];

        let error = transaction.commit_changes(&changes).unwrap_err();
        drop(transaction);

        assert!(error.to_string().starts_with("cannot write unstaged"));
        assert_eq!(fs::read_dir(root.path()).unwrap().count(), 2);
        for path in ["old/deleted", "replaced"] {
            assert_eq!(fs::read(root.path().join(path)).unwrap(), b"old");
        }
    }

    #[test]
    fn file_modified_during_transaction_is_blocked() {
        let [state, root] = [(); 2].map(|()| tempfile::tempdir().unwrap());
        fs::write(root.path().join("unchanged"), "old").unwrap();
        let transaction = FileTransaction::begin(state.path(), root.path(), Path::new("")).unwrap();
        std::thread::sleep(std::time::Duration::from_millis(30));
        fs::write(root.path().join("edited"), "edit").unwrap();
        let changes = ["edited", "unchanged"].map(|path| build_change(path, true, true));

        let blocked_paths = transaction.list_blocked_paths(&changes).unwrap();

        assert_eq!(blocked_paths, [Path::new("edited")]);
    }
}
