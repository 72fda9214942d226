//! Merges an agent file into a task.

use serde_json::Value;

use crate::domain::{AgentTemplate, Code, Error, Result, Task};
use crate::rules::{permission, template};

/// Applies `agent` to `task`. Values set in `task` take precedence, except that tools and
/// permissions can only become more restricted.
pub(crate) fn apply_agent_template(task: &mut Task, agent: &AgentTemplate) -> Result<()> {
    if task.model.is_none() {
        task.model = agent
            .model
            .clone()
            .transpose()
            .map_err(|message| Error::new(Code::ModelUnavailable, message))?;
    }

    // Quoting the body as a Jinja string literal keeps it from being evaluated as a template.
    let agent_system = if task.template && template::has_tags(&agent.system) {
        format!("{{{{ {} }}}}", Value::from(agent.system.as_str()))
    } else {
        agent.system.clone()
    };
    task.system = Some(match &task.system {
        Some(task_system) => format!("{agent_system}\n\n{task_system}"),
        None => agent_system,
    });

    if let Some(agent_tools) = &agent.tools {
        task.tools = Some(match &task.tools {
            Some(task_tools) => intersect_tool_lists(task_tools, agent_tools),
            None => agent_tools.clone(),
        });
    }
    task.disallowed_tools
        .extend_from_slice(&agent.disallowed_tools);
    task.permissions = [task.permissions, agent.permissions]
        .into_iter()
        .flatten()
        .min();
    task.limits.max_turns = task.limits.max_turns.or(agent.max_turns);
    task.isolation = task.isolation.or(agent.isolation);
    Ok(())
}

/// Returns the entries of each list that match the other list. Both directions are needed, because
/// either list can contain wildcards.
fn intersect_tool_lists(left: &[String], right: &[String]) -> Vec<String> {
    let left_matches = left
        .iter()
        .filter(|tool| permission::matches_tool_list(right, tool));
    let right_matches = right
        .iter()
        .filter(|tool| permission::matches_tool_list(left, tool));
    left_matches.chain(right_matches).cloned().collect()
}
