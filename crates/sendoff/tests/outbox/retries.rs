use std::time::Duration;

use sendoff::FailureKind::{self, Permanent, Rejected};
use sendoff::Status::{Completed, Failed, Processing};
use sendoff::{DestinationSettings, Failure, OnFailure, RetryPolicy};
use sendoff_testkit::{Backend, on_every_database};

use crate::rig::{DAY, Rig, Running, SECOND, drain, hasty, message, messages};
use crate::sink::{Act, Sink, fail};

on_every_database!(
    retries_back_off_by_the_clock_and_then_fail,
    a_messages_own_limit_and_a_destinations_policy_count,
    a_handler_can_choose_the_wait,
    a_failed_message_holds_its_aggregate,
    with_continue_the_rest_go_on,
    an_unordered_destination_holds_nothing,
    a_batch_that_fails_in_part_keeps_the_order,
    a_timeout_is_charged,
    four_relays_keep_the_order_through_retries,
);

/// Shows that the relay has polled since the clock last moved, and found nothing else due.
async fn let_the_relay_look(rig: &Rig) {
    for _ in 0..2 {
        rig.save(messages("marker1")).await;
        rig.wait_for_count(
            "outbox WHERE aggregate_id = 'marker' AND status <> 'COMPLETED'",
            0,
        )
        .await;
    }
}

async fn retries_back_off_by_the_clock_and_then_fail(backend: Backend) {
    let ((rig, clock), sink) = (
        Rig::with_clock(backend).await,
        Sink::failing("a1", Rejected),
    );
    rig.save(messages("a1")).await;
    let running = Running::start(rig.relay().destination("sink", sink.clone())).await;

    // Jitter takes up to a fifth off 10 s and 60 s.
    for (retry_count, too_soon, rest) in [(1, 7, 3), (2, 47, 13)] {
        let records = rig.wait_for("a", &[(Processing, retry_count)]).await;
        assert_eq!(
            records[0].error_message.as_deref(),
            Some("scripted Rejected")
        );
        clock.advance(too_soon * SECOND);
        let_the_relay_look(&rig).await;
        assert_eq!(sink.tries("a1"), retry_count as usize);
        clock.advance(rest * SECOND);
    }
    let records = rig.wait_for("a", &[(Failed, 3)]).await;
    assert_eq!(
        records[0].processed_at,
        Some(records[0].message.created_at() + 70 * SECOND)
    );
    running.stop().await;
}

async fn a_messages_own_limit_and_a_destinations_policy_count(backend: Backend) {
    let (rig, sink) = (Rig::new(backend).await, Sink::new(|_, _| fail(Rejected)));
    rig.save([
        message("a1").with_max_retries(1),
        message("b1").with_max_retries(6),
        message("c1"),
    ])
    .await;
    let policy = RetryPolicy::default()
        .max_retries(4)
        .initial_backoff(Duration::ZERO);
    let settings = DestinationSettings::default().retry(policy);
    drain(
        rig.relay()
            .destination("sink", sink.clone())
            .configure("sink", settings),
    )
    .await;
    for (aggregate, count) in [("a", 1), ("b", 6), ("c", 4)] {
        rig.wait_for(aggregate, &[(Failed, count)]).await;
        assert_eq!(sink.tries(&format!("{aggregate}1")), count as usize);
    }
}

async fn a_handler_can_choose_the_wait(backend: Backend) {
    let (rig, clock) = Rig::with_clock(backend).await;
    let sink = Sink::new(|label, attempt| match (label, attempt) {
        ("a1", 1) => Act::Fail(Failure::retry_after(DAY, "not paid yet")),
        _ => Act::Accept,
    });
    rig.save(messages("a1")).await;
    let running = Running::start(rig.relay().destination("sink", sink.clone())).await;
    rig.wait_for("a", &[(Processing, 1)]).await;
    clock.advance(DAY - SECOND);
    let_the_relay_look(&rig).await;
    assert_eq!(sink.tries("a1"), 1);
    clock.advance(SECOND);
    rig.wait_for("a", &[(Completed, 1)]).await;
    running.stop().await;
}

async fn a_failed_message_holds_its_aggregate(backend: Backend) {
    let (rig, sink) = (Rig::new(backend).await, Sink::failing("a2", Rejected));
    for labels in ["a1 a2 a3 b1", "a4 b2"] {
        rig.save(messages(labels)).await;
        drain(
            rig.relay()
                .with_settings(hasty())
                .destination("sink", sink.clone()),
        )
        .await;
    }
    assert_eq!(
        (sink.accepted("a"), sink.accepted("b")),
        ("a1".into(), "b1 b2".into())
    );
    rig.wait_for(
        "a",
        &[
            (Completed, 0),
            (Failed, 3),
            (Processing, 0),
            (Processing, 0),
        ],
    )
    .await;

    let overview = rig.overview().await;
    let counts = [
        overview.pending,
        overview.processing,
        overview.completed,
        overview.failed,
        overview.held,
    ];
    assert_eq!(counts, [0, 2, 3, 1, 2]);
    assert_eq!(
        (
            overview.destinations[0].waiting,
            overview.destinations[0].failed
        ),
        (2, 1)
    );
    assert!(overview.lag.is_some());
}

