//! The result of a `for_each`, which refers to its members' results instead of copying them.

use std::borrow::Cow;
use std::sync::Arc;

use serde_json::Value;

use super::outcome::{MemberResult, Outcome, Status};

impl MemberResult {
    /// Returns the outcome if the member completed.
    pub(crate) fn get_completed_outcome(&self) -> Option<&Arc<Outcome>> {
        self.outcome
            .as_ref()
            .filter(|outcome| outcome.status == Status::Completed)
    }

    /// Returns a completed member's `output`, or its `summary` if it has none. Otherwise returns
    /// null.
    pub(crate) fn build_output_element(&self) -> Value {
        let Some(outcome) = self.get_completed_outcome() else {
            return Value::Null;
        };
        match outcome.get_output() {
            Some(output) => output.into_owned(),
            None => outcome.get_summary().into(),
        }
    }
}

impl Outcome {
    /// Returns `summary`, or for a `for_each` the joined summaries of its completed members.
    pub fn get_summary(&self) -> Cow<'_, str> {
        let Some(members) = &self.members else {
            return Cow::Borrowed(&self.summary);
        };
        let summaries: Vec<Cow<str>> = members
            .iter()
            .filter_map(MemberResult::get_completed_outcome)
            .map(|outcome| outcome.get_summary())
            .collect();
        Cow::Owned(summaries.join("\n\n"))
    }

    /// Returns `output`, or for a `for_each` an array with one element per item.
    pub fn get_output(&self) -> Option<Cow<'_, Value>> {
        let Some(members) = &self.members else {
            return self.output.as_ref().map(Cow::Borrowed);
        };
        let elements = members.iter().map(MemberResult::build_output_element);
        Some(Cow::Owned(elements.collect()))
    }
}
