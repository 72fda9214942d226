//! The fuzz target for the configuration parser.

use depute_actors::Route;
use url::Url;

use super::redaction::{SECRET, check_message};
use crate::config::{Config, ConfigSource, Environment};

const FILE_NAME: &str = "c.toml";

/// Asserts that `text` yields either a safe error message or valid base URLs and routes.
pub(super) fn check_config(text: &str) {
    let source = ConfigSource {
        path: Some(FILE_NAME.into()),
        text: text.to_owned(),
    };
    let environment = Environment::from_iter([("HOME", "/home/user"), ("KEY", SECRET.as_str())]);
    let config = match Config::parse(&source, environment) {
        Ok(config) => config,
        Err(error) => return check_message(&error.message, FILE_NAME),
    };

    for provider in config.providers.values() {
        let base_urls = [
            &provider.chat_url,
            &provider.responses_url,
            &provider.messages_url,
        ];
        for base_url in base_urls.into_iter().flatten() {
            check_base_url(base_url);
        }
    }

    for route in config
        .default_model
        .iter()
        .chain(config.model_aliases.values())
    {
        assert_eq!(&route.parse::<Route>().unwrap().to_string(), route);
    }
}

fn check_base_url(base_url: &str) {
    let url = Url::parse(base_url).unwrap();

    assert!(matches!(url.scheme(), "http" | "https"), "{base_url}");
    assert!(url.username().is_empty(), "{base_url}");
    assert!(url.password().is_none(), "{base_url}");
    assert!(url.query().is_none(), "{base_url}");
    assert!(!base_url.ends_with('/'), "{base_url}");
}
