//! Retry, skip and replay.

use std::time::SystemTime;

use sendoff::FailureKind::{Permanent, Rejected};
use sendoff::Status::{Completed, Failed, Processing};
use sendoff::operations::Action::{Replay, Retry, Skip};
use sendoff::operations::{MessageFilter, MessageRef, RemedyKind, Stage};
use sendoff::{Clock, DestinationSettings, ErrorKind, OnFailure, RelaySettings, RetryPolicy};
use sendoff_testkit::{Backend, eventually, on_every_database};

use crate::rig::{DAY, Rig, Running, drain, filter, message, messages};
use crate::sink::{Act, Sink, fail};

on_every_database!(
    a_retry_releases_what_was_held_and_bothers_nobody_else,
    many_failed_messages_are_released_in_order,
    a_plan_changes_no_more_than_it_counted,
    a_skip_lets_the_aggregate_go_on,
    a_skip_reaches_what_a_relay_has_in_memory,
    an_unrouted_message_can_be_skipped_retried_and_replayed,
    an_interrupted_replay_goes_on_without_repeating,
);

async fn a_retry_releases_what_was_held_and_bothers_nobody_else(backend: Backend) {
    let rig = Rig::new(backend).await;
    let (billing, mail) = (Sink::failing("a2 b1", Permanent), Sink::accepting());
    let relay = rig.relay().destination("billing", billing.clone());
    let running = Running::start(relay.destination("mail", mail.clone())).await;
    let ids = rig.save(messages("a1 a2 a3 a4 b1")).await;
    let operations = rig.operations();
    eventually("the failures", async || {
        let overview = rig.overview().await;
        (
            overview.failed,
            overview.held,
            overview.destinations[1].waiting,
        ) == (2, 2, 0)
    })
    .await;

    let details = operations.show(ids[3].into()).await.unwrap();
    let [at_billing, at_mail] = &details.deliveries[..] else {
        panic!("{details:?}")
    };
    assert_eq!(
        (at_billing.stage, at_mail.stage),
        (Stage::Held, Stage::Delivered)
    );
    let first = at_billing.behind.as_ref().unwrap();
    assert_eq!(
        (first.message_id, first.ahead, first.last_error.as_deref()),
        (ids[1], 2, Some("scripted Permanent"))
    );
    let remedies: Vec<_> = (details.remedies.iter())
        .map(|r| (r.kind, r.message_id, r.destination.as_deref()))
        .collect();
    assert_eq!(
        remedies,
        [(RemedyKind::Retry, Some(ids[1]), Some("billing"))]
    );
    assert_eq!(details.payload.as_deref(), Some("\"a4\""));

    let by_ids =
        |rows: &[i64]| filter(|f| f.ids = rows.iter().map(|&row| MessageRef::Row(row)).collect());
    let at = |name: &str| filter(|f| f.destination = Some(name.into()));
    for (action, filter, kind) in [
        (Retry, by_ids(&[2, 1]), ErrorKind::IllegalChange),
        (Retry, by_ids(&[3]), ErrorKind::IllegalChange),
        (Skip, by_ids(&[1, 2]), ErrorKind::IllegalChange),
        (Replay, by_ids(&[1, 2]), ErrorKind::IllegalChange),
        (Retry, by_ids(&[2, 99]), ErrorKind::NotFound),
        (Retry, at("nobody"), ErrorKind::NotFound),
        (Retry, at("mail"), ErrorKind::NothingMatched),
    ] {
        let error = operations.change(action, &filter).await.unwrap_err();
        assert_eq!(error.kind(), kind, "{error}");
    }
    let held = [
        (Completed, 0),
        (Failed, 1),
        (Processing, 0),
        (Processing, 0),
    ];
    rig.wait_for("a", &held).await;

    billing.rescript(|_, _| Act::Accept);
    assert_eq!(
        operations
            .change(Retry, &MessageFilter::id(ids[1]))
            .await
            .unwrap(),
        1
    );
    rig.wait_for("a", &[(Completed, 0); 4]).await;
    running.stop().await;
    assert_eq!(billing.accepted(""), "a1 a2 a3 a4");
    assert_eq!(
        (
            billing.tries("a2"),
            billing.tries("b1"),
            mail.seen().tried.len()
        ),
        (2, 1, 5)
    );
}

