//! `depute routes`: lists the available models without the daemon.

use std::collections::BTreeMap;
use std::fmt::Write;

use depute_actors::Result;
use depute_adapters::provider::ProviderRoutes;
use depute_adapters::{Adapters, RuntimeRoutes};
use indexmap::IndexSet;
use serde_json::json;

use crate::arguments::GlobalArgs;
use crate::exit::Exit;
use crate::home::Home;
use crate::terminal::escape::escape_control_chars;
use crate::terminal::format::{format_table, indent_lines};
use crate::terminal::output::print_output;

/// Runs `depute routes`.
pub async fn list_routes(global: &GlobalArgs) -> Result<Exit> {
    let adapters = Adapters::new(Home::from_environment()?.path());
    let config = global.load_context()?.parse_config()?;
    let runtimes = adapters.list_routes(&config).await;

    let report = json!({ "runtimes": runtimes });
    print_output(global, &report, |_| format_routes(&runtimes))?;
    Ok(Exit::Success)
}

/// Formats the available routes, followed by the reasons that other routes are unavailable.
fn format_routes(runtimes: &[RuntimeRoutes]) -> String {
    // The first runtime is `native`.
    let native_providers = runtimes
        .first()
        .map_or(&[][..], |runtime| &runtime.providers);
    let mut output = format_route_table(runtimes);
    let mut unconfigured_names = Vec::new();

    for provider in native_providers {
        let Some(error) = &provider.unavailable else {
            continue;
        };

        if provider.configured {
            let message = escape_control_chars(&error.message);
            let _ = writeln!(output, "\nUnavailable: {message}");
        } else {
            unconfigured_names.push(provider.provider.as_str());
        }
    }

    let restrictions = collect_runtime_restrictions(runtimes, native_providers);
    if !restrictions.is_empty() {
        output += "\nRuntime restrictions:\n";
        for message in restrictions {
            output += &indent_lines(message, "  ");
        }
    }

    if !unconfigured_names.is_empty() {
        let names = escape_control_chars(&unconfigured_names.join(", "));
        let _ = writeln!(output, "\nNot configured: {names}.");
        output += "Add --json to see what each provider requires.\n";
    }

    output
}

/// Formats each available route once, with the runtimes that support it.
fn format_route_table(runtimes: &[RuntimeRoutes]) -> String {
    let mut runtimes_by_route = BTreeMap::<String, Vec<&str>>::new();

    for runtime in runtimes {
        for provider in &runtime.providers {
            if provider.unavailable.is_some() {
                continue;
            }

            let mut routes = provider.routes.clone();
            if provider.any_model {
                routes.push(format!("{}/* (any model name)", provider.provider));
            }

            for route in routes {
                runtimes_by_route
                    .entry(route)
                    .or_default()
                    .push(&runtime.runtime);
            }
        }
    }

    if runtimes_by_route.is_empty() {
        return "No route is available. Set a provider's API key variable, such as OPENAI_API_KEY.\n"
            .to_owned();
    }

    let rows = runtimes_by_route
        .into_iter()
        .map(|(route, runtime_names)| [route, runtime_names.join(", ")]);
    format_table(["ROUTE", "RUNTIMES"], rows)
}

/// Returns the distinct reasons that other runtimes reject providers available on `native`.
fn collect_runtime_restrictions<'a>(
    runtimes: &'a [RuntimeRoutes],
    native_providers: &[ProviderRoutes],
) -> IndexSet<&'a str> {
    let is_available_on_native = |name: &str| {
        native_providers
            .iter()
            .any(|provider| provider.provider == name && provider.unavailable.is_none())
    };

    runtimes
        .iter()
        .flat_map(|runtime| &runtime.providers)
        .filter(|provider| is_available_on_native(&provider.provider))
        .filter_map(|provider| Some(provider.unavailable.as_ref()?.message.as_str()))
        .collect()
}
