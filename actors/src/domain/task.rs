//! Tasks and agent templates.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::action::Permissions;
use super::limits::Limits;
use super::serde_helpers::{impl_display_from_serialize, is_default};

/// One unit of work. It has exactly one of `prompt`, `run`, `result_template` and `tasks`. Only
/// `prompt` is required if the session has a default route.
///
/// ```
/// # use depute_actors::Task;
/// let copy = Task::new("Write the launch post.")
///     .model("acme/small")
///     .key("launch", "copy")
///     .after(["research"]);
/// assert_eq!(copy.depends_on, ["research"]);
/// ```
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Task {
    /// The child's instructions.
    pub prompt: String,
    /// True if `prompt`, `system`, `approval`, `result_template`, `env` and `stdin` are Jinja
    /// templates instead of plain text.
    #[serde(skip_serializing_if = "is_default")]
    pub template: bool,
    /// The route, as provider/model.
    #[serde(skip_serializing_if = "is_default")]
    pub model: Option<String>,
    /// Routes to try in order after a provider or route error, unless a side effect has started.
    #[serde(skip_serializing_if = "is_default")]
    pub fallback: Vec<String>,
    /// The run's display name. It need not be unique.
    #[serde(skip_serializing_if = "is_default")]
    pub agent_name: Option<String>,
    /// The workflow that the run belongs to.
    #[serde(skip_serializing_if = "is_default")]
    pub workflow_id: Option<String>,
    /// The run's key within its workflow.
    #[serde(skip_serializing_if = "is_default")]
    pub task_key: Option<String>,
    /// Keys of the tasks whose results this task requires.
    #[serde(skip_serializing_if = "is_default")]
    pub depends_on: Vec<String>,
    /// The runtime: native, claude-code or codex.
    #[serde(skip_serializing_if = "is_default")]
    pub runtime: Option<String>,
    /// The name of an agent file that provides defaults.
    #[serde(skip_serializing_if = "is_default")]
    pub agent: Option<String>,
    /// Text appended to the child's system prompt.
    #[serde(skip_serializing_if = "is_default")]
    pub system: Option<String>,
    /// An allowlist within the session's tools. A trailing * matches any suffix.
    #[serde(skip_serializing_if = "is_default")]
    pub tools: Option<Vec<String>>,
    /// Tools that are unavailable to the child.
    #[serde(skip_serializing_if = "is_default")]
    pub disallowed_tools: Vec<String>,
    /// A more restrictive profile than the session's. A less restrictive one has no effect.
    #[serde(skip_serializing_if = "is_default")]
    pub permissions: Option<Permissions>,
    /// Capabilities that the child must have, or the task is rejected.
    #[serde(skip_serializing_if = "is_default")]
    pub required_capabilities: Vec<Capability>,
    /// Files that must exist at the end, relative to the workspace.
    #[serde(skip_serializing_if = "is_default")]
    pub artifacts: Vec<String>,
    /// worktree executes the run in a separate git worktree and branch, which is the default after
    /// another worktree task. none executes it in the workspace.
    #[serde(skip_serializing_if = "is_default")]
    pub isolation: Option<Isolation>,
    /// Resource limits of one attempt.
    #[serde(skip_serializing_if = "is_default")]
    pub limits: Limits,
    /// JSON Schema for the answer, which becomes `output`.
    #[serde(skip_serializing_if = "is_default")]
    pub output_schema: Option<Value>,
    /// An expression; if it is false the run is skipped.
    #[serde(skip_serializing_if = "is_default")]
    pub when: Option<String>,
    /// The condition on dependency statuses under which the run starts.
    #[serde(skip_serializing_if = "is_default")]
    pub join: Join,
    /// A list, or an expression that evaluates to one. Creates one run per `item`.
    #[serde(skip_serializing_if = "is_default")]
    pub for_each: Option<Items>,
    /// Runs the task in rounds, each with access to the `previous` result.
    #[serde(skip_serializing_if = "is_default")]
    pub repeat: Option<Repeat>,
    /// The text of an approval request. The run stays queued until it is approved.
    #[serde(skip_serializing_if = "is_default")]
    pub approval: Option<String>,
    /// Routes that answer independently, after which `model` compares the answers.
    #[serde(skip_serializing_if = "is_default")]
    pub consensus: Vec<String>,
    /// Routes that each do the task in a worktree, after which `model` picks one result.
    #[serde(skip_serializing_if = "is_default")]
    pub best_of: Vec<String>,
    /// A shell command to run instead of a model.
    #[serde(skip_serializing_if = "is_default")]
    pub run: Option<String>,
    /// Text whose rendering is the result, with no model and no command.
    #[serde(skip_serializing_if = "is_default")]
    pub result_template: Option<String>,
    /// The members of a group, each with a `task_key` that its siblings depend on.
    #[serde(skip_serializing_if = "is_default")]
    pub tasks: Vec<Task>,
    /// Shell commands that must exit with 0 after the answer. The child gets a failure to fix.
    #[serde(skip_serializing_if = "is_default")]
    pub check: Vec<String>,
    /// Globs of the files that the child may not change, add or delete.
    #[serde(skip_serializing_if = "is_default")]
    pub protected_paths: Vec<String>,
    /// An expression over `summary`, `output`, `inputs` and `tasks`; if it is true the run fails.
    #[serde(skip_serializing_if = "is_default")]
    pub fail_if: Option<String>,
    /// If false, an answer without an outcome marker is accepted. Default true.
    #[serde(skip_serializing_if = "is_default")]
    pub require_outcome: Option<bool>,
    /// A shell command that runs once in each new worktree.
    #[serde(skip_serializing_if = "is_default")]
    pub setup: Option<String>,
    /// Environment variables of `run`, `check` and `setup`.
    #[serde(skip_serializing_if = "is_default")]
    pub env: BTreeMap<String, String>,
    /// The standard input of `run`, `check` and `setup`.
    #[serde(skip_serializing_if = "is_default")]
    pub stdin: Option<String>,
    /// True if a resume may execute `run` again.
    #[serde(skip_serializing_if = "is_default")]
    pub idempotent: bool,
    /// How `run`, `check` and `setup` are approved if the profile requires that.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(skip)]
    pub command_approval: CommandApproval,
}

