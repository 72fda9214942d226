//! Tests of locating and parsing the configuration.

use std::path::Path;

use depute_actors::{Code, Permissions, Price, Result};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;

use super::{
    Config, ConfigSource, Environment, McpServerConfig, ProviderConfig, RuntimeConfig, Secrets,
    resolve_state_directory,
};

/// A configuration that sets every key.
const FULL_CONFIG: &str = r#"default_model = "acme/large"
permissions = "edit"
pass_env = ["JAVA_HOME"]

[providers.acme]
preset = "openai"
chat_url = "http://127.0.0.1:8080/v1"
responses_url = "http://127.0.0.1:8080/v2"
messages_url = "http://127.0.0.1:8080"
api_key_env = "ACME_API_KEY"
models = ["large", "small"]
reports_as = { large = ["large-prod"] }
prices = { large = { input = 3, output = 15.0, cached_input = 0.3 } }
headers = { X-Team = "team ${TEAM}" }
extra_body = { temperature = 0.2, seed = 1_000, stop = ["7"] }
hosted_search = true
max_concurrent = 4
interactive_only = false
context_window = 128000
max_output_tokens = 4096

[providers.openai]
api_key_command = "vault read ${KEY}"

[model_aliases]
sonnet = "acme/large"

[runtimes.codex]
command = "~/bin/codex"

[mcp_servers.docs]
type = "stdio"
command = "docs-server"
args = ["--port", 80, "${LEVEL:-quiet}"]
env = { TOKEN = "${TEAM}" }
"#;

fn parse_text(text: &str) -> Result<Config> {
    let source = ConfigSource {
        path: Some("c.toml".into()),
        text: text.to_owned(),
    };
    let environment = Environment::from_iter([("HOME", "/home/user"), ("TEAM", "s3cret")]);
    Config::parse(&source, environment)
}

fn build_secrets(name: &str, value: &str) -> Secrets {
    Secrets([(name.into(), value.into())].into())
}

#[test]
fn every_key_is_parsed() {
    let price = Price {
        input: 3.0,
        output: 15.0,
        cached_input: Some(0.3),
    };
    let extra_body = json!({"temperature": 0.2, "seed": 1000, "stop": ["7"]});
    let acme = ProviderConfig {
        preset: Some("openai".into()),
        chat_url: Some("http://127.0.0.1:8080/v1".into()),
        responses_url: Some("http://127.0.0.1:8080/v2".into()),
        messages_url: Some("http://127.0.0.1:8080".into()),
        api_key_env: Some("ACME_API_KEY".into()),
        api_key_command: None,
        models: Some(vec!["large".into(), "small".into()]),
        reports_as: [("large".into(), vec!["large-prod".into()])].into(),
        prices: [("large".into(), price)].into(),
        headers: build_secrets("X-Team", "team s3cret"),
        extra_body: serde_json::from_value(extra_body).unwrap(),
        hosted_search: Some(true),
        max_concurrent: Some(4),
        interactive_only: Some(false),
        context_window: Some(128_000),
        max_output_tokens: Some(4096),
    };
    let openai = ProviderConfig {
        api_key_command: Some("vault read ${KEY}".into()),
        ..ProviderConfig::default()
    };
    let codex = RuntimeConfig {
        command: Some("/home/user/bin/codex".into()),
    };
    let docs_server = McpServerConfig {
        command: Some("docs-server".into()),
        args: ["--port", "80", "quiet"].map(String::from).into(),
        env: build_secrets("TOKEN", "s3cret"),
        ..McpServerConfig::default()
    };

    let config = parse_text(FULL_CONFIG).unwrap();

    let expected = Config {
        default_model: Some("acme/large".into()),
        permissions: Permissions::Edit,
        pass_env: vec!["JAVA_HOME".into()],
        providers: [("acme".into(), acme), ("openai".into(), openai)].into(),
        model_aliases: [("sonnet".into(), "acme/large".into())].into(),
        runtimes: [("codex".into(), codex)].into(),
        mcp_servers: [("docs".into(), docs_server)].into(),
        path: config.path.clone(),
        environment: config.environment.clone(),
    };
    assert_eq!(config, expected);
    assert!(!format!("{config:?}").contains("s3cret"));
}

