use std::sync::Arc;

use depute::adapters::scripted::{Received, Reply, ScriptedProvider};

/// Starts a provider that replies to each request with the result of `script`.
pub fn start_provider(
    script: impl Fn(&Received) -> Reply + Send + Sync + 'static,
) -> ScriptedProvider {
    ScriptedProvider::start(script).unwrap()
}

/// Starts a provider that replies to every request with `text`.
pub fn start_text_provider(text: &'static str) -> ScriptedProvider {
    start_provider(move |_| Reply::text(text))
}

/// Returns the most recent request that `provider` received. Panics if it received none.
#[track_caller]
pub fn get_last_request(provider: &ScriptedProvider) -> Arc<Received> {
    provider
        .received()
        .pop()
        .expect("the provider received no request")
}
