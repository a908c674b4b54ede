//! What every destination must do.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering;

use futures_util::future::join_all;
use percent_encoding::percent_decode_str;
use sendoff_core::{Destination, FailureKind, Message, MessageId, Reachability};
use sendoff_destinations::{Discard, Sqs, Stdout, Webhook};
use sendoff_testkit::{Checker, FakeSqs, ODD_PAYLOADS, Receiver};
use serde_json::value::RawValue;

use crate::stdout::Pipe;
use crate::{deliver, delivery, kinds, message, numbered, on_each, payload_of, send};

on_each!(webhook: ToWebhook, sqs: ToSqs<false>, sqs_fifo: ToSqs<true>, stdout: ToStdout; [
    payloads_arrive_unchanged,
    fields_and_headers_arrive,
    concurrent_batches_arrive_once_and_in_order,
    an_outage_blames_no_message_and_ends,
    an_empty_batch_sends_nothing,
    a_check_tells_the_truth_and_sends_nothing,
]);

/// A destination, and what is at its other end.
trait Subject {
    const CAN_BE_CHECKED: bool = true;

    async fn start() -> Self;
    fn destination(&self) -> &impl Destination;
    fn received(&self) -> Vec<Received>;
    async fn set_down(&self, down: bool);

    /// How a payload looks on arrival.
    fn expected(payload: &str) -> String {
        payload.to_owned()
    }
}

struct Received {
    /// Ours and the message's headers, under the names of their columns.
    fields: BTreeMap<String, String>,
    payload: String,
}

impl Received {
    fn id(&self) -> MessageId {
        self.fields["message_id"].parse().unwrap()
    }
}

async fn payloads_arrive_unchanged<S: Subject>() {
    let subject = S::start().await;
    let large = payload_of(900_000);
    let payloads = ODD_PAYLOADS.iter().copied().chain([&*large, "1", "1"]);
    let all: Vec<_> = (payloads.enumerate())
        .map(|(n, payload)| delivery(message(n, payload)))
        .collect();
    deliver(subject.destination(), &all).await;

    let received = subject.received();
    assert_eq!(received.len(), all.len());
    for (received, sent) in received.iter().zip(&all) {
        assert_eq!(received.id(), sent.message().id());
        assert_eq!(received.payload, S::expected(sent.message().payload()));
    }
}

async fn fields_and_headers_arrive<S: Subject>() {
    let subject = S::start().await;
    let (kind, id, event, key) = ("파일 😀", "a+b %41\r\n\"x\" ", "A/B", &"한".repeat(255));
    let trace = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";
    let message = (Message::new(kind, id, event, "{}").with_idempotency_key(key))
        .with_header("traceparent", trace)
        .with_header("tenant", "서울");
    deliver(subject.destination(), &[delivery(message)]).await;

    let fields = &subject.received()[0].fields;
    for (name, value) in [
        ("aggregate_type", kind),
        ("aggregate_id", id),
        ("event_type", event),
        ("idempotency_key", key),
        ("traceparent", trace),
        ("tenant", "서울"),
    ] {
        assert_eq!(fields[name], value);
    }
}

async fn concurrent_batches_arrive_once_and_in_order<S: Subject>() {
    let (subject, checker) = (S::start().await, Checker::new());
    join_all((0..8).map(async |lane| {
        for round in 0..3 {
            let one = |n| delivery(message(format!("{lane}-{n}"), round.to_string()));
            let batch: Vec<_> = (0..12).map(one).collect();
            for message in batch.iter().map(|delivery| delivery.message()) {
                checker.committed(message.id(), message.aggregate_id(), message.payload());
            }
            deliver(subject.destination(), &batch).await;
        }
    }))
    .await;

    for received in subject.received() {
        checker.accepted(received.id(), &received.payload);
    }
    let report = checker.report();
    assert!(report.is_clean(), "{report}");
    assert_eq!((report.committed, report.duplicated), (288, 0));
}

