//! Tasks whose dependency gets a new result, by a retry or a resume, after they were evaluated.

use std::collections::HashSet;

use depute::adapters::scripted::{Gate, Received, Reply};
use depute::{Code, Retry, RunView, Status};
use depute_tests::assertions::assert_completed;
use depute_tests::wait::{SessionExt, run_with_timeout};
use parking_lot::Mutex;
use serde_json::json;

use super::helpers::{
    list_prompts, reopen_and_resume_session, start_workflow, start_workflow_environment,
    wait_for_workflow,
};

/// Builds a script that replies with the first line of the prompt, except that it fails the first
/// request for each line that ends with `flaky`.
fn build_flaky_script() -> impl Fn(&Received) -> Reply + Send + Sync + 'static {
    let failed_lines = Mutex::new(HashSet::new());
    move |request| {
        let line = request.user_texts()[0].lines().next().unwrap().to_owned();
        if line.ends_with("flaky") && failed_lines.lock().insert(line.clone()) {
            Reply::error(400, "no")
        } else {
            Reply::text(format!("{line} done"))
        }
    }
}

fn list_warning_codes(run: &RunView) -> Vec<&str> {
    run.warnings
        .iter()
        .map(|warning| warning.code.as_str())
        .collect()
}

#[tokio::test]
async fn resumed_task_of_any_kind_is_skipped_if_its_condition_became_false() {
    for group_keys in [
        "",
        "for_each: [1]",
        "repeat: { until: true, max: 2 }",
        "consensus: [acme/bad, acme/worse]",
        "for_each: [1], repeat: { until: true, max: 2 }, consensus: [acme/bad, acme/worse]",
    ] {
        let script = build_flaky_script();
        let (mut env, provider) =
            start_workflow_environment(move |request| match request.model.as_str() {
                "m" => script(request),
                _ => Reply::error(400, "no"),
            })
            .await;
        let yaml = format!(
            "tasks:
      a: {{ prompt: flaky }}
      rollback: {{ prompt: undo, model: acme/bad, depends_on: a, join: settled,
        when: tasks.a.status == 'failed', {group_keys} }}"
        );
        let session = start_workflow(&env, &yaml).await;
        let runs = wait_for_workflow(&session).await;
        assert_eq!(runs["rollback"].status, Status::Failed, "{group_keys}");
        let request_count = provider.count();

        let session = reopen_and_resume_session(&mut env, session).await;
        let mut runs = wait_for_workflow(&session).await;

        assert_completed(&runs.remove("a").unwrap());
        for run in runs.values() {
            assert_eq!(run.status, Status::Skipped, "{run:#?}");
        }
        assert_eq!(provider.count(), request_count + 1, "{group_keys}");
    }
}

#[tokio::test]
async fn gate_with_changed_text_is_requested_again_with_new_id() {
    let (env, provider) = start_workflow_environment(build_flaky_script()).await;
    let yaml = "tasks:
      a: { prompt: flaky }
      other: { prompt: other }
      b: { prompt: apply, depends_on: [a, other], join: any,
        approval: 'Apply [{{ tasks.a.summary }}]?' }";
    let session = start_workflow(&env, yaml).await;
    let [dependency_id, gated_id] = [1, 3].map(|number| session.id().to_run_id(number));
    let outdated_request = session.wait_for_approval_request(gated_id).await;
    assert_eq!(outdated_request.summary, "Apply []?");

    session
        .resume_run_and_wait(dependency_id, Retry::default())
        .await;

    let error = session.answer(outdated_request.id, true).await.unwrap_err();
    assert_eq!(error.code, Code::NotFound);
    let request = session.wait_for_approval_request(gated_id).await;
    assert_eq!(request.summary, "Apply [flaky done]?");
    let summary = env.handle.get_summary(session.id()).await.unwrap();
    assert_eq!((summary.pending_requests, provider.count()), (1, 3));

    session.answer(request.id, true).await.unwrap();
    let runs = wait_for_workflow(&session).await;
    runs.values().for_each(assert_completed);
}

