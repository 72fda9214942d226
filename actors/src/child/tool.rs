//! The interface of a tool.

use std::sync::Arc;

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::Value;

use super::attempt::Child;
use crate::domain::{Access, Action};

/// Creates the additional tools of a parent model.
pub(crate) type ParentToolFactory = fn() -> Vec<Arc<dyn Tool>>;

/// A function that a child can call. depute handles its approval, locking, timeout and journalling.
///
/// ```
/// use depute_actors::{Access, Tool, ToolCall, ToolSpec, async_trait};
///
/// struct Uppercase;
///
/// #[async_trait]
/// impl Tool for Uppercase {
///     fn spec(&self) -> ToolSpec {
///         let parameters = serde_json::json!({
///             "type": "object",
///             "properties": {"text": {"type": "string"}},
///         });
///         ToolSpec::new("uppercase", "Converts text to upper case.", parameters, Access::Read)
///     }
///
///     async fn call(&self, call: &ToolCall) -> Result<String, String> {
///         let text = call.arguments["text"].as_str().ok_or("`text` must be a string")?;
///         Ok(text.to_uppercase())
///     }
/// }
/// # assert_eq!(Uppercase.spec().name, "uppercase");
/// ```
#[async_trait]
pub trait Tool: Send + Sync + 'static {
    /// Returns the description of the tool for the model.
    fn spec(&self) -> ToolSpec;

    /// Describes the effect of `call` without running it. An error becomes the call's result.
    ///
    /// For [`Access::Write`] it is called again after an approval, which is requested anew if the
    /// result differs.
    async fn plan(&self, call: &ToolCall) -> Result<Action, String> {
        let ToolSpec { name, access, .. } = self.spec();
        Ok(Action {
            detail: format!("{:#}", call.arguments),
            ..Action::new(name, access, call.arguments.to_string())
        })
    }

    /// Runs `call`. The model receives the text of either `Ok` or `Err`.
    ///
    /// The future is dropped on a cancellation or a timeout.
    async fn call(&self, call: &ToolCall) -> Result<String, String>;

    /// True if `call` itself stops at [`Child::tool_timeout`], in order to return its output so
    /// far. Its future is then dropped only 10 seconds later.
    fn enforces_timeout(&self) -> bool {
        false
    }
}

/// The description of a tool for the model and for the permission rules.
#[derive(Clone, Debug, PartialEq)]
pub struct ToolSpec {
    /// The name by which the model calls the tool.
    pub name: String,
    /// The description that the model reads.
    pub description: String,
    /// The JSON Schema of the arguments.
    pub parameters: Value,
    /// The kind of access that the tool needs.
    pub access: Access,
}

impl ToolSpec {
    /// Creates a spec from its fields.
    pub fn new(
        name: impl Into<String>,
        description: impl Into<String>,
        parameters: Value,
        access: Access,
    ) -> Self {
        Self {
            name: name.into(),
            description: description.into(),
            parameters,
            access,
        }
    }
}

/// One call of a tool.
pub struct ToolCall {
    /// The arguments that the model sent.
    pub arguments: Value,
    /// An idempotency key: unique to this call, and stable across a crash.
    pub key: String,
    /// The calling attempt, through which the tool reports sources and artifacts.
    pub child: Child,
}

impl ToolCall {
    /// Deserializes the arguments as `T`. The error is a message for the model.
    pub fn parse<'a, T: Deserialize<'a>>(&'a self) -> Result<T, String> {
        T::deserialize(&self.arguments).map_err(|error| format!("Invalid arguments: {error}."))
    }
}
