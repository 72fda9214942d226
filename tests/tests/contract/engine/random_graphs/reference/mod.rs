//! Property test: the outcomes of random graphs after retries, resumes, cancellations, gate
//! decisions and restarts, compared with a reference model.
//!
//! Each operation is applied to a quiescent session, so the expected state does not depend on
//! timing.

mod model;
mod strategies;

use std::sync::Arc;

use depute::{Answer, Child, Code, Depth, Error, Phase, Retry, RunView, Session, Status};
use depute_tests::fakes::ClosureRuntime;
use depute_tests::fixtures::TestEnvironment;
use depute_tests::wait::run_with_timeout;
use parking_lot::Mutex;
use proptest::prelude::*;
use serde_json::{Value, json};

use model::{Model, TaskState, should_fail};
use strategies::{Operation, TaskSpec, build_task, generate_operation, generate_task_specs};

/// The behaviour of the runtime, and the units of work that it has executed.
struct Executor {
    specs: Vec<TaskSpec>,
    /// By task index.
    executed_units: Mutex<Vec<Vec<String>>>,
}

impl Executor {
    /// Records the unit of `child`. The answer is a valid consensus report that names the unit.
    fn execute_unit(&self, child: &Child) -> depute::Result<Answer> {
        let task_key = child.task().task_key.as_deref().unwrap();
        let index: usize = task_key[1..].split(':').next().unwrap().parse().unwrap();
        let unit = if child.route().model != "m" {
            child.route().model.clone()
        } else if child.task().consensus.is_empty() {
            child.prompt().lines().next().unwrap().to_owned()
        } else {
            "last".to_owned()
        };

        let executed_units = &mut self.executed_units.lock()[index];
        let is_failure = should_fail(&self.specs[index], executed_units, &unit);
        executed_units.push(unit.clone());
        executed_units.sort();

        if is_failure {
            return Err(Error::from_provider(Code::RateLimited, "busy", Some(429)));
        }
        let report = json!({"answer": unit, "agreements": [], "disagreements": []});
        Ok(Answer::finished(report.to_string()))
    }
}

fn install_runtime(env: &mut TestEnvironment, executor: &Arc<Executor>) {
    let executor = executor.clone();
    env.set_native_runtime(ClosureRuntime(move |child: Child| {
        std::future::ready(executor.execute_unit(&child))
    }));
}

/// Waits until no run executes, and returns all runs. One commit has both the end of a run and the
/// starts that it allows, so nothing starts afterwards.
async fn wait_until_quiescent(session: &Session) -> Vec<RunView> {
    let mut watcher = session.subscribe(0);
    loop {
        run_with_timeout(watcher.next()).await.unwrap();
        let runs = session.view(Depth::Result).await.unwrap().runs;
        if runs
            .iter()
            .all(|run| matches!(run.phase, Phase::Queued | Phase::Terminal))
        {
            return runs;
        }
    }
}

fn convert_to_state(run: &RunView, executed_units: &[String]) -> TaskState {
    let parse_unit = |element: &Value| {
        let report: Value = serde_json::from_str(element.as_str().unwrap()).unwrap();
        report["answer"].as_str().unwrap().to_owned()
    };
    let output_units = match &run.output {
        Some(Value::Array(elements)) if run.status == Status::Completed => {
            elements.iter().map(parse_unit).collect()
        }
        _ => Vec::new(),
    };

    TaskState {
        status: run.status,
        pending_gate_text: run
            .pending_requests
            .first()
            .map(|request| request.detail.clone()),
        has_late_result_warning: run
            .warnings
            .iter()
            .any(|warning| warning.code == "RESULT_CAME_LATE"),
        executed_units: executed_units.to_vec(),
        output_units,
    }
}

/// Asserts that `runs` agree with `model`, and that each member agrees with its group.
fn assert_matches_model(runs: &[RunView], model: &mut Model, executor: &Executor, context: &str) {
    let states: Vec<TaskState> = runs
        .iter()
        .zip(&*executor.executed_units.lock())
        .map(|(run, executed_units)| convert_to_state(run, executed_units))
        .collect();
    assert_eq!(states, model.run_until_quiescent(), "{context}");

    for member in runs {
        if let Some(group_id) = member.member_of {
            let group = &runs[group_id.number as usize - 1];
            assert!(member.terminal || !group.terminal, "{context}: {member:#?}");
            assert!(
                member.status.is_success() || !group.status.is_success(),
                "{context}: {member:#?}"
            );
        }
    }
}

async fn run_scenario(specs: Vec<TaskSpec>, operations: Vec<Operation>) {
    let task_count = specs.len();
    let mut model = Model::new(&specs);
    let tasks: Vec<_> = (0..task_count)
        .map(|index| build_task(index, &specs[index]))
        .collect();
    let executor = Arc::new(Executor {
        specs,
        executed_units: Mutex::new(vec![Vec::new(); task_count]),
    });

    let mut env = TestEnvironment::new("").await;
    install_runtime(&mut env, &executor);
    let mut session = env.create_session().await;
    let run_ids = session.spawn(tasks).await.unwrap();
    let mut runs = wait_until_quiescent(&session).await;
    assert_matches_model(&runs, &mut model, &executor, "after the spawn");

    // The engine rejects a retry or a resume that selects no run, and the model ignores it.
    for (step, operation) in operations.into_iter().enumerate() {
        let overrides = Retry::default();
        match operation {
            Operation::Resume(index) => {
                let _ = session.resume(run_ids[index % task_count], overrides).await;
                model.requeue_task(index % task_count, true);
            }
            Operation::Retry(index) => {
                let _ = session.retry(run_ids[index % task_count], overrides).await;
                model.requeue_task(index % task_count, false);
            }
            Operation::ResumeAll => {
                let _ = session.resume_all(overrides).await;
                model.requeue_unsuccessful_tasks(true);
            }
            Operation::RetryAll => {
                let _ = session.retry_all(overrides).await;
                model.requeue_unsuccessful_tasks(false);
            }
            Operation::Cancel(index) => {
                let cancellation = session.cancel(run_ids[index % task_count]);
                run_with_timeout(cancellation).await.unwrap();
                model.cancel_task(index % task_count);
            }
            Operation::Answer { index, approved } => {
                let gated_index = (index..index + task_count)
                    .map(|index| index % task_count)
                    .find(|index| !runs[*index].pending_requests.is_empty());
                if let Some(gated_index) = gated_index {
                    let request_id = runs[gated_index].pending_requests[0].id;
                    session.answer(request_id, approved).await.unwrap();
                    model.answer_gate(gated_index, approved);
                }
            }
            Operation::Restart => {
                env.reopen_store().await;
                install_runtime(&mut env, &executor);
                session = env.attach_session(session.id()).await;
            }
        }

        runs = wait_until_quiescent(&session).await;
        let context = format!("after step {step}, {operation:?}");
        assert_matches_model(&runs, &mut model, &executor, &context);
    }
    env.handle.shut_down().await.unwrap();
}

proptest! {
    #![proptest_config(super::build_proptest_config())]

    #[test]
    fn outcomes_after_retry_and_resume_match_reference_model(
        specs in generate_task_specs(),
        operations in prop::collection::vec(generate_operation(), 8..24),
    ) {
        let runtime = tokio::runtime::Runtime::new().unwrap();
        runtime.block_on(run_scenario(specs, operations));
    }
}
