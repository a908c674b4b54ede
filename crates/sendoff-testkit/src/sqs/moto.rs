use std::time::Duration;

use sendoff_core::MessageId;
use serde_json::{Value, json};

use super::SqsMessage;
use crate::{moto_signature, server_url};

/// A client of the moto server in `SENDOFF_TEST_AWS`.
#[derive(Debug)]
pub struct Moto {
    url: String,
    client: reqwest::Client,
}

impl Moto {
    /// The region of its queues, which a sender must use too.
    pub const REGION: &str = "us-east-1";

    /// Panics if the variable is not set.
    pub fn from_env() -> Self {
        let client = reqwest::Client::builder().no_proxy();
        let client = client.timeout(Duration::from_secs(60)).build();
        Self {
            url: server_url("SENDOFF_TEST_AWS"),
            client: client.expect("an HTTP client"),
        }
    }

    /// The endpoint.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// Creates a queue whose unique name ends in `name`, and gives its URL. `.fifo` makes it FIFO.
    pub async fn create_queue(&self, name: &str) -> String {
        let name = format!("{}-{name}", MessageId::generate());
        let mut request = json!({"QueueName": name});
        if name.ends_with(".fifo") {
            request["Attributes"] = json!({"FifoQueue": "true"});
        }
        let reply = self.call("CreateQueue", request).await;
        text(&reply["QueueUrl"]).expect("a QueueUrl")
    }

    /// Sets an attribute of a queue, such as `MaximumMessageSize`.
    pub async fn set_attribute(&self, queue_url: &str, name: &str, value: &str) {
        let request = json!({"QueueUrl": queue_url, "Attributes": {name: value}});
        self.call("SetQueueAttributes", request).await;
    }

    /// Receives and deletes messages until the queue is empty.
    pub async fn receive_all(&self, queue_url: &str) -> Vec<SqsMessage> {
        let receive = json!({
            "QueueUrl": queue_url,
            "MaxNumberOfMessages": 10,
            "MessageAttributeNames": ["All"],
            "MessageSystemAttributeNames": ["All"],
        });
        let mut all = Vec::new();
        loop {
            let reply = self.call("ReceiveMessage", receive.clone()).await;
            let Some(received) = reply["Messages"].as_array().filter(|m| !m.is_empty()) else {
                return all;
            };
            all.extend(received.iter().map(message));
            let entry =
                |m: &Value| json!({"Id": m["MessageId"], "ReceiptHandle": m["ReceiptHandle"]});
            let entries: Vec<_> = received.iter().map(entry).collect();
            let delete = json!({"QueueUrl": queue_url, "Entries": entries});
            self.call("DeleteMessageBatch", delete).await;
        }
    }

    async fn call(&self, action: &str, request: Value) -> Value {
        let request = (self.client.post(&self.url))
            .header("authorization", moto_signature(Self::REGION, "sqs"))
            .header("content-type", "application/x-amz-json-1.0")
            .header("x-amz-target", format!("AmazonSQS.{action}"))
            .body(request.to_string());
        let reply = request.send().await.expect("an answer from moto");
        let status = reply.status();
        let body = reply.text().await.expect("an answer from moto");
        assert!(status.is_success(), "moto refused {action}: {body}");
        serde_json::from_str(&body).expect("JSON from moto")
    }
}

fn message(received: &Value) -> SqsMessage {
    let attributes = received["MessageAttributes"].as_object();
    let attribute = |(name, value): (&String, &Value)| {
        (name.clone(), text(&value["StringValue"]).expect("a string"))
    };
    SqsMessage {
        body: text(&received["Body"]).expect("a Body"),
        attributes: attributes.into_iter().flatten().map(attribute).collect(),
        group_id: text(&received["Attributes"]["MessageGroupId"]),
        deduplication_id: text(&received["Attributes"]["MessageDeduplicationId"]),
    }
}

fn text(value: &Value) -> Option<String> {
    value.as_str().map(str::to_owned)
}
