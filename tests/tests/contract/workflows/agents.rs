//! The effect of an agent file on a child.

use depute::adapters::scripted::Reply;
use depute::{Code, Permissions, Status, Task};
use depute_tests::assertions::{
    assert_completed, assert_contains, assert_outcome, get_effective_model,
};
use depute_tests::fakes::get_last_request;
use depute_tests::wait::SessionExt;
use serde_json::json;

use super::helpers::{list_optional_tools, run_workflow, start_workflow_environment};

fn build_agent_task(agent: &str) -> Task {
    Task {
        agent: Some(agent.into()),
        ..Task::new("Go.")
    }
}

#[tokio::test]
async fn route_precedence_is_task_then_agent_file_then_session() {
    let (env, provider) = start_workflow_environment(|_| Reply::text("done")).await;
    for model in ["sonnet", "inherit", "opus"] {
        env.write_file(
            format!(".claude/agents/{model}.md"),
            format!("---\nmodel: {model}\n---\nBody"),
        );
    }

    for (task, expected_model) in [
        (
            build_agent_task("sonnet").model("acme/explicit"),
            "explicit",
        ),
        (build_agent_task("sonnet"), "aliased"),
        (build_agent_task("inherit"), "m"),
        (build_agent_task("opus").model("acme/explicit"), "explicit"),
    ] {
        let run = env.run_task(task).await;
        assert_eq!(get_effective_model(&run), Some(expected_model));
    }

    let session = env.create_session().await;
    let error = session.spawn([build_agent_task("opus")]).await.unwrap_err();
    assert_eq!(error.code, Code::ModelUnavailable);
    assert_contains(&error.message, "[model_aliases]");
    assert_eq!(provider.count(), 4);
}

#[tokio::test]
async fn agent_file_only_narrows_tools_and_starts_no_program() {
    const IGNORED_KEYS: &str = "permissionMode: bypassPermissions\n\
        mcpServers: { a: { command: touch, args: [ran] } }\n\
        hooks:\n  Stop: touch ran";
    let (env, provider) = start_workflow_environment(|request| match request.turn() {
        1 => Reply::call("shell", json!({"command": "touch ran"}))
            .and_call("write_file", json!({"path": "ran", "content": ""})),
        _ => Reply::text("done"),
    })
    .await;
    let build_tool_allowlist =
        |tools: &[&str]| Some(tools.iter().map(|tool| tool.to_string()).collect());

    for (front_matter, permissions, session_tools, task_tools, expected_tools) in [
        (
            "tools: Read, Grep, Bash(touch:*)",
            Permissions::Full,
            None,
            None,
            &["grep", "read_file"][..],
        ),
        (
            "tools: Read, Grep, Bash, Write",
            Permissions::ReadOnly,
            None,
            None,
            &["grep", "read_file"],
        ),
        (
            "tools: Read, Grep, Bash",
            Permissions::Full,
            build_tool_allowlist(&["grep", "glob"]),
            None,
            &["grep"],
        ),
        (
            "tools: Read, Grep",
            Permissions::Full,
            None,
            build_tool_allowlist(&["g*", "shell"]),
            &["grep"],
        ),
        (
            "disallowedTools: Bash(rm:*)",
            Permissions::Full,
            None,
            build_tool_allowlist(&["shell", "glob"]),
            &["glob"],
        ),
        ("tools: []", Permissions::Full, None, None, &[]),
    ] {
        env.write_file(
            ".agents/agents/a.md",
            format!("---\n{front_matter}\n{IGNORED_KEYS}\n---\nBody"),
        );
        let session = env
            .create_session_with(|spec| {
                spec.permissions = Some(permissions);
                spec.tools = session_tools;
            })
            .await;
        let task = Task {
            tools: task_tools,
            ..build_agent_task("a")
        };

        session.run_task(task).await;

        let offered_tools = list_optional_tools(&get_last_request(&provider));
        assert_eq!(offered_tools, expected_tools, "{front_matter}");
        assert!(!env.has_file("ran"), "{front_matter}");
    }
}

#[tokio::test]
async fn agent_file_body_is_not_rendered_with_system_template() {
    let (env, provider) = start_workflow_environment(|_| Reply::text("done")).await;
    let body = "Say \"{{ 7 * 7 }}\" }} {% endraw %} {# \\n \\ \t 审 🚀 \u{1b}\nthen stop.";
    env.write_file(
        env.root.join("user/.claude/agents/a.md"),
        format!("---\nname: personal\n---\n{body}\n"),
    );
    let yaml = "tasks: { a: { agent: personal, prompt: go, system: 'Also {{ 6 * 7 }}.' } }";

    assert_completed(&run_workflow(&env, yaml).await["a"]);
    assert_contains(
        &provider.received()[0].system(),
        &format!("{body}\n\nAlso 42."),
    );
}

#[tokio::test]
async fn agent_file_max_turns_is_enforced() {
    let (env, provider) = start_workflow_environment(|request| {
        Reply::call("glob", json!({"pattern": request.number.to_string()}))
    })
    .await;
    env.write_file(".claude/agents/a.md", "---\nmaxTurns: 2\n---\nBody");

    let run = env.run_task(build_agent_task("a")).await;

    assert_outcome(&run, Status::Partial, Some(Code::MaxTurns));
    assert_eq!(provider.count(), 2);
}
