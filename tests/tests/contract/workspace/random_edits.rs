//! Random graphs of random file edits. The applied tree must equal the result of plain git commands.
//!
//! The environment variables `SEED` and `CASES` set the first seed and the number of seeds.

use std::path::Path;

use depute::adapters::scripted::Reply;
use depute::{Code, Id, Isolation, Permissions, Status, Task};
use depute_tests::fixtures::tools::{ToolFixture, run_shell_in};
use fastrand::Rng;
use serde_json::json;

/// Shell words. `dir` can be a file, a symlink or a directory.
const PATHS: [&str; 10] = [
    "./a",
    "./dir",
    "./dir/b",
    "./dir/sub/c",
    "'./sp ace'",
    "./-dash",
    "./:文",
    "'./q\"*\\'",
    "\"$(printf './new\\nline')\"",
    // macOS rejects a name that is not UTF-8.
    if cfg!(target_os = "linux") {
        "\"$(printf './\\377')\""
    } else {
        "./z"
    },
];

/// Shell functions for the edits. Each succeeds in any tree.
const EDIT_FUNCTIONS: &str = r#"
export LC_ALL=C
is_file() { [ -f "$1" ] && [ ! -L "$1" ]; }
prepare() { case $1 in ./dir/*) [ -d dir ] || rm -f dir;; esac; rm -rf "$1"; mkdir -p "${1%/*}"; }
write_text() { prepare "$1"; seq 20 | sed "s/^/$2 /" > "$1"; }
write_binary() { prepare "$1"; printf '\0\377\r\n%s' "$2" > "$1"; }
write_link() { prepare "$1"; ln -s "missing-$2" "$1"; }
edit_line() { if is_file "$1"; then sed "$3s/.*/$2/" "$1" > .new; cat .new > "$1"; rm .new; fi; }
make_executable() { if is_file "$1"; then chmod +x "$1"; fi; }
delete() { if [ -e "$1" ] || [ -L "$1" ]; then rm -rf "$1"; fi; }
rename() { if is_file "$1"; then mv "$1" .moved; prepare "$2"; mv .moved "$2"; fi; }
list_conflicts() { git diff -z --name-only --diff-filter=U; }
delete_listed() { xargs -0 sh -c 'for path; do rm -f "./$path"; done' sh; }
"#;

/// Shell functions for the reference. The fixed dates make equal merges the same commit.
const REFERENCE_FUNCTIONS: &str = r#"
export GIT_AUTHOR_NAME=t GIT_COMMITTER_NAME=t EMAIL=t@t
export GIT_AUTHOR_DATE='@1700000000 +0000' GIT_COMMITTER_DATE='@1700000000 +0000'
commit() { git add -A; git diff --cached --quiet || git commit -qm "$1"; }
merge() { git merge -q -m merge "$(git rev-parse "$1")" > /dev/null 2>&1; }
"#;

const READ_TREE_SCRIPT: &str =
    "export GIT_INDEX_FILE=$PWD/../index; rm -f ../index; git add -A; git write-tree";

/// One task: the indexes of its dependencies, and its edits.
#[derive(Debug)]
struct RandomTask {
    dependencies: Vec<usize>,
    script: String,
}

fn generate_edits(rng: &mut Rng, edit_count: usize) -> String {
    let mut script = String::from("true");
    for _ in 0..edit_count {
        let [path, other_path] = [(); 2].map(|()| PATHS[rng.usize(..PATHS.len())]);
        let text = rng.u32(..);

        script += "; ";
        script += &match rng.u8(..10) {
            0 => format!("write_text {path} {text}"),
            1 => format!("write_binary {path} {text}"),
            2 => format!("write_link {path} {text}"),
            3 => format!("make_executable {path}"),
            4 => format!("delete {path}"),
            5 | 6 => format!("rename {path} {other_path}"),
            _ => format!("edit_line {path} {text} {}", rng.u8(1..=20)),
        };
    }
    script
}

fn generate_tasks(rng: &mut Rng) -> Vec<RandomTask> {
    let generate_task = |rng: &mut Rng, index: usize| {
        let dependency_count = rng.usize(..=2);
        let mut dependencies = rng.choose_multiple(0..index, dependency_count);
        dependencies.sort_unstable();

        let edit_count = rng.usize(..=3);
        RandomTask {
            dependencies,
            script: generate_edits(rng, edit_count),
        }
    };
    (0..rng.usize(3..=6))
        .map(|index| generate_task(rng, index))
        .collect()
}

/// What plain git makes of a case.
struct Reference {
    /// `None` if the final tasks conflict with each other or with the user's edits.
    tree: Option<String>,
    resolved_conflict_count: usize,
}

/// Runs `tasks` in the copy of the user's tree at `directory`. A task deletes conflicted paths.
fn run_reference(directory: &Path, tasks: &[RandomTask], user_script: &str) -> Reference {
    let mut script =
        format!("{EDIT_FUNCTIONS}{REFERENCE_FUNCTIONS}commit user; git tag snapshot\n");

    for (index, task) in tasks.iter().enumerate() {
        let start = task.dependencies.first();
        let start = start.map_or("snapshot".to_owned(), |index| format!("t{index}"));
        script += &format!("git checkout -q {start}\n");

        if let Some(other) = task.dependencies.get(1) {
            script += &format!(
                "merge t{other} || {{ echo resolved; list_conflicts > ../conflicts; git add -A
                    git commit -qm merge; delete_listed < ../conflicts; }}\n"
            );
        }
        script += &format!("{}; commit t{index}; git tag t{index}\n", task.script);
    }

    script += "git checkout -q snapshot\n";
    for index in 0..tasks.len() {
        if !tasks.iter().any(|task| task.dependencies.contains(&index)) {
            script += &format!("merge t{index} || {{ echo conflict; exit; }}\n");
        }
    }
    script += &format!(
        "git tag work; git checkout -q snapshot; {user_script}; commit later
        merge work || {{ echo conflict; exit; }}; git rev-parse HEAD^{{tree}}"
    );

    let output = run_shell_in(directory, &script);
    let last_line = output.lines().last().unwrap();
    Reference {
        tree: (last_line != "conflict").then(|| format!("{last_line}\n")),
        resolved_conflict_count: output.matches("resolved").count(),
    }
}

