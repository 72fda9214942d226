//! `depute doctor`: checks the installation and the configuration, and prints a remedy for each
//! problem. No check sends a request to a model.

use console::style;
use depute_actors::{Result, SessionSpec, Task};
use depute_adapters::config::Program;
use depute_adapters::config::{Config, ConfigSource};
use depute_adapters::process::find_program;
use depute_adapters::{Adapters, sandbox};
use futures::future::join_all;
use serde::Serialize;
use serde_json::json;

use crate::arguments::GlobalArgs;
use crate::client::Client;
use crate::exit::Exit;
use crate::home::Home;
use crate::protocol::{ClientContext, SessionFilter, SessionList, StopRequest};
use crate::terminal::format::{format_count, indent_lines};
use crate::terminal::output::print_output;

/// The indentation of the continuation lines of a check's detail.
const DETAIL_INDENT_WIDTH: usize = 11;

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
enum CheckStatus {
    Ok,
    /// An optional component is missing or untested.
    Note,
    Problem,
}

#[derive(Serialize)]
struct CheckReport {
    name: String,
    status: CheckStatus,
    detail: String,
}

impl CheckReport {
    fn new(name: &str, status: CheckStatus, detail: impl Into<String>) -> Self {
        Self {
            name: name.to_owned(),
            status,
            detail: detail.into(),
        }
    }

    /// Reports `Ok` with the value of `result` as the detail, or `Problem` with its error message.
    fn from_result(name: &str, result: Result<String>) -> Self {
        match result {
            Ok(detail) => Self::new(name, CheckStatus::Ok, detail),
            Err(error) => Self::new(name, CheckStatus::Problem, error.message),
        }
    }
}

/// Runs `depute doctor`.
pub async fn run_checks(global: &GlobalArgs) -> Result<Exit> {
    let context = global.load_context();
    let config = context.clone().and_then(|context| context.parse_config());
    let home = Home::from_environment();

    let config_detail = match &config {
        Ok(_) => context.map(|context| describe_config_source(&context)),
        Err(error) => Err(error.clone()),
    };
    let home_detail = home.clone().map(|home| home.path().display().to_string());

    let mut reports = vec![
        CheckReport::from_result("configuration", config_detail),
        CheckReport::from_result("home", home_detail),
    ];
    if let Ok(home) = &home {
        reports.push(CheckReport::from_result("store", check_store(home).await));
    }
    reports.push(check_sandbox());

    if let (Ok(home), Ok(config)) = (&home, &config) {
        reports.extend(check_providers(&Adapters::new(home.path()), config).await);
        reports.extend(check_mcp_servers(config));

        let program_checks = Program::ALL.map(|program| check_program(program, config, home));
        reports.extend(join_all(program_checks).await);
    }

    let is_ok = reports
        .iter()
        .all(|report| report.status != CheckStatus::Problem);
    let output = json!({ "ok": is_ok, "checks": reports });
    print_output(global, &output, |_| {
        reports.iter().map(format_report).collect()
    })?;

    Ok(if is_ok {
        Exit::Success
    } else {
        Exit::Incomplete
    })
}

fn format_report(report: &CheckReport) -> String {
    let label = match report.status {
        CheckStatus::Ok => style("ok     ").green(),
        CheckStatus::Note => style("note   ").yellow(),
        CheckStatus::Problem => style("problem").red(),
    };

    let text = format!("{}: {}", report.name, report.detail);
    let indented_text = indent_lines(&text, &" ".repeat(DETAIL_INDENT_WIDTH));
    format!("{label}  {}", indented_text.trim_start())
}

fn describe_config_source(context: &ClientContext) -> String {
    if let Some(path) = &context.config.path {
        return path.display().to_string();
    }

    let default_path = ConfigSource::get_default_path(&context.environment)
        .unwrap_or_else(|| "$DEPUTE_CONFIG".into());
    format!(
        "none (optional); the default path is {}",
        default_path.display()
    )
}

