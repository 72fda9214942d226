//! The resolved settings of one provider: its preset, overridden by the user's configuration.

use std::sync::{Arc, OnceLock};

use depute_actors::Identity;
use depute_actors::{Code, Error, Result};

use super::endpoint::{
    Endpoint, EndpointClient, build_configured_endpoints, build_preset_endpoints,
};
use super::key::{ApiKey, KeyCommand, KeySource};
use super::network::{NetworkState, RateLimiterKey};
use super::rate_limiter::RateLimiter;
use crate::codec::Wire;
use crate::config::{Environment, OLLAMA_PRESET_NAME, Preset, ProviderConfig};

/// The request fields that `extra_body` must not set, because they carry the model, the streaming
/// mode and the conversation.
const RESERVED_BODY_FIELDS: [&str; 7] = [
    "model",
    "stream",
    "messages",
    "input",
    "instructions",
    "system",
    "tools",
];

/// A model provider, as configured for one session.
pub struct Provider {
    pub(super) name: String,
    pub(super) preset: &'static Preset,
    pub(super) config: ProviderConfig,
    pub(super) key_source: KeySource,
    /// True if the provider has a configuration table, or its API key variable is set.
    pub(super) is_configured: bool,
    pub(super) network: Arc<NetworkState>,
    /// The endpoint of the preferred API format is first.
    endpoints: Vec<Endpoint>,
    environment: Arc<Environment>,
    rate_limiter: OnceLock<Arc<RateLimiter>>,
}

impl Provider {
    /// Resolves the provider `name`, whose `[providers.NAME]` table is `table`.
    pub(super) fn new(
        name: &str,
        table: Option<&ProviderConfig>,
        environment: Arc<Environment>,
        network: Arc<NetworkState>,
    ) -> Self {
        let config = table.cloned().unwrap_or_default();
        let preset = Preset::from_name(config.preset.as_deref().unwrap_or(name));

        // Configured URLs replace all of the preset's URLs. The preset's API key is never sent to
        // the configured URLs of a provider with a different name.
        let mut endpoints = build_configured_endpoints(&config, preset);
        let mut key_variables = preset.key_variables;
        if endpoints.is_empty() {
            endpoints = build_preset_endpoints(preset, &environment);
        } else if preset.name != name {
            key_variables = &[];
        }

        let set_variable = key_variables
            .iter()
            .find(|variable| environment.get(variable).is_some());
        let key_source = if let Some(command_line) = &config.api_key_command {
            KeySource::Command(KeyCommand::new(command_line.clone()))
        } else if let Some(variable) = &config.api_key_env {
            KeySource::Variable(variable.clone())
        } else if let Some(&variable) = set_variable {
            KeySource::Variable(variable.to_owned())
        } else if let Some(&variable) = key_variables.first()
            && !is_key_optional(preset, &config, &endpoints)
        {
            KeySource::Variable(variable.to_owned())
        } else {
            KeySource::None
        };

        Self {
            name: name.to_owned(),
            preset,
            config,
            key_source,
            is_configured: table.is_some() || set_variable.is_some(),
            network,
            endpoints,
            environment,
            rate_limiter: OnceLock::new(),
        }
    }

    /// The provider name, which is the part of a route before the first `/`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Returns the supported API formats, with the preferred one first.
    pub fn list_api_formats(&self) -> impl Iterator<Item = Wire> {
        self.endpoints.iter().map(|endpoint| endpoint.api_format)
    }

    /// Returns the context window of the provider's models, in tokens.
    pub fn get_context_window(&self) -> u64 {
        self.config
            .context_window
            .unwrap_or(self.preset.context_window)
    }

    /// The configured maximum number of output tokens in one response.
    pub fn max_output_tokens(&self) -> Option<u64> {
        self.config.max_output_tokens
    }

    /// True if the provider rejects signed reasoning once any preceding message has changed.
    pub fn reasoning_binds_history(&self) -> bool {
        self.preset.dialect.reasoning_binds_history
    }

