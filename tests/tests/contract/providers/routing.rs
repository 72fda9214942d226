//! The route check and the model catalogue.

use depute::adapters::provider::Wire;
use depute::adapters::scripted::Reply;
use depute::{Code, Status};
use depute_tests::assertions::{
    assert_contains, get_effective_model, get_error_code, get_error_message,
};
use depute_tests::fakes::{start_provider, start_text_provider};
use depute_tests::fixtures::{SessionFixture, build_task};
use depute_tests::wait::SessionExt;
use serde_json::json;

#[tokio::test]
async fn reported_model_is_checked_before_tools_run() {
    for api_format in Wire::ALL {
        let provider = start_provider(|request| match request.prompt().as_str() {
            "no-model" => Reply::text("Done.").no_model(),
            "m-mini" => Reply::call("write_file", json!({"path": "new.txt", "content": "x"}))
                .model("m-mini"),
            model => Reply::text("Done.").model(model),
        });
        let settings = "reports_as = { m = ['m-prod'] }";
        let fixture = SessionFixture::with_provider(&provider, api_format, settings).await;

        for (prompt, expected_model) in [
            ("m-2026-01-15", Some("m-2026-01-15")),
            ("m-prod", Some("m-prod")),
            ("no-model", None),
        ] {
            let run = fixture.run_task(build_task(prompt)).await;
            assert_eq!(run.status, Status::Completed, "{api_format:?}");
            assert_eq!(get_effective_model(&run), expected_model, "{api_format:?}");
        }

        let run = fixture.run_task(build_task("m-mini")).await;
        assert_eq!(get_error_code(&run), Some(Code::RouteMismatch));
        assert_eq!(get_effective_model(&run), Some("m-mini"));
        assert_contains(get_error_message(&run), "reports_as");
        assert!(!fixture.env.has_file("new.txt"));
        assert_eq!(provider.count(), 4);
    }
}

#[tokio::test]
async fn background_session_rejects_interactive_only_provider() {
    let provider = start_text_provider("Done.");
    let fixture =
        SessionFixture::with_provider(&provider, Wire::Chat, "interactive_only = true").await;
    let background_session = fixture
        .env
        .create_session_with(|spec| spec.background = true)
        .await;

    let error = background_session
        .spawn([build_task("go")])
        .await
        .unwrap_err();
    assert_contains(&error.message, "interactive_only");

    let run = fixture.run_task(build_task("go")).await;
    assert_eq!(run.status, Status::Completed);
}

#[tokio::test]
async fn catalogue_uses_configured_models_or_fetches_listing_once() {
    for api_format in Wire::ALL {
        let provider = start_text_provider("Done.").with_models(["m-2026-01-15", "large"]);
        let unused_provider = start_text_provider("Done.").with_models(["x"]);
        let config = provider.config("acme", api_format)
            + &unused_provider.config("fixed", api_format)
            + "models = ['one']";
        let fixture =
            SessionFixture::new(&config, &[("OLLAMA_HOST", unused_provider.origin())]).await;

        for run in fixture.session.run_tasks(vec![build_task("go"); 4]).await {
            assert_eq!(run.status, Status::Completed);
        }
        for (route, suggested_route) in [
            ("acme/larg", "acme/large"),
            ("fixed/x", "fixed/one"),
            ("acne/m", "fixed/one"),
        ] {
            let error = fixture
                .expect_rejection(build_task("go").model(route))
                .await;
            assert_eq!(error.code, Code::ModelUnavailable, "{error}");
            assert_contains(&error.message, suggested_route);
        }

        assert_eq!(provider.listings(), 1);
        assert_eq!(unused_provider.listings(), 0);
        assert_eq!(unused_provider.count(), 0);
    }
}

#[tokio::test]
async fn configured_model_is_requested_even_if_server_lists_another() {
    let provider =
        start_provider(|_| Reply::text("Hi.").model("/models/smol.gguf")).with_models(["smol"]);
    let settings = "preset = 'llamacpp'\nmodels = ['smol', 'other']";
    let fixture = SessionFixture::with_provider(&provider, Wire::Chat, settings).await;

    let listed_run = fixture.run_task(build_task("go").model("acme/smol")).await;
    assert_eq!(get_error_code(&listed_run), None);

    let unlisted_run = fixture.run_task(build_task("go").model("acme/other")).await;
    assert_eq!(get_error_code(&unlisted_run), Some(Code::RouteMismatch));
}
