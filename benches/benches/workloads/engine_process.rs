//! The process of one engine under test, and the jobs that it accepts.

use std::io::{BufRead, BufReader, Lines, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::Duration;

use depute_benches::{MockProvider, create_scratch_directory};
use rustix::process::{Pid, Signal, kill_process_group};

const PEER_NAMES: [&str; 3] = ["Restate", "LangGraph", "DBOS"];
/// Time for Restate's server, which is not a child of this process, to release its ports.
const PORT_RELEASE_DELAY: Duration = Duration::from_millis(500);

/// Runs `concurrency` chains at a time, until `max_chains` have started or `max_seconds` have
/// elapsed, and then waits for the started chains.
#[derive(Clone, Copy, serde::Serialize, serde::Deserialize)]
pub struct Job<'a> {
    /// `noop`, `llm` for a streamed reply, or `sleep` for a step that sleeps.
    pub kind: &'a str,
    pub step_count: usize,
    pub max_chains: usize,
    pub concurrency: usize,
    pub max_seconds: f64,
}

impl Default for Job<'_> {
    fn default() -> Self {
        Self {
            kind: "noop",
            step_count: 3,
            max_chains: 1 << 30,
            concurrency: 1,
            max_seconds: 600.0,
        }
    }
}

pub struct EngineProcess {
    process: Child,
    output_lines: Lines<BufReader<ChildStdout>>,
    _store_directory: tempfile::TempDir,
}

fn get_peers_directory() -> PathBuf {
    std::env::var_os("PEERS").unwrap_or_default().into()
}

/// Lists depute, then the peers that are installed in the directory `PEERS`.
pub fn list_installed_engines() -> Vec<&'static str> {
    let directory = get_peers_directory();
    let peers = PEER_NAMES
        .into_iter()
        .filter(|name| directory.is_absolute() && directory.join(name.to_lowercase()).exists());
    std::iter::once("depute").chain(peers).collect()
}

impl EngineProcess {
    /// Starts the engine on an empty store, and waits until it is ready.
    pub fn start(engine_name: &str, provider: &MockProvider) -> Self {
        let name = engine_name.to_lowercase();
        let peers_directory = get_peers_directory();
        let source_directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("peers");
        let (program, argument) = match name.as_str() {
            "depute" => (std::env::current_exe().unwrap(), "--host".into()),
            "restate" => ("node".into(), source_directory.join("peer_restate.cjs")),
            _ => (
                peers_directory.join(&name).join("bin/python"),
                source_directory.join(format!("peer_{name}.py")),
            ),
        };

        let store_directory = create_scratch_directory();
        let mut process = Command::new(program)
            .arg(argument)
            .current_dir(&store_directory)
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .env_clear()
            .env("PATH", std::env::var_os("PATH").unwrap_or_default())
            .env("HOME", store_directory.path())
            .env("NODE_PATH", peers_directory.join("restate/node_modules"))
            .env("OPENAI_BASE_URL", &provider.url)
            .env("OPENAI_API_KEY", "mock")
            .env("DO_NOT_TRACK", "1")
            .env("PYTHONDONTWRITEBYTECODE", "1")
            .spawn()
            .unwrap();

        let output_lines = BufReader::new(process.stdout.take().unwrap()).lines();
        let mut engine = Self {
            process,
            output_lines,
            _store_directory: store_directory,
        };
        assert_eq!(engine.read_line(), "ready", "{name} did not start");
        engine
    }

    pub fn get_pid(&self) -> u32 {
        self.process.id()
    }

    /// Runs `job`, and returns the number of chains that finished or are sleeping.
    pub fn run_job(&mut self, job: Job) -> usize {
        writeln!(
            self.process.stdin.as_ref().unwrap(),
            "{}",
            serde_json::json!(job)
        )
        .unwrap();
        match self.read_line().as_str() {
            "sleeping" => job.max_chains,
            chain_count => chain_count
                .parse()
                .expect("the engine should print a chain count"),
        }
    }

    fn read_line(&mut self) -> String {
        self.output_lines
            .next()
            .and_then(Result::ok)
            .unwrap_or_default()
    }
}

impl Drop for EngineProcess {
    fn drop(&mut self) {
        let _ = kill_process_group(Pid::from_child(&self.process), Signal::KILL);
        let _ = self.process.wait();
        std::thread::sleep(PORT_RELEASE_DELAY);
    }
}
