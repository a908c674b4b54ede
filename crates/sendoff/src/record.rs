//! A message with its status, as read from the outbox.

use std::time::SystemTime;

use sendoff_core::SavedMessage;

use crate::Status;

/// A copy of a row of the outbox. Changing it does not change the table.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Record {
    /// The row number, from the `id` column.
    pub row: i64,
    /// The message. A payload or headers beyond the limits are not loaded, and read as empty.
    pub message: SavedMessage,
    /// The outcome over all destinations.
    pub status: Status,
    /// How many failed attempts count towards the retry limit, at the destination that has the
    /// most.
    pub retry_count: u32,
    /// When the message became `COMPLETED` or `FAILED`.
    pub processed_at: Option<SystemTime>,
    /// Why the message has failed or is waiting for a retry.
    pub error_message: Option<String>,
}
