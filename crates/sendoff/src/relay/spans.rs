//! Adds an OpenTelemetry span for each attempt to the trace that a message carries.

use std::collections::HashMap;
use std::time::Duration;

use opentelemetry::context::FutureExt;
use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::{Span, SpanKind, Status, TraceContextExt, Tracer};
use opentelemetry::{Context, KeyValue, global};
use opentelemetry_sdk::propagation::TraceContextPropagator;
use sendoff_core::{Delivery, Failure};

use super::Sender;
use crate::traces::{TRACEPARENT, headers_of};

/// Sends a batch with one span for each message. The destination sees the span as the message's
/// `traceparent`, so the receiver's spans become its children.
pub(crate) async fn send(
    destination: &str,
    sender: &dyn Sender,
    batch: &[Delivery],
    timeout: Duration,
) -> Vec<Result<(), Failure>> {
    let tracer = global::tracer("sendoff");
    let spans: Vec<_> = batch
        .iter()
        .map(|delivery| start(&tracer, destination, delivery))
        .collect();
    if spans.iter().all(Option::is_none) {
        return sender.send(batch, timeout).await;
    }
    let traced = batch.iter().zip(&spans).map(|(delivery, span)| {
        match span
            .as_ref()
            .and_then(|span| headers_of(span).remove(TRACEPARENT))
        {
            Some(traceparent) => delivery.clone().with_traceparent(&traceparent),
            None => delivery.clone(),
        }
    });
    // With a single message, its span is made current, so that a handler's own spans become
    // children of the attempt.
    let current = match &spans[..] {
        [Some(only)] => only.clone(),
        _ => Context::new(),
    };
    let traced: Vec<_> = traced.collect();
    let results = sender.send(&traced, timeout).with_context(current).await;
    for (span, result) in spans.iter().zip(&results) {
        let Some(span) = span.as_ref().map(Context::span) else {
            continue;
        };
        if let Err(failure) = result {
            span.set_attribute(KeyValue::new("error.type", format!("{:?}", failure.kind())));
            span.set_status(Status::error(failure.reason().to_owned()));
        }
        span.end();
    }
    results
}

/// Starts the span of one attempt. Returns `None` if the message has no trace and this process
/// records none.
fn start(tracer: &global::BoxedTracer, destination: &str, delivery: &Delivery) -> Option<Context> {
    let message = delivery.message();
    let headers = message.headers().iter();
    let headers = headers.filter(|(name, _)| name.starts_with(['t', 'T']));
    let headers: HashMap<_, _> = headers
        .map(|(name, value)| (name.to_ascii_lowercase(), value.clone()))
        .collect();
    let parent = TraceContextPropagator::new().extract_with_context(&Context::new(), &headers);
    let builder = tracer.span_builder("send").with_kind(SpanKind::Producer);
    let mut span = builder.start_with_context(tracer, &parent);
    if span.is_recording() {
        span.update_name(format!("send {destination}"));
        span.set_attributes([
            KeyValue::new("messaging.system", "sendoff"),
            KeyValue::new("messaging.operation.name", "send"),
            KeyValue::new("messaging.destination.name", destination.to_owned()),
            KeyValue::new("messaging.message.id", message.id().to_string()),
            KeyValue::new("sendoff.event_type", message.event_type().to_owned()),
            KeyValue::new(
                "sendoff.aggregate_type",
                message.aggregate_type().to_owned(),
            ),
            KeyValue::new("sendoff.aggregate_id", message.aggregate_id().to_owned()),
            KeyValue::new("sendoff.attempt", i64::from(delivery.attempt())),
        ]);
    }
    span.span_context()
        .is_valid()
        .then(|| parent.with_span(span))
}