/// How a task's commands are approved under a profile that asks about commands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CommandApproval {
    /// One request shows all commands that are submitted to a workflow together, before any of
    /// those tasks starts. A task outside a workflow asks before each command.
    #[default]
    Together,
    /// Each command is treated as a `shell` call of the child. This applies to a model's tasks.
    EachCall,
    /// The user has approved the commands, as by typing them.
    Granted,
    /// The task is the gate that depute adds for [`Self::Together`].
    Gate,
}

/// A capability that a task can require of its child.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[expect(
    missing_docs,
    reason = "variant docs turn the schema's `enum` into `oneOf`"
)]
pub enum Capability {
    ReadWorkspace,
    WriteWorkspace,
    NetworkSearch,
}

/// The mechanism that isolates a run from the workspace.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[expect(
    missing_docs,
    reason = "variant docs turn the schema's `enum` into `oneOf`"
)]
pub enum Isolation {
    Worktree,
    None,
}

/// After all dependencies end, the run starts if `all` or `any` completed, or always (`settled`).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[expect(
    missing_docs,
    reason = "variant docs turn the schema's `enum` into `oneOf`"
)]
pub enum Join {
    #[default]
    All,
    Any,
    Settled,
}

/// The items of a `for_each`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "a list, or an expression that evaluates to one")]
pub enum Items {
    /// An expression that evaluates to a list.
    Expression(String),
    /// A literal list.
    List(Vec<Value>),
}

/// A loop with one run per round.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Repeat {
    /// The exit condition: an expression over the latest round's `status`, `summary` and `output`.
    pub until: String,
    /// The maximum number of rounds.
    pub max: u32,
}

