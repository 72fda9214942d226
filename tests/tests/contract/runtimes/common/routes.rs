//! Requested and reported models, fallbacks, and the order of requests.

use depute::adapters::provider::Wire;
use depute::adapters::scripted::{Gate, Reply, ScriptedProvider};
use depute::{Code, Depth, EventKind, Permissions, Phase, Retry, Task};
use depute_tests::assertions::{
    assert_completed, assert_contains, assert_failed, get_effective_model, get_error_message,
};
use depute_tests::fakes::{start_provider, start_text_provider};
use depute_tests::wait::{SessionExt, run_with_timeout};

use crate::runtimes::kind::RuntimeKind;

test_on_every_runtime!(
    chain_across_three_providers_runs_in_order_and_passes_results,
    retry_or_fallback_is_second_attempt_of_same_run,
    unavailable_route_is_rejected_without_reserving_task_key,
    reported_model_is_checked_before_tools_run,
);

async fn chain_across_three_providers_runs_in_order_and_passes_results(runtime: RuntimeKind) {
    let gate = Gate::new();
    let providers = ["the-facts", "the-post", "the-site"].map(|result| {
        let gate = gate.clone();
        start_provider(move |_| Reply::text(result).hold(&gate))
    });
    let config = ["a", "b", "c"]
        .iter()
        .zip(&providers)
        .map(|(name, provider)| runtime.build_provider_config(name, provider))
        .collect();
    let env = runtime.create_environment(config, &[]).await;
    let session = runtime.create_session(&env, |_| {}).await;
    let build_node = |key: &str, route: &str| {
        Task::new(format!("Do {key}."))
            .model(route)
            .key("launch", key)
    };
    let tasks = [
        build_node("implement", "c/z").after(["research", "copy"]),
        build_node("research", "a/x"),
        build_node("copy", "b/y").after(["research"]),
    ];
    let run_ids = session.spawn(tasks).await.unwrap();

    run_with_timeout(providers[0].wait_for(1)).await;
    let runs = session.runs(&run_ids, Depth::Brief).await.unwrap();
    let phases: Vec<Phase> = runs.iter().map(|run| run.phase).collect();
    assert_eq!(phases, [Phase::Queued, Phase::Executing, Phase::Queued]);
    assert_eq!(providers.each_ref().map(ScriptedProvider::count), [1, 0, 0]);

    gate.open();
    let runs = session.wait_for_runs(&run_ids).await;
    for (run, route) in runs.iter().zip(["c/z", "a/x", "b/y"]) {
        assert_completed(run);
        assert_eq!(run.provenance.effective, route.parse().ok());
        assert_eq!(run.provenance.runtime, runtime.as_str());
    }

    let copy_request = &providers[1].received()[0];
    assert!(copy_request.contains("the-facts"));
    assert!(!copy_request.contains("the-post"));
    let implement_request = &providers[2].received()[0];
    assert!(implement_request.contains("the-facts"));
    assert!(implement_request.contains("the-post"));
    assert_eq!(providers.each_ref().map(ScriptedProvider::count), [1, 1, 1]);
}

