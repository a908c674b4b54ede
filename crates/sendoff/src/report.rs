//! What reading the outbox gives back. These are copies: changing one changes nothing stored.

use std::time::SystemTime;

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
