//! A tool decorator that redacts provider keys.

use std::sync::Arc;

use async_trait::async_trait;
use depute_actors::{Action, Tool, ToolCall, ToolSpec};

use crate::secrets::KeyRedactor;

/// Wraps `tool` so that keys are redacted in its output, errors and action details.
pub(super) fn wrap_with_redaction(tool: impl Tool, redactor: &KeyRedactor) -> Arc<dyn Tool> {
    Arc::new(RedactingTool {
        inner: tool,
        redactor: redactor.clone(),
    })
}

struct RedactingTool<T> {
    inner: T,
    redactor: KeyRedactor,
}

#[async_trait]
impl<T: Tool> Tool for RedactingTool<T> {
    fn spec(&self) -> ToolSpec {
        self.inner.spec()
    }

    fn enforces_timeout(&self) -> bool {
        self.inner.enforces_timeout()
    }

    async fn plan(&self, call: &ToolCall) -> Result<Action, String> {
        match self.inner.plan(call).await {
            Ok(action) => Ok(Action {
                detail: self.redactor.redact_keys(action.detail),
                ..action
            }),
            Err(message) => Err(self.redactor.redact_keys(message)),
        }
    }

    async fn call(&self, call: &ToolCall) -> Result<String, String> {
        match self.inner.call(call).await {
            Ok(output) => Ok(self.redactor.redact_keys(output)),
            Err(message) => Err(self.redactor.redact_keys(message)),
        }
    }
}
