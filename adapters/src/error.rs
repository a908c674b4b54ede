use std::fmt;

use sendoff_core::InvalidMessage;
use sendoff_core::enqueue::Refusal;

/// How MySQL, PostgreSQL and SQLite say that a table is missing. Not every ORM gives the code.
const NO_TABLE: [&str; 3] = ["doesn't exist", "does not exist", "no such table"];

/// Why nothing was enqueued. `E` is the ORM's own error.
///
/// An invalid message is refused before the database sees it. After any other error, roll the
/// transaction back.
#[derive(Debug)]
#[non_exhaustive]
pub enum Error<E> {
    /// A message breaks a rule or a limit.
    InvalidMessage(InvalidMessage),
    /// A chosen message id is taken. A repeated idempotency key is no error.
    DuplicateId,
    /// This idempotency key was taken and freed again and again. Run the transaction again.
    KeyContended(String),
    /// The connection is in no transaction. Only Diesel's types allow that.
    NoTransaction,
    /// The database refused, or could not be reached. A deadlock comes as this.
    Database(E),
}

impl<E> Error<E> {
    pub(crate) fn refused(refusal: Refusal) -> Self {
        match refusal {
            Refusal::IdTaken => Self::DuplicateId,
            Refusal::KeyContended(key) => Self::KeyContended(key),
            Refusal::Unreadable(invalid) => Self::InvalidMessage(invalid),
        }
    }
}

impl<E: fmt::Display> fmt::Display for Error<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("cannot enqueue: ")?;
        match self {
            Self::InvalidMessage(invalid) => invalid.fmt(f),
            Self::DuplicateId => Refusal::IdTaken.fmt(f),
            Self::KeyContended(key) => Refusal::KeyContended(key.clone()).fmt(f),
            Self::NoTransaction => f.write_str(
                "no transaction is open; enqueue inside `connection.transaction`, beside your own writes",
            ),
            Self::Database(error) => {
                let text = error.to_string();
                f.write_str(&text)?;
                if NO_TABLE.iter().any(|words| text.contains(words)) {
                    f.write_str("; check the table's name, and run `sendoff migrate`")?;
                }
                Ok(())
            }
        }
    }
}

impl<E: std::error::Error + 'static> std::error::Error for Error<E> {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        match self {
            Self::InvalidMessage(invalid) => Some(invalid),
            Self::Database(error) => Some(error),
            _ => None,
        }
    }
}