/// `SENDOFF_TEST_RELEASED` sets how many.
async fn many_failed_messages_are_released_in_order(backend: Backend) {
    let count = std::env::var("SENDOFF_TEST_RELEASED").map_or(600, |n| n.parse().unwrap());
    let (rig, sink) = (Rig::new(backend).await, Sink::new(|_, _| fail(Permanent)));
    let go_on = DestinationSettings::default().on_failure(OnFailure::Continue);
    let relay = || {
        rig.relay()
            .destination("sink", sink.clone())
            .configure("sink", go_on.clone())
    };
    let labels: Vec<_> = (0..count).map(|n| format!("{}-{n}", n % 30)).collect();
    rig.save(labels.iter().map(|label| message(label))).await;
    drain(relay()).await;

    sink.rescript(|_, _| Act::Accept);
    let (operations, all) = (rig.operations(), MessageFilter::default());
    assert_eq!(
        operations.plan(Retry, &all, None).await.unwrap().count,
        count
    );
    let few = operations.plan(Retry, &all, Some(40)).await.unwrap();
    let batch = operations.apply(Retry, &all, &few.cursor).await.unwrap();
    assert_eq!((few.count, batch.changed, batch.next), (40, 40, None));

    let running = Running::start(relay()).await;
    assert_eq!(operations.change(Retry, &all).await.unwrap(), count - 40);
    rig.wait_for_count("outbox WHERE status <> 'COMPLETED'", 0)
        .await;
    running.stop().await;
    for prefix in (0..30).map(|aggregate| format!("{aggregate}-")) {
        let wanted: Vec<_> = labels
            .iter()
            .filter(|label| label.starts_with(&prefix))
            .cloned()
            .collect();
        assert_eq!(sink.accepted(&prefix), wanted.join(" "));
    }
}

async fn a_plan_changes_no_more_than_it_counted(backend: Backend) {
    let (rig, all) = (Rig::new(backend).await, MessageFilter::default());
    let ids = rig.save(messages("a1 b1 c1")).await;
    let sink = Sink::new(|_, _| fail(Permanent));
    let fail_all = || drain(rig.relay().destination("sink", sink.clone()));
    let (operations, middle) = (rig.operations(), MessageFilter::id(ids[1]));
    fail_all().await;
    operations.change(Retry, &middle).await.unwrap();

    let plan = operations.plan(Retry, &all, None).await.unwrap();
    fail_all().await;
    let batch = operations.apply(Retry, &all, &plan.cursor).await.unwrap();
    assert_eq!((plan.count, batch.changed, batch.next), (2, 2, None));

    let many = filter(|f| f.ids = vec![ids[0].into(); MessageFilter::MAX_IDS + 1]);
    let error = operations.change(Retry, &many).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidInput, "{error}");
}

async fn a_skip_lets_the_aggregate_go_on(backend: Backend) {
    let (rig, sink) = (Rig::new(backend).await, Sink::failing("a1", Permanent));
    let ids = rig.save(messages("a1 a2 a3 a4 a5")).await;
    drain(rig.relay().destination("sink", sink.clone())).await;

    let operations = rig.operations();
    for (action, index) in [(Skip, 1), (Skip, 3), (Replay, 1), (Skip, 0)] {
        let one = MessageFilter::id(ids[index]);
        assert_eq!(operations.change(action, &one).await.unwrap(), 1);
    }
    let (done, waiting) = ((Completed, 0), (Processing, 0));
    rig.wait_for("a", &[(Completed, 1), waiting, waiting, done, waiting])
        .await;
    drain(rig.relay().destination("sink", sink.clone())).await;
    assert_eq!(sink.seen().tried, ["a1", "a2", "a3", "a5"]);
    assert_eq!(rig.count("outbox_lines").await, 0);

    let details = operations.show(ids[0].into()).await.unwrap();
    let delivery = &details.deliveries[0];
    assert_eq!((delivery.stage, delivery.attempts), (Stage::Skipped, 1));
    assert!(
        details.message.skipped && delivery.skipped_at.is_some() && details.remedies.is_empty()
    );
}

async fn a_skip_reaches_what_a_relay_has_in_memory(backend: Backend) {
    let rig = Rig::new(backend).await;
    let sink = Sink::new(|label, _| match label {
        "a1" => Act::Wait,
        "b1" => fail(Rejected),
        _ => Act::Accept,
    });
    let patient = RelaySettings::default()
        .retry(RetryPolicy::default().initial_backoff(DAY).max_backoff(DAY));
    let no_timeout = DestinationSettings::default().timeout(DAY);
    let ids = rig.save(messages("a1 a2 a3 b1 b2")).await;
    let relay = rig
        .relay()
        .with_settings(patient)
        .destination("sink", sink.clone());
    let running = Running::start(relay.configure("sink", no_timeout)).await;
    rig.wait_for("b", &[(Processing, 1), (Processing, 0)]).await;

    let operations = rig.operations();
    let waiting = operations
        .show(ids[4].into())
        .await
        .unwrap()
        .deliveries
        .remove(0);
    let first = waiting.behind.unwrap();
    assert_eq!(
        (waiting.stage, first.stage),
        (Stage::Queued, Stage::Retrying)
    );
    assert!(first.next_attempt_at > Some(SystemTime::now() + DAY / 4));

    let both = filter(|f| f.ids = vec![ids[1].into(), ids[3].into()]);
    assert_eq!(operations.change(Skip, &both).await.unwrap(), 2);
    // The relay stores what it had in memory when it hears of the skip.
    rig.wait_for("a", &[(Processing, 0), (Completed, 0), (Processing, 0)])
        .await;
    sink.open();
    rig.wait_for_count("outbox WHERE status <> 'COMPLETED'", 0)
        .await;
    running.stop().await;
    assert_eq!(
        (sink.accepted("a"), sink.accepted("b")),
        ("a1 a3".into(), "b2".into())
    );
    assert_eq!((sink.tries("a2"), sink.tries("b1")), (0, 1));
}

