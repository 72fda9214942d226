//! A program's request after parsing, and its destination.

use axum::http::HeaderMap;
use depute_actors::{Route, ToolResult};
use serde_json::{Map, Value};

use super::writer::ReplyWriter;
use crate::codec::{HostedSearch, Wire};
use crate::provider::{ModelRequest, Provider};

/// The destination of a request.
pub(crate) struct Upstream<'a> {
    pub provider: &'a Provider,
    pub route: &'a Route,
    /// The hosted searches that the child may use.
    pub searches: Vec<HostedSearch>,
}

/// A program's request, ready to be sent to the provider.
pub(crate) struct ParsedRequest {
    pub upstream_request: ModelRequest,
    /// Every tool result in the request's history, with its call id.
    pub tool_results: Vec<(String, ToolResult)>,
    /// False if the request declares no client-side tool, and so may come from inside a tool call.
    pub declares_tools: bool,
    pub reply_writer: Box<dyn ReplyWriter>,
}

impl Upstream<'_> {
    /// Builds a request from the program's untranslated `body` and the configured `extra_body`.
    pub(super) fn build_passthrough_request(
        &self,
        api_format: Wire,
        mut body: Map<String, Value>,
    ) -> ModelRequest {
        self.provider.add_extra_body(&mut body);

        let body = serde_json::to_vec(&body).expect("JSON with string keys always serializes");
        ModelRequest {
            api_format,
            body: body.into(),
            headers: HeaderMap::new(),
        }
    }
}
