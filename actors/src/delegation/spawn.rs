//! Executes `spawn_subagents`. All new tasks and retries are validated before any starts.

use serde_json::json;

use super::Delegation;
use super::arguments::{SpawnEntry, build_argument_error};
use crate::child::OfferCache;
use crate::domain::{
    Cause, CommandApproval, Depth, Error, Permissions, Policy, Problem, Result, Run, RunId,
    SessionSpec, Task,
};
use crate::handle::{Retry, Session};
use crate::rules::admission::ensure_no_problems;
use crate::rules::admission::prompt_lint::lint_task;
use crate::rules::graph::retry::{
    RetryScope, check_retryable, is_blocked_by_dependency, plan_retry,
};
use crate::text::format_truncated_list;

/// The task fields whose values can differ in a retry.
const OVERRIDABLE_FIELDS: [&str; 3] = ["prompt", "model", "agent_name"];

/// A retry that has passed validation.
struct ValidatedRetry {
    session: Session,
    run_id: RunId,
    overrides: Retry,
    /// The other runs of the workflow that the retry may requeue, in their state before the retry.
    blocked_runs: Vec<Run>,
}

impl Delegation {
    /// Returns the run ids in the order of `entries`, followed by the runs that a retry requeued.
    pub(super) async fn spawn_entries(&self, entries: Vec<SpawnEntry>) -> Result<Vec<RunId>> {
        let mut problems = Vec::new();
        let mut new_task_indices = Vec::new();
        let mut retries: Vec<(usize, ValidatedRetry)> = Vec::new();

        for (index, entry) in entries.iter().enumerate() {
            let Some(retry_id) = &entry.retry_id else {
                new_task_indices.push(index);
                if let Err(problem) = self.validate_new_task(index, &entry.task) {
                    problems.push(problem);
                }
                continue;
            };

            match self.validate_retry(retry_id, &entry.task).await {
                Ok(retry)
                    if retries
                        .iter()
                        .any(|(_, other)| other.run_id == retry.run_id) =>
                {
                    let error = build_argument_error(format!(
                        "Run {} is retried twice. List it once.",
                        retry.run_id
                    ));
                    problems.push(error.into_problem(index, "logical_run_id"));
                }
                Ok(retry) => retries.push((index, retry)),
                Err(error) => problems.push(error.into_problem(index, "logical_run_id")),
            }
        }

        let tasks: Vec<Task> = entries.into_iter().map(|entry| entry.task).collect();
        ensure_no_problems(problems, &tasks)?;

        let run_ids = self.spawn_new_tasks(&tasks, &new_task_indices).await?;
        self.execute_retries(retries, run_ids).await
    }

    /// Spawns the elements of `tasks` at `indices`. The problems in an error index into `tasks`.
    async fn spawn_new_tasks(&self, tasks: &[Task], indices: &[usize]) -> Result<Vec<RunId>> {
        if indices.is_empty() {
            return Ok(Vec::new());
        }

        let mut new_tasks: Vec<Task> = indices.iter().map(|index| tasks[*index].clone()).collect();
        for task in &mut new_tasks {
            task.update_recursively(&mut |task| {
                if task.iter_commands().next().is_some() {
                    task.command_approval = CommandApproval::EachCall;
                }
                if self.caller.read_only && task.get_kind().accepts_key("permissions") {
                    task.permissions = Some(Permissions::ReadOnly);
                }
            });
        }

        self.session.spawn(new_tasks).await.map_err(|error| {
            let mut problems = error.problems.clone();
            for problem in &mut problems {
                problem.task = indices[problem.task];
            }
            ensure_no_problems(problems, tasks).err().unwrap_or(error)
        })
    }

    /// Executes `retries`, inserts each run's id into `run_ids` at its index, and appends the runs
    /// that were requeued indirectly.
    async fn execute_retries(
        &self,
        retries: Vec<(usize, ValidatedRetry)>,
        mut run_ids: Vec<RunId>,
    ) -> Result<Vec<RunId>> {
        let mut requeued_ids: Vec<RunId> = Vec::new();

        for (index, retry) in retries {
            match retry.session.retry(retry.run_id, retry.overrides).await {
                Ok(()) => {}
                // An earlier retry in this call has already requeued the run.
                Err(_) if requeued_ids.contains(&retry.run_id) => {}
                Err(error) if run_ids.is_empty() => return Err(error),
                Err(error) => {
                    let message = format!(
                        "{} These runs have already started: {}.",
                        error.message,
                        format_truncated_list(&run_ids)
                    );
                    return Err(Error { message, ..error });
                }
            }
            run_ids.insert(index, retry.run_id);

            let blocked_ids = retry.blocked_runs.iter().map(|run| run.id).collect();
            let current_runs = self.engine().load_runs(blocked_ids, Depth::Brief).await?;
            for (current, previous) in current_runs.iter().zip(&retry.blocked_runs) {
                if current.attempts.len() > previous.attempts.len() {
                    requeued_ids.push(current.id);
                }
            }
        }

        requeued_ids.retain(|run_id| !run_ids.contains(run_id));
        run_ids.extend(requeued_ids);
        Ok(run_ids)
    }

