//! Sample records. `build_all_record_kinds`, `build_format_2_records` and `build_spec` describe the
//! fixtures, so their values must not change.

use std::sync::Arc;

use depute_actors::*;
use serde_json::json;

pub const STEP_KEY: StepKey = StepKey {
    turn: 1,
    position: 2,
};

pub fn build_session_id(number: u8) -> SessionId {
    SessionId(uuid::Uuid::from_bytes([number; 16]))
}

pub fn build_record(session: SessionId, run: u32, attempt: u32, change: Change) -> Record {
    Record {
        attempt: session.to_run_id(run).to_attempt_id(attempt),
        at: 1_800_000_000_000,
        change,
    }
}

fn build_route() -> Route {
    "acme/vendor/large".parse().unwrap()
}

fn build_admission(task: Task, role: Role) -> Change {
    Change::Admitted(Arc::new(Admission {
        task,
        route: build_route(),
        runtime: "codex".into(),
        secret: "5ec2e7".into(),
        role,
        snapshot: None,
    }))
}

pub fn build_admitted_record(session: SessionId, run: u32) -> Record {
    build_record(
        session,
        run,
        1,
        build_admission(Task::new("Go."), Role::Child),
    )
}

/// Builds an admission whose task, which is stored in sled, has `prompt_bytes` of text.
pub fn build_large_admitted_record(session: SessionId, prompt_bytes: usize) -> Record {
    let task = Task::new("x".repeat(prompt_bytes));
    build_record(session, 1, 1, build_admission(task, Role::Child))
}

pub fn build_ended_record(session: SessionId, run: u32, summary: &str) -> Record {
    build_record(
        session,
        run,
        1,
        Change::Ended(Arc::new(Outcome {
            summary: summary.into(),
            ..Outcome::from_status(Status::Completed)
        })),
    )
}

pub fn build_spec() -> SessionSpec {
    let spec = json!({
        "name": "näme", "workspace": "/w", "runtime": "codex", "model": "acme/m", "tools": ["grep"],
        "permissions": "edit",
        "allow": ["shell"], "attended": true, "slots": 3, "background": true,
        "inputs": {"topic": [1]},
        "budget": {"max_tool_calls": 1, "max_requests": 2, "max_tokens": 3, "max_cost_usd": 0.5},
        "endpoints": {"acme": "http://127.0.0.1:1"}, "labels": {"a": "b"},
    });
    serde_json::from_value(spec).unwrap()
}

