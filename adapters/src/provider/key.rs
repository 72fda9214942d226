//! API keys and their sources. A key leaves this process only in a header sent to its provider.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::process::Stdio;
use std::time::Duration;

use depute_actors::{Code, Error, Result};
use secrecy::{ExposeSecret, SecretString};
use tokio::process::Command;
use tokio::sync::Mutex;
use tokio::time::Instant;

use crate::config::Environment;
use crate::secrets::register_printed_key;

const COMMAND_TIMEOUT: Duration = Duration::from_secs(60);

/// How long the key that a command printed is cached. The key may be a token that expires.
const COMMAND_KEY_TTL: Duration = Duration::from_secs(300);

/// How long the failure of a command is cached, so that a fan-out runs the command only once.
const COMMAND_FAILURE_TTL: Duration = Duration::from_secs(2);

/// An API key, or an empty string for a provider that requires no key.
#[derive(Clone, Default)]
pub(super) struct ApiKey(SecretString);

impl ApiKey {
    /// Trims `text`, and returns `None` unless the result is non-empty printable ASCII.
    fn from_text(text: &str) -> Option<Self> {
        let text = text.trim().trim_start_matches('\u{feff}');
        if text.is_empty() || !text.bytes().all(|byte| matches!(byte, b' '..=b'~')) {
            return None;
        }
        Some(Self(text.into()))
    }

    /// Returns the key in plain text.
    pub fn expose_secret(&self) -> &str {
        self.0.expose_secret()
    }

    /// Hashes the key with `scope`, such as a URL, so that the key can be identified without
    /// being disclosed.
    pub fn compute_fingerprint(&self, scope: &str) -> u64 {
        let mut hasher = DefaultHasher::new();
        (scope, self.expose_secret()).hash(&mut hasher);
        hasher.finish()
    }
}

/// Where a provider's API key comes from.
pub(super) enum KeySource {
    /// The provider requires no key.
    None,
    /// The name of an environment variable, which may be unset.
    Variable(String),
    /// An `api_key_command`.
    Command(KeyCommand),
}

impl KeySource {
    /// Fails if the key's environment variable is unset. Does not run `api_key_command`.
    pub fn check_available(&self, provider_name: &str, environment: &Environment) -> Result<()> {
        match self {
            Self::Variable(variable) if environment.get(variable).is_none() => {
                Err(build_key_error(format!(
                    "Provider {provider_name} has no API key: {variable} is not set. \
                     Set {variable} and retry."
                )))
            }
            _ => Ok(()),
        }
    }

    /// Returns the key. A command runs only if its cached result has expired.
    pub async fn resolve_key(
        &self,
        provider_name: &str,
        environment: &Environment,
    ) -> Result<ApiKey> {
        self.check_available(provider_name, environment)?;
        match self {
            Self::None => Ok(ApiKey::default()),
            Self::Variable(variable) => {
                let key = environment.get(variable).and_then(ApiKey::from_text);
                key.ok_or_else(|| {
                    build_key_error(format!(
                        "{variable} is not a valid API key for provider {provider_name}. \
                         Set {variable} to one line of ASCII characters."
                    ))
                })
            }
            Self::Command(command) => command.resolve_key(provider_name, environment).await,
        }
    }

    /// Returns the remedy to suggest when the provider rejects the key.
    pub fn describe_remedy(&self, provider_name: &str) -> String {
        match self {
            Self::None => {
                format!("No API key was sent: set api_key_env under [providers.{provider_name}].")
            }
            Self::Variable(variable) => {
                format!("Check that the key in {variable} is valid and has access to this model.")
            }
            Self::Command(_) => {
                "Check that the key from api_key_command is valid and has access to this model."
                    .to_owned()
            }
        }
    }

    /// Removes `rejected_key` from a command's cache, so that the command runs again.
    pub async fn invalidate_key(&self, rejected_key: &ApiKey) {
        let Self::Command(command) = self else {
            return;
        };

        let mut cache = command.cache.lock().await;
        if let Some(CachedKey {
            result: Ok(key), ..
        }) = &*cache
            && key.expose_secret() == rejected_key.expose_secret()
        {
            *cache = None;
        }
    }
}

/// A shell command that prints an API key, with its cached result.
pub(super) struct KeyCommand {
    command_line: String,
    /// Locked while the command runs, so that concurrent requests share one execution.
    cache: Mutex<Option<CachedKey>>,
}

struct CachedKey {
    result: Result<ApiKey>,
    expires_at: Instant,
}

impl KeyCommand {
    pub fn new(command_line: String) -> Self {
        Self {
            command_line,
            cache: Mutex::default(),
        }
    }

    async fn resolve_key(&self, provider_name: &str, environment: &Environment) -> Result<ApiKey> {
        let mut cache = self.cache.lock().await;
        if let Some(cached) = &*cache
            && Instant::now() < cached.expires_at
        {
            return cached.result.clone();
        }

        let result = self.run_command(environment).await.map_err(|cause| {
            build_key_error(format!(
                "The api_key_command of provider {provider_name} {cause}. \
                 Run the command in a shell to see its output."
            ))
        });
        let ttl = match &result {
            Ok(key) => {
                register_printed_key(key.expose_secret());
                COMMAND_KEY_TTL
            }
            Err(_) => COMMAND_FAILURE_TTL,
        };

        *cache = Some(CachedKey {
            result: result.clone(),
            expires_at: Instant::now() + ttl,
        });
        result
    }

    /// Runs the command. The error never includes its output, which may contain the key.
    async fn run_command(&self, environment: &Environment) -> Result<ApiKey, String> {
        let working_directory = environment
            .get_home_directory()
            .filter(|directory| directory.is_dir())
            .unwrap_or_else(|| "/".into());
        let mut shell = Command::new("/bin/sh");
        shell
            .args(["-c", &self.command_line])
            .current_dir(working_directory)
            .env_clear()
            .envs(environment.iter())
            .stdin(Stdio::null())
            .kill_on_drop(true);
        if let Some(attributes) = environment.process_attributes() {
            attributes.apply_to_command(&mut shell);
        }

        let output = tokio::time::timeout(COMMAND_TIMEOUT, shell.output())
            .await
            .map_err(|_| format!("timed out after {} s", COMMAND_TIMEOUT.as_secs()))?
            .map_err(|error| format!("failed to start: {error}"))?;
        if !output.status.success() {
            return Err(format!("failed ({})", output.status));
        }

        ApiKey::from_text(&String::from_utf8_lossy(&output.stdout))
            .ok_or_else(|| "did not print exactly one line containing an API key".into())
    }
}

fn build_key_error(message: String) -> Error {
    Error::from_provider(Code::AuthForbidden, message, None)
}
