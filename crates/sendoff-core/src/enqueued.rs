use crate::MessageId;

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
