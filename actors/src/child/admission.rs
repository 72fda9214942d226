//! The admission checks that need the host's services: agent files, runtimes, routes and worktrees.

use std::collections::HashMap;
use std::sync::Arc;

use super::runtime::{Offer, Terms};
use super::settings::Settings;
use crate::domain::{
    Admission, AgentTemplate, Code, Error, MAX_WORKFLOW_RUNS, NO_MODEL_PROVIDER, Permissions,
    Problem, Result, Role, Route, Task, TaskKind,
};
use crate::rules::admission::{
    ProblemReporter, apply_agent_template, ensure_no_problems, validate_tasks,
};
use crate::text::format_truncated_list;

/// The offers for one submission, by runtime name and route. Large submissions mostly repeat the
/// same few `Terms` values.
#[derive(Default)]
pub(crate) struct OfferCache(HashMap<(String, Route), (Terms, Result<Offer>)>);

/// The results of the agent file lookups for one submission, by agent name.
type AgentCache = HashMap<String, Result<AgentTemplate>>;

#[derive(Default)]
struct Caches {
    agents: AgentCache,
    offers: OfferCache,
}

/// The runtime and the route that a task resolves to.
struct ExecutionTarget {
    runtime: String,
    route: Route,
}

impl Settings {
    /// Validates `tasks` together, and resolves their routes and runtimes.
    ///
    /// The error lists every problem.
    pub async fn admit_tasks(
        &self,
        mut tasks: Vec<Task>,
        role: Role,
    ) -> Result<Vec<Arc<Admission>>> {
        if tasks.len() > MAX_WORKFLOW_RUNS {
            let message = format!(
                "{} tasks exceed the limit of {MAX_WORKFLOW_RUNS}. Submit them in several calls.",
                tasks.len()
            );
            return Err(Error::new(Code::ConcurrencyLimit, message));
        }

        let mut all_problems = validate_tasks(&tasks, &self.spec.inputs);
        let mut caches = Caches::default();
        let mut targets = Vec::new();

        for (index, task) in tasks.iter_mut().enumerate() {
            if role == Role::Parent {
                // A parent that held the write lock would block the children that it waits for.
                task.permissions = Some(Permissions::ReadOnly);
            }

            let mut reporter = ProblemReporter::new(index, &mut all_problems);
            let target = self.admit_task(task, &mut reporter, &mut caches).await;
            targets.extend(target);
        }
        all_problems.extend(self.find_isolation_problems(&tasks).await);
        ensure_no_problems(all_problems, &tasks)?;

        let admissions = tasks
            .into_iter()
            .zip(targets)
            .map(|(task, target)| build_admission(task, target, role.clone()));
        Ok(admissions.collect())
    }

    /// Resolves and checks the runtime and the routes of `task`. Each member of a group gets its
    /// result as `runtime` and `model`. Returns `None` after reporting why there is no target.
    async fn admit_task(
        &self,
        task: &mut Task,
        reporter: &mut ProblemReporter<'_>,
        caches: &mut Caches,
    ) -> Option<ExecutionTarget> {
        for member in &mut task.tasks {
            let mut reporter =
                reporter.enter_member(member.task_key.as_deref().unwrap_or_default());
            let target = Box::pin(self.admit_task(member, &mut reporter, caches)).await;
            if let Some(target) = target
                && member.get_kind() == TaskKind::Prompt
            {
                member.model = Some(target.route.to_string());
                member.runtime = Some(target.runtime);
            }
        }

        let kind = task.get_kind();
        if kind != TaskKind::Prompt {
            return Some(ExecutionTarget {
                runtime: NO_MODEL_PROVIDER.to_owned(),
                route: kind.build_placeholder_route(),
            });
        }

        let target = self
            .resolve_target(task, &mut caches.agents)
            .map_err(|(field, error)| reporter.report_error(field, error))
            .ok()?;
        for (field, route) in list_routes(task, &target.route) {
            if let Err(error) = self
                .check_route(task, &target.runtime, &route, &mut caches.offers)
                .await
            {
                reporter.report_error(field, error);
            }
        }
        Some(target)
    }

