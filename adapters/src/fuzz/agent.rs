//! Invariants of the agent file parser for arbitrary text.

use std::collections::BTreeMap;
use std::path::Path;

use depute_actors::{AgentTemplate, Code};

use super::redaction::check_message;
use crate::agents::file::{SkippedFile, parse_agent_file};
use crate::agents::front_matter::split_front_matter;
use crate::agents::tool_names::{parse_allowed_tools, parse_disallowed_tools};
use crate::document::ErrorReport;

fn parse_template(text: &str) -> Result<AgentTemplate, SkippedFile> {
    parse_agent_file(Path::new("a.md"), text, &BTreeMap::new()).map(|agent| agent.template)
}

pub(super) fn check_agent_file(text: &str) {
    let template = match parse_template(text) {
        Ok(template) => template,
        Err(skipped) => return check_message(&skipped.reason, "a.md"),
    };

    let mut extended_template =
        parse_template(&format!("{text}\n---\ntools: Bash\n---\n")).unwrap();
    extended_template.system = template.system.clone();
    assert_eq!(
        extended_template, template,
        "the body must not change any setting"
    );

    // The parser is more lenient than YAML, but must keep each tool restriction that YAML parses.
    let mut report = ErrorReport::new("", Code::InvalidSubagentSpec);
    let (front_matter, _) = split_front_matter(text).unwrap();
    let Ok(root) = report.parse_yaml(&front_matter) else {
        return;
    };
    let is_disallowed = |tool: &String| {
        template
            .disallowed_tools
            .iter()
            .any(|entry| entry == tool || entry == "*")
    };

    for field in root
        .value
        .as_entries()
        .iter()
        .filter(|field| !field.value.is_null())
    {
        let Some(values) = report.read_strings(field) else {
            return;
        };
        if !report.is_empty() {
            return;
        }
        match &*field.key {
            "tools" => assert!(
                template.tools.is_some() || parse_allowed_tools(&values, &mut Vec::new()).is_none()
            ),
            "disallowedTools" => assert!(parse_disallowed_tools(&values).iter().all(is_disallowed)),
            _ => {}
        }
    }
}
