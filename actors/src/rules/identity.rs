//! Compares the model name that a provider reports with the requested name.

use std::sync::LazyLock;

use regex::Regex;

use crate::text::compile_regex;

/// The rules for comparing one provider's model names. A prefix or substring never matches:
/// `gpt-4o-mini` is not `gpt-4o`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Identity {
    /// The provider reports the path of the file that it loaded, as llama.cpp does.
    pub file_paths: bool,
    /// The provider accepts routing suffixes such as `:free`, as OpenRouter does.
    pub routing_suffixes: bool,
    /// Other names that the requested model is known to report.
    pub aliases: Vec<String>,
}

impl Identity {
    /// True if `reported` names the same model as `requested`.
    pub fn accepts_model(&self, requested: &str, reported: &str) -> bool {
        requested == reported
            || std::iter::once(requested)
                .chain(self.aliases.iter().map(String::as_str))
                .any(|name| {
                    self.matches_normalized_name(
                        &name.trim().to_lowercase(),
                        &reported.trim().to_lowercase(),
                    )
                })
    }

    fn matches_normalized_name(&self, mut requested: &str, mut reported: &str) -> bool {
        static SNAPSHOT_SUFFIX: LazyLock<Regex> = LazyLock::new(|| {
            let month = "(0[1-9]|1[0-2])";
            let day = "(0[1-9]|[12][0-9]|3[01])";
            let dates =
                format!("20[0-9]{{2}}-{month}-{day}|(20[0-9]{{2}})?{month}{day}|[0-9]{{2}}{month}");
            compile_regex(&format!("^(-({dates}|00[0-9]))?$"))
        });

        if self.file_paths {
            requested = extract_file_stem(requested);
            reported = extract_file_stem(reported);
        }
        match (requested.split_once('/'), reported.split_once('/')) {
            (Some((_, name)), None) => requested = name,
            (None, Some((_, name))) => reported = name,
            _ => {}
        }
        if self.routing_suffixes && !reported.contains(':') {
            requested = strip_any_suffix(
                requested,
                &[":free", ":nitro", ":floor", ":online", ":exacto"],
            );
        }

        let requested = normalize_spelling(requested);
        let reported = normalize_spelling(reported);
        reported
            .strip_prefix(&requested)
            .is_some_and(|suffix| SNAPSHOT_SUFFIX.is_match(suffix))
    }
}

fn extract_file_stem(path: &str) -> &str {
    strip_any_suffix(path.rsplit(['/', '\\']).next().unwrap_or(path), &[".gguf"])
}

fn strip_any_suffix<'a>(name: &'a str, suffixes: &[&str]) -> &'a str {
    suffixes
        .iter()
        .find_map(|suffix| name.strip_suffix(suffix))
        .unwrap_or(name)
}

/// Removes a `latest` suffix, and converts a Claude model name to one canonical spelling.
fn normalize_spelling(name: &str) -> String {
    static VERSION_FIRST_NAME: LazyLock<Regex> =
        LazyLock::new(|| compile_regex("claude-([0-9](?:-[0-9])?)-([a-z]+)"));
    let name = strip_any_suffix(name, &["-latest", ":latest"]);
    if !name.contains("claude") {
        return name.to_owned();
    }

    let hyphenated_name = name.replace('.', "-");
    let reordered_name = VERSION_FIRST_NAME.replace(&hyphenated_name, "claude-$2-$1");
    reordered_name.trim_suffix("-0").to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn identity_accepts_only_equivalent_model_names() {
        let default_rules = Identity::default();
        let file_path_rules = Identity {
            file_paths: true,
            ..Identity::default()
        };
        let router_rules = Identity {
            routing_suffixes: true,
            ..Identity::default()
        };
        let alias_rules = Identity {
            aliases: vec!["m-prod".into()],
            ..Identity::default()
        };
        for (identity, requested, reported, expected) in [
            (&default_rules, "m", " M ", true),
            (&default_rules, "m", "m-2026-01-15", true),
            (&default_rules, "m-latest", "m-2603", true),
            (&default_rules, "vendor/m", "m", true),
            (
                &default_rules,
                "claude-haiku-4.5",
                "claude-4-5-haiku-20251001",
                true,
            ),
            (
                &default_rules,
                "claude-opus-4-0",
                "claude-opus-4-20250514",
                true,
            ),
            (&file_path_rules, "small", "/models/Small.gguf", true),
            (&router_rules, "a/m:nitro", "a/m", true),
            (&alias_rules, "m", "m-prod", true),
            (&default_rules, "m", "m-mini", false),
            (&default_rules, "m", "m-8192", false),
            (&default_rules, "m-2026-01-15", "m", false),
            (&default_rules, "a/m", "b/m", false),
            (&default_rules, "m:32b", "m:latest", false),
            (&default_rules, "small", "/models/small.gguf", false),
            (
                &default_rules,
                "claude-opus-4",
                "claude-opus-4-1-20250805",
                false,
            ),
        ] {
            assert_eq!(
                identity.accepts_model(requested, reported),
                expected,
                "{requested} as {reported}"
            );
        }
    }
}
