//! SQS as someone else implements it.

use sendoff_core::FailureKind::{Permanent, Unreachable};
use sendoff_core::{Destination, Reachability};
use sendoff_testkit::{Moto, ODD_PAYLOADS};

use crate::sqs::connect;
use crate::{deliver, delivery, failure, kinds, message, payload_of, send};

#[tokio::test]
#[ignore = "needs moto; run scripts/test"]
async fn a_standard_queue_gets_payloads_and_attributes() {
    let moto = Moto::from_env();
    let queue = moto.create_queue("q").await;
    let one = |(n, &payload)| delivery(message(format!("한 {n}"), payload).with_header("a", "b"));
    let all: Vec<_> = ODD_PAYLOADS.iter().enumerate().map(one).collect();
    deliver(&connect(moto.url(), &queue).await, &all).await;

    let received = moto.receive_all(&queue).await;
    assert_eq!(received.len(), all.len());
    for sent in all.iter().map(|delivery| delivery.message()) {
        let found = received.iter().find(|m| m.message_id() == sent.id());
        let found = found.unwrap();
        assert_eq!(found.body, sent.payload());
        assert_eq!(found.attributes["aggregate_id"], sent.aggregate_id());
        assert_eq!(found.attributes["a"], "b");
    }
}

#[tokio::test]
#[ignore = "needs moto; run scripts/test"]
async fn a_fifo_queue_keeps_order_and_drops_a_resend() {
    let moto = Moto::from_env();
    let queue = moto.create_queue("q.fifo").await;
    let sqs = connect(moto.url(), &queue).await;
    let all = ["1", "2", "2", "3"].map(|payload| [delivery(message(42, payload))]);
    for n in [0, 1, 1, 2, 3] {
        deliver(&sqs, &all[n]).await;
    }

    let received = moto.receive_all(&queue).await;
    let ids: Vec<_> = received.iter().map(|m| m.message_id()).collect();
    assert_eq!(ids, all.map(|batch| batch[0].message().id()));
    assert_eq!(received[0].group_id.as_deref(), Some("ORDER:42"));
}

#[tokio::test]
#[ignore = "needs moto; run scripts/test"]
async fn a_missing_queue_is_unreachable() {
    let moto = Moto::from_env();
    let missing = moto.create_queue("q").await + "-missing";
    let failure = failure(&connect(moto.url(), &missing).await).await;
    assert_eq!(failure.kind(), Unreachable, "{failure}");
}

#[tokio::test]
#[ignore = "needs moto; run scripts/test"]
async fn a_queues_lower_limit_fails_the_message_for_good() {
    let moto = Moto::from_env();
    let queue = moto.create_queue("q").await;
    moto.set_attribute(&queue, "MaximumMessageSize", "1024")
        .await;
    let all = [2000, 10].map(|bytes| delivery(message(bytes, payload_of(bytes))));
    let results = send(&connect(moto.url(), &queue).await, &all).await;
    assert_eq!(kinds(&results), [Some(Permanent), None], "{results:?}");
    assert_eq!(moto.receive_all(&queue).await.len(), 1);
}

#[tokio::test]
#[ignore = "needs moto; run scripts/test"]
async fn a_check_tells_a_queue_from_a_missing_one() {
    let moto = Moto::from_env();
    let queue = moto.create_queue("q").await;
    let found = connect(moto.url(), &queue).await.check().await;
    assert!(matches!(found, Reachability::Reachable(_)), "{found:?}");
    assert!(moto.receive_all(&queue).await.is_empty());

    let found = connect(moto.url(), &(queue + "-x")).await.check().await;
    assert!(
        matches!(&found, Reachability::Unreachable(why) if why.reason().contains("create the queue")),
        "{found:?}"
    );
}
