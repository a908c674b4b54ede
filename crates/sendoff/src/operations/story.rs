//! One message's story.

use std::collections::BTreeMap;
use std::time::SystemTime;

use sendoff_core::MessageId;
use serde::Serialize;

use super::{DestinationState, MessageSummary};
use crate::json::instant;

/// All that is known of one message.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Story {
    /// What a list shows of it. In JSON its fields stand beside the others.
    #[serde(flatten)]
    pub message: MessageSummary,
    /// Its idempotency key.
    pub idempotency_key: Option<String>,
    /// Its own limit, in place of the destination's.
    pub max_retries: Option<u32>,
    /// Its headers.
    pub headers: BTreeMap<String, String>,
    /// The JSON text as stored, and in JSON a string. `None` if it is beyond the limit.
    pub payload: Option<String>,
    /// One for each destination that it was routed to, or would be routed to now, by name.
    pub deliveries: Vec<DeliveryStory>,
    /// The other destinations: their filters do not take it, or they were registered later.
    pub not_routed_to: Vec<String>,
    /// What would get it delivered. Empty if it needs no help.
    pub remedies: Vec<Remedy>,
    /// Why its row cannot be updated, and so still has an earlier status than this story.
    pub row_error: Option<String>,
}

/// A message's story at one destination.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct DeliveryStory {
    /// The destination's name.
    pub destination: String,
    /// Whether the destination is being sent to.
    pub destination_state: DestinationState,
    /// Why the destination counts as down, if it does.
    pub outage: Option<String>,
    /// How far the message has got.
    pub stage: Stage,
    /// The recorded attempts, since the last replay.
    pub attempts: u32,
    /// The failures that count against its budget.
    pub retry_count: u32,
    /// Why an attempt last failed. It stays after a success.
    pub last_error: Option<String>,
    /// When the last attempt began, if that was recorded.
    #[serde(serialize_with = "instant")]
    pub last_attempt_at: Option<SystemTime>,
    /// When it is due, if it is scheduled or retrying.
    #[serde(serialize_with = "instant")]
    pub next_attempt_at: Option<SystemTime>,
    /// The first message of its line, if that is another.
    pub behind: Option<Blocker>,
    /// When an operator last skipped it, or removed the destination.
    #[serde(serialize_with = "instant")]
    pub skipped_at: Option<SystemTime>,
    /// How many times it was replayed.
    pub replays: u32,
    /// When it was last replayed.
    #[serde(serialize_with = "instant")]
    pub replayed_at: Option<SystemTime>,
}

/// How far a message has got at one destination.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Stage {
    /// No relay has recorded anything yet. It may be on its way.
    Pending,
    /// It waits for its scheduled time.
    Scheduled,
    /// It is in the backlog, and goes when its turn comes.
    Queued,
    /// An attempt failed, and another will follow.
    Retrying,
    /// It waits behind a failed message.
    Held,
    /// The destination gave up on it.
    Failed,
    /// The destination accepted it.
    Delivered,
    /// An operator gave up on it.
    Skipped,
}

impl Stage {
    /// The word that JSON has for it.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Pending => "pending",
            Self::Scheduled => "scheduled",
            Self::Queued => "queued",
            Self::Retrying => "retrying",
            Self::Held => "held",
            Self::Failed => "failed",
            Self::Delivered => "delivered",
            Self::Skipped => "skipped",
        }
    }
}

/// The message at the front of a line.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Blocker {
    /// Its row number.
    pub row: i64,
    /// Its id.
    pub message_id: MessageId,
    /// How far it has got.
    pub stage: Stage,
    /// Why its last attempt failed.
    pub last_error: Option<String>,
    /// When it is due, if it is retrying.
    #[serde(serialize_with = "instant")]
    pub next_attempt_at: Option<SystemTime>,
    /// How many places of the line come before the message that waits, this one included.
    pub ahead: u64,
}

/// Something that an operator must do before a message can arrive.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Remedy {
    /// What to do.
    pub kind: RemedyKind,
    /// The message to retry or skip: this one, or the one that holds it.
    pub message_id: Option<MessageId>,
    /// Where, unless the message has not been routed.
    pub destination: Option<String>,
}

/// The kinds of [`Remedy`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum RemedyKind {
    /// Mend the cause of a failure and retry that message, or skip it.
    Retry,
    /// Resume the destination.
    Resume,
    /// Start a relay: one that has the destination, if one is named.
    StartRelay,
    /// Bring the destination back. The relay then goes on by itself.
    MendDestination,
    /// Configure a destination or a handler that takes the message.
    AddDestination,
}
