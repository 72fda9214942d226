//! Creation, commit and removal of one checkout.

use std::time::Duration;
use std::{fs, io};

use depute_actors::Workspaces;

use super::{TestEnvironment, generate_attempt_id, run_script};
use crate::config::Environment;
use crate::workspace::LocalWorkspaces;
use crate::workspace::local::format_worktree_name;
use crate::workspace::worktree::Worktree;

#[tokio::test]
async fn close_worktree_commits_all_changes_to_branch() {
    let environment = TestEnvironment::new();
    let repository = &environment.repository;
    let cases = [
        ("true", None),
        ("echo 3 > 'c 文'; rm a", Some("c 文 sub/b")),
        (
            "echo 3 > c; git add c; git commit -qm two",
            Some("a c sub/b"),
        ),
        (
            "git checkout -q --detach; echo 3 > c; git add c; git commit -qm two; echo 4 > d",
            Some("a c d sub/b"),
        ),
        (
            "rm -r a sub; mkdir a; echo 3 > a/c; echo 4 > sub",
            Some("a/c sub"),
        ),
        (
            "git init -q inner; echo 3 > inner/c",
            Some("a inner/c sub/b"),
        ),
        ("echo invalid > .git; echo 3 > c", Some("a c sub/b")),
    ];

    for (script, expected_files) in cases {
        let owner = generate_attempt_id();
        let directory = environment.open_worktree(repository, owner).await;
        run_script(&directory, script);

        let branch = environment.close_worktree(repository, owner).await;

        let files = branch.map(|branch| environment.list_branch_files(&branch));
        assert_eq!(files.as_deref(), expected_files, "{script}");
        assert!(!directory.exists());
    }

    let status_script = "git status --porcelain; git worktree list | wc -l";
    assert_eq!(run_script(repository, status_script), "1");
    assert_eq!(
        run_script(repository, "git branch --list 'depute/*' | wc -l"),
        "6"
    );
}

#[tokio::test]
async fn reopened_worktree_contains_earlier_changes() {
    let environment = TestEnvironment::new();
    let workspace = environment.repository.join("sub");
    let owner = generate_attempt_id();
    let directory = environment.open_worktree(&workspace, owner).await;
    run_script(&directory, "echo more >> b");

    for scenario in ["after a crash", "after a close"] {
        let directory = environment.open_worktree(&workspace, owner).await;
        assert_eq!(run_script(&directory, "cat b"), "2\nmore", "{scenario}");

        let branch = environment.close_worktree(&workspace, owner).await;
        assert!(branch.is_some(), "{scenario}");
    }
}

#[tokio::test]
async fn repository_hooks_and_filters_are_not_executed() {
    let environment = TestEnvironment::new();
    let repository = &environment.repository;
    let program = environment.root.path().join("program");
    let trace_file = environment.root.path().join("trace");
    let program_text = format!(
        "#!/bin/sh\necho \"$0 $*\" >> {}\nexit 1\n",
        trace_file.display()
    );
    fs::write(&program, program_text).unwrap();

    let setup_script = r#"
        chmod +x "$program"
        echo '* filter=a=b' > .gitattributes; git add .; git commit -qm two
        mkdir -p .git/hooks
        for hook in post-checkout pre-commit post-commit reference-transaction post-index-change; do
            cp "$program" .git/hooks/$hook
        done
        for key in core.fsmonitor filter.a=b.clean filter.a=b.smudge gpg.program; do
            git config $key "$program"
        done
        git config commit.gpgSign true"#;
    run_script(
        repository,
        &format!("program={}; {setup_script}", program.display()),
    );

    let owner = generate_attempt_id();
    let directory = environment.open_worktree(repository, owner).await;
    run_script(&directory, "echo changed > a");
    let branch = environment.close_worktree(repository, owner).await;

    assert!(branch.is_some());
    assert_eq!(fs::read_to_string(&trace_file).ok(), None);

    run_script(repository, "git status");
    assert!(
        trace_file.exists(),
        "git without overrides runs the program"
    );
}

#[tokio::test]
async fn invalid_workspace_error_names_cause() {
    let environment = TestEnvironment::new();
    let workspaces = &environment.workspaces;

    for (name, expected) in [("a", "not a directory"), ("missing", "missing")] {
        let path = environment.repository.join(name);
        let error = workspaces.resolve(&path).unwrap_err();
        assert!(error.message.contains(expected), "{error}");
    }

    let error = workspaces
        .open_worktree(environment.root.path(), generate_attempt_id(), None)
        .await
        .unwrap_err();
    assert!(
        error.message.contains("a repository with a commit"),
        "{error}"
    );
}

