//! Tests of agent file parsing and lookup.

use std::fs;

use depute_actors::Isolation;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::config::Environment;

const REVIEWER_FILE: &str = "---
name: reviewer
description: Reviews code.
tools: Read, Grep
disallowedTools: Bash
model: sonnet
maxTurns: 12
isolation: worktree
---
You review {{ code }}.

---

Be brief.
";

fn build_model_aliases() -> BTreeMap<String, String> {
    BTreeMap::from([("sonnet".into(), "acme/large".into())])
}

fn parse_text(text: &str) -> Result<AgentFile, SkippedFile> {
    file::parse_agent_file(Path::new("a.md"), text, &build_model_aliases())
}

fn parse_front_matter(front_matter: &str) -> AgentFile {
    parse_text(&format!("---\n{front_matter}\n---\nBody")).unwrap()
}

fn build_reviewer_template() -> AgentTemplate {
    AgentTemplate {
        permissions: None,
        name: "reviewer".into(),
        description: "Reviews code.".into(),
        system: "You review {{ code }}.\n\n---\n\nBe brief.".into(),
        model: Some(Ok("acme/large".into())),
        tools: Some(vec!["read_file".into(), "grep".into()]),
        disallowed_tools: vec!["shell".into()],
        max_turns: Some(12),
        isolation: Some(Isolation::Worktree),
    }
}

