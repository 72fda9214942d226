//! Translates between Responses API requests and a provider that supports only plain functions.

use std::collections::HashSet;

use depute_actors::{Access, Route, ToolResult, ToolSpec};
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::content::{extract_text, get_field};
use super::items::{
    build_message_item, flatten_tool_name, has_text, is_result_item, parse_call_item,
};
use super::request::Upstream;
use crate::codec::{
    Conversation, FunctionCall, Message, RawTurn, Turn, as_array_or_empty, as_str_or_empty,
};

/// Prefix of the `encrypted_content` of a reasoning item that contains an [`EmbeddedTurn`].
const EMBEDDED_TURN_PREFIX: &str = "depute:";

/// A turn in the provider's API format. Codex saves the turn in a reasoning item, and resends the
/// item unmodified in later requests.
#[derive(Serialize, Deserialize)]
struct EmbeddedTurn {
    route: Route,
    call_ids: Vec<String>,
    #[serde(rename = "original")]
    raw_turn: RawTurn,
}

/// The tools that a request declares, by flattened name.
pub(super) struct DeclaredTools(IndexMap<String, DeclaredTool>);

struct DeclaredTool {
    namespace: String,
    definition: Value,
}

impl DeclaredTools {
    /// Collects the tools in the `tools` field of `body` and of its input items.
    pub fn from_request(body: &Map<String, Value>) -> Self {
        let input_tools = as_array_or_empty(get_field(body, "input"))
            .iter()
            .flat_map(|item| as_array_or_empty(&item["tools"]));

        let mut tools = IndexMap::new();
        for entry in as_array_or_empty(get_field(body, "tools"))
            .iter()
            .chain(input_tools)
        {
            let (namespace, definitions) = match entry["tools"].as_array() {
                Some(definitions) => (as_str_or_empty(&entry["name"]), definitions.as_slice()),
                None => ("", std::slice::from_ref(entry)),
            };
            for definition in definitions {
                if definition["type"] == "function" || definition["type"] == "custom" {
                    let name = flatten_tool_name(namespace, as_str_or_empty(&definition["name"]));
                    let tool = DeclaredTool {
                        namespace: namespace.to_owned(),
                        definition: definition.clone(),
                    };
                    tools.insert(name, tool);
                }
            }
        }
        Self(tools)
    }

    /// True if the request declares the tool that `call_item` names.
    pub fn is_declared(&self, call_item: &Value) -> bool {
        let name = flatten_tool_name(
            as_str_or_empty(&call_item["namespace"]),
            as_str_or_empty(&call_item["name"]),
        );
        self.0.contains_key(&name)
    }

    fn build_specs(&self) -> Vec<ToolSpec> {
        self.0
            .iter()
            .map(|(name, tool)| {
                let description = as_str_or_empty(&tool.definition["description"]);
                ToolSpec::new(
                    name,
                    description,
                    tool.build_parameter_schema(),
                    Access::Read,
                )
            })
            .collect()
    }
}

impl DeclaredTool {
    /// True if the tool takes free text instead of JSON arguments.
    fn is_custom(&self) -> bool {
        self.definition["type"] == "custom"
    }

    /// Returns the JSON Schema of the arguments. A custom tool gets one string parameter, `input`.
    fn build_parameter_schema(&self) -> Value {
        if !self.is_custom() {
            let parameters = self.definition.get("parameters").cloned();
            return parameters.unwrap_or_else(|| json!({"type": "object"}));
        }

        let mut description = "The tool's whole input, as plain text.".to_owned();
        if let Some(grammar) = self.definition["format"]["definition"].as_str() {
            description += " Its grammar:\n";
            description += grammar;
        }
        json!({
            "type": "object",
            "properties": {"input": {"type": "string", "description": description}},
            "required": ["input"],
        })
    }
}

/// True if `item` contains an [`EmbeddedTurn`].
pub(super) fn is_embedded_turn(item: &Value) -> bool {
    as_str_or_empty(&item["encrypted_content"]).starts_with(EMBEDDED_TURN_PREFIX)
}

