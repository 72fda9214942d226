//! Parsing of git's index listings, and the rule that decides how each entry is staged.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

pub(super) const MISSING_MODE: &str = "000000";
pub(super) const FILE_MODE: &str = "100644";
pub(super) const EXECUTABLE_MODE: &str = "100755";
pub(super) const SUBMODULE_MODE: &str = "160000";

/// One record of `git ls-files -z -v --stage`, which has the form `TAG MODE OBJECT STAGE\tPATH`.
pub(super) struct IndexEntry<'a> {
    /// `S` means skip-worktree. Lower case means assume-unchanged.
    tag: u8,
    /// The record without its tag, which is the input format of `git update-index --index-info`.
    pub index_info: &'a [u8],
    pub path: &'a Path,
}

/// What the working tree has at an entry's path.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum PathKind {
    /// Nothing that git can store, or a path beyond a symlink.
    Missing,
    /// A regular file or a symlink.
    File,
    Directory,
}

/// How an entry is staged.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum StagingAction {
    /// The file was never checked out, so its absence is not a deletion.
    Keep,
    Remove,
    Update,
    /// Clear the flags that make git skip the file, then update it.
    ResetAndUpdate,
}

impl<'a> IndexEntry<'a> {
    pub fn parse_listing(listing: &'a [u8]) -> impl Iterator<Item = Self> {
        listing.split(|byte| *byte == 0).filter_map(|record| {
            let tab_index = record.iter().position(|byte| *byte == b'\t')?;
            Some(Self {
                tag: record[0],
                index_info: record.get(2..)?,
                path: to_path(&record[tab_index + 1..]),
            })
        })
    }

    pub fn is_submodule(&self) -> bool {
        self.index_info.starts_with(SUBMODULE_MODE.as_bytes())
    }

    /// True if `git diff-files` reports every change to the entry's file.
    pub fn is_compared_by_git(&self) -> bool {
        self.tag == b'H' && !self.is_submodule()
    }

    pub fn select_action(&self, path_kind: PathKind) -> StagingAction {
        let is_skipped = self.tag.eq_ignore_ascii_case(&b'S');
        let exists = match path_kind {
            PathKind::Missing => false,
            PathKind::File => true,
            PathKind::Directory => self.is_submodule(),
        };

        match (exists, is_skipped) {
            (false, true) => StagingAction::Keep,
            (false, false) => StagingAction::Remove,
            (true, false) if self.tag.is_ascii_uppercase() => StagingAction::Update,
            (true, _) => StagingAction::ResetAndUpdate,
        }
    }
}

/// One record of a `git diff-* -z --raw` command without rename detection.
pub(super) struct RawChange<'a> {
    pub old_mode: &'a str,
    pub new_mode: &'a str,
    pub old_object: &'a str,
    pub new_object: &'a str,
    pub status: &'a str,
    pub path: &'a Path,
}

impl<'a> RawChange<'a> {
    pub fn parse_listing(listing: &'a [u8]) -> impl Iterator<Item = Self> {
        let mut fields = listing.split(|byte| *byte == 0);
        std::iter::from_fn(move || {
            let header = str::from_utf8(fields.next()?).ok()?;
            let mut values = header.strip_prefix(':')?.split(' ');
            Some(Self {
                old_mode: values.next()?,
                new_mode: values.next()?,
                old_object: values.next()?,
                new_object: values.next()?,
                status: values.next()?,
                path: to_path(fields.next()?),
            })
        })
    }

    /// True for a regular file whose mode is unchanged, and whose contents may be modified.
    pub fn is_content_change(&self) -> bool {
        self.status == "M"
            && self.old_mode == self.new_mode
            && matches!(self.old_mode, FILE_MODE | EXECUTABLE_MODE)
    }

    /// True if the executable bit changed, or the file is new and executable.
    pub fn is_mode_change(&self) -> bool {
        matches!(
            (self.old_mode, self.new_mode),
            (FILE_MODE | MISSING_MODE, EXECUTABLE_MODE) | (EXECUTABLE_MODE, FILE_MODE)
        )
    }
}

/// Builds one record for `git update-index -z --index-info`. [`MISSING_MODE`] removes the entry.
pub(super) fn format_index_info(mode: &str, object: &str, path: &Path) -> Vec<u8> {
    let mut record = format!("{mode} {object}\t").into_bytes();
    record.extend(join_paths([path]));
    record
}

/// Converts `paths` to text for a message or a result.
pub(super) fn format_paths(paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Vec<String> {
    paths
        .into_iter()
        .map(|path| path.as_ref().display().to_string())
        .collect()
}

/// Splits a list in git's `-z` format, in which every path ends with a NUL byte.
pub(super) fn split_paths(list: &[u8]) -> impl Iterator<Item = &Path> {
    list.split(|byte| *byte == 0)
        .filter(|bytes| !bytes.is_empty())
        .map(to_path)
}

/// Builds a list in git's `-z` format.
pub(super) fn join_paths(paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Vec<u8> {
    let mut list = Vec::new();
    for path in paths {
        list.extend_from_slice(path.as_ref().as_os_str().as_bytes());
        list.push(0);
    }
    list
}

pub(super) fn to_path(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

#[cfg(test)]
mod tests {
    use super::PathKind::{Directory, File, Missing};
    use super::StagingAction::{Keep, Remove, ResetAndUpdate, Update};
    use super::*;

    #[test]
    fn staging_action_depends_on_flags_and_path_kind() {
        for (tag_and_mode, expected_actions) in [
            ("H 100644", [Remove, Update, Remove]),
            ("M 100644", [Remove, Update, Remove]),
            ("h 100644", [Remove, ResetAndUpdate, Remove]),
            ("S 100644", [Keep, ResetAndUpdate, Keep]),
            ("s 120000", [Keep, ResetAndUpdate, Keep]),
            ("H 160000", [Remove, Update, Update]),
        ] {
            let listing = format!("{tag_and_mode} abc 0\ta\tb\0");
            let entry = IndexEntry::parse_listing(listing.as_bytes())
                .next()
                .unwrap();

            let actions = [Missing, File, Directory].map(|kind| entry.select_action(kind));

            assert_eq!(actions, expected_actions, "{tag_and_mode}");
            assert_eq!(entry.path, Path::new("a\tb"));
        }
    }
}
