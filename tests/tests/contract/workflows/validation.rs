//! Invalid workflow files, and the errors reported for them.

use depute::adapters::provider::Wire;
use depute::adapters::scripted::Reply;
use depute::{Code, SessionSpec, Status};
use depute_actors::MAX_ITEMS;
use depute_tests::assertions::{assert_contains, assert_failed, get_error_message};
use depute_tests::fakes::start_text_provider;
use depute_tests::fixtures::TestEnvironment;
use serde_json::json;

use super::helpers::{
    parse_workflow, run_workflow, start_workflow_environment, try_start_workflow,
};

/// Starts the workflow `yaml` and returns its error message. Panics if the workflow is accepted.
async fn get_rejection_message(env: &TestEnvironment, yaml: &str) -> String {
    let result = try_start_workflow(env, parse_workflow(yaml)).await;
    result.err().expect("the workflow must be rejected").message
}

#[tokio::test]
async fn file_and_route_problems_are_reported_together_and_no_run_starts() {
    let provider = start_text_provider("hi").with_models(["large"]);
    let env = TestEnvironment::new(provider.config("acme", Wire::Chat)).await;
    // Each line of the file, with the text expected in the problem reported for that line.
    let lines = [
        (
            "defaults: { model: acme/larg, prompt: go }",
            Some("acme/large"),
        ),
        ("tasks:", None),
        ("  valid: { model: acme/large }", None),
        ("  a:", None),
        ("  b: { jion: any }", Some("Did you mean `join`?")),
        (
            "  c: { model: acme/large, depends_on: c }",
            Some("depends on itself"),
        ),
        ("  d: { agent: missing }", Some("No usable agent file")),
        ("  e: { runtime: cursor }", Some("no runtime")),
        (
            "  f: { model: acme/large, required_capabilities: network_search }",
            Some("network_search"),
        ),
        (
            "  g: { model: acme/large, fallback: other/model }",
            Some("other"),
        ),
    ];
    let workflow = parse_workflow(&lines.map(|(line, _)| line).join("\n"));
    let spec = SessionSpec {
        workspace: env.workspace.clone(),
        ..workflow.session_spec()
    };

    let error = workflow
        .check(env.handle.services(), &spec)
        .await
        .unwrap_err();

    assert!(
        error.message.starts_with("w.yaml has 7 problems:"),
        "{error}"
    );
    assert_eq!(error.code, Code::ModelUnavailable, "{error}");
    let mut problems = error.message.lines().skip(1);
    for (line_number, (_, expected)) in (1..).zip(lines) {
        if let Some(expected) = expected {
            let problem = problems.next().unwrap();
            assert_contains(problem, &format!("w.yaml:{line_number}: "));
            assert_contains(problem, expected);
        }
    }

    assert_eq!(try_start_workflow(&env, workflow).await.err(), Some(error));
    assert!(!env.has_stored_sessions().await);
    assert_eq!(provider.count(), 0);
}

#[tokio::test]
async fn single_invalid_key_rejects_workflow() {
    let (env, provider) = start_workflow_environment(|_| Reply::text("hi")).await;
    env.write_file("schema.json", "{}");
    let format_schema_ref = |target: &str| format!("output_schema: {{ $ref: '{target}' }}");
    let file_url = format!("file://{}/schema.json", env.workspace.display());
    let http_url = format!("{}/v1/models", provider.origin());

    for (entry, expected) in [
        ("jion: any".to_owned(), "Did you mean `join`?"),
        ("depends_on: missing".to_owned(), "not a task of this file"),
        (
            format!("for_each: range({})", MAX_ITEMS + 1),
            "limit of 20000 items",
        ),
        (
            format!("for_each: {}", json!(vec![0; MAX_ITEMS + 1])),
            "limit of 20000 items",
        ),
        (
            "repeat: { until: false, max: 1001 }".to_owned(),
            "from 1 to 1000",
        ),
        ("when: \"'x' * 9999999999\"".to_owned(), "limit of"),
        (format_schema_ref(&file_url), "only point within the schema"),
        (format_schema_ref(&http_url), "only point within the schema"),
        (
            format_schema_ref("schema.json"),
            "only point within the schema",
        ),
    ] {
        let yaml = format!("tasks:\n  ok: {{ prompt: go }}\n  bad:\n    prompt: go\n    {entry}");
        let message = get_rejection_message(&env, &yaml).await;
        assert!(message.starts_with("w.yaml:5: "), "{entry:.80}: {message}");
        assert!(message.contains(expected), "{entry:.80}: {message}");
    }

    let key_collision = "defaults: { prompt: go }\ntasks:\n  a: { for_each: [1, 2] }\n  'a:1': {}";
    let message = get_rejection_message(&env, key_collision).await;
    assert!(
        message.starts_with("w.yaml:4: The key \"a:1\" is reserved for a member run of a"),
        "{message}"
    );

    assert_eq!(provider.count(), 0);
    assert_eq!(provider.listings(), 1);
}

#[tokio::test]
async fn limit_exceeded_by_upstream_output_fails_only_that_task() {
    let (env, provider) = start_workflow_environment(|_| Reply::text("99999")).await;
    let yaml = "defaults: { prompt: go, depends_on: size }\ntasks:
      size: { depends_on: [], output_schema: { type: integer } }
      too_many_items: { for_each: range(tasks.size.output) }
      too_many_steps:
        prompt: '{% for a in range(tasks.size.output) %}\
          {{ range(tasks.size.output) | sum }}{% endfor %}'
      valid:";

    let runs = run_workflow(&env, yaml).await;

    for key in ["too_many_items", "too_many_steps"] {
        assert_failed(&runs[key], Code::InvalidSubagentSpec);
        assert_contains(get_error_message(&runs[key]), "the limit of");
    }
    assert_eq!(runs["valid"].status, Status::Completed);
    assert_eq!(runs.len(), 4);
    assert_eq!(provider.count(), 2);
}

#[tokio::test]
async fn infinitely_recursive_schema_fails_run_without_crashing_process() {
    let (env, _provider) = start_workflow_environment(|_| Reply::text("1")).await;
    let yaml =
        "tasks: { a: { prompt: go, output_schema: { type: string, allOf: [{ $ref: '#' }] } } }";

    assert_failed(&run_workflow(&env, yaml).await["a"], Code::InvalidOutput);
}
