//! The four kinds of task, and the keys that each takes.

use serde::{Deserialize, Serialize};

use super::route::Route;
use super::serde_helpers::impl_display_from_serialize;
use super::task::Task;

/// The provider and the runtime in the provenance of a run that has no model.
pub(crate) const NO_MODEL_PROVIDER: &str = "depute";

const COMMON_KEYS: [&str; 7] = [
    "depends_on",
    "agent_name",
    "when",
    "join",
    "for_each",
    "repeat",
    "approval",
];
const RUN_KEYS: [&str; 11] = [
    "run",
    "env",
    "stdin",
    "idempotent",
    "setup",
    "isolation",
    "permissions",
    "limits",
    "artifacts",
    "output_schema",
    "fail_if",
];
const TEMPLATE_KEYS: [&str; 3] = ["template", "output_schema", "fail_if"];
const NON_PROMPT_KEYS: [&str; 4] = ["run", "template", "tasks", "idempotent"];

/// What produces a task's result.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TaskKind {
    /// A model.
    #[default]
    Prompt,
    /// A command.
    Run,
    /// Rendered text.
    Template,
    /// Other tasks.
    Group,
}

impl_display_from_serialize!(TaskKind);

impl TaskKind {
    /// True if a task of this kind takes `key`, which is a task key of a workflow file.
    pub fn accepts_key(self, key: &str) -> bool {
        COMMON_KEYS.contains(&key)
            || match self {
                Self::Prompt => !NON_PROMPT_KEYS.contains(&key),
                Self::Run => RUN_KEYS.contains(&key),
                Self::Template => TEMPLATE_KEYS.contains(&key),
                Self::Group => key == "tasks",
            }
    }

    /// Describes a task of this kind in an error message.
    pub fn describe_task(self) -> &'static str {
        match self {
            Self::Prompt => "a `prompt` task",
            Self::Run => "a `run` task",
            Self::Template => "a `template` task",
            Self::Group => "a group of `tasks`",
        }
    }

    /// Builds the route of a run that has no model, such as `depute/run`.
    pub(crate) fn build_placeholder_route(self) -> Route {
        Route {
            provider: NO_MODEL_PROVIDER.to_owned(),
            model: self.to_string(),
        }
    }
}

impl Task {
    /// The task's kind, derived from the keys that it sets.
    pub fn get_kind(&self) -> TaskKind {
        if !self.tasks.is_empty() {
            TaskKind::Group
        } else if self.run.is_some() {
            TaskKind::Run
        } else if self.result_template.is_some() {
            TaskKind::Template
        } else {
            TaskKind::Prompt
        }
    }
}
