//! An isolated environment for running the binary, and shared assertion helpers.

use std::fs;
use std::io::{Read, Seek};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use depute::adapters::provider::Wire;
use depute::adapters::scripted::{Received, Reply, ScriptedProvider};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::{NamedTempFile, TempDir};

/// Path of the binary under test.
pub const BINARY_PATH: &str = env!("CARGO_BIN_EXE_depute");
/// The value of `ACME_API_KEY` for every command.
pub const API_KEY: &str = "sk-acme-0123456789abcdef";
/// Timeout for every wait on a condition or a message.
pub const WAIT_TIMEOUT: Duration = Duration::from_secs(30);

const POLL_INTERVAL: Duration = Duration::from_millis(5);

/// A temporary home directory and a scripted provider. Dropping it stops the daemon.
///
/// The configuration defines the provider `acme` with the models `large` and `small` (the default).
pub struct TestEnvironment {
    pub provider: ScriptedProvider,
    /// The value of `DEPUTE_HOME`.
    pub state_directory: PathBuf,
    /// The working directory of commands.
    pub workspace: PathBuf,
    /// The value of `DEPUTE_CONFIG`. The last table in the file is that of `acme`.
    pub config_path: PathBuf,
    /// The value of `HOME`, and the parent directory of the other paths.
    pub root: TempDir,
}

impl TestEnvironment {
    /// Creates an environment in which `acme` uses the Chat Completions format.
    pub fn new(script: impl Fn(&Received) -> Reply + Send + Sync + 'static) -> Self {
        Self::with_api_format(Wire::Chat, script)
    }

    /// Creates an environment in which `acme` uses `api_format`.
    pub fn with_api_format(
        api_format: Wire,
        script: impl Fn(&Received) -> Reply + Send + Sync + 'static,
    ) -> Self {
        let root = tempfile::tempdir().unwrap();
        let provider = ScriptedProvider::start(script).unwrap();

        let workspace = root.path().join("work");
        fs::create_dir(&workspace).unwrap();

        let config_path = root.path().join("config.toml");
        let config = [
            "default_model = 'acme/small'\n",
            &provider.config("acme", api_format),
            "api_key_env = 'ACME_API_KEY'\n",
            "models = ['large', 'small']\n",
        ];
        fs::write(&config_path, config.concat()).unwrap();

        Self {
            provider,
            state_directory: root.path().join("state"),
            workspace,
            config_path,
            root,
        }
    }

