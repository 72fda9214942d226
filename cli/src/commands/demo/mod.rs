//! `depute demo`: runs a workflow that changes a scratch repository, through the production engine,
//! store and HTTP client, against a scripted provider.

mod script;

use std::collections::HashMap;
use std::path::Path;
use std::pin::pin;
use std::time::Duration;

use depute_actors::{Depth, DiffFormat, EventKind, Permissions, Result};
use depute_adapters::config::ConfigSource;
use depute_adapters::scripted::ScriptedProvider;
use depute_adapters::workflow::WorkflowSource;
use futures::TryStreamExt;

use self::script::{PROVIDERS, build_reply, create_repository};
use super::changes::print_diff;
use super::launch::Launcher;
use crate::arguments::GlobalArgs;
use crate::client::Client;
use crate::daemon::DaemonServer;
use crate::error::wrap_error;
use crate::exit::Exit;
use crate::home::Home;
use crate::protocol::{
    ClientContext, CreateSessionRequest, DiffRequest, InitialWork, SessionFilter, SessionList,
    SessionOptions, UpdatesQuery, WorkflowRequest,
};
use crate::terminal::output::print_notice;

const WORKFLOW_TEXT: &str = include_str!("workflow.yaml");

const INTRODUCTION: &str = "\
In a scratch repository, two models each write one script, in parallel git worktrees. A test decides
when each is done, and a third task verifies their merged work.
The replies are scripted: no model is called, no API key is needed and no data leaves this host.
The worktrees, the tests, the merge and the store are real.
";

const NEXT_STEPS: &str = "
The demo's repository and session have been deleted. To use real models, in your own repository:

  export OPENAI_API_KEY=...        # or ANTHROPIC_API_KEY, DEEPSEEK_API_KEY, ...; Ollama needs none
  depute routes                    # lists the available models
  depute ask -m PROVIDER/MODEL -p edit --worktree --check 'make test' \"Fix the failing test.\"
  depute diff last
  depute apply last";

/// Runs `depute demo`. The daemon runs in this process, so it cannot outlive the command.
pub async fn run_demo(global: &GlobalArgs) -> Result<Exit> {
    let to_setup_error = wrap_error("Cannot set up the demo");
    let directory = tempfile::Builder::new()
        .prefix("depute-demo-")
        .tempdir()
        .map_err(&to_setup_error)?;
    let repository = directory.path().join("repository");
    create_repository(&repository).map_err(&to_setup_error)?;
    let provider = ScriptedProvider::start(build_reply).map_err(&to_setup_error)?;

    let home = Home::open(directory.path().join("home"))?;
    let server = DaemonServer::bind(home.clone()).await?;
    let shutdown_token = server.get_shutdown_token();
    let server_task = tokio::spawn(server.serve_requests(Duration::MAX));

    print_notice(INTRODUCTION);
    let result = run_workflow(global, &home, build_context(&provider), &repository).await;

    shutdown_token.cancel();
    let _ = server_task.await;

    print_notice(NEXT_STEPS);
    result
}

async fn run_workflow(
    global: &GlobalArgs,
    home: &Home,
    context: ClientContext,
    workspace: &Path,
) -> Result<Exit> {
    let client = Client::connect(home).await?;
    let launcher = Launcher::new(global, &client, context.clone(), false);

    // `allow` lets the commands run on a machine that has no sandbox.
    let options = SessionOptions {
        workspace: Some(workspace.to_owned()),
        permissions: Some(Permissions::Edit),
        allow: vec!["shell".to_owned()],
        ..SessionOptions::default()
    };
    let source = WorkflowSource {
        file: "demo.yaml".into(),
        text: WORKFLOW_TEXT.into(),
        directory: workspace.to_owned(),
        inputs: Vec::new(),
    };
    let work = InitialWork::Workflow(WorkflowRequest {
        source,
        no_require_outcome: false,
    });

    let request = CreateSessionRequest {
        context: context.clone(),
        name: None,
        model: None,
        options,
        work,
    };
    let exit = launcher.submit_request(&["sessions"], &request).await?;

    if matches!(exit, Exit::Success) && !global.json {
        print_work(&client, context).await?;
    }
    Ok(exit)
}

/// Prints the checks and the diff of the only session.
async fn print_work(client: &Client, context: ClientContext) -> Result<()> {
    let filter = SessionFilter::default();
    let list: SessionList = client.get_json(&["sessions"], &filter).await?;
    let id = list.sessions[0].session_id.to_short_string();

    print_notice("\nThe checks:");
    print_checks(client, &id).await?;

    print_notice(&format!("\n$ depute diff {id}"));
    let request = DiffRequest {
        context,
        format: DiffFormat::Patch,
    };
    print_diff(&client.post_for_bytes(&["diff", &id], &request).await?)
}

/// Prints the results of each run's checks, from the events of session `id`.
async fn print_checks(client: &Client, id: &str) -> Result<()> {
    let query = UpdatesQuery {
        follow: false,
        ..UpdatesQuery::default()
    };
    let mut updates = pin!(client.stream_updates(id, query).await?);

    let mut results = HashMap::<_, Vec<_>>::new();
    while let Some(update) = updates.try_next().await? {
        for event in update.events {
            if let EventKind::ToolCompleted { tool, is_error } = event.kind
                && tool == "check"
            {
                let result = if is_error { "failed" } else { "passed" };
                results
                    .entry(event.logical_run_id)
                    .or_default()
                    .push(result);
            }
        }
        if update.idle {
            break;
        }
    }

    for run in client.get_view(id, Depth::Brief).await?.runs {
        if let Some(results) = results.get(&run.logical_run_id) {
            let history = results.join(", went back to the model, then ");
            print_notice(&format!("  {}: {history}", run.agent_name));
        }
    }
    Ok(())
}

/// Builds a context in which each of [`PROVIDERS`] has the URL of `provider`.
fn build_context(provider: &ScriptedProvider) -> ClientContext {
    let mut text = String::new();
    for (name, api_format) in PROVIDERS {
        text += &provider.config(name, api_format);
        text += "api_key_env = \"DEMO_KEY\"\n";
    }

    let search_path = std::env::var("PATH").unwrap_or_default();
    let variables = [("DEMO_KEY", "not-a-real-key"), ("PATH", &search_path)];
    ClientContext {
        config: ConfigSource { path: None, text },
        config_is_explicit: true,
        environment: variables.into_iter().collect(),
        process: None,
    }
}