/// Writes `files` to a temporary directory, with the workspace at `work` and `HOME` at `home`.
fn create_agent_files(files: &[(&str, &str)]) -> (tempfile::TempDir, AgentFiles) {
    let root = tempfile::tempdir().unwrap();
    for (path, text) in files {
        let path = root.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    let environment =
        Environment::default().with("HOME", root.path().join("home").to_str().unwrap());
    (
        root,
        AgentFiles::new(&Config {
            environment,
            model_aliases: build_model_aliases(),
            ..Config::default()
        }),
    )
}

#[test]
fn formatting_variants_parse_to_same_template() {
    for text in [
        REVIEWER_FILE.to_owned(),
        format!("\u{feff}{}", REVIEWER_FILE.replace('\n', "\r\n")),
        format!("\n\n{REVIEWER_FILE}"),
        REVIEWER_FILE.replacen("---\n", "--- \n", 2),
        REVIEWER_FILE.replace("Read, Grep", "[Read, \"Grep\"]"),
        REVIEWER_FILE.replace("Read, Grep", "\n  - Read\n  - grep"),
        REVIEWER_FILE.replace("Read, Grep", "Read Grep # no writing"),
        REVIEWER_FILE
            .replace("tools: Read", "allowed-tools: Read")
            .replace("maxTurns: 12", "max_turns: '12'"),
        REVIEWER_FILE.replace("model: sonnet", "model: Sonnet\ncolor: blue"),
        REVIEWER_FILE.replace("disallowedTools: Bash", "disallowedTools:Bash"),
        REVIEWER_FILE
            .replace("\ntools:", "\n  tools:")
            .replace("disallowedTools: ", "disallowedTools："),
    ] {
        let (root, agents) = create_agent_files(&[("work/.claude/agents/a.md", &text)]);
        assert_eq!(
            agents.find(&root.path().join("work"), "reviewer").unwrap(),
            build_reviewer_template(),
            "{text}"
        );
    }
}

#[test]
fn invalid_yaml_description_is_preserved_with_other_keys() {
    for description in [
        "Use it when: code has changed",
        "Examples:\n\n<example>\nContext: A change.\n\
         user: \"Review it\"\nassistant: \"On it\"\n</example>",
        "Reviews code.\nuser: review this\nassistant: fine",
        "\"Strict\" reviewer",
        "*Always* use it",
        "审查代码: 只读",
    ] {
        let text = REVIEWER_FILE
            .replace("Reviews code.", description)
            .replace("Read, Grep", "\n- Read\n- Grep");
        assert_eq!(
            parse_text(&text).unwrap().template,
            AgentTemplate {
                description: description.into(),
                ..build_reviewer_template()
            }
        );
    }
}

#[test]
fn tool_list_grants_only_listed_tools() {
    for (tool_list, expected) in [
        ("*", None),
        ("", None),
        ("[]", Some("")),
        (
            "Read, Write, Edit, MultiEdit, LS",
            Some("read_file write_file edit_file glob"),
        ),
        (
            "Bash(*), WebFetch, WebSearch",
            Some("shell web_fetch web_search"),
        ),
        ("Read, Bash(git diff:*)", Some("read_file")),
        ("Bash (git diff), Bash:git", Some("")),
        ("Bash(echo a, Write, b), Grep", Some("grep")),
        ("[Bash(echo a, Write, b), Grep]", Some("grep")),
        ("Bash(echo $(a $(b)) Write", Some("")),
        (
            "mcp__docs, mcp__git__log, mcp__*__read",
            Some("mcp__docs__* mcp__git__log"),
        ),
        ("NotebookEdit, shout", Some("NotebookEdit shout")),
    ] {
        let tools = parse_front_matter(&format!("name: a\ntools: {tool_list}"))
            .template
            .tools;
        assert_eq!(
            tools.map(|tools| tools.join(" ")).as_deref(),
            expected,
            "{tool_list}"
        );
    }
    assert!(
        parse_front_matter("tools: Bash(git diff:*)").notes[0]
            .contains("`Bash(git diff:*)` is ignored")
    );
}

#[test]
fn restriction_in_advanced_yaml_syntax_is_applied() {
    for line in [
        "<<: { tools: Read }",
        "&anchor tools: Read",
        "? tools\n: Read",
        r#""tool\x73": Read"#,
    ] {
        assert_eq!(
            parse_front_matter(&format!("name: a\n{line}"))
                .template
                .tools,
            Some(vec!["read_file".into()]),
            "{line}"
        );
    }
}

#[test]
fn scoped_disallowed_entry_disallows_whole_tool() {
    let agent = parse_front_matter("disallowedTools: Bash(rm:*), mcp__*__delete");
    assert_eq!(agent.template.disallowed_tools, ["shell", "mcp__*"]);
}

#[test]
fn model_resolves_to_route_or_error_message() {
    assert_eq!(parse_front_matter("model: inherit").template.model, None);
    assert_eq!(
        parse_front_matter("model: acme/small").template.model,
        Some(Ok("acme/small".into()))
    );
    assert!(
        parse_front_matter("model: opus")
            .template
            .model
            .unwrap()
            .unwrap_err()
            .contains(r#""opus" = "PROVIDER/MODEL""#)
    );
}

#[test]
fn keys_that_start_programs_are_ignored_with_note() {
    let agent = parse_front_matter("hooks:\n  Stop: touch x\nmcpServers:\n  - a: { command: b }");
    assert_eq!(
        agent.notes,
        ["`hooks` is ignored.", "`mcpServers` is ignored."]
    );
}

#[test]
fn file_with_ambiguous_restriction_is_skipped() {
    for (text, reason) in [
        ("# Notes\n", "a.md:1: The file has no front matter"),
        ("---\nname: a\nBody", "is not terminated"),
        (
            "---\ntools: Read\ntools: Bash\n---",
            "a.md:3: `tools` is already defined on line 2",
        ),
        (
            "---\nname: a\ntool: Read\n---",
            "a.md:3: `tool` is not a key of an agent file. Did you mean `tools`?",
        ),
        (
            "---\ndescription: a: b\ndisalowedTools: Bash\n---",
            "Did you mean `disallowedTools`?",
        ),
        ("---\ntools:\n  write: false\n---", "`tools` must be a list"),
        (
            "\n---\nmaxTurns: many\n---",
            "a.md:3: `maxTurns` must be an integer",
        ),
    ] {
        let skipped = parse_text(text).unwrap_err();
        assert!(skipped.reason.contains(reason), "{}", skipped.reason);
    }
}

#[test]
fn workspace_file_shadows_home_file_even_if_invalid() {
    let (root, agents) = create_agent_files(&[
        (
            "work/.agents/agents/team/one.md",
            "---\nname: shared\n---\nOurs",
        ),
        ("work/.claude/agents/broken.md", "---\nmaxTurns: 0\n---\n"),
        ("work/.claude/agents/README.md", "About these"),
        (
            "home/.claude/agents/shared.md",
            "---\nname: shared\n---\nMine",
        ),
        (
            "home/.claude/agents/broken.md",
            "---\nname: broken\n---\nMine",
        ),
        (
            "home/.agents/agents/own.md",
            "---\ndescription: Mine\n---\nOwn",
        ),
    ]);
    let workspace = root.path().join("work");
    let find_system_prompt = |name| {
        agents
            .find(&workspace, name)
            .map(|agent| agent.system)
            .map_err(|error| error.message)
    };
    assert_eq!(
        [
            find_system_prompt("shared"),
            find_system_prompt("one"),
            find_system_prompt("own")
        ]
        .map(Result::unwrap),
        ["Ours", "Ours", "Own"]
    );
    assert!(
        find_system_prompt("broken")
            .unwrap_err()
            .contains("broken.md:2: `maxTurns`")
    );
    assert!(
        find_system_prompt("shraed")
            .unwrap_err()
            .contains("Did you mean `shared`?")
    );
    let listing = agents.list_agents(&workspace);
    assert_eq!((listing.agents.len(), listing.skipped.len()), (2, 4));
    assert_eq!(
        serde_json::from_value::<AgentListing>(serde_json::json!(listing)).unwrap(),
        listing
    );
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    })]

    #[test]
    fn description_never_changes_other_fields(
        description in r#"[a-z审:"'\[\]{}*&#|>\t -]{0,30}(\n[a-c"<: ]{0,12}){0,3}"#
    ) {
        let agent = parse_text(&REVIEWER_FILE.replace("Reviews code.", &description)).unwrap();
        let template = AgentTemplate { description: "Reviews code.".into(), ..agent.template };
        prop_assert_eq!(template, build_reviewer_template());
    }

    #[test]
    fn arbitrary_front_matter_loads_or_is_skipped_with_path(
        front_matter in r"((tools|name|model):|\PC|[\n():*,-]){0,40}"
    ) {
        if let Err(skipped) = parse_text(&format!("---\n{front_matter}\n---\n")) {
            prop_assert!(skipped.reason.starts_with("a.md"));
        }
    }
}

#[test]
fn permissions_and_misspelled_disallowed_tools_are_applied() {
    let template = parse_front_matter(
        "description: Reads.\npermissions: read-only\ndisallowedTools: Bsh, web_fech, Task",
    )
    .template;
    assert_eq!(
        template.permissions,
        Some(depute_actors::Permissions::ReadOnly)
    );
    assert_eq!(template.disallowed_tools, ["shell", "web_fetch", "Task"]);
}
