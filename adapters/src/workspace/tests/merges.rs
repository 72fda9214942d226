//! Worktrees that start from upstream work.

use depute_actors::Workspaces;

use super::{TestEnvironment, run_script};

#[tokio::test]
async fn inputs_are_merged_by_commit_and_unchanged_input_is_passed_on() {
    let environment = TestEnvironment::new();
    environment.run_script("echo uncommitted > user");
    let left = environment.create_work(&[], "mv a moved").await;
    let right = environment.create_work(&[], "echo 1 >> sub/b").await;
    let branch = left.branch.as_ref().unwrap();
    environment.run_script(&format!("git branch -f {branch} HEAD"));

    let merged = environment
        .create_work(&[&left, &right], "cat moved sub/b user > all")
        .await;
    let unchanged = environment.create_work(&[&left, &merged], "true").await;

    assert_eq!(left.files, ["a", "moved"]);
    assert_eq!(merged.files, ["all"]);
    assert!(merged.diff.ends_with("+1\n+2\n+1\n+uncommitted\n"));
    assert_eq!(merged.snapshot, left.snapshot);
    assert_eq!(
        (unchanged.commits, unchanged.branch),
        (merged.commits, None)
    );
}

#[tokio::test]
async fn work_from_older_snapshot_moves_onto_newer_one() {
    let environment = TestEnvironment::new();
    environment.run_script("echo first > a");
    let older = environment.create_work(&[], "touch older").await;
    environment.run_script("echo second > a");
    let newer = environment.create_work(&[], "touch newer").await;

    let script = "test $(cat a) = second; test -f older; test -f newer";
    let merged = environment.create_work(&[&newer, &older], script).await;

    assert_eq!(merged.snapshot, newer.snapshot);
}

#[tokio::test]
async fn conflict_is_reported_until_it_is_resolved() {
    let environment = TestEnvironment::new();
    environment.run_script(
        r"printf 'Install\n=======\n<<<<<<< HEAD\n>>>>>>> topic\n\n\n\n' > a
        git config merge.custom.driver 'touch ../executed'; echo 'c merge=custom' > .gitattributes",
    );
    let left = environment
        .create_work(&[], "echo left | tee -a a c; rm sub/b")
        .await;
    let right = environment
        .create_work(&[], "echo right | tee -a a c sub/b")
        .await;
    let spec = environment.build_spec(&[&left, &right]).await;
    let workspaces = &environment.workspaces;

    let checkout = workspaces.open_checkout(&spec).await.unwrap();
    assert_eq!(checkout.conflicts, ["a", "c", "sub/b"]);
    assert_eq!(
        run_script(&checkout.directory, "git status --porcelain | xargs"),
        "UU a AA c DU sub/b"
    );

    // A resume creates a new checkout, which has the remaining conflicts.
    environment.run_in_checkout(&spec, "echo both > c").await;
    let checkout = workspaces.open_checkout(&spec).await.unwrap();
    assert_eq!(checkout.conflicts, ["a", "sub/b"]);

    for (script, expected_paths) in [
        ("git add a; rm sub/b", &["a"][..]),
        ("mv a moved", &["moved"]),
        ("head -7 moved > a; rm moved", &[]),
    ] {
        run_script(&checkout.directory, script);
        let paths = workspaces.list_conflicts(spec.attempt).await.unwrap();
        assert_eq!(paths, expected_paths, "{script}");
    }
    assert!(!environment.root.path().join("executed").exists());
}

#[tokio::test]
async fn conflict_of_child_merge_is_reported() {
    let environment = TestEnvironment::new();
    environment.run_script(
        "git checkout -qb topic; echo topic > a; git commit -qam topic
        git checkout -q -; echo main > a; git commit -qam main",
    );
    let spec = environment.build_spec(&[]).await;
    let workspaces = &environment.workspaces;
    let checkout = workspaces.open_checkout(&spec).await.unwrap();

    for (script, expected_paths) in [
        ("git merge topic || true", &["a"][..]),
        ("git add a", &["a"]),
        ("git commit -qm merged", &["a"]),
        ("cp a sample; echo both > a", &[]),
    ] {
        run_script(&checkout.directory, script);
        let paths = workspaces.list_conflicts(spec.attempt).await.unwrap();
        assert_eq!(paths, expected_paths, "{script}");
    }
}

#[tokio::test]
async fn work_descends_from_input_after_child_resets_branch() {
    let environment = TestEnvironment::new();
    let input = environment.create_work(&[], "touch c").await;

    let work = environment
        .create_work(&[&input], "git reset -q --hard HEAD~1")
        .await;

    let script = format!("git rev-parse {}^", work.commits[0]);
    assert_eq!(environment.run_script(&script), input.commits[0]);
    assert_eq!(work.files, ["c"]);
}
