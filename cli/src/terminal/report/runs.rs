//! Queries on the runs of a session view.

use depute_actors::{ArtifactKind, Code, RunView, SessionView};

/// Iterates over the parent run of `view`, if there is one, and then its child runs.
pub fn iter_all_runs(view: &SessionView) -> impl Iterator<Item = &RunView> {
    view.parent.iter().chain(&view.runs)
}

/// True if `run` has an error with `code`.
pub fn has_error_code(run: &RunView, code: Code) -> bool {
    run.error.as_ref().is_some_and(|error| error.code == code)
}

/// Iterates over the branches that contain the work of `run`.
pub fn list_branches(run: &RunView) -> impl Iterator<Item = &str> {
    run.artifacts
        .iter()
        .filter(|artifact| artifact.kind == ArtifactKind::Branch && artifact.persisted)
        .map(|artifact| artifact.path.as_str())
}
