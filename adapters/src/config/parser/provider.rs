//! Parses `[providers.NAME]` tables.

use std::collections::BTreeMap;

use depute_actors::Price;
use depute_actors::text::find_closest_match;
use serde_json::{Map, Value};

use super::ConfigParser;
use crate::config::presets::list_preset_names;
use crate::config::programs::Program;
use crate::config::types::ProviderConfig;
use crate::document::{Entry, NodeKind, quote_name};

const PROVIDER_KEYS: &[&str] = &[
    "preset",
    "chat_url",
    "responses_url",
    "messages_url",
    "api_key_env",
    "api_key_command",
    "models",
    "reports_as",
    "prices",
    "headers",
    "extra_body",
    "hosted_search",
    "max_concurrent",
    "interactive_only",
    "context_window",
    "max_output_tokens",
];
const PRICE_KEYS: [&str; 3] = ["input", "output", "cached_input"];

impl ConfigParser {
    /// Parses one `[providers.NAME]` table.
    pub(super) fn parse_provider(&mut self, section: &Entry) -> ProviderConfig {
        self.validate_section_name(section);
        let fields = self.collect_section_fields(section, "a provider", PROVIDER_KEYS);

        let mut provider = ProviderConfig::default();
        for field in &fields {
            self.parse_provider_field(field, &mut provider);
        }

        if provider.api_key_env.is_some() && provider.api_key_command.is_some() {
            let name = quote_name(&section.key);
            let message =
                format!("{name} has both `api_key_env` and `api_key_command`. Remove one.");
            self.report.add_problem(section.line, message);
        }
        self.require_url_or_preset(section, &fields);
        provider
    }

    fn parse_provider_field(&mut self, field: &Entry, provider: &mut ProviderConfig) {
        match &*field.key {
            "preset" => {
                let preset_names: Vec<_> = list_preset_names().collect();
                provider.preset = self.report.read_enum(field, &field.value, &preset_names);
            }
            "chat_url" => provider.chat_url = self.parse_base_url(field, &["/chat/completions"]),
            "responses_url" => provider.responses_url = self.parse_base_url(field, &["/responses"]),
            "messages_url" => {
                provider.messages_url = self.parse_base_url(field, &["/v1/messages", "/v1"])
            }
            "api_key_env" => {
                let name = self.report.read_name(field);
                provider.api_key_env =
                    name.and_then(|name| self.validate_variable_name(field, name));
            }
            "api_key_command" => provider.api_key_command = self.report.read_name(field),
            "models" => provider.models = self.report.read_names(field),
            "reports_as" => {
                provider.reports_as =
                    self.parse_model_map(field, |parser, entry| parser.report.read_names(entry));
            }
            "prices" => provider.prices = self.parse_model_map(field, Self::parse_price),
            "headers" => provider.headers = self.parse_headers(field),
            "extra_body" => provider.extra_body = self.parse_json_object(field),
            "hosted_search" => provider.hosted_search = self.report.read_boolean(field),
            "max_concurrent" => {
                provider.max_concurrent = self.report.read_integer::<u16>(field, 1).map(usize::from)
            }
            "interactive_only" => provider.interactive_only = self.report.read_boolean(field),
            "context_window" => provider.context_window = self.report.read_integer(field, 1),
            "max_output_tokens" => provider.max_output_tokens = self.report.read_integer(field, 1),
            key => unreachable!("`{key}` is not in PROVIDER_KEYS"),
        }
    }

    /// Reports a custom provider that has neither a URL nor a `preset` among its `fields`.
    fn require_url_or_preset(&mut self, section: &Entry, fields: &[&Entry]) {
        let name = &*section.key;
        let has_url_or_preset = fields
            .iter()
            .any(|field| field.key.ends_with("_url") || &*field.key == "preset");
        let is_account = Program::ALL.iter().any(|program| program.account == name);
        let is_built_in = list_preset_names().any(|preset_name| preset_name == name);
        if has_url_or_preset || is_account || is_built_in {
            return;
        }

        let suggestion = find_closest_match(name, list_preset_names())
            .map_or_default(|preset_name| format!(" Or did you mean `{preset_name}`?"));
        let message = format!(
            "{} is not a built-in provider and has no URL. \
             Set `chat_url`, `responses_url` or `messages_url`.{suggestion}",
            quote_name(name)
        );
        self.report.add_problem(section.line, message);
    }

    /// Parses a base URL, and strips the first of `request_paths` that is a suffix of the URL.
    fn parse_base_url(&mut self, entry: &Entry, request_paths: &[&str]) -> Option<String> {
        let url = self.parse_url(entry)?;

        // Base URLs are stored with each session, so they must not be able to hold a secret.
        let has_credentials = !url.username().is_empty() || url.password().is_some();
        if has_credentials || url.query().is_some() || url.fragment().is_some() {
            let requirement =
                "a URL without credentials, `?` or `#`; use `api_key_env` or `headers`";
            return self.report.add_type_error(entry, requirement);
        }

        let url = url.as_str().trim_end_matches('/');
        let base_url = request_paths
            .iter()
            .find_map(|path| url.strip_suffix(path))
            .unwrap_or(url);
        Some(base_url.to_owned())
    }

    /// Parses a table whose keys are model names.
    fn parse_model_map<T>(
        &mut self,
        table: &Entry,
        parse_value: impl Fn(&mut Self, &Entry) -> Option<T>,
    ) -> BTreeMap<String, T> {
        self.parse_map(table, |parser, entry| {
            if is_split_model_name(entry) {
                let requirement = "quoted together with the rest of the name, which contains a dot";
                return parser.report.add_type_error(entry, requirement);
            }
            parse_value(parser, entry)
        })
    }

    fn parse_price(&mut self, entry: &Entry) -> Option<Price> {
        let fields = self.report.read_fields(entry, "a price", &PRICE_KEYS);
        // The outer `Option` is `None` for a missing key, and the inner one for an invalid value.
        let [input, output, cached_input] = PRICE_KEYS.map(|key| {
            let field = fields.iter().find(|field| *field.key == *key)?;
            Some(self.report.read_usd_amount(field))
        });

        let (Some(input), Some(output)) = (input, output) else {
            let requirement =
                "like { input = 3.0, output = 15.0 }, in US dollars per million tokens";
            return self.report.add_type_error(entry, requirement);
        };
        Some(Price {
            input: input?,
            output: output?,
            cached_input: cached_input.flatten(),
        })
    }

    fn parse_json_object(&mut self, table: &Entry) -> Map<String, Value> {
        self.report
            .read_map(table)
            .iter()
            .map(|entry| (entry.key.to_string(), entry.value.to_json()))
            .collect()
    }
}

/// True if `entry` appears to be an unquoted key such as `gpt-4.1`, which TOML splits at the dot.
fn is_split_model_name(entry: &Entry) -> bool {
    let NodeKind::Map(children) = &entry.value.kind else {
        return false;
    };
    children.iter().any(|child| {
        child
            .key
            .starts_with(|character: char| character.is_ascii_digit())
    })
}
