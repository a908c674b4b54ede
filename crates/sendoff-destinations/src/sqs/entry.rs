//! Turns a message into a batch entry that keeps SQS's rules.

use std::collections::{BTreeMap, HashMap};

use aws_sdk_sqs::types::{MessageAttributeValue, SendMessageBatchRequestEntry};
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use sendoff_core::{Delivery, Failure, SavedMessage};
use sha2::{Digest, Sha256};

/// For one message with its attributes, and also for a whole request.
pub(super) const MAX_BYTES: usize = 1_048_576;
const MAX_ATTRIBUTES: usize = 10;
const MAX_NAME_BYTES: usize = 256;
const MAX_GROUP_BYTES: usize = 128;

const DATA_TYPE: &str = "String";

/// The attribute for the headers that cannot have one of their own.
const OTHER_HEADERS: &str = "sendoff_headers";

pub(super) struct Entry {
    /// The message's place in the relay's batch, which is also the entry's id.
    pub(super) place: usize,
    /// The size as SQS counts it, at most [`MAX_BYTES`].
    pub(super) bytes: usize,
    pub(super) request: SendMessageBatchRequestEntry,
}

impl Entry {
    pub(super) fn new(place: usize, delivery: &Delivery, fifo: bool) -> Result<Self, Failure> {
        let message = delivery.message();
        let payload = message.payload();
        let attributes = attributes(message)?;
        let sizes = attributes
            .iter()
            .map(|(name, value)| name.len() + DATA_TYPE.len() + value.len());
        let bytes = payload.len() + sizes.sum::<usize>();
        if bytes > MAX_BYTES {
            return Err(Failure::permanent(format!(
                "the message has {bytes} bytes with its attributes, and SQS takes {MAX_BYTES}; \
                 send a reference to the data instead"
            )));
        }
        // Escaping it here would break the promise that the payload arrives byte for byte.
        if let Some(code) = forbidden_in(payload) {
            return Err(Failure::permanent(format!(
                "the payload has a raw U+{code:04X}, which SQS forbids; \
                 write it as the JSON escape \\u{code:04x}"
            )));
        }

        let mut values = HashMap::new();
        for (name, text) in attributes {
            let value = MessageAttributeValue::builder().data_type(DATA_TYPE);
            values.insert(name.to_owned(), value.string_value(text).build()?);
        }
        let request = SendMessageBatchRequestEntry::builder()
            .id(place.to_string())
            .message_body(payload)
            .set_message_attributes(Some(values))
            .set_message_group_id(fifo.then(|| group(message)))
            .set_message_deduplication_id(fifo.then(|| deduplication_id(delivery)))
            .build()?;
        Ok(Self {
            place,
            bytes,
            request,
        })
    }
}

fn attributes(message: &SavedMessage) -> Result<Vec<(&str, String)>, Failure> {
    let id = message.id().to_string();
    let ours = [
        ("message_id", Some(id.as_str())),
        ("event_type", Some(message.event_type())),
        ("aggregate_type", Some(message.aggregate_type())),
        ("aggregate_id", Some(message.aggregate_id())),
        ("idempotency_key", message.idempotency_key()),
    ];
    let mut attributes = Vec::new();
    for (name, value) in ours {
        if let Some(code) = value.and_then(forbidden_in) {
            return Err(Failure::permanent(format!(
                "{name} has the character U+{code:04X}, which SQS forbids; remove it"
            )));
        }
        attributes.extend(value.map(|value| (name, value.to_owned())));
    }

    let is_taken = |name: &str| name == OTHER_HEADERS || ours.iter().any(|ours| ours.0 == name);
    let (mut own, mut others): (Vec<_>, Vec<_>) = (message.headers().iter())
        .partition(|(name, value)| !is_taken(name) && can_be_attribute(name, value));
    let room = MAX_ATTRIBUTES - attributes.len();
    if own.len() > room || !others.is_empty() {
        // Tracing libraries look for real attributes.
        own.sort_by_key(|(name, _)| !matches!(&*name.to_lowercase(), "traceparent" | "tracestate"));
        others.extend(own.drain(own.len().min(room - 1)..));
        let json = serde_json::to_string(&BTreeMap::from_iter(others))?;
        let json = json
            .replace('\u{fffe}', r"\ufffe")
            .replace('\u{ffff}', r"\uffff");
        attributes.push((OTHER_HEADERS, json));
    }
    attributes.extend(own.iter().map(|&(name, value)| (&**name, value.clone())));
    Ok(attributes)
}

fn can_be_attribute(name: &str, value: &str) -> bool {
    let allowed = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '-';
    let is_part = |part: &str| !part.is_empty() && part.chars().all(allowed);
    let lower = name.to_ascii_lowercase();
    name.len() <= MAX_NAME_BYTES
        && name.split('.').all(is_part)
        && !lower.starts_with("aws.")
        && !lower.starts_with("amazon.")
        && !value.trim().is_empty()
        && forbidden_in(value).is_none()
}

/// The first character that XML forbids, and SQS with it.
fn forbidden_in(text: &str) -> Option<u32> {
    let allowed = |c| matches!(c, '\t' | '\n' | '\r' | ' '..='\u{fffd}' | '\u{10000}'..);
    text.chars().find(|&c| !allowed(c)).map(u32::from)
}

/// `type:id`, where the first colon is the divider. A hash has no colon, so no two forms collide.
fn group(message: &SavedMessage) -> String {
    const IN_ID: &AsciiSet = &CONTROLS.add(b' ').add(b'%');
    const IN_TYPE: &AsciiSet = &IN_ID.add(b':');

    let kind = utf8_percent_encode(message.aggregate_type(), IN_TYPE);
    let id = utf8_percent_encode(message.aggregate_id(), IN_ID);
    let group = format!("{kind}:{id}");
    if group.len() <= MAX_GROUP_BYTES {
        return group;
    }
    let hash = Sha256::digest(group);
    hash.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// The same for every attempt, so that SQS drops a resend, and another for each replay.
fn deduplication_id(delivery: &Delivery) -> String {
    let id = delivery.message().id();
    match delivery.replays() {
        0 => id.to_string(),
        replays => format!("{id}-{replays}"),
    }
}
