//! Snapshots of the user's working tree.

use super::TestEnvironment;

#[tokio::test]
async fn snapshot_has_uncommitted_files_and_modifies_nothing() {
    let environment = TestEnvironment::new();
    let head = environment.run_script("git rev-parse HEAD");
    assert_eq!(environment.take_snapshot().await.commit, head);

    environment.run_script(
        "touch deleted hidden; git add .; git commit -qm two; echo 9 > a; git stash -q
        printf 'a\\nignored\\n' > .gitignore; echo staged > a; git add a; echo unstaged > a
        git update-index --assume-unchanged hidden; echo edit > hidden
        rm deleted; touch ignored; echo new > sub/new; ln -s a link; chmod +x sub/b",
    );
    let git_state = environment.read_git_state();

    let snapshot = environment.take_snapshot().await;

    assert_eq!(snapshot.warnings, []);
    assert_eq!(environment.read_git_state(), git_state);
    let commit = &snapshot.commit;
    assert_eq!(
        environment.run_script(&format!(
            "git diff-tree -r --name-status HEAD {commit} | xargs; git show {commit}:a"
        )),
        "A .gitignore M a D deleted M hidden A link M sub/b A sub/new\nunstaged"
    );
    assert_eq!(environment.take_snapshot().await, snapshot);
}

#[tokio::test]
async fn snapshot_omits_unsafe_paths_with_warnings() {
    let environment = TestEnvironment::new();
    environment.run_script(
        "git config filter.crypt.clean 'tr a-z n-za-m'; git config filter.crypt.smudge 'tr a-z n-za-m'
        echo '*.bin filter=crypt' > .gitattributes; echo plain | tee touched.bin edited.bin prod.env
        git add .; git commit -qm two
        touch -t 202001010000 touched.bin; echo new | tee edited.bin new.bin prod.env .env id_rsa
        git add id_rsa; git init -q nested; truncate -s 2G large",
    );

    let snapshot = environment.take_snapshot().await;

    assert_eq!(
        snapshot.commit,
        environment.run_script("git rev-parse HEAD")
    );
    let listed_paths: Vec<_> = snapshot
        .warnings
        .iter()
        .map(|warning| warning.message.split_once(": ").unwrap().1)
        .collect();
    assert_eq!(
        listed_paths,
        [
            ".env, id_rsa, prod.env.",
            "edited.bin, new.bin, touched.bin.",
            "nested/.",
            "large."
        ]
    );
}

#[tokio::test]
async fn snapshot_omits_state_directory_and_configuration() {
    let mut environment = TestEnvironment::new();
    environment.run_script("mkdir state; touch state/store depute.toml");
    environment.workspaces = super::LocalWorkspaces::new(environment.repository.join("state"))
        .with_config_path(Some(environment.repository.join("depute.toml")));

    let snapshot = environment.take_snapshot().await;

    assert_eq!(environment.list_branch_files(&snapshot.commit), "a sub/b");
}
