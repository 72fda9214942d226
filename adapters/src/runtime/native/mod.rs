//! The native runtime: an agent loop in this process.

mod agent;
mod history;
mod system_prompt;
mod tools;

use depute_actors::{
    Access, Answer, Capability, Child, Offer, Policy, Result, Route, Runtime, Terms, async_trait,
};

use self::agent::Agent;
pub(crate) use self::agent::strip_reasoning_prefix;
pub(crate) use self::history::EMPTY_ANSWER_PLACEHOLDER;
use self::history::History;
pub(crate) use self::system_prompt::build_system_prompt;
use self::tools::ToolSet;
use crate::codec::{Conversation, HostedSearch, Message};
use crate::provider::{Provider, ProviderRegistry};
use crate::tools::{ToolFactory, attach_spec};

/// Runs children with depute's built-in tools, on any provider.
pub(crate) struct NativeRuntime {
    providers: ProviderRegistry,
    tool_factory: ToolFactory,
}

impl NativeRuntime {
    /// The value of a task's `runtime` key that selects this runtime.
    pub const NAME: &str = "native";

    /// Creates the runtime for one configuration.
    pub fn new(providers: ProviderRegistry, tool_factory: ToolFactory) -> Self {
        Self {
            providers,
            tool_factory,
        }
    }
}

#[async_trait]
impl Runtime for NativeRuntime {
    async fn offer(&self, terms: &Terms) -> Result<Offer> {
        let provider = self.providers.get(&terms.route.provider)?;
        let mut offer = provider.build_offer(terms).await?;

        offer.requires_marker = true;
        offer.capabilities = self.tool_factory.list_capabilities(&terms.policy);
        if list_hosted_searches(provider, &terms.policy)
            .next()
            .is_some()
        {
            offer.capabilities.push(Capability::NetworkSearch);
        }
        Ok(offer)
    }

    async fn routes(&self) -> Vec<Route> {
        self.providers.list_routes(|_| true).await
    }

    async fn run(&self, child: Child) -> Result<Answer> {
        let provider = self.providers.get(&child.route().provider)?;
        let mut tools = self.tool_factory.create_tools_with_specs(&child).await;
        tools.extend(child.tools().into_iter().map(attach_spec));
        let (tools, specs) = ToolSet::new(tools);

        let cache_key = if specs.is_empty() {
            None
        } else {
            Some(child.first_attempt().to_string())
        };
        let conversation = Conversation {
            system: build_system_prompt(&child, &specs),
            messages: vec![Message::User(child.prompt())],
            searches: list_hosted_searches(provider, child.policy())
                .filter(|search| !tools.contains_tool(search.name()))
                .collect(),
            cache_key,
            tools: specs,
        };
        let history = History::new(
            conversation,
            provider.get_context_window(),
            provider.reasoning_binds_history(),
        );

        let mut agent = Agent::new(&child, provider, tools, history);
        agent.replay_journal().await?;
        agent.run_turns().await
    }
}

/// Lists the hosted searches that `provider` supports and `policy` offers.
pub(crate) fn list_hosted_searches(
    provider: &Provider,
    policy: &Policy,
) -> impl Iterator<Item = HostedSearch> {
    [HostedSearch::Web, HostedSearch::X]
        .into_iter()
        .filter(|&search| {
            provider
                .encode_search_tool(provider.select_api_format(), search)
                .is_some()
                && policy.offers_tool(search.name(), Access::Read)
        })
}
