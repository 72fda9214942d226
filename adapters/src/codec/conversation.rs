//! Conversations and model responses, independent of the API format.
use std::sync::Arc;

use depute_actors::{Ending, ToolResult, ToolSpec, Usage};
use indexmap::IndexMap;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::api_format::Wire;

/// The complete input of a model request.
#[derive(Clone, Debug, Default)]
pub struct Conversation {
    /// The system prompt, or an empty string for none.
    pub system: String,
    /// The message history, oldest first.
    pub messages: Vec<Message>,
    /// The functions that the model may call.
    pub tools: Vec<Arc<ToolSpec>>,
    /// The hosted searches to enable. Those that the provider does not support are omitted.
    pub searches: Vec<HostedSearch>,
    /// Identifies the conversation to providers that cache prompts by key.
    pub cache_key: Option<String>,
}

/// One entry of a conversation.
#[derive(Clone, Debug)]
pub enum Message {
    /// A user message.
    User(String),
    /// A turn of the model.
    Assistant(Turn),
    /// The result of a function call in the preceding turn.
    Result {
        /// The id of the call.
        id: String,
        /// The output of the tool.
        result: ToolResult,
    },
}

/// A search tool that runs on the provider's servers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HostedSearch {
    /// Web search.
    Web,
    /// Search of posts on X.
    X,
}

impl HostedSearch {
    /// The tool name, as used in tool lists.
    pub fn name(self) -> &'static str {
        match self {
            Self::Web => "web_search",
            Self::X => "x_search",
        }
    }
}

/// The output of a model in one turn, which is serialized into the journal.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Turn {
    /// The output text, without reasoning.
    pub text: String,
    /// The function calls for the client to run. Hosted and free-text calls are only in `raw`.
    pub calls: Vec<FunctionCall>,
    /// Why the turn ended.
    #[serde(rename = "stop")]
    pub stop_reason: StopReason,
    /// If set, this is encoded instead of `text` and `calls`. Clear `raw` before sending the turn
    /// to a different model.
    #[serde(rename = "original")]
    pub raw: Option<RawTurn>,
}

impl Turn {
    /// Returns the raw items if they are in `api_format`, and otherwise an empty slice. Items that
    /// an external program has corrupted while storing them are also ignored.
    pub(super) fn get_raw_items(&self, api_format: Wire) -> &[Value] {
        match &self.raw {
            Some(raw) if raw.api_format == api_format && raw.items.iter().all(Value::is_object) => {
                &raw.items
            }
            _ => &[],
        }
    }
}

/// A turn in the provider's API format, including its reasoning and signatures.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RawTurn {
    /// The API format of `items`.
    #[serde(rename = "wire")]
    pub api_format: Wire,
    /// The single message of Chat, the output items of Responses, or the content blocks of
    /// Messages.
    pub items: Vec<Value>,
}

/// A function call requested by a model.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct FunctionCall {
    /// The provider's call id, which may be empty or a duplicate. See [`Turn::make_ids_unique`].
    pub id: String,
    /// The function name.
    pub name: String,
    /// The arguments as the model generated them, which may be invalid JSON.
    pub arguments: String,
}

impl FunctionCall {
    /// Parses `arguments` as JSON. Blank arguments parse as `{}`.
    pub fn parse_arguments(&self) -> serde_json::Result<Value> {
        if self.arguments.trim().is_empty() {
            return Ok(Value::Object(Map::new()));
        }
        serde_json::from_str(&self.arguments)
    }

    /// Returns `arguments` as a JSON object, or an empty object if they are not one. Providers
    /// reject anything else in a conversation's history.
    pub(super) fn to_arguments_object(&self) -> Value {
        match self.parse_arguments() {
            Ok(arguments @ Value::Object(_)) => arguments,
            _ => Value::Object(Map::new()),
        }
    }

    /// Returns `arguments` unchanged if they are a valid JSON object, and otherwise `{}`.
    pub(super) fn get_sanitized_arguments(&self) -> &str {
        let is_object = self.arguments.trim_start().starts_with('{');
        if is_object && serde_json::from_str::<IgnoredAny>(&self.arguments).is_ok() {
            &self.arguments
        } else {
            "{}"
        }
    }
}

/// Why a turn ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StopReason {
    /// The model completed its text or its function calls.
    #[default]
    Finished,
    /// The output reached a token limit. The turn's calls must not run.
    #[serde(rename = "cut_off")]
    TokenLimit,
    /// The model or a content filter refused. The turn's calls must not run.
    Refused,
    /// The provider paused the turn, and continues when the next request includes the turn.
    Paused,
}

impl StopReason {
    /// Returns the `Ending` of an attempt whose last turn has this stop reason, or `None` if the
    /// turn must be continued.
    pub fn to_ending(self) -> Option<Ending> {
        match self {
            Self::Finished => Some(Ending::Finished),
            Self::TokenLimit => Some(Ending::CutOff),
            Self::Refused => Some(Ending::Refused),
            Self::Paused => None,
        }
    }
}

/// A decoded response to a model request.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ModelResponse {
    /// The output of the model.
    pub turn: Turn,
    /// The last model name that the provider reported.
    pub model: Option<String>,
    /// The reasoning text.
    pub reasoning: String,
    /// The finish reason as the provider sent it.
    pub finish_reason: Option<String>,
    /// The title of each cited URL, in citation order.
    pub citations: IndexMap<String, Option<String>>,
    /// Token counts and cost. The request count is 0.
    pub usage: Usage,
}