/// Run 1 has three ended attempts; runs 2 and 3 are unfinished.
pub fn build_all_record_kinds(session: SessionId) -> Vec<Record> {
    let task = json!({
        "prompt": "做 {{ item }}", "template": true, "model": "acme/m", "fallback": ["acme/n"],
        "agent_name": "n",
        "workflow_id": "w", "task_key": "k", "depends_on": ["d"], "runtime": "codex", "agent": "a",
        "system": "s",
        "tools": ["grep"], "disallowed_tools": ["shell"], "permissions": "read-only",
        "artifacts": ["f"],
        "required_capabilities": ["read_workspace", "write_workspace", "network_search"],
        "isolation": "worktree",
        "output_schema": {"type": "object"}, "when": "true", "join": "settled", "for_each": [1,
        null],
        "repeat": {"until": "true", "max": 2}, "approval": "Sure?", "consensus": ["a/x", "b/y"],
        "limits": {
            "max_turns": 1, "max_tool_calls": 2, "max_requests": 3, "max_tokens": 4,
            "max_cost_usd": 0.5, "request_retries": 6,
            "idle_timeout": "1s", "tool_timeout": "2m", "hard_timeout": "3h",
            "approval_timeout": "4ms", "dependency_timeout": "5s",
        },
    });
    let usage = Usage {
        requests: 1,
        tool_calls: 2,
        input_tokens: Some(10),
        cached_input_tokens: Some(4),
        output_tokens: Some(5),
        cost_usd: Some(0.25),
        estimated_cost_usd: Some(0.5),
        cost_is_partial: true,
        measurement_source: MeasurementSource::Runtime,
    };
    let build_source = |uri: &str, trust| {
        Finding::Source(Source {
            uri: uri.into(),
            title: Some("t".into()),
            trust,
        })
    };
    let build_artifact = |path: &str, kind, persisted| {
        Finding::Artifact(Artifact {
            kind,
            path: path.into(),
            persisted,
        })
    };
    let findings = [
        build_source("a", Trust::External),
        build_source("b", Trust::Workspace),
        build_source("c", Trust::Runtime),
        build_artifact("f", ArtifactKind::File, false),
        build_artifact("g", ArtifactKind::Branch, true),
        Finding::new_warning("CODE", "message"),
    ];
    let build_ended_change = |status, error| {
        let summary = "text".into();
        let output = Some(json!({"a": null}));
        let effective_model = Some("large-1".into());
        let findings = findings.iter().cloned().collect();
        Change::Ended(Arc::new(Outcome {
            summary,
            output,
            error,
            findings,
            usage,
            effective_model,
            ..Outcome::from_status(status)
        }))
    };
    let id = RequestId {
        attempt: session.to_run_id(1).to_attempt_id(1),
        number: 7,
    };
    let upstream = [session.to_run_id(9).to_attempt_id(2)].into();
    let build_answer = |ending| {
        Change::Step(Step::Answer(Answer {
            text: "answer".into(),
            ending,
        }))
    };
    let build_requeued_change = |cause, after| Change::Requeued {
        route: build_route(),
        cause,
        after,
        prompt: Some("new".into()),
    };
    let first_attempt_changes = [
        build_admission(serde_json::from_value(task).unwrap(), Role::Child),
        Change::Started(Start {
            prompt: Some("p".into()),
            system: Some("s".into()),
            upstream,
        }),
        Change::Progress(Progress::Activity("thinking".into())),
        Change::Progress(Progress::ToolStarted {
            tool: "shell".into(),
            summary: "ls".into(),
        }),
        Change::Progress(Progress::ToolCompleted {
            tool: "shell".into(),
            is_error: true,
        }),
        Change::Progress(Progress::Text("so far".into())),
        Change::Progress(Progress::RouteWarning("other".into())),
        Change::Metered {
            usage,
            effective_model: Some("large-1".into()),
        },
        Change::Found(findings[0].clone()),
        Change::Step(Step::Turn {
            turn: 1,
            route: build_route(),
            data: "{}".into(),
        }),
        Change::Step(Step::ToolStarted {
            key: STEP_KEY,
            tool: "shell".into(),
        }),
        Change::Step(Step::ToolEnded {
            key: STEP_KEY,
            result: ToolResult::error("long ".repeat(4_000)),
        }),
        build_answer(Ending::Finished),
        build_answer(Ending::CutOff),
        build_answer(Ending::Refused),
        Change::Step(Step::Note("note".into())),
        Change::Step(Step::Mark {
            name: "thread".into(),
            value: "T".into(),
        }),
        Change::Asked(Request {
            id,
            agent_name: "n".into(),
            tool: Some("shell".into()),
            summary: "ls".into(),
            detail: "ls -l".into(),
        }),
        Change::Answered {
            request: 7,
            approved: true,
        },
        Change::Settling,
        build_ended_change(
            Status::Failed,
            Some(Error::from_provider(Code::RateLimited, "busy", Some(429)).retryable()),
        ),
    ];
    let later_changes = [
        (
            2,
            1,
            build_admission(Task::new("Lead.").key("w", "p"), Role::Parent),
        ),
        (1, 2, build_requeued_change(Cause::Fallback, Status::Failed)),
        (
            1,
            2,
            build_ended_change(Status::TimedOut, Some(Error::new(Code::Timeout, "slow"))),
        ),
        (1, 3, build_requeued_change(Cause::Resume, Status::TimedOut)),
        (
            3,
            1,
            build_admission(
                Task::new("Go.").key("w", "k:0"),
                Role::Member {
                    group: 1,
                    position: 0,
                    item: Some(json!(null)),
                },
            ),
        ),
        (1, 3, build_ended_change(Status::Completed, None)),
    ];
    let first_attempt_changes = first_attempt_changes
        .into_iter()
        .map(|change| (1, 1, change));
    first_attempt_changes
        .chain(later_changes)
        .map(|(run, attempt, change)| build_record(session, run, attempt, change))
        .collect()
}

/// One ended run with the fields that format 1 lacks, and the same 6,000 bytes in every field that
/// can be a large value.
pub fn build_format_2_records(session: SessionId) -> Vec<Record> {
    let text = "界".repeat(2_000);
    let admission = Admission {
        task: Task::new("Go."),
        route: build_route(),
        runtime: "native".into(),
        secret: "5ec2e7".into(),
        role: Role::Child,
        snapshot: Some("a1".into()),
    };
    let start = Start {
        prompt: Some(text.as_str().into()),
        system: Some(text.as_str().into()),
        ..Start::default()
    };
    let steps = [
        Step::Turn {
            turn: 1,
            route: build_route(),
            data: text.as_str().into(),
        },
        Step::ToolEnded {
            key: STEP_KEY,
            result: ToolResult::ok(text.as_str()),
        },
        Step::Answer(Answer::finished(&text)),
        Step::Note(text.clone()),
        Step::Mark {
            name: "m".into(),
            value: text.clone(),
        },
    ];
    let work = Work {
        snapshot: "a1".into(),
        commits: vec!["b2".into(), "c3".into()],
        branch: Some("depute/b".into()),
        files: vec!["f".into()],
        diff: text.clone(),
    };
    let member = MemberResult {
        attempt: session.to_run_id(9).to_attempt_id(2),
        outcome: None,
    };
    let outcome = Outcome {
        output: Some(json!(text)),
        summary: text,
        evidence: Some(Evidence::Check),
        work: Some(Box::new(work)),
        members: Some([member].into()),
        ..Outcome::from_status(Status::Completed)
    };

    [Change::Admitted(admission.into()), Change::Started(start)]
        .into_iter()
        .chain(steps.map(Change::Step))
        .chain([Change::Ended(outcome.into())])
        .map(|change| build_record(session, 1, 1, change))
        .collect()
}
