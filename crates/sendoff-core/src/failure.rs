use std::error::Error;
use std::fmt;
use std::time::Duration;

use crate::limits;

/// Whether the message or the destination caused a failure. This decides what the relay does next.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum FailureKind {
    /// Counts against the message, unless many aggregates in a row fail this way, which is an
    /// outage. Examples are an HTTP 500, a timeout and a handler's error.
    Error,
    /// The message is the problem, although a retry may work. An example is an HTTP 400.
    Rejected,
    /// The destination can never accept the message, so the message fails at once.
    Permanent,
    /// The destination is the problem, unless this message keeps failing while others succeed.
    /// Examples are an HTTP 503 and an HTTP 401.
    Unavailable,
    /// The destination is the problem, because it never saw the message. An example is a refused
    /// connection.
    Unreachable,
    /// The destination asks for less traffic. This never counts towards a message's retry limit.
    Throttled,
}

/// Why a destination or a handler did not accept a message.
///
/// `?` turns any error into a failure of the kind [`FailureKind::Error`].
///
/// ```
/// use sendoff_core::{Failure, FailureKind};
///
/// fn quantity(text: &str) -> Result<u32, Failure> {
///     match text.parse()? {
///         0 => Err(Failure::permanent("an order of nothing")),
///         quantity => Ok(quantity),
///     }
/// }
///
/// assert_eq!(quantity("x").unwrap_err().kind(), FailureKind::Error);
/// assert_eq!(quantity("0").unwrap_err().kind(), FailureKind::Permanent);
/// ```
// Not a `std::error::Error`, because that would rule out the conversion that `?` needs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    kind: FailureKind,
    reason: String,
    detail: Option<String>,
    delay: Option<Duration>,
}

impl Failure {
    /// Creates a failure of any kind. The reason is logged and stored, so keep secrets out of it.
    pub fn new(kind: FailureKind, reason: impl fmt::Display) -> Self {
        Self {
            kind,
            reason: printable(&reason.to_string()),
            detail: None,
            delay: None,
        }
    }

    /// Fails the message without any retry.
    pub fn permanent(reason: impl fmt::Display) -> Self {
        Self::new(FailureKind::Permanent, reason)
    }

    /// Reports that the downstream service is down. Sending pauses, and the attempt does not count
    /// towards the retry limit.
    pub fn unavailable(reason: impl fmt::Display) -> Self {
        Self::new(FailureKind::Unavailable, reason)
    }

    /// Asks for another attempt after `delay`, in place of the back-off. The attempt counts towards
    /// the retry limit.
    pub fn retry_after(delay: Duration, reason: impl fmt::Display) -> Self {
        Self::new(FailureKind::Rejected, reason).with_delay(delay)
    }

    /// Sets how long to wait. The wait applies to the message if the message is the problem, and
    /// otherwise to the whole destination.
    #[must_use]
    pub fn with_delay(mut self, delay: Duration) -> Self {
        self.delay = Some(delay);
        self
    }

    /// Adds text that is stored but never logged, such as a reply that may quote the payload.
    #[must_use]
    pub fn with_detail(mut self, detail: impl fmt::Display) -> Self {
        self.detail = Some(printable(&detail.to_string())).filter(|text| !text.is_empty());
        self
    }

    /// The kind of failure.
    pub fn kind(&self) -> FailureKind {
        self.kind
    }

    /// The text for logs.
    pub fn reason(&self) -> &str {
        &self.reason
    }

    /// The wait that was asked for.
    pub fn delay(&self) -> Option<Duration> {
        self.delay
    }
}

/// The text that is stored: the reason and the detail, on one line of at most 2 KiB.
impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.detail {
            Some(detail) => f.write_str(&printable(&format!("{}: {detail}", self.reason))),
            None => f.write_str(&self.reason),
        }
    }
}

impl<E: Into<Box<dyn Error>>> From<E> for Failure {
    fn from(error: E) -> Self {
        let error = error.into();
        let mut reason = error.to_string();
        for cause in std::iter::successors(error.source(), |&e| e.source()).take(8) {
            let cause = cause.to_string();
            if !reason.contains(&cause) {
                reason = format!("{reason}: {cause}");
            }
        }
        Self::new(FailureKind::Error, reason)
    }
}

/// Reduces text to one bounded line that is safe for a database, a log and a terminal.
fn printable(text: &str) -> String {
    let words = text.split(|c: char| c.is_control() || c.is_whitespace());
    let mut line = String::new();
    for word in words.filter(|word| !word.is_empty()) {
        if !line.is_empty() {
            line.push(' ');
        }
        line.push_str(word);
        if line.len() > limits::ERROR_BYTES {
            line.truncate(line.floor_char_boundary(limits::ERROR_BYTES - '…'.len_utf8()));
            line.push('…');
            break;
        }
    }
    line
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stored_text_is_one_short_line() {
        let failure = Failure::permanent("bad\0\r\n\x1b[2J reply").with_detail("😀".repeat(9000));
        let stored = failure.to_string();
        assert!(stored.starts_with("bad [2J reply: 😀"));
        assert!(stored.ends_with('…') && stored.len() <= limits::ERROR_BYTES);
        assert_eq!(failure.reason(), "bad [2J reply");
    }

    #[test]
    fn an_error_brings_its_causes() {
        #[derive(Debug, thiserror::Error)]
        #[error("stock was not reserved")]
        struct Outer(#[source] std::io::Error);

        let failure = Failure::from(Outer(std::io::Error::other("disk full")));
        assert_eq!(failure.reason(), "stock was not reserved: disk full");
    }
}