#[tokio::test]
async fn result_of_dropped_item_is_not_handed_off() {
    let (mut env, provider) = start_workflow_environment(build_flaky_script()).await;
    let yaml = r#"tasks:
      a: { prompt: flaky }
      b: { depends_on: a, join: settled, prompt: '{{ item }}',
        for_each: "['kept'] if tasks.a.status == 'completed' else ['dropped', 'item flaky']" }
      c: { prompt: merge, depends_on: b }"#;
    let session = start_workflow(&env, yaml).await;
    assert_eq!(
        wait_for_workflow(&session).await["b"].status,
        Status::Partial
    );

    let session = reopen_and_resume_session(&mut env, session).await;
    assert_completed(&wait_for_workflow(&session).await["c"]);

    let merge_request = provider.received().pop().unwrap();
    assert!(merge_request.contains("kept done") && !merge_request.contains("dropped"));
}

#[tokio::test]
async fn resumed_for_each_runs_new_items_and_keeps_list_order() {
    let (mut env, provider) = start_workflow_environment(build_flaky_script()).await;
    let yaml = "tasks:
      a: { for_each: [one, flaky, three], prompt: '{{ item }}' }
      b:
        depends_on: a
        join: settled
        for_each: tasks.a.output | select | list
        prompt: \"b {{ item }}{{ ' flaky' if item == 'three done' else '' }}\"";
    let session = start_workflow(&env, yaml).await;
    let runs = wait_for_workflow(&session).await;
    assert_eq!(runs["b"].status, Status::Partial);

    let session = reopen_and_resume_session(&mut env, session).await;
    let runs = wait_for_workflow(&session).await;

    runs.values().for_each(assert_completed);
    let expected_output = json!([
        "b one done done",
        "b flaky done done",
        "b three done flaky done"
    ]);
    assert_eq!(runs["b"].output, Some(expected_output));
    let mut resumed_prompts = list_prompts(&provider).split_off(5);
    resumed_prompts.sort();
    assert_eq!(
        resumed_prompts,
        ["b flaky done", "b three done flaky", "flaky"]
    );
    // `b:0` had completed with the earlier results of `a` in its prompt.
    assert_eq!(list_warning_codes(&runs["a"]), ["RESULT_CAME_LATE"]);
}

#[tokio::test]
async fn resume_does_not_repeat_completed_items_that_are_floats() {
    let (mut env, provider) = start_workflow_environment(build_flaky_script()).await;
    let items: Vec<String> = (1..=40).map(|number| format!("{number} / 997")).collect();
    let yaml = format!(
        "tasks: {{ a: {{ for_each: \"[{}, 'flaky']\", prompt: '{{{{ item }}}}' }} }}",
        items.join(", ")
    );
    let session = start_workflow(&env, &yaml).await;
    wait_for_workflow(&session).await;

    let session = reopen_and_resume_session(&mut env, session).await;

    assert_completed(&wait_for_workflow(&session).await["a"]);
    assert_eq!(list_prompts(&provider)[41..], ["flaky"]);
}

#[tokio::test]
async fn result_arriving_while_dependent_executes_has_warning() {
    for group_keys in ["", "for_each: [1]"] {
        let gate = Gate::new();
        let provider_gate = gate.clone();
        let script = build_flaky_script();
        let (env, provider) =
            start_workflow_environment(move |request| match request.model.as_str() {
                "slow" => Reply::text("done").hold(&provider_gate),
                _ => script(request),
            })
            .await;
        let yaml = format!(
            "tasks:
      a: {{ prompt: flaky }}
      b: {{ prompt: go, model: acme/slow, depends_on: a, join: settled, {group_keys} }}"
        );
        let session = start_workflow(&env, &yaml).await;
        run_with_timeout(provider.wait_for(2)).await;

        let dependency = session
            .resume_run_and_wait(session.id().to_run_id(1), Retry::default())
            .await;
        gate.open();

        assert_eq!(list_warning_codes(&dependency), ["RESULT_CAME_LATE"]);
        assert_completed(&wait_for_workflow(&session).await["b"]);
    }
}
