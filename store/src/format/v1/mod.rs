//! Store format 1, which is only read. bincode is positional, so nothing here may change.

mod decode;

use std::borrow::Cow;

use serde::Deserialize;

use super::enums::{ArtifactKind, Cause, Ending, MeasurementSource, Status, Trust};

/// A serialized JSON value.
pub type Json<'a> = Cow<'a, str>;

#[derive(Deserialize)]
pub struct Summary<'a> {
    pub name: Option<&'a str>,
    pub status: Status,
    pub created_at: u64,
    pub updated_at: u64,
    pub cursor: u64,
    pub counts: Vec<(Status, u32)>,
    pub last_run: u32,
    pub usage: Usage,
}

#[derive(Deserialize)]
pub struct Record<'a> {
    pub run: u32,
    pub attempt: u32,
    pub at: u64,
    #[serde(borrow)]
    pub change: Change<'a>,
}

#[derive(Deserialize)]
pub enum Change<'a> {
    Admitted {
        #[serde(borrow)]
        task: Json<'a>,
        route: Route<'a>,
        runtime: &'a str,
        secret: &'a str,
        role: Role<'a>,
    },
    Requeued {
        route: Route<'a>,
        cause: Cause,
        after: Status,
        prompt: Option<&'a str>,
    },
    Started {
        prompt: Option<&'a str>,
        system: Option<&'a str>,
        upstream: Vec<(u32, u32)>,
    },
    Activity(&'a str),
    ProgressToolStarted {
        tool: &'a str,
        summary: &'a str,
    },
    ProgressToolCompleted {
        tool: &'a str,
        is_error: bool,
    },
    Text(&'a str),
    RouteWarning(&'a str),
    Metered {
        usage: Usage,
        effective_model: Option<&'a str>,
    },
    Found(Finding<'a>),
    Turn {
        turn: u32,
        route: Route<'a>,
        data: &'a str,
    },
    ToolStarted {
        turn: u32,
        position: u32,
        tool: &'a str,
    },
    ToolEnded {
        turn: u32,
        position: u32,
        text: &'a str,
        is_error: bool,
    },
    Answer {
        text: &'a str,
        ending: Ending,
    },
    Note(&'a str),
    Mark {
        name: &'a str,
        value: &'a str,
    },
    Asked {
        request: u32,
        agent_name: &'a str,
        tool: Option<&'a str>,
        summary: &'a str,
        detail: &'a str,
    },
    Answered {
        request: u32,
        approved: bool,
    },
    Settling,
    Ended {
        status: Status,
        summary: &'a str,
        /// The empty string encodes `None`.
        #[serde(borrow)]
        output: Json<'a>,
        error: Option<Error<'a>>,
        findings: Vec<Finding<'a>>,
        usage: Usage,
        effective_model: Option<&'a str>,
    },
}

#[derive(Deserialize)]
pub struct Route<'a>(pub &'a str, pub &'a str);

#[derive(Deserialize)]
pub enum Role<'a> {
    Child,
    Parent,
    Member {
        group: u32,
        position: u32,
        /// The empty string encodes `None`.
        #[serde(borrow)]
        item: Json<'a>,
    },
}

#[derive(Deserialize)]
pub struct Error<'a> {
    #[serde(borrow)]
    pub code: Json<'a>,
    pub message: &'a str,
    pub http_status: Option<u16>,
    pub retryable: bool,
    pub from_provider: bool,
}

#[derive(Deserialize)]
pub enum Finding<'a> {
    Source {
        uri: &'a str,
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

#[derive(Deserialize)]
pub struct Usage {
    pub requests: u64,
    pub tool_calls: u64,
    pub input_tokens: Option<u64>,
    pub cached_input_tokens: Option<u64>,
    pub output_tokens: Option<u64>,
    pub cost_usd: Option<f64>,
    pub estimated_cost_usd: Option<f64>,
    pub cost_is_partial: bool,
    pub measurement_source: MeasurementSource,
}
