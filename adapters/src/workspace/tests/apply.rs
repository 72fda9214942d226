//! Showing and applying work, and pruning its branches.

use depute_actors::{Code, DiffFormat, Result, SessionId, Work, Workspaces};

use super::TestEnvironment;

const CHECKSUM_SCRIPT: &str = "find . -name .git -prune -o -print -type f -exec cksum {} + | sort";

async fn apply_work(environment: &TestEnvironment, work: &[&Work]) -> Result<Vec<String>> {
    let work: Vec<Work> = work.iter().copied().cloned().collect();
    let session = SessionId(uuid::Uuid::nil());
    let workspaces = &environment.workspaces;
    workspaces
        .apply_work(&environment.repository, session, &work)
        .await
}

#[tokio::test]
async fn apply_keeps_user_edits_stages_nothing_and_is_idempotent() {
    let environment = TestEnvironment::new();
    environment.run_script(
        "seq 9 > a; git commit -qam two; echo uncommitted >> a; chmod 600 a; echo dist > .gitignore
        git config diff.external false; git config diff.noprefix true",
    );
    let work = environment
        .create_work(
            &[],
            "sed s/5/five/ a > new; mv new a; rm -r sub; ln -s a sub
            mkdir dist; touch dist/:page; git add -f dist",
        )
        .await;
    environment.run_script("sed s/1/one/ a > new; cat new > a; rm new");
    let git_state = environment.read_git_state();

    let paths = apply_work(&environment, &[&work]).await.unwrap();

    assert_eq!(paths, ["a", "dist/:page", "sub", "sub/b"]);
    assert_eq!(
        environment.run_script("xargs < sub; find a -perm 600"),
        "one 2 3 4 five 6 7 8 9 uncommitted\na"
    );
    assert_eq!(environment.read_git_state(), git_state);
    assert_eq!(apply_work(&environment, &[&work]).await, Ok(Vec::new()));

    let diff = environment
        .workspaces
        .diff_work(&environment.repository, &[work], DiffFormat::Patch)
        .await
        .unwrap();
    assert!(diff.starts_with(b"diff --git a/a b/a\n"));
}

#[tokio::test]
async fn conflicting_apply_changes_nothing_and_names_paths() {
    for (child_script, user_script, expected_path) in [
        ("echo child > a", "echo user > a", "a"),
        ("rm a", "echo user > a", "a"),
        ("echo child > c", "echo user > c; echo c > .gitignore", "c"),
        (
            "echo child > c",
            "mkdir c; touch c/d; echo c > .gitignore",
            "c",
        ),
        (
            "mkdir c; touch c/d",
            "ln -s sub c; echo c > .gitignore",
            "c/d",
        ),
    ] {
        let environment = TestEnvironment::new();
        let work = environment
            .create_work(&[], &format!("{child_script}; touch added"))
            .await;
        environment.run_script(user_script);
        let checksums = environment.run_script(CHECKSUM_SCRIPT);

        let error = apply_work(&environment, &[&work]).await.unwrap_err();

        assert_eq!(error.code, Code::MergeConflict, "{user_script}: {error}");
        let expected = format!(" to {expected_path}.");
        assert!(error.message.contains(&expected), "{user_script}: {error}");
        assert_eq!(environment.run_script(CHECKSUM_SCRIPT), checksums);
    }
}

#[tokio::test]
async fn apply_keeps_emptied_workspace_directory() {
    let mut environment = TestEnvironment::new();
    environment.repository.push("sub");
    let work = environment.create_work(&[], "rm b").await;

    assert_eq!(apply_work(&environment, &[&work]).await.unwrap(), ["sub/b"]);
    assert_eq!(environment.run_script("ls -A"), "");
}

#[tokio::test]
async fn final_tasks_that_conflict_are_not_applied() {
    let environment = TestEnvironment::new();
    let left = environment.create_work(&[], "echo left > a").await;
    let right = environment.create_work(&[], "echo right > a").await;

    let error = apply_work(&environment, &[&left, &right])
        .await
        .unwrap_err();

    assert_eq!(error.code, Code::MergeConflict);
    assert!(error.message.contains("each other in a."), "{error}");
    assert_eq!(environment.run_script("git status --porcelain"), "");
}

