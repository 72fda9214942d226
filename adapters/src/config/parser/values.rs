//! Parses the value types that several sections share.

use std::sync::LazyLock;

use depute_actors::Route;
use depute_actors::text::compile_regex;
use regex::{Captures, Regex};
use reqwest::header::{HeaderName, HeaderValue};
use url::Url;

use super::ConfigParser;
use crate::config::types::Secrets;
use crate::document::Entry;

/// The maximum length of a `_`-separated segment of a variable name. A longer segment is probably
/// part of an API key.
const MAX_NAME_SEGMENT_LENGTH: usize = 19;

/// Matches `${NAME}` and `${NAME:-default}`.
static VARIABLE_REFERENCE: LazyLock<Regex> =
    LazyLock::new(|| compile_regex(r"\$\{([^}]*?)(?::-([^}]*))?\}"));

impl ConfigParser {
    /// Parses a `provider/model` route, and returns it in canonical form.
    pub(super) fn parse_route(&mut self, entry: &Entry) -> Option<String> {
        let Ok(route) = self.report.read_name(entry)?.parse::<Route>() else {
            let requirement = "a route of the form provider/model; see `depute routes`";
            return self.report.add_type_error(entry, requirement);
        };
        Some(route.to_string())
    }

    /// Parses a list of environment variable names, omitting the invalid ones.
    pub(super) fn parse_variable_names(&mut self, entry: &Entry) -> Vec<String> {
        let names = self.report.read_names(entry).unwrap_or_default();
        names
            .into_iter()
            .filter_map(|name| self.validate_variable_name(entry, name))
            .collect()
    }

    /// Returns `name` if it is a set variable or a plausible variable name. Users sometimes paste
    /// an API key instead, and a later "variable is not set" error would disclose the key.
    pub(super) fn validate_variable_name(&mut self, entry: &Entry, name: String) -> Option<String> {
        let is_plausible = name
            .strip_suffix('*')
            .unwrap_or(&name)
            .split('_')
            .all(|segment| {
                segment.len() <= MAX_NAME_SEGMENT_LENGTH
                    && segment.bytes().all(|byte| byte.is_ascii_alphanumeric())
            });
        if is_plausible || self.environment.get(&name).is_some() {
            return Some(name);
        }

        let requirement =
            "the name of a variable, such as ACME_API_KEY, without `$`, and never its value";
        self.report.add_type_error(entry, requirement)
    }

    /// Parses an HTTP or HTTPS URL, after expanding variables.
    pub(super) fn parse_url(&mut self, entry: &Entry) -> Option<Url> {
        match Url::parse(&self.parse_expanded_string(entry)?) {
            Ok(url) if matches!(url.scheme(), "http" | "https") => Some(url),
            _ => self
                .report
                .add_type_error(entry, "a URL that starts with https:// or http://"),
        }
    }

    /// Parses a table of HTTP headers, after expanding variables in the values.
    pub(super) fn parse_headers(&mut self, table: &Entry) -> Secrets {
        Secrets(self.parse_map(table, Self::parse_header_value))
    }

    fn parse_header_value(&mut self, entry: &Entry) -> Option<String> {
        let value = self.parse_expanded_string(entry)?;
        if HeaderName::try_from(&*entry.key).is_err() || HeaderValue::try_from(&value).is_err() {
            // The entry is not quoted, because either part of an invalid header may be a secret.
            let message =
                "Each entry of `headers` must have a name without spaces and a single-line value.";
            self.report.add_problem(entry.line, message);
            return None;
        }
        Some(value)
    }

    /// Parses the name or path of an executable, expanding variables and a leading `~/`.
    pub(super) fn parse_command(&mut self, entry: &Entry) -> Option<String> {
        let command = self.report.read_name(entry)?;
        let command = self.expand_variables(entry, &command);

        if let Some(relative_path) = command.strip_prefix("~/")
            && let Some(home_directory) = self.environment.get_home_directory()
        {
            return Some(home_directory.join(relative_path).display().to_string());
        }
        Some(command)
    }

    /// Parses a string and expands its variables.
    pub(super) fn parse_expanded_string(&mut self, entry: &Entry) -> Option<String> {
        let text = self.report.read_string(entry)?;
        Some(self.expand_variables(entry, &text))
    }

    /// Expands `${NAME}` and `${NAME:-default}` in `text`, which is the syntax of `.mcp.json`.
    pub(super) fn expand_variables(&mut self, entry: &Entry, text: &str) -> String {
        // This avoids compiling the regex for a file that has no variables.
        if !text.contains("${") {
            return text.to_owned();
        }

        let expanded = VARIABLE_REFERENCE.replace_all(text, |captures: &Captures| {
            let default = captures.get(2).map(|default| default.as_str());
            self.resolve_variable(entry, &captures[1], default)
                .unwrap_or_default()
        });
        expanded.into_owned()
    }

    fn resolve_variable(
        &mut self,
        entry: &Entry,
        name: &str,
        default: Option<&str>,
    ) -> Option<String> {
        let name = self.validate_variable_name(entry, name.to_owned())?;
        let Some(value) = self.environment.get(&name).or(default) else {
            let message = format!("{name} is not set. Set {name}, or write ${{{name}:-DEFAULT}}.");
            self.report.add_problem(entry.line, message);
            return None;
        };
        Some(value.to_owned())
    }
}
