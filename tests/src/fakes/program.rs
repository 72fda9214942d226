use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;

/// A shell script that replaces the `claude` or `codex` executable.
pub struct FakeProgram {
    /// Path of the executable script.
    pub path: PathBuf,
    /// Directory that contains the script. The script reads its path from `$script_directory`.
    pub directory: TempDir,
}

impl FakeProgram {
    /// Creates an executable that runs `script` with `/bin/sh`.
    pub fn new(script: &str) -> Self {
        let directory = tempfile::tempdir().unwrap();
        let source_path = directory.path().join("source");
        let content = format!("#!/bin/sh\nscript_directory=$(dirname \"$0\")\n{script}\n");
        fs::write(&source_path, content).unwrap();
        fs::set_permissions(&source_path, PermissionsExt::from_mode(0o755)).unwrap();

        // A concurrent test's fork can inherit the write descriptor of `source_path`, which would
        // make `exec` fail with ETXTBSY. This process never opens the copy that `cp` creates.
        let path = directory.path().join("program");
        let status = Command::new("cp")
            .args([&source_path, &path])
            .status()
            .unwrap();
        assert!(status.success());

        Self { path, directory }
    }
}
