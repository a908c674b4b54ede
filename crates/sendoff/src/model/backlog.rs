//! The backlog: where a delivery waits when it cannot wait in memory.

use super::{DestinationId, MessageKey, MessageRow, Shards};
use crate::time::Micros;

/// Names a line: the deliveries that one destination must take in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct LineKey {
    pub destination: DestinationId,
    /// Of the aggregate, or of the message where the destination is unordered. Never negative.
    pub hash: i64,
}

/// A line that has deliveries. They hold the positions `head..head + length`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct LineRow {
    pub key: LineKey,
    pub head: i64,
    pub length: i64,
    /// When its first delivery may be sent. `None` while a failed one holds it.
    pub due_at: Option<Micros>,
    /// Whether its first delivery has failed before.
    pub tried: bool,
}

impl LineRow {
    /// Positions start from the hash, so that lines all but never share one, and runs of many
    /// lines can be read with one list of positions.
    pub fn empty(key: LineKey) -> Self {
        Self {
            key,
            head: key.hash / 2,
            length: 0,
            due_at: None,
            tried: false,
        }
    }

    pub fn end(&self) -> i64 {
        self.head + self.length
    }
}

/// A search among one destination's lines.
#[derive(Clone, Debug)]
pub(crate) struct LineQuery {
    pub destination: DestinationId,
    pub shards: Shards,
    pub search: LineSearch,
    pub due_by: Micros,
    pub limit: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum LineSearch {
    /// Those that are due, longest due first.
    Oldest,
    /// Those that became due after a time and have not been tried, newest first.
    NewestUntried { after: Micros },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum DeliveryState {
    Waiting,
    /// Only a delivery that met a failure is kept once delivered.
    Delivered,
    Failed,
}

/// One message's state at one destination.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct DeliveryRow {
    pub message: MessageKey,
    pub line: LineKey,
    /// `None` once it has left its line.
    pub position: Option<i64>,
    pub state: DeliveryState,
    pub progress: Progress,
    pub error: Option<String>,
}

/// What is at a position of a line. Either part is missing if someone has deleted it.
pub(crate) type Found = (Option<DeliveryRow>, Option<MessageRow>);

/// What is known of a delivery's attempts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Progress {
    pub attempts: u32,
    /// The failures that were charged to the message.
    pub retry_count: u32,
    /// When the last attempt began.
    pub tried_at: Option<Micros>,
    /// When the first charged failure came.
    pub first_failed_at: Option<Micros>,
    /// It was seen to fail while others got through.
    pub blamed: bool,
    /// Its last attempt was recorded beforehand, and no outcome followed.
    pub suspect: bool,
}

impl Progress {
    /// Takes back a charge that turned out to be an outage's.
    pub fn refund(&mut self) {
        self.retry_count = self.retry_count.saturating_sub(1);
        self.blamed = false;
        if self.retry_count == 0 {
            self.first_failed_at = None;
        }
    }
}
