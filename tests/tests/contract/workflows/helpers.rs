//! Helpers that start workflows and inspect their runs and requests.

use std::collections::BTreeMap;

use depute::adapters::provider::Wire;
use depute::adapters::scripted::{Received, Reply, ScriptedProvider};
use depute::{Permissions, Result, Retry, RunView, Session, SessionSpec, Workflow};
use depute_tests::fakes::start_provider;
use depute_tests::fixtures::TestEnvironment;
use depute_tests::fixtures::tools::run_shell_in;
use depute_tests::wait::SessionExt;
use serde_json::json;

/// The runs of a session, by task key.
pub type RunsByKey = BTreeMap<String, RunView>;

/// Starts an environment whose default route, `acme/m`, is served by `script`.
pub async fn start_workflow_environment(
    script: impl Fn(&Received) -> Reply + Send + Sync + 'static,
) -> (TestEnvironment, ScriptedProvider) {
    let provider = start_provider(script);
    let config = format!(
        "default_model = 'acme/m'\nmodel_aliases.sonnet = 'acme/aliased'\n{}",
        provider.config("acme", Wire::Chat)
    );
    (TestEnvironment::new(config).await, provider)
}

/// Parses `yaml` as the workflow file `w.yaml`.
pub fn parse_workflow(yaml: &str) -> Workflow {
    Workflow::parse("w.yaml", yaml, ".").unwrap()
}

/// Starts `workflow` in the workspace of `env`.
pub async fn try_start_workflow(env: &TestEnvironment, workflow: Workflow) -> Result<Session> {
    let spec = SessionSpec {
        workspace: env.workspace.clone(),
        ..workflow.session_spec()
    };
    let (session, _) = workflow.start_with(&env.handle, spec).await?;
    Ok(session)
}

/// Parses the workflow `yaml`, and starts it with the profile `permissions`.
pub async fn start_workflow_with(
    env: &TestEnvironment,
    permissions: Permissions,
    yaml: &str,
) -> Result<Session> {
    let workflow = parse_workflow(yaml);
    let spec = SessionSpec {
        workspace: env.workspace.clone(),
        permissions: Some(permissions),
        ..workflow.session_spec()
    };
    Ok(workflow.start_with(&env.handle, spec).await?.0)
}

/// Parses and starts the workflow `yaml` with the `edit` profile.
pub async fn start_editing_workflow(env: &TestEnvironment, yaml: &str) -> Session {
    start_workflow_with(env, Permissions::Edit, yaml)
        .await
        .unwrap()
}

/// Runs the workflow `yaml` with the `edit` profile.
pub async fn run_editing_workflow(env: &TestEnvironment, yaml: &str) -> RunsByKey {
    wait_for_workflow(&start_editing_workflow(env, yaml).await).await
}

/// Makes the workspace a repository, with its current files and `base.txt` in one commit.
pub fn create_repository(env: &TestEnvironment) {
    let script = "git init -q; echo base > base.txt; git add .
        git -c user.name=t -c user.email=t@t commit -qm one";
    run_shell_in(&env.workspace, script);
}

/// Provider script that runs one line of the prompt as a command after each user message, with
/// `MODEL` replaced by the model's name. It then replies with the command's output.
pub fn reply_by_running_prompt(request: &Received) -> Reply {
    let user_texts = request.user_texts();
    let results = request.tool_results();
    let command = user_texts[0]
        .lines()
        .take_while(|line| !line.is_empty())
        .take(user_texts.len())
        .nth(results.len());

    match command {
        Some(command) => Reply::call(
            "shell",
            json!({"command": command.replace("MODEL", &request.model)}),
        ),
        None => Reply::text(results.last().unwrap()),
    }
}

/// Parses and starts the workflow `yaml`. Panics if it is rejected.
pub async fn start_workflow(env: &TestEnvironment, yaml: &str) -> Session {
    try_start_workflow(env, parse_workflow(yaml)).await.unwrap()
}

/// Parses and starts the workflow `yaml`, and waits for all of its runs to end.
pub async fn run_workflow(env: &TestEnvironment, yaml: &str) -> RunsByKey {
    wait_for_workflow(&start_workflow(env, yaml).await).await
}

/// Waits for all runs of `session` to end.
pub async fn wait_for_workflow(session: &Session) -> RunsByKey {
    let runs = session.wait_for_all_runs().await.runs;
    runs.into_iter()
        .map(|run| (run.task_key.clone().unwrap(), run))
        .collect()
}

/// Reopens the store, as a new process would, and resumes `session`.
pub async fn reopen_and_resume_session(env: &mut TestEnvironment, session: Session) -> Session {
    env.reopen_store().await;
    let session = env.attach_session(session.id()).await;
    session.resume_all(Retry::default()).await.unwrap();
    session
}

/// Returns the first line of each prompt that `provider` received, in arrival order.
pub fn list_prompts(provider: &ScriptedProvider) -> Vec<String> {
    provider
        .received()
        .iter()
        .map(|request| request.user_texts()[0].lines().next().unwrap().to_owned())
        .collect()
}

/// Returns the sorted tool names in `request`, except `read_result`, which every child has.
pub fn list_optional_tools(request: &Received) -> Vec<String> {
    let mut tools = request.tools();
    tools.retain(|tool| tool != "read_result");
    tools.sort();
    tools
}
