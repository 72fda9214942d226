//! Tests of the path policy and of symlink resolution.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use super::*;
use crate::config::{Config, Environment};

const ALLOW: FileAccess = FileAccess::Allow;
const ASK_OUTSIDE: FileAccess = FileAccess::Ask {
    reason: "is outside the workspace",
};
const ASK_SECRET: FileAccess = FileAccess::Ask {
    reason: "may contain secrets",
};
const ASK_PRIVATE: FileAccess = FileAccess::Ask {
    reason: "contains credentials or depute's own state",
};
const ASK_GIT: FileAccess = FileAccess::Ask {
    reason: "is under .git",
};

const HIDDEN: bool = true;
const VISIBLE: bool = false;

/// A temporary directory with the user's home at `home`, the state directory at `state` and the
/// active configuration file at `project/depute.toml`.
struct TestEnvironment {
    root: PathBuf,
    policy: PathPolicy,
    _temp_directory: tempfile::TempDir,
}

impl TestEnvironment {
    fn new() -> Self {
        let temp_directory = tempfile::tempdir().unwrap();
        let root = temp_directory.path().canonicalize().unwrap();
        let user_home = root.join("home");
        let config = Config {
            path: Some(root.join("project/depute.toml")),
            environment: Environment::default().with("HOME", user_home.to_str().unwrap()),
            ..Config::default()
        };

        let environment = Self {
            policy: PathPolicy::new(&config, root.join("state")),
            root,
            _temp_directory: temp_directory,
        };
        environment.create_file("project/depute.toml");
        environment
    }

    fn create_file(&self, relative_path: &str) {
        let path = self.root.join(relative_path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, "").unwrap();
    }

    fn check_access(&self, workspace: &Path, path: &str, is_write: bool) -> FileAccess {
        let requested_path = self.root.join(path);
        let real_path = resolve_symlinks(&requested_path).unwrap();
        self.policy
            .check_file_access(workspace, &requested_path, &real_path, is_write)
    }

    fn is_hidden(&self, kind: SandboxKind, workspace: &Path, path: &str) -> bool {
        let sandbox_policy = self
            .policy
            .build_sandbox_policy(kind, workspace, true, Vec::new());
        let path = self.root.join(path);
        sandbox_policy
            .hidden
            .iter()
            .any(|hidden_path| path.starts_with(hidden_path))
    }
}

#[test]
fn path_policy_applies_file_tool_and_sandbox_rules() {
    // Columns: path, decision on a read, decision on a write, visibility in the built-in sandbox.
    let cases = [
        ("state/store", ASK_PRIVATE, ASK_PRIVATE, HIDDEN),
        (
            "home/.config/depute/config.toml",
            ASK_PRIVATE,
            ASK_PRIVATE,
            HIDDEN,
        ),
        ("project/depute.toml", ASK_PRIVATE, ASK_PRIVATE, VISIBLE),
        ("home/.azure/a", ASK_PRIVATE, ASK_PRIVATE, HIDDEN),
        ("home/.docker/a", ASK_PRIVATE, ASK_PRIVATE, HIDDEN),
        ("home/.config/gh/a", ASK_PRIVATE, ASK_PRIVATE, HIDDEN),
        ("home/.config/gcloud/a", ASK_PRIVATE, ASK_PRIVATE, HIDDEN),
        ("home/.codex/auth.json", ASK_PRIVATE, ASK_PRIVATE, HIDDEN),
        (
            "home/.claude/.credentials.json",
            ASK_SECRET,
            ASK_SECRET,
            HIDDEN,
        ),
        ("home/.ssh/config", ASK_SECRET, ASK_SECRET, HIDDEN),
        ("home/.gnupg/a", ASK_SECRET, ASK_SECRET, HIDDEN),
        ("home/.aws/a", ASK_SECRET, ASK_SECRET, HIDDEN),
        ("home/.kube/a", ASK_SECRET, ASK_SECRET, HIDDEN),
        ("home/.netrc", ASK_SECRET, ASK_SECRET, HIDDEN),
        ("home/.git-credentials", ASK_SECRET, ASK_SECRET, HIDDEN),
        ("home/.pypirc", ASK_SECRET, ASK_SECRET, HIDDEN),
        ("home/.npmrc", ASK_SECRET, ASK_SECRET, VISIBLE),
        ("home/.pgpass", ASK_SECRET, ASK_SECRET, VISIBLE),
        (
            "home/.cargo/credentials.toml",
            ASK_SECRET,
            ASK_SECRET,
            VISIBLE,
        ),
        ("home/.codex/config.toml", ALLOW, ALLOW, VISIBLE),
        ("project/.ssh/config", ASK_SECRET, ASK_SECRET, VISIBLE),
        ("project/.docker/a", ALLOW, ALLOW, VISIBLE),
        ("project/.env", ASK_SECRET, ASK_SECRET, VISIBLE),
        ("project/.env.example", ALLOW, ALLOW, VISIBLE),
        ("project/.git/config", ALLOW, ASK_GIT, VISIBLE),
        ("project/vendor/.GIT/config", ALLOW, ASK_GIT, VISIBLE),
        ("project/main.rs", ALLOW, ALLOW, VISIBLE),
    ];
    let environment = TestEnvironment::new();
    let workspace = &environment.root;

    for (path, expected_read, expected_write, expected_hidden) in cases {
        environment.create_file(path);

        let read_access = environment.check_access(workspace, path, false);
        let write_access = environment.check_access(workspace, path, true);
        let is_hidden = environment.is_hidden(SandboxKind::BuiltIn, workspace, path);

        assert_eq!(read_access, expected_read, "{path}");
        assert_eq!(write_access, expected_write, "{path}");
        assert_eq!(is_hidden, expected_hidden, "{path}");
        assert!(
            !environment.is_hidden(SandboxKind::Codex, workspace, path),
            "{path}"
        );
    }
}