#[tokio::test]
async fn persist_fails_for_missing_paths() {
    let environment = TestEnvironment::new();
    let repository = &environment.repository;
    run_script(repository, "ln -s nonexistent dangling");
    let paths = ["sub/b", "sub", "missing", "dangling"].map(String::from);

    let results = environment.workspaces.persist(repository, &paths).await;

    let not_found = Err(io::ErrorKind::NotFound);
    assert_eq!(results, [Ok(()), Ok(()), not_found, not_found]);
}

#[tokio::test]
async fn old_git_is_rejected_with_its_version() {
    let environment = TestEnvironment::new();
    let root = environment.root.path();
    let script = r"printf '#!/bin/sh\necho git version 2.30.2\n' > git; chmod +x git";
    run_script(root, script);
    let workspaces = LocalWorkspaces::new(root.join("state"))
        .with_environment(Environment::default().with("PATH", root.to_str().unwrap()));

    let error = workspaces
        .check_worktree(&environment.repository)
        .await
        .unwrap_err();

    let expected = r#"git 2.38 or later is required, got "git version 2.30.2""#;
    assert!(error.message.contains(expected), "{error}");
}

#[tokio::test]
async fn incomplete_checkout_is_recreated_on_open_and_removed_on_prune() {
    let environment = TestEnvironment::new();
    let TestEnvironment {
        repository,
        workspaces,
        ..
    } = &environment;
    let leftovers_script = "git for-each-ref refs/heads/depute; ls -A ../state/worktrees
        find .git -name '*.lock' -o -name worktrees";

    // Each script recreates the state that a crash during one step of the creation leaves.
    for crash_script in [
        "rm a",
        ": > $git_dir/commondir; touch $git_dir/locked",
        "rm -r $PWD $git_dir/gitdir",
        "mv $reference $reference.lock; rm -r $PWD $git_dir",
    ] {
        for is_resumed in [false, true] {
            let owner = generate_attempt_id();
            let directory = environment.open_worktree(repository, owner).await;
            let prelude = "git_dir=$(git rev-parse --git-dir); mv $PWD.json $PWD.incomplete
                reference=$(git rev-parse --git-path $(git symbolic-ref HEAD))";
            run_script(&directory, &format!("{prelude}; {crash_script}"));

            if is_resumed {
                environment.open_worktree(repository, owner).await;
                assert!(directory.join("a").exists(), "{crash_script}");
            }
            for name in workspaces.list_worktrees() {
                workspaces.close_orphaned_worktree(&name).await.unwrap();
            }

            assert_eq!(
                run_script(repository, leftovers_script),
                "",
                "{crash_script}"
            );
        }
    }
}

#[tokio::test]
async fn metadata_without_branch_field_uses_default_branch() {
    let environment = TestEnvironment::new();
    let repository = &environment.repository;
    let owner = generate_attempt_id();
    let directory = environment.open_worktree(repository, owner).await;
    run_script(
        &directory,
        r#"echo 3 > c; sed 's/,"branch":"[^"]*"//' $PWD.json > old; mv old $PWD.json"#,
    );

    let branch = environment.close_worktree(repository, owner).await.unwrap();

    assert_eq!(branch, format!("depute/{}", format_worktree_name(owner)));
    assert_eq!(environment.list_branch_files(&branch), "a c sub/b");
}

