//! Determines which providers and hosted searches a program can use.

use depute_actors::{Access, Code, Error, Policy, Route};

use super::account::list_account_routes;
use crate::codec::{HostedSearch, Wire};
use crate::config::{Config, Program};
use crate::provider::{Provider, ProviderRoutes};

/// True if a child with `policy` gets a hosted web search. `provider` is `None` on an account
/// route, where both programs have a web search.
pub(crate) fn has_web_search(
    program: &Program,
    provider: Option<&Provider>,
    policy: &Policy,
) -> bool {
    let is_supported = provider.is_none_or(|provider| {
        let api_format = program
            .required_api_format
            .unwrap_or(provider.select_api_format());
        provider
            .encode_search_tool(api_format, HostedSearch::Web)
            .is_some()
    });
    is_supported && policy.offers_tool(HostedSearch::Web.name(), Access::Read)
}

/// Lists the routes of `program`: one entry for each of `providers`, and one for its account.
pub(crate) fn list_program_routes(
    program: &Program,
    config: &Config,
    providers: &[ProviderRoutes],
) -> Vec<ProviderRoutes> {
    let mut entries = providers.to_vec();
    for entry in &mut entries {
        if let Some(api_format) = find_missing_format(program, entry.api_formats.iter().copied()) {
            let error = build_missing_format_error(program, &entry.provider, api_format);
            mark_provider_unavailable(entry, error);
        }
    }

    let account_routes = list_account_routes(program, config);
    entries.push(ProviderRoutes {
        provider: program.account.to_owned(),
        api_formats: Vec::new(),
        configured: false,
        any_model: account_routes.is_none(),
        routes: account_routes
            .iter()
            .flatten()
            .map(Route::to_string)
            .collect(),
        unavailable: None,
    });

    if let Err(error) = program.find_executable(config) {
        for entry in &mut entries {
            mark_provider_unavailable(entry, error.clone());
        }
    }
    entries
}

fn mark_provider_unavailable(entry: &mut ProviderRoutes, error: Error) {
    entry.routes.clear();
    entry.any_model = false;
    entry.unavailable = Some(error);
    // Cleared so that `error` is not reported as an error in the provider's own settings.
    entry.configured = false;
}

/// Returns the required API format of `program` that is missing from `supported_formats`, if any.
pub(super) fn find_missing_format(
    program: &Program,
    mut supported_formats: impl Iterator<Item = Wire>,
) -> Option<Wire> {
    program
        .required_api_format
        .filter(|required_format| !supported_formats.any(|format| format == *required_format))
}

pub(super) fn build_missing_format_error(
    program: &Program,
    provider_name: &str,
    api_format: Wire,
) -> Error {
    let runtime = program.runtime;
    let url_key = api_format.url_key();
    let message = format!(
        "Provider {provider_name} has no {url_key}, which the {runtime} runtime requires. \
         Use another runtime."
    );
    Error::from_provider(Code::ModelUnavailable, message, None)
}
