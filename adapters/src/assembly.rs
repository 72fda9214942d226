//! Assembles the adapters into the services that a session needs.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use depute_actors::{Runtime, Services};
use serde::{Deserialize, Serialize};

use crate::agents::AgentFiles;
use crate::config::{Config, Program};
use crate::provider::{NetworkState, ProviderRegistry, ProviderRoutes};
use crate::runtime::claude_code::ClaudeCode;
use crate::runtime::codex::Codex;
use crate::runtime::external::gateway::Gateway;
use crate::runtime::external::{
    ExternalProgram, ExternalRuntime, RuntimeContext, list_program_routes,
};
use crate::runtime::native::NativeRuntime;
use crate::tools::ToolFactory;
use crate::workspace::LocalWorkspaces;

/// The resources that all sessions of a process share. Clones share them too.
#[derive(Clone)]
pub struct Adapters {
    home: PathBuf,
    network: Arc<NetworkState>,
    gateway: Gateway,
}

/// The routes of one runtime.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RuntimeRoutes {
    /// The runtime's name.
    pub runtime: String,
    /// For each provider, its usable routes or the reason why it has none.
    pub providers: Vec<ProviderRoutes>,
}

impl Adapters {
    /// Creates adapters that store caches and worktrees below `home`. Performs no I/O.
    pub fn new(home: &Path) -> Self {
        Self {
            home: home.to_owned(),
            network: Arc::new(NetworkState::new(home)),
            gateway: Gateway::default(),
        }
    }

    /// Builds the services for a session with `config`. Performs no I/O.
    pub fn build_services(&self, config: &Config) -> Services {
        let providers = ProviderRegistry::new(config, &self.network);
        let tool_factory = ToolFactory::new(config, &self.home);
        let commands = tool_factory.create_task_commands();
        let workspaces = LocalWorkspaces::new(&self.home)
            .with_environment(config.environment.clone())
            .with_config_path(config.path.clone());

        let native: Arc<dyn Runtime> =
            Arc::new(NativeRuntime::new(providers.clone(), tool_factory.clone()));
        let context = RuntimeContext {
            config: Arc::new(config.clone()),
            state_directory: self.home.as_path().into(),
            providers: providers.clone(),
            tool_factory,
            gateway: self.gateway.clone(),
        };
        let runtimes = [
            (NativeRuntime::NAME.to_owned(), native),
            build_external_runtime::<ClaudeCode>(context.clone()),
            build_external_runtime::<Codex>(context),
        ];

        Services {
            runtimes: runtimes.into_iter().collect(),
            workspaces: Arc::new(workspaces),
            commands,
            agents: Arc::new(AgentFiles::new(config)),
            tools: Vec::new(),
            approver: None,
            default_model: config.default_model.clone(),
            default_permissions: config.permissions,
            endpoints: providers.list_endpoints(),
        }
    }

    /// Lists the routes of each runtime. Requests the model list of each provider in `config`, and
    /// of a local Ollama.
    pub async fn list_routes(&self, config: &Config) -> Vec<RuntimeRoutes> {
        let mut providers = ProviderRegistry::new(config, &self.network)
            .fetch_all_routes()
            .await;
        providers.retain(|entry| {
            Program::ALL
                .iter()
                .all(|program| program.account != entry.provider)
        });

        let external_routes = Program::ALL.map(|program| RuntimeRoutes {
            runtime: program.runtime.to_owned(),
            providers: list_program_routes(program, config, &providers),
        });

        let mut routes = vec![RuntimeRoutes {
            runtime: NativeRuntime::NAME.to_owned(),
            providers,
        }];
        routes.extend(external_routes);
        routes
    }
}

/// Returns the name and the runtime of the program `P`.
fn build_external_runtime<P: ExternalProgram>(
    context: RuntimeContext,
) -> (String, Arc<dyn Runtime>) {
    let runtime = ExternalRuntime::<P>::new(context);
    (P::PROGRAM.runtime.to_owned(), Arc::new(runtime))
}

#[cfg(test)]
mod tests {
    use depute_actors::{Budget, Code, Policy, Terms};

    use super::*;
    use crate::codec::Wire;
    use crate::config::{ConfigSource, Environment};
    use crate::scripted::{Reply, ScriptedProvider};

    fn start_provider() -> ScriptedProvider {
        ScriptedProvider::start(|_| Reply::text("")).unwrap()
    }

    fn parse_config(text: String, ollama: &ScriptedProvider) -> Config {
        let ollama_host = ollama.origin().trim_start_matches("http://");
        let environment = Environment::default().with("OLLAMA_HOST", ollama_host);
        Config::parse(&ConfigSource { path: None, text }, environment).unwrap()
    }

    #[tokio::test]
    async fn route_list_has_models_or_error_for_each_provider() {
        let ollama = start_provider().with_models(["qwen3:8b"]);
        let unlisted_provider = start_provider();
        let home = tempfile::tempdir().unwrap();
        let text = unlisted_provider.config("open", Wire::Messages)
            + &unlisted_provider.config("fixed", Wire::Chat)
            + "models = ['m']";
        let config = parse_config(text, &ollama);

        let routes = Adapters::new(home.path()).list_routes(&config).await;

        let entries = &routes[0].providers;
        let find_entry = |name| entries.iter().find(|entry| entry.provider == name).unwrap();
        assert_eq!(find_entry("ollama").routes, ["ollama/qwen3:8b"]);
        assert_eq!(find_entry("fixed").routes, ["fixed/m"]);
        assert!(find_entry("open").any_model);
        assert!(find_entry("open").configured);
        assert!(!find_entry("openai").configured);

        for (name, expected_text) in [
            ("openai", "OPENAI_API_KEY"),
            ("llamacpp", "[providers.llamacpp]"),
        ] {
            let error = find_entry(name).unavailable.as_ref().unwrap();
            assert!(error.message.contains(expected_text));
        }
    }

    #[tokio::test]
    async fn model_list_is_cached_on_disk_across_instances() {
        let ollama = start_provider().with_models(["qwen3:latest"]);
        let home = tempfile::tempdir().unwrap();

        for (route, expected_code) in [
            ("ollama/qwen3", None),
            ("ollama/qwen3", None),
            ("ollama/qwen3:8b", Some(Code::ModelUnavailable)),
        ] {
            let config = parse_config(String::new(), &ollama);
            let services = Adapters::new(home.path()).build_services(&config);
            let terms = Terms {
                route: route.parse().unwrap(),
                policy: Policy::default(),
                background: false,
                caps: Budget::default(),
            };

            let result = services.runtimes[NativeRuntime::NAME].offer(&terms).await;
            assert_eq!(result.err().map(|error| error.code), expected_code);
        }
        assert_eq!(ollama.listings(), 1);
    }
}
