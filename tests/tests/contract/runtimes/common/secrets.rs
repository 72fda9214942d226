//! API keys and secret files are never sent to the model or written to the store.

use depute::adapters::scripted::Reply;
use depute::{Permissions, Task};
use depute_tests::assertions::{
    assert_completed, assert_contains, assert_not_contains, get_error_message,
};
use depute_tests::fakes::{get_last_request, start_provider};
use depute_tests::wait::SessionExt;

use crate::runtimes::kind::{RuntimeKind, reply_in_sequence};

test_on_every_runtime!(
    secret_file_is_not_read_without_approval,
    api_key_is_sent_only_to_provider,
    keys_from_command_and_header_are_redacted_in_tool_results,
    command_gets_environment_of_its_own_client,
);

async fn secret_file_is_not_read_without_approval(runtime: RuntimeKind) {
    let (env, provider) = runtime
        .start_environment(move |request| {
            let paths = ["public.txt", ".env", "../outside.txt"];
            reply_in_sequence(request, paths.map(|path| runtime.build_read_reply(path)))
        })
        .await;
    env.write_file("public.txt", "public-content");
    env.write_file(".env", "secret-content");
    env.write_file("../outside.txt", "secret-content");

    let run = runtime
        .run_task(&env, Permissions::ReadOnly, Task::new("Go."))
        .await;

    assert_completed(&run);
    let last_request = get_last_request(&provider);
    assert!(last_request.contains("public-content"));
    assert!(!last_request.contains("secret-content"));
    assert_eq!(run.warnings.len(), 2, "{run:#?}");
    assert_eq!(run.sources.len(), 1, "{run:#?}");
    assert_eq!(run.sources[0].uri, "public.txt");
}

async fn api_key_is_sent_only_to_provider(runtime: RuntimeKind) {
    const API_KEY: &str = "sk-fake-key-0123456789abcdef";
    let provider = start_provider(move |request| match request.turn() {
        1 => runtime.build_shell_reply("env"),
        _ => Reply::error(401, &format!("Incorrect API key provided: {API_KEY}")),
    });
    let config = runtime.build_provider_config("acme", &provider) + "api_key_env = 'ACME_KEY'\n";
    let mut env = runtime
        .create_environment(config, &[("ACME_KEY", API_KEY)])
        .await;

    let run = runtime
        .run_task(&env, Permissions::Full, Task::new("Go."))
        .await;

    assert_contains(get_error_message(&run), "Incorrect API key");
    assert_not_contains(&format!("{run:?}"), API_KEY);
    assert_contains(&provider.received()[1].tool_results()[0], "PATH=");
    for request in provider.received() {
        assert_eq!(request.key(), Some(API_KEY));
        assert!(!request.contains(API_KEY));
    }

    env.reopen_store().await;
    assert!(
        !env.find_state_files_containing("Incorrect API key")
            .is_empty()
    );
    let files_with_key = env.find_state_files_containing(API_KEY);
    assert!(files_with_key.is_empty(), "{files_with_key:?}");
}

async fn keys_from_command_and_header_are_redacted_in_tool_results(runtime: RuntimeKind) {
    let command_key = format!("sk-command-{}-0123456789", runtime.as_str());
    let header_key = format!("sk-header-{}-0123456789", runtime.as_str());
    let provider =
        start_provider(move |request| runtime.run_command_and_report(request, "cat notes.txt"));
    let settings = format!(
        "api_key_command = 'echo {command_key}'\n\
        headers = {{ api-key = '{header_key}', x-title = 'not-at-all-secret' }}\n"
    );
    let config = runtime.build_provider_config("acme", &provider) + &settings;
    let env = runtime.create_environment(config, &[]).await;
    env.write_file(
        "notes.txt",
        format!("{command_key} {header_key} not-at-all-secret"),
    );

    let run = runtime
        .run_task(&env, Permissions::Full, Task::new("Go."))
        .await;

    assert_contains(
        &run.summary,
        "[provider key hidden] [provider key hidden] not-at-all-secret",
    );
    for request in provider.received() {
        assert!(!request.contains(&command_key));
        assert!(!request.contains(&header_key));
    }
}

async fn command_gets_environment_of_its_own_client(runtime: RuntimeKind) {
    let provider = start_provider(move |request| {
        runtime.run_command_and_report(request, "echo client=$CLIENT_NAME")
    });
    let config = "pass_env = ['CLIENT_NAME']\n".to_owned()
        + &runtime.build_provider_config("acme", &provider);
    let env = runtime
        .create_environment(config, &[("CLIENT_NAME", "first")])
        .await;
    let first_session = runtime
        .create_session_with_permissions(&env, Permissions::Full)
        .await;
    let second_client = env.create_client(&[("CLIENT_NAME", "second")]);
    let second_session = second_client
        .attach(first_session.id(), |_| {})
        .await
        .unwrap();

    for (session, expected) in [
        (&first_session, "client=first"),
        (&second_session, "client=second"),
    ] {
        let run = session.run_task(Task::new("Go.")).await;
        assert_contains(&run.summary, expected);
    }
}
