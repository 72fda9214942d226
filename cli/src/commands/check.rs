//! `depute check`: validates a workflow file without the daemon.

use depute_actors::{Result, SessionSpec};
use depute_adapters::Adapters;
use depute_adapters::workflow::WorkflowSource;
use serde_json::json;

use crate::arguments::{CheckArgs, GlobalArgs};
use crate::exit::Exit;
use crate::home::Home;
use crate::protocol::SessionOptions;
use crate::terminal::escape::escape_control_chars;
use crate::terminal::output::{print_notice, print_output};

/// Runs `depute check`.
pub async fn check_workflow(global: &GlobalArgs, args: CheckArgs) -> Result<Exit> {
    let workflow = WorkflowSource::load(args.file, &args.input)?
        .parse()?
        .with_placeholder_inputs();

    if args.offline {
        workflow.tasks()?;
    } else {
        let adapters = Adapters::new(Home::from_environment()?.path());
        let config = global.load_context()?.parse_config()?;

        let mut spec = SessionSpec {
            model: args.model,
            ..workflow.session_spec()
        };
        SessionOptions::from(args.session).apply_to(&mut spec);
        workflow
            .check(&adapters.build_services(&config), &spec)
            .await?;
    }

    let graph = if args.mermaid {
        workflow.render_mermaid()
    } else {
        workflow.render_text()
    };
    let report = json!({
        "valid": true,
        "name": workflow.name(),
        "final_tasks": workflow.list_final_keys(),
        "graph": graph,
    });
    print_output(global, &report, |_| {
        escape_control_chars(graph.trim_end()) + "\n"
    })?;

    if args.offline {
        print_notice("The file is valid. Its routes and agent files were not checked.");
    } else {
        print_notice("Ready to run.");
    }

    Ok(Exit::Success)
}