    /// Writes `content` to `relative_path` in the workspace, creating parent directories.
    pub fn write_file(&self, relative_path: &str, content: &str) {
        let path = self.workspace.join(relative_path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    /// Returns true if `relative_path` exists in the workspace.
    pub fn has_file(&self, relative_path: &str) -> bool {
        self.workspace.join(relative_path).exists()
    }

    /// Returns the text of the configuration file.
    pub fn read_config(&self) -> String {
        fs::read_to_string(&self.config_path).unwrap()
    }

    /// Appends `toml` to the configuration file.
    pub fn append_config(&self, toml: &str) {
        fs::write(&self.config_path, self.read_config() + toml).unwrap();
    }

    /// Returns the path of the daemon's Unix socket.
    pub fn get_socket_path(&self) -> PathBuf {
        self.state_directory.join("owner.sock")
    }

    /// Builds a `depute` command that has no terminal and inherits only `PATH`.
    pub fn build_command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(BINARY_PATH);
        command
            .args(arguments)
            .current_dir(&self.workspace)
            .stdin(Stdio::null())
            .env_clear()
            .env("PATH", std::env::var_os("PATH").unwrap())
            .env("HOME", self.root.path())
            .env("DEPUTE_HOME", &self.state_directory)
            .env("DEPUTE_CONFIG", &self.config_path)
            .env("ACME_API_KEY", API_KEY)
            .env("OLLAMA_HOST", self.provider.origin());
        command
    }

    /// Builds a command like [`Self::build_command`] that runs in `sh`, after the text `prefix`.
    /// `prefix` must end with `exec`, or with a program that executes its arguments.
    pub fn build_shell_command(&self, prefix: &str, arguments: &[&str]) -> Command {
        let inner = self.build_command(arguments);
        let variables = inner
            .get_envs()
            .filter_map(|(name, value)| Some((name, value?)));

        let mut command = Command::new("/bin/sh");
        command
            .args(["-ec", &format!("{prefix} \"$@\""), "sh", BINARY_PATH])
            .args(arguments)
            .current_dir(&self.workspace)
            .stdin(Stdio::null())
            .env_clear()
            .envs(variables);
        command
    }

    /// Spawns `command` with its output captured in temporary files.
    pub fn spawn_command(&self, command: &mut Command) -> RunningCommand {
        let stdout_file = tempfile::tempfile().unwrap();
        let (stderr_file, stderr_path) = NamedTempFile::new_in(&self.root).unwrap().keep().unwrap();
        command
            .stdout(stdout_file.try_clone().unwrap())
            .stderr(stderr_file);

        RunningCommand {
            process: command.spawn().unwrap(),
            stdout_file,
            stderr_path,
        }
    }

    /// Runs `command` to completion.
    pub fn run_command(&self, command: &mut Command) -> CommandOutput {
        self.spawn_command(command).wait_for_exit()
    }

    /// Spawns `depute` with `arguments`.
    pub fn spawn_depute(&self, arguments: &[&str]) -> RunningCommand {
        self.spawn_command(&mut self.build_command(arguments))
    }

    /// Runs `depute` with `arguments` to completion.
    pub fn run_depute(&self, arguments: &[&str]) -> CommandOutput {
        self.spawn_depute(arguments).wait_for_exit()
    }

    /// Runs `depute --json`, asserts that it exits with `expected_code`, and parses its output.
    #[track_caller]
    pub fn run_json(&self, expected_code: i32, arguments: &[&str]) -> Value {
        let arguments = [&["--json"], arguments].concat();
        self.run_depute(&arguments)
            .expect_code(expected_code)
            .parse_json()
    }

    /// Runs a command like [`Self::run_json`], and returns the `session_id` that it prints.
    #[track_caller]
    pub fn create_session(&self, expected_code: i32, arguments: &[&str]) -> String {
        expect_string(&self.run_json(expected_code, arguments)["session_id"])
    }

    /// Waits until the provider has received at least `request_count` requests.
    #[track_caller]
    pub fn wait_for_requests(&self, request_count: usize) {
        wait_until(&format!("{request_count} provider requests"), || {
            self.provider.count() >= request_count
        });
    }

    /// Returns the newest session's entry in `depute ls`.
    pub fn get_latest_session(&self) -> Value {
        self.run_json(0, &["ls"])["sessions"][0].clone()
    }

    /// Returns the id of the newest session.
    pub fn get_latest_session_id(&self) -> String {
        expect_string(&self.get_latest_session()["session_id"])
    }

    /// Returns the daemon's process id, or `None` if no daemon is running.
    pub fn get_daemon_pid(&self) -> Option<u32> {
        let status = self.run_json(0, &["daemon", "status"]);
        status["pid"].as_u64().map(|pid| pid as u32)
    }

    /// Sends `signal` to the daemon, and waits until it stops listening.
    pub fn kill_daemon(&self, signal: Signal) {
        let pid = self.get_daemon_pid().expect("a daemon should be running");
        send_signal(pid, signal);
        wait_until("the daemon to exit", || self.get_daemon_pid().is_none());
    }
}

impl Drop for TestEnvironment {
    fn drop(&mut self) {
        let _ = self.build_command(&["daemon", "stop"]).output();
    }
}

/// A spawned command. Dropping it kills the process.
pub struct RunningCommand {
    pub process: Child,
    stdout_file: fs::File,
    stderr_path: PathBuf,
}

impl RunningCommand {
    /// Returns the standard error output written so far.
    pub fn read_stderr(&self) -> String {
        fs::read_to_string(&self.stderr_path).unwrap()
    }

    /// Waits until standard error contains `expected`.
    #[track_caller]
    pub fn wait_for_stderr(&self, expected: &str) {
        wait_until(expected, || self.read_stderr().contains(expected));
    }

