//! Converts domain types to format 2.

use depute_actors::text::take_prefix;
use depute_actors::{self as domain, AttemptId, Change, MAX_PREVIEW_BYTES, Record};
use serde::Serialize;

use super::{
    Admitted, Answered, Asked, BODY_VERSION, Ended, Envelope, Error, Finding, Kind, MARKER,
    MAX_INLINE_BYTES, Metered, Progress, Requeued, Role, Route, Started, Step, Summary, Text, Work,
};
use crate::blob::BlobReference;
use crate::error::StoreError;
use crate::format::primitives::{append_value, encode_json};

/// Stores a large value, and returns its reference.
pub type BlobSink<'a> = dyn FnMut(&[u8]) -> Result<BlobReference, StoreError> + 'a;

/// Appends the encoding of `record` to `buffer`.
pub fn append_record(
    buffer: &mut Vec<u8>,
    record: &Record,
    store_blob: &mut BlobSink,
) -> Result<(), StoreError> {
    let mut writer = RecordWriter { buffer, record };
    match &record.change {
        Change::Admitted(admission) => writer.write_admission(admission),
        Change::Requeued {
            route,
            cause,
            after,
            prompt,
        } => {
            let body = Requeued {
                route: route.into(),
                cause: (*cause).into(),
                after: (*after).into(),
                prompt: prompt.as_deref(),
            };
            writer.write_record(Kind::REQUEUED, &body);
        }
        Change::Started(start) => {
            let body = Started {
                prompt: convert_optional_text(start.prompt.as_deref(), store_blob)?,
                system: convert_optional_text(start.system.as_deref(), store_blob)?,
                upstream: start.upstream.iter().copied().map(get_numbers).collect(),
            };
            writer.write_record(Kind::STARTED, &body);
        }
        Change::Progress(progress) => {
            writer.write_record(Kind::PROGRESS, &Progress::from(progress));
        }
        Change::Metered {
            usage,
            effective_model,
        } => {
            let body = Metered {
                usage: (*usage).into(),
                model: effective_model.as_deref(),
            };
            writer.write_record(Kind::USAGE, &body);
        }
        Change::Found(finding) => writer.write_record(Kind::FINDING, &Finding::from(finding)),
        Change::Step(step) => writer.write_record(Kind::STEP, &convert_step(step, store_blob)?),
        Change::Asked(request) => {
            let body = Asked {
                request: request.id.number,
                agent_name: &request.agent_name,
                tool: request.tool.as_deref(),
                summary: &request.summary,
                detail: &request.detail,
            };
            writer.write_record(Kind::APPROVAL_REQUESTED, &body);
        }
        &Change::Answered { request, approved } => {
            writer.write_record(Kind::APPROVAL_RESOLVED, &Answered { request, approved });
        }
        Change::Settling => writer.write_envelope(Kind::SETTLING),
        Change::Ended(outcome) => writer.write_outcome(outcome, store_blob)?,
    }
    Ok(())
}

/// Appends the record that points to the step `record` in the log.
pub fn append_step_pointer(buffer: &mut Vec<u8>, record: &Record) {
    RecordWriter { buffer, record }.write_envelope(Kind::STEP_POINTER);
}

pub fn encode_summary(summary: &domain::SessionSummary) -> Vec<u8> {
    let counts = summary.counts.iter();
    let body = Summary {
        name: summary.name.as_deref(),
        status: summary.status.into(),
        created_at: summary.created_at,
        updated_at: summary.updated_at,
        cursor: summary.cursor,
        counts: counts
            .map(|(status, count)| ((*status).into(), *count))
            .collect(),
        last_run: summary.last_run,
        usage: summary.usage.into(),
    };

    let mut buffer = Vec::with_capacity(256);
    buffer.push(MARKER);
    append_body(&mut buffer, &body);
    buffer
}

struct RecordWriter<'a> {
    buffer: &'a mut Vec<u8>,
    record: &'a Record,
}

impl RecordWriter<'_> {
    fn write_envelope(&mut self, kind: Kind) {
        let envelope = Envelope {
            kind,
            version: BODY_VERSION,
            run: self.record.attempt.run.number,
            attempt: self.record.attempt.number,
            at: self.record.at,
        };
        self.buffer.push(MARKER);
        append_value(self.buffer, &envelope);
    }

    fn write_record(&mut self, kind: Kind, body: &impl Serialize) {
        self.write_envelope(kind);
        append_body(self.buffer, body);
    }

    fn write_admission(&mut self, admission: &domain::Admission) {
        let item_json;
        let role = match &admission.role {
            domain::Role::Child => Role::Child,
            domain::Role::Parent => Role::Parent,
            domain::Role::Member {
                group,
                position,
                item,
            } => {
                item_json = item.as_ref().map(encode_json);
                Role::Member {
                    group: *group,
                    position: *position,
                    item: item_json.as_deref(),
                }
            }
        };

        let body = Admitted {
            task: &encode_json(&admission.task),
            route: (&admission.route).into(),
            runtime: &admission.runtime,
            secret: &admission.secret,
            role,
            snapshot: admission.snapshot.as_deref(),
        };
        self.write_record(Kind::ADMITTED, &body);
    }

    fn write_outcome(
        &mut self,
        outcome: &domain::Outcome,
        store_blob: &mut BlobSink,
    ) -> Result<(), StoreError> {
        let output_json = outcome.output.as_ref().map(encode_json);
        let work = match &outcome.work {
            Some(work) => Some(convert_work(work, store_blob)?),
            None => None,
        };
        let members = outcome.members.as_ref().map(|members| {
            let attempt_ids = members.iter().map(|member| member.attempt);
            attempt_ids.map(get_numbers).collect()
        });

        let body = Ended {
            status: outcome.status.into(),
            summary: convert_text(&outcome.summary, store_blob)?,
            output: convert_optional_text(output_json.as_deref(), store_blob)?,
            error: outcome.error.as_ref().map(Error::from),
            findings: outcome.findings.iter().map(Finding::from).collect(),
            usage: outcome.usage.into(),
            model: outcome.effective_model.as_deref(),
            evidence: outcome.evidence.map(Into::into),
            work,
            members,
        };
        self.write_record(Kind::ENDED, &body);
        Ok(())
    }
}

