//! The models that a provider offers: the configured `models`, or else its model listing. If
//! neither exists, any model name is accepted.

use std::collections::BTreeSet;
use std::time::Duration;

use depute_actors::{Code, Error, Millis, Offer, Result, Terms, get_unix_millis};
use reqwest::StatusCode;
use reqwest::header::HeaderMap;

use super::key::ApiKey;
use super::listing::{Listing, ModelNames, parse_listing};
use super::response::read_error_response;
use super::settings::Provider;
use crate::codec::Wire;
use crate::http::read_body_prefix;

const LISTING_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_LISTING_BYTES: usize = 32 << 20;

/// How long a cached listing is valid for a listed model.
const LISTED_MODEL_TTL: Millis = 24 * 3_600_000;

/// How long a cached listing is valid for an unlisted model, which may have been added since.
const UNLISTED_MODEL_TTL: Millis = 10_000;

/// How long any model name is accepted after a provider returned no listing.
const MISSING_LISTING_TTL: Millis = 600_000;

const MAX_ROUTES_IN_MESSAGE: usize = 30;

/// How many characters of a model name are compared when sorting routes by similarity.
const MAX_COMPARED_CHARS: usize = 100;

impl Provider {
    /// Validates the parts of `terms` that depend on the provider, and returns its offer. The
    /// runtime adds the capabilities of its tools.
    pub async fn build_offer(&self, terms: &Terms) -> Result<Offer> {
        self.validate_settings()?;
        if terms.background && self.config.interactive_only == Some(true) {
            let message = format!(
                "Provider {} has interactive_only = true, and this is a background session. \
                 Use another provider.",
                self.name
            );
            return Err(Error::from_provider(Code::ModelUnavailable, message, None));
        }

        let model = &terms.route.model;
        self.validate_model(model).await?;

        Ok(Offer {
            identity: self.build_identity(model),
            price: self.config.prices.get(model).copied(),
            never_reports_cost: !self.preset.is_generic() && !self.preset.dialect.reports_cost,
            ..Offer::default()
        })
    }

    /// Fails with a list of the valid routes if `model` is not in the catalogue.
    async fn validate_model(&self, model: &str) -> Result<()> {
        if let Some(models) = &self.config.models {
            if models.iter().any(|name| name == model) {
                return Ok(());
            }
            return Err(self.build_unknown_model_error(model, models.iter()));
        }

        let is_fresh = |listing: &Listing| {
            let ttl = match &listing.models {
                Some(models) if self.is_model_listed(model, models) => LISTED_MODEL_TTL,
                Some(_) => UNLISTED_MODEL_TTL,
                None => MISSING_LISTING_TTL,
            };
            listing.is_newer_than(ttl)
        };
        let key = self.resolve_key().await?;
        match self.load_listing(&key, is_fresh).await {
            Ok(Some(models)) if !self.is_model_listed(model, &models) => {
                Err(self.build_unknown_model_error(model, models.iter()))
            }
            _ => Ok(()),
        }
    }

    /// True if `models` contains `model` or an equivalent name. A listing often has only the dated
    /// name or the file path of a model.
    fn is_model_listed(&self, model: &str, models: &BTreeSet<String>) -> bool {
        if models.contains(model) {
            return true;
        }
        let identity = self.build_identity(model);
        models
            .iter()
            .any(|name| identity.accepts_model(model, name))
    }

    /// Returns the catalogue, or `None` if any model name is accepted. Uses a cached listing that
    /// is newer than `max_age`.
    pub(super) async fn list_models(&self, max_age: Millis) -> Result<Option<Vec<String>>> {
        self.validate_settings()?;
        let key = self.resolve_key().await?;
        if self.config.models.is_some() {
            return Ok(self.config.models.clone());
        }

        let is_fresh =
            |listing: &Listing| listing.models.is_some() && listing.is_newer_than(max_age);
        let models = self.load_listing(&key, is_fresh).await?;
        Ok(models.map(|models| models.iter().cloned().collect()))
    }

