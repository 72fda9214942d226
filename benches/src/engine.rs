//! Runs benchmark workloads through the library's handle.

use std::path::Path;

use depute::{
    Answer, Child, Config, Handle, Result, Runtime, Session, SessionSpec, Status, Task, async_trait,
};

use crate::mock_provider::MockProvider;
use crate::setup::generate_random_text;

/// Length of a no-op step's result.
pub const STEP_BYTES: usize = 1024;

/// A runtime that reads its prompt and returns `STEP_BYTES` of random text.
struct NoOpRuntime;

#[async_trait]
impl Runtime for NoOpRuntime {
    async fn run(&self, child: Child) -> Result<Answer> {
        std::hint::black_box(child.prompt());
        Ok(Answer::finished(generate_random_text(STEP_BYTES)))
    }
}

/// Opens the store in `home`, with the provider at `provider_url` and the runtime `noop`.
pub async fn open_handle(home: &Path, provider_url: &str) -> Handle {
    let config = Config::from_toml(&MockProvider::build_config(provider_url)).unwrap();
    let handle = depute::open(home, config).await.unwrap();
    handle.with_services(|services| services.with_runtime("noop", NoOpRuntime))
}

/// Creates a session on `runtime` with enough slots for all its runs.
pub async fn create_session(handle: &Handle, runtime: &str) -> Session {
    let spec = SessionSpec {
        runtime: runtime.into(),
        model: Some("mock/mock".into()),
        slots: 1 << 20,
        ..Default::default()
    };
    handle.session(spec).await.unwrap()
}

/// Runs a chain of `step_count` tasks as one workflow, and returns the length of the last result.
pub async fn run_chain(session: &Session, workflow_id: &str, step_count: usize) -> usize {
    let format_key = |step: usize| format!("s{step}");
    let tasks = (0..step_count).map(|step| {
        let dependency = step.checked_sub(1).map(format_key);
        Task::new("go")
            .key(workflow_id, format_key(step))
            .after(dependency)
    });

    let run_ids = session.spawn(tasks).await.unwrap();
    let last_run = session
        .wait(&run_ids[step_count - 1..])
        .await
        .unwrap()
        .remove(0);
    assert_eq!(last_run.status, Status::Completed, "{:?}", last_run.error);
    last_run.summary.len()
}