    /// Fails unless `runtime` can run `task` on `route` with all of its required capabilities.
    pub async fn check_route(
        &self,
        task: &Task,
        runtime: &str,
        route: &Route,
        offer_cache: &mut OfferCache,
    ) -> Result<()> {
        if task.get_kind() != TaskKind::Prompt {
            return Ok(());
        }

        let cache_key = (runtime.to_owned(), route.clone());
        let terms = self.build_terms(task, route.clone());

        let is_cached = offer_cache
            .0
            .get(&cache_key)
            .is_some_and(|(cached_terms, _)| *cached_terms == terms);
        if !is_cached {
            let result = self
                .request_offer(runtime, &terms)
                .await
                .map(|(_, offer)| offer);
            offer_cache.0.insert(cache_key.clone(), (terms, result));
        }
        let (_, result) = &offer_cache.0[&cache_key];
        let offer = result.as_ref().map_err(Error::clone)?;

        let missing_capabilities = format_truncated_list(
            task.required_capabilities
                .iter()
                .filter(|capability| !offer.capabilities.contains(capability)),
        );
        if missing_capabilities.is_empty() {
            return Ok(());
        }

        let message = format!(
            "A child on {route} ({runtime}) lacks the capabilities {missing_capabilities}. Choose \
             another route, or extend the session's tools or permissions."
        );
        Err(Error::new(Code::CapabilityUnavailable, message))
    }

    /// Applies the agent file of `task`, and resolves its runtime and route. The error names the
    /// invalid field.
    fn resolve_target(
        &self,
        task: &mut Task,
        agent_cache: &mut AgentCache,
    ) -> Result<ExecutionTarget, (&'static str, Error)> {
        self.apply_agent(task, agent_cache)
            .map_err(|error| ("agent", error))?;

        let runtime = task.runtime.as_ref().unwrap_or(&self.spec.runtime);
        self.find_runtime(runtime)
            .map_err(|error| ("runtime", error))?;

        let route = self.resolve_route(task).map_err(|error| ("model", error))?;
        Ok(ExecutionTarget {
            runtime: runtime.clone(),
            route,
        })
    }

    fn apply_agent(&self, task: &mut Task, agent_cache: &mut AgentCache) -> Result<()> {
        let Some(name) = task.agent.clone() else {
            return Ok(());
        };

        let lookup_result = agent_cache
            .entry(name)
            .or_insert_with_key(|name| self.services.agents.find(&self.spec.workspace, name));
        let agent = lookup_result.as_ref().map_err(Error::clone)?;
        apply_agent_template(task, agent)
    }

    /// Returns the route of `task` or its agent file, or else the first of `best_of`, or else the
    /// session's, or else the first of `consensus`.
    fn resolve_route(&self, task: &Task) -> Result<Route> {
        let model = task
            .model
            .as_ref()
            .or(task.best_of.first())
            .or(self.spec.model.as_ref())
            .or(task.consensus.first());

        let Some(model) = model else {
            let message = "No model is specified. Pass one as provider/model, or set \
                           default_model; `depute routes` lists them.";
            return Err(Error::new(Code::ModelUnavailable, message));
        };
        model.parse()
    }

    /// Returns a problem for each task that requests a worktree, if the workspace cannot have one.
    async fn find_isolation_problems(&self, tasks: &[Task]) -> Vec<Problem> {
        if !tasks.iter().any(Task::requests_worktree) {
            return Vec::new();
        }
        let Err(error) = self
            .services
            .workspaces
            .check_worktree(&self.spec.workspace)
            .await
        else {
            return Vec::new();
        };

        tasks
            .iter()
            .enumerate()
            .filter(|(_, task)| task.requests_worktree())
            .map(|(index, task)| {
                let field = if task.best_of.is_empty() {
                    "isolation"
                } else {
                    "best_of"
                };
                error.clone().into_problem(index, field)
            })
            .collect()
    }
}

/// Returns every valid route that `task` may use, each with the task key that specifies it.
fn list_routes(task: &Task, primary_route: &Route) -> Vec<(&'static str, Route)> {
    let mut routes = vec![("model", primary_route.clone())];
    for (field, models) in [
        ("fallback", &task.fallback),
        ("consensus", &task.consensus),
        ("best_of", &task.best_of),
    ] {
        for model in models {
            if let Ok(route) = model.parse() {
                routes.push((field, route));
            }
        }
    }
    routes
}

fn build_admission(mut task: Task, target: ExecutionTarget, role: Role) -> Arc<Admission> {
    // Members are looked up by keys derived from their group's, so a group needs a key.
    if task.get_run_kind().is_group() && task.task_key.is_none() {
        if task.workflow_id.is_some() {
            task.task_key = Some(format!("task-{}", Admission::generate_secret()));
        } else {
            task.task_key = Some("task".to_owned());
            task.workflow_id = Some(format!("group-{}", Admission::generate_secret()));
        }
    }

    Arc::new(Admission {
        task,
        route: target.route,
        runtime: target.runtime,
        secret: Admission::generate_secret(),
        role,
        snapshot: None,
    })
}
