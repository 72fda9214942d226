//! Redaction of provider keys. A key may be stored in a file that a child can read, and must not
//! reach the model or the journal from there.

use std::borrow::Cow;
use std::sync::Arc;

use super::keys::{MIN_KEY_BYTES, list_provider_keys};
use super::printed_keys::list_printed_keys;
use crate::config::Config;

const KEY_PLACEHOLDER: &str = "[provider key hidden]";

/// Redacts the keys of one configuration, and every key that an `api_key_command` has printed.
#[derive(Clone)]
pub(crate) struct KeyRedactor {
    configured_keys: Arc<[String]>,
}

impl KeyRedactor {
    pub fn new(config: &Config) -> Self {
        Self {
            configured_keys: list_provider_keys(config).into(),
        }
    }

    /// Returns `text` with every key replaced by a placeholder.
    pub fn redact_keys(&self, mut text: String) -> String {
        for key in self.list_keys() {
            // `replace` copies the text even if there is no match.
            if text.contains(&*key) {
                text = text.replace(&*key, KEY_PLACEHOLDER);
            }
        }
        text
    }

    /// Returns true if changing `old_text` to `new_text` would overwrite a key with the
    /// placeholder.
    pub fn would_overwrite_key(&self, old_text: &str, new_text: &str) -> bool {
        let is_removed = |key: Cow<str>| old_text.contains(&*key) && !new_text.contains(&*key);
        new_text.contains(KEY_PLACEHOLDER) && self.list_keys().any(is_removed)
    }

    fn list_keys(&self) -> impl Iterator<Item = Cow<'_, str>> {
        let printed_keys = list_printed_keys()
            .into_iter()
            .filter(|key| key.len() >= MIN_KEY_BYTES)
            .map(Cow::from);
        self.configured_keys
            .iter()
            .map(Cow::from)
            .chain(printed_keys)
    }
}
