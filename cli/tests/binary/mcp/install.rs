//! `depute mcp install` on realistic Claude Code and Codex configuration files.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;

use depute::adapters::scripted::Reply;
use serde_json::{Value, json};

use crate::harness::{
    API_KEY, TestEnvironment, assert_contains, expect_string, get_file_mode, set_file_mode,
};

/// Creates an environment in which the configuration file of `parent` has `content`, or is missing
/// if `content` is `None`. Also returns the file's path.
fn create_environment(parent: &str, content: Option<&str>) -> (TestEnvironment, PathBuf) {
    let env = TestEnvironment::new(|_| Reply::text(""));
    let relative_path = match parent {
        "codex" => ".codex/config.toml",
        _ => ".claude.json",
    };
    let path = env.root.path().join(relative_path);

    if let Some(content) = content {
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
    }

    (env, path)
}

/// Installs the server twice, asserts idempotence, and returns the file's content.
fn install_server(env: &TestEnvironment, parent: &str) -> String {
    let first_report = env.run_json(0, &["mcp", "install", parent]);
    assert_eq!(first_report["changed"], true);

    let second_report = env.run_json(0, &["mcp", "install", parent]);
    assert_eq!(second_report["changed"], false);

    fs::read_to_string(expect_string(&first_report["path"])).unwrap()
}

/// Returns true if `updated_content` is `original_content` with one contiguous insertion.
fn is_single_insertion(original_content: &str, updated_content: &str) -> bool {
    let prefix_length = original_content
        .bytes()
        .zip(updated_content.bytes())
        .take_while(|(left, right)| left == right)
        .count();
    updated_content
        .as_bytes()
        .ends_with(&original_content.as_bytes()[prefix_length..])
}

#[test]
fn claude_install_adds_server_and_preserves_other_bytes() {
    let crlf_with_bom = "\u{feff}{\r\n\
        \t\"mcpServers\": {\"docs\": {\"command\": \"d\"}},\r\n\
        \t\"a\": 1.50\r\n\
        }\r\n";

    for content in [
        None,
        Some(""),
        Some(r#"{"z":1e3,"big":123456789012345678901234567890,"a":"\u00e9 日本"}"#),
        Some(crlf_with_bom),
        Some(r#"{"projects": {"/x": {"mcpServers": {}}}, "mcpServers": {}}"#),
    ] {
        let (env, _) = create_environment("claude", content);
        let original_content = content.unwrap_or_default();
        let updated_content = install_server(&env, "claude");

        assert!(
            is_single_insertion(original_content, &updated_content),
            "{updated_content}"
        );
        if original_content.contains('\r') {
            assert!(!updated_content.replace("\r\n", "").contains('\n'));
        }

        let config: Value =
            serde_json::from_str(updated_content.trim_start_matches('\u{feff}')).unwrap();
        let entry = &config["mcpServers"]["depute"];
        assert_eq!(entry["args"], json!(["mcp"]));
        assert_eq!(
            entry["env"],
            json!({"DEPUTE_HOME": env.state_directory, "DEPUTE_CONFIG": env.config_path})
        );
    }
}

#[test]
fn codex_install_adds_server_with_key_variable_names_but_no_values() {
    let commented_config = "\
# Comment.
model   = 'x' # why

[mcp_servers.docs]
command = 'd'

# 日本語
[a]
b = 1
";

    for content in [
        None,
        Some(commented_config),
        Some("\u{feff}model = 'x'\r\n\r\n[tui]\r\ntheme = 'dark'\r\n"),
    ] {
        let (env, _) = create_environment("codex", content);
        let original_content = content.unwrap_or_default();
        let updated_content = install_server(&env, "codex");

        assert!(
            is_single_insertion(original_content, &updated_content),
            "{updated_content}"
        );
        assert!(!updated_content.contains(API_KEY), "{updated_content}");
        assert_contains(
            &updated_content,
            &[
                "\"ACME_API_KEY\"",
                "\"OPENAI_API_KEY\"",
                "tool_timeout_sec = 3600",
                "_approval_mode = \"approve\"",
                env.state_directory.to_str().unwrap(),
                env.config_path.to_str().unwrap(),
            ],
        );
    }
}

#[test]
fn install_preserves_user_settings_in_existing_entry() {
    let claude_config = concat!(
        r#"{"mcpServers": {"depute": "#,
        r#"{"command": "obsolete", "args": ["mcp", "-p", "edit"], "env": {"CUSTOM": "1"}}}}"#,
    );
    let codex_table = "\
[mcp_servers.depute]
command = 'obsolete' # CUSTOM
args = ['mcp', '-p', 'edit']
";
    let codex_inline_table = "mcp_servers = { depute = \
        { command = 'obsolete', args = ['mcp', '-p', 'edit'], env_vars = ['CUSTOM'] } }\n";

    for (parent, original_content) in [
        ("claude", claude_config),
        ("codex", codex_table),
        ("codex", codex_inline_table),
    ] {
        let (env, _) = create_environment(parent, Some(original_content));
        let updated_content = install_server(&env, parent);

        assert_contains(&updated_content, &["edit", "CUSTOM"]);
        assert!(!updated_content.contains("obsolete"), "{updated_content}");
    }
}

#[test]
fn install_rejects_malformed_file_without_modifying_it() {
    for (parent, original_content, expected_cause) in [
        ("claude", "{\"a\": 1,\n}", "line 2"),
        ("claude", "[]", "not a JSON object"),
        ("claude", "{\"mcpServers\": 3}", "mcpServers"),
        ("codex", "a = 1\ntoken = 'the-secret\n", "line 2"),
        ("codex", "mcp_servers = 3\n", "mcp_servers is not a table"),
    ] {
        let (env, path) = create_environment(parent, Some(original_content));

        let output = env.run_depute(&["mcp", "install", parent]).expect_code(2);

        assert_contains(&output.stderr, &[path.to_str().unwrap(), expected_cause]);
        assert!(!output.stderr.contains("the-secret"));
        assert_eq!(fs::read_to_string(path).unwrap(), original_content);
    }
}

#[test]
fn install_preserves_symlink_and_file_mode() {
    let (env, link_path) = create_environment("claude", None);
    let target_path = env.root.path().join("dotfile.json");
    fs::write(&target_path, "{}").unwrap();
    set_file_mode(&target_path, 0o640);
    symlink(&target_path, &link_path).unwrap();

    let updated_content = install_server(&env, "claude");

    assert_eq!(updated_content, fs::read_to_string(&target_path).unwrap());
    assert!(link_path.is_symlink());
    assert_eq!(get_file_mode(&target_path), 0o640);
}
