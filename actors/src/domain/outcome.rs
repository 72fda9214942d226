//! An attempt's phase, status and results.

use std::sync::Arc;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::error::{Code, Error};
use super::id::AttemptId;
use super::serde_helpers::impl_display_from_serialize;
use super::usage::Usage;
use super::work::Work;

/// Warning code: a declared artifact does not exist.
pub(crate) const ARTIFACT_MISSING: &str = "ARTIFACT_MISSING";
/// Warning code: the worktree could not be committed to its branch.
pub(crate) const WORKTREE_NOT_SAVED: &str = "WORKTREE_NOT_SAVED";
/// Warning code: a run completed after a run that would have used its result.
pub(crate) const RESULT_CAME_LATE: &str = "RESULT_CAME_LATE";

/// Warning code: the stored result of a run that did not complete is missing or corrupt.
const RESULT_UNREADABLE: &str = "RESULT_UNREADABLE";

/// An attempt's lifecycle phase.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    /// Waiting for dependencies, a gate, group members or a slot.
    Queued,
    /// Executing on its runtime.
    Executing,
    /// Being finalized: its artifacts and worktree are persisted.
    Settling,
    /// Ended. The attempt is immutable.
    Terminal,
}

/// An attempt's status.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    /// In any phase before [`Phase::Terminal`].
    Running,
    /// Ended with a complete result.
    Completed,
    /// Ended with an incomplete result.
    Partial,
    /// Ended with an error.
    Failed,
    /// Cancelled, or denied at its gate.
    Cancelled,
    /// Ended by a timeout.
    TimedOut,
    /// Not executed, because `when` was false or a dependency was skipped.
    Skipped,
}

impl_display_from_serialize!(Phase, Status, Trust, ArtifactKind);

impl Status {
    /// True for `Completed` and `Skipped`.
    pub fn is_success(self) -> bool {
        matches!(self, Self::Completed | Self::Skipped)
    }
}

/// The reason that an attempt counts as completed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Evidence {
    /// A command exited with 0.
    Check,
    /// The answer matches the task's `output_schema`.
    Schema,
    /// The child stated that it completed the task.
    Statement,
    /// The task required no evidence.
    None,
}

/// An attempt's status, results and usage.
#[derive(Clone, Debug, PartialEq)]
pub struct Outcome {
    /// The attempt's status.
    pub status: Status,
    /// The child's text.
    pub summary: String,
    /// The structured result, such as the value that matches the task's `output_schema`.
    pub output: Option<Value>,
    /// The reason that the attempt did not complete.
    pub error: Option<Error>,
    /// The attempt's sources, artifacts and warnings.
    pub findings: Findings,
    /// The attempt's usage.
    pub usage: Usage,
    /// The model that the provider reported.
    pub effective_model: Option<String>,
    /// The reason that the attempt counts as completed.
    pub evidence: Option<Evidence>,
    /// The code that a worktree run produced.
    pub work: Option<Box<Work>>,
    /// The result of each item of a `for_each`, whose own `summary` and `output` are then empty.
    /// [`Outcome::get_summary`] and [`Outcome::get_output`] combine them.
    pub members: Option<Box<[MemberResult]>>,
}

/// One element of a `for_each` result.
#[derive(Clone, Debug, PartialEq)]
pub struct MemberResult {
    /// The member's attempt. A store needs to keep only this field.
    pub attempt: AttemptId,
    /// The outcome of `attempt`. depute sets it after it reads the group's record.
    pub outcome: Option<Arc<Outcome>>,
}

impl Outcome {
    /// Creates an outcome with `status` and no results.
    pub fn from_status(status: Status) -> Self {
        Self {
            status,
            summary: String::new(),
            output: None,
            error: None,
            findings: Findings::default(),
            usage: Usage::default(),
            effective_model: None,
            evidence: None,
            work: None,
            members: None,
        }
    }

    /// Reports that the stored result cannot be read. A completed outcome fails with `error`, so
    /// that no dependent uses an empty result and the run can be retried. Any other gets a warning.
    pub fn report_unreadable_result(&mut self, error: Error) {
        if self.status == Status::Completed {
            self.status = Status::Failed;
            self.evidence = None;
            self.error = Some(error);
        } else {
            self.findings
                .add(Finding::new_warning(RESULT_UNREADABLE, error.message));
        }
    }
}

