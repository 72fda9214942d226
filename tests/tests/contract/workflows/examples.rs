//! The unmodified workflow files in `examples/`, run against a scripted provider.

use depute::adapters::provider::Wire;
use depute::adapters::scripted::{Received, Reply, ScriptedProvider};
use depute::{Permissions, SessionSpec, Status, Workflow};
use depute_tests::assertions::assert_completed;
use depute_tests::fakes::{RecordingApprover, start_provider};
use depute_tests::fixtures::TestEnvironment;
use serde_json::json;

use super::helpers::{RunsByKey, wait_for_workflow};

/// The state after an example workflow has ended.
struct ExampleResult {
    runs: RunsByKey,
    provider: ScriptedProvider,
    env: TestEnvironment,
}

/// Runs `examples/{name}.yaml` with one input, approving every request.
async fn run_example(
    name: &str,
    input_name: &str,
    input_value: &str,
    script: impl Fn(&Received) -> Reply + Send + Sync + 'static,
) -> ExampleResult {
    let provider = start_provider(script);
    let config = provider.config("openai", Wire::Responses)
        + &provider.config("anthropic", Wire::Messages)
        + &provider.config("deepseek", Wire::Chat);
    let mut env = TestEnvironment::new(config).await;
    env.set_approver(RecordingApprover::new(|_| true));

    let path = format!("{}/../examples/{name}.yaml", env!("CARGO_MANIFEST_DIR"));
    let workflow = Workflow::load(path).unwrap().input(input_name, input_value);
    let spec = SessionSpec {
        workspace: env.workspace.clone(),
        permissions: Some(Permissions::Edit),
        ..workflow.session_spec()
    };
    let (session, _) = workflow.start_with(&env.handle, spec).await.unwrap();
    let runs = wait_for_workflow(&session).await;
    ExampleResult {
        runs,
        provider,
        env,
    }
}

#[tokio::test]
async fn launch_example_passes_results_across_three_providers() {
    let build_reply = |request: &Received| Reply::text(format!("by {}", request.model));

    let result = run_example("launch", "product", "tea", build_reply).await;

    result.runs.values().for_each(assert_completed);
    let requests = result.provider.received();
    let api_formats: Vec<_> = requests.iter().map(|request| request.wire).collect();
    assert_eq!(api_formats, [Wire::Responses, Wire::Messages, Wire::Chat]);
    assert!(requests[0].contains("market for tea"));
    assert!(requests[2].contains("by gpt"));
    assert!(requests[2].contains("by claude"));
}

#[tokio::test]
async fn review_example_sends_diff_to_three_models_unless_empty() {
    let diff = "+ let page = \"{{ title }}\";";
    let build_reply = |request: &Received| {
        if request.contains("one finding") {
            let report = json!({"answer": "Escape it.", "agreements": [], "disagreements": []});
            Reply::text(report.to_string())
        } else {
            Reply::text("one finding")
        }
    };

    let result = run_example("review", "diff", diff, build_reply).await;
    result.runs.values().for_each(assert_completed);
    assert_eq!(result.runs["review"].summary, "Escape it.");
    assert_eq!(result.provider.count(), 4);
    for request in result.provider.received() {
        assert!(request.contains(diff));
    }

    let result = run_example("review", "diff", "\n", build_reply).await;
    assert_eq!(result.runs["review"].status, Status::Skipped);
    assert_eq!(result.provider.count(), 0);
}

#[tokio::test]
async fn research_example_fans_out_over_plan_and_merges_sources() {
    let build_reply = |request: &Received| {
        let prompt = request.prompt();
        if prompt.starts_with("Split") {
            Reply::text(r#"{"questions": ["Where?", "When?"]}"#)
        } else if prompt.starts_with("Merge") {
            Reply::text("The report.")
        } else {
            Reply::text("Found.").cite(format!("https://tea.example/{}", request.number), "Tea")
        }
    };

    let result = run_example("research", "topic", "tea", build_reply).await;

    result.runs.values().for_each(assert_completed);
    assert_eq!(
        Vec::from_iter(result.runs.keys()),
        ["plan", "report", "search", "search:0", "search:1"]
    );
    let merge_request = &result.provider.received()[3];
    assert!(merge_request.contains("https://tea.example/2"));
    assert!(merge_request.contains("https://tea.example/3"));
}

#[tokio::test]
async fn revise_example_loops_only_after_failed_review_and_saves_post() {
    for (review_passes, expected_request_count, expected_post) in
        [(true, 4, "first"), (false, 6, "third")]
    {
        let review = json!({"passed": review_passes, "points": ["dull"]}).to_string();
        let build_reply = move |request: &Received| {
            let prompt = request.user_texts().remove(0);
            match prompt.split(' ').next().unwrap() {
                "Write" => Reply::text("first"),
                "Review" => Reply::text(&review),
                "Revise" if prompt.contains("left these open: dull") => {
                    Reply::text(r#"{"post": "third", "open_points": []}"#)
                }
                "Revise" => Reply::text(r#"{"post": "second", "open_points": ["dull"]}"#),
                _ if request.turn() > 1 => Reply::text("Saved."),
                _ => {
                    let post = if prompt.contains("\"third\"") {
                        "third"
                    } else {
                        "first"
                    };
                    Reply::call("write_file", json!({"path": "post.md", "content": post}))
                }
            }
        };

        let result = run_example("revise", "subject", "tea", build_reply).await;

        assert_completed(&result.runs["publish"]);
        assert_eq!(result.provider.count(), expected_request_count);
        assert_eq!(result.env.read_file("post.md").unwrap(), expected_post);
    }
}
