//! Amazon SNS.

use std::fmt;

use aws_sdk_sns::error::ProvideErrorMetadata;
use aws_sdk_sns::types::{MessageAttributeValue, PublishBatchRequestEntry};
use aws_sdk_sns::{Client, config};
use sendoff_core::{Delivery, Destination, Failure, FailureKind, Reachability};

use crate::aws::batches::{self, Service, entry_result};
use crate::aws::failure::request_failure;
use crate::aws::queue_entry::{QueueEntry, finish};
use crate::aws::{Arn, ClientSettings, ConnectionProgress, ReplyLimit, builder_methods, is_word};
use crate::{Format, Outcomes, SetupError};

/// Publishes each payload to an Amazon SNS topic, standard or FIFO, with the attributes that
/// SQS would get.
///
/// ```no_run
/// # async fn example() -> Result<(), sendoff_destinations::SetupError> {
/// let topic_arn = "arn:aws:sns:ap-northeast-2:123456789012:orders.fifo";
/// let sns = sendoff_destinations::Sns::builder(topic_arn)?.build().await?;
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
pub struct Sns {
    client: Client,
    topic_arn: String,
    format: Format,
    peer: String,
}

/// The settings of an [`Sns`] destination.
#[derive(Clone, Debug)]
#[must_use]
pub struct SnsBuilder {
    topic_arn: String,
    access: ClientSettings,
    format: Format,
}

impl Sns {
    /// Returns a builder. The topic is FIFO if its name ends in `.fifo`.
    ///
    /// # Errors
    /// When the text is not a topic's ARN.
    pub fn builder(topic_arn: &str) -> Result<SnsBuilder, SetupError> {
        match Arn::parse(topic_arn) {
            Some(Arn {
                service: "sns",
                region: region @ Some(_),
                resource: name,
            }) if is_word(name.strip_suffix(".fifo").unwrap_or(name)) => Ok(SnsBuilder {
                topic_arn: topic_arn.to_owned(),
                access: ClientSettings::in_region(region),
                format: Format::default(),
            }),
            _ => Err(SetupError(format!(
                "{topic_arn:?} is not a topic's ARN; write it like arn:aws:sns:us-east-1:123456789012:orders"
            ))),
        }
    }
}

impl SnsBuilder {
    builder_methods!("SNS");

    /// Builds the destination. The topic and the credentials are not checked until the first
    /// delivery.
    ///
    /// # Errors
    /// When there is no region, which a topic's ARN rules out at present.
    pub async fn build(self) -> Result<Sns, SetupError> {
        let (shared, peer) = self.access.for_sending("SNS").await?;
        let config = config::Builder::from(&shared)
            .interceptor(ReplyLimit)
            .interceptor(ConnectionProgress(peer.clone()));
        Ok(Sns {
            client: Client::from_conf(config.build()),
            topic_arn: self.topic_arn,
            format: self.format,
            peer,
        })
    }
}

impl Service for Sns {
    type Entry = QueueEntry;
    /// The default limit of a topic. A larger message is sent alone, in case its topic allows more.
    const REQUEST_BYTES: usize = 262_144;

    fn entry(&self, delivery: &Delivery) -> Result<(QueueEntry, usize), Failure> {
        QueueEntry::new(delivery, &self.format, self.topic_arn.ends_with(".fifo"))
    }

    async fn request(&self, entries: &[&QueueEntry]) -> Result<Outcomes, Failure> {
        let mut request = self.client.publish_batch().topic_arn(&self.topic_arn);
        for (id, entry) in entries.iter().enumerate() {
            let with_body = PublishBatchRequestEntry::builder().message(&entry.body);
            request = request.publish_batch_request_entries(finish!(
                with_body,
                MessageAttributeValue,
                id,
                entry
            ));
        }
        let reply = request.send().await;
        let reply = reply.map_err(|error| request_failure(&self.peer, &error, classify_code))?;
        let outcome = |id: usize| entry_result!(reply, id).outcome(&self.peer, classify_code);
        Ok((0..entries.len()).map(outcome).collect())
    }
}

impl Destination for Sns {
    fn max_batch(&self) -> usize {
        batches::MAX_ENTRIES
    }

    async fn send(&self, batch: &[Delivery]) -> Outcomes {
        batches::send(self, batch).await
    }

    /// Requests the topic's attributes. A relay does not need that permission, so a denial is not a
    /// failure.
    async fn check(&self) -> Reachability {
        let (peer, request) = (&self.peer, self.client.get_topic_attributes());
        match request.topic_arn(&self.topic_arn).send().await {
            Ok(reply) => {
                let count = reply
                    .attributes()
                    .and_then(|all| all.get("SubscriptionsConfirmed"));
                Reachability::Reachable(match count.map(String::as_str) {
                    Some("0") => format!(
                        "{peer} has the topic, but no subscription, so it drops what it accepts"
                    ),
                    _ => format!("{peer} has the topic; permission to publish was not checked"),
                })
            }
            Err(error) if error.code() == Some("AuthorizationError") => {
                Reachability::Unknown(format!(
                    "{peer} answers, but denies sns:GetTopicAttributes; allow it to have the topic checked"
                ))
            }
            Err(error) => Reachability::Unreachable(request_failure(peer, &error, classify_code)),
        }
    }
}

impl fmt::Debug for Sns {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sns")
            .field("topic_arn", &self.topic_arn)
            .finish_non_exhaustive()
    }
}

fn classify_code(code: &str, text: &str) -> Option<(FailureKind, &'static str)> {
    use FailureKind::{Permanent, Unreachable};

    let too_large = "make the message smaller, or raise the topic's MaximumMessageSize";
    let no_topic = "create the topic, or correct its ARN and region";
    Some(match code {
        _ if code.starts_with("KMS") => (
            Unreachable,
            "check the topic's KMS key, and permission to use it",
        ),
        "NotFound" => (Unreachable, no_topic),
        "AuthorizationError" | "AccessDenied" | "NotAuthorized" => {
            (Unreachable, "allow sns:Publish on the topic")
        }
        // A batch that gets this error is resent one message at a time, so only an oversized
        // message fails.
        "BatchRequestTooLong" => (Permanent, too_large),
        // These two errors have no specific codes.
        "InvalidParameter" if text.contains("too long") => (Permanent, too_large),
        "InvalidParameter" if text.contains("TopicArn") => (Unreachable, no_topic),
        _ => return None,
    })
}
