//! The one approval request for all commands that are submitted to a workflow together.
//!
//! The request is the gate of an added task, on which the other tasks depend. It therefore survives
//! a restart, and a resume asks again after a denial. An approval covers all later attempts.

use std::fmt::Write;

use indexmap::IndexSet;

use crate::domain::{Admission, CommandApproval, Task};

/// Describes `command` for the user who approves it, with everything that it receives.
pub(crate) fn describe_command<'a>(
    command: &str,
    variables: impl IntoIterator<Item = (&'a String, &'a String)>,
    stdin: Option<&str>,
) -> String {
    let mut text = command.trim().to_owned();
    for (name, value) in variables {
        let _ = write!(text, "\n# with {name}={value:?}");
    }
    if let Some(stdin) = stdin {
        let _ = write!(text, "\n# with standard input {stdin:?}");
    }
    text
}

/// Makes `tasks`, which belong to one workflow, wait for a gate that shows their commands. Returns
/// the task that has the gate.
pub(crate) fn add_command_gate<'a>(tasks: impl IntoIterator<Item = &'a mut Task>) -> Task {
    let gate_key = format!("commands-{}", &Admission::generate_secret()[..6]);
    let mut descriptions = IndexSet::new();
    let mut workflow_id = None;

    for task in tasks {
        workflow_id.clone_from(&task.workflow_id);
        task.depends_on.push(gate_key.clone());
        task.update_recursively(&mut |task| {
            if task.command_approval != CommandApproval::Together {
                return;
            }
            task.command_approval = CommandApproval::Granted;

            for (field, command) in task.iter_commands() {
                let text = describe_command(command, &task.env, task.stdin.as_deref());
                descriptions.insert(format!("{field}: {}", text.replace('\n', "\n    ")));
            }
        });
    }

    let descriptions = Vec::from_iter(descriptions);
    Task {
        workflow_id,
        task_key: Some(gate_key),
        agent_name: Some("commands".to_owned()),
        result_template: Some(String::new()),
        approval: Some(format!(
            "Allow this workflow's commands?\n{}",
            descriptions.join("\n")
        )),
        command_approval: CommandApproval::Gate,
        ..Task::default()
    }
}
