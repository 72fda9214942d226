//! Changes to `protected_paths`.

use depute_actors::Workspaces;

use super::{TestEnvironment, generate_attempt_id, run_script};

#[tokio::test]
async fn changes_are_found_in_repository_worktree_and_plain_directory() {
    let environment = TestEnvironment::new();
    environment.run_script(
        "echo '*.log' > .gitignore; mkdir tests; touch tests/moved tests/edited tests/same
        git add .; git commit -qm two; cp -r . ../plain; rm -rf ../plain/.git",
    );
    let repository = &environment.repository;
    let directories = [
        environment
            .open_worktree(repository, generate_attempt_id())
            .await,
        repository.clone(),
        environment.root.path().join("plain"),
    ];
    let workspaces = &environment.workspaces;
    let globs = ["tests/**", "**/conftest.py", "sub"].map(String::from);

    for directory in &directories {
        let baseline = workspaces
            .record_protected_paths(directory, &globs)
            .await
            .unwrap();
        let list_changes = async || {
            let changes = workspaces.list_protected_changes(directory, &globs, &baseline);
            changes.await.unwrap().join(" ")
        };

        run_script(
            directory,
            "mkdir tests/__pycache__; touch tests/__pycache__/a.pyc tests/run.log tests/same other",
        );
        assert_eq!(list_changes().await, "");

        run_script(
            directory,
            "mv tests/moved .; echo x > tests/edited; chmod +x sub/b; touch conftest.py
            echo edited >> .gitignore; test ! -e .git || { git add -A; git commit -qm child; }",
        );
        assert_eq!(
            list_changes().await,
            "conftest.py sub/b tests/edited tests/moved"
        );
    }
}

#[tokio::test]
async fn baseline_ignore_rules_apply_and_patterns_without_slash_match_at_any_depth() {
    let environment = TestEnvironment::new();
    environment.run_script(
        "echo /sub/out > .gitignore; echo local > sub/.gitignore; git add .; git commit -qm two
        mkdir -p .git/info; echo cache >> .git/info/exclude
        cp -r sub ../plain; printf 'out\ncache\n' >> ../plain/.gitignore",
    );
    let workspace = environment.repository.join("sub");
    let directories = [
        environment
            .open_worktree(&workspace, generate_attempt_id())
            .await,
        workspace,
        environment.root.path().join("plain"),
    ];
    let workspaces = &environment.workspaces;
    let globs = ["**/conftest.py", "*.txt", "./top"].map(String::from);

    for directory in &directories {
        let baseline = workspaces
            .record_protected_paths(directory, &globs)
            .await
            .unwrap();
        run_script(
            directory,
            "mkdir out local cache tests hidden; touch out/a.txt local/a.txt cache/a.txt tests/top
            echo conftest.py >> .gitignore; echo '*' > hidden/.gitignore
            touch conftest.py hidden/conftest.py tests/t.txt",
        );

        let changes = workspaces.list_protected_changes(directory, &globs, &baseline);

        assert_eq!(
            changes.await.unwrap(),
            ["conftest.py", "hidden/conftest.py", "tests/t.txt"]
        );
    }
}