/// Converts the request `body` to a conversation that can be encoded in any API format.
pub(super) fn build_conversation(
    body: &Map<String, Value>,
    tools: &DeclaredTools,
    upstream: &Upstream,
) -> Conversation {
    let input = as_array_or_empty(get_field(body, "input"));
    let call_ids: HashSet<_> = input
        .iter()
        .filter(|item| !is_result_item(item))
        .map(|item| as_str_or_empty(&item["call_id"]))
        .collect();

    let mut system_parts = Vec::new();
    if let Some(instructions) = get_field(body, "instructions").as_str() {
        system_parts.push(instructions.to_owned());
    }

    let mut messages = Vec::new();
    for item in input {
        let role = as_str_or_empty(&item["role"]);
        let text = extract_text(&item["content"]);

        if let Some(data) =
            as_str_or_empty(&item["encrypted_content"]).strip_prefix(EMBEDDED_TURN_PREFIX)
        {
            let raw_turn = parse_embedded_turn(data, upstream.route, &call_ids);
            messages.push(Message::Assistant(Turn {
                raw: raw_turn,
                ..Turn::default()
            }));
        } else if is_result_item(item) {
            messages.push(Message::Result {
                id: as_str_or_empty(&item["call_id"]).to_owned(),
                result: ToolResult::ok(extract_text(&item["output"])),
            });
        } else if let Some(call) = parse_call_item(item) {
            update_last_turn(&mut messages, |turn| turn.calls.push(call));
        } else if text.is_empty() || role.is_empty() {
            continue;
        } else if role == "assistant" {
            update_last_turn(&mut messages, |turn| turn.text += &text);
        } else if role != "user" && messages.is_empty() {
            system_parts.push(text);
        } else {
            messages.push(Message::User(text));
        }
    }

    Conversation {
        system: system_parts.join("\n\n"),
        messages,
        tools: tools.build_specs().into_iter().map(Into::into).collect(),
        searches: upstream.searches.clone(),
        cache_key: get_field(body, "prompt_cache_key")
            .as_str()
            .map(str::to_owned),
    }
}

/// Parses an [`EmbeddedTurn`]. Returns `None` if `route` differs or `call_ids` lacks one of the
/// turn's calls, because the reasoning is valid only for the same model and the same calls.
fn parse_embedded_turn(data: &str, route: &Route, call_ids: &HashSet<&str>) -> Option<RawTurn> {
    let turn: EmbeddedTurn = serde_json::from_str(data).ok()?;
    let has_all_calls = turn
        .call_ids
        .iter()
        .all(|id| call_ids.contains(id.as_str()));

    if turn.route == *route && has_all_calls {
        Some(turn.raw_turn)
    } else {
        None
    }
}

/// Applies `update_turn` to the trailing assistant turn of `messages`, which is added if absent.
fn update_last_turn(messages: &mut Vec<Message>, update_turn: impl FnOnce(&mut Turn)) {
    if let Some(Message::Assistant(turn)) = messages.last_mut() {
        update_turn(turn);
    } else {
        let mut turn = Turn::default();
        update_turn(&mut turn);
        messages.push(Message::Assistant(turn));
    }
}

/// Converts `turn` to output items: its [`EmbeddedTurn`], its text, and its calls.
pub(super) fn build_output_items(
    turn: &mut Turn,
    tools: &DeclaredTools,
    route: &Route,
) -> Vec<Value> {
    let mut items = Vec::new();

    if let Some(raw_turn) = turn.raw.take() {
        let embedded_turn = EmbeddedTurn {
            route: route.clone(),
            call_ids: turn.calls.iter().map(|call| call.id.clone()).collect(),
            raw_turn,
        };
        let content = format!("{EMBEDDED_TURN_PREFIX}{}", json!(embedded_turn));
        items.push(json!({"type": "reasoning", "summary": [], "encrypted_content": content}));
    }
    if has_text(turn) {
        items.push(build_message_item(&turn.text));
    }
    for call in &turn.calls {
        items.push(build_call_item(call, tools.0.get(&call.name)));
    }
    items
}

/// Converts `call` to an item with the namespace and name under which `tool` was declared.
fn build_call_item(call: &FunctionCall, tool: Option<&DeclaredTool>) -> Value {
    let mut item = if tool.is_some_and(DeclaredTool::is_custom) {
        let arguments = call.parse_arguments().unwrap_or_default();
        let input = arguments["input"].as_str().unwrap_or(&call.arguments);
        json!({"type": "custom_tool_call", "input": input})
    } else if call.arguments.trim().is_empty() {
        json!({"type": "function_call", "arguments": "{}"})
    } else {
        json!({"type": "function_call", "arguments": call.arguments})
    };

    let name = tool.map_or(call.name.as_str(), |tool| {
        as_str_or_empty(&tool.definition["name"])
    });
    item["call_id"] = call.id.as_str().into();
    item["name"] = name.into();
    if let Some(tool) = tool
        && !tool.namespace.is_empty()
    {
        item["namespace"] = tool.namespace.as_str().into();
    }
    item
}
