//! Tests of workflow files, and their shared fixture.

mod errors;
mod inputs;
mod parsing;
mod rendering;

use super::*;

const CHAIN_WORKFLOW: &str = "name: My launch!
inputs:
  topic: { default: tea }
defaults:
  model: acme/small
  limits: { max_turns: 5, idle_timeout: 90s }
budget: { max_requests: 50 }
tasks:
  copy:
    depends_on: [research]
    when: 'true'
    limits: { max_turns: 9 }
    prompt: |
      Write 🚀
      briefly.
  research:
    model: acme/large
    prompt: Research {{ inputs.topic }}.
";

fn parse_text(text: &str) -> Result<Workflow> {
    Workflow::parse("w.yaml", text, ".")
}

fn parse_tasks(text: &str) -> Result<Vec<Task>> {
    parse_text(text)?.tasks()
}

fn get_error_message(text: &str) -> String {
    parse_tasks(text).unwrap_err().message
}
