//! Sends a model request for a child, with rate limiting, budget accounting and retries.

use std::time::Duration;

use depute_actors::{Cause, Child, Code, Error, Finding, Result, Source, Trust};
use reqwest::Url;
use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderValue};
use tokio::sync::SemaphorePermit;
use tracing::field::Empty;
use tracing::{Instrument, Span};

use super::key::ApiKey;
use super::rate_limiter::{ErrorScope, compute_backoff};
use super::request::ModelRequest;
use super::response::read_response;
use super::settings::Provider;
use crate::codec::{ModelResponse, RequestError, StreamEvent, StreamListener, Wire};

/// A failed request, with the data that the retry policy depends on.
struct FailedRequest {
    error: Error,
    /// The delay that the provider requested.
    retry_after: Option<Duration>,
    /// True if the provider's message mentions a model, so that other models may be unaffected.
    mentions_model: bool,
}

impl FailedRequest {
    /// True if the provider rejected the API key itself. HTTP 403 only denies one operation.
    fn is_key_invalid(&self) -> bool {
        self.error.code == Code::AuthForbidden && self.error.http_status != Some(403)
    }
}

impl Provider {
    /// Sends `request` and returns the complete response, passing each stream event to `listener`.
    ///
    /// Each HTTP request waits for the rate limiter, reserves budget and records its usage. The
    /// reported model is verified before `listener` receives that model's output. Text is
    /// forwarded to `child`, and citations are recorded as its sources. Transient failures are
    /// retried up to the child's `request_retries`. The caller counts and journals the turn.
    pub async fn send_request(
        &self,
        child: &Child,
        request: &ModelRequest,
        listener: &mut StreamListener<'_>,
    ) -> Result<ModelResponse> {
        let rate_limiter = self.get_rate_limiter();
        let model = &child.route().model;
        let idle_timeout = child.limits().get_idle_timeout();
        // An explicit retry or resume always reaches the provider.
        let uses_cached_errors = !matches!(child.cause(), Cause::Retry | Cause::Resume);

        let mut key = self.resolve_key().await?;
        let mut has_refreshed_key = false;
        let mut retry_count = 0;
        loop {
            let _permit = self.acquire_permit(child).await?;
            let _connection_permit = self.acquire_connection_permit(child).await;
            let key_fingerprint = key.compute_fingerprint(&self.name);
            if uses_cached_errors
                && let Some(error) =
                    rate_limiter.get_cached_error(key_fingerprint, model, idle_timeout)
            {
                return Err(error);
            }

            let failure = match self.send_http_request(child, request, &key, listener).await {
                Ok(response) => {
                    rate_limiter.clear_cached_errors(key_fingerprint, model);
                    return Ok(response);
                }
                Err(RequestError::Aborted(error)) => return Err(error),
                Err(request_error) => self.inspect_failure(request_error, request.api_format, &key),
            };
            tracing::debug!(error = %failure.error, retry_count, "request failed");

            if failure.is_key_invalid() && !has_refreshed_key {
                has_refreshed_key = true;
                self.key_source.invalidate_key(&key).await;
                let refreshed_key = self.resolve_key().await?;
                if refreshed_key.expose_secret() != key.expose_secret() {
                    key = refreshed_key;
                    continue;
                }
            }

            self.apply_retry_policy(child, failure, key_fingerprint, retry_count)?;
            retry_count += 1;
        }
    }

    /// Waits for the rate limiter, and reports `child` as waiting meanwhile.
    async fn acquire_permit(&self, child: &Child) -> Result<SemaphorePermit<'_>> {
        let rate_limiter = self.get_rate_limiter();
        if let Some(permit) = rate_limiter.try_acquire_permit() {
            return Ok(permit);
        }

