//! Store format 2. A record is a bincode [`Envelope`], followed by a MessagePack body with named
//! fields.
//!
//! A new optional field, or a new [`Kind`], needs no new format: a reader ignores what it does not
//! know. A body whose meaning changes gets a new `version`, which an older reader refuses.

pub mod decode;
pub mod encode;

use std::borrow::Cow;

use depute_actors::Code;
use serde::{Deserialize, Serialize};

use super::enums::{ArtifactKind, Cause, Ending, Evidence, MeasurementSource, Status, Trust};
use crate::blob::BlobReference;

/// The first byte of a value. No value of format 1 starts with it.
pub const MARKER: u8 = 0xff;
/// The version of every body that this release writes, and the highest that it reads.
const BODY_VERSION: u16 = 1;
/// A longer [`Text`] is stored outside sled.
const MAX_INLINE_BYTES: usize = 4 << 10;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Envelope {
    pub kind: Kind,
    pub version: u16,
    pub run: u32,
    pub attempt: u32,
    pub at: u64,
}

/// The type of a record's body.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Kind(pub u16);

impl Kind {
    pub const ADMITTED: Self = Self(1);
    pub const REQUEUED: Self = Self(2);
    pub const STARTED: Self = Self(3);
    pub const PROGRESS: Self = Self(4);
    pub const USAGE: Self = Self(5);
    pub const FINDING: Self = Self(6);
    pub const STEP: Self = Self(7);
    /// Has no body. It occupies the cursor of a step, which is stored under its journal key.
    pub const STEP_POINTER: Self = Self(8);
    pub const APPROVAL_REQUESTED: Self = Self(9);
    pub const APPROVAL_RESOLVED: Self = Self(10);
    /// Has no body.
    pub const SETTLING: Self = Self(11);
    pub const ENDED: Self = Self(12);
}

/// A string of any size.
#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Text<'a> {
    Inline(&'a str),
    Stored {
        blob: BlobReference,
        prefix: &'a str,
    },
}

#[derive(Serialize, Deserialize)]
struct Admitted<'a> {
    /// JSON, with the field names that users write.
    task: &'a str,
    route: Route<'a>,
    runtime: &'a str,
    secret: &'a str,
    role: Role<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    snapshot: Option<&'a str>,
}

#[derive(Serialize, Deserialize)]
enum Role<'a> {
    Child,
    Parent,
    Member {
        group: u32,
        position: u32,
        /// JSON.
        #[serde(skip_serializing_if = "Option::is_none")]
        item: Option<&'a str>,
    },
}

/// A provider and a model.
#[derive(Serialize, Deserialize)]
struct Route<'a>(&'a str, &'a str);

#[derive(Serialize, Deserialize)]
struct Requeued<'a> {
    route: Route<'a>,
    cause: Cause,
    after: Status,
    #[serde(skip_serializing_if = "Option::is_none")]
    prompt: Option<&'a str>,
}

#[derive(Serialize, Deserialize)]
struct Started<'a> {
    #[serde(borrow, skip_serializing_if = "Option::is_none")]
    prompt: Option<Text<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    system: Option<Text<'a>>,
    /// Run and attempt numbers.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    upstream: Vec<(u32, u32)>,
}

/// Progress is evicted, so none of it is stored outside sled.
#[derive(Serialize, Deserialize)]
enum Progress<'a> {
    Activity(&'a str),
    ToolStarted { tool: &'a str, summary: &'a str },
    ToolCompleted { tool: &'a str, is_error: bool },
    Text(&'a str),
    RouteWarning(&'a str),
}

#[derive(Serialize, Deserialize)]
struct Metered<'a> {
    usage: Usage,
    #[serde(skip_serializing_if = "Option::is_none")]
    model: Option<&'a str>,
}

#[derive(Serialize, Deserialize)]
enum Step<'a> {
    Turn {
        turn: u32,
        route: Route<'a>,
        data: Text<'a>,
    },
    ToolStarted {
        turn: u32,
        position: u32,
        tool: &'a str,
    },
    ToolEnded {
        turn: u32,
        position: u32,
        text: Text<'a>,
        is_error: bool,
    },
    Answer {
        text: Text<'a>,
        ending: Ending,
    },
    Note(Text<'a>),
    Mark {
        name: &'a str,
        value: Text<'a>,
    },
}

#[derive(Serialize, Deserialize)]
struct Asked<'a> {
    request: u32,
    agent_name: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool: Option<&'a str>,
    summary: &'a str,
    detail: &'a str,
}

#[derive(Serialize, Deserialize)]
struct Answered {
    request: u32,
    approved: bool,
}

#[derive(Serialize, Deserialize)]
struct Ended<'a> {
    status: Status,
    summary: Text<'a>,
    /// JSON.
    #[serde(skip_serializing_if = "Option::is_none")]
    output: Option<Text<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<Error<'a>>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    findings: Vec<Finding<'a>>,
    usage: Usage,
    #[serde(skip_serializing_if = "Option::is_none")]
    model: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    evidence: Option<Evidence>,
    #[serde(skip_serializing_if = "Option::is_none")]
    work: Option<Work<'a>>,
    /// Run and attempt numbers.
    #[serde(skip_serializing_if = "Option::is_none")]
    members: Option<Vec<(u32, u32)>>,
}

#[derive(Serialize, Deserialize)]
struct Work<'a> {
    snapshot: &'a str,
    commits: Cow<'a, [String]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    branch: Option<&'a str>,
    files: Cow<'a, [String]>,
    diff: Text<'a>,
}

#[derive(Serialize, Deserialize)]
struct Error<'a> {
    /// Stored by its public name.
    code: Code,
    message: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    http_status: Option<u16>,
    retryable: bool,
    from_provider: bool,
}

#[derive(Serialize, Deserialize)]
enum Finding<'a> {
    Source {
        uri: &'a str,
        #[serde(skip_serializing_if = "Option::is_none")]
        title: Option<&'a str>,
        trust: Trust,
    },
    Artifact {
        kind: ArtifactKind,
        path: &'a str,
        persisted: bool,
    },
    Warning {
        code: &'a str,
        message: &'a str,
    },
}

/// Most records have one, so its field names are short.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Usage {
    requests: u64,
    #[serde(rename = "calls")]
    tool_calls: u64,
    #[serde(rename = "in", skip_serializing_if = "Option::is_none")]
    input_tokens: Option<u64>,
    #[serde(rename = "cached", skip_serializing_if = "Option::is_none")]
    cached_input_tokens: Option<u64>,
    #[serde(rename = "out", skip_serializing_if = "Option::is_none")]
    output_tokens: Option<u64>,
    #[serde(rename = "cost", skip_serializing_if = "Option::is_none")]
    cost_usd: Option<f64>,
    #[serde(rename = "estimate", skip_serializing_if = "Option::is_none")]
    estimated_cost_usd: Option<f64>,
    #[serde(rename = "partial")]
    cost_is_partial: bool,
    #[serde(rename = "source")]
    measurement_source: MeasurementSource,
}

impl_usage_conversion!(depute_actors::Usage => Usage);
impl_usage_conversion!(Usage => depute_actors::Usage);

#[derive(Serialize, Deserialize)]
struct Summary<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<&'a str>,
    status: Status,
    created_at: u64,
    updated_at: u64,
    cursor: u64,
    counts: Vec<(Status, u32)>,
    last_run: u32,
    usage: Usage,
}
