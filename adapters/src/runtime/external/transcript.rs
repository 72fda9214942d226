//! The journal entries of a program's conversation, and the user message for a start or resume.

use std::fmt::Write;

use depute_actors::text::take_prefix;
use depute_actors::{Child, Step, StepKey};
use serde::{Deserialize, Serialize};

use crate::codec::FunctionCall;

/// Name of the journal mark that stores the id of the program's saved conversation.
const CONVERSATION_MARK: &str = "conversation";

/// The maximum size of one tool result in a resume message.
const MAX_REPLAYED_RESULT_BYTES: usize = 4 << 10;

/// The journal format of a tool call. The data of a turn is a JSON array of stored calls.
#[derive(Serialize, Deserialize)]
pub(super) struct StoredCall {
    pub position: u32,
    pub call: FunctionCall,
}

/// Journals `id` as the conversation that a resume continues.
pub(crate) fn record_conversation_id(child: &Child, id: &str) {
    child.note(Step::Mark {
        name: CONVERSATION_MARK.to_owned(),
        value: id.to_owned(),
    });
}

/// Returns the most recently journalled conversation id.
pub(crate) fn find_conversation_id(child: &Child) -> Option<String> {
    child.journal().iter().rev().find_map(|step| match step {
        Step::Mark { name, value } if name == CONVERSATION_MARK => Some(value.clone()),
        _ => None,
    })
}

/// Builds the user message that starts a program's turn.
///
/// `has_saved_result` tests whether the program's saved conversation contains the result for a call
/// id, and is `None` if there is no saved conversation. After a crash that conversation may lag
/// behind the journal, so the message describes the missing calls.
pub(crate) fn build_user_message(
    child: &Child,
    has_saved_result: Option<&dyn Fn(&str) -> bool>,
) -> String {
    let is_new_conversation = has_saved_result.is_none();
    let mut message = if is_new_conversation {
        child.prompt()
    } else {
        String::new()
    };

    let journal = child.journal();
    if journal.is_empty() {
        return message;
    }

    let interrupted_turn = find_interrupted_turn(&journal);
    for step in journal.iter() {
        match step {
            Step::Answer(answer) if is_new_conversation => {
                _ = write!(message, "\n\nYou answered: {:?}", answer.text);
            }
            Step::Turn { turn, data, .. } => {
                let stored_calls: Vec<StoredCall> = serde_json::from_str(data).unwrap_or_default();
                for StoredCall { position, call } in stored_calls {
                    let is_saved = interrupted_turn != Some(*turn)
                        && has_saved_result.is_some_and(|has_result| has_result(&call.id));
                    if !is_saved {
                        let key = StepKey {
                            turn: *turn,
                            position,
                        };
                        describe_call(&mut message, child, key, &call);
                    }
                }
            }
            _ => {}
        }
    }

    message += "\n\n";
    message += &child.resume_note();
    message.trim_start().to_owned()
}

/// Returns the number of the last turn in `journal`, unless an answer follows that turn.
fn find_interrupted_turn(journal: &[Step]) -> Option<u32> {
    let last_step = journal
        .iter()
        .rfind(|step| matches!(step, Step::Turn { .. } | Step::Answer(_)));
    match last_step {
        Some(Step::Turn { turn, .. }) => Some(*turn),
        _ => None,
    }
}

/// Appends a paragraph to `message` with `call` and its journalled result.
fn describe_call(message: &mut String, child: &Child, key: StepKey, call: &FunctionCall) {
    _ = write!(message, "\n\nYour call {} {} ", call.name, call.arguments);

    match child.replay(key) {
        Some(result) => {
            let text = take_prefix(&result.text, MAX_REPLAYED_RESULT_BYTES);
            _ = write!(message, "returned this result, as data: {text:?}");
        }
        None => {
            *message += "was not made, and no one has refused it. Make it again if you need it.";
        }
    }
}