async fn goes_on_after_a_failure(backend: Backend, settings: DestinationSettings) -> Sink {
    let (rig, sink) = (Rig::new(backend).await, Sink::failing("a2", Permanent));
    rig.save(messages("a1 a2 a3 a4")).await;
    drain(
        rig.relay()
            .destination("sink", sink.clone())
            .configure("sink", settings),
    )
    .await;
    rig.wait_for(
        "a",
        &[(Completed, 0), (Failed, 1), (Completed, 0), (Completed, 0)],
    )
    .await;
    assert_eq!(rig.count("outbox_lines").await, 0);
    sink
}

async fn with_continue_the_rest_go_on(backend: Backend) {
    let sink = goes_on_after_a_failure(
        backend,
        DestinationSettings::default().on_failure(OnFailure::Continue),
    )
    .await;
    assert_eq!(sink.accepted(""), "a1 a3 a4");
}

async fn an_unordered_destination_holds_nothing(backend: Backend) {
    let sink =
        goes_on_after_a_failure(backend, DestinationSettings::default().ordered(false)).await;
    assert_eq!(sink.seen().accepted.len(), 3);

    let (rig, sink) = (Rig::new(backend).await, Sink::new(|_, _| Act::Wait));
    rig.save(messages("a1 a2 a3")).await;
    let relay = rig.relay().destination("sink", sink.clone());
    let running =
        Running::start(relay.configure("sink", DestinationSettings::default().ordered(false)))
            .await;
    sink.wait_until("all three to be in flight", |seen| seen.tried.len() == 3)
        .await;
    sink.open();
    running.stop().await;
}

async fn a_batch_that_fails_in_part_keeps_the_order(backend: Backend) {
    let rig = Rig::new(backend).await;
    let sink = Sink::new(|label, attempt| {
        if (label, attempt) == ("a1", 1) {
            fail(FailureKind::Error)
        } else {
            Act::Accept
        }
    });
    rig.save(messages("a1 a2 a3 b1 b2")).await;
    drain(
        rig.relay()
            .with_settings(hasty())
            .destination("sink", sink.clone().with_batches(10)),
    )
    .await;
    assert_eq!(
        (sink.accepted("a"), sink.accepted("b")),
        ("a1 a2 a3".into(), "b1 b2".into())
    );
    assert!(!sink.seen().overlapped);
}

async fn a_timeout_is_charged(backend: Backend) {
    let rig = Rig::new(backend).await;
    rig.save(messages("a1")).await;
    // Without a later message that succeeds, the failures would count as an outage.
    rig.save(messages("b1")).await;
    let sink = Sink::new(|label, _| {
        if label == "a1" {
            Act::Hang
        } else {
            Act::Accept
        }
    });
    let settings = DestinationSettings::default().timeout(Duration::from_millis(20));
    let relay = rig.relay().with_settings(hasty()).destination("sink", sink);
    drain(relay.configure("sink", settings)).await;
    let records = rig.wait_for("a", &[(Failed, 3)]).await;
    assert_eq!(
        records[0].error_message.as_deref(),
        Some("no answer within the timeout of 20ms")
    );
}

async fn four_relays_keep_the_order_through_retries(backend: Backend) {
    let rig = Rig::new(backend).await;
    let sink = Sink::new(|label, attempt| {
        if label.ends_with("-0") && attempt <= 2 {
            fail(Rejected)
        } else {
            Act::Accept
        }
    });
    let mut relays = Vec::new();
    for _ in 0..4 {
        let relay = rig
            .relay()
            .with_settings(hasty())
            .destination("sink", sink.clone());
        relays.push(
            Running::start(relay.configure("sink", DestinationSettings::default().shards(4))).await,
        );
    }
    for step in 0..6 {
        rig.save((0..50).map(|aggregate| message(&format!("{aggregate}-{step}"))))
            .await;
    }
    rig.wait_for_count("outbox WHERE status = 'COMPLETED'", 300)
        .await;
    let is_shared = async || {
        rig.overview()
            .await
            .relays
            .iter()
            .filter(|relay| relay.sending == ["sink"])
            .count()
            == 4
    };
    sendoff_testkit::eventually("each relay to hold a shard", is_shared).await;
    for relay in relays {
        relay.stop().await;
    }
    for aggregate in 0..50 {
        let expected: Vec<_> = (0..6).map(|step| format!("{aggregate}-{step}")).collect();
        assert_eq!(sink.accepted(&format!("{aggregate}-")), expected.join(" "));
    }
    assert!(!sink.seen().overlapped && sink.seen().most_in_flight > 1);
}
