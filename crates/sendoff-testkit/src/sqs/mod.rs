//! Two stand-ins for Amazon SQS: moto shows that the calls work, and the fake enforces the limits.

mod fake;
mod moto;
mod rules;
mod sns;

use std::collections::BTreeMap;

use sendoff_core::MessageId;

pub use fake::{EntryReply, FakeSqs, SqsOutage};
pub use moto::Moto;

/// A message in a queue.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SqsMessage {
    /// The body.
    pub body: String,
    /// The message attributes, which are all of the type `String`.
    pub attributes: BTreeMap<String, String>,
    /// `MessageGroupId`.
    pub group_id: Option<String>,
    /// `MessageDeduplicationId`.
    pub deduplication_id: Option<String>,
}

impl SqsMessage {
    /// The `message_id` attribute.
    pub fn message_id(&self) -> MessageId {
        let id = self.attributes.get("message_id");
        let id = id.expect("a message_id attribute");
        id.parse().expect("a UUID in message_id")
    }
}
