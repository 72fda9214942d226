//! `examples/feature.yaml` on a package from PyPI, with real uv, git, pytest and ruff.

use std::path::PathBuf;
use std::process::Command;

use depute::adapters::provider::Wire;
use depute::adapters::scripted::{Call, Received, Reply};
use serde_json::json;

use crate::fixtures::run_shell;
use crate::harness::{TestEnvironment, assert_contains, expect_array};

const WORKFLOW_PATH: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../examples/feature.yaml");

/// Commits the package, and then makes edits that the workflow cannot succeed without.
const REPOSITORY_SCRIPT: &str = r#"
    tar xzf "$DEPUTE_PROGRAMS"/packages/cachetools-*.tar.gz --strip-components 1; rm -r src/*.egg-info
    printf '__pycache__\n*.egg-info\n' > .gitignore
    mkdir tests/acceptance
    printf 'import cachetools\n\n\ndef test_version():\n    assert cachetools.__version__\n' \
        > tests/acceptance/test_version.py
    git init -q; git add .; git -c user.name=t -c user.email=t@t commit -qm package
    printf '\n[dependency-groups]\ndev = ["pytest", "ruff"]\n' >> pyproject.toml
    echo 'PERCENT = 100' > src/cachetools/units.py
    echo 'Staged edit.' >> README.rst; git add README.rst"#;

const GIT_STATE_SCRIPT: &str = "git ls-files --stage | cksum; git rev-parse HEAD; git stash list; cat pyproject.toml README.rst";

const USAGE_MODULE: &str = "from .units import PERCENT


def get_usage(cache):
    return PERCENT * cache.currsize / cache.maxsize
";

const USAGE_TEST: &str = "from cachetools import LRUCache
from cachetools.usage import get_usage


def test_usage():
    cache = LRUCache(4)
    cache[1] = 1
    assert get_usage(cache) == 25
";

const FILL_MODULE: &str = "def fill_cache(cache, keys):
    for key in keys:
        cache[key] = key
";

const FILL_TEST: &str = "from cachetools import LRUCache
from cachetools.fill import fill_cache


def test_fill():
    cache = LRUCache(2)
    fill_cache(cache, [1, 2, 3])
    assert set(cache) == {2, 3}
";

/// Passes only on the merged work of both parts.
const COMBINED_TEST: &str = "from cachetools import LRUCache
from cachetools.fill import fill_cache
from cachetools.usage import get_usage


def test_filled_cache_is_full():
    cache = LRUCache(2)
    fill_cache(cache, [1, 2, 3])
    assert get_usage(cache) == 100
";

fn write_files(files: &[(&str, &str)]) -> Reply {
    let build_call = |(path, content): &(&str, &str)| {
        Call::new("write_file", json!({"path": path, "content": content}))
    };
    Reply::calls(files.iter().map(build_call))
}

/// On `usage`, kimi first fails the check, and deepseek keeps a change to a protected file. On
/// `fill`, both complete, and only kimi's has a docstring.
fn build_candidate_reply(request: &Received, part: &str) -> Reply {
    let is_kimi = request.model == "kimi-k3";
    let usage_path = "src/cachetools/usage.py";

    match (part, request.tool_results().len()) {
        ("usage", 0) if is_kimi => write_files(&[
            (usage_path, &USAGE_MODULE.replace(" / ", " * ")),
            ("tests/test_usage.py", USAGE_TEST),
        ]),
        ("usage", 2) if request.contains("assert 400 == 25") => {
            write_files(&[(usage_path, USAGE_MODULE)])
        }
        ("usage", 0) => write_files(&[("conftest.py", "collect_ignore = []\n")]),
        ("fill", 0) => {
            let header = if is_kimi {
                "\"\"\"Fills caches.\"\"\"\n\n\n"
            } else {
                ""
            };
            write_files(&[
                ("src/cachetools/fill.py", &format!("{header}{FILL_MODULE}")),
                ("tests/test_fill.py", FILL_TEST),
            ])
        }
        _ => Reply::text("Implemented."),
    }
}

fn build_reply(request: &Received) -> Reply {
    let prompt = &request.user_texts()[0];
    let first_line = prompt.lines().next().unwrap();
    let results = request.tool_results();

    if let Some(part) = first_line.strip_prefix("Implement, with tests: ") {
        return build_candidate_reply(request, part);
    }
    match first_line {
        "Split this into independent parts: cache helpers" => {
            Reply::text(r#"{"parts": ["usage", "fill"]}"#)
        }
        "Fix what the last review found." if results.is_empty() && prompt.contains("UNTESTED") => {
            write_files(&[("tests/test_combined.py", COMBINED_TEST)])
        }
        "Fix what the last review found." => Reply::text("Nothing is left to fix."),
        "Review the change." => match results.first() {
            None => Reply::call("read_file", json!({"path": "tests/test_combined.py"})),
            Some(result) if result.contains("get_usage") => Reply::text(r#"{"ok": true}"#),
            Some(_) => Reply::text(r#"{"ok": false, "finding": "UNTESTED"}"#),
        },
        _ => build_judge_reply(prompt),
    }
}

/// Picks the candidate whose diff has the docstring.
fn build_judge_reply(prompt: &str) -> Reply {
    let mut candidates = prompt.split("<candidate number=\"").skip(1);
    let winner = candidates.find(|text| text.contains("Fills caches."));
    Reply::text(format!(r#"{{"winner": {}}}"#, &winner.unwrap()[..1]))
}

/// Sets the variables with which uv installs only the packages that `.ci/run` downloaded.
fn add_uv_variables(command: &mut Command) -> &mut Command {
    let programs = PathBuf::from(std::env::var_os("DEPUTE_PROGRAMS").unwrap());
    let search_path = std::env::var("PATH").unwrap();

    command
        .env(
            "PATH",
            format!("{search_path}:{}/python/bin", programs.display()),
        )
        .env("UV_FIND_LINKS", programs.join("packages"))
        .env("UV_OFFLINE", "1")
}

#[test]
#[ignore = "needs uv and the packages that .ci/run downloads"]
fn feature_example_builds_verifies_and_applies_change() {
    let env = TestEnvironment::new(build_reply);
    let mut config = "pass_env = ['UV_*']\n".to_owned();
    for (name, api_format) in [
        ("openai", Wire::Responses),
        ("anthropic", Wire::Messages),
        ("deepseek", Wire::Chat),
        ("kimi", Wire::Chat),
    ] {
        config += &env.provider.config(name, api_format);
        config += "api_key_env = 'ACME_API_KEY'\n";
    }
    std::fs::write(&env.config_path, config).unwrap();
    run_shell(&env, REPOSITORY_SCRIPT);
    let git_state = run_shell(&env, GIT_STATE_SCRIPT);

    let arguments = [
        "run",
        WORKFLOW_PATH,
        "-p",
        "edit",
        "-i",
        "goal=cache helpers",
        "--json",
    ];
    let output = add_uv_variables(&mut env.build_command(&arguments))
        .output()
        .unwrap();

    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    let session: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
    let find_run = |key: &str| {
        let mut runs = expect_array(&session["runs"]).iter();
        runs.find(|run| run["task_key"] == key).expect(key)
    };
    for key in ["build:0:0", "build:1:1", "polish:1:fix", "lint"] {
        assert_eq!(find_run(key)["evidence"], "check", "{key}");
    }
    assert_eq!(find_run("build:0:1")["status"], "skipped");

    let diff = env.run_depute(&["diff", "last"]).expect_code(0).stdout;
    assert_contains(&diff, &["+\"\"\"Fills caches.", "currsize / cache.maxsize"]);
    assert_eq!(
        env.run_json(0, &["apply", "last"])["files"],
        json!([
            "src/cachetools/fill.py",
            "src/cachetools/usage.py",
            "tests/test_combined.py",
            "tests/test_fill.py",
            "tests/test_usage.py",
        ])
    );
    assert_eq!(run_shell(&env, GIT_STATE_SCRIPT), git_state);

    let mut pytest = Command::new("uv");
    pytest
        .args(["run", "pytest", "-v"])
        .current_dir(&env.workspace)
        .env_clear()
        .env("HOME", env.root.path());
    let output = env
        .run_command(add_uv_variables(&mut pytest))
        .expect_code(0);
    assert_contains(
        &output.stdout,
        &["test_filled_cache_is_full PASSED", "test_lru.py"],
    );
}
