//! Installed, missing and faulty executables.

use std::path::Path;

use depute::adapters::provider::Wire;
use depute::adapters::scripted::Reply;
use depute::{Adapters, Code, Task};
use depute_adapters::config::Program;
use depute_tests::assertions::{
    assert_completed, assert_contains, assert_failed, get_error_message,
};
use depute_tests::fakes::{FakeProgram, start_provider, start_text_provider};
use depute_tests::fixtures::TestEnvironment;
use depute_tests::wait::SessionExt;

use crate::runtimes::kind::RuntimeKind::{ClaudeCode, Codex};

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs claude and codex"]
async fn workflow_chains_all_three_runtimes() {
    let provider = start_provider(|request| Reply::text(format!("from-{}", request.model)));
    let config = provider.config("acme", Wire::Messages)
        + &ClaudeCode.build_program_config()
        + &Codex.build_program_config();
    let env = TestEnvironment::new(config).await;
    let build_node = |runtime_name: &str, route: &str| Task {
        runtime: Some(runtime_name.to_owned()),
        ..Task::new("Continue.")
            .model(route)
            .key("chain", runtime_name)
    };
    let tasks = [
        build_node("native", "acme/m0"),
        build_node("claude-code", "acme/m1").after(["native"]),
        build_node("codex", "acme/m2").after(["claude-code"]),
    ];

    let runs = env.create_session().await.run_tasks(tasks).await;

    runs.iter().for_each(assert_completed);
    let runtime_names: Vec<_> = runs.iter().map(|run| &run.provenance.runtime).collect();
    assert_eq!(runtime_names, ["native", "claude-code", "codex"]);
    let requests = provider.received();
    assert_contains(&requests[1].prompt(), "from-m0");
    assert_contains(&requests[2].prompt(), "from-m1");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs claude and codex"]
async fn installed_versions_match_tested_versions() {
    let config = ClaudeCode.build_program_config() + &Codex.build_program_config();
    let env = TestEnvironment::new(config).await;

    for program in Program::ALL {
        let version = program
            .query_version(&env.config, &env.state_directory)
            .await;
        assert_eq!(version.unwrap(), program.tested_version);
    }
}

#[tokio::test]
async fn missing_program_is_reported_at_admission_and_in_routes() {
    let provider = start_text_provider("ok");
    for runtime in [ClaudeCode, Codex] {
        let config = provider.config("acme", Wire::Messages)
            + &runtime.build_command_config(Path::new("/nonexistent/program"));
        let env =
            TestEnvironment::with_variables(config, &[("OLLAMA_HOST", provider.origin())]).await;
        let session = runtime.create_session(&env, |_| {}).await;

        let error = session.spawn([Task::new("Go.")]).await.unwrap_err();
        assert_eq!(error.code, Code::CapabilityUnavailable, "{error}");
        assert_contains(&error.message, "/nonexistent/program");

        let all_routes = Adapters::new(&env.state_directory)
            .list_routes(&env.config)
            .await;
        let runtime_routes = all_routes
            .iter()
            .find(|routes| routes.runtime == runtime.as_str())
            .unwrap();
        for provider_routes in &runtime_routes.providers {
            let error = provider_routes.unavailable.as_ref().unwrap();
            assert_contains(&error.message, "npm install");
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn faulty_program_fails_only_its_run_with_cause() {
    // The part of Codex's handshake that starts a turn. Claude Code has no handshake, and its
    // runtime ignores these lines as unknown events.
    const HANDSHAKE_SCRIPT: &str = r#"for id in 1 2 3; do
        [ $1 = app-server ] && read -r line && { [ $id = 2 ] && read -r line; }
        echo '{"id":'$id',"result":{"thread":{"id":"T"},"turn":{"id":"U"}}}'
    done"#;
    let provider = start_text_provider("ok");

    for (runtime, program_name) in [(ClaudeCode, "`claude`"), (Codex, "`codex`")] {
        for (fault_script, expected_message) in [
            (
                "sleep 300 & echo 'fatal error' >&2; exit 3",
                "exit status: 3), with stderr \"fatal error\"",
            ),
            ("echo 'Welcome!'; sleep 300", "not JSON: \"Welcome!\""),
            ("printf '\\377\\n'; sleep 300", "cannot be read"),
        ] {
            let program = FakeProgram::new(&format!("{HANDSHAKE_SCRIPT}\n{fault_script}"));
            let config = provider.config("acme", Wire::Messages)
                + &runtime.build_command_config(&program.path);
            let env = TestEnvironment::new(config).await;
            let session = runtime.create_session(&env, |_| {}).await;
            let native_task = Task {
                runtime: Some("native".into()),
                ..Task::new("Go.")
            };

            let runs = session.run_tasks([Task::new("Go."), native_task]).await;

            assert_failed(&runs[0], Code::RuntimeError);
            assert_contains(get_error_message(&runs[0]), program_name);
            assert_contains(get_error_message(&runs[0]), expected_message);
            assert_completed(&runs[1]);
        }
    }
}
