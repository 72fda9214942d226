//! Several clients in one session: each run uses the API keys of the client that queued it.

use depute::adapters::provider::Wire;
use depute::adapters::scripted::{Gate, Received, Reply, ScriptedProvider};
use depute::{Items, Retry, Status, Task};
use depute_tests::assertions::assert_completed;
use depute_tests::fakes::start_provider;
use depute_tests::fixtures::{TestEnvironment, build_task};
use depute_tests::wait::{SessionExt, run_with_timeout};

/// Starts an environment whose own client has the API key `first`.
async fn start_keyed_environment(
    script: impl Fn(&Received) -> Reply + Send + Sync + 'static,
) -> (TestEnvironment, ScriptedProvider) {
    let provider = start_provider(script);
    let config = provider.config("acme", Wire::Chat) + "api_key_env = 'ACME_KEY'";
    let env = TestEnvironment::with_variables(config, &[("ACME_KEY", "first")]).await;
    (env, provider)
}

/// Returns the API keys of the requests that contain `prompt`.
fn list_keys(provider: &ScriptedProvider, prompt: &str) -> Vec<String> {
    let mut requests = provider.received();
    requests.retain(|request| request.contains(prompt));
    requests
        .iter()
        .map(|request| request.key().unwrap().to_owned())
        .collect()
}

#[tokio::test]
async fn queued_runs_keep_their_keys_when_other_clients_attach() {
    let gate = Gate::new();
    let provider_gate = gate.clone();
    let (env, provider) = start_keyed_environment(move |request| {
        if request.number == 1 || request.model == "broken" {
            Reply::error(400, "no")
        } else {
            Reply::text("done").hold(&provider_gate)
        }
    })
    .await;
    let session = env.create_session_with(|spec| spec.slots = 1).await;
    let failed_id = session
        .run_task(build_task("task-resumed"))
        .await
        .logical_run_id;
    let tasks = [
        build_task("task-busy").key("w", "busy"),
        build_task("task-queued"),
        Task {
            fallback: vec!["acme/m".into()],
            ..Task::new("task-fallback").model("acme/broken")
        },
        Task {
            for_each: Some(Items::Expression("[1, 2]".into())),
            ..build_task("task-member").key("w", "group").after(["busy"])
        },
    ];
    session.spawn(tasks).await.unwrap();
    run_with_timeout(provider.wait_for(2)).await;

    let second_client = env.create_client(&[("ACME_KEY", "second")]);
    let second_session = second_client.attach(session.id(), |_| {}).await.unwrap();
    let keyless_client = env.create_client(&[("ACME_KEY", "")]);
    keyless_client.attach(session.id(), |_| {}).await.unwrap();
    second_session
        .resume(failed_id, Retry::default())
        .await
        .unwrap();
    session.spawn_task(build_task("task-added")).await;
    gate.open();

    assert_eq!(session.wait_for_all_runs().await.status, Status::Completed);
    assert_eq!(list_keys(&provider, "task-resumed"), ["first", "second"]);
    assert_eq!(list_keys(&provider, "task-queued"), ["first"]);
    assert_eq!(list_keys(&provider, "task-fallback"), ["first", "first"]);
    assert_eq!(list_keys(&provider, "task-member"), ["first", "first"]);
    assert_eq!(list_keys(&provider, "task-added"), ["first"]);
}

#[tokio::test]
async fn stored_gate_continues_with_keys_of_approving_client() {
    let (mut env, provider) = start_keyed_environment(|_| Reply::text("done")).await;
    let session = env.create_session().await;
    let build_gated_task = |prompt: &str| Task {
        approval: Some("Proceed?".into()),
        ..build_task(prompt)
    };
    let tasks = [
        build_gated_task("task-denied").key("w", "denied"),
        build_gated_task("task-gated").key("w", "gated"),
        build_gated_task("task-later")
            .key("w", "later")
            .after(["gated"]),
        Task {
            for_each: Some(Items::Expression("[1, 2]".into())),
            ..build_task("task-member").key("w", "group").after(["gated"])
        },
    ];
    let run_ids = session.spawn(tasks).await.unwrap();
    let denied_request = session.wait_for_approval_request(run_ids[0]).await;
    let request = session.wait_for_approval_request(run_ids[1]).await;
    let session_id = session.id();
    env.reopen_store().await;

    let keyless_client = env.create_client(&[("ACME_KEY", "")]);
    let keyless_session = keyless_client.attach(session_id, |_| {}).await.unwrap();
    keyless_session
        .answer(denied_request.id, false)
        .await
        .unwrap();
    let mut stale_id = request.id;
    stale_id.attempt.number += 1;
    keyless_session.answer(stale_id, true).await.unwrap_err();

    let second_client = env.create_client(&[("ACME_KEY", "second")]);
    let session = second_client.find(session_id).await.unwrap();
    session.answer(request.id, true).await.unwrap();

    let third_client = env.create_client(&[("ACME_KEY", "third")]);
    let session = third_client.find(session_id).await.unwrap();
    let later_request = session.wait_for_approval_request(run_ids[2]).await;
    session.answer(later_request.id, true).await.unwrap();

    for run_id in &run_ids[1..] {
        assert_completed(&session.wait_for_run(*run_id).await);
    }
    assert_eq!(list_keys(&provider, "task-gated"), ["second"]);
    assert_eq!(list_keys(&provider, "task-member"), ["second", "second"]);
    assert_eq!(list_keys(&provider, "task-later"), ["third"]);
}
