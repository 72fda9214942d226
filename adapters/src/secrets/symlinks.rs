//! Symlink resolution for paths that may not exist.

use std::io;
use std::path::{Component, Path, PathBuf};

/// The limit that Linux applies to one path lookup.
const MAX_SYMLINKS: usize = 40;

/// Resolves the absolute `path` like `canonicalize`, except that the trailing components of `path`
/// or of a symlink target need not exist.
pub(crate) fn resolve_symlinks(path: &Path) -> io::Result<PathBuf> {
    let mut real_path = PathBuf::new();
    let mut symlink_count = 0;
    append_components(&mut real_path, path, &mut symlink_count)?;
    Ok(real_path)
}

/// Appends the components of `path` to `real_path`, replacing each symlink with its target.
fn append_components(
    real_path: &mut PathBuf,
    path: &Path,
    symlink_count: &mut usize,
) -> io::Result<()> {
    for component in path.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir => {
                real_path.pop();
            }
            _ => {
                real_path.push(component);
                let Ok(target) = real_path.read_link() else {
                    continue;
                };

                *symlink_count += 1;
                if *symlink_count > MAX_SYMLINKS {
                    return Err(rustix::io::Errno::LOOP.into());
                }

                real_path.pop();
                append_components(real_path, &target, symlink_count)?;
            }
        }
    }
    Ok(())
}
