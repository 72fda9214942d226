//! Provider-specific deviations from the standard API formats.

/// How a provider deviates from the standard API formats.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Dialect {
    /// The name of the output token limit in a Chat request.
    pub output_limit_field: &'static str,
    /// True if a Chat request may contain `stream_options`.
    pub accepts_stream_options: bool,
    /// The header that carries the API key in a Messages request.
    pub messages_auth: MessagesAuth,
    /// True if a request may contain `prompt_cache_key`.
    pub accepts_cache_key: bool,
    /// True if each Chat turn with tool calls must be resent with `reasoning_content`, even if the
    /// field is empty.
    pub requires_reasoning_content: bool,
    /// True if each Chat turn with tool calls must be resent with a thought signature.
    pub requires_thought_signature: bool,
    /// True if signed reasoning is valid only while all preceding messages are unchanged.
    pub reasoning_binds_history: bool,
    /// True if `insufficient_quota` means a rate limit instead of an exhausted balance.
    pub quota_is_rate_limit: bool,
    /// True if `usage` includes the cost of the request.
    pub reports_cost: bool,
    /// True if the reported model name may be the path of a model file.
    pub reports_file_paths: bool,
    /// True for OpenRouter, which has routing suffixes, its own search tool and opt-in prompt
    /// caching for Claude.
    pub is_openrouter: bool,
    /// True if the provider has the hosted `x_search` tool.
    pub supports_x_search: bool,
}

/// The header that carries the API key in a Messages request.
#[derive(Clone, Copy, Debug)]
pub(crate) enum MessagesAuth {
    /// `x-api-key`.
    ApiKey,
    /// `Authorization: Bearer`.
    Bearer,
    /// Both headers, for a server whose convention is unknown.
    Both,
}

impl Dialect {
    /// The API formats as OpenAI and Anthropic specify them, with no optional features.
    pub const STANDARD: Self = Self {
        output_limit_field: "max_tokens",
        accepts_stream_options: true,
        messages_auth: MessagesAuth::ApiKey,
        accepts_cache_key: false,
        requires_reasoning_content: false,
        requires_thought_signature: false,
        reasoning_binds_history: false,
        quota_is_rate_limit: false,
        reports_cost: false,
        reports_file_paths: false,
        is_openrouter: false,
        supports_x_search: false,
    };
}
