//! Converts format 2 to domain types.

use std::sync::Arc;

use depute_actors::{
    self as domain, AttemptId, Change, MemberResult, Outcome, Projection, Record, RequestId,
    SessionId, Status, StepKey,
};
use serde::Deserialize;
use serde_json::Value;

use super::{
    Admitted, Answered, Asked, BODY_VERSION, Ended, Envelope, Error, Finding, Kind, Metered,
    Progress, Requeued, Role, Route, Started, Step, Summary, Text,
};
use crate::blob::BlobReader;
use crate::error::StoreError;
use crate::format::primitives::{build_decode_error, decode_json};

/// The property of a step by which a journal query selects it.
#[derive(PartialEq)]
pub enum StepClass {
    ToolResult(StepKey),
    Mark,
    Other,
}

/// Decodes a record. Returns `None` for a step pointer, and for a kind of a later release.
///
/// A step whose large value cannot be read is an error. A result or a prompt reports it instead.
pub fn decode_record(
    envelope: Envelope,
    body: &[u8],
    projection: Projection,
    blobs: &BlobReader,
) -> Result<Option<Record>, StoreError> {
    if envelope.version > BODY_VERSION {
        return Err(StoreError::NewerRecord(envelope.version));
    }
    let attempt = build_attempt_id(blobs.session(), (envelope.run, envelope.attempt));

    let change = match envelope.kind {
        Kind::ADMITTED => Change::Admitted(Arc::new(convert_admission(decode_body(body)?)?)),
        Kind::REQUEUED => {
            let body: Requeued = decode_body(body)?;
            Change::Requeued {
                route: body.route.into(),
                cause: body.cause.into(),
                after: body.after.into(),
                prompt: body.prompt.map(Into::into),
            }
        }
        Kind::STARTED => Change::Started(convert_start(decode_body(body)?, projection, blobs)),
        Kind::PROGRESS => Change::Progress(decode_body::<Progress>(body)?.into()),
        Kind::USAGE => {
            let body: Metered = decode_body(body)?;
            Change::Metered {
                usage: body.usage.into(),
                effective_model: body.model.map(Into::into),
            }
        }
        Kind::FINDING => Change::Found(decode_body::<Finding>(body)?.into()),
        Kind::STEP => Change::Step(convert_step(decode_body(body)?, blobs)?),
        Kind::APPROVAL_REQUESTED => Change::Asked(convert_request(decode_body(body)?, attempt)),
        Kind::APPROVAL_RESOLVED => {
            let Answered { request, approved } = decode_body(body)?;
            Change::Answered { request, approved }
        }
        Kind::SETTLING => Change::Settling,
        Kind::ENDED => {
            let outcome = convert_outcome(decode_body(body)?, projection, blobs)?;
            Change::Ended(Arc::new(outcome))
        }
        _ => return Ok(None),
    };

    Ok(Some(Record {
        attempt,
        at: envelope.at,
        change,
    }))
}

/// Classifies the step `body` without reading its large value.
pub fn classify_step(body: &[u8]) -> Result<StepClass, StoreError> {
    Ok(match decode_body(body)? {
        Step::ToolEnded { turn, position, .. } => StepClass::ToolResult(StepKey { turn, position }),
        Step::Mark { .. } => StepClass::Mark,
        _ => StepClass::Other,
    })
}

pub fn decode_final_status(body: &[u8]) -> Result<Status, StoreError> {
    Ok(decode_body::<Ended>(body)?.status.into())
}

pub fn decode_summary(
    session_id: SessionId,
    body: &[u8],
) -> Result<domain::SessionSummary, StoreError> {
    let summary: Summary = decode_body(body)?;
    let counts = summary.counts.into_iter();

    Ok(domain::SessionSummary {
        session_id,
        name: summary.name.map(Into::into),
        status: summary.status.into(),
        created_at: summary.created_at,
        updated_at: summary.updated_at,
        cursor: summary.cursor,
        counts: counts
            .map(|(status, count)| (status.into(), count))
            .collect(),
        last_run: summary.last_run,
        usage: summary.usage.into(),
        pending_requests: 0,
    })
}

fn decode_body<'a, T: Deserialize<'a>>(body: &'a [u8]) -> Result<T, StoreError> {
    rmp_serde::from_slice(body).map_err(build_decode_error)
}

fn build_attempt_id(session: SessionId, (run, attempt): (u32, u32)) -> AttemptId {
    session.to_run_id(run).to_attempt_id(attempt)
}

impl Text<'_> {
    fn read_text<T>(&self, blobs: &BlobReader) -> Result<T, StoreError>
    where
        T: From<String> + for<'a> From<&'a str>,
    {
        match self {
            Self::Inline(text) => Ok(T::from(*text)),
            Self::Stored { blob, .. } => blobs.read_text(blob).map(T::from),
        }
    }

    /// Returns the part of the text that is in the record.
    fn get_inline_text(&self) -> &str {
        match self {
            Self::Inline(text) | Self::Stored { prefix: text, .. } => text,
        }
    }
}

fn convert_admission(body: Admitted) -> Result<domain::Admission, StoreError> {
    let role = match body.role {
        Role::Child => domain::Role::Child,
        Role::Parent => domain::Role::Parent,
        Role::Member {
            group,
            position,
            item,
        } => domain::Role::Member {
            group,
            position,
            item: item.map(decode_json).transpose()?,
        },
    };

    Ok(domain::Admission {
        task: decode_json(body.task)?,
        route: body.route.into(),
        runtime: body.runtime.into(),
        secret: body.secret.into(),
        role,
        snapshot: body.snapshot.map(Into::into),
    })
}