impl From<Error> for Outcome {
    fn from(error: Error) -> Self {
        let status = match error.code {
            Code::Cancelled | Code::ApprovalDenied => Status::Cancelled,
            Code::Timeout => Status::TimedOut,
            Code::MaxTurns | Code::MaxRounds | Code::OutputTruncated | Code::OutcomeUnstated => {
                Status::Partial
            }
            _ => Status::Failed,
        };
        Self {
            error: Some(error),
            ..Self::from_status(status)
        }
    }
}

/// A resource that a child was observed to read or cite.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Source {
    /// The resource's URL or path.
    pub uri: String,
    /// The resource's title, if known.
    pub title: Option<String>,
    /// The origin of the content.
    pub trust: Trust,
}

/// The origin of a source's content.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Trust {
    /// The network, or another origin outside the workspace.
    External,
    /// A file in the workspace.
    Workspace,
    /// The runtime.
    Runtime,
}

/// A file or a branch that a child produced.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Artifact {
    /// Whether `path` is a file path or a branch name.
    pub kind: ArtifactKind,
    /// The branch name or the file path. A path inside the workspace is relative to the workspace.
    pub path: String,
    /// True if the artifact existed on disk when the attempt ended.
    pub persisted: bool,
}

/// The type of an [`Artifact`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ArtifactKind {
    /// A file.
    File,
    /// A git branch.
    Branch,
}

/// A non-fatal problem with a result.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Warning {
    /// The machine-readable category, such as `ARTIFACT_MISSING`.
    pub code: String,
    /// A description of the problem.
    pub message: String,
}

/// A source, an artifact or a warning.
#[derive(Clone, Debug, PartialEq)]
pub enum Finding {
    /// A resource that the child read or cited.
    Source(Source),
    /// A file or a branch that the child produced.
    Artifact(Artifact),
    /// A non-fatal problem.
    Warning(Warning),
}

/// The key by which findings are deduplicated.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum FindingKey {
    SourceUri(String),
    ArtifactPath(String),
    WarningMessage(String),
}

impl Finding {
    /// Creates a warning with `code` and `message`.
    pub fn new_warning(code: &str, message: impl Into<String>) -> Self {
        Self::Warning(Warning {
            code: code.to_owned(),
            message: message.into(),
        })
    }

    fn to_key(&self) -> FindingKey {
        match self {
            Self::Source(source) => FindingKey::SourceUri(source.uri.clone()),
            Self::Artifact(artifact) => FindingKey::ArtifactPath(artifact.path.clone()),
            Self::Warning(warning) => FindingKey::WarningMessage(warning.message.clone()),
        }
    }
}

/// An attempt's sources, artifacts and warnings, deduplicated and in insertion order.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Findings(IndexMap<FindingKey, Finding>);

impl Findings {
    /// Inserts `finding`, replacing any with the same URI, path or message. Returns true if no
    /// finding was replaced.
    pub fn add(&mut self, finding: Finding) -> bool {
        self.0.insert(finding.to_key(), finding).is_none()
    }

    pub(crate) fn remove(&mut self, finding: &Finding) {
        self.0.shift_remove(&finding.to_key());
    }

    /// Iterates over all findings.
    pub fn iter(&self) -> impl Iterator<Item = &Finding> {
        self.0.values()
    }

    /// Iterates over the sources.
    pub fn sources(&self) -> impl Iterator<Item = &Source> {
        self.iter().filter_map(|finding| match finding {
            Finding::Source(source) => Some(source),
            _ => None,
        })
    }

    /// Iterates over the artifacts.
    pub fn artifacts(&self) -> impl Iterator<Item = &Artifact> {
        self.iter().filter_map(|finding| match finding {
            Finding::Artifact(artifact) => Some(artifact),
            _ => None,
        })
    }

    /// Iterates over the warnings.
    pub fn warnings(&self) -> impl Iterator<Item = &Warning> {
        self.iter().filter_map(|finding| match finding {
            Finding::Warning(warning) => Some(warning),
            _ => None,
        })
    }
}

impl Extend<Finding> for Findings {
    fn extend<I: IntoIterator<Item = Finding>>(&mut self, findings: I) {
        for finding in findings {
            self.add(finding);
        }
    }
}

impl FromIterator<Finding> for Findings {
    fn from_iter<I: IntoIterator<Item = Finding>>(iterator: I) -> Self {
        let mut findings = Self::default();
        findings.extend(iterator);
        findings
    }
}
