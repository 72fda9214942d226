//! Tests of the sandbox backends.

use std::fs;
use std::os::unix::fs::symlink;
use std::os::unix::net::UnixListener;

use super::*;
use crate::config::{Config, Environment};

/// A temporary directory tree in which scripts run from the directory `work`.
struct TestEnvironment {
    root: PathBuf,
    launcher: Launcher,
    _temp_directory: tempfile::TempDir,
}

impl TestEnvironment {
    fn new() -> Self {
        let temp_directory = tempfile::tempdir().unwrap();
        let root = temp_directory.path().canonicalize().unwrap();
        for directory in ["work", "work/state/home", "outside", "home", "home/tree"] {
            fs::create_dir_all(root.join(directory)).unwrap();
            fs::write(root.join(directory).join("file"), "text").unwrap();
        }
        symlink(root.join("outside"), root.join("work/outside_link")).unwrap();
        symlink(root.join("home"), root.join("home_link")).unwrap();

        let config = Config {
            environment: Environment::current(),
            ..Config::default()
        };
        Self {
            launcher: Launcher::new(&config, &root.join("home")),
            root,
            _temp_directory: temp_directory,
        }
    }

    /// Creates a sandbox from paths that are relative to the root.
    fn create_sandbox(
        &self,
        backend: Backend,
        writable: &[&str],
        readable: &[&str],
        hidden: &[&str],
    ) -> Sandbox {
        let to_absolute = |paths: &[&str]| paths.iter().map(|path| self.root.join(path)).collect();
        let policy = SandboxPolicy {
            writable: to_absolute(writable),
            readable: to_absolute(readable),
            hidden: to_absolute(hidden),
        };
        Sandbox::with_backend(backend, &policy).unwrap()
    }

    /// Runs each script of `cases` in `sandbox`, and asserts its expected success or failure.
    async fn assert_results(&self, sandbox: &Sandbox, cases: &[(&str, bool)]) {
        for (script, expected_success) in cases {
            let process = sandbox.spawn_process(&self.launcher, Path::new("/bin/sh"), |command| {
                command
                    .args(["-c", script])
                    .current_dir(self.root.join("work"));
            });
            let status = process.unwrap().wait().await.unwrap();
            assert_eq!(status.success(), *expected_success, "{script}");
        }
    }
}

async fn assert_file_and_environment_isolation(backend: Backend) {
    let environment = TestEnvironment::new();
    let other_process = environment.launcher.spawn_process("sleep", |command| {
        command.arg("300").env("SENTINEL", "sentinel-value");
    });
    let other_process = other_process.unwrap();

    let read_environ_script = format!(
        "grep -q sentinel-value /proc/{}/environ",
        other_process.id()
    );
    let unsandboxed_status = Command::new("sh")
        .args(["-c", &read_environ_script])
        .status()
        .await
        .unwrap();
    assert_eq!(unsandboxed_status.success(), cfg!(target_os = "linux"));

    let sandbox = environment.create_sandbox(backend, &["work"], &["home/tree"], &["home"]);
    let cases = [
        (
            "mkdir a b && echo x > a/new && mv a/new b/ && rm -r a b",
            true,
        ),
        ("grep -q text ../outside/file && ls / .. > /dev/null", true),
        ("grep -q text ../home/tree/file", true),
        ("echo x > ../home/tree/file", false),
        ("echo x > ../outside/new", false),
        ("echo x > outside_link/file", false),
        ("rm ../outside/file", false),
        ("ln ../outside/file linked && echo x > linked", false),
        ("grep -q text ../home/file", false),
        ("grep -q text ../home_link/file", false),
        ("echo x > ../home/new", false),
        (&read_environ_script, false),
    ];
    environment.assert_results(&sandbox, &cases).await;

    let sandbox = environment.create_sandbox(backend, &[], &["work"], &["home"]);
    let cases = [
        ("grep -q text file", true),
        ("echo x > file", false),
        ("echo x > new", false),
        ("rm file", false),
    ];
    environment.assert_results(&sandbox, &cases).await;

    let sandbox = environment.create_sandbox(backend, &["work"], &[], &["work/state/home"]);
    let cases = [
        ("echo x >> file", true),
        ("grep -q text state/home/file", false),
        ("echo x > state/home/file", false),
    ];
    environment.assert_results(&sandbox, &cases).await;

    for directory in ["outside", "home", "work/state/home"] {
        let path = environment.root.join(directory).join("file");
        assert_eq!(fs::read_to_string(path).unwrap(), "text");
    }
}

