//! What reading the outbox gives back. These are copies: changing one changes nothing stored.

use std::time::{Duration, SystemTime};

use sendoff_core::{MessageId, SavedMessage};

use crate::Status;

/// The result of enqueueing one message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Enqueued {
    pub(crate) id: MessageId,
    pub(crate) duplicate: bool,
}

impl Enqueued {
    /// The message's id, or for a duplicate that of the first message with its key.
    pub fn id(&self) -> MessageId {
        self.id
    }

    /// Whether the idempotency key was taken, so that nothing was saved.
    pub fn is_duplicate(&self) -> bool {
        self.duplicate
    }
}

/// A row of the outbox.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Record {
    /// The row number, from the `id` column.
    pub row: i64,
    /// The message. A payload or headers beyond the limits are not loaded, and read as empty.
    pub message: SavedMessage,
    /// The outcome over all destinations.
    pub status: Status,
    /// The most failures that any destination has charged to it.
    pub retry_count: u32,
    /// When it was completed or failed.
    pub processed_at: Option<SystemTime>,
    /// Why it is failed or waiting for a retry.
    pub error_message: Option<String>,
}

/// The state of one outbox.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Overview {
    /// How many messages are `PENDING`.
    pub pending: u64,
    /// How many messages are `PROCESSING`.
    pub processing: u64,
    /// How many kept messages are `COMPLETED`.
    pub completed: u64,
    /// How many kept messages are `FAILED`.
    pub failed: u64,
    /// How many of the processing messages wait behind a failed one.
    pub held: u64,
    /// How many of the processing messages wait for their scheduled time.
    pub scheduled: u64,
    /// The age of the oldest message that is due and unfinished.
    pub lag: Option<Duration>,
    /// How many kept messages were completed in the last minute.
    pub completed_last_minute: u64,
    /// How many kept messages failed in the last minute.
    pub failed_last_minute: u64,
    /// The registered destinations, by name.
    pub destinations: Vec<DestinationOverview>,
    /// The relays whose lease has not run out.
    pub relays: Vec<RelayOverview>,
}

/// The state of one destination.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct DestinationOverview {
    /// Its name.
    pub name: String,
    /// Whether a running relay can send to it. If not, its messages wait.
    pub served: bool,
    /// Why it counts as down, if it does.
    pub outage: Option<String>,
    /// How many messages wait in its backlog, the held ones included.
    pub waiting: u64,
    /// How many kept messages it gave up on.
    pub failed: u64,
}

/// A running relay.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RelayOverview {
    /// The id that its logs carry.
    pub id: String,
    /// When it joined.
    pub started_at: SystemTime,
    /// Whether it is the one that reads new messages.
    pub routing: bool,
    /// The destinations that it is sending to, in whole or in part.
    pub sending: Vec<String>,
}