    /// True if the provider's Responses API is assumed to accept tool namespaces and free-text
    /// tools. Among the built-in providers, only OpenAI does.
    pub fn supports_tool_namespaces(&self) -> bool {
        self.preset.is_generic() || self.preset.name == "openai"
    }

    /// Returns the rules for matching a reported model name against the requested `model`.
    pub(crate) fn build_identity(&self, model: &str) -> Identity {
        let mut aliases: Vec<_> = self
            .preset
            .aliases
            .iter()
            .filter(|(requested, _)| requested.eq_ignore_ascii_case(model))
            .map(|&(_, reported)| reported.to_owned())
            .collect();
        if let Some(configured_aliases) = self.config.reports_as.get(model) {
            aliases.extend_from_slice(configured_aliases);
        }

        Identity {
            file_paths: self.preset.dialect.reports_file_paths,
            routing_suffixes: self.preset.dialect.is_openrouter,
            aliases,
        }
    }

    /// Fails if the settings make every request fail. Performs no I/O.
    pub(super) fn validate_settings(&self) -> Result<()> {
        if self.endpoints.is_empty() {
            let cause = "no URL is configured; set chat_url, responses_url or messages_url";
            return Err(self.build_config_error(cause));
        }
        for field in RESERVED_BODY_FIELDS {
            if self.config.extra_body.contains_key(field) {
                let cause = format!("`{field}` is set by depute; remove `{field}` from extra_body");
                return Err(self.build_config_error(&cause));
            }
        }
        self.key_source
            .check_available(&self.name, &self.environment)
    }

    /// True if the provider's routes should be listed. A local Ollama needs no configuration.
    pub(super) fn is_enabled(&self) -> bool {
        self.is_configured || self.name == OLLAMA_PRESET_NAME
    }

    /// Builds the error for the invalid setting that `cause` describes.
    pub(super) fn build_config_error(&self, cause: &str) -> Error {
        let message = format!("Provider {} cannot be used: {cause}.", self.name);
        Error::from_provider(Code::InvalidConfig, message, None)
    }

    /// Returns the request URLs of all endpoints, separated by spaces.
    pub(super) fn format_endpoint_urls(&self) -> String {
        let urls: Vec<_> = self
            .endpoints
            .iter()
            .map(Endpoint::format_request_url)
            .collect();
        urls.join(" ")
    }

    /// Returns the API key, which may require running `api_key_command`.
    pub(super) fn resolve_key(&self) -> impl Future<Output = Result<ApiKey>> {
        self.key_source.resolve_key(&self.name, &self.environment)
    }

    /// Returns the rate limiter that all sessions with the same endpoints share.
    pub(super) fn get_rate_limiter(&self) -> &RateLimiter {
        self.rate_limiter.get_or_init(|| {
            self.network.get_rate_limiter(RateLimiterKey {
                provider_name: self.name.clone(),
                endpoint_urls: self.format_endpoint_urls(),
                max_concurrent: self.config.max_concurrent,
            })
        })
    }

    /// Returns the HTTP client and request URL for `api_format`.
    pub(super) fn get_client(&self, api_format: Wire) -> Result<&EndpointClient> {
        let endpoint = self
            .endpoints
            .iter()
            .find(|endpoint| endpoint.api_format == api_format)
            .ok_or_else(|| {
                self.build_config_error(&format!("{} is not set", api_format.url_key()))
            })?;
        endpoint
            .get_client(&self.network.client_pool, &self.environment)
            .map_err(|cause| self.build_config_error(cause))
    }
}

/// True if requests may succeed without the preset's API key: the server is self-hosted or local,
/// or configured headers may authenticate instead.
fn is_key_optional(preset: &Preset, config: &ProviderConfig, endpoints: &[Endpoint]) -> bool {
    matches!(preset.name, "llamacpp" | "vllm")
        || !config.headers.is_empty()
        || endpoints.iter().all(Endpoint::is_local)
}
