//! Hosted search, prompt caching and `AGENTS.md` in requests.

use depute::adapters::provider::Wire;
use depute::adapters::scripted::Reply;
use depute::{Capability, Code, Status, Task, Trust};
use depute_tests::fakes::get_last_request;
use depute_tests::fixtures::{SessionFixture, build_task};

use super::helpers::{build_write_call, start_strict_provider};

#[tokio::test]
async fn hosted_search_uses_provider_tool_names_and_citations_become_sources() {
    let search_task = Task {
        required_capabilities: vec![Capability::NetworkSearch],
        ..build_task("go")
    };
    let task_without_tools = Task {
        tools: Some(Vec::new()),
        ..build_task("go")
    };
    let provider = start_strict_provider(|_| {
        Reply::text("It is blue.").cite("https://example.com/sky", "Sky")
    });

    for (preset, api_format, expected_tools) in [
        ("xai", Wire::Responses, &["web_search", "x_search"][..]),
        ("anthropic", Wire::Messages, &["web_search"]),
        ("openrouter", Wire::Chat, &["openrouter:web_search"]),
    ] {
        let settings = format!("preset = '{preset}'");
        let fixture = SessionFixture::with_provider(&provider, api_format, &settings).await;

        let run = fixture.run_task(search_task.clone()).await;
        assert_eq!(run.status, Status::Completed);
        let sources: Vec<_> = run
            .sources
            .iter()
            .map(|source| (&*source.uri, source.title.as_deref(), source.trust))
            .collect();
        assert_eq!(
            sources,
            [("https://example.com/sky", Some("Sky"), Trust::External)]
        );
        let mut search_tools = get_last_request(&provider).tools();
        search_tools.retain(|name| name.ends_with("_search"));
        assert_eq!(search_tools, expected_tools);

        fixture.run_task(task_without_tools.clone()).await;
        assert_eq!(get_last_request(&provider).body().get("tools"), None);
    }

    for (api_format, settings) in [
        (Wire::Chat, "preset = 'xai'"),
        (Wire::Responses, "preset = 'xai'\nhosted_search = false"),
    ] {
        let fixture = SessionFixture::with_provider(&provider, api_format, settings).await;
        let error = fixture.expect_rejection(search_task.clone()).await;
        assert_eq!(error.code, Code::CapabilityUnavailable);
    }
}

#[tokio::test]
async fn cache_fields_are_sent_only_if_provider_needs_them_and_task_has_tools() {
    let provider = start_strict_provider(|request| match request.turn() {
        1 => Reply::calls([build_write_call("a.txt")]),
        _ => Reply::text("Done."),
    });

    for (preset, api_format, model, cache_pointers) in [
        (
            "anthropic",
            Wire::Messages,
            "m",
            &[
                "/system/0/cache_control",
                "/messages/2/content/0/cache_control",
            ][..],
        ),
        (
            "openrouter",
            Wire::Chat,
            "anthropic/claude-x",
            &["/cache_control"],
        ),
        ("openai", Wire::Responses, "m", &["/prompt_cache_key"]),
        ("deepseek", Wire::Chat, "m", &[]),
    ] {
        let settings = format!("preset = '{preset}'");
        let fixture = SessionFixture::with_provider(&provider, api_format, &settings).await;

        // A task without tools has no second turn that could use the cache.
        for (tools, expected_pointers) in [(None, cache_pointers), (Some(Vec::new()), &[])] {
            let task = Task {
                tools,
                ..Task::new("go").model(format!("acme/{model}"))
            };
            fixture.run_task(task).await;

            let request = get_last_request(&provider);
            let body_text = request.body().to_string();
            for pointer in expected_pointers {
                assert!(request.body().pointer(pointer).is_some(), "{body_text}");
            }
            let field_count =
                body_text.matches("cache_control").count() + body_text.matches("cache_key").count();
            assert_eq!(field_count, expected_pointers.len(), "{preset}");
        }
    }
}

#[tokio::test]
async fn agents_md_is_added_to_system_prompt_unless_it_links_to_other_file_type() {
    let provider = start_strict_provider(|_| Reply::text("Done."));
    let fixture = SessionFixture::with_provider(&provider, Wire::Chat, "").await;
    fixture
        .env
        .write_file("GUIDE.md", "\u{feff}Use tabs.\r\nBe brief.\r\n");
    fixture.env.write_file(".env", "TOKEN=hunter2");
    let symlink_path = fixture.env.workspace.join("AGENTS.md");

    for (target, is_included) in [("GUIDE.md", true), (".env", false)] {
        std::os::unix::fs::symlink(target, &symlink_path).unwrap();

        let run = fixture.run_task(build_task("go")).await;

        let request = get_last_request(&provider);
        assert_eq!(
            request.system().contains("\nUse tabs.\nBe brief.\n"),
            is_included
        );
        assert_eq!(run.warnings.is_empty(), is_included);
        assert!(!request.contains("hunter2"));
        std::fs::remove_file(&symlink_path).unwrap();
    }
}