#[tokio::test]
async fn prune_deletes_only_applied_and_contained_branches() {
    let environment = TestEnvironment::new();
    let session = SessionId(uuid::Uuid::now_v7());
    let other_work = environment.create_work(&[], "touch other").await;

    let mut work: Vec<Work> = Vec::new();
    for (number, input_index) in [(1, None), (2, Some(0)), (3, None), (4, Some(2))] {
        let inputs = Vec::from_iter(input_index.map(|index: usize| &work[index]));
        let mut spec = environment.build_spec(&inputs).await;
        spec.attempt = session.to_run_id(number).to_attempt_id(1);
        work.push(
            environment
                .run_in_checkout(&spec, &format!("touch {number}"))
                .await,
        );
    }
    let workspaces = &environment.workspaces;
    workspaces
        .apply_work(&environment.repository, session, &work[1..2])
        .await
        .unwrap();

    workspaces
        .prune_branches(&session.to_short_string())
        .await
        .unwrap();

    let mut expected = [&other_work, &work[3]].map(|work| work.branch.clone().unwrap());
    expected.sort();
    assert_eq!(
        environment.run_script("git branch --list 'depute/*' --format='%(refname:short)'"),
        expected.join("\n")
    );
    assert_eq!(workspaces.list_branch_sessions().len(), 1);
}

#[tokio::test]
async fn changes_to_filtered_files_are_not_applied() {
    for (child_script, user_script, expected_paths) in [
        ("mv s.dat t.dat", "true", "s.dat, t.dat"),
        ("mv s.dat t; rm .gitattributes", "true", "s.dat"),
        (
            "echo 'n filter=rot' >> .gitattributes; echo new > n",
            "true",
            "n",
        ),
        (
            "echo child > a",
            "echo user > a; echo 'a filter=x' >> .gitattributes",
            "a",
        ),
    ] {
        let environment = TestEnvironment::new();
        environment.run_script(
            "for key in clean smudge; do git config filter.rot.$key 'tr a-z n-za-m'; done
            echo '*.dat filter=rot' > .gitattributes; echo plain > s.dat
            git add .; git commit -qm two",
        );
        let work = environment.create_work(&[], child_script).await;
        environment.run_script(user_script);
        let checksums = environment.run_script(CHECKSUM_SCRIPT);

        let error = apply_work(&environment, &[&work]).await.unwrap_err();

        let expected = format!("does not run: {expected_paths}.");
        assert!(error.message.contains(&expected), "{child_script}: {error}");
        assert_eq!(environment.run_script(CHECKSUM_SCRIPT), checksums);
    }
}

#[tokio::test]
async fn apply_writes_no_secret_file_to_object_database() {
    for user_script in ["true", "git rm -q --cached .env; echo .env > .gitignore"] {
        let environment = TestEnvironment::new();
        environment.run_script("echo K=old > .env; git add .; git commit -qm two");
        let work = environment.create_work(&[], "echo K=new > .env").await;
        environment.run_script(&format!("{user_script}; echo K=private > .env"));

        let error = apply_work(&environment, &[&work]).await.unwrap_err();

        assert_eq!(error.code, Code::MergeConflict, "{error}");
        let script = "cat .env; git cat-file -e $(git hash-object .env) || echo absent";
        assert_eq!(environment.run_script(script), "K=private\nabsent");

        environment.run_script("git checkout -q HEAD .env");
        assert_eq!(apply_work(&environment, &[&work]).await.unwrap(), [".env"]);
        assert_eq!(apply_work(&environment, &[&work]).await, Ok(Vec::new()));
    }
}

#[tokio::test]
async fn conflict_message_says_whether_work_was_applied() {
    let environment = TestEnvironment::new();
    let work = environment.create_work(&[], "echo child > a").await;

    for expected in ["or stash their changes", "was already applied"] {
        environment.run_script("echo user > a");
        let error = apply_work(&environment, &[&work]).await.unwrap_err();
        assert!(error.message.contains(expected), "{error}");

        environment.run_script("git stash -q");
        assert_eq!(apply_work(&environment, &[&work]).await.unwrap(), ["a"]);
    }
}
