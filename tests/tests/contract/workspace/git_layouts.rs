//! A worktree's branch contains exactly the child's changes, in any repository layout and under any
//! git configuration.

use depute::{ArtifactKind, Permissions, RunView, Session, SessionSpec, Status};
use depute_tests::fixtures::tools::{ToolFixture, ToolStep, run_shell_in, run_step_task};

use super::build_isolated_task;

/// Defines shell functions for a setup script. `init NAME [OPTIONS]` creates a repository with one
/// commit, and enters it.
const SETUP_FUNCTIONS: &str = r#"
    export GIT_AUTHOR_NAME=t GIT_COMMITTER_NAME=t EMAIL=t@t
    commit() { git add . 2>/dev/null; git commit -qm commit; }
    init() {
        git init -q "$@"; cd "$1"; mkdir app lib
        for file in app/edited app/removed app/script lib/other top; do echo old > $file; done
        commit
    }
    init_submodule() {
        (init origin); init outer
        git -c protocol.file.allow=always submodule -q add ../origin inner; commit; cd inner
    }"#;

/// Edits a file without changing its size, removes one, changes a mode and adds a file.
const EDIT_COMMAND: &str =
    "echo new > app/edited; rm app/removed; chmod +x app/script; echo new > app/added";
const EDIT_CHANGES: &str = "A app/added M app/edited D app/removed M app/script";

const COMMIT_COMMAND: &str = "touch app/added; git add app/added &&
    git -c user.name=t -c user.email=t@t commit -qm by-child";

/// Prints a checksum of each file, except those in which git stores objects and references.
const SNAPSHOT_SCRIPT: &str = "find . -type f ! -path '*/objects/*' ! -path '*/refs/*/depute*/*' \
    ! -path '*/reftable/*' ! -name packed-refs -exec cksum {} + | sort";

/// A repository, and a session whose workspace is in it.
struct RepositoryFixture {
    fixture: ToolFixture,
    spec: SessionSpec,
    session: Session,
    /// `HEAD`, or the snapshot if the setup script leaves uncommitted changes.
    base: String,
}

impl RepositoryFixture {
    /// Runs `setup_script`. The directory in which it ends becomes the workspace.
    async fn new(setup_script: &str, permissions: Permissions) -> Self {
        let fixture = ToolFixture::new().await;
        let output = fixture.run_shell(&format!("{SETUP_FUNCTIONS}\n{setup_script}\npwd"));
        let spec = SessionSpec {
            workspace: output.lines().last().unwrap().into(),
            allow: vec!["shell".into()],
            ..fixture.build_spec(permissions)
        };

        let session = fixture.handle.session(spec.clone()).await.unwrap();
        let mut base = "HEAD".to_owned();
        if setup_script.contains("untracked") {
            let workspaces = &fixture.handle.services().workspaces;
            let snapshot = workspaces.take_snapshot(&spec.workspace).await.unwrap();
            base = snapshot.unwrap().commit;
        }

        Self {
            base,
            fixture,
            spec,
            session,
        }
    }

    fn run_shell(&self, script: &str) -> String {
        run_shell_in(&self.spec.workspace, script)
    }

    fn take_snapshot(&self) -> String {
        let references = self.run_shell("git for-each-ref | grep -v 'heads/depute.*/' || true");
        references + &self.fixture.run_shell(SNAPSHOT_SCRIPT)
    }

    async fn run_isolated_command(&self, command: &str) -> (RunView, Vec<String>) {
        run_step_task(
            &self.session,
            build_isolated_task([ToolStep::run_command(command)]),
        )
        .await
    }

