//! Exports the session, run, request and tool spans over OTLP. `docs/telemetry.md` lists their
//! fields.

use std::sync::OnceLock;
use std::time::Duration;

use depute_actors::{Code, Error, Result};
use depute_adapters::config::Environment;
use opentelemetry::trace::TracerProvider;
use opentelemetry_otlp::{Protocol, SpanExporter, WithExportConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::trace::SdkTracerProvider;
use tracing::Metadata;
use tracing_subscriber::filter::filter_fn;
use tracing_subscriber::{Layer, Registry};

/// The timeout for exporting the queued spans at shutdown.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(3);

static TRACER_PROVIDER: OnceLock<SdkTracerProvider> = OnceLock::new();

/// Builds the layer that exports spans. Returns `None` unless `OTEL_` variables enable export.
pub fn build_export_layer() -> Result<Option<Box<dyn Layer<Registry> + Send + Sync>>> {
    let environment = Environment::current();
    if !is_export_enabled(&environment) {
        return Ok(None);
    }

    let provider_builder = SdkTracerProvider::builder()
        .with_batch_exporter(build_exporter(&environment)?)
        .with_resource(build_resource(&environment));
    let tracer = TRACER_PROVIDER
        .get_or_init(|| provider_builder.build())
        .tracer("depute");

    let layer = tracing_opentelemetry::layer()
        .with_tracer(tracer)
        .with_location(false)
        .with_threads(false)
        .with_tracked_inactivity(false)
        .with_filter(filter_fn(is_exported_span));
    Ok(Some(layer.boxed()))
}

/// Exports the queued spans, and shuts the exporter down. Blocks for at most [`FLUSH_TIMEOUT`].
pub fn flush_spans() {
    if let Some(provider) = TRACER_PROVIDER.get()
        && let Err(error) = provider.shutdown_with_timeout(FLUSH_TIMEOUT)
    {
        tracing::warn!("cannot export the queued spans: {error}");
    }
}

fn build_exporter(environment: &Environment) -> Result<SpanExporter> {
    // The OTLP specification defaults to protobuf, but `opentelemetry_otlp` defaults to JSON.
    let protocol_name = environment
        .get("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL")
        .or(environment.get("OTEL_EXPORTER_OTLP_PROTOCOL"));
    let protocol = match protocol_name {
        Some("http/json") => Protocol::HttpJson,
        _ => Protocol::HttpBinary,
    };

    SpanExporter::builder()
        .with_http()
        .with_protocol(protocol)
        .build()
        .map_err(|error| {
            let message = format!("Cannot export traces ({error}). Correct the OTEL_ variables.");
            Error::new(Code::InvalidConfig, message)
        })
}

/// Builds the resource, with the service name `depute` unless `environment` sets `service.name`.
fn build_resource(environment: &Environment) -> Resource {
    let has_service_name = environment.get("OTEL_SERVICE_NAME").is_some()
        || environment
            .get("OTEL_RESOURCE_ATTRIBUTES")
            .is_some_and(|attributes| attributes.contains("service.name="));

    if has_service_name {
        Resource::builder().build()
    } else {
        Resource::builder().with_service_name("depute").build()
    }
}

fn is_export_enabled(environment: &Environment) -> bool {
    let has_value = |name: &str, expected: &str| {
        environment
            .get(name)
            .is_some_and(|value| value.eq_ignore_ascii_case(expected))
    };

    if has_value("OTEL_SDK_DISABLED", "true") || has_value("OTEL_TRACES_EXPORTER", "none") {
        return false;
    }

    environment.get("OTEL_EXPORTER_OTLP_ENDPOINT").is_some()
        || environment
            .get("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")
            .is_some()
        || has_value("OTEL_TRACES_EXPORTER", "otlp")
}

/// True for the spans that are known to contain no user or model text. Log events and the spans of
/// dependencies may contain such text.
fn is_exported_span(metadata: &Metadata) -> bool {
    metadata.is_span()
        && metadata.target().starts_with("depute")
        && matches!(metadata.name(), "session" | "run" | "request" | "tool")
}