fn append_body(buffer: &mut Vec<u8>, body: &impl Serialize) {
    rmp_serde::encode::write_named(buffer, body).expect("stored types always serialize");
}

fn get_numbers(id: AttemptId) -> (u32, u32) {
    (id.run.number, id.number)
}

fn convert_text<'a>(text: &'a str, store_blob: &mut BlobSink) -> Result<Text<'a>, StoreError> {
    if text.len() <= MAX_INLINE_BYTES {
        return Ok(Text::Inline(text));
    }
    Ok(Text::Stored {
        blob: store_blob(text.as_bytes())?,
        prefix: take_prefix(text, MAX_PREVIEW_BYTES),
    })
}

fn convert_optional_text<'a>(
    text: Option<&'a str>,
    store_blob: &mut BlobSink,
) -> Result<Option<Text<'a>>, StoreError> {
    text.map(|text| convert_text(text, store_blob)).transpose()
}

fn convert_work<'a>(
    work: &'a domain::Work,
    store_blob: &mut BlobSink,
) -> Result<Work<'a>, StoreError> {
    Ok(Work {
        snapshot: &work.snapshot,
        commits: (&work.commits).into(),
        branch: work.branch.as_deref(),
        files: (&work.files).into(),
        diff: convert_text(&work.diff, store_blob)?,
    })
}

fn convert_step<'a>(
    step: &'a domain::Step,
    store_blob: &mut BlobSink,
) -> Result<Step<'a>, StoreError> {
    Ok(match step {
        domain::Step::Turn { turn, route, data } => Step::Turn {
            turn: *turn,
            route: route.into(),
            data: convert_text(data, store_blob)?,
        },
        domain::Step::ToolStarted { key, tool } => Step::ToolStarted {
            turn: key.turn,
            position: key.position,
            tool,
        },
        domain::Step::ToolEnded { key, result } => Step::ToolEnded {
            turn: key.turn,
            position: key.position,
            text: convert_text(&result.text, store_blob)?,
            is_error: result.is_error,
        },
        domain::Step::Answer(answer) => Step::Answer {
            text: convert_text(&answer.text, store_blob)?,
            ending: answer.ending.into(),
        },
        domain::Step::Note(text) => Step::Note(convert_text(text, store_blob)?),
        domain::Step::Mark { name, value } => Step::Mark {
            name,
            value: convert_text(value, store_blob)?,
        },
    })
}

impl<'a> From<&'a domain::Route> for Route<'a> {
    fn from(route: &'a domain::Route) -> Self {
        Self(&route.provider, &route.model)
    }
}

impl<'a> From<&'a domain::Progress> for Progress<'a> {
    fn from(progress: &'a domain::Progress) -> Self {
        match progress {
            domain::Progress::Activity(text) => Self::Activity(text),
            domain::Progress::ToolStarted { tool, summary } => Self::ToolStarted { tool, summary },
            domain::Progress::ToolCompleted { tool, is_error } => Self::ToolCompleted {
                tool,
                is_error: *is_error,
            },
            domain::Progress::Text(text) => Self::Text(text),
            domain::Progress::RouteWarning(text) => Self::RouteWarning(text),
        }
    }
}

impl<'a> From<&'a domain::Error> for Error<'a> {
    fn from(error: &'a domain::Error) -> Self {
        Self {
            code: error.code,
            message: &error.message,
            http_status: error.http_status,
            retryable: error.retryable,
            from_provider: error.from_provider,
        }
    }
}

impl<'a> From<&'a domain::Finding> for Finding<'a> {
    fn from(finding: &'a domain::Finding) -> Self {
        match finding {
            domain::Finding::Source(source) => Self::Source {
                uri: &source.uri,
                title: source.title.as_deref(),
                trust: source.trust.into(),
            },
            domain::Finding::Artifact(artifact) => Self::Artifact {
                kind: artifact.kind.into(),
                path: &artifact.path,
                persisted: artifact.persisted,
            },
            domain::Finding::Warning(warning) => Self::Warning {
                code: &warning.code,
                message: &warning.message,
            },
        }
    }
}
