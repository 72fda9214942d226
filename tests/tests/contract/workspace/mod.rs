//! The files that a run produces: artifacts and git worktrees.

mod artifacts;
mod git_interruptions;
mod git_layouts;
mod random_edits;
mod worktrees;

use depute::{Isolation, Task};
use depute_tests::fixtures::tools::{ToolStep, build_step_task};

/// Creates a repository whose only commit adds a `.gitignore` that ignores `dist`.
const INIT_REPOSITORY_SCRIPT: &str = "git init -q; echo dist > .gitignore; git add .
    git -c user.name=t -c user.email=t@t commit -qm one";

fn build_isolated_task(steps: impl IntoIterator<Item = ToolStep>) -> Task {
    Task {
        isolation: Some(Isolation::Worktree),
        ..build_step_task(steps)
    }
}