#[test]
fn paths_outside_workspace_need_approval_or_are_denied() {
    let environment = TestEnvironment::new();
    let workspace = environment.root.join("workspace");

    for (path, expected) in [
        ("project/main.rs", ASK_OUTSIDE),
        ("home/.ssh/config", ASK_OUTSIDE),
        (
            "/proc/version",
            FileAccess::Deny {
                denied_root: "/proc",
            },
        ),
    ] {
        assert_eq!(
            environment.check_access(&workspace, path, false),
            expected,
            "{path}"
        );
    }
    assert!(environment.is_hidden(SandboxKind::BuiltIn, &workspace, "project/depute.toml"));
}

#[test]
fn symlink_is_secret_by_own_name_or_target_name() {
    let environment = TestEnvironment::new();
    let root = &environment.root;
    symlink("settings", root.join(".env")).unwrap();
    symlink("tls.key", root.join("link")).unwrap();

    for path in [".env", "link"] {
        assert_eq!(environment.check_access(root, path, false), ASK_SECRET);
    }
}

#[test]
fn sandbox_policy_makes_workspace_writable_only_if_permitted() {
    let environment = TestEnvironment::new();
    let workspace = environment.root.join("project");
    let temp_directory = environment.root.join("tmp");

    for kind in [SandboxKind::BuiltIn, SandboxKind::Codex] {
        let build_policy = |may_write| {
            let temp_directories = vec![temp_directory.clone()];
            environment
                .policy
                .build_sandbox_policy(kind, &workspace, may_write, temp_directories)
        };

        let read_write = build_policy(true);
        assert_eq!(read_write.writable, [&*temp_directory, &*workspace]);
        assert!(read_write.readable.is_empty());

        let read_only = build_policy(false);
        assert_eq!(read_only.writable, [&*temp_directory]);
        assert_eq!(read_only.readable, [&*workspace]);
    }
}

#[test]
fn secret_files_are_detected_by_name() {
    let secret_names = ".env .ENV .env.local prod.env .envrc a.pem tls.key a.p12 a.pfx a.jks \
        a.keystore a.tfvars a.tfstate id_rsa id_dsa id_ecdsa.bak id_ed25519 .ssh secrets.yaml \
        secrets.yml credentials.toml .credentials.json";
    let other_names = ".env.example .env.sample .env.template .env.dist env environment.rs \
        id_rsa.pub key.rs secrets.rs credentials main.aws .git";

    for (names, expected) in [(secret_names, true), (other_names, false)] {
        for name in names.split(' ') {
            assert_eq!(is_secret_name(name.as_ref()), expected, "{name}");
        }
    }
}

#[test]
fn resolve_symlinks_matches_kernel_and_accepts_missing_paths() {
    let temp_directory = tempfile::tempdir().unwrap();
    let root = temp_directory.path().canonicalize().unwrap();
    fs::create_dir_all(root.join("a/b")).unwrap();
    for (target, link) in [
        ("a/b", "deep"),
        ("../missing", "a/dangling"),
        ("loop", "loop"),
    ] {
        symlink(target, root.join(link)).unwrap();
    }

    for (path, expected) in [
        ("./a/../x", "x"),
        ("deep/../x", "a/x"),
        ("a/dangling/x", "missing/x"),
        ("missing/../deep", "a/b"),
    ] {
        let real_path = resolve_symlinks(&root.join(path)).unwrap();
        assert_eq!(real_path, root.join(expected), "{path}");
    }
    assert!(resolve_symlinks(&root.join("loop")).is_err());
}
