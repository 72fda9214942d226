mod apply;
mod checkouts;
mod merges;
mod omissions;
mod protected;
mod snapshots;

use std::path::{Path, PathBuf};

use depute_actors::{AttemptId, CheckoutSpec, SessionId, Snapshot, Work, Workspaces};

use super::LocalWorkspaces;
use super::local::build_default_spec;

/// A temporary directory with a state directory, and a repository whose only commit contains the
/// files `a` and `sub/b`.
struct TestEnvironment {
    root: tempfile::TempDir,
    repository: PathBuf,
    workspaces: LocalWorkspaces,
}

impl TestEnvironment {
    fn new() -> Self {
        let root = tempfile::tempdir().unwrap();
        let script = "git init -q repo; cd repo; mkdir sub; echo 1 > a; echo 2 > sub/b; \
            git add .; git commit -qm one";
        run_script(root.path(), script);

        let workspaces = LocalWorkspaces::new(root.path().join("state"));
        let repository = workspaces.resolve(&root.path().join("repo")).unwrap();
        Self {
            root,
            repository,
            workspaces,
        }
    }

    async fn open_worktree(&self, workspace: &Path, owner: AttemptId) -> PathBuf {
        self.workspaces
            .open_worktree(workspace, owner, None)
            .await
            .unwrap()
    }

    async fn close_worktree(&self, workspace: &Path, owner: AttemptId) -> Option<String> {
        self.workspaces
            .close_worktree(workspace, owner, &[])
            .await
            .unwrap()
    }

    /// Runs `script` in the user's working tree.
    fn run_script(&self, script: &str) -> String {
        run_script(&self.repository, script)
    }

    async fn take_snapshot(&self) -> Snapshot {
        let snapshot = self.workspaces.take_snapshot(&self.repository).await;
        snapshot.unwrap().unwrap()
    }

    /// Describes a new worktree on a new snapshot and `inputs`.
    async fn build_spec(&self, inputs: &[&Work]) -> CheckoutSpec {
        CheckoutSpec {
            snapshot: Some(self.take_snapshot().await.commit),
            inputs: inputs.iter().copied().cloned().collect(),
            ..build_default_spec(&self.repository, generate_attempt_id())
        }
    }

    async fn close_checkout(&self, spec: &CheckoutSpec) -> Work {
        let halt_signal = Box::pin(std::future::pending());
        let closed = self.workspaces.close_checkout(spec, &[], halt_signal).await;
        assert_eq!(closed.error, None);
        closed.work.unwrap()
    }

    /// Runs `script` in the worktree of `spec`, and returns its work.
    async fn run_in_checkout(&self, spec: &CheckoutSpec, script: &str) -> Work {
        let checkout = self.workspaces.open_checkout(spec).await.unwrap();
        run_script(&checkout.directory, script);
        self.close_checkout(spec).await
    }

    /// Runs `script` in a new worktree on `inputs`, and returns its work.
    async fn create_work(&self, inputs: &[&Work], script: &str) -> Work {
        self.run_in_checkout(&self.build_spec(inputs).await, script)
            .await
    }

    /// Returns a checksum of the user's index, references and stash.
    fn read_git_state(&self) -> String {
        self.run_script("cksum .git/index .git/HEAD; git for-each-ref | grep -v heads/depute/")
    }

    /// Returns the paths of the files on `branch`, separated by spaces.
    fn list_branch_files(&self, branch: &str) -> String {
        let script = format!("git ls-tree -rz --name-only {branch}");
        let output = run_script(&self.repository, &script);
        output.replace('\0', " ").trim().to_owned()
    }
}

/// Runs `script` in `directory`, asserts that it succeeds, and returns its trimmed output.
fn run_script(directory: &Path, script: &str) -> String {
    let output = std::process::Command::new("sh")
        .args(["-ec", script])
        .current_dir(directory)
        .env("GIT_CONFIG_GLOBAL", "/dev/null")
        .envs(["GIT_AUTHOR_NAME", "GIT_COMMITTER_NAME", "EMAIL"].map(|name| (name, "test")))
        .output()
        .unwrap();

    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{script}: {stderr}");
    String::from_utf8(output.stdout).unwrap().trim().to_owned()
}

fn generate_attempt_id() -> AttemptId {
    SessionId(uuid::Uuid::new_v4())
        .to_run_id(1)
        .to_attempt_id(1)
}