/// Reads from the store through the daemon. Stops the daemon afterwards if this check started it.
async fn check_store(home: &Home) -> Result<String> {
    let was_running = Client::connect_if_running(home).await?.is_some();
    let client = Client::connect(home).await?;

    let filter = SessionFilter {
        limit: Some(1),
        ..SessionFilter::default()
    };
    client
        .get_json::<SessionList>(&["sessions"], &filter)
        .await?;

    if was_running {
        return Ok(format!("open in process {}", client.daemon_info.pid));
    }

    let _ = client
        .stop_daemon(StopRequest {
            if_idle: true,
            if_only_client: true,
        })
        .await;
    Ok("opens and is readable".to_owned())
}

fn check_sandbox() -> CheckReport {
    if sandbox::is_available() {
        let detail = "commands can run in the operating system's sandbox";
        CheckReport::new("sandbox", CheckStatus::Ok, detail)
    } else {
        let detail = "unavailable, so the `edit` profile requires approval for each command";
        CheckReport::new("sandbox", CheckStatus::Note, detail)
    }
}

/// Checks each configured or available provider on the native runtime, and `default_model`.
async fn check_providers(adapters: &Adapters, config: &Config) -> Vec<CheckReport> {
    // The first runtime is `native`.
    let native_runtime = adapters.list_routes(config).await.into_iter().next();
    let mut reports = Vec::new();

    for provider in native_runtime.map_or_default(|runtime| runtime.providers) {
        let result = match provider.unavailable {
            Some(_) if !provider.configured => continue,
            Some(error) => Err(error),
            None if provider.any_model => Ok(
                "configured without a model list, so the first run tests the API key".to_owned(),
            ),
            None => Ok(format_count(provider.routes.len(), "route")),
        };

        let name = format!("provider {}", provider.provider);
        reports.push(CheckReport::from_result(&name, result));
    }

    if reports.is_empty() {
        let detail = "no provider is configured. Set an API key variable such as OPENAI_API_KEY; \
                      `depute routes` lists the providers.";
        reports.push(CheckReport::new("providers", CheckStatus::Problem, detail));
    }

    if let Some(route) = &config.default_model {
        let services = adapters.build_services(config);
        let result = services
            .check_tasks(SessionSpec::default(), vec![Task::new("Say hello.")])
            .await;

        let detail = result.map(|()| route.clone());
        reports.push(CheckReport::from_result("default_model", detail));
    }

    reports
}

/// Checks only that the command of each MCP server exists. Starting a server could download it, or
/// have other side effects.
fn check_mcp_servers(config: &Config) -> Vec<CheckReport> {
    let mut reports = Vec::new();

    for (server_name, server) in &config.mcp_servers {
        let Some(command) = &server.command else {
            continue;
        };

        let (status, detail) = match find_program(command, config) {
            Some(path) => (CheckStatus::Ok, format!("{} (not started)", path.display())),
            None => (
                CheckStatus::Problem,
                format!("`{command}` was not found. Install it, or specify its absolute path."),
            ),
        };

        let name = format!("MCP server {server_name}");
        reports.push(CheckReport::new(&name, status, detail));
    }

    reports
}

/// Checks the version of `program`, which is optional unless `config.runtimes` has its runtime.
async fn check_program(program: &Program, config: &Config, home: &Home) -> CheckReport {
    let Program {
        runtime,
        command,
        package,
        tested_version,
        ..
    } = program;

    let (status, detail) = match program.query_version(config, home.path()).await {
        Ok(version) if version == *tested_version => {
            (CheckStatus::Ok, format!("{command} {version}, as tested"))
        }
        Ok(version) => {
            let detail = format!(
                "{command} is {version}, and depute was tested with {tested_version}. \
                 If {command} fails, run: npm install -g {package}@{tested_version}"
            );
            (CheckStatus::Note, detail)
        }
        Err(error) if config.runtimes.contains_key(*runtime) => {
            (CheckStatus::Problem, error.message)
        }
        Err(error) => (CheckStatus::Note, error.message),
    };

    CheckReport::new(&format!("runtime {runtime}"), status, detail)
}
