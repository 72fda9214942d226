//! The `output_schema` key.

use depute::adapters::scripted::Reply;
use depute::{Code, Status};
use depute_tests::assertions::{assert_completed, assert_contains, assert_failed};
use serde_json::json;

use super::helpers::{run_workflow, start_workflow_environment};

const WORKFLOW: &str = "tasks:
  a:
    prompt: Count.
    output_schema:
      type: object
      required: [count]
      properties: { count: { $ref: '#/$defs/integer' } }
      $defs: { integer: { type: integer } }";

#[tokio::test]
async fn json_in_code_fence_is_accepted_without_repair_turn() {
    for answer in [
        r#"{"count": 3, "code": "```"}"#,
        "```json\n{\"count\": 3, \"code\": \"```\"}\n```",
        "Here it is:\r\n\r\n```\r\n{\"count\": 3, \"code\": \"```\"}\r\n```\r\nThat is all.",
    ] {
        let (env, provider) = start_workflow_environment(move |_| Reply::text(answer)).await;

        let runs = run_workflow(&env, WORKFLOW).await;

        assert_completed(&runs["a"]);
        assert_eq!(runs["a"].output, Some(json!({"count": 3, "code": "```"})));
        assert_eq!(provider.count(), 1);
        assert_contains(&provider.received()[0].system(), r#""required":["count"]"#);
    }
}

#[tokio::test]
async fn invalid_output_gets_one_repair_turn() {
    for (second_answer, is_valid) in [(r#"{"count": 3}"#, true), ("three", false)] {
        let (env, provider) = start_workflow_environment(move |request| match request.turn() {
            1 => Reply::text(r#"{"count": "3"}"#),
            _ => Reply::text(second_answer),
        })
        .await;

        let run = run_workflow(&env, WORKFLOW).await.remove("a").unwrap();

        assert_eq!(provider.count(), 2);
        // The repair prompt contains the JSON pointer of the invalid value.
        assert_contains(&provider.received()[1].prompt(), "/count");
        if is_valid {
            assert_eq!(run.status, Status::Completed);
            assert_eq!(run.output, Some(json!({"count": 3})));
        } else {
            assert_failed(&run, Code::InvalidOutput);
            assert_eq!(run.output, None);
            assert_eq!(run.summary, "three");
        }
    }
}