        let name = &self.name;
        let _waiting_guard = child.waiting(&format!("waiting for {name}"));
        let idle_timeout = child.limits().get_idle_timeout();
        let result = rate_limiter.acquire_permit(idle_timeout).await;
        result.map_err(|remaining| {
            let message = format!(
                "Provider {name} is rate limited for another {remaining:.0?}. \
                 Retry after that delay, or raise idle_timeout ({idle_timeout:.0?})."
            );
            Error::from_provider(Code::RateLimited, message, None).retryable()
        })
    }

    /// Waits until a file descriptor is available, and reports `child` as waiting meanwhile.
    async fn acquire_connection_permit(&self, child: &Child) -> SemaphorePermit<'_> {
        let permits = self.network.get_connection_permits();
        if let Ok(permit) = permits.try_acquire() {
            return permit;
        }

        let _waiting_guard = child.waiting("waiting for a file descriptor");
        permits
            .acquire()
            .await
            .expect("the semaphore is never closed")
    }

    fn inspect_failure(
        &self,
        request_error: RequestError,
        api_format: Wire,
        key: &ApiKey,
    ) -> FailedRequest {
        let api_error = match &request_error {
            RequestError::Api(api_error) => Some(api_error),
            _ => None,
        };
        let retry_after = api_error.and_then(|error| error.retry_after);
        let mentions_model =
            api_error.is_some_and(|error| error.message.to_lowercase().contains("model"));

        FailedRequest {
            error: self.convert_error(request_error, api_format, key),
            retry_after,
            mentions_model,
        }
    }

    /// Updates the rate limiter after `failure`. Returns `Ok` if the request should be retried,
    /// and otherwise its final error.
    fn apply_retry_policy(
        &self,
        child: &Child,
        failure: FailedRequest,
        key_fingerprint: u64,
        retry_count: u32,
    ) -> Result<()> {
        let rate_limiter = self.get_rate_limiter();
        // Only an invalid key is certain to fail with other models too.
        let affects_all_models = failure.is_key_invalid() && !failure.mentions_model;
        let build_scope = || ErrorScope {
            key_fingerprint,
            model: if affects_all_models {
                None
            } else {
                Some(child.route().model.clone())
            },
        };
        let FailedRequest {
            mut error,
            retry_after,
            ..
        } = failure;

        if error.retryable
            && retry_after.is_some_and(|delay| delay > child.limits().get_idle_timeout())
        {
            error.code = Code::RateLimited;
            rate_limiter.cache_error(build_scope(), retry_after, &error);
            return Err(error);
        }
        if matches!(error.code, Code::AuthForbidden | Code::Entitlement) {
            rate_limiter.cache_error(build_scope(), None, &error);
            return Err(error);
        }
        if !error.retryable {
            return Err(error);
        }

        // A requested delay applies to other requests even if this request has no retries left.
        let has_retries_left = retry_count < child.limits().get_request_retries();
        if has_retries_left || retry_after.is_some() {
            let delay = retry_after
                .unwrap_or_default()
                .max(compute_backoff(retry_count));
            rate_limiter.extend_cooldown(delay);
        }
        if has_retries_left { Ok(()) } else { Err(error) }
    }

    /// Sends one HTTP request, and records its usage and citations with `child`.
    async fn send_http_request(
        &self,
        child: &Child,
        request: &ModelRequest,
        key: &ApiKey,
        listener: &mut StreamListener<'_>,
    ) -> Result<ModelResponse, RequestError> {
        let client = self.get_client(request.api_format)?;
        let mut headers = self.build_headers(request.api_format, key, request.headers.clone())?;
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        headers
            .entry(ACCEPT)
            .or_insert(HeaderValue::from_static("text/event-stream"));

        listener(StreamEvent::Start)?;
        let reservation = child.reserve(request.body.len()).await?;

        let span = create_request_span(&self.name, &child.route().model, &client.url);
        let mut on_activity = || child.touch();
        let mut on_event = |event: StreamEvent| {
            match event {
                StreamEvent::Model(reported_model) => child.check_model(reported_model)?,
                StreamEvent::Text(text) => child.text(text),
                _ => {}
            }
            listener(event)
        };
        let exchange = async {
            let http_response = client
                .http_client
                .post(client.url.clone())
                .headers(headers)
                .body(request.body.clone())
                .send()
                .await?;
            let status = i64::from(http_response.status().as_u16());
            span.record("http.response.status_code", status);

            let decoded = read_response(
                http_response,
                request.api_format,
                &mut on_activity,
                &mut on_event,
            )
            .await;
            Ok::<_, RequestError>(decoded)
        };
        let (response, result) = exchange.instrument(span.clone()).await?;

        record_response_fields(&span, &response);
        for (uri, title) in &response.citations {
            child.found(Finding::Source(Source {
                uri: uri.clone(),
                title: title.clone(),
                trust: Trust::External,
            }));
        }
        reservation.settle(response.usage, result.is_ok())?;
        result.map(|()| response)
    }
}

/// Creates a span with the fields of OpenTelemetry's GenAI conventions.
fn create_request_span(provider_name: &str, model: &str, url: &Url) -> Span {
    tracing::info_span!(
        "request",
        otel.kind = "client",
        gen_ai.operation.name = "chat",
        gen_ai.provider.name = provider_name,
        gen_ai.request.model = model,
        gen_ai.response.model = Empty,
        gen_ai.response.finish_reasons = Empty,
        gen_ai.usage.input_tokens = Empty,
        gen_ai.usage.output_tokens = Empty,
        server.address = url.host_str(),
        http.response.status_code = Empty,
    )
}

fn record_response_fields(span: &Span, response: &ModelResponse) {
    span.record("gen_ai.response.model", response.model.as_deref());
    span.record(
        "gen_ai.response.finish_reasons",
        response.finish_reason.as_deref(),
    );

    // OpenTelemetry has no unsigned integers, and would export a `u64` as a string.
    let input_tokens = response.usage.input_tokens.map(u64::cast_signed);
    let output_tokens = response.usage.output_tokens.map(u64::cast_signed);
    span.record("gen_ai.usage.input_tokens", input_tokens);
    span.record("gen_ai.usage.output_tokens", output_tokens);
}
