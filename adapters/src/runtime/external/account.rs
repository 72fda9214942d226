//! Account routes, which use a program's own login. Their requests bypass the gateway, so depute
//! has only the data that the program reports.

use depute_actors::Identity;
use depute_actors::text::format_truncated_list;
use depute_actors::{Code, Error, Offer, Result, Route, Terms};

use crate::config::{Config, Program};

/// Lists the configured account routes of `program`. Returns `None` if `config` has no `models` for
/// the account, in which case any model name is accepted.
pub(super) fn list_account_routes(program: &Program, config: &Config) -> Option<Vec<Route>> {
    let models = config.providers.get(program.account)?.models.as_ref()?;
    let routes = models.iter().map(|model| Route {
        provider: program.account.to_owned(),
        model: model.clone(),
    });
    Some(routes.collect())
}

/// Validates `terms` for an account route, and returns the offer. `limits.max_tool_calls` is
/// rejected unless `can_limit_tool_calls` is true, and every other cap is always rejected.
pub(super) fn build_account_offer(
    program: &Program,
    config: &Config,
    terms: &Terms,
    can_limit_tool_calls: bool,
) -> Result<Offer> {
    let account = program.account;
    let route = &terms.route;
    let settings = config.providers.get(account).cloned().unwrap_or_default();

    if let Some(valid_routes) = list_account_routes(program, config)
        && !valid_routes.contains(route)
    {
        let valid_routes = format_truncated_list(valid_routes);
        let message = format!("{route} is not in the configuration. Valid routes: {valid_routes}.");
        return Err(Error::from_provider(Code::ModelUnavailable, message, None));
    }
    if terms.background && settings.interactive_only == Some(true) {
        let message = format!("{account} is marked interactive_only. Use another provider.");
        return Err(Error::from_provider(Code::ModelUnavailable, message, None));
    }

    let mut unenforceable_caps = terms.caps;
    if can_limit_tool_calls {
        unenforceable_caps.max_tool_calls = None;
    }
    if unenforceable_caps.has_limit() {
        let restriction = "a cap on requests, tokens, cost or (for Codex) tool calls";
        return Err(program.build_unenforceable_error(restriction));
    }

    let aliases = settings.reports_as.get(&route.model).cloned();
    let identity = Identity {
        aliases: aliases.unwrap_or_default(),
        ..Identity::default()
    };
    Ok(Offer {
        identity,
        ..Offer::default()
    })
}