/// Checks the case of `seed`, and returns its reference.
async fn check_case(seed: u64) -> Reference {
    let mut rng = Rng::with_seed(seed);
    let tasks = generate_tasks(&mut rng);
    let [earlier_edits, later_edits] = [2, 1].map(|count| generate_edits(&mut rng, count));
    let context = format!("seed {seed}: {earlier_edits}\n{tasks:#?}\n{later_edits}");

    let fixture = ToolFixture::with_script(|request| {
        let prompt = request.prompt();
        let edits = prompt.lines().next().unwrap();
        let command =
            format!("set -e{EDIT_FUNCTIONS}list_conflicts | delete_listed; {edits}; git add -A");
        match request.turn() {
            1 => Reply::call("shell", json!({"command": command})),
            _ => Reply::text(request.tool_results().concat()),
        }
    })
    .await;

    let files: String = (PATHS.iter().zip(0..))
        .map(|(path, index)| format!("write_text {path} file-{index}; "))
        .collect();
    fixture.run_shell(&format!(
        "{EDIT_FUNCTIONS}{REFERENCE_FUNCTIONS}git init -q; {files} commit files; {earlier_edits}
        cp -RP . ../reference"
    ));
    let reference = run_reference(&fixture.root.join("reference"), &tasks, &later_edits);

    let session = fixture.create_session(Permissions::Full).await;
    let specs = tasks.iter().enumerate().map(|(index, task)| Task {
        isolation: Some(Isolation::Worktree),
        ..Task::new(&task.script)
            .key("random", format!("t{index}"))
            .after(task.dependencies.iter().map(|index| format!("t{index}")))
    });
    for run in session.run(specs).await.unwrap() {
        assert_eq!(run.status, Status::Completed, "{context}\n{run:#?}");
    }

    fixture.run_shell(&format!("{EDIT_FUNCTIONS}{later_edits}"));
    let tree_before = fixture.run_shell(READ_TREE_SCRIPT);
    let index_before = fixture.run_shell("cksum .git/index");

    let result = fixture
        .handle
        .apply_work(Id::Session(session.id()), false)
        .await;

    let expected_code = reference.tree.is_none().then_some(Code::MergeConflict);
    let code = result.as_ref().err().map(|error| error.code);
    assert_eq!(code, expected_code, "{context}\n{result:?}");
    assert_eq!(
        &fixture.run_shell(READ_TREE_SCRIPT),
        reference.tree.as_ref().unwrap_or(&tree_before),
        "{context}"
    );
    assert_eq!(fixture.run_shell("cksum .git/index"), index_before);
    reference
}

#[tokio::test]
async fn applied_tree_equals_plain_git_reference() {
    let read_setting =
        |name, default| std::env::var(name).map_or(default, |value| value.parse().unwrap());
    let first_seed: u64 = read_setting("SEED", 1);

    let mut references = Vec::new();
    for seed in first_seed..first_seed + read_setting("CASES", 24) {
        references.push(check_case(seed).await);
    }

    let applied_count = references.iter().flat_map(|case| &case.tree).count();
    let resolved_count: usize = references
        .iter()
        .map(|case| case.resolved_conflict_count)
        .sum();
    println!("{applied_count} applied, {resolved_count} conflicts resolved by a task");
    assert!((1..references.len()).contains(&applied_count) && resolved_count > 0);
}
