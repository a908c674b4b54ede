use std::collections::HashMap;
use std::future::ready;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use axum::http::request::Parts;
use axum::response::Response;
use futures_util::FutureExt;
use sendoff_core::MessageId;
use serde_json::{Value, json};
use tokio::sync::watch;

use super::rules::{Batch, MAX_BYTES, Refusal};
use super::{SqsMessage, sns};
use crate::Checker;
use crate::server::Server;
use crate::wait::until_count;

const DEDUPLICATION_WINDOW: Duration = Duration::from_secs(5 * 60);

/// A strict SQS on loopback, which knows `SendMessageBatch` and `GetQueueAttributes` in the JSON
/// protocol. It stops on drop.
///
/// It also takes SNS's `PublishBatch`, for topics that each have one raw subscription to a queue.
///
/// Every queue exists, and one whose name ends in `.fifo` is FIFO. Any key and region will do.
pub struct FakeSqs {
    server: Server,
    state: watch::Sender<State>,
}

/// What becomes of an entry that breaks no rule.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EntryReply {
    /// It is queued.
    Accept,
    /// It is listed as failed.
    Fail {
        /// Such as `InternalError`.
        code: &'static str,
        /// Whom SQS blames.
        sender_fault: bool,
    },
    /// It is not queued, and is in neither list of the reply.
    Omit,
    /// The whole request fails, with status 400 and this code.
    FailRequest(&'static str),
}

/// What is wrong with every request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SqsOutage {
    /// `RequestThrottled`.
    Throttled,
    /// `AccessDenied`.
    AccessDenied,
    /// `QueueDoesNotExist`.
    NoQueue,
    /// This status and error code.
    Other(u16, &'static str),
}

type Script = Box<dyn FnMut(&SqsMessage) -> EntryReply + Send>;

struct State {
    script: Mutex<Script>,
    outage: Option<SqsOutage>,
    max_message_bytes: usize,
    accepted: Vec<SqsMessage>,
    batch_sizes: Vec<usize>,
    /// When each queue last took each deduplication id.
    seen: HashMap<(String, String), Instant>,
}

impl FakeSqs {
    /// Starts one that accepts whatever SQS would.
    pub async fn start() -> Self {
        let state = watch::Sender::new(State {
            script: Mutex::new(Box::new(|_| EntryReply::Accept)),
            outage: None,
            max_message_bytes: MAX_BYTES,
            accepted: Vec::new(),
            batch_sizes: Vec::new(),
            seen: HashMap::new(),
        });
        let server_state = state.clone();
        let server = Server::start(move |head, body| {
            let mut response = None;
            server_state.send_modify(|state| response = Some(state.answer(&head, &body)));
            ready(response).boxed()
        });
        Self { server, state }
    }

    /// The endpoint.
    pub fn url(&self) -> String {
        self.server.origin()
    }

    /// The URL of the queue with this name.
    pub fn queue_url(&self, name: &str) -> String {
        format!("{}/123456789012/{name}", self.url())
    }

    /// Decides each entry's fate from now on.
    pub fn on_entry(&self, script: impl FnMut(&SqsMessage) -> EntryReply + Send + 'static) {
        *self.state.borrow().script.lock().unwrap() = Box::new(script);
    }

    /// Starts or ends an outage.
    pub fn set_outage(&self, outage: Option<SqsOutage>) {
        self.state.send_modify(|state| state.outage = outage);
    }

    /// Lowers every queue's `MaximumMessageSize`.
    pub fn set_max_message_size(&self, bytes: usize) {
        self.state.send_modify(|s| s.max_message_bytes = bytes);
    }

    /// The messages of all queues, in order, without those that FIFO deduplication dropped.
    pub fn accepted(&self) -> Vec<SqsMessage> {
        self.state.borrow().accepted.clone()
    }

    /// The number of entries in each request, whatever its outcome.
    pub fn batch_sizes(&self) -> Vec<usize> {
        self.state.borrow().batch_sizes.clone()
    }

    /// Waits until `n` messages are queued. Panics after a minute without progress.
    pub async fn wait_for_accepted(&self, n: usize) {
        until_count(&self.state, "messages", n, |state| state.accepted.len()).await;
    }

    /// Tells the checker of every acceptance so far. Call it once, at the end of a run.
    pub fn tell(&self, checker: &Checker) {
        for message in &self.state.borrow().accepted {
            checker.accepted(message.message_id(), &message.body);
        }
    }

    /// Cuts every connection, and refuses new ones.
    pub async fn stop_listening(&self) {
        self.server.stop_listening().await;
    }

    /// Takes connections again, on the same port.
    pub async fn listen_again(&self) {
        self.server.listen();
    }
}

