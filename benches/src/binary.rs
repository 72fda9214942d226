//! Runs benchmark workloads through the `depute` command.

use std::fmt::Write;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use depute_actors::text::take_suffix;
use serde_json::Value;

use crate::mock_provider::MockProvider;
use crate::setup::create_scratch_directory;

/// Path of the binary under test: `DEPUTE_BIN`, or a release build of this checkout.
static BINARY_PATH: LazyLock<PathBuf> = LazyLock::new(|| {
    std::env::var_os("DEPUTE_BIN").map_or_else(build_release_binary, PathBuf::from)
});

/// Builds the binary, and returns the executable path that cargo reports.
fn build_release_binary() -> PathBuf {
    let output = Command::new(env!("CARGO"))
        .args(["build", "--quiet", "--release", "--bin", "depute"])
        .arg("--message-format=json-render-diagnostics")
        .current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/.."))
        .stderr(Stdio::inherit())
        .output()
        .unwrap();
    assert!(output.status.success(), "`cargo build --release` failed");

    serde_json::Deserializer::from_slice(&output.stdout)
        .into_iter::<Value>()
        .find_map(|message| message.unwrap()["executable"].as_str().map(PathBuf::from))
        .expect("cargo should report the executable's path")
}

/// The `depute` command with a scratch home, configured for the mock provider. Its daemon is
/// stopped on drop.
pub struct DeputeBinary {
    directory: tempfile::TempDir,
}

impl DeputeBinary {
    pub fn new(provider: &MockProvider) -> Self {
        Self::with_config(&MockProvider::build_config(&provider.url))
    }

    pub fn with_config(config: &str) -> Self {
        LazyLock::force(&BINARY_PATH);
        let binary = Self {
            directory: create_scratch_directory(),
        };
        binary.write_file("config.toml", config);
        binary
    }

    pub fn get_state_directory(&self) -> PathBuf {
        self.directory.path().join("home")
    }

    pub fn build_command(&self, arguments: &[&str]) -> Command {
        let directory = self.directory.path();
        let mut command = Command::new(&*BINARY_PATH);
        command
            .args(arguments)
            .current_dir(directory)
            .stdin(Stdio::null())
            .env_clear()
            .env("PATH", std::env::var_os("PATH").unwrap_or_default())
            .env("HOME", directory)
            .env("DEPUTE_HOME", self.get_state_directory())
            .env("DEPUTE_CONFIG", directory.join("config.toml"));
        command
    }

    /// Runs a command that must succeed, and returns its standard output.
    pub fn run_command(&self, arguments: &[&str]) -> String {
        let output = self.build_command(arguments).output().unwrap();
        assert!(
            output.status.success(),
            "depute {arguments:?}: {}",
            take_suffix(&String::from_utf8_lossy(&output.stderr), 2000)
        );
        String::from_utf8(output.stdout).unwrap()
    }

    /// Runs a command with `--json`, and parses its output.
    pub fn run_json_command(&self, arguments: &[&str]) -> Value {
        serde_json::from_str(&self.run_command(&[arguments, &["--json"]].concat())).unwrap()
    }

    pub fn is_daemon_running(&self) -> bool {
        let output = self.build_command(&["daemon", "status", "--json"]).output();
        serde_json::from_slice::<Value>(&output.unwrap().stdout)
            .is_ok_and(|status| status["pid"].is_u64())
    }

    pub fn get_daemon_pid(&self) -> u32 {
        self.run_json_command(&["daemon", "status"])["pid"]
            .as_u64()
            .unwrap() as u32
    }

    pub fn write_file(&self, name: &str, text: &str) {
        std::fs::write(self.directory.path().join(name), text).unwrap();
    }

    /// Writes a workflow file of `task_count` tasks, in chains of three.
    pub fn write_chain_workflow(&self, name: &str, task_count: usize) {
        let mut text = "defaults: { model: mock/mock }\ntasks:\n".to_owned();
        for index in 0..task_count {
            let dependency = if index % 3 == 0 {
                String::new()
            } else {
                format!("t{}", index - 1)
            };
            writeln!(
                text,
                "  t{index}:\n    prompt: go\n    depends_on: [{dependency}]"
            )
            .unwrap();
        }
        self.write_file(name, &text);
    }
}

impl Drop for DeputeBinary {
    fn drop(&mut self) {
        let _ = self.build_command(&["daemon", "stop"]).output();
    }
}