/// A stored prompt is only displayed, so the error replaces one that cannot be read.
fn convert_start(body: Started, projection: Projection, blobs: &BlobReader) -> domain::Start {
    let read_prompt = |text: Option<Text>| {
        if projection < Projection::Prompts {
            return None;
        }
        let prompt = text?.read_text::<Arc<str>>(blobs);
        Some(prompt.unwrap_or_else(|error| format!("[The prompt cannot be read: {error}]").into()))
    };

    let upstream = body.upstream.into_iter();
    domain::Start {
        prompt: read_prompt(body.prompt),
        system: read_prompt(body.system),
        upstream: upstream
            .map(|numbers| build_attempt_id(blobs.session(), numbers))
            .collect(),
    }
}

fn convert_request(body: Asked, attempt: AttemptId) -> domain::Request {
    domain::Request {
        id: RequestId {
            attempt,
            number: body.request,
        },
        agent_name: body.agent_name.into(),
        tool: body.tool.map(Into::into),
        summary: body.summary.into(),
        detail: body.detail.into(),
    }
}

fn convert_step(step: Step, blobs: &BlobReader) -> Result<domain::Step, StoreError> {
    Ok(match step {
        Step::Turn { turn, route, data } => domain::Step::Turn {
            turn,
            route: route.into(),
            data: data.read_text(blobs)?,
        },
        Step::ToolStarted {
            turn,
            position,
            tool,
        } => domain::Step::ToolStarted {
            key: StepKey { turn, position },
            tool: tool.into(),
        },
        Step::ToolEnded {
            turn,
            position,
            text,
            is_error,
        } => domain::Step::ToolEnded {
            key: StepKey { turn, position },
            result: domain::ToolResult {
                text: text.read_text(blobs)?,
                is_error,
            },
        },
        Step::Answer { text, ending } => domain::Step::Answer(domain::Answer {
            text: text.read_text(blobs)?,
            ending: ending.into(),
        }),
        Step::Note(text) => domain::Step::Note(text.read_text(blobs)?),
        Step::Mark { name, value } => domain::Step::Mark {
            name: name.into(),
            value: value.read_text(blobs)?,
        },
    })
}

fn convert_outcome(
    mut body: Ended,
    projection: Projection,
    blobs: &BlobReader,
) -> Result<Outcome, StoreError> {
    let members = body.members.take().map(|members| {
        let build_member = |numbers| MemberResult {
            attempt: build_attempt_id(blobs.session(), numbers),
            outcome: None,
        };
        members.into_iter().map(build_member).collect()
    });
    let work = body.work.as_ref().map(|work| domain::Work {
        snapshot: work.snapshot.into(),
        commits: work.commits.to_vec(),
        branch: work.branch.map(Into::into),
        files: work.files.to_vec(),
        diff: String::new(),
    });

    let mut outcome = Outcome {
        status: body.status.into(),
        summary: String::new(),
        output: None,
        error: body.error.take().map(convert_error),
        findings: body.findings.drain(..).map(domain::Finding::from).collect(),
        usage: body.usage.into(),
        effective_model: body.model.map(Into::into),
        evidence: body.evidence.map(Into::into),
        work: work.map(Box::new),
        members,
    };
    if projection == Projection::Status {
        outcome.summary = body.summary.get_inline_text().to_owned();
        return Ok(outcome);
    }

    match read_results(&body, &mut outcome, blobs) {
        Err(StoreError::Blob(error)) => outcome.report_unreadable_result(error.to_public_error()),
        result => result?,
    }
    Ok(outcome)
}

fn read_results(body: &Ended, outcome: &mut Outcome, blobs: &BlobReader) -> Result<(), StoreError> {
    outcome.summary = body.summary.read_text(blobs)?;
    if let Some(output) = &body.output {
        outcome.output = Some(decode_json::<Value>(&output.read_text::<String>(blobs)?)?);
    }
    if let (Some(work), Some(stored_work)) = (&mut outcome.work, &body.work) {
        work.diff = stored_work.diff.read_text(blobs)?;
    }
    Ok(())
}

impl From<Route<'_>> for domain::Route {
    fn from(Route(provider, model): Route) -> Self {
        Self {
            provider: provider.into(),
            model: model.into(),
        }
    }
}

impl From<Progress<'_>> for domain::Progress {
    fn from(progress: Progress) -> Self {
        match progress {
            Progress::Activity(text) => Self::Activity(text.into()),
            Progress::ToolStarted { tool, summary } => Self::ToolStarted {
                tool: tool.into(),
                summary: summary.into(),
            },
            Progress::ToolCompleted { tool, is_error } => Self::ToolCompleted {
                tool: tool.into(),
                is_error,
            },
            Progress::Text(text) => Self::Text(text.into()),
            Progress::RouteWarning(text) => Self::RouteWarning(text.into()),
        }
    }
}

/// Not a `From` implementation, which would make `?` ambiguous in hosts' closures.
fn convert_error(error: Error) -> domain::Error {
    domain::Error {
        http_status: error.http_status,
        retryable: error.retryable,
        from_provider: error.from_provider,
        ..domain::Error::new(error.code, error.message)
    }
}

impl From<Finding<'_>> for domain::Finding {
    fn from(finding: Finding) -> Self {
        match finding {
            Finding::Source { uri, title, trust } => Self::Source(domain::Source {
                uri: uri.into(),
                title: title.map(Into::into),
                trust: trust.into(),
            }),
            Finding::Artifact {
                kind,
                path,
                persisted,
            } => Self::Artifact(domain::Artifact {
                kind: kind.into(),
                path: path.into(),
                persisted,
            }),
            Finding::Warning { code, message } => Self::new_warning(code, message),
        }
    }
}
