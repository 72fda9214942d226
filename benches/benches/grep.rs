//! Compares the `grep` tool with ripgrep on 50,000 files, and times the creation of a child's
//! tools.
//!
//! `cargo bench -p depute-benches --bench grep`. The benchmark requires `rg` on `PATH`.

use std::error::Error;
use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use depute::{Answer, Child, Config, Runtime, SessionSpec, Status, Task, ToolCall, async_trait};
use depute_adapters::tools::ToolFactory;
use serde_json::json;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const FILE_COUNT: usize = 50_000;
const ROUND_COUNT: usize = 9;
const PATTERNS: [&str; 2] = ["needle_in_hay", r"fn \w+_hay\(\d+\)"];

/// Writes files of about 2 kB, 50 in each directory. One file in 250 matches.
fn create_file_tree(root: &Path) -> std::io::Result<()> {
    let words = [
        "let", "value", "return", "match", "self", "fn", "index", "buffer", "result", "=", "(",
        ");",
    ];
    let mut rng = fastrand::Rng::with_seed(1);
    for index in 0..FILE_COUNT {
        let directory = root.join(format!("crate{}/module{}", index / 1000, index / 50 % 20));
        let mut generate_line =
            || [(); 8].map(|()| words[rng.usize(..words.len())]).join(" ") + "\n";
        let text: String = (0..50).map(|_| generate_line()).collect();
        let matching_line = if index % 250 == 0 {
            format!("fn needle_in_hay({index})\n")
        } else {
            String::new()
        };
        fs::create_dir_all(&directory)?;
        fs::write(
            directory.join(format!("file{index}.rs")),
            text + &matching_line,
        )?;
    }
    Ok(())
}

/// A runtime that returns the measurements as its result, because only a child can call a tool.
struct BenchmarkRuntime(ToolFactory);

#[async_trait]
impl Runtime for BenchmarkRuntime {
    async fn run(&self, child: Child) -> depute::Result<Answer> {
        let tools = self.0.create_tools(&child).await;
        let grep = tools
            .iter()
            .find(|tool| tool.spec().name == "grep")
            .expect("the child should have the `grep` tool");
        let mut report = String::new();
        for pattern in PATTERNS {
            let call = ToolCall {
                arguments: json!({"pattern": pattern}),
                key: String::new(),
                child: child.clone(),
            };
            let mut tool_durations = Vec::new();
            let mut ripgrep_durations = Vec::new();
            for _ in 0..ROUND_COUNT {
                let start_time = Instant::now();
                let tool_output = grep
                    .call(&call)
                    .await
                    .expect("the `grep` call should succeed");
                tool_durations.push(start_time.elapsed());

                let mut ripgrep = Command::new("rg");
                ripgrep
                    .args(["--no-config", "--line-number", pattern])
                    .current_dir(child.workspace());
                let start_time = Instant::now();
                let output = ripgrep.output().expect("`rg` should be on PATH");
                ripgrep_durations.push(start_time.elapsed());

                assert_eq!(
                    sort_lines(&tool_output),
                    sort_lines(&String::from_utf8_lossy(&output.stdout))
                );
                assert_eq!(tool_output.lines().count(), FILE_COUNT / 250);
            }
            let tool_median = compute_median(tool_durations);
            let ripgrep_median = compute_median(ripgrep_durations);
            let ratio = tool_median.div_duration_f64(ripgrep_median);
            report += &format!(
                "{pattern}: grep {tool_median:.1?}, rg {ripgrep_median:.1?}, {ratio:.2}x\n"
            );
        }
        let start_time = Instant::now();
        for _ in 0..1000 {
            std::hint::black_box(self.0.create_tools(&child).await);
        }
        Ok(Answer::finished(format!(
            "{report}one child's tools: {:.1?}",
            start_time.elapsed() / 1000
        )))
    }
}

fn sort_lines(text: &str) -> Vec<&str> {
    let mut lines: Vec<_> = text.lines().collect();
    lines.sort_unstable();
    lines
}

fn compute_median(mut durations: Vec<Duration>) -> Duration {
    durations.sort_unstable();
    durations[durations.len() / 2]
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let workspace = tempfile::tempdir()?;
    let home = tempfile::tempdir()?;
    create_file_tree(workspace.path())?;

    let runtime = BenchmarkRuntime(ToolFactory::new(&Config::default(), home.path()));
    let handle = depute::open(home.path(), Config::default()).await?;
    let handle = handle.with_services(|services| services.with_runtime("native", runtime));
    let session = handle
        .session(SessionSpec {
            workspace: workspace.path().into(),
            model: Some("none/none".into()),
            ..SessionSpec::default()
        })
        .await?;

    let run = session.run([Task::new("Measure.")]).await?.remove(0);
    assert_eq!(run.status, Status::Completed, "{:?}", run.error);
    println!(
        "{FILE_COUNT} files in the page cache, median of {ROUND_COUNT}\n{}",
        run.summary
    );
    Ok(handle.shut_down().await?)
}