async fn assert_toolchains_run_and_hidden_socket_is_denied(backend: Backend) {
    let environment = TestEnvironment::new();
    let _listener = UnixListener::bind(environment.root.join("home/socket")).unwrap();

    let connect_code = "import socket; socket.socket(socket.AF_UNIX).connect('../home/socket')";
    let unsandboxed_status = Command::new("python3")
        .args(["-c", connect_code])
        .current_dir(environment.root.join("work"))
        .status()
        .await
        .unwrap();
    assert!(unsandboxed_status.success());

    let connect_script = format!("python3 -c \"{connect_code}\"");
    let python_script = "python3 -c 'import asyncio, multiprocessing; multiprocessing.Lock(); \
        asyncio.run(asyncio.sleep(0))'";
    let cargo_script = "export TMPDIR=$PWD; \
        cargo new -q demo && cd demo && cargo test -q --offline && git status";
    let npm_script = r#"echo '{"scripts": {"test": "node -e 1"}}' > package.json &&
        npm --cache cache --offline test"#;

    let sandbox = environment.create_sandbox(backend, &["work"], &[], &["home"]);
    let cases = [
        (connect_script.as_str(), false),
        ("bash -c 'ulimit -S -n 100'", true),
        ("bash -c 'ulimit -S -x 100'", false),
        (python_script, true),
        (cargo_script, true),
        (npm_script, true),
    ];
    environment.assert_results(&sandbox, &cases).await;
}

#[tokio::test]
async fn default_backend_isolates_files_and_environments() {
    match detect_backend() {
        Some(backend) => assert_file_and_environment_isolation(backend).await,
        None => assert!(Sandbox::new(&SandboxPolicy::default()).is_err()),
    }
}

#[tokio::test]
#[ignore = "requires a sandbox, python3 and npm"]
async fn default_backend_runs_toolchains_and_denies_hidden_socket() {
    let backend = detect_backend().expect("a sandbox backend is available");
    assert_toolchains_run_and_hidden_socket_is_denied(backend).await;
}

#[cfg(target_os = "linux")]
#[tokio::test]
#[ignore = "requires bubblewrap, python3 and npm"]
async fn bubblewrap_enforces_same_restrictions() {
    let backend = Backend::Bubblewrap;
    assert!(backend.is_wrapper_enforced());
    assert_file_and_environment_isolation(backend).await;
    assert_toolchains_run_and_hidden_socket_is_denied(backend).await;

    let environment = TestEnvironment::new();
    let sandbox = environment.create_sandbox(backend, &["work"], &[], &["work/state/home"]);
    let cases = [("echo x > new", true), ("mv state moved", false)];
    environment.assert_results(&sandbox, &cases).await;
}

#[cfg(target_os = "linux")]
#[tokio::test]
#[ignore = "requires bubblewrap"]
async fn variables_reach_command_and_not_wrapper_program() {
    let environment = TestEnvironment::new();
    let sandbox = environment.create_sandbox(Backend::Bubblewrap, &["work"], &[], &["home"]);
    let text = "$(touch injected) 'a' \"b\"\n";
    // With the last two, the dynamic loader creates a log file before a program starts.
    let variables = [
        ("TEXT", text),
        ("LD_DEBUG", "files"),
        ("LD_DEBUG_OUTPUT", "../outside/log"),
    ]
    .map(|(name, value)| (name.to_owned(), value.to_owned()));

    let shell = Path::new("/bin/sh");
    let process =
        sandbox.spawn_with_variables(&environment.launcher, shell, &variables, |command| {
            command
                .args(["-c", r#"printf %s "$TEXT$DEPUTE_VALUE_0" > text"#])
                .current_dir(environment.root.join("work"));
        });
    assert!(process.unwrap().wait().await.unwrap().success());

    let root = &environment.root;
    assert_eq!(fs::read_to_string(root.join("work/text")).unwrap(), text);
    assert_eq!(fs::read_dir(root.join("outside")).unwrap().count(), 1);
}

#[test]
fn blocked_probe_process_times_out() {
    let process = std::process::Command::new("sleep")
        .arg("60")
        .spawn()
        .unwrap();

    let error = wait_with_timeout(process, Duration::from_millis(10)).unwrap_err();

    assert_eq!(error.kind(), io::ErrorKind::TimedOut);
}