async fn an_outage_blames_no_message_and_ends<S: Subject>() {
    let (subject, all) = (S::start().await, numbered(3));
    subject.set_down(true).await;
    let results = send(subject.destination(), &all).await;
    assert_eq!(kinds(&results), [Some(FailureKind::Unreachable); 3]);

    subject.set_down(false).await;
    deliver(subject.destination(), &all).await;
    assert_eq!(subject.received().len(), 3);
}

async fn an_empty_batch_sends_nothing<S: Subject>() {
    let subject = S::start().await;
    assert_eq!(subject.destination().send(&[]).await, []);
    assert!(subject.received().is_empty());
}

async fn a_check_tells_the_truth_and_sends_nothing<S: Subject>() {
    let subject = S::start().await;
    for down in [true, false] {
        subject.set_down(down).await;
        let found = match subject.destination().check().await {
            Reachability::Reachable(_) => Some(false),
            Reachability::Unreachable(_) => Some(true),
            Reachability::Unknown(_) => None,
        };
        assert_eq!(found, S::CAN_BE_CHECKED.then_some(down));
    }
    assert!(subject.received().is_empty());
}

#[tokio::test]
async fn discard_accepts_everything() {
    deliver(&Discard, &numbered(2500)).await;
}

struct ToWebhook(Webhook, Receiver);

impl Subject for ToWebhook {
    async fn start() -> Self {
        let receiver = Receiver::accepting().await;
        Self(Webhook::new(&receiver.url()).unwrap(), receiver)
    }

    fn destination(&self) -> &impl Destination {
        &self.0
    }

    fn received(&self) -> Vec<Received> {
        let field = |name: &str, value: &str| match name.strip_prefix("sendoff-") {
            Some(name) => {
                let value = percent_decode_str(value).decode_utf8().unwrap();
                (name.replace('-', "_"), value.into_owned())
            }
            None => (name.replace("webhook-id", "message_id"), value.to_owned()),
        };
        (self.1.accepted().iter())
            .map(|request| Received {
                fields: (request.headers.keys())
                    .map(|name| field(name.as_str(), request.header(name.as_str()).unwrap()))
                    .collect(),
                payload: request.text().to_owned(),
            })
            .collect()
    }

    async fn set_down(&self, down: bool) {
        match down {
            true => self.1.stop_listening().await,
            false => self.1.listen_again().await,
        }
    }
}

struct ToSqs<const FIFO: bool>(Sqs, FakeSqs);

impl<const FIFO: bool> Subject for ToSqs<FIFO> {
    async fn start() -> Self {
        let (sqs, fake) = crate::sqs::queue(if FIFO { "q.fifo" } else { "q" }).await;
        Self(sqs, fake)
    }

    fn destination(&self) -> &impl Destination {
        &self.0
    }

    fn received(&self) -> Vec<Received> {
        (self.1.accepted().into_iter())
            .map(|message| Received {
                fields: message.attributes,
                payload: message.body,
            })
            .collect()
    }

    async fn set_down(&self, down: bool) {
        match down {
            true => self.1.stop_listening().await,
            false => self.1.listen_again().await,
        }
    }
}

struct ToStdout(Stdout, Pipe);

impl Subject for ToStdout {
    const CAN_BE_CHECKED: bool = false;

    async fn start() -> Self {
        let pipe = Pipe::new();
        Self(Stdout::to_writer(pipe.clone()), pipe)
    }

    fn destination(&self) -> &impl Destination {
        &self.0
    }

    fn received(&self) -> Vec<Received> {
        let parse = |line| {
            let mut raw: BTreeMap<String, &RawValue> = serde_json::from_str(line).unwrap();
            let payload = raw.remove("payload").unwrap().get().to_owned();
            let headers = raw.remove("headers").unwrap().get();
            let mut fields: BTreeMap<_, _> = serde_json::from_str(headers).unwrap();
            for (name, value) in raw {
                fields.insert(name, serde_json::from_str(value.get()).unwrap());
            }
            Received { fields, payload }
        };
        self.1.text().lines().map(parse).collect()
    }

    async fn set_down(&self, down: bool) {
        let room = if down { 0 } else { usize::MAX };
        self.1.room.store(room, Ordering::SeqCst);
    }

    fn expected(payload: &str) -> String {
        payload.trim().replace(['\r', '\n'], " ")
    }
}
