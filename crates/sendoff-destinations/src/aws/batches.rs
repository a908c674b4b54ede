//! Sends to an AWS service that accepts ten entries in a request, and reports a result for each.

use sendoff_core::{Delivery, Failure, FailureKind};

use super::failure::{CodeClassifier, classify};
use crate::{Outcomes, error_response, timeout_cause};

pub(crate) const MAX_ENTRIES: usize = 10;

pub(crate) trait Service: Sync {
    type Entry: Send + Sync;
    /// The most bytes in a request. A single larger entry is sent alone.
    const REQUEST_BYTES: usize;

    /// Returns the entry, and its size as the service counts it.
    fn entry(&self, delivery: &Delivery) -> Result<(Self::Entry, usize), Failure>;

    /// One outcome for each entry, or the failure of the whole request.
    fn request(
        &self,
        entries: &[&Self::Entry],
    ) -> impl Future<Output = Result<Outcomes, Failure>> + Send;
}

/// Sends the batch in as few requests as the limits allow.
///
/// One bad entry can make the service reject a whole request. The entries of such a request are
/// sent again one at a time, so that only the bad message fails.
pub(crate) async fn send<S: Service>(service: &S, batch: &[Delivery]) -> Outcomes {
    use FailureKind::{Throttled, Unavailable, Unreachable};

    let (mut entries, mut results) = (Vec::new(), Vec::new());
    for (index, delivery) in batch.iter().enumerate() {
        let made = service.entry(delivery);
        results.push(made.map(|(entry, bytes)| entries.push((index, entry, bytes))));
    }
    // `suspects` is the number of upcoming entries that must be sent alone.
    let (mut rest, mut suspects) = (&entries[..], 0_usize);
    while !rest.is_empty() {
        let sizes = rest.iter().map(|&(_, _, bytes)| bytes);
        let mut count = if suspects > 0 {
            1
        } else {
            count_that_fit(sizes, S::REQUEST_BYTES)
        };
        suspects = suspects.saturating_sub(1);
        let next = Vec::from_iter(rest[..count].iter().map(|(_, entry, _)| entry));
        let reply = timeout_cause::scope(batch, service.request(&next)).await;
        match reply.as_ref().map_err(Failure::kind) {
            Ok(_) | Err(Unavailable) => {}
            // The remaining requests would fail in the same way, so their entries share this
            // failure.
            Err(Throttled | Unreachable) => count = rest.len(),
            Err(_) if count > 1 => {
                suspects = count;
                continue;
            }
            Err(_) => {}
        }
        let outcomes = reply.unwrap_or_else(|failure| vec![Err(failure); count]);
        for (&(index, ..), outcome) in rest[..count].iter().zip(outcomes) {
            results[index] = outcome;
        }
        rest = &rest[count..];
    }
    results
}

fn count_that_fit(sizes: impl Iterator<Item = usize>, limit: usize) -> usize {
    let mut bytes = 0;
    let fits = |size: &usize| {
        bytes += size;
        bytes <= limit
    };
    sizes.take(MAX_ENTRIES).take_while(fits).count().max(1)
}

/// The service's result for one entry.
pub(crate) enum EntryResult<'a> {
    /// The service returned an id for the entry.
    Accepted,
    Refused {
        code: &'a str,
        text: Option<&'a str>,
        is_senders_fault: bool,
    },
    Missing,
}

impl EntryResult<'_> {
    pub fn outcome(self, peer: &str, classify_code: CodeClassifier) -> Result<(), Failure> {
        match self {
            Self::Accepted => Ok(()),
            Self::Refused {
                code,
                text,
                is_senders_fault,
            } => {
                let text = text.unwrap_or_default();
                let (kind, reason) = classify(peer, code, text, classify_code);
                let kind = kind.unwrap_or(match is_senders_fault {
                    true => FailureKind::Rejected,
                    false => FailureKind::Error,
                });
                Err(Failure::new(kind, reason)
                    .with_detail(error_response::excerpt(text.as_bytes())))
            }
            Self::Missing => {
                let reason = format!("{peer} left the message out of its answer");
                Err(Failure::new(FailureKind::Error, reason))
            }
        }
    }
}

/// Finds an entry's result in a response from SQS or SNS. This is a macro because their types
/// differ only in name.
macro_rules! entry_result {
    ($reply:expr, $id:expr) => {{
        use $crate::aws::batches::EntryResult;
        let id = $id.to_string();
        let failed = $reply.failed().iter().find(|entry| entry.id() == id);
        let is_accepted = $reply.successful().iter().any(|entry| {
            let [its_id, made]: [Option<&str>; 2] = [entry.id().into(), entry.message_id().into()];
            its_id == Some(&*id) && made.is_some_and(|made| !made.is_empty())
        });
        match failed {
            Some(entry) => EntryResult::Refused {
                code: entry.code(),
                text: entry.message(),
                is_senders_fault: entry.sender_fault(),
            },
            None if is_accepted => EntryResult::Accepted,
            None => EntryResult::Missing,
        }
    }};
}
pub(crate) use entry_result;
