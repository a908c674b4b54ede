use super::{DestinationId, MessageKey, Progress, QueueKey};
use crate::time::Micros;

/// One thing for the store to record. A relay's changes are applied in order.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Change {
    /// The router is done with a message. Each destination that is still owed it gets an
    /// `Append` in the same write, so without any it is completed.
    Routed {
        message: MessageKey,
        to: Vec<DestinationId>,
    },
    /// A message waits outside every line: for its time, or for a destination to match it.
    Postponed {
        message: MessageKey,
        until: Micros,
        retry_count: u32,
        error: Option<String>,
    },
    /// A postponed message's wait is over.
    Resumed { message: MessageKey },
    /// No destination matched a message for as long as it could be retried.
    Unroutable {
        message: MessageKey,
        retry_count: u32,
        error: String,
    },
    /// A delivery joins the end of a line.
    Append {
        queue: QueueKey,
        message: MessageKey,
    },
    /// Likewise, if an operator has asked for that. Otherwise nothing happens.
    Rejoin {
        queue: QueueKey,
        message: MessageKey,
    },
    /// A line's first delivery was found skipped, and leaves it unsent.
    Passed {
        queue: QueueKey,
        message: MessageKey,
    },
    /// What became of an attempt at a line's first delivery.
    Attempt {
        queue: QueueKey,
        message: MessageKey,
        outcome: Outcome,
        progress: Progress,
        error: Option<String>,
    },
    /// The message at a line's first position is no longer in the outbox.
    Vanished {
        queue: QueueKey,
        position: i64,
        message: Option<MessageKey>,
    },
}

impl Change {
    /// The line and the message that a change to the backlog is about.
    pub fn subject(&self) -> Option<(QueueKey, Option<MessageKey>)> {
        match *self {
            Self::Append { queue, message }
            | Self::Rejoin { queue, message }
            | Self::Passed { queue, message }
            | Self::Attempt { queue, message, .. } => Some((queue, Some(message))),
            Self::Vanished { queue, message, .. } => Some((queue, message)),
            Self::Routed { .. }
            | Self::Postponed { .. }
            | Self::Resumed { .. }
            | Self::Unroutable { .. } => None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Outcome {
    /// About to be sent, and charged in advance in case it kills the process.
    Starting,
    Delivered,
    RetryAt(Micros),
    /// Failed, and keeps its place at the front.
    Hold,
    /// Failed, and lets its line go on.
    Release,
}