async fn retry_or_fallback_is_second_attempt_of_same_run(runtime: RuntimeKind) {
    let failing_provider = start_provider(|_| Reply::error(403, "forbidden"));
    let working_provider = start_text_provider("ok");
    let config = runtime.build_provider_config("failing", &failing_provider)
        + &runtime.build_provider_config("acme", &working_provider);
    let env = runtime.create_environment(config, &[]).await;

    for is_manual_retry in [true, false] {
        let session = runtime.create_session(&env, |_| {}).await;
        let mut upstream_task = Task::new("First.").model("failing/m").key("w", "first");
        if !is_manual_retry {
            upstream_task.fallback = vec!["acme/backup".to_owned()];
        }
        let dependant_task = Task::new("Next.").key("w", "next").after(["first"]);
        let run_ids = session
            .spawn([upstream_task, dependant_task])
            .await
            .unwrap();
        if is_manual_retry {
            assert_failed(
                &session.wait_for_runs(&run_ids).await[1],
                Code::DependencyFailed,
            );
            session
                .retry(run_ids[0], Retry::on("acme/backup"))
                .await
                .unwrap();
        }
        for run in session.wait_for_runs(&run_ids).await {
            assert_completed(&run);
        }

        let view = session.view(Depth::Attempts).await.unwrap();
        let [first_attempt, second_attempt] = &view.runs[0].attempts[..] else {
            panic!("expected two attempts: {view:#?}");
        };
        let error = first_attempt.error.as_ref().unwrap();
        assert_eq!(error.code, Code::AuthForbidden);
        assert_eq!(error.http_status, Some(403));
        assert_eq!(first_attempt.provenance.effective, None);
        assert_eq!(first_attempt.provenance.requested.to_string(), "failing/m");
        assert_eq!(
            second_attempt.provenance.effective,
            "acme/backup".parse().ok()
        );

        assert_eq!(view.runs.len(), 2);
        let dependant_attempt_count = if is_manual_retry { 2 } else { 1 };
        assert_eq!(view.runs[1].attempts.len(), dependant_attempt_count);
    }
}

async fn unavailable_route_is_rejected_without_reserving_task_key(runtime: RuntimeKind) {
    let provider = start_text_provider("ok");
    let config = provider.config("chat-only", Wire::Chat)
        + &runtime.build_provider_config("acme", &provider)
        + "models = ['m']\n";
    let env = runtime.create_environment(config, &[]).await;
    let session = runtime.create_session(&env, |_| {}).await;
    let task = Task {
        fallback: vec!["acme/m".into()],
        ..Task::new("Go.").key("w", "k")
    };

    let error = session
        .spawn([task.clone().model("acme/absent")])
        .await
        .unwrap_err();
    assert_eq!(error.code, Code::ModelUnavailable, "{error}");
    assert_contains(&error.message, "acme/m");

    let mut unavailable_routes = vec!["unknown/m", "m"];
    if runtime == RuntimeKind::ClaudeCode {
        unavailable_routes.push("chat-only/m");
    }
    for route in unavailable_routes {
        let error = session
            .spawn([task.clone().model(route)])
            .await
            .unwrap_err();
        assert_eq!(error.code, Code::ModelUnavailable, "{route}");
    }

    assert!(!env.has_stored_sessions().await);
    assert_eq!(provider.count(), 0);
    assert_completed(&session.run_task(task).await);
}

async fn reported_model_is_checked_before_tools_run(runtime: RuntimeKind) {
    let provider = start_provider(move |request| {
        if request.contains("report-dated") {
            Reply::text("ok").model("m-2026-01-15")
        } else if request.contains("report-alias") {
            Reply::text("ok").model("m-prod")
        } else if request.contains("report-none") {
            Reply::text("ok").no_model()
        } else {
            runtime.build_shell_reply("touch ran").model("m-mini")
        }
    });
    let config =
        runtime.build_provider_config("acme", &provider) + "reports_as = { m = ['m-prod'] }\n";
    let env = runtime.create_environment(config, &[]).await;
    let session = runtime
        .create_session_with_permissions(&env, Permissions::Full)
        .await;

    let prompts = [
        "report-dated",
        "report-alias",
        "report-none",
        "report-other",
    ];
    let runs = session.run_tasks(prompts.map(Task::new)).await;

    let effective_models: Vec<_> = runs.iter().map(get_effective_model).collect();
    assert_eq!(
        effective_models,
        [Some("m-2026-01-15"), Some("m-prod"), None, Some("m-mini")]
    );
    runs[..3].iter().for_each(assert_completed);
    assert_failed(&runs[3], Code::RouteMismatch);
    assert_contains(
        get_error_message(&runs[3]),
        r#"reports_as = { "m" = ["m-mini"] }"#,
    );

    let events = session.collect_events().await;
    let warning_count = events
        .iter()
        .filter(|event| matches!(event.kind, EventKind::RouteWarning { .. }))
        .count();
    assert_eq!(warning_count, 1);
    assert!(!env.has_file("ran"));
    assert_eq!(provider.count(), 4);
}
