use crate::MessageId;

/// The result of enqueueing one message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Enqueued {
    pub(crate) id: MessageId,
    pub(crate) duplicate: bool,
}

impl Enqueued {
    /// The message's id. For a duplicate, this is the id of the first message with the same key.
    pub fn id(&self) -> MessageId {
        self.id
    }

    /// Whether the idempotency key was already used, so that nothing was saved.
    pub fn is_duplicate(&self) -> bool {
        self.duplicate
    }
}
