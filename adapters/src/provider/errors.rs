//! Converts request errors to user-facing errors that suggest a remedy and contain no secrets.

use depute_actors::{Code, Error};

use super::key::ApiKey;
use super::settings::Provider;
use crate::codec::{ApiError, RequestError, Wire};

/// The maximum length of the part of a message that may quote the provider.
const MAX_CAUSE_CHARS: usize = 600;

/// Shorter values are not redacted: they cannot be secret, and would match unrelated text.
const MIN_SECRET_LENGTH: usize = 4;

const REDACTION_MARKER: &str = "[redacted]";
const RETRY_REMEDY: &str = "Retry later, or use another route.";

/// The parts of a user-facing error, before redaction.
struct Diagnosis {
    code: Code,
    is_transient: bool,
    http_status: Option<u16>,
    /// The predicate of a sentence that starts with "Provider NAME".
    cause: String,
    remedy: String,
}

impl Diagnosis {
    /// Creates the diagnosis of a transient `RUNTIME_ERROR` without an HTTP status.
    fn new(cause: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self {
            code: Code::RuntimeError,
            is_transient: true,
            http_status: None,
            cause: cause.into(),
            remedy: remedy.into(),
        }
    }
}

impl Provider {
    /// Converts the `request_error` of a request in `api_format` that was sent with `key`.
    pub(super) fn convert_error(
        &self,
        request_error: RequestError,
        api_format: Wire,
        key: &ApiKey,
    ) -> Error {
        let diagnosis = match request_error {
            RequestError::Aborted(error) => return error,
            RequestError::Api(api_error) => self.diagnose_api_error(&api_error, api_format),
            RequestError::Connection(cause) => self.diagnose_connection_error(&cause, api_format),
            RequestError::Truncated => {
                Diagnosis::new("stopped before the end of its response", RETRY_REMEDY)
            }
            RequestError::Malformed(cause) => Diagnosis::new(
                format!("sent a malformed response: {cause}"),
                format!(
                    "Check that the provider's {} is correct.",
                    api_format.url_key()
                ),
            ),
            RequestError::TooLarge(description) => Diagnosis {
                is_transient: false,
                ..Diagnosis::new(
                    format!("sent {description}"),
                    "Request less output, or use another route.",
                )
            },
        };

        let cause = self.sanitize_cause(diagnosis.cause, key);
        let cause = cause.trim_end_matches(['.', ':']);
        let message = format!("Provider {} {cause}. {}", self.name, diagnosis.remedy);
        Error {
            retryable: diagnosis.is_transient,
            ..Error::from_provider(diagnosis.code, message, diagnosis.http_status)
        }
    }

    fn diagnose_connection_error(&self, cause: &str, api_format: Wire) -> Diagnosis {
        let url_key = api_format.url_key();
        let origin = self
            .get_client(api_format)
            .map_or_default(|client| client.url.origin().ascii_serialization());

        let is_certificate_error = cause.contains("invalid peer certificate");
        let remedy = if is_certificate_error {
            format!("Check the provider's {url_key}, or set SSL_CERT_FILE to its CA certificate.")
        } else {
            format!("Check that the server is running and that its {url_key} is correct.")
        };

        Diagnosis {
            is_transient: !is_certificate_error,
            ..Diagnosis::new(format!("could not be reached at {origin}: {cause}"), remedy)
        }
    }

    fn diagnose_api_error(&self, error: &ApiError, api_format: Wire) -> Diagnosis {
        let name = &self.name;
        let url_key = api_format.url_key();
        let (code, is_transient) = error.classify_error(&self.preset.dialect);
        let mentions_search = ["web_search", "web search", "Web search"]
            .iter()
            .any(|phrase| error.message.contains(phrase));

        let remedy = match code {
            Code::AuthForbidden => self.key_source.describe_remedy(name),
            Code::Entitlement => "Add credit to the account, or use another provider.".to_owned(),
            Code::RateLimited => {
                format!("Retry later, or set max_concurrent under [providers.{name}].")
            }
            Code::ModelUnavailable => "Choose a route that `depute routes` lists.".to_owned(),
            Code::ContextOverflow => {
                "Shorten the task, or use a model with a larger context window.".to_owned()
            }
            _ if is_transient => RETRY_REMEDY.to_owned(),
            _ if mentions_search => {
                format!(
                    "To disable hosted search, set hosted_search = false under [providers.{name}]."
                )
            }
            _ if matches!(error.status, Some(300..400)) => {
                format!("Redirects are not followed: correct the provider's {url_key}.")
            }
            _ => format!("Check the task, and the provider's {url_key} and other settings."),
        };

        let summary = match error.status {
            Some(status) => format!("returned HTTP {status}"),
            None => "reported an error".to_owned(),
        };
        let delay = error
            .retry_after
            .map_or_default(|delay| format!(" and requested a retry after {delay:.0?}"));
        let cause = format!("{summary}{delay}: {}", error.message);

        Diagnosis {
            code,
            is_transient,
            http_status: error.status,
            cause,
            remedy,
        }
    }

    /// Redacts `key` and the configured header values in `cause`, then truncates `cause` to one
    /// line of `MAX_CAUSE_CHARS`. In this order, truncation cannot leave part of a secret.
    fn sanitize_cause(&self, mut cause: String, key: &ApiKey) -> String {
        let secrets = self
            .config
            .headers
            .values()
            .filter_map(|value| value.split_whitespace().next_back())
            .chain([key.expose_secret()])
            .filter(|secret| secret.len() >= MIN_SECRET_LENGTH);
        for secret in secrets {
            let json_escaped_secret = secret.replace('/', "\\/");
            cause = cause
                .replace(secret, REDACTION_MARKER)
                .replace(&json_escaped_secret, REDACTION_MARKER);
        }

        cause
            .split(|character: char| character.is_whitespace() || character.is_control())
            .filter(|word| !word.is_empty())
            .flat_map(|word| " ".chars().chain(word.chars()))
            .skip(1)
            .take(MAX_CAUSE_CHARS)
            .collect()
    }
}
