//! Session ids, endpoints, budgets and lifetime.

use depute::adapters::provider::Wire;
use depute::adapters::scripted::{Gate, Reply};
use depute::{Code, Config, Id, Permissions, Retry, Status, Task};
use depute_tests::assertions::{assert_completed, assert_failed, get_error_code};
use depute_tests::fakes::{start_provider, start_text_provider};
use depute_tests::fixtures::{TestEnvironment, build_task, start_environment};
use depute_tests::wait::{SessionExt, run_with_timeout};
use futures::future::join_all;
use serde_json::json;

#[tokio::test]
async fn short_ids_resolve_and_ambiguous_or_invalid_ids_are_rejected() {
    let (env, _provider) = start_environment(|_| Reply::text("hi")).await;
    let runs = join_all((0..20).map(|_| env.run_task(build_task("Go.")))).await;

    for run_id in runs.iter().map(|run| run.logical_run_id) {
        assert_eq!(
            env.handle.resolve(&run_id.to_short_string()).await,
            Ok(Id::Run(run_id))
        );
        assert_eq!(
            env.handle.resolve(&run_id.session.to_short_string()).await,
            Ok(Id::Session(run_id.session))
        );
    }

    let malformed_id = format!("{}.x", runs[0].logical_run_id);
    for invalid_id in ["", "0", "ffff", "é", &malformed_id] {
        let error = env.handle.resolve(invalid_id).await.unwrap_err();
        assert_eq!(error.code, Code::NotFound, "{invalid_id}");
    }
}

#[tokio::test]
async fn resume_rejects_changed_endpoints_until_they_are_accepted() {
    let (mut env, _old_provider) = start_environment(|_| Reply::error(400, "no")).await;
    let new_provider = start_text_provider("yes");
    let session_id = env.run_task(build_task("Go.")).await.logical_run_id.session;
    env.config = Config::from_toml(&new_provider.config("acme", Wire::Chat)).unwrap();
    env.reopen_store().await;

    let session = env.attach_session(session_id).await;
    let error = session.resume_all(Retry::default()).await.unwrap_err();
    assert_eq!(error.code, Code::InvalidConfig);

    let session = env
        .handle
        .attach(session_id, |spec| spec.endpoints.clear())
        .await
        .unwrap();
    session.resume_all(Retry::default()).await.unwrap();
    assert_eq!(session.wait_for_all_runs().await.status, Status::Completed);
    assert_eq!(new_provider.count(), 1);
}

#[tokio::test]
async fn cost_limit_stops_session_and_fails_if_cost_is_unknown() {
    let provider = start_provider(|request| match request.model.as_str() {
        "billed" => Reply::text("hi").cost(0.4),
        _ => Reply::text("hi").usage(100_000, 100_000),
    });
    let prices = "prices = { priced = { input = 1, output = 3 } }";
    let env = TestEnvironment::new(provider.config("acme", Wire::Chat) + prices).await;

    for (model, reported_cost, estimated_cost) in
        [("billed", Some(0.4), None), ("priced", None, Some(0.4))]
    {
        let session = env
            .create_session_with(|spec| {
                spec.slots = 1;
                spec.budget.max_cost_usd = Some(1.0);
            })
            .await;
        let task = Task::new("Go.").model(format!("acme/{model}"));
        let runs = session.run_tasks(vec![task; 4]).await;

        assert_eq!(runs[2].usage.cost_usd, reported_cost);
        assert_eq!(runs[2].usage.estimated_cost_usd, estimated_cost);
        assert_failed(&runs[3], Code::MaxBudget);
    }

    let mut unpriced_task = Task::new("Go.").model("acme/unpriced");
    unpriced_task.limits.max_cost_usd = Some(1.0);
    assert_failed(
        &env.run_task(unpriced_task).await,
        Code::CapabilityUnavailable,
    );
}

#[tokio::test]
async fn request_waits_for_reservations_and_fails_only_on_actual_cost() {
    for (reported_cost, expected_code) in [(0.1, None), (2.0, Some(Code::MaxBudget))] {
        let gate = Gate::new();
        let provider_gate = gate.clone();
        let provider =
            start_provider(move |_| Reply::text("hi").cost(reported_cost).hold(&provider_gate));
        // At $1 a token, the estimate of one request exceeds the budget.
        let prices = "prices = { m = { input = 1000000, output = 0 } }";
        let env = TestEnvironment::new(provider.config("acme", Wire::Chat) + prices).await;
        let session = env
            .create_session_with(|spec| spec.budget.max_cost_usd = Some(2.0))
            .await;

        let first_id = session.spawn_task(build_task("Go.")).await;
        run_with_timeout(provider.wait_for(1)).await;
        let run_ids = session.spawn(vec![build_task("Go."); 5]).await.unwrap();
        session
            .wait_until(run_ids[0], |run| {
                run.activity.as_deref() == Some("waiting for the budget")
            })
            .await;
        assert_eq!(provider.count(), 1);

        gate.open();
        assert_completed(&session.wait_for_run(first_id).await);
        for run in session.wait_for_runs(&run_ids).await {
            assert_eq!(get_error_code(&run), expected_code, "{run:#?}");
        }
    }
}

#[tokio::test]
async fn session_actor_stops_when_idle_and_unreferenced() {
    let gate = Gate::new();
    let provider_gate = gate.clone();
    let (env, provider) = start_environment(move |_| Reply::text("hi").hold(&provider_gate)).await;
    let session = env.create_session().await;
    let run_id = session.spawn_task(build_task("Go.")).await;
    drop(session);

    provider.wait_for(1).await;
    assert!(env.handle.is_live(run_id.session));

    gate.open();
    let mut live_session_count = env.handle.watch_live_session_count();
    run_with_timeout(live_session_count.wait_for(|count| *count == 0))
        .await
        .unwrap();

    let session = env.handle.find(run_id.session).await.unwrap();
    assert_completed(&session.wait_for_run(run_id).await);
}

#[tokio::test]
async fn nested_workspaces_share_write_lock() {
    for directories in [["repo", "repo/sub"], ["repo/sub", "repo"]] {
        let gate = Gate::new();
        let provider_gate = gate.clone();
        let (env, provider) = start_environment(move |request| match request.turn() {
            1 => Reply::call("shell", json!({"command": "touch written"})),
            _ => Reply::text("done").hold(&provider_gate),
        })
        .await;
        env.write_file("repo/sub/file", "");
        let start_writer = async |directory: &str| {
            let session = env
                .create_session_with(|spec| {
                    spec.permissions = Some(Permissions::Full);
                    spec.workspace.push(directory);
                })
                .await;
            let run_id = session.spawn_task(build_task("Go.")).await;
            (session, run_id)
        };

        let _first_writer = start_writer(directories[0]).await;
        run_with_timeout(provider.wait_for(2)).await;
        let (session, run_id) = start_writer(directories[1]).await;
        session
            .wait_until(run_id, |run| {
                run.activity.as_deref() == Some("waiting for the workspace")
            })
            .await;
        let written_path = format!("{}/written", directories[1]);
        assert!(!env.has_file(&written_path));

        gate.open();
        assert_completed(&session.wait_for_run(run_id).await);
        assert!(env.has_file(&written_path));
    }
}