    /// Asserts that a child that runs `command` completes with `expected_changes` on its branch, and
    /// that no worktree remains. Returns the branch.
    async fn assert_changes(&self, command: &str, expected_changes: &str) -> Option<String> {
        let (run, results) = self.run_isolated_command(command).await;
        assert_eq!(
            run.status,
            Status::Completed,
            "{command}: {:?}",
            run.warnings
        );

        let mut artifacts = run.artifacts.into_iter();
        let branch = artifacts
            .find(|artifact| artifact.kind == ArtifactKind::Branch)
            .map(|artifact| artifact.path);
        let changes = branch.as_ref().map(|branch| {
            self.run_shell(&format!(
                "git diff-tree -r --name-status {} {branch} | xargs",
                self.base
            ))
        });

        let expected = (!expected_changes.is_empty()).then(|| format!("{expected_changes}\n"));
        assert_eq!(changes, expected, "{command}: {results:?}");
        assert_eq!(self.fixture.run_shell("ls -A ../state/worktrees"), "");
        branch
    }
}

/// Runs children that change nothing, edit files, and commit in the sandbox.
async fn check_layout(setup_script: &str) {
    let repository = RepositoryFixture::new(setup_script, Permissions::Edit).await;
    let initial_snapshot = repository.take_snapshot();

    repository.assert_changes("true", "").await;
    repository.assert_changes(EDIT_COMMAND, EDIT_CHANGES).await;
    let branch = repository
        .assert_changes(COMMIT_COMMAND, "A app/added")
        .await
        .unwrap();

    let base = &repository.base;
    let subjects = repository.run_shell(&format!("git log --format=%s {base}..{branch}"));
    assert_eq!(subjects, "by-child\n");
    assert_eq!(repository.take_snapshot(), initial_snapshot);
}

/// Defines one test of [`check_layout`] for each row.
macro_rules! define_layout_tests {
    ($($name:ident: $setup_script:expr,)+) => {
        mod branch_contains_only_child_changes {
            $(
                #[tokio::test]
                async fn $name() {
                    super::check_layout($setup_script).await;
                }
            )+
        }
    };
}

define_layout_tests! {
    in_default_repository: "init repo",
    in_sparse_checkout: "init repo; git sparse-checkout set app",
    in_sparse_checkout_without_cone: "init repo; git sparse-checkout set --no-cone /app/",
    with_sparse_index: "init repo; git sparse-checkout set --sparse-index app",
    in_sparse_partial_clone: "(init origin; echo unique > lib/other; commit
        git config uploadpack.allowFilter true)
        git clone -q --sparse --filter=blob:none file://$PWD/origin repo; cd repo
        git sparse-checkout set app",
    in_shallow_clone: "(init origin; echo new > top; commit)
        git clone -q --depth 1 file://$PWD/origin repo; cd repo",
    in_clone_with_alternates: "(init origin); git clone -q --shared origin repo; cd repo",
    in_submodule: "init_submodule",
    in_submodule_with_worktree_config: "init_submodule; git config extensions.worktreeConfig true",
    in_superproject: "init_submodule; cd ..; git config submodule.recurse true",
    with_shared_core_worktree: "init repo; git config core.worktree $PWD
        git config extensions.worktreeConfig true",
    with_separate_git_directory: "init repo --separate-git-dir storage",
    in_linked_sparse_worktree: "init repo; git worktree add -q ../linked; cd ../linked
        git sparse-checkout set app",
    in_worktree_of_bare_repository: "(init origin); git clone -q --bare origin bare; cd bare
        git worktree add -q ../linked; git config extensions.worktreeConfig true; cd ../linked",
    with_detached_head_and_uncommitted_changes: "init repo; git checkout -q --detach
        echo staged > top; git add top; rm lib/other; echo new > untracked",
    with_sha256: "init repo --object-format=sha256",
    // Before version 2.45, git ignores the variable.
    with_reftable: "export GIT_DEFAULT_REF_FORMAT=reftable; init repo",
    with_branch_named_depute: "init repo; git branch depute",
    with_packed_references_and_no_reflog: "init repo; git branch depute; git pack-refs --all
        git config core.logAllRefUpdates false; rm -r .git/logs",
    with_ignore_stat: "init repo; git config core.ignoreStat true",
    with_index_optimizations: "init repo; git config feature.manyFiles true
        git config core.checkStat minimal; git config core.trustctime false",
    with_split_index: "init repo; git config core.splitIndex true",
    with_settings_of_other_file_system: "init repo; git config core.fileMode false
        git config core.ignoreCase true; git config core.symlinks false",
    with_strict_line_endings: "init repo; git config core.autocrlf true
        git config core.safecrlf true",
    with_unnormalized_blobs: r"init repo; printf 'a\r\nb\n' > mixed; echo '$Id: old $' > id; commit
        printf 'mixed text eol=crlf\nid ident\n' > .gitattributes
        git add .gitattributes; git commit -qm attributes",
}