    fn validate_new_task(&self, index: usize, task: &Task) -> Result<(), Problem> {
        for member in &task.tasks {
            self.validate_new_task(index, member)?;
        }

        if let Some(required_runtime) = &self.required_runtime
            && let Some(runtime) = &task.runtime
            && runtime != required_runtime
        {
            let message = format!(
                "Your children must use your runtime, {required_runtime}, not {runtime:?}. \
                 Omit runtime."
            );
            return Err(build_argument_error(message).into_problem(index, "runtime"));
        }

        lint_task(task, || self.resolve_task_route(task))
            .map_err(|error| error.into_problem(index, "prompt"))
    }

    /// Returns the `model` of `task`, of its agent file or of the session, whichever is set first.
    fn resolve_task_route(&self, task: &Task) -> Option<String> {
        if task.model.is_some() {
            return task.model.clone();
        }

        let settings = self.session.get_settings();
        if let Some(agent_name) = &task.agent
            && let Ok(agent) = settings
                .services
                .agents
                .find(&settings.spec.workspace, agent_name)
            && let Some(Ok(route)) = agent.model
        {
            return Some(route);
        }
        settings.spec.model.clone()
    }

    /// Validates a retry of run `id`. `submitted_task` contains the fields that the model sent.
    async fn validate_retry(&self, id: &str, submitted_task: &Task) -> Result<ValidatedRetry> {
        let run = self.find_child(id).await.map_err(|error| Error {
            message: format!("{} For a new task, omit logical_run_id.", error.message),
            ..error
        })?;
        let session = self.open_writable_session(run.id).await?;
        // The run's status is reported before any problem with the overrides.
        check_retryable(&run)?;
        if has_granted_run(run.task()) {
            return Err(build_argument_error(format!(
                "Run {0} executes a command that the user approved, and only the user may repeat \
                 it: `depute retry {0}`. Ask the user, or spawn a new task.",
                run.id
            )));
        }

        let overrides = extract_overrides(run.task(), submitted_task)?;
        let request = overrides.to_request(Cause::Retry)?;
        let settings = session.get_settings();
        for (run, target) in plan_retry(RetryScope::Run(&run), &request)? {
            let route = target.resolve_route(run, request.cause);
            let mut task = run.task().clone();
            if let Some(prompt) = &target.prompt {
                task.prompt = prompt.to_string();
            }

            lint_task(&task, || Some(route.to_string()))?;
            settings
                .check_route(
                    run.task(),
                    &run.admission.runtime,
                    route,
                    &mut OfferCache::default(),
                )
                .await?;
        }

        let blocked_runs = self.load_blocked_runs(&run).await?;
        for affected_run in blocked_runs.iter().chain([&run]) {
            self.check_permissions(&settings.spec, affected_run)?;
        }

        // `Handle::find` neither validates the workspace nor stores this caller's endpoints.
        if session.id() != self.session.id()
            && let Some(handle) = &self.handle
        {
            handle.attach(session.id(), |_| {}).await?;
        }

        Ok(ValidatedRetry {
            session,
            run_id: run.id,
            overrides,
            blocked_runs,
        })
    }

    /// Loads the other runs in the workflow of `run` that a retry may requeue.
    async fn load_blocked_runs(&self, run: &Run) -> Result<Vec<Run>> {
        let Some(workflow_id) = run.task().workflow_id.clone() else {
            return Ok(Vec::new());
        };

        let session_id = run.id.session;
        let run_ids = self
            .engine()
            .read_store(move |store| store.workflow(session_id, &workflow_id))
            .await?;
        let mut runs = self.engine().load_runs(run_ids, Depth::Brief).await?;
        runs.retain(|other| other.id != run.id && is_blocked_by_dependency(other));
        Ok(runs)
    }

    /// Fails if `run`, in a session with `spec`, has more permissions than the caller.
    fn check_permissions(&self, spec: &SessionSpec, run: &Run) -> Result<()> {
        let caller_permissions = if self.caller.read_only {
            Permissions::ReadOnly
        } else {
            self.session.spec().permissions.unwrap_or_default()
        };

        let run_permissions = Policy::new(spec, run.task()).permissions;
        if run_permissions > caller_permissions {
            return Err(build_argument_error(format!(
                "The permissions of run {} ({run_permissions}) exceed your current profile, \
                 {caller_permissions}. Spawn a new task.",
                run.id
            )));
        }
        Ok(())
    }
}

/// True if `task` or one of its members has a `run` that executes without another approval request.
fn has_granted_run(task: &Task) -> bool {
    (task.run.is_some() && task.command_approval == CommandApproval::Granted)
        || task.tasks.iter().any(has_granted_run)
}

/// Returns the overrides in `submitted_task`. Fails if `submitted_task` sets another field to a
/// value that differs from `stored_task`.
fn extract_overrides(stored_task: &Task, submitted_task: &Task) -> Result<Retry> {
    let stored_json = json!(stored_task);
    let submitted_json = json!(submitted_task);
    let changed_fields = submitted_json
        .as_object()
        .into_iter()
        .flatten()
        .filter(|(field, value)| {
            !OVERRIDABLE_FIELDS.contains(&field.as_str()) && stored_json[*field] != **value
        })
        .map(|(field, _)| field);

    let field_list = format_truncated_list(changed_fields);
    if !field_list.is_empty() {
        return Err(build_argument_error(format!(
            "A retry can change only model and prompt. Omit {field_list}."
        )));
    }

    let prompt = if submitted_task.prompt.is_empty() {
        None
    } else {
        Some(submitted_task.prompt.clone())
    };
    Ok(Retry {
        model: submitted_task.model.clone(),
        prompt,
    })
}