#[tokio::test]
async fn mode_changes_are_committed_with_file_mode_disabled() {
    let environment = TestEnvironment::new();
    let repository = &environment.repository;
    run_script(repository, "git config core.fileMode false");
    let owner = generate_attempt_id();

    // Each case resumes the branch of the previous one.
    for (script, path, expected_mode, expected_contents) in [
        (
            "git update-index --chmod=+x a; git commit -qm two",
            "a",
            "100755",
            "1",
        ),
        (
            "git update-index --chmod=-x a; git commit -qm three; echo 3 > a",
            "a",
            "100644",
            "3",
        ),
        ("echo 4 > c; git add --chmod=+x c", "c", "100755", "4"),
        ("chmod -x c", "c", "100644", "4"),
    ] {
        let directory = environment.open_worktree(repository, owner).await;
        run_script(&directory, script);

        let branch = environment.close_worktree(repository, owner).await.unwrap();

        let entry = run_script(repository, &format!("git ls-tree {branch} {path}"));
        assert!(entry.starts_with(expected_mode), "{script}: {entry}");
        let contents = run_script(repository, &format!("git show {branch}:{path}"));
        assert_eq!(contents, expected_contents, "{script}");
    }
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn large_commit_outlasts_halt_timeout() {
    let environment = TestEnvironment::new();
    let owner = generate_attempt_id();
    let directory = environment
        .open_worktree(&environment.repository, owner)
        .await;
    for index in 0..3000 {
        fs::write(directory.join(format!("file-{index}")), index.to_string()).unwrap();
    }
    let runner = environment.workspaces.create_runner();
    let runner = runner.with_idle_timeout(Duration::from_millis(300));
    let state_directory = environment.root.path().join("state");
    let worktree = Worktree::lock(runner, &state_directory, &format_worktree_name(owner))
        .await
        .unwrap();

    let result = worktree.close_checkout(&[]).await.unwrap().unwrap();

    assert!(result.error.is_none(), "{:?}", result.error);
    let work = result.work.unwrap();
    assert_eq!(work.files.len(), 3000);
    assert!(work.diff.ends_with("[The diff is truncated at 64 KiB.]\n"));
}

#[tokio::test]
async fn close_without_open_returns_work_of_earlier_attempt() {
    let environment = TestEnvironment::new();
    let spec = environment.build_spec(&[]).await;
    let work = environment.run_in_checkout(&spec, "echo 3 > c").await;

    assert!(work.branch.is_some());
    assert_eq!(environment.close_checkout(&spec).await, work);
}

#[tokio::test]
async fn files_of_setup_and_worktreeinclude_are_not_committed() {
    let environment = TestEnvironment::new();
    environment.run_script(
        r"printf '.env\nlocal/\n' > .worktreeinclude; printf 'local\nother\n' > .gitignore
        git add .; git commit -qm two; mkdir local; echo key > .env; touch local/a other",
    );
    let mut spec = environment.build_spec(&[]).await;
    spec.has_setup = true;
    let workspaces = &environment.workspaces;
    let setup_script = "ln -s /tmp node_modules; echo 3 > a; echo 1 > lock; git init -q tool";

    let checkout = workspaces.open_checkout(&spec).await.unwrap();
    run_script(&checkout.directory, setup_script);
    assert_eq!(environment.close_checkout(&spec).await.branch, None);

    assert!(workspaces.open_checkout(&spec).await.unwrap().needs_setup);
    run_script(&checkout.directory, setup_script);
    workspaces.finish_setup(spec.attempt).await.unwrap();
    assert!(!workspaces.open_checkout(&spec).await.unwrap().needs_setup);

    let script = "test $(cat .env) = key; test -f local/a; test ! -e other
        echo 2 > lock; touch c; git add .env a node_modules c; git commit -qm child";
    let work = environment.run_in_checkout(&spec, script).await;
    assert_eq!(work.files, ["c", "lock"]);
    assert_eq!(environment.run_script("ls -A ../state/worktrees"), "");
}

#[tokio::test]
async fn changes_in_submodule_keep_checkout() {
    let environment = TestEnvironment::new();
    environment.run_script(
        "git clone -q . ../origin; git -c protocol.file.allow=always submodule -q add ../origin inner
        git commit -qm two",
    );
    let initialize = "git -c protocol.file.allow=always submodule -q update --init";

    for (script, is_kept) in [
        (initialize.to_owned(), false),
        ("echo 3 > inner/new".to_owned(), true),
        (format!("{initialize}; echo 3 > inner/a"), true),
        (
            format!("{initialize}; cd inner; echo 3 > a; git commit -qam local"),
            true,
        ),
    ] {
        let owner = generate_attempt_id();
        let repository = &environment.repository;
        let directory = environment.open_worktree(repository, owner).await;
        run_script(&directory, &script);

        let result = environment
            .workspaces
            .close_worktree(repository, owner, &[])
            .await;

        assert_eq!(result.is_err(), is_kept, "{script}: {result:?}");
        assert_eq!(directory.exists(), is_kept, "{script}");
    }
}
