//! Stores the producer's OpenTelemetry trace in a message's headers, so that the relay can continue
//! the trace when it sends the message.

use std::collections::HashMap;

use opentelemetry::Context;
use opentelemetry::propagation::TextMapPropagator;
use opentelemetry_sdk::propagation::TraceContextPropagator;
use sendoff_core::Message;

pub(crate) const TRACEPARENT: &str = "traceparent";

/// Adds the current trace, unless the message already has a trace or the headers would exceed their
/// limits.
pub(crate) fn with_current_trace(message: Message) -> Message {
    let has_trace = message
        .headers()
        .keys()
        .any(|name| name.eq_ignore_ascii_case(TRACEPARENT));
    let current = headers_of(&Context::current());
    if has_trace || current.is_empty() {
        return message;
    }
    let add = |message: Message, (name, value): (String, String)| match value.is_empty() {
        true => message,
        false => message.with_header(name, value),
    };
    // A stand-in message is validated, because the real payload can be large.
    let headers = message.headers().clone().into_iter().chain(current.clone());
    match headers
        .fold(Message::new("-", "-", "-", "0"), add)
        .validate()
    {
        Ok(()) => current.into_iter().fold(message, add),
        Err(_) => message,
    }
}

/// The W3C headers that pass a trace on. There are none if the context has no trace.
pub(crate) fn headers_of(context: &Context) -> HashMap<String, String> {
    let mut headers = HashMap::new();
    TraceContextPropagator::new().inject_context(context, &mut headers);
    headers
}