async fn an_unrouted_message_can_be_skipped_retried_and_replayed(backend: Backend) {
    let ((rig, clock), sink) = (Rig::with_clock(backend).await, Sink::accepting());
    let (operations, tomorrow) = (rig.operations(), clock.now() + DAY / 2);
    let later = |label| message(label).with_scheduled_at(tomorrow);
    let ids = rig
        .save([
            message("a1").with_max_retries(1),
            later("b1"),
            later("c1"),
            message("d1"),
        ])
        .await;
    let change = async |action, index: usize| {
        assert_eq!(
            operations
                .change(action, &MessageFilter::id(ids[index]))
                .await
                .unwrap(),
            1
        );
    };
    change(Skip, 3).await;
    let picky = DestinationSettings::default().events(["OTHER"]);
    drain(
        rig.relay()
            .destination("sink", sink.clone())
            .configure("sink", picky),
    )
    .await;

    let details = operations.show(ids[0].into()).await.unwrap();
    let kinds: Vec<_> = details.remedies.iter().map(|remedy| remedy.kind).collect();
    assert_eq!(
        kinds,
        [
            RemedyKind::AddDestination,
            RemedyKind::Retry,
            RemedyKind::StartRelay
        ]
    );
    assert_eq!(
        (details.message.status, details.not_routed_to),
        (Failed, vec!["sink".to_owned()])
    );
    let groups = operations
        .group_by_error(&MessageFilter::default(), 9)
        .await
        .unwrap();
    assert_eq!(
        (groups.len(), groups[0].failed, &groups[0].destination),
        (1, 1, &None)
    );

    let relay = || rig.relay().destination("sink", sink.clone());
    drain(relay()).await;
    for (action, index) in [(Retry, 0), (Skip, 1), (Skip, 2), (Replay, 2), (Replay, 3)] {
        change(action, index).await;
    }
    drain(relay()).await;
    assert_eq!(
        ["a", "b", "c", "d"].map(|a| sink.accepted(a)),
        ["a1", "", "", "d1"]
    );
    let waiting = operations
        .show(ids[2].into())
        .await
        .unwrap()
        .deliveries
        .remove(0);
    assert_eq!(
        (waiting.stage, waiting.next_attempt_at),
        (Stage::Scheduled, Some(tomorrow))
    );

    clock.advance(DAY / 2);
    drain(relay()).await;
    assert_eq!(["b", "c"].map(|a| sink.accepted(a)), ["", "c1"]);
    assert_eq!(rig.count("outbox_scheduled").await, 0);
}

async fn an_interrupted_replay_goes_on_without_repeating(backend: Backend) {
    let (rig, sink, other) = (
        Rig::new(backend).await,
        Sink::accepting(),
        Sink::accepting(),
    );
    let relay = || {
        rig.relay()
            .destination("sink", sink.clone())
            .destination("other", other.clone())
    };
    let labels: Vec<_> = (0..520).map(|n| format!("{}-{n}", n % 20)).collect();
    let ids = rig.save(labels.iter().map(|label| message(label))).await;
    drain(relay()).await;
    let once = sink.accepted("7-");

    let there = filter(|f| f.destination = Some("sink".into()));
    let plan = rig.operations().plan(Replay, &there, None).await.unwrap();
    let batch = rig
        .operations()
        .apply(Replay, &there, &plan.cursor)
        .await
        .unwrap();
    assert_eq!((plan.count, batch.changed), (520, 500));
    rig.save(messages("new1")).await;
    drain(relay()).await;

    // As if the first batch's reply had been lost.
    let (operations, mut next, mut changed) = (rig.operations(), Some(plan.cursor.clone()), 0);
    while let Some(cursor) = next {
        let batch = operations.apply(Replay, &there, &cursor).await.unwrap();
        (next, changed) = (batch.next, changed + batch.changed);
    }
    drain(relay()).await;
    assert_eq!(
        (changed, sink.seen().tried.len(), other.seen().tried.len()),
        (20, 1041, 521)
    );
    assert_eq!(sink.accepted("7-"), format!("{once} {once}"));

    assert_eq!(
        operations
            .change(Replay, &MessageFilter::id(ids[0]))
            .await
            .unwrap(),
        1
    );
    drain(relay()).await;
    let replays = |sink: &Sink| -> Vec<_> {
        let seen = sink.seen();
        let first = seen
            .deliveries
            .iter()
            .filter(|d| d.message().id() == ids[0]);
        first
            .map(|delivery| (delivery.replays(), delivery.attempt()))
            .collect()
    };
    assert_eq!(replays(&sink), [(0, 1), (1, 1), (2, 1)]);
    assert_eq!(replays(&other), [(0, 1), (1, 1)]);
    assert_eq!(
        operations
            .show(ids[0].into())
            .await
            .unwrap()
            .message
            .replays,
        2
    );

    for (action, cursor) in [
        (Skip, plan.cursor.as_str()),
        (Replay, "replay.1.2"),
        (Replay, ""),
    ] {
        let error = operations.apply(action, &there, cursor).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidInput);
    }
}
