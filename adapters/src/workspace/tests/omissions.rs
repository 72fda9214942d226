//! The files that are kept out of a branch, and the warnings about them.

use depute_actors::{Work, Workspaces};

use super::{TestEnvironment, run_script};

/// Creates a repository with the included files `.env` and `local/c`, and the tracked `test.pem`.
fn create_environment() -> TestEnvironment {
    let environment = TestEnvironment::new();
    environment.run_script(
        r"printf '.env\rlocal/\r' > .worktreeinclude; printf 'local\nlib\n' > .gitignore
        echo public > test.pem; git add .; git commit -qm two
        mkdir local; echo PRIVATE | tee .env local/c",
    );
    environment
}

/// Runs `script` in a new worktree. Returns its work, and the paths that the warnings name.
async fn run_child(environment: &TestEnvironment, script: &str) -> (Work, String) {
    let workspaces = &environment.workspaces;
    let mut spec = environment.build_spec(&[]).await;
    spec.has_setup = true;
    let checkout = workspaces.open_checkout(&spec).await.unwrap();
    run_script(
        &checkout.directory,
        "mkdir lib; touch -t 202001010000 lib/setup",
    );
    workspaces.finish_setup(spec.attempt).await.unwrap();
    run_script(&checkout.directory, script);

    let halt_signal = Box::pin(std::future::pending());
    let closed = workspaces.close_checkout(&spec, &[], halt_signal).await;
    assert_eq!(closed.error, None);

    let warnings = closed.warnings.iter();
    let listed_paths = warnings
        .map(|warning| warning.message.split_once(": ").unwrap().1)
        .collect();
    (closed.work.unwrap(), listed_paths)
}

#[tokio::test]
async fn secret_and_included_files_never_reach_history() {
    let environment = create_environment();

    for (script, expected_paths) in [
        ("git add -A; git commit -qm child", ""),
        (
            "git add -f local; git commit -qm child; git rm -q --cached local/c; git commit -qm undo",
            "",
        ),
        (
            "git checkout -q --detach; git add -A; git commit -qm child",
            "",
        ),
        ("cp .env .env.local", ".env.local."),
        (
            "cp .env sub/a.key; git add sub; git commit -qm child",
            "sub/a.key.",
        ),
        (
            "cp .env a.key; git add a.key; git commit -qm child; git rm -q a.key",
            "",
        ),
    ] {
        let (work, paths) = run_child(&environment, &format!("touch new; {script}")).await;

        assert_eq!(work.files, ["new"], "{script}");
        assert_eq!(paths, expected_paths, "{script}");
        let history = environment.run_script("git log -p --all --reflog");
        assert!(!history.contains("PRIVATE"), "{script}");
    }
}

#[tokio::test]
async fn renamed_secret_file_and_its_commit_are_kept() {
    let environment = create_environment();

    let (work, paths) = run_child(&environment, "git mv test.pem sub; git commit -qm child").await;

    assert_eq!(paths, "");
    assert_eq!(work.files, ["sub/test.pem", "test.pem"]);
    let script = format!("git log -1 --format=%s {}", work.commits[0]);
    assert_eq!(environment.run_script(&script), "child");
}

#[tokio::test]
async fn discarded_ignored_and_included_files_have_warnings() {
    let environment = create_environment();

    for (script, expected_paths) in [
        ("touch lib/m.py", "lib/m.py."),
        ("touch lib/m.py new", ""),
        (
            "cd lib; mkdir out __pycache__; touch out/CACHEDIR.TAG out/a __pycache__/a",
            "",
        ),
        ("echo edit | tee -a .env local/c new", ".env, local/c."),
    ] {
        let (_, paths) = run_child(&environment, script).await;
        assert_eq!(paths, expected_paths, "{script}");
    }
}