    /// Returns true if the process has exited.
    pub fn has_exited(&mut self) -> bool {
        self.process.try_wait().unwrap().is_some()
    }

    /// Waits for the process to exit, and returns its output.
    #[track_caller]
    pub fn wait_for_exit(mut self) -> CommandOutput {
        let status = wait_for_value("the command to exit", || self.process.try_wait().unwrap());

        let mut stdout = String::new();
        self.stdout_file.rewind().unwrap();
        self.stdout_file.read_to_string(&mut stdout).unwrap();

        CommandOutput {
            exit_code: status.code(),
            stdout,
            stderr: self.read_stderr(),
        }
    }
}

impl Drop for RunningCommand {
    fn drop(&mut self) {
        kill_and_reap_process(&mut self.process);
    }
}

/// The exit code and output of a finished command.
#[derive(Debug)]
pub struct CommandOutput {
    /// `None` if the process was terminated by a signal.
    pub exit_code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl CommandOutput {
    /// Asserts that the exit code is `expected_code`.
    #[track_caller]
    pub fn expect_code(self, expected_code: i32) -> Self {
        assert_eq!(self.exit_code, Some(expected_code), "{self:#?}");
        self
    }

    /// Parses standard output, which must be exactly one JSON document.
    #[track_caller]
    pub fn parse_json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:#?}"))
    }
}

/// Calls `poll` until it returns a value. Panics with `description` after [`WAIT_TIMEOUT`].
#[track_caller]
pub fn wait_for_value<T>(description: &str, mut poll: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + WAIT_TIMEOUT;

    loop {
        if let Some(value) = poll() {
            return value;
        }

        assert!(
            Instant::now() < deadline,
            "timed out after {WAIT_TIMEOUT:?} waiting for {description}"
        );
        std::thread::sleep(POLL_INTERVAL);
    }
}

/// Polls until `condition` is true. Panics with `description` after [`WAIT_TIMEOUT`].
#[track_caller]
pub fn wait_until(description: &str, mut condition: impl FnMut() -> bool) {
    wait_for_value(description, || condition().then_some(()));
}

/// Sends `signal` to the process `pid`.
pub fn send_signal(pid: u32, signal: Signal) {
    let pid = Pid::from_raw(pid.cast_signed()).unwrap();
    kill_process(pid, signal).unwrap();
}

/// Kills `process` and reaps it. Errors are ignored, because this runs in destructors.
pub fn kill_and_reap_process(process: &mut Child) {
    if process.kill().is_ok() {
        let _ = process.wait();
    }
}

/// Returns the content of a JSON string. Panics if `value` has another type.
#[track_caller]
pub fn expect_string(value: &Value) -> String {
    match value {
        Value::String(string) => string.clone(),
        _ => panic!("expected a JSON string, got {value}"),
    }
}

/// Returns the elements of a JSON array. Panics if `value` has another type.
#[track_caller]
pub fn expect_array(value: &Value) -> &[Value] {
    match value {
        Value::Array(elements) => elements,
        _ => panic!("expected a JSON array, got {value}"),
    }
}

/// Asserts that `text` contains each of `substrings`.
#[track_caller]
pub fn assert_contains(text: &str, substrings: &[&str]) {
    for substring in substrings {
        assert!(
            text.contains(substring),
            "{substring:?} not found in:\n{text}"
        );
    }
}

/// Returns the permission bits of the file at `path`.
pub fn get_file_mode(path: &Path) -> u32 {
    fs::metadata(path).unwrap().permissions().mode() & 0o777
}

/// Sets the permission bits of the file at `path` to `mode`.
pub fn set_file_mode(path: &Path, mode: u32) {
    fs::set_permissions(path, fs::Permissions::from_mode(mode)).unwrap();
}

/// Returns the path and content of every readable file under `directory`.
pub fn read_files_recursively(directory: &Path) -> Vec<(PathBuf, Vec<u8>)> {
    let mut files = Vec::new();

    for entry in fs::read_dir(directory).unwrap() {
        let path = entry.unwrap().path();
        if path.is_dir() {
            files.extend(read_files_recursively(&path));
        } else if let Ok(content) = fs::read(&path) {
            files.push((path, content));
        }
    }

    files
}
