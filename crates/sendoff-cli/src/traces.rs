//! Exports the relay's spans over OTLP, as configured by the standard `OTEL_…` variables.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use opentelemetry_sdk::Resource;
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::trace::{SdkTracerProvider, SpanData, SpanExporter};

/// How long the exit waits for the last spans.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(3);

pub struct Traces(Option<SdkTracerProvider>);

impl Traces {
    /// Nothing is exported unless a variable asks for it.
    pub fn start() -> Self {
        // Platforms often set these variables for every program, so a bad value must not stop
        // delivery.
        let exporter = exporter().unwrap_or_else(|why| {
            tracing::warn!("cannot export traces; continuing without them: {why}");
            None
        });
        let Some(exporter) = exporter else {
            return Self(None);
        };
        let mut resource = Resource::builder();
        let attributes = variable("OTEL_RESOURCE_ATTRIBUTES").unwrap_or_default();
        if variable("OTEL_SERVICE_NAME").is_none() && !attributes.contains("service.name=") {
            resource = resource.with_service_name("sendoff");
        }
        let is_failing = AtomicBool::new(false);
        let provider = SdkTracerProvider::builder()
            .with_batch_exporter(LoggingExporter {
                exporter,
                is_failing,
            })
            .with_resource(resource.build())
            .build();
        opentelemetry::global::set_tracer_provider(provider.clone());
        Self(Some(provider))
    }

    pub async fn stop(self) {
        if let Some(provider) = self.0 {
            // `LoggingExporter` has already logged any failure.
            let _ = tokio::task::spawn_blocking(move || {
                provider.shutdown_with_timeout(SHUTDOWN_TIMEOUT)
            })
            .await;
        }
    }
}

/// Builds the exporter, if one is wanted. The SDK does not read these variables itself.
fn exporter() -> Result<Option<opentelemetry_otlp::SpanExporter>, String> {
    let for_traces = |end: &str| {
        let names = ["OTEL_EXPORTER_OTLP_TRACES_", "OTEL_EXPORTER_OTLP_"]
            .map(|start| format!("{start}{end}"));
        names
            .into_iter()
            .find_map(|name| Some((variable(&name)?, name)))
    };
    let is_wanted = match variable("OTEL_TRACES_EXPORTER").as_deref() {
        _ if variable("OTEL_SDK_DISABLED").as_deref() == Some("true") => false,
        None => for_traces("ENDPOINT").is_some(),
        Some("none") => false,
        Some("otlp") => true,
        Some(other) => {
            return Err(format!(
                "OTEL_TRACES_EXPORTER is {other:?}; it must be otlp or none"
            ));
        }
    };
    if !is_wanted {
        return Ok(None);
    }
    if let Some((protocol, name)) = for_traces("PROTOCOL")
        && protocol != "http/protobuf"
    {
        return Err(format!(
            "{name} is {protocol:?}; it must be http/protobuf, which collectors accept on port 4318"
        ));
    }
    // The exporter ignores this variable, and mentions that only in its own log.
    if let Some((compression, name)) = for_traces("COMPRESSION")
        && compression != "none"
    {
        tracing::warn!("{name} is {compression:?}, but spans are exported without compression");
    }
    let exporter = opentelemetry_otlp::SpanExporter::builder().with_http();
    // The error can quote the URL, which may hold a secret.
    exporter.build().map(Some).map_err(|_| {
        "OTEL_EXPORTER_OTLP_ENDPOINT must be a URL such as http://collector:4318".to_owned()
    })
}

/// Returns a variable's value in lower case. An empty value counts as unset.
fn variable(name: &str) -> Option<String> {
    let value = std::env::var(name).ok()?.trim().to_ascii_lowercase();
    (!value.is_empty()).then_some(value)
}

/// Logs one warning when exports start to fail, because the SDK's own logs are not shown.
#[derive(Debug)]
struct LoggingExporter {
    exporter: opentelemetry_otlp::SpanExporter,
    is_failing: AtomicBool,
}

impl SpanExporter for LoggingExporter {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        let outcome = self.exporter.export(batch).await;
        if !self.is_failing.swap(outcome.is_err(), Ordering::Relaxed) && outcome.is_err() {
            tracing::warn!(
                "cannot export traces; check OTEL_EXPORTER_OTLP_ENDPOINT, and that the collector is up"
            );
        }
        outcome
    }

    fn set_resource(&mut self, resource: &Resource) {
        self.exporter.set_resource(resource);
    }
}
