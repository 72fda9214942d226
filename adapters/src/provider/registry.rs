//! The providers of one configuration, and their routes.

use std::collections::BTreeMap;
use std::sync::Arc;

use depute_actors::{Code, Error, Millis, Result, Route};
use futures::future::join_all;
use serde::{Deserialize, Serialize};

use super::catalogue::format_routes;
use super::network::NetworkState;
use super::settings::Provider;
use crate::codec::Wire;
use crate::config::{Config, list_preset_names};

/// The maximum age of the cached listings that [`ProviderRegistry::list_routes`] uses.
const MAX_LISTING_AGE: Millis = 600_000;

/// The built-in and custom providers of one configuration, by name.
#[derive(Clone)]
pub struct ProviderRegistry(Arc<BTreeMap<String, Arc<Provider>>>);

/// The routes of one provider, or the reason why the provider is unavailable.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ProviderRoutes {
    /// The provider name.
    pub provider: String,
    /// The supported API formats, with the preferred one first.
    #[serde(rename = "wires")]
    pub api_formats: Vec<Wire>,
    /// True if the user has set the provider's API key variable or configuration table, so that
    /// `unavailable` indicates a problem.
    pub configured: bool,
    /// The available routes, as `provider/model`.
    pub routes: Vec<String>,
    /// True if the provider has no model listing, so that any model name is accepted.
    pub any_model: bool,
    /// The error that makes the provider unavailable.
    pub unavailable: Option<Error>,
}

impl ProviderRegistry {
    /// Merges the presets with the providers in `config`. Performs no I/O.
    pub fn new(config: &Config, network: &Arc<NetworkState>) -> Self {
        let environment = Arc::new(config.environment.clone());

        let mut names: Vec<&str> = config.providers.keys().map(String::as_str).collect();
        for preset_name in list_preset_names() {
            if !config.providers.contains_key(preset_name) {
                names.push(preset_name);
            }
        }

        let providers = names.into_iter().map(|name| {
            let table = config.providers.get(name);
            let provider = Provider::new(name, table, environment.clone(), network.clone());
            (name.to_owned(), Arc::new(provider))
        });
        Self(Arc::new(providers.collect()))
    }

    /// Returns the provider called `name`. The error lists the routes that are known without a
    /// network request.
    pub fn get(&self, name: &str) -> Result<&Arc<Provider>> {
        self.0
            .get(name)
            .ok_or_else(|| self.build_unknown_provider_error(name))
    }

    fn build_unknown_provider_error(&self, name: &str) -> Error {
        let lowercase_name = name.to_lowercase();
        let suggestion = self
            .0
            .keys()
            .find(|candidate| strsim::damerau_levenshtein(&lowercase_name, candidate) <= 1)
            .map_or_default(|candidate| format!(" Did you mean {candidate}?"));

        let routes = self.format_valid_routes(|_| true);
        let message = format!(
            "There is no provider {name:?}.{suggestion} Valid routes: {routes}. \
             Use one of these routes, or add provider {name:?} to the configuration."
        );
        Error::from_provider(Code::ModelUnavailable, message, None)
    }

    /// Formats the routes of the usable providers that satisfy `predicate`, for an error message.
    /// Performs no I/O, so `MODEL` is a placeholder where `models` is not configured.
    pub fn format_valid_routes(&self, predicate: impl Fn(&Provider) -> bool) -> String {
        let placeholder = ["MODEL".to_owned()];
        let routes = self
            .0
            .values()
            .filter(|provider| {
                provider.is_enabled() && provider.validate_settings().is_ok() && predicate(provider)
            })
            .flat_map(|provider| {
                let models = provider.config.models.as_deref().unwrap_or(&placeholder);
                models
                    .iter()
                    .map(move |model| format!("{}/{model}", provider.name))
            });
        format_routes(routes)
    }

    /// Returns the routes of the usable providers that satisfy `predicate`, using recent listings.
    /// The model `*` means that any name is accepted.
    pub async fn list_routes(&self, predicate: impl Fn(&Provider) -> bool) -> Vec<Route> {
        let providers: Vec<_> = self
            .0
            .values()
            .filter(|provider| provider.is_enabled() && predicate(provider))
            .collect();
        let requests = providers
            .iter()
            .map(|provider| provider.list_models(MAX_LISTING_AGE));
        let results = join_all(requests).await;

        let mut routes = Vec::new();
        for (provider, result) in providers.iter().zip(results) {
            let models = match result {
                Ok(Some(models)) => models,
                Ok(None) => vec!["*".to_owned()],
                Err(_) => continue,
            };
            routes.extend(models.into_iter().map(|model| Route {
                provider: provider.name.clone(),
                model,
            }));
        }
        routes
    }

    /// Returns the space-separated request URLs of each provider with valid settings, by name.
    pub fn list_endpoints(&self) -> BTreeMap<String, String> {
        self.0
            .iter()
            .filter(|(_, provider)| provider.validate_settings().is_ok())
            .map(|(name, provider)| (name.clone(), provider.format_endpoint_urls()))
            .collect()
    }

    /// Returns the routes of every provider, fetching the listings of the enabled providers
    /// concurrently.
    pub async fn fetch_all_routes(&self) -> Vec<ProviderRoutes> {
        join_all(self.0.values().map(|provider| fetch_routes(provider))).await
    }
}

async fn fetch_routes(provider: &Provider) -> ProviderRoutes {
    let name = &provider.name;
    let mut routes = ProviderRoutes {
        provider: name.clone(),
        api_formats: provider.list_api_formats().collect(),
        configured: provider.is_configured,
        routes: Vec::new(),
        any_model: false,
        unavailable: None,
    };

    match fetch_models(provider).await {
        Ok(Some(models)) => {
            routes.routes = models
                .iter()
                .map(|model| format!("{name}/{model}"))
                .collect();
        }
        Ok(None) => routes.any_model = true,
        Err(error) => routes.unavailable = Some(error),
    }
    routes
}

/// Returns the current catalogue of `provider`, or the reason why `provider` is unavailable.
async fn fetch_models(provider: &Provider) -> Result<Option<Vec<String>>> {
    if provider.is_enabled() {
        return provider.list_models(0).await;
    }

    provider.validate_settings()?;
    let name = &provider.name;
    let message =
        format!("Provider {name} is not configured. Add [providers.{name}] to the configuration.");
    Err(Error::from_provider(Code::ModelUnavailable, message, None))
}
