//! `depute agent`: runs a parent model that plans and delegates.

use depute_actors::{Result, Task};

use super::launch::{derive_session_name, start_session};
use super::stdin::read_prompt;
use crate::arguments::{AgentArgs, GlobalArgs};
use crate::exit::Exit;
use crate::protocol::InitialWork;

const SYSTEM_PROMPT: &str = "You lead the work on the user's goal. You can read the workspace but \
    not change it: whatever must be written or run, a child does. Hand work to children with \
    spawn_subagents, on the models that the user names, and do small things yourself. Wait for \
    every child that you start. The user cannot be asked, so if a model that they named is \
    unavailable, leave its part undone and say so. In your answer, say which model did what, and \
    what failed.";

/// Runs `depute agent`.
pub async fn run_parent_agent(global: &GlobalArgs, args: AgentArgs) -> Result<Exit> {
    let goal = read_prompt(&args.goal).await?;
    let session_name = derive_session_name(&goal);
    let task = Task {
        agent_name: Some("parent".into()),
        system: Some(SYSTEM_PROMPT.into()),
        require_outcome: args.no_require_outcome.then_some(false),
        ..Task::new(goal)
    };

    let work = InitialWork::Parent(Box::new(task));
    start_session(global, Some(session_name), args.model, work, args.start).await
}
