//! A tool call in a scripted reply.

use serde_json::Value;

/// A tool call in a [`Reply`](super::Reply). By default, its id is unique within the provider.
#[derive(Clone, Debug)]
pub struct Call {
    id: Option<String>,
    pub(super) namespace: Option<String>,
    pub(super) name: String,
    pub(super) arguments: String,
    pub(super) is_custom: bool,
}

impl Call {
    /// Creates a call of the function `name` with JSON `arguments`.
    pub fn new(name: impl Into<String>, arguments: Value) -> Self {
        Self::verbatim(name, arguments.to_string())
    }

    /// Creates a call whose `arguments` are sent unchanged, even if they are invalid JSON.
    pub fn verbatim(name: impl Into<String>, arguments: impl Into<String>) -> Self {
        Self {
            id: None,
            namespace: None,
            name: name.into(),
            arguments: arguments.into(),
            is_custom: false,
        }
    }

    /// Creates a call of a free-text tool. Only the Responses format supports such tools.
    pub fn custom(name: impl Into<String>, input: impl Into<String>) -> Self {
        Self {
            is_custom: true,
            ..Self::verbatim(name, input)
        }
    }

    /// Sets the call id.
    pub fn id(mut self, id: impl Into<String>) -> Self {
        self.id = Some(id.into());
        self
    }

    /// Sets the tool's namespace. Only the Responses format supports namespaces.
    pub fn namespace(mut self, namespace: impl Into<String>) -> Self {
        self.namespace = Some(namespace.into());
        self
    }

    /// Returns the explicit id, or else one derived from `request_number` and `call_index`.
    pub(super) fn resolve_id(&self, request_number: usize, call_index: usize) -> String {
        match &self.id {
            Some(id) => id.clone(),
            None => format!("call_{request_number}_{call_index}"),
        }
    }

    /// Splits the arguments into two fragments, to be streamed in separate events.
    pub(super) fn split_arguments(&self) -> [&str; 2] {
        let midpoint = self.arguments.floor_char_boundary(self.arguments.len() / 2);
        self.arguments.split_at(midpoint).into()
    }
}