    /// Returns the listing from memory or from disk if `is_fresh` returns true, and otherwise
    /// fetches the listing from the provider.
    async fn load_listing(
        &self,
        key: &ApiKey,
        is_fresh: impl Fn(&Listing) -> bool,
    ) -> Result<Option<ModelNames>> {
        let api_format = self
            .list_api_formats()
            .find(|&api_format| api_format != Wire::Messages)
            .unwrap_or(Wire::Messages);
        let fingerprint = key.compute_fingerprint(self.get_client(api_format)?.url.as_str());

        // The lock is held during the fetch, so that concurrent callers share one request.
        let shared_listing = self.network.get_listing(fingerprint);
        let mut listing = shared_listing.lock().await;
        if is_fresh(&listing) {
            return Ok(listing.models.clone());
        }

        let cache_path = self.network.get_listing_path(fingerprint);
        if let Some(cached_listing) = Listing::read_cache_file(&cache_path).await
            && is_fresh(&cached_listing)
        {
            *listing = cached_listing;
            return Ok(listing.models.clone());
        }

        let result = self.fetch_listing(api_format, key).await;
        *listing = Listing {
            fetched_at: get_unix_millis(),
            models: result.clone().unwrap_or_default(),
        };
        if listing.models.is_some() {
            listing.write_cache_file(cache_path).await;
        }
        result
    }

    /// Requests the listing. Returns `None` if the provider has no usable listing, and fails only
    /// if the provider is unreachable or rejects `key`.
    async fn fetch_listing(&self, api_format: Wire, key: &ApiKey) -> Result<Option<ModelNames>> {
        let client = self.get_client(api_format)?;
        let base_url = client
            .url
            .as_str()
            .strip_suffix(api_format.path())
            .unwrap_or_default();
        let listing_path = api_format.get_codec().get_listing_path();

        let response = client
            .http_client
            .get(format!("{base_url}{listing_path}"))
            .headers(self.build_headers(api_format, key, HeaderMap::new())?)
            .timeout(LISTING_TIMEOUT)
            .send()
            .await
            .map_err(|error| self.convert_error(error.into(), api_format, key))?;

        let status = response.status();
        if !status.is_success() {
            let error = self.convert_error(read_error_response(response).await, api_format, key);
            // HTTP 403 may only mean that the key lacks permission to list models.
            if error.code == Code::AuthForbidden && status != StatusCode::FORBIDDEN {
                return Err(error);
            }
            return Ok(None);
        }

        let body = read_body_prefix(response, MAX_LISTING_BYTES).await;
        let name_prefix = if self.preset.name == "gemini" {
            "models/"
        } else {
            ""
        };
        Ok(parse_listing(&body, name_prefix))
    }

    /// Builds the error for an unknown `model`. The message lists `models`, most similar first.
    fn build_unknown_model_error<'a>(
        &self,
        model: &str,
        models: impl Iterator<Item = &'a String>,
    ) -> Error {
        let model_prefix: String = model.chars().take(MAX_COMPARED_CHARS).collect();
        let mut candidates: Vec<_> = models.collect();
        candidates.sort_by_cached_key(|candidate| strsim::levenshtein(&model_prefix, candidate));

        let name = &self.name;
        let routes = format_routes(
            candidates
                .iter()
                .map(|candidate| format!("{name}/{candidate}")),
        );
        let message = format!(
            "Provider {name} has no model {model:?}. Valid routes: {routes}. \
             Use one of these routes, or add {model:?} to `models` under [providers.{name}]."
        );
        Error::from_provider(Code::ModelUnavailable, message, None)
    }
}

/// Formats the first `MAX_ROUTES_IN_MESSAGE` of `routes` for an error message.
pub(super) fn format_routes(mut routes: impl Iterator<Item = String>) -> String {
    let first_routes: Vec<_> = routes.by_ref().take(MAX_ROUTES_IN_MESSAGE).collect();
    if first_routes.is_empty() {
        return "none".to_owned();
    }

    let route_list = first_routes.join(", ");
    match routes.count() {
        0 => route_list,
        omitted_count => {
            format!("{route_list} and {omitted_count} more that `depute routes` lists")
        }
    }
}
