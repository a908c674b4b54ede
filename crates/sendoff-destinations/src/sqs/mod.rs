mod builder;
mod entry;
mod failure;

use std::fmt;

use aws_sdk_sqs::Client;
use aws_sdk_sqs::error::ProvideErrorMetadata;
use aws_sdk_sqs::operation::send_message_batch::SendMessageBatchOutput;
use aws_sdk_sqs::types::QueueAttributeName;
use sendoff_core::{Delivery, Destination, Failure, FailureKind, Reachability};

pub use self::builder::SqsBuilder;
use self::entry::{Entry, MAX_BYTES};
use crate::SetupError;

const MAX_ENTRIES: usize = 10;

/// Sends each payload to an Amazon SQS queue, standard or FIFO.
///
/// ```no_run
/// use sendoff_destinations::Sqs;
///
/// # async fn example() -> Result<(), sendoff_destinations::SetupError> {
/// let queue_url = "https://sqs.ap-northeast-2.amazonaws.com/123456789012/files.fifo";
/// let sqs = Sqs::builder(queue_url)?.build().await?;
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
pub struct Sqs {
    client: Client,
    queue_url: String,
    fifo: bool,
    /// What to call the service in a failure.
    peer: String,
}

impl Sqs {
    /// Starts setting one up. The queue is FIFO if its name ends in `.fifo`.
    ///
    /// # Errors
    /// When the text is not a queue's URL.
    pub fn builder(queue_url: &str) -> Result<SqsBuilder, SetupError> {
        SqsBuilder::new(queue_url)
    }

    async fn request(&self, entries: &[Entry]) -> Result<SendMessageBatchOutput, Failure> {
        let entries = entries.iter().map(|entry| entry.request.clone());
        let request = (self.client.send_message_batch())
            .queue_url(&self.queue_url)
            .set_entries(Some(entries.collect()));
        let reply = request.send().await;
        reply.map_err(|error| failure::of_request(&self.peer, &error))
    }

    /// Sends the entries in as few requests as fit, and puts each outcome in its place.
    async fn send_entries(&self, mut entries: &[Entry], results: &mut [Result<(), Failure>]) {
        use FailureKind::{Throttled, Unavailable, Unreachable};

        // How many of the next entries were in a request that one of them may have spoiled.
        let mut suspects: usize = 0;
        while !entries.is_empty() {
            let mut count = if suspects > 0 { 1 } else { fitting(entries) };
            suspects = suspects.saturating_sub(1);
            let reply = self.request(&entries[..count]).await;
            match reply.as_ref().map_err(Failure::kind) {
                Ok(_) | Err(Unavailable) => {}
                // The others would meet the same.
                Err(Throttled | Unreachable) => count = entries.len(),
                Err(_) if count > 1 => {
                    suspects = count;
                    continue;
                }
                Err(_) => {}
            }
            for entry in &entries[..count] {
                results[entry.place] = match &reply {
                    Ok(reply) => failure::of_entry(&self.peer, entry.request.id(), reply),
                    Err(failure) => Err(failure.clone()),
                };
            }
            entries = &entries[count..];
        }
    }
}

/// How many of the first entries fit in one request. Each fits alone.
fn fitting(entries: &[Entry]) -> usize {
    let mut bytes = 0;
    let fits = |entry: &&Entry| {
        bytes += entry.bytes;
        bytes <= MAX_BYTES
    };
    entries.iter().take(MAX_ENTRIES).take_while(fits).count()
}

impl Destination for Sqs {
    fn max_batch(&self) -> usize {
        MAX_ENTRIES
    }

    async fn send(&self, batch: &[Delivery]) -> Vec<Result<(), Failure>> {
        let (mut entries, mut results) = (Vec::new(), Vec::new());
        for (place, delivery) in batch.iter().enumerate() {
            let entry = Entry::new(place, delivery, self.fifo);
            results.push(entry.map(|entry| entries.push(entry)));
        }
        self.send_entries(&entries, &mut results).await;
        results
    }

    /// Asks for the queue's attributes. A relay does not need that right, so a refusal is no fault.
    async fn check(&self) -> Reachability {
        let (peer, arn) = (&self.peer, QueueAttributeName::QueueArn);
        let request = self
            .client
            .get_queue_attributes()
            .queue_url(&self.queue_url);
        match request.attribute_names(arn.clone()).send().await {
            Ok(reply) if reply.attributes().is_some_and(|all| all.contains_key(&arn)) => {
                Reachability::Reachable(format!(
                    "{peer} has the queue, and takes the credentials; the right to send was not tried"
                ))
            }
            Ok(_) => Reachability::Unreachable(Failure::unavailable(format!(
                "{peer} does not answer as SQS does; check the queue's URL and the endpoint"
            ))),
            Err(error)
                if error
                    .code()
                    .is_some_and(|code| code.starts_with("AccessDenied")) =>
            {
                Reachability::Unknown(format!(
                    "{peer} answers, but denies sqs:GetQueueAttributes; allow it to have the queue checked"
                ))
            }
            Err(error) => Reachability::Unreachable(failure::of_request(peer, &error)),
        }
    }
}

impl fmt::Debug for Sqs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sqs")
            .field("peer", &self.peer)
            .field("fifo", &self.fifo)
            .finish_non_exhaustive()
    }
}
