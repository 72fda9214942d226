//! A run's result as a template value. A field is converted only when a template reads it.

use std::sync::{Arc, OnceLock};

use minijinja::Value;
use minijinja::value::{Enumerator, Object, Serde};

use crate::domain::Outcome;

/// The attributes of `tasks.KEY` and `previous`.
pub(crate) const RESULT_ATTRIBUTES: &[&str] =
    &["status", "summary", "output", "branch", "files", "diff"];

#[derive(Debug)]
struct ResultObject {
    outcome: Arc<Outcome>,
    has_schema: bool,
    summary: OnceLock<Value>,
    output: OnceLock<Value>,
}

/// Builds the value of `tasks.KEY` or `previous` for an ended run. Unless its task has an output
/// schema, a run with no structured result has its text as `output`.
pub(crate) fn build_result_value(outcome: Arc<Outcome>, has_schema: bool) -> Value {
    Value::from_object(ResultObject {
        outcome,
        has_schema,
        summary: OnceLock::new(),
        output: OnceLock::new(),
    })
}

impl ResultObject {
    fn get_summary(&self) -> Value {
        let build_value = || Value::from(&*self.outcome.get_summary());
        self.summary.get_or_init(build_value).clone()
    }

    fn get_output(&self) -> Value {
        let build_value = || match self.outcome.get_output() {
            None if !self.has_schema => self.get_summary(),
            output => Value::from(Serde(&output)),
        };
        self.output.get_or_init(build_value).clone()
    }
}

impl Object for ResultObject {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        let work = self.outcome.work.as_deref();
        let value = match key.as_str()? {
            "status" => Value::from(self.outcome.status.to_string()),
            "summary" => self.get_summary(),
            "output" => self.get_output(),
            "branch" => Value::from(Serde(work.and_then(|work| work.branch.as_deref()))),
            "files" => Value::from(Serde(work.map_or_default(|work| &work.files[..]))),
            "diff" => Value::from(work.map_or("", |work| &work.diff)),
            _ => return None,
        };
        Some(value)
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        Enumerator::Str(RESULT_ATTRIBUTES)
    }
}
