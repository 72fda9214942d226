//! The identifier of an API format.

use serde::{Deserialize, Serialize};

/// An HTTP API format that a provider implements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Wire {
    /// OpenAI's Chat Completions API.
    Chat,
    /// OpenAI's Responses API.
    Responses,
    /// Anthropic's Messages API.
    Messages,
}

impl Wire {
    /// All API formats.
    pub const ALL: [Self; 3] = [Self::Chat, Self::Responses, Self::Messages];

    /// The path of model requests, relative to a provider's base URL.
    pub fn path(self) -> &'static str {
        match self {
            Self::Chat => "/chat/completions",
            Self::Responses => "/responses",
            Self::Messages => "/v1/messages",
        }
    }

    /// The configuration key that holds the base URL.
    pub fn url_key(self) -> &'static str {
        match self {
            Self::Chat => "chat_url",
            Self::Responses => "responses_url",
            Self::Messages => "messages_url",
        }
    }
}
