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

    /// Creates an SNS topic, and a queue with a raw subscription to it. Gives the topic's ARN and
    /// the queue's URL. `.fifo` makes both FIFO.
    pub async fn create_topic(&self, name: &str) -> (String, String) {
        let queue_url = self.create_queue(name).await;
        let (name, queue_arn) = name_and_arn(&queue_url);
        let topic_arn = queue_arn.replace(":sqs:", ":sns:");
        let fifo = name.ends_with(".fifo");
        let attribute =
            |name, value| format!("Attributes.entry.1.key={name}&Attributes.entry.1.value={value}");
        let create = format!("CreateTopic&Name={name}&{}", attribute("FifoTopic", fifo));
        let raw = attribute("RawMessageDelivery", true);
        let subscribe =
            format!("Subscribe&TopicArn={topic_arn}&Protocol=sqs&Endpoint={queue_arn}&{raw}");
        for action in [
            if fifo {
                create
            } else {
                format!("CreateTopic&Name={name}")
            },
            subscribe,
        ] {
            let request = self.request("sns", "application/x-www-form-urlencoded");
            answer(request.body(format!("Version=2010-03-31&Action={action}"))).await;
        }
        (topic_arn, queue_url)
    }

    /// Creates an EventBridge bus, and a queue that gets its events from this source. Gives the
    /// bus's name and the queue's URL.
    pub async fn create_bus(&self, source: &str) -> (String, String) {
        let queue_url = self.create_queue("bus").await;
        let (bus, queue_arn) = name_and_arn(&queue_url);
        let pattern = json!({"source": [source]}).to_string();
        for (action, body) in [
            ("CreateEventBus", json!({"Name": bus})),
            (
                "PutRule",
                json!({"EventBusName": bus, "Name": "all", "EventPattern": pattern}),
            ),
            (
                "PutTargets",
                json!({"EventBusName": bus, "Rule": "all", "Targets": [{"Id": "q", "Arn": queue_arn}]}),
            ),
        ] {
            let request = self.request("events", "application/x-amz-json-1.1");
            answer(
                request
                    .header("x-amz-target", format!("AWSEvents.{action}"))
                    .body(body.to_string()),
            )
            .await;
        }
        (bus, queue_url)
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

    async fn call(&self, action: &str, body: Value) -> Value {
        let request = self.request("sqs", "application/x-amz-json-1.0");
        let request = request.header("x-amz-target", format!("AmazonSQS.{action}"));
        serde_json::from_str(&answer(request.body(body.to_string())).await).expect("JSON from moto")
    }

    fn request(&self, service: &str, content_type: &str) -> reqwest::RequestBuilder {
        (self.client.post(&self.url))
            .header("authorization", moto_signature(Self::REGION, service))
            .header("content-type", content_type)
    }
}

async fn answer(request: reqwest::RequestBuilder) -> String {
    let reply = request.send().await.expect("an answer from moto");
    let status = reply.status();
    let body = reply.text().await.expect("an answer from moto");
    assert!(status.is_success(), "moto refused: {body}");
    body
}

fn name_and_arn(queue_url: &str) -> (String, String) {
    let name = queue_url.rsplit('/').next().expect("a queue's name");
    (
        name.to_owned(),
        format!("arn:aws:sqs:{}:123456789012:{name}", Moto::REGION),
    )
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
