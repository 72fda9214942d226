//! Converts format 1 to domain types.

use std::sync::Arc;

use depute_actors::{
    Admission, Answer, Artifact, AttemptId, Change, Error, Finding, Outcome, Progress, Record,
    Request, RequestId, Role, Route, SessionId, SessionSummary, Source, Start, Step, StepKey,
    ToolResult, Usage,
};
use serde_json::Value;

use crate::format::v1;

fn decode_optional_json(text: &str) -> serde_json::Result<Option<Value>> {
    if text.is_empty() {
        return Ok(None);
    }
    serde_json::from_str(text).map(Some)
}

impl v1::Record<'_> {
    pub fn convert_to_domain(self, session: SessionId) -> serde_json::Result<Record> {
        let attempt = session.to_run_id(self.run).to_attempt_id(self.attempt);
        Ok(Record {
            attempt,
            at: self.at,
            change: self.change.convert_to_domain(attempt)?,
        })
    }
}

impl v1::Change<'_> {
    fn convert_to_domain(self, attempt: AttemptId) -> serde_json::Result<Change> {
        Ok(match self {
            Self::Admitted {
                task,
                route,
                runtime,
                secret,
                role,
            } => Change::Admitted(Arc::new(Admission {
                task: serde_json::from_str(&task)?,
                route: route.into(),
                runtime: runtime.into(),
                secret: secret.into(),
                snapshot: None,
                role: match role {
                    v1::Role::Child => Role::Child,
                    v1::Role::Parent => Role::Parent,
                    v1::Role::Member {
                        group,
                        position,
                        item,
                    } => Role::Member {
                        group,
                        position,
                        item: decode_optional_json(&item)?,
                    },
                },
            })),
            Self::Requeued {
                route,
                cause,
                after,
                prompt,
            } => Change::Requeued {
                route: route.into(),
                cause: cause.into(),
                after: after.into(),
                prompt: prompt.map(Into::into),
            },
            Self::Started {
                prompt,
                system,
                upstream,
            } => Change::Started(Start {
                prompt: prompt.map(Into::into),
                system: system.map(Into::into),
                upstream: upstream
                    .into_iter()
                    .map(|(run, number)| attempt.run.session.to_run_id(run).to_attempt_id(number))
                    .collect(),
            }),
            Self::Activity(text) => Change::Progress(Progress::Activity(text.into())),
            Self::ProgressToolStarted { tool, summary } => {
                Change::Progress(Progress::ToolStarted {
                    tool: tool.into(),
                    summary: summary.into(),
                })
            }
            Self::ProgressToolCompleted { tool, is_error } => {
                Change::Progress(Progress::ToolCompleted {
                    tool: tool.into(),
                    is_error,
                })
            }
            Self::Text(text) => Change::Progress(Progress::Text(text.into())),
            Self::RouteWarning(text) => Change::Progress(Progress::RouteWarning(text.into())),
            Self::Metered {
                usage,
                effective_model,
            } => Change::Metered {
                usage: usage.into(),
                effective_model: effective_model.map(Into::into),
            },
            Self::Found(finding) => Change::Found(finding.into()),
            Self::Turn { turn, route, data } => Change::Step(Step::Turn {
                turn,
                route: route.into(),
                data: data.into(),
            }),
            Self::ToolStarted {
                turn,
                position,
                tool,
            } => Change::Step(Step::ToolStarted {
                key: StepKey { turn, position },
                tool: tool.into(),
            }),
            Self::ToolEnded {
                turn,
                position,
                text,
                is_error,
            } => Change::Step(Step::ToolEnded {
                key: StepKey { turn, position },
                result: ToolResult {
                    text: text.into(),
                    is_error,
                },
            }),
            Self::Answer { text, ending } => Change::Step(Step::Answer(Answer {
                text: text.into(),
                ending: ending.into(),
            })),
            Self::Note(text) => Change::Step(Step::Note(text.into())),
            Self::Mark { name, value } => Change::Step(Step::Mark {
                name: name.into(),
                value: value.into(),
            }),
            Self::Asked {
                request,
                agent_name,
                tool,
                summary,
                detail,
            } => Change::Asked(Request {
                id: RequestId {
                    attempt,
                    number: request,
                },
                agent_name: agent_name.into(),
                tool: tool.map(Into::into),
                summary: summary.into(),
                detail: detail.into(),
            }),
            Self::Answered { request, approved } => Change::Answered { request, approved },
            Self::Settling => Change::Settling,
            Self::Ended {
                status,
                summary,
                output,
                error,
                findings,
                usage,
                effective_model,
            } => Change::Ended(Arc::new(Outcome {
                summary: summary.into(),
                output: decode_optional_json(&output)?,
                error: error.map(v1::Error::convert_to_domain).transpose()?,
                findings: findings.into_iter().map(Finding::from).collect(),
                usage: usage.into(),
                effective_model: effective_model.map(Into::into),
                ..Outcome::from_status(status.into())
            })),
        })
    }
}

impl v1::Error<'_> {
    fn convert_to_domain(self) -> serde_json::Result<Error> {
        let Self {
            code,
            message,
            http_status,
            retryable,
            from_provider,
        } = self;
        Ok(Error {
            http_status,
            retryable,
            from_provider,
            ..Error::new(serde_json::from_str(&code)?, message)
        })
    }
}

impl From<v1::Route<'_>> for Route {
    fn from(route: v1::Route) -> Self {
        Self {
            provider: route.0.into(),
            model: route.1.into(),
        }
    }
}

impl From<v1::Finding<'_>> for Finding {
    fn from(finding: v1::Finding) -> Self {
        match finding {
            v1::Finding::Source { uri, title, trust } => Self::Source(Source {
                uri: uri.into(),
                title: title.map(Into::into),
                trust: trust.into(),
            }),
            v1::Finding::Artifact {
                kind,
                path,
                persisted,
            } => Self::Artifact(Artifact {
                kind: kind.into(),
                path: path.into(),
                persisted,
            }),
            v1::Finding::Warning { code, message } => Self::new_warning(code, message),
        }
    }
}

impl_usage_conversion!(v1::Usage => Usage);

impl v1::Summary<'_> {
    pub fn convert_to_domain(self, session_id: SessionId) -> SessionSummary {
        SessionSummary {
            session_id,
            name: self.name.map(Into::into),
            status: self.status.into(),
            created_at: self.created_at,
            updated_at: self.updated_at,
            cursor: self.cursor,
            counts: self
                .counts
                .into_iter()
                .map(|(status, count)| (status.into(), count))
                .collect(),
            last_run: self.last_run,
            usage: self.usage.into(),
            pending_requests: 0,
        }
    }
}
