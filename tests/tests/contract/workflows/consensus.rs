//! The `consensus` key.

use depute::adapters::scripted::{Received, Reply};
use depute::{Code, SessionSpec, Task};
use depute_tests::assertions::{assert_completed, assert_contains, assert_failed};
use depute_tests::wait::SessionExt;
use serde_json::json;

use super::helpers::{parse_workflow, run_workflow, start_workflow_environment, wait_for_workflow};

const WORKFLOW: &str = "tasks:
  vote: { prompt: Tabs or spaces?, model: acme/judge, consensus: [acme/a, acme/bad, acme/c] }";

/// A prompt that makes the judge attribute a claim to the member that failed.
const MISATTRIBUTION_PROMPT: &str = "cite the failed member";

/// Provider script for the judge and the three members, of which `acme/bad` always fails.
fn reply_as_member_or_judge(request: &Received) -> Reply {
    let cited_member = if request.contains(MISATTRIBUTION_PROMPT) {
        "acme/bad"
    } else {
        "acme/c"
    };
    let report = json!({
        "answer": "Spaces.",
        "agreements": [{"claim": "Be consistent", "models": ["acme/a", cited_member]}],
        "disagreements": [
            {"topic": "Width", "positions": [{"model": "acme/a", "position": "two"}]},
        ],
    });
    match request.model.as_str() {
        "judge" => Reply::text(report.to_string()),
        "bad" => Reply::error(400, "no"),
        member => Reply::text(format!("opinion of {member}")),
    }
}

#[tokio::test]
async fn members_are_isolated_and_report_lists_failed_member() {
    for use_workflow_file in [true, false] {
        let (env, provider) = start_workflow_environment(reply_as_member_or_judge).await;
        // With one slot, each member starts after the previous one has ended.
        let spec = SessionSpec {
            slots: 1,
            ..env.build_spec()
        };
        let run = if use_workflow_file {
            let (session, _) = parse_workflow(WORKFLOW)
                .start_with(&env.handle, spec)
                .await
                .unwrap();
            wait_for_workflow(&session).await.remove("vote").unwrap()
        } else {
            let task = Task {
                consensus: ["acme/a", "acme/bad", "acme/c"].map(String::from).into(),
                ..Task::new("Tabs or spaces?").model("acme/judge")
            };
            env.handle.session(spec).await.unwrap().run_task(task).await
        };
        assert_completed(&run);

        let requests = provider.received();
        let (judge_request, member_requests) = requests.split_last().unwrap();
        assert_eq!(member_requests.len(), 3);
        for request in member_requests {
            assert!(!request.contains("opinion of"));
        }
        for expected in ["opinion of a", "opinion of c", "Tabs or spaces?"] {
            assert!(judge_request.contains(expected), "{expected}");
        }

        assert_eq!(run.output.unwrap()["missing"], json!(["acme/bad"]));
        for expected in [
            "Spaces.",
            "Be consistent (acme/a, acme/c)",
            "acme/a: two",
            "No answer from acme/bad",
        ] {
            assert_contains(&run.summary, expected);
        }
    }
}

#[tokio::test]
async fn report_citing_failed_member_is_invalid() {
    let (env, _provider) = start_workflow_environment(reply_as_member_or_judge).await;
    let yaml = WORKFLOW.replace("Tabs or spaces?", MISATTRIBUTION_PROMPT);

    let runs = run_workflow(&env, &yaml).await;

    assert_failed(&runs["vote"], Code::InvalidOutput);
}

#[tokio::test]
async fn judge_is_not_called_when_all_members_fail() {
    let (env, provider) = start_workflow_environment(|_| Reply::error(400, "no")).await;

    let runs = run_workflow(&env, WORKFLOW).await;

    assert_failed(&runs["vote"], Code::DependencyFailed);
    assert_eq!(provider.count(), 3);
}
