//! The traits that each API format implements.

use depute_actors::{ToolSpec, Usage};
use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderValue, InvalidHeaderValue};
use serde_json::{Map, Value, json};

use super::borrowed_json::BorrowedJson;
use super::conversation::{Conversation, HostedSearch};
use super::dialect::Dialect;
use super::error::RequestError;
use super::sink::{ResponseSink, ResponseState};
use super::usage::UsageCounters;

/// The provider settings that affect a request body.
pub(crate) struct EncodeOptions<'a> {
    /// The model to request.
    pub model: &'a str,
    /// The provider's dialect.
    pub dialect: &'a Dialect,
    /// The configured output token limit.
    pub max_output_tokens: Option<u64>,
    /// If false, the conversation's hosted searches are omitted.
    pub has_hosted_search: bool,
    /// Fields to merge into the request parameters.
    pub extra_body: &'a Map<String, Value>,
}

/// Everything that is specific to one API format. The defaults follow OpenAI's conventions.
pub(crate) trait Codec: Sync {
    /// Encodes the system prompt and messages of `conversation` as the initial fields of a body.
    fn encode_conversation<'a>(
        &self,
        conversation: &'a Conversation,
        dialect: &Dialect,
    ) -> BorrowedJson<'a>;

    /// Encodes the request parameters that `extra_body` may override, such as the output limit.
    fn encode_parameters(
        &self,
        conversation: &Conversation,
        options: &EncodeOptions,
    ) -> Map<String, Value>;

    /// Encodes a function as an entry of `tools`.
    fn encode_tool<'a>(&self, spec: &'a ToolSpec) -> BorrowedJson<'a>;

    /// Encodes a hosted search as an entry of `tools`, or returns `None` if it is unsupported.
    fn encode_search_tool(&self, search: HostedSearch, dialect: &Dialect) -> Option<Value>;

    /// Creates the parser for one response.
    fn create_parser(&self) -> Box<dyn ResponseParser>;

    /// Returns the id field of each function call in the `items` of a raw turn, in call order.
    fn find_call_ids<'a>(&self, items: &'a mut [Value]) -> Vec<&'a mut Value>;

    /// True if `data: [DONE]` marks the end of a stream.
    fn ends_with_done_marker(&self) -> bool {
        false
    }

    /// Converts the reported `counters` to a `Usage` whose input count includes cached tokens.
    fn compute_usage(&self, counters: &UsageCounters) -> Usage {
        counters.to_usage(0)
    }

    /// Adds the authentication headers for `api_key`, which is empty if the provider needs none.
    fn add_auth_headers(
        &self,
        headers: &mut HeaderMap,
        api_key: &str,
        _dialect: &Dialect,
    ) -> Result<(), InvalidHeaderValue> {
        if api_key.is_empty() {
            return Ok(());
        }
        add_bearer_token(headers, api_key)
    }

    /// Returns the path and query of the model listing, relative to the base URL.
    fn get_listing_path(&self) -> &'static str {
        "/models"
    }
}

/// Parses one response in one API format.
pub(crate) trait ResponseParser: Send {
    /// Parses the `data` of a server-sent event.
    fn parse_event(&mut self, data: &str, sink: &mut ResponseSink) -> Result<(), RequestError>;

    /// Parses a non-streaming response body.
    fn parse_document(
        &mut self,
        document: &str,
        sink: &mut ResponseSink,
    ) -> Result<(), RequestError>;

    /// Adds any pending calls to `state`, and returns the items of the raw turn.
    fn finish_turn(&mut self, state: &mut ResponseState) -> Result<Vec<Value>, RequestError>;
}

/// Sets `Authorization` to the bearer token `api_key`.
pub(super) fn add_bearer_token(
    headers: &mut HeaderMap,
    api_key: &str,
) -> Result<(), InvalidHeaderValue> {
    let value = build_sensitive_value(&format!("Bearer {api_key}"))?;
    headers.insert(AUTHORIZATION, value);
    Ok(())
}

/// Builds a header value that is hidden from `Debug` output.
pub(super) fn build_sensitive_value(text: &str) -> Result<HeaderValue, InvalidHeaderValue> {
    let mut value = HeaderValue::try_from(text)?;
    value.set_sensitive(true);
    Ok(value)
}

/// True if the prompt should be cached. Cache writes cost extra, so they are only requested if
/// the conversation has tools and another turn can follow.
pub(super) fn should_cache_prompt(conversation: &Conversation) -> bool {
    !conversation.tools.is_empty()
}

/// Builds the value of Anthropic's `cache_control` field.
pub(super) fn build_cache_control() -> Value {
    json!({"type": "ephemeral"})
}

/// Builds OpenRouter's web search tool, which is the same in Chat and Responses.
pub(super) fn build_openrouter_search_tool() -> Value {
    json!({"type": "openrouter:web_search"})
}
