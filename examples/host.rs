//! Runs a chain on three providers. Set their API keys, then: `cargo run --example host`.

use depute::{Config, SessionSpec, Task};

#[tokio::main]
async fn main() -> Result<(), depute::Error> {
    let handle = depute::open("target/host-state", Config::load()?).await?;
    let session = handle.session(SessionSpec::default()).await?;

    let build_task = |key, route, prompt| Task::new(prompt).model(route).key("launch", key);
    let chain = [
        build_task(
            "research",
            "openai/gpt-5.4",
            "Who needs a job queue that survives power cuts?",
        ),
        build_task(
            "copy",
            "anthropic/claude-sonnet-4-6",
            "Write launch copy from the research.",
        )
        .after(["research"]),
        build_task(
            "implement",
            "deepseek/deepseek-v4-flash",
            "Answer with the copy as one HTML page.",
        )
        .after(["copy"]),
    ];
    for run in session.run(chain).await? {
        let effective_route = run
            .provenance
            .effective
            .map_or("no reported model".into(), |route| route.to_string());
        let text = run.error.map_or(run.summary, |error| error.to_string());
        println!(
            "{}: {} ({effective_route})\n{text}\n",
            run.agent_name, run.status
        );
    }
    handle.shut_down().await
}
