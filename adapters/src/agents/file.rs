//! Parses one agent file into a template.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use depute_actors::{AgentTemplate, Code, Error, Route};
use serde::{Deserialize, Serialize};

use super::front_matter::{
    find_similar_restriction_key, normalize_key, parse_fields, split_front_matter,
};
use super::tool_names::{parse_allowed_tools, parse_disallowed_tools};
use crate::document::{Entry, ErrorReport, quote_name, read_text_file};

const MAX_FILE_BYTES: u64 = 1 << 20;
const ERROR_CODE: Code = Code::InvalidSubagentSpec;

/// A valid agent file.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AgentFile {
    /// The file's path.
    pub path: String,
    /// The settings in the file.
    #[serde(flatten)]
    pub template: AgentTemplate,
    /// Descriptions of the parts of the file that are ignored.
    pub notes: Vec<String>,
}

/// An agent file that is invalid, or shadowed by another with the same name.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SkippedFile {
    /// The file's path.
    pub path: String,
    /// The agent's name, or the file stem if no name could be read.
    pub name: String,
    /// The error message, which starts with the path.
    pub reason: String,
}

impl SkippedFile {
    fn new(path: &Path, name: Option<String>, error: Error) -> Self {
        Self {
            path: path.display().to_string(),
            name: name.unwrap_or_else(|| get_file_stem(path)),
            reason: error.message,
        }
    }
}

pub(super) fn load_agent_file(
    path: &Path,
    model_aliases: &BTreeMap<String, String>,
) -> Result<AgentFile, SkippedFile> {
    let text = read_text_file(path, MAX_FILE_BYTES, ERROR_CODE)
        .map_err(|error| SkippedFile::new(path, None, error))?;
    parse_agent_file(path, &text, model_aliases)
}

pub(crate) fn parse_agent_file(
    path: &Path,
    text: &str,
    model_aliases: &BTreeMap<String, String>,
) -> Result<AgentFile, SkippedFile> {
    let mut report = ErrorReport::new(path.display().to_string(), ERROR_CODE);
    let (front_matter, body) = split_front_matter(text).map_err(|message| {
        report.add_problem(1, message);
        SkippedFile::new(path, None, report.to_error())
    })?;

    let fields = parse_fields(&front_matter);
    if fields.is_empty() {
        report.add_problem(
            1,
            "The front matter has no keys. Add `name: ...` and `description: ...`.",
        );
    }

    let mut template = AgentTemplate {
        name: get_file_stem(path),
        system: body.to_owned(),
        ..AgentTemplate::default()
    };
    let mut notes = Vec::new();
    let mut lines_by_key = HashMap::new();
    for field in fields.iter().filter(|field| !field.value.is_null()) {
        let mut key = normalize_key(&field.key);
        // Skill files use `allowed-tools`, and many agent files copy that key.
        if key == "allowedtools" {
            key = "tools".to_owned();
        }

        match key.as_str() {
            "name" => template.name = report.read_name(field).unwrap_or(template.name),
            "description" => template.description = read_lenient_string(field),
            "tools" => {
                template.tools = report
                    .read_strings(field)
                    .and_then(|values| parse_allowed_tools(&values, &mut notes))
            }
            "disallowedtools" => {
                template.disallowed_tools =
                    parse_disallowed_tools(&report.read_strings(field).unwrap_or_default())
            }
            "model" => template.model = resolve_route(field, model_aliases),
            "maxturns" => template.max_turns = report.read_integer(field, 1),
            "isolation" => {
                template.isolation = report.read_enum(field, &field.value, &["worktree", "none"])
            }
            "permissions" if field.value.as_str().is_some() => {
                template.permissions = report.read_permissions(field)
            }
            "hooks" | "permissions" | "permission" | "mcpservers" | "permissionmode" | "skills" => {
                notes.push(format!("{} is ignored.", quote_name(&field.key)));
                continue;
            }
            _ => {
                // Keys of other programs are ignored, but a misspelled restriction is an error.
                if let Some(similar_key) = find_similar_restriction_key(&key) {
                    report.add_unknown_key(field, "an agent file", &[similar_key]);
                }
                continue;
            }
        }

        if let Some(previous_line) = lines_by_key.insert(key, field.line) {
            let key = quote_name(&field.key);
            report.add_problem(
                field.line,
                format!("{key} is already defined on line {previous_line}. Remove the duplicate."),
            );
        }
    }

    if let Err(error) = report.to_result() {
        return Err(SkippedFile::new(path, Some(template.name), error));
    }
    Ok(AgentFile {
        path: path.display().to_string(),
        template,
        notes,
    })
}

pub(super) fn get_file_stem(path: &Path) -> String {
    path.file_stem()
        .unwrap_or_default()
        .to_string_lossy()
        .into_owned()
}

/// Reads any value as a string. YAML parses `[Draft] reviews code` or an indented example as a list
/// or a map, which must not invalidate the file.
fn read_lenient_string(field: &Entry) -> String {
    match field.value.as_str() {
        Some(text) => text.trim().to_owned(),
        None => field.value.to_json().to_string(),
    }
}

/// Resolves the `model` field to a route or an error message. `None` means that the route is
/// inherited.
fn resolve_route(
    field: &Entry,
    model_aliases: &BTreeMap<String, String>,
) -> Option<Result<String, String>> {
    let model = read_lenient_string(field);
    if model.is_empty() || model.eq_ignore_ascii_case("inherit") {
        return None;
    }

    if let Some(route) = model_aliases
        .get(&model)
        .or_else(|| model_aliases.get(&model.to_lowercase()))
    {
        return Some(Ok(route.clone()));
    }
    if let Ok(route) = model.parse::<Route>() {
        return Some(Ok(route.to_string()));
    }

    Some(Err(format!(
        "The agent file specifies the model {}, which has no route. Add {model:?} = \
         \"PROVIDER/MODEL\" under [model_aliases] in your configuration, or set the task's \
         `model`.",
        quote_name(&model)
    )))
}
