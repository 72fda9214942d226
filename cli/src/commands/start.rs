//! `depute run`, `ask`, `retry` and `resume`.

use depute_actors::{CommandApproval, Isolation, Result, Task};
use depute_adapters::workflow::WorkflowSource;

use super::launch::{Launcher, derive_session_name, start_session};
use super::stdin::read_prompt;
use crate::arguments::{AskArgs, GlobalArgs, ReopenArgs, RunArgs};
use crate::client::Client;
use crate::exit::Exit;
use crate::protocol::{InitialWork, ReopenRequest, SessionOptions, WorkflowRequest};

/// Runs `depute run`.
pub async fn run_workflow(global: &GlobalArgs, args: RunArgs) -> Result<Exit> {
    let source = WorkflowSource::load(args.file, &args.input)?;
    let work = InitialWork::Workflow(WorkflowRequest {
        source,
        no_require_outcome: args.no_require_outcome,
    });
    start_session(global, None, args.model, work, args.start).await
}

/// Runs `depute ask`.
pub async fn run_task(global: &GlobalArgs, args: AskArgs) -> Result<Exit> {
    let prompt = read_prompt(&args.prompt).await?;
    let session_name = derive_session_name(&prompt);

    let mut task = Task {
        agent_name: Some(args.agent.clone().unwrap_or_else(|| "ask".to_owned())),
        agent: args.agent,
        model: args.model.first().cloned(),
        isolation: args.worktree.then_some(Isolation::Worktree),
        check: args.check,
        protected_paths: args.protect,
        require_outcome: args.no_require_outcome.then_some(false),
        ..Task::new(prompt)
    };

    // The user typed the commands, which approves them.
    if !task.check.is_empty() {
        task.command_approval = CommandApproval::Granted;
    }

    // If `args.model` has several routes, all are consensus members. The first route also merges
    // the results, and the other routes are its fallbacks.
    if args.model.len() > 1 {
        task.fallback = args.model[1..].to_vec();
        task.consensus = args.model;
        task = task.key("ask", "ask");
    }

    let work = InitialWork::Tasks(vec![task]);
    start_session(global, Some(session_name), None, work, args.start).await
}

/// Runs `depute retry` or `depute resume`. `endpoint` is `retry` or `resume`, respectively.
pub async fn reopen_target(global: &GlobalArgs, endpoint: &str, args: ReopenArgs) -> Result<Exit> {
    let context = global.load_context()?;
    let client = Client::connect_for_work().await?;
    let launcher = Launcher::new(global, &client, context.clone(), args.start.detach);

    let mut options = SessionOptions::from(args.start.session);
    options.attended = Some(launcher.is_attended());

    let request = ReopenRequest {
        context: Some(context),
        model: args.model,
        prompt: None,
        options,
    };
    launcher
        .submit_request(&[endpoint, &args.id], &request)
        .await
}