/// A parsed agent file, with its tool and model names mapped to depute's.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct AgentTemplate {
    /// The name that a task's `agent` refers to.
    pub name: String,
    /// The description shown to a parent model.
    pub description: String,
    /// The file's body, which is prepended to the task's `system`.
    pub system: String,
    /// The route, or the error from resolving the file's `model`. The error is reported only if the
    /// task sets no `model`.
    pub model: Option<Result<String, String>>,
    /// An allowlist of tools, which is intersected with the task's.
    pub tools: Option<Vec<String>>,
    /// Tools that are added to the task's `disallowed_tools`.
    pub disallowed_tools: Vec<String>,
    /// A permission profile. The more restrictive of this and the task's applies.
    pub permissions: Option<Permissions>,
    /// The default for `limits.max_turns`.
    pub max_turns: Option<u32>,
    /// The default for `isolation`.
    pub isolation: Option<Isolation>,
}

impl_display_from_serialize!(Capability, Join);

impl Task {
    /// Creates a task whose `prompt` is plain text.
    pub fn new(prompt: impl Into<String>) -> Self {
        Self {
            prompt: prompt.into(),
            ..Self::default()
        }
    }

    /// Creates a task whose `prompt` is a Jinja template. `prompt` must be trusted input.
    pub fn from_template(prompt: impl Into<String>) -> Self {
        Self {
            template: true,
            ..Self::new(prompt)
        }
    }

    /// Creates a task that runs the shell `command`.
    pub fn from_command(command: impl Into<String>) -> Self {
        Self {
            run: Some(command.into()),
            ..Self::default()
        }
    }

    /// Creates a group of `members`, each with the key by which its siblings depend on it.
    pub fn from_members(members: impl IntoIterator<Item = (impl Into<String>, Self)>) -> Self {
        let tasks = members.into_iter().map(|(key, member)| Self {
            task_key: Some(key.into()),
            ..member
        });
        Self {
            tasks: tasks.collect(),
            ..Self::default()
        }
    }

    /// Adds `command` to `check`.
    pub fn check(mut self, command: impl Into<String>) -> Self {
        self.check.push(command.into());
        self
    }

    /// Sets the route, as `provider/model`.
    pub fn model(self, route: impl Into<String>) -> Self {
        Self {
            model: Some(route.into()),
            ..self
        }
    }

    /// Sets `workflow_id` and `task_key`.
    pub fn key(self, workflow_id: impl Into<String>, task_key: impl Into<String>) -> Self {
        Self {
            workflow_id: Some(workflow_id.into()),
            task_key: Some(task_key.into()),
            ..self
        }
    }

    /// Sets `depends_on` to `task_keys`.
    pub fn after(self, task_keys: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self {
            depends_on: task_keys.into_iter().map(Into::into).collect(),
            ..self
        }
    }

    /// Iterates over the task's own commands, each with its key.
    pub(crate) fn iter_commands(&self) -> impl Iterator<Item = (&'static str, &str)> {
        let setup = self.setup.iter().map(|command| ("setup", &**command));
        let run = self.run.iter().map(|command| ("run", &**command));
        let checks = self.check.iter().map(|command| ("check", &**command));
        setup.chain(run).chain(checks)
    }

    /// True if the task or one of its members requests a worktree.
    pub(crate) fn requests_worktree(&self) -> bool {
        self.isolation == Some(Isolation::Worktree)
            || !self.best_of.is_empty()
            || self.tasks.iter().any(Self::requests_worktree)
    }

    /// Calls `update` on the task, and then on its members at any depth.
    pub(crate) fn update_recursively(&mut self, update: &mut impl FnMut(&mut Self)) {
        update(self);
        for member in &mut self.tasks {
            member.update_recursively(update);
        }
    }

    /// The display name: the first of `agent_name`, `task_key` and `agent` that is set, or "task".
    pub fn display_name(&self) -> &str {
        [&self.agent_name, &self.task_key, &self.agent]
            .into_iter()
            .flatten()
            .next()
            .map_or("task", String::as_str)
    }
}