#[test]
fn equivalent_encodings_and_notations_parse_identically() {
    let expected = parse_text(FULL_CONFIG).unwrap();
    for text in [
        format!("\u{feff}{}", FULL_CONFIG.replace('\n', "\r\n")),
        FULL_CONFIG
            .replace("/v1\"", "/v1/\"")
            .replace("8080\"", "8080/v1/messages\""),
        FULL_CONFIG
            .replace("/v1\"", "/v1/chat/completions\"")
            .replace("8080\"", "8080/v1\""),
        FULL_CONFIG
            .replace(r#"["large-prod"]"#, "'large-prod'")
            .replace(r#"["large", "small"]"#, "'large, small'"),
        FULL_CONFIG
            .replace("= true", "= 'yes'")
            .replace("128000", "128_000")
            .replace("= 4\n", "= '4'\n"),
    ] {
        assert_eq!(parse_text(&text).unwrap(), expected, "{text}");
    }
}

#[test]
fn example_config_is_valid() {
    let config = parse_text(include_str!("../../../examples/config.toml")).unwrap();
    assert_eq!(config.providers.len(), 3);
}

#[test]
fn all_problems_are_reported_with_line_number_and_remedy() {
    let cases = [
        ("default_modle = 'a/b'", "Did you mean `default_model`?"),
        ("permissions = 'readonly'", "did you mean `read-only`?"),
        ("[providers.opnai]", "Or did you mean `openai`?"),
        ("max_concurrent = 0", "at least 1"),
        ("max_concurrent = 2", "defined twice"),
        ("pass_env = []", "Move it above the first [section]"),
        (
            "prices = { gpt-4.1 = { input = 1, output = 2 } }",
            "contains a dot",
        ),
        ("headers = { A = '${MISSING}' }", "MISSING is not set"),
        ("[providers.'a/b']", "use only letters"),
        ("chat_url = 'localhost:8080'", "starts with https://"),
        ("prices = { m = { input = 1 } }", "per million tokens"),
        ("[runtimes.claude]", "Did you mean `claude-code`?"),
        ("[mcp_servers.docs]", "either `command` or `url`"),
        ("type = 'sse'", "must be one of"),
    ];

    let error = parse_text(&cases.map(|(line, _)| line).join("\n")).unwrap_err();

    assert_eq!(error.code, Code::InvalidConfig);
    let problems: Vec<_> = error.message.lines().skip(1).collect();
    assert_eq!(problems.len(), cases.len(), "{error}");
    for (index, (_, expected_remedy)) in cases.into_iter().enumerate() {
        let problem = problems[index];
        let expected_prefix = format!("  c.toml:{}: ", index + 1);
        assert!(problem.starts_with(&expected_prefix), "{problem}");
        assert!(problem.contains(expected_remedy), "{problem}");
    }
}

#[test]
fn syntax_errors_identify_copy_paste_artifacts() {
    for (line, expected_cause) in [
        ("```toml", "code fence"),
        ("a =\u{a0}1", "no-break"),
        ("a = “b”", "curly quotes"),
    ] {
        let message = parse_text(&format!("# Comment\n{line}\n"))
            .unwrap_err()
            .message;

        assert!(message.starts_with("c.toml:2: "), "{message}");
        assert!(message.contains(expected_cause), "{message}");
    }
}

#[test]
fn inline_api_key_is_rejected_without_being_echoed() {
    let api_keys = [
        "sk-proj-Zq81abc",
        "gsk_Zq81abcdefghijklmnopqrstuv",
        "Zq81abcdefghijklmnopqrstuvwxyz01",
    ];
    let templates = [
        "api_key_env = 'KEY'",
        "api_key_env = KEY",
        "api_key = 'KEY'",
        "models = ['a' 'KEY']",
        "max_concurrent = 'KEY'",
        "preset = 'KEY'",
        "headers = { A = '${KEY}' }",
        "chat_url = 'https://user:KEY@acme.example'",
        "chat_url = 'https://acme.example?key=KEY'",
        "KEY",
    ];

    for api_key in api_keys {
        for template in templates {
            let text = format!("[providers.openai]\n{}", template.replace("KEY", api_key));

            let message = parse_text(&text).unwrap_err().message;

            assert!(message.contains("c.toml:2: "), "{message}");
            assert!(!message.contains("Zq81"), "{message}");
        }
    }
}

#[test]
fn config_path_precedence_is_flag_then_variable_then_default() {
    let home_directory = tempfile::tempdir().unwrap();
    // Each file contains its own relative path.
    let create_file = |relative_path: &str| {
        let path = home_directory.path().join(relative_path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, relative_path).unwrap();
        path
    };
    let read_config = |explicit_path: Option<&Path>, environment: &Environment| {
        ConfigSource::read_file(explicit_path, environment).map(|source| source.text)
    };

    let environment = Environment::default().with("HOME", home_directory.path().to_str().unwrap());
    assert_eq!(read_config(None, &environment).unwrap(), "");

    let default_path = ".config/depute/config.toml";
    create_file(default_path);
    let with_relative_base = environment.clone().with("XDG_CONFIG_HOME", ".");
    assert_eq!(
        read_config(None, &with_relative_base).unwrap(),
        default_path
    );

    let environment = environment.with("DEPUTE_CONFIG", create_file("variable").to_str().unwrap());
    assert_eq!(read_config(None, &environment).unwrap(), "variable");

    let flag_path = create_file("flag");
    assert_eq!(read_config(Some(&flag_path), &environment).unwrap(), "flag");

    let missing_path = home_directory.path().join("missing");
    let error = read_config(Some(&missing_path), &environment).unwrap_err();
    assert!(error.message.contains("missing: cannot be read"));
}

#[test]
fn state_directory_is_depute_home_or_xdg_default() {
    let environment = Environment::default();
    let error = resolve_state_directory(&environment).unwrap_err();
    assert!(error.message.contains("DEPUTE_HOME"));

    let environment = environment.with("HOME", "/home/user");
    assert_eq!(
        resolve_state_directory(&environment).unwrap(),
        Path::new("/home/user/.local/state/depute")
    );

    let environment = environment.with("DEPUTE_HOME", "/state");
    assert_eq!(
        resolve_state_directory(&environment).unwrap(),
        Path::new("/state")
    );
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    })]

    #[test]
    fn corrupt_file_parses_or_fails_with_a_printable_message(
        start in 0..FULL_CONFIG.len(),
        length in 0..30usize,
        replacement in r#"(.|[\[\]{}="'.$\n]){0,8}"#,
    ) {
        let mut text = FULL_CONFIG.to_owned();
        let end = (start + length).min(text.len());
        text.replace_range(start..end, &replacement);

        if let Err(error) = parse_text(&text) {
            let is_unprintable = |character: char| character.is_control() && character != '\n';
            prop_assert!(error.message.starts_with("c.toml"));
            prop_assert!(!error.message.contains(is_unprintable));
        }
    }
}

#[test]
fn toml_samples_in_the_manual_are_valid() {
    let docs_directory = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs");
    let manual: String = std::fs::read_dir(docs_directory)
        .unwrap()
        .filter_map(|entry| std::fs::read_to_string(entry.unwrap().path()).ok())
        .collect();
    let samples: Vec<_> = manual
        .split("```toml\n")
        .skip(1)
        .filter_map(|section| section.split("```").next())
        .filter(|sample| !sample.starts_with("[dependencies]"))
        .collect();
    assert!(
        samples
            .iter()
            .any(|sample| sample.contains("claude-account"))
    );

    for sample in samples {
        let environment = sample
            .split("${")
            .skip(1)
            .filter_map(|reference| reference.split(['}', ':']).next())
            .map(|name| (name, "value"))
            .collect();
        let source = ConfigSource {
            path: None,
            text: sample.into(),
        };

        let result = Config::parse(&source, environment);

        assert!(result.is_ok(), "{sample}\n{result:?}");
    }
}
