//! What the relay writes to an outbox row.

use super::{DestinationId, MessageKey};
use crate::Status;
use crate::time::Micros;

/// The relay's columns of an outbox row.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct StatusUpdate {
    pub status: Status,
    pub retry_count: u32,
    pub error: Option<String>,
    /// `None` leaves the column as it is.
    pub routed_to: Option<Vec<DestinationId>>,
    /// Whether the update applies even to a completed message, as a replay does.
    pub reopens: bool,
}

impl StatusUpdate {
    pub fn of(status: Status) -> Self {
        Self {
            status,
            retry_count: 0,
            error: None,
            routed_to: None,
            reopens: false,
        }
    }

    pub fn applies_to(&self, status: Status) -> bool {
        self.reopens || status.can_become(self.status)
    }
}

/// A status update that is kept in a side table, because its outbox row could not be updated.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct DeferredStatus {
    pub message: MessageKey,
    pub update: StatusUpdate,
    pub cause: String,
    pub since: Micros,
}

/// Whether a read locks its rows.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Locking {
    None,
    /// The read locks its rows until the commit, and leaves out rows that are already locked.
    SkipLocked,
}

/// A finished message, with its `processed_at`. These sort in the order that clean-up pages in.
pub(crate) type Finished = (Micros, MessageKey);
