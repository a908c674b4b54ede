mod builder;
mod failure;

use std::fmt;

use aws_sdk_sqs::Client;
use aws_sdk_sqs::error::ProvideErrorMetadata;
use aws_sdk_sqs::types::{MessageAttributeValue, QueueAttributeName, SendMessageBatchRequestEntry};
use sendoff_core::{Delivery, Destination, Failure, Reachability};

pub use self::builder::SqsBuilder;
use self::failure::classify_code;
use crate::aws::batches::{self, Service, entry_result};
use crate::aws::failure::request_failure;
use crate::aws::queue_entry::{MAX_BYTES, QueueEntry, finish};
use crate::{Format, Outcomes, SetupError};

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
    format: Format,
    /// The name of the service in error messages.
    peer: String,
}

impl Sqs {
    /// Returns a builder. The queue is FIFO if its name ends in `.fifo`. Requests go to the
    /// host of its URL. If that is a region's ordinary one, the AWS chain can choose another.
    ///
    /// # Errors
    /// When the text is not a queue's URL.
    pub fn builder(queue_url: &str) -> Result<SqsBuilder, SetupError> {
        SqsBuilder::new(queue_url)
    }
}

impl Service for Sqs {
    type Entry = QueueEntry;
    const REQUEST_BYTES: usize = MAX_BYTES;

    fn entry(&self, delivery: &Delivery) -> Result<(QueueEntry, usize), Failure> {
        QueueEntry::new(delivery, &self.format, self.fifo)
    }

    async fn request(&self, entries: &[&QueueEntry]) -> Result<Outcomes, Failure> {
        let mut request = self.client.send_message_batch().queue_url(&self.queue_url);
        for (id, entry) in entries.iter().enumerate() {
            let with_body = SendMessageBatchRequestEntry::builder().message_body(&entry.body);
            request = request.entries(finish!(with_body, MessageAttributeValue, id, entry));
        }
        let reply = request.send().await;
        let reply = reply.map_err(|error| request_failure(&self.peer, &error, classify_code))?;
        let outcome = |id: usize| entry_result!(reply, id).outcome(&self.peer, classify_code);
        Ok((0..entries.len()).map(outcome).collect())
    }
}

impl Destination for Sqs {
    fn max_batch(&self) -> usize {
        batches::MAX_ENTRIES
    }

    async fn send(&self, batch: &[Delivery]) -> Outcomes {
        batches::send(self, batch).await
    }

    /// Requests the queue's attributes. A relay does not need that permission, so a denial is not a
    /// failure.
    async fn check(&self) -> Reachability {
        let (peer, arn) = (&self.peer, QueueAttributeName::QueueArn);
        let request = self
            .client
            .get_queue_attributes()
            .queue_url(&self.queue_url);
        match request.attribute_names(arn.clone()).send().await {
            Ok(reply) if reply.attributes().is_some_and(|all| all.contains_key(&arn)) => {
                Reachability::Reachable(format!(
                    "{peer} has the queue, and accepts the credentials; permission to send was not checked"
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
            Err(error) => Reachability::Unreachable(request_failure(peer, &error, classify_code)),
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
