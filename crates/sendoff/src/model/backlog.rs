//! The backlog: where a delivery waits when it cannot wait in memory.

use super::{DestinationId, MessageKey, MessageRow, Shards};
use crate::time::Micros;

/// Names a line: the deliveries that one destination must take in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct QueueKey {
    pub destination: DestinationId,
    /// Of the aggregate, or of the message where the destination is unordered. Never negative.
    pub hash: i64,
}

/// A line that has deliveries. They hold the positions `head..head + length`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct QueueRow {
    pub key: QueueKey,
    pub head: i64,
    pub length: i64,
    /// When its first delivery may be sent. `None` while a failed one holds it.
    pub due_at: Option<Micros>,
    /// Whether its first delivery has failed before.
    pub tried: bool,
}

impl QueueRow {
    /// Positions start from the hash, so that lines all but never share one, and runs of many
    /// lines can be read with one list of positions.
    pub fn empty(key: QueueKey) -> Self {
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
pub(crate) struct QueueQuery {
    pub destination: DestinationId,
    pub shards: Shards,
    pub search: QueueSearch,
    pub due_by: Micros,
    pub limit: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum QueueSearch {
    /// Those that are due, longest due first.
    Oldest,
    /// Those that became due after a time and have not been tried, newest first.
    NewestUntried { after: Micros },
    /// The same, oldest first.
    OldestUntried { after: Micros },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum DeliveryState {
    Waiting,
    /// Only a delivery that met a failure or an operator is kept once delivered.
    Delivered,
    Failed,
    /// It keeps its position until its line passes it, because a relay may have it in memory.
    Skipped,
}

impl DeliveryState {
    /// Whether it keeps its message from being completed.
    pub fn is_open(self) -> bool {
        matches!(self, Self::Waiting | Self::Failed)
    }
}

/// One message's state at one destination.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct DeliveryRow {
    pub message: MessageKey,
    pub queue: QueueKey,
    /// `None` once it has left its line, and while it waits for the router to let it join.
    pub position: Option<i64>,
    pub state: DeliveryState,
    pub progress: Progress,
    pub error: Option<String>,
    pub marks: OperatorMarks,
}

impl DeliveryRow {
    /// One that has not been tried, and is in no line yet.
    pub fn new(message: MessageKey, queue: QueueKey) -> Self {
        Self {
            message,
            queue,
            position: None,
            state: DeliveryState::Waiting,
            progress: Progress::default(),
            error: None,
            marks: OperatorMarks::default(),
        }
    }

    pub fn is_rejoining(&self) -> bool {
        self.state == DeliveryState::Waiting && self.position.is_none()
    }

    pub fn is_first_of(&self, queue: &QueueRow) -> bool {
        self.queue == queue.key && self.position == Some(queue.head)
    }
}

/// What operators have done to a delivery.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct OperatorMarks {
    pub replays: u32,
    pub replayed_at: Option<Micros>,
    pub skipped_at: Option<Micros>,
}

/// A message that waits outside every line, for the router.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct PostponedRow {
    pub message: MessageKey,
    pub due_at: Micros,
    pub reason: PostponeReason,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum PostponeReason {
    Scheduled,
    /// No destination has matched it.
    Unmatched,
    /// It has been routed, and an operator wants some of its deliveries back in their lines.
    Rejoining,
}

/// What is at a position of a line. Either part is missing if someone has deleted it.
pub(crate) type QueueEntry = (Option<DeliveryRow>, Option<MessageRow>);

/// What is known of a delivery's attempts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Progress {
    pub attempts: u32,
    /// The failures that were charged to the message.
    pub retry_count: u32,
    /// When the last attempt began.
    pub tried_at: Option<Micros>,
    /// When it first met a failure that may be its own fault.
    pub first_failed_at: Option<Micros>,
    /// It was seen to fail while others got through.
    pub blamed: bool,
    /// Its last attempt was recorded beforehand, and no outcome followed.
    pub suspect: bool,
}