#[tokio::test]
async fn changes_are_captured_regardless_of_index_flags_and_file_types() {
    let repository = RepositoryFixture::new("init repo", Permissions::Full).await;

    for (command, expected_changes) in [
        ("git update-index --assume-unchanged top; echo new > top", "M top"),
        ("git update-index --assume-unchanged top; rm top", "D top"),
        ("git update-index --skip-worktree top; echo new > top", "M top"),
        ("git sparse-checkout set app; echo new > top", "M top"),
        ("touch empty; git add -N empty", "A empty"),
        ("mv lib moved; ln -s moved lib", "A lib D lib/other A moved/other"),
        ("rm top; ln -s app top", "T top"),
        ("rm top; mkfifo top .gitignore app/.gitattributes", "D top"),
        ("echo new > lib/new; chmod 0 lib", "A lib/new"),
        ("echo partial > app/.depute-0123456789abcdef", ""),
        (
            "echo new > top; for name in index HEAD $(git symbolic-ref HEAD); do
                touch $(git rev-parse --git-path $name).lock; done",
            "M top",
        ),
        (
            "git checkout -q --detach; echo stashed > top; git -c user.name=t -c user.email=t@t stash -q
            echo new > top; git add top; git -c user.name=t -c user.email=t@t commit -qm two; git stash pop
            git checkout --theirs top; git reset -q",
            "M top",
        ),
    ] {
        repository.assert_changes(command, expected_changes).await;
    }
}

#[tokio::test]
async fn files_outside_sparse_checkout_are_captured_and_never_deleted() {
    let setup_script = "init repo; git sparse-checkout set app";
    let repository = RepositoryFixture::new(setup_script, Permissions::Full).await;

    repository
        .assert_changes("mkdir lib; echo new > lib/new", "A lib/new")
        .await;
    repository
        .assert_changes("mkdir lib; echo new > lib/other", "M lib/other")
        .await;

    for command in [
        "echo new > lib",
        "echo new > 'git~1'",
        "rm $(git rev-parse --git-path index)",
    ] {
        let (run, _) = repository.run_isolated_command(command).await;

        assert_eq!(run.status, Status::Partial, "{command}");
        assert!(
            std::fs::exists(&run.artifacts[0].path).unwrap(),
            "{command}"
        );
    }
}

#[tokio::test]
async fn unmodified_file_is_not_renormalized() {
    let setup_script = r"init repo; printf 'a\r\nb\n' > mixed; printf 'a\r\n' > crlf; commit
        echo 'mixed text eol=crlf' > .gitattributes
        git add .gitattributes; git commit -qm attributes";
    let repository = RepositoryFixture::new(setup_script, Permissions::Edit).await;

    repository
        .assert_changes("touch -t 202001010000 mixed", "")
        .await;
    let command = "echo '* text' > .gitattributes; touch -t 202001010000 mixed crlf";
    repository.assert_changes(command, "M .gitattributes").await;
}

#[tokio::test]
async fn file_name_that_differs_only_in_case_is_captured() {
    let setup_script = "init repo; git config core.ignoreCase true";
    let repository = RepositoryFixture::new(setup_script, Permissions::Edit).await;
    let ignores_case = repository.spec.workspace.join("TOP").exists();

    let expected_changes = if ignores_case { "M top" } else { "A TOP" };
    repository
        .assert_changes("echo new > TOP", expected_changes)
        .await;
}

#[tokio::test]
async fn changes_are_captured_with_split_index_and_skipped_hash() {
    let setup_script = "init repo; git config core.splitIndex true; git config index.skipHash true";
    let repository = RepositoryFixture::new(setup_script, Permissions::Edit).await;

    repository.assert_changes(EDIT_COMMAND, EDIT_CHANGES).await;
}
