//! Builds the body and headers of a request from a provider's settings.

use bytes::Bytes;
use depute_actors::Result;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use serde_json::{Map, Value};

use super::key::ApiKey;
use super::settings::Provider;
use crate::codec::{self, Conversation, EncodeOptions, HostedSearch, Wire};

/// An encoded request to a model.
#[derive(Clone, Debug)]
pub struct ModelRequest {
    /// The API format of `body`.
    pub api_format: Wire,
    /// The JSON body, which must request a streaming response from the child's model.
    pub body: Bytes,
    /// Additional headers, such as `anthropic-beta`. `build_headers` adds the authentication.
    pub headers: HeaderMap,
}

impl Provider {
    /// Returns the API format for a caller that supports every format: the preferred format, unless
    /// only another format has hosted web search.
    pub fn select_api_format(&self) -> Wire {
        self.list_api_formats()
            .find(|&api_format| {
                self.encode_search_tool(api_format, HostedSearch::Web)
                    .is_some()
            })
            .or(self.list_api_formats().next())
            .unwrap_or(Wire::Chat)
    }

    /// Returns the entry of `tools` that enables `search`, or `None` if the provider does not
    /// support `search` in `api_format`.
    pub fn encode_search_tool(&self, api_format: Wire, search: HostedSearch) -> Option<Value> {
        if !self.has_hosted_search() {
            return None;
        }
        api_format
            .get_codec()
            .encode_search_tool(search, &self.preset.dialect)
    }

    fn has_hosted_search(&self) -> bool {
        self.config
            .hosted_search
            .unwrap_or(self.preset.has_hosted_search)
    }

    /// Encodes the body of a streaming request to `model` for the next turn of `conversation`.
    pub fn encode_request(
        &self,
        api_format: Wire,
        model: &str,
        conversation: &Conversation,
    ) -> Bytes {
        let options = EncodeOptions {
            model,
            dialect: &self.preset.dialect,
            max_output_tokens: self.config.max_output_tokens,
            has_hosted_search: self.has_hosted_search(),
            extra_body: &self.config.extra_body,
        };
        codec::encode_request(api_format, conversation, &options)
    }

    /// Merges the configured `extra_body` into `body`, recursing into objects.
    pub fn add_extra_body(&self, body: &mut Map<String, Value>) {
        codec::merge_objects(body, &self.config.extra_body);
    }

    /// Adds the authentication headers for `key` to `headers`, and then the configured headers,
    /// which override all others.
    pub(super) fn build_headers(
        &self,
        api_format: Wire,
        key: &ApiKey,
        mut headers: HeaderMap,
    ) -> Result<HeaderMap> {
        api_format
            .get_codec()
            .add_auth_headers(&mut headers, key.expose_secret(), &self.preset.dialect)
            .map_err(|_| self.build_config_error("its API key is not a valid header value"))?;

        for (name, value) in self.config.headers.iter() {
            let (Ok(header_name), Ok(mut header_value)) =
                (HeaderName::try_from(name), HeaderValue::try_from(value))
            else {
                let cause = format!("header {name:?} has an invalid name or value");
                return Err(self.build_config_error(&cause));
            };
            header_value.set_sensitive(true);
            headers.insert(header_name, header_value);
        }
        Ok(headers)
    }
}
