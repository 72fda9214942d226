//! Lists runs, routes and agent files.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::Delegation;
use super::arguments::ListQuery;
use super::reply::{ToolReply, build_list_reply, build_status_row};
use crate::domain::{AgentTemplate, Permissions, Result, Route};
use crate::text::truncate_to_line;

impl Delegation {
    /// Returns the state of the session's runs as JSON, newest first, for the parent's next turn.
    /// The JSON contains no prompt and no child output.
    pub async fn snapshot(&self) -> Result<String> {
        let lists = vec![("runs", self.list_status_rows().await?)];
        Ok(build_list_reply(json!({}), lists, 0, &self.caller).text)
    }

    pub(super) async fn execute_list_query(&self, query: ListQuery) -> Result<ToolReply> {
        let settings = self.session.get_settings();
        let spec = &settings.spec;
        let services = &settings.services;

        let mut lists = Vec::new();
        if query.includes_list("runs") {
            lists.push(("runs", self.list_status_rows().await?));
        }
        if query.includes_list("routes")
            && let Some(runtime) = services.runtimes.get(&spec.runtime)
        {
            lists.push(("routes", build_route_rows(runtime.routes().await)));
        }
        if query.includes_list("agents") {
            let agents = services.agents.all(&spec.workspace);
            lists.push(("agents", agents.into_iter().map(build_agent_row).collect()));
        }

        if !query.filter.is_empty() {
            for (_, rows) in &mut lists {
                rows.retain(|row| row.to_string().to_lowercase().contains(&query.filter));
            }
        }

        let permissions = if self.caller.read_only {
            Some(Permissions::ReadOnly)
        } else {
            spec.permissions
        };
        let header = json!({
            "default_model": spec.model,
            "runtime": spec.runtime,
            "permissions": permissions,
        });
        Ok(build_list_reply(header, lists, query.offset, &self.caller))
    }

    async fn list_status_rows(&self) -> Result<Vec<Value>> {
        let children = self.list_children().await?;
        Ok(children.iter().map(build_status_row).collect())
    }
}

/// Sorts `routes` by their provider's model count, so that a provider with hundreds of models does
/// not displace the others from the first page.
fn build_route_rows(mut routes: Vec<Route>) -> Vec<Value> {
    let mut model_counts = HashMap::<String, usize>::new();
    for route in &routes {
        *model_counts.entry(route.provider.clone()).or_default() += 1;
    }

    routes.sort_by_key(|route| model_counts[&route.provider]);
    routes
        .iter()
        .map(|route| route.to_string().into())
        .collect()
}

fn build_agent_row(agent: AgentTemplate) -> Value {
    json!({
        "agent": truncate_to_line(&agent.name, 200),
        "description": truncate_to_line(&agent.description, 200),
        "model": agent.model.and_then(Result::ok),
    })
}
