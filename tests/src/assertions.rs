//! Assertions on runs and text, and accessors for the optional fields that they compare.

use depute::{Code, RunView, Status};

/// Asserts the status and error code of `run`, and prints the whole run on a mismatch.
#[track_caller]
pub fn assert_outcome(run: &RunView, status: Status, code: Option<Code>) {
    assert_eq!(
        (run.status, get_error_code(run)),
        (status, code),
        "{run:#?}"
    );
}

/// Asserts that `run` has the status `completed` and no error.
#[track_caller]
pub fn assert_completed(run: &RunView) {
    assert_outcome(run, Status::Completed, None);
}

/// Asserts that `run` has the status `failed` and the error code `code`.
#[track_caller]
pub fn assert_failed(run: &RunView, code: Code) {
    assert_outcome(run, Status::Failed, Some(code));
}

/// Asserts that `text` contains `substring`.
#[track_caller]
pub fn assert_contains(text: &str, substring: &str) {
    assert!(
        text.contains(substring),
        "expected {substring:?} in: {text}"
    );
}

/// Asserts that `text` does not contain `substring`.
#[track_caller]
pub fn assert_not_contains(text: &str, substring: &str) {
    assert!(
        !text.contains(substring),
        "unexpected {substring:?} in: {text}"
    );
}

/// Returns the error code of `run`, if it has an error.
pub fn get_error_code(run: &RunView) -> Option<Code> {
    run.error.as_ref().map(|error| error.code)
}

/// Returns the error message of `run`. Panics if the run has no error.
#[track_caller]
pub fn get_error_message(run: &RunView) -> &str {
    match &run.error {
        Some(error) => &error.message,
        None => panic!("expected a run with an error, got {run:#?}"),
    }
}

/// Returns the model that the provider reported for `run`, if it reported one.
pub fn get_effective_model(run: &RunView) -> Option<&str> {
    let route = run.provenance.effective.as_ref()?;
    Some(&route.model)
}
