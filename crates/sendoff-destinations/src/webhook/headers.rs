use std::time::UNIX_EPOCH;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use sendoff_core::{Delivery, Failure};

use super::Secret;

/// All but the unreserved characters of a URL, so that every decoder gives the same text.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'~');

// Ours and HTTP's. A message's header of such a name is dropped.
const RESERVED_PREFIXES: [&str; 4] = ["content-", "proxy-", "sendoff-", "webhook-"];
const RESERVED_NAMES: [&str; 13] = [
    "accept",
    "accept-encoding",
    "authorization",
    "connection",
    "expect",
    "host",
    "http2-settings",
    "keep-alive",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
    "user-agent",
];

/// The headers of one attempt, signed now.
pub(super) fn of(delivery: &Delivery, secrets: &[Secret]) -> Result<HeaderMap, Failure> {
    let message = delivery.message();
    let mut headers = HeaderMap::new();
    let mut add = |name: &str, value: &str| append(&mut headers, name, value);

    let id = message.id().to_string();
    let now = UNIX_EPOCH.elapsed().unwrap_or_default();
    let timestamp = now.as_secs().to_string();
    add("content-type", "application/json")?;
    add("webhook-id", &id)?;
    add("webhook-timestamp", &timestamp)?;
    if !secrets.is_empty() {
        let sign = |secret: &Secret| secret.sign(&id, &timestamp, message.payload());
        let signatures: Vec<_> = secrets.iter().map(sign).collect();
        add("webhook-signature", &signatures.join(" "))?;
    }

    let escape = |text| utf8_percent_encode(text, ESCAPED).to_string();
    add("sendoff-event-type", &escape(message.event_type()))?;
    add("sendoff-aggregate-type", &escape(message.aggregate_type()))?;
    add("sendoff-aggregate-id", &escape(message.aggregate_id()))?;
    if let Some(key) = message.idempotency_key() {
        add("sendoff-idempotency-key", &escape(key))?;
    }
    add("sendoff-attempt", &delivery.attempt().to_string())?;

    for (name, value) in message.headers() {
        if !is_reserved(&name.to_ascii_lowercase()) {
            // HTTP/1 ignores white space around a value, and HTTP/2 forbids it.
            add(name, value.trim_matches([' ', '\t']))?;
        }
    }
    Ok(headers)
}

fn is_reserved(name: &str) -> bool {
    RESERVED_NAMES.contains(&name) || RESERVED_PREFIXES.iter().any(|p| name.starts_with(p))
}

fn append(headers: &mut HeaderMap, name: &str, value: &str) -> Result<(), Failure> {
    let refuse = |problem: &str| {
        let name: String = name.chars().take(64).collect();
        Failure::permanent(format!("the header {name:?} {problem}"))
    };
    let name = HeaderName::try_from(name)
        .map_err(|_| refuse("has a name that HTTP forbids; use ASCII letters, digits and -"))?;
    let value = HeaderValue::from_bytes(value.as_bytes())
        .map_err(|_| refuse("has a control character in its value; remove or encode it"))?;
    (headers.try_append(name, value)).map_err(|_| refuse("is one too many; send fewer"))?;
    Ok(())
}
