//! Typed readers for entries. Each adds a problem and returns `None` for a value of the wrong type.
//! Messages never include the value, which may be an API key.

use depute_actors::Permissions;
use depute_actors::text::find_closest_match;
use serde::de::DeserializeOwned;

use super::{Entry, ErrorReport, Node, NodeKind, quote_name};

impl ErrorReport {
    /// Adds the problem that `entry` must be `expected_type`, and returns `None`.
    pub fn add_type_error<T>(&mut self, entry: &Entry, expected_type: &str) -> Option<T> {
        self.add_problem(
            entry.line,
            format!("{} must be {expected_type}.", quote_name(&entry.key)),
        );
        None
    }

    /// Reads a map. Null is an empty map.
    pub fn read_map<'a>(&mut self, entry: &'a Entry) -> &'a [Entry] {
        match &entry.value.kind {
            NodeKind::Map(entries) => entries,
            NodeKind::Null => &[],
            _ => self
                .add_type_error(entry, "a map of names to values")
                .unwrap_or_default(),
        }
    }

    /// Reads a map whose keys must be in `known_keys`, and skips null values.
    pub fn read_fields<'a>(
        &mut self,
        entry: &'a Entry,
        parent_name: &str,
        known_keys: &[&str],
    ) -> Vec<&'a Entry> {
        let mut fields = Vec::new();
        for field in self.read_map(entry) {
            if !known_keys.contains(&&*field.key) {
                self.add_unknown_key(field, parent_name, known_keys);
            } else if !field.value.is_null() {
                fields.push(field);
            }
        }
        fields
    }

    pub fn read_string(&mut self, entry: &Entry) -> Option<String> {
        entry
            .value
            .as_str()
            .map(str::to_owned)
            .or_else(|| self.add_type_error(entry, "a string; enclose it in quotes"))
    }

    /// Reads a string that is not empty after trimming.
    pub fn read_name(&mut self, entry: &Entry) -> Option<String> {
        let name = self.read_string(entry)?.trim().to_owned();
        if name.is_empty() {
            return self.add_type_error(entry, "non-empty, or omitted");
        }
        Some(name)
    }

    /// Reads a list of strings, or a single string.
    pub fn read_strings(&mut self, entry: &Entry) -> Option<Vec<String>> {
        let strings: Option<_> = entry
            .value
            .as_items()
            .iter()
            .map(|item| item.as_str().map(str::to_owned))
            .collect();
        strings.or_else(|| self.add_type_error(entry, r#"a list of strings, like ["a", "b"]"#))
    }

    /// Reads a list of names. Names contain no commas, so `a, b` is two names.
    pub fn read_names(&mut self, entry: &Entry) -> Option<Vec<String>> {
        let strings = self.read_strings(entry)?;
        let names = strings
            .iter()
            .flat_map(|text| text.split(','))
            .map(str::trim)
            .filter(|name| !name.is_empty());
        Some(names.map(str::to_owned).collect())
    }

    pub fn read_boolean(&mut self, entry: &Entry) -> Option<bool> {
        entry
            .value
            .as_str()
            .and_then(parse_boolean)
            .or_else(|| self.add_type_error(entry, "true or false"))
    }

    /// Reads an integer of at least `minimum`. `T` is an unsigned type of at most 64 bits.
    pub fn read_integer<T: TryFrom<u64>>(&mut self, entry: &Entry, minimum: u64) -> Option<T> {
        match normalize_number(&entry.value)
            .trim_suffix(".0")
            .parse::<u64>()
        {
            Ok(integer) if integer >= minimum => T::try_from(integer).ok().or_else(|| {
                let maximum = u64::MAX >> (8 * (size_of::<u64>() - size_of::<T>()));
                self.add_type_error(entry, &format!("a smaller integer, at most {maximum}"))
            }),
            _ => self.add_type_error(
                entry,
                &format!("an integer of at least {minimum}, in digits only"),
            ),
        }
    }

    /// Reads a non-negative amount in US dollars.
    pub fn read_usd_amount(&mut self, entry: &Entry) -> Option<f64> {
        match normalize_number(&entry.value).parse::<f64>() {
            Ok(amount) if amount.is_finite() && amount >= 0.0 => Some(amount),
            _ => self.add_type_error(entry, "a number of US dollars, like 2.5"),
        }
    }

    /// Reads `value`, which belongs to `entry`, as one of the serialized `variant_names` of `T`.
    pub fn read_enum<T: DeserializeOwned>(
        &mut self,
        entry: &Entry,
        value: &Node,
        variant_names: &[&str],
    ) -> Option<T> {
        let name = value.as_str().unwrap_or_default().trim();
        if variant_names.contains(&name) {
            return serde_json::from_value(name.into()).ok();
        }

        let hint = find_closest_match(name, variant_names.iter().copied())
            .map_or_default(|suggestion| format!(" (did you mean `{suggestion}`?)"));
        self.add_type_error(
            entry,
            &format!("one of: {}{hint}", variant_names.join(", ")),
        )
    }

    pub fn read_permissions(&mut self, entry: &Entry) -> Option<Permissions> {
        self.read_enum(entry, &entry.value, &["read-only", "ask", "edit", "full"])
    }
}

/// Parses `true`, `yes`, `on`, `false`, `no` or `off`, in any letter case.
pub(crate) fn parse_boolean(text: &str) -> Option<bool> {
    match text.trim().to_lowercase().as_str() {
        "true" | "yes" | "on" => Some(true),
        "false" | "no" | "off" => Some(false),
        _ => None,
    }
}

/// Returns a scalar's text without surrounding whitespace and digit separators.
fn normalize_number(node: &Node) -> String {
    node.as_str()
        .map_or_default(|text| text.trim().replace('_', ""))
}