impl State {
    fn answer(&mut self, head: &Parts, body: &[u8]) -> Response {
        let header = |name| head.headers.get(name).and_then(|v| v.to_str().ok());
        if !header("authorization").is_some_and(|text| text.starts_with("AWS4-HMAC-SHA256 ")) {
            return error(403, "MissingAuthenticationToken", "No signature.");
        }
        match header("x-amz-target") {
            Some("AmazonSQS.SendMessageBatch") => self.answer_batch(body),
            Some("AmazonSQS.GetQueueAttributes") => self.outage_reply().unwrap_or_else(|| {
                let arn = "arn:aws:sqs:us-east-1:123456789012:any";
                response(200, &json!({"Attributes": {"QueueArn": arn}}))
            }),
            Some(_) => error(400, "InvalidAction", "The fake does not know it."),
            None => self.answer_sns(body),
        }
    }

    fn answer_sns(&mut self, body: &[u8]) -> Response {
        let batch = sns::read(body);
        self.batch_sizes
            .extend(batch.as_ref().map(|batch| batch.entries.len()));
        if let Some(SqsOutage::Other(status, code)) = self.outage {
            return sns::error(status, code, "As scripted.");
        }
        let Some(batch) = batch else {
            return sns::topic_attributes();
        };
        let checked = batch.check_bytes(self.max_message_bytes);
        match checked.and_then(|()| self.send(&batch)) {
            Ok(lists) => sns::results(&lists),
            Err((code, text)) => sns::error(400, code, &text),
        }
    }

    fn answer_batch(&mut self, body: &[u8]) -> Response {
        let batch: Batch = match serde_json::from_slice(body) {
            Ok(batch) => batch,
            Err(cause) => return error(400, "SerializationException", &cause.to_string()),
        };
        self.batch_sizes.push(batch.entries.len());
        self.outage_reply()
            .unwrap_or_else(|| match self.send(&batch) {
                Ok(lists) => response(200, &lists),
                Err((code, text)) => error(400, code, &text),
            })
    }

    fn outage_reply(&self) -> Option<Response> {
        Some(match self.outage? {
            SqsOutage::Throttled => error(403, "RequestThrottled", "Request is throttled."),
            SqsOutage::AccessDenied => error(403, "AccessDenied", "Access is denied."),
            SqsOutage::NoQueue => error(400, "QueueDoesNotExist", "No such queue."),
            SqsOutage::Other(status, code) => error(status, code, "As scripted."),
        })
    }

    fn send(&mut self, batch: &Batch) -> Result<Value, Refusal> {
        batch.check()?;
        let (mut queued, mut successful, mut failed) = (Vec::new(), Vec::new(), Vec::new());
        for entry in &batch.entries {
            let (id, message) = (&entry.id, entry.message());
            let mut fail = |code, text: &str, sender_fault| {
                let why =
                    json!({"Id": id, "Code": code, "Message": text, "SenderFault": sender_fault});
                failed.push(why);
            };
            if let Err((code, text)) = entry.check(self.max_message_bytes) {
                fail(code, &text, true);
                continue;
            }
            match self.script.lock().unwrap()(&message) {
                EntryReply::Accept => {
                    // Rust's SDK does not check the digest.
                    let made = MessageId::generate();
                    successful.push(json!({"Id": id, "MessageId": made, "MD5OfMessageBody": ""}));
                    queued.push(message);
                }
                EntryReply::Fail { code, sender_fault } => fail(code, "As scripted.", sender_fault),
                EntryReply::Omit => {}
                EntryReply::FailRequest(code) => return Err((code, "As scripted.".to_owned())),
            }
        }
        for message in queued {
            self.enqueue(&batch.queue_url, message);
        }
        // SQS promises no order in the lists, so a sender must go by the ids.
        successful.reverse();
        Ok(json!({"Successful": successful, "Failed": failed}))
    }

    fn enqueue(&mut self, queue_url: &str, message: SqsMessage) {
        if let Some(id) = &message.deduplication_id {
            let key = (queue_url.to_owned(), id.clone());
            let seen = self.seen.get(&key);
            if seen.is_some_and(|at| at.elapsed() < DEDUPLICATION_WINDOW) {
                return;
            }
            self.seen.insert(key, Instant::now());
        }
        self.accepted.push(message);
    }
}

/// SQS also gives the code that its older protocol had, and SDKs prefer that one.
fn error(status: u16, code: &str, text: &str) -> Response {
    let old_code = match code {
        "QueueDoesNotExist" => "AWS.SimpleQueueService.NonExistentQueue".to_owned(),
        _ if code.contains("Batch") || code == "UnsupportedOperation" => {
            format!("AWS.SimpleQueueService.{code}")
        }
        _ => match code.strip_prefix("Kms") {
            Some("Throttled") => "KMS.ThrottlingException".to_owned(),
            Some(rest) => format!("KMS.{rest}Exception"),
            None => code.to_owned(),
        },
    };
    let fault = if status < 500 { "Sender" } else { "Receiver" };
    let body = json!({"__type": format!("com.amazonaws.sqs#{code}"), "message": text});
    let mut response = response(status, &body);
    let value = format!("{old_code};{fault}").parse().expect("a header");
    response.headers_mut().insert("x-amzn-query-error", value);
    response
}

fn response(status: u16, body: &Value) -> Response {
    let builder = Response::builder().status(status);
    let builder = builder.header("content-type", "application/x-amz-json-1.0");
    builder.body(body.to_string().into()).expect("a response")
}
