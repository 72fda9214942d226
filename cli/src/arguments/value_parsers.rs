//! Parsers of flag values.

use std::path::PathBuf;

use serde::de::{DeserializeOwned, IntoDeserializer};

/// Parses `name` as a unit variant of `T`, so that flags and JSON use the same spelling.
pub fn parse_serde_variant<T: DeserializeOwned>(name: &str) -> Result<T, serde::de::value::Error> {
    T::deserialize(name.into_deserializer())
}

/// Rejects a misspelled tool name in `--allow`. Such a name would approve no tool, and the run
/// would fail only after consuming tokens.
pub fn parse_tool_name(text: &str) -> Result<String, String> {
    let name = text.trim();

    match depute_adapters::agents::suggest_tool_name(name) {
        Some(suggestion) => Err(format!(
            "unknown tool `{name}`; did you mean `{suggestion}`?"
        )),
        None => Ok(name.to_owned()),
    }
}

/// Resolves `text` against the current directory, which the daemon does not share.
pub fn parse_absolute_path(text: &str) -> std::io::Result<PathBuf> {
    std::path::absolute(text)
}

/// Parses a finite amount. `nan` and `inf` serialize as JSON `null`, which would disable the limit.
pub fn parse_usd(text: &str) -> Result<f64, &'static str> {
    match text.parse::<f64>() {
        Ok(usd) if usd.is_finite() => Ok(usd),
        _ => Err("expected a number of US dollars, such as 2.5"),
    }
}
