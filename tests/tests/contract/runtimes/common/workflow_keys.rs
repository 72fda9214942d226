//! Workflow keys have the same effect on every runtime.

use depute::adapters::scripted::{Received, Reply};
use depute::{Code, Permissions, SessionSpec, Status, Task, Workflow};
use depute_tests::assertions::{assert_contains, assert_failed};
use depute_tests::wait::SessionExt;
use serde_json::json;

use crate::runtimes::kind::RuntimeKind;

test_on_every_runtime!(
    invalid_output_gets_one_repair_turn,
    control_flow_keys_are_independent_of_runtime,
);

async fn invalid_output_gets_one_repair_turn(runtime: RuntimeKind) {
    let (env, provider) = runtime
        .start_environment(|request| match request.turn() {
            2 if request.contains("repair-succeeds") => Reply::text("```json\n{\"count\": 3}\n```"),
            _ => Reply::text("three of them"),
        })
        .await;
    let build_schema_task = |prompt| Task {
        output_schema: Some(json!({"type": "object", "required": ["count"]})),
        ..Task::new(prompt)
    };

    let task = build_schema_task("repair-succeeds");
    let run = runtime.run_task(&env, Permissions::Ask, task).await;
    assert_eq!(run.output, Some(json!({"count": 3})), "{run:#?}");
    let repair_request = &provider.received()[1];
    assert!(repair_request.contains("three of them"));
    assert_contains(&repair_request.prompt(), "corrected JSON");
    assert_contains(&repair_request.system(), "JSON Schema");
    assert_eq!(repair_request.tools(), provider.received()[0].tools());

    let task = Task {
        tools: Some(vec![]),
        ..build_schema_task("repair-fails")
    };
    let run = runtime.run_task(&env, Permissions::Ask, task).await;
    assert_failed(&run, Code::InvalidOutput);
    assert_eq!(provider.count(), 4);
    assert_eq!(provider.received()[3].turn(), 2);
}

/// Replies to the prompt `say-WORD` with `echo WORD`, and to the judge with a consensus report.
fn reply_with_prompt_word(request: &Received) -> Reply {
    if request.model == "judge" {
        let report = json!({"answer": "Yes.", "agreements": [], "disagreements": []});
        return Reply::text(report.to_string());
    }

    let word = ["x", "y", "3", "2", "1", "n", "v"]
        .into_iter()
        .find(|word| request.contains(&format!("say-{word}")))
        .unwrap();
    if request.system().contains("in-verse") {
        Reply::text(format!("echo {word} in verse"))
    } else {
        Reply::text(format!("echo {word}"))
    }
}

async fn control_flow_keys_are_independent_of_runtime(runtime: RuntimeKind) {
    const WORKFLOW: &str = "tasks:
      each: { for_each: [x, y], prompt: 'say-{{ item }}', agent: poet }
      loop: { repeat: { until: summary == 'echo 2', max: 3 }, prompt: 'say-{{ round }}' }
      skipped: { depends_on: [loop], when: tasks.loop.summary == 'echo 1', prompt: say-n }
      vote: { approval: Vote?, prompt: say-v, model: acme/judge, consensus: [acme/a, acme/b] }";
    let (env, provider) = runtime.start_environment(reply_with_prompt_word).await;
    env.write_file(
        ".agents/agents/poet.md",
        "---\nname: poet\ntools: []\n---\nAnswer in-verse.",
    );
    let spec = SessionSpec {
        runtime: runtime.as_str().into(),
        model: Some("acme/m".into()),
        slots: 2,
        ..env.build_spec()
    };
    let workflow = Workflow::parse("w.yaml", WORKFLOW, ".").unwrap();
    let (session, run_ids) = workflow.start_with(&env.handle, spec).await.unwrap();

    let runs = session.wait_for_runs(&run_ids[..3]).await;
    let [each_run, loop_run, skipped_run] = runs.try_into().unwrap();
    assert_eq!(
        each_run.output,
        Some(json!(["echo x in verse", "echo y in verse"])),
        "{each_run:#?}"
    );
    assert_eq!(loop_run.summary, "echo 2");
    assert_eq!(skipped_run.status, Status::Skipped);
    assert_eq!(provider.count(), 4);

    let request = session.wait_for_approval_request(run_ids[3]).await;
    session.answer(request.id, true).await.unwrap();
    let vote_run = session.wait_for_run(run_ids[3]).await;
    assert_eq!(vote_run.output.unwrap()["answer"], "Yes.");
    for run in session.wait_for_all_runs().await.runs {
        assert_eq!(run.provenance.runtime, runtime.as_str());
    }
    assert_eq!(provider.count(), 7);
    assert!(provider.received()[6].contains("echo v"));
}
