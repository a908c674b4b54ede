//! How callers say which messages they mean, and what to do with them.

use std::fmt;
use std::str::FromStr;
use std::time::SystemTime;

use sendoff_core::MessageId;

use super::Action;
use crate::Status;
use crate::error::{Error, ErrorKind, quoted};

/// Names one message. It parses from either form.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum MessageRef {
    /// Its message id.
    Id(MessageId),
    /// Its row number.
    Row(i64),
}

impl From<MessageId> for MessageRef {
    fn from(id: MessageId) -> Self {
        Self::Id(id)
    }
}

impl FromStr for MessageRef {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let id = text.parse().map(Self::Id);
        id.or_else(|_| text.parse().map(Self::Row)).map_err(|_| {
            let text = quoted(text);
            let text = format!("{text} names no message; give a message id or a row number");
            Error::new(ErrorKind::InvalidInput, text)
        })
    }
}

impl fmt::Display for MessageRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Id(id) => id.fmt(f),
            Self::Row(row) => row.fmt(f),
        }
    }
}

/// Chooses the messages for which all that is set holds. The default chooses every message.
///
/// Texts compare exactly, and no character is a wildcard.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct MessageFilter {
    /// Any of these, unless it is empty. An unknown one is an error.
    pub ids: Vec<MessageRef>,
    /// Its status, or with `destination` its outcome there.
    pub status: Option<Status>,
    /// It was routed to this destination. `status`, `error` and `failed_since` then concern that
    /// destination alone, and so does a change.
    pub destination: Option<String>,
    /// Its event type.
    pub event_type: Option<String>,
    /// Its aggregate type.
    pub aggregate_type: Option<String>,
    /// Its aggregate id.
    pub aggregate_id: Option<String>,
    /// It has failed or awaits a retry, and its last error contains this.
    pub error: Option<String>,
    /// It was created at or after this time.
    pub since: Option<SystemTime>,
    /// It was created before this time.
    pub until: Option<SystemTime>,
    /// It was given up on at or after this time.
    pub failed_since: Option<SystemTime>,
    /// This action would change it. For a preview: a change sets this by itself.
    pub eligible_for: Option<Action>,
}

impl MessageFilter {
    /// The most `ids` that a filter can have.
    pub const MAX_IDS: usize = 10_000;

    /// Chooses one message.
    pub fn id(id: impl Into<MessageRef>) -> Self {
        Self {
            ids: vec![id.into()],
            ..Self::default()
        }
    }
}
