//! Assembles the answer of a Codex turn from its agent messages.

use serde_json::Value;

use crate::codec::as_str_or_empty;

/// The agent messages of one turn that belong to its answer.
#[derive(Default)]
pub(super) struct AnswerParts {
    /// The messages whose phase is `partial_answer` or `final_answer`.
    parts: Vec<String>,
    /// The last message, if it has no phase, or is commentary that no part precedes.
    last_message: Option<String>,
}

impl AnswerParts {
    /// Adds a completed `agentMessage` item.
    pub fn add_message(&mut self, item: &Value) {
        let text = as_str_or_empty(&item["text"]).to_owned();
        match as_str_or_empty(&item["phase"]) {
            "partial_answer" | "final_answer" => {
                self.parts.push(text);
                self.last_message = None;
            }
            "commentary" if !self.parts.is_empty() => {}
            _ => self.last_message = Some(text),
        }
    }

    pub fn into_text(mut self) -> String {
        self.parts.extend(self.last_message);
        self.parts.join("\n\n")
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn answer_has_every_part_and_no_earlier_commentary() {
        let [partial, last, commentary] =
            ["partial_answer", "final_answer", "commentary"].map(Some);
        let cases: [(&[Option<&str>], &str); 5] = [
            (&[None, None], "1"),
            (&[commentary, last], "1"),
            (&[partial, commentary, partial, last], "0\n\n2\n\n3"),
            (&[partial, None], "0\n\n1"),
            (&[partial, commentary], "0"),
        ];

        for (phases, expected_text) in cases {
            let mut answer = AnswerParts::default();
            for (index, phase) in phases.iter().enumerate() {
                answer.add_message(&json!({"phase": phase, "text": index.to_string()}));
            }
            assert_eq!(answer.into_text(), expected_text, "{phases:?}");
        }
    }
}
