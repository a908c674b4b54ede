//! A message that has been read into memory, and the hash that picks its queue.

use std::sync::Arc;

use sendoff_core::SavedMessage;
use sha2::{Digest, Sha256};

use crate::model::{MessageKey, MessageRow};

/// A message in memory. Its clones share the payload.
#[derive(Clone)]
pub(super) struct LoadedMessage {
    pub key: MessageKey,
    pub message: Arc<SavedMessage>,
    /// The hash of its aggregate type and aggregate id.
    pub aggregate: i64,
    pub bytes: usize,
    /// Why it cannot be sent to any destination.
    pub defect: Option<Arc<str>>,
}

impl LoadedMessage {
    pub fn new(row: MessageRow) -> Self {
        Self {
            key: row.key(),
            aggregate: queue_hash(&row.record.message, true),
            bytes: if row.omitted { 0 } else { row.bytes },
            defect: row.defect.map(Arc::from),
            message: Arc::new(row.record.message),
        }
    }

    pub fn queue_hash(&self, ordered: bool) -> i64 {
        if ordered {
            self.aggregate
        } else {
            queue_hash(&self.message, false)
        }
    }
}

/// The hash is stored in the backlog, so it must never change. A collision is harmless: the two
/// aggregates merely share a queue.
fn queue_hash(message: &SavedMessage, ordered: bool) -> i64 {
    let mut hash = Sha256::new();
    if ordered {
        hash.update(message.aggregate_type());
        hash.update([0xff]); // No UTF-8 text has this byte.
        hash.update(message.aggregate_id());
    } else {
        hash.update(message.id().as_u128().to_be_bytes());
    }
    let digest = hash.finalize();
    digest
        .iter()
        .take(8)
        .fold(0, |sum, &byte| sum << 8 | i64::from(byte))
        & i64::MAX
}

#[cfg(test)]
mod tests {
    use sendoff_core::{Message, MessageId};

    use super::*;

    #[test]
    fn the_stored_hash_is_fixed() {
        let hash = |kind: &str, id: &str| {
            let message = Message::new(kind, id, "E", "{}");
            queue_hash(
                &SavedMessage::new(MessageId::from_u128(1), std::time::UNIX_EPOCH, message),
                true,
            )
        };
        // printf 'ORDER\xff42' | sha256sum: the first 8 bytes, less the top bit.
        assert_eq!(hash("ORDER", "42"), 0x2158_6c73_b8de_67ac);
        assert_ne!(hash("ORDER4", "2"), hash("ORDER", "42"));
    }
}
