//! What reading the outbox gives back. These are copies: changing one changes nothing stored.

use std::time::SystemTime;

use sendoff_core::SavedMessage;

use crate::Status;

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
