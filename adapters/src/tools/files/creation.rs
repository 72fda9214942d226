//! Creates files and directories with a client's umask. A umask belongs to the whole process, which
//! serves many clients, so the mode of each new entry is corrected after its creation.

use std::io;
use std::path::Path;

use cap_std::fs::{Dir, Permissions, PermissionsExt};

use crate::config::Environment;

const FILE_MODE: u32 = 0o666;
const DIRECTORY_MODE: u32 = 0o777;
/// The setuid, setgid and sticky bits. A new directory inherits the setgid bit of its parent.
const SPECIAL_BITS: u32 = 0o7000;

/// The umask for the new entries on one path. `None` if the kernel's choice of mode is correct.
#[derive(Clone, Copy)]
pub(super) struct CreationMask(Option<u32>);

impl CreationMask {
    /// Returns the mask of the client with `environment`, for a file at the absolute `path`.
    pub fn new(environment: &Environment, path: &Path) -> Self {
        let parent = path.ancestors().skip(1).find(|ancestor| ancestor.is_dir());

        // The kernel ignores the umask below a directory with a default ACL.
        match environment.process_attributes() {
            Some(attributes) if !parent.is_some_and(has_default_acl) => {
                Self(Some(attributes.umask.into()))
            }
            _ => Self(None),
        }
    }

    /// Creates `directory` in `root`, and its missing ancestors.
    pub fn create_directories(self, root: &Dir, directory: &Path) -> io::Result<()> {
        let missing_directories: Vec<_> = directory
            .ancestors()
            .take_while(|ancestor| !ancestor.is_empty() && !root.exists(ancestor))
            .collect();
        root.create_dir_all(directory)?;

        for path in missing_directories {
            self.set_mode(root, path, DIRECTORY_MODE);
        }
        Ok(())
    }

    /// Sets the mode of the new file at `path` in `root`.
    pub fn set_file_mode(self, root: &Dir, path: &Path) {
        self.set_mode(root, path, FILE_MODE);
    }

    /// A failure is ignored: some file systems have no modes, and the daemon's umask is private.
    fn set_mode(self, root: &Dir, path: &Path, base_mode: u32) {
        if let Some(umask) = self.0
            && let Ok(metadata) = root.metadata(path)
        {
            let mode = (metadata.permissions().mode() & SPECIAL_BITS) | (base_mode & !umask);
            let _ = root.set_permissions(path, Permissions::from_mode(mode));
        }
    }
}

fn has_default_acl(directory: &Path) -> bool {
    rustix::fs::getxattr(directory, "system.posix_acl_default", &mut [0_u8; 0]).is_ok()
}
