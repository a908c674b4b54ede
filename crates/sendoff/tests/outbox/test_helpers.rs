//! The module `sendoff::testing`, as an application's tests use it.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use sendoff::testing::{self, HandlerTest, Snapshot};
use sendoff::{
    Clock, Context, ErrorKind, Event, Failure, FailureKind, IntoMessage, Message, MessageId, Relay,
    RelaySettings, RetryPolicy, Status,
};
use sendoff_testkit::{Backend, in_time, on_every_database};

use crate::rig::{AnyOutbox, DAY, Rig, SECOND, Tx, message, messages, one_each};
use crate::sink::{Act, Sink, fail};

const HOUR: Duration = Duration::from_secs(3600);

on_every_database!(
    a_snapshot_sees_what_its_reader_sees,
    a_drain_leaves_what_is_not_due,
    the_clock_stops_at_each_retry_and_schedule,
    a_drain_follows_what_handlers_enqueue,
    an_outage_passes_on_the_clock,
);

#[derive(Debug, PartialEq, serde::Serialize, serde::Deserialize)]
struct Paid {
    order: u32,
    cents: u32,
}

impl Event for Paid {
    const AGGREGATE_TYPE: &str = "ORDER";
    const EVENT_TYPE: &str = "PAID";

    fn aggregate_id(&self) -> String {
        self.order.to_string()
    }
}

const PAID: Paid = Paid { order: 7, cents: 5 };

async fn snapshot(outbox: &AnyOutbox) -> Snapshot {
    match outbox {
        AnyOutbox::MySql(outbox, _) => Snapshot::of(outbox).await,
        AnyOutbox::Postgres(outbox, _) => Snapshot::of(outbox).await,
        AnyOutbox::Sqlite(outbox, _) => Snapshot::of(outbox).await,
    }
    .unwrap()
}

async fn drain(relay: Relay) -> Snapshot {
    in_time("a drain", testing::drain(relay)).await.unwrap()
}

async fn drain_for(relay: Relay, time: Duration) -> Snapshot {
    let drain = testing::drain_for(relay, time);
    in_time("a drain", drain).await.unwrap()
}

fn states(snapshot: &Snapshot) -> Vec<(Status, u32)> {
    let records = snapshot.records().iter();
    records.map(|row| (row.status, row.retry_count)).collect()
}

fn panic_of<T>(assertion: impl FnOnce() -> T) -> String {
    let panic = catch_unwind(AssertUnwindSafe(assertion)).err().unwrap();
    let literal = panic.downcast_ref::<&str>().map(|text| (*text).to_owned());
    literal.unwrap_or_else(|| *panic.downcast().unwrap())
}

async fn a_snapshot_sees_what_its_reader_sees(backend: Backend) {
    let (rig, clock) = Rig::with_clock(backend).await;
    let full = (PAID.into_message().unwrap())
        .with_id(MessageId::generate())
        .with_idempotency_key("k")
        .with_header("tenant", "acme")
        .with_max_retries(1)
        .with_scheduled_at(clock.now() + Duration::from_nanos(1_234_567));
    let mut tx = rig.begin().await;
    tx.enqueue(full.clone()).await.unwrap();
    let within = match &mut tx {
        Tx::MySql(outbox, tx) => Snapshot::within(outbox, tx).await,
        Tx::Postgres(outbox, tx) => Snapshot::within(outbox, tx).await,
        Tx::Sqlite(outbox, tx) => Snapshot::within(outbox, tx).await,
    };
    within.unwrap().assert_enqueued(full.clone());
    snapshot(&rig).await.assert_not_enqueued::<Paid>();

    tx.commit().await;
    let seen = snapshot(&rig).await;
    assert_eq!(seen.events::<Paid>(), [PAID]);
    assert_eq!(seen.assert_enqueued(&PAID).status, Status::Pending);
    let respelled = r#"{ "cents": 5, "order": 7 }"#;
    seen.assert_enqueued(Message::new("ORDER", "7", "PAID", respelled));
    for different in [
        Message::new("CART", "7", "PAID", respelled),
        Message::new("ORDER", "8", "PAID", respelled),
        Message::new("ORDER", "7", "UNPAID", respelled),
        full.clone().with_id(MessageId::generate()),
        full.clone().with_idempotency_key("K"),
        full.clone().with_header("tenant", "other"),
        full.clone().with_max_retries(2),
        full.with_scheduled_at(clock.now()),
    ] {
        assert!(panic_of(|| seen.assert_enqueued(different)).contains("found it 0 times"));
    }
}

#[tokio::test]
async fn a_failed_assertion_lists_what_is_there() {
    let rig = Rig::new(Backend::Sqlite).await;
    let empty = snapshot(&rig).await;
    assert!(panic_of(|| empty.assert_all_completed()).ends_with("was the transaction committed?"));

    rig.save([message("a1").with_idempotency_key("k")]).await;
    rig.save([&PAID]).await;
    let sink = Sink::failing("a1", FailureKind::Permanent);
    let seen = drain(rig.relay().destination("sink", sink)).await;
    let paid = r#"#2 COMPLETED PAID of ORDER "7" {"order":7,"cents":5}"#;
    let failed = "#1 FAILED ORDER_UPDATED of ORDER \"a\" \"a1\", key \"k\"\n    \
                  retry_count 1: scripted Permanent";
    assert_eq!(
        panic_of(|| seen.assert_enqueued(&Paid { cents: 6, ..PAID })),
        format!(
            "expected this message once, and found it 0 times:\n  \
             PAID of ORDER \"7\" {{\"order\":7,\"cents\":6}}\n\
             the outbox has 2 messages:\n  {paid}\n  {failed}"
        )
    );
    assert_eq!(
        panic_of(|| seen.assert_not_enqueued::<Paid>()),
        format!("expected no PAID, and found 1 message:\n  {paid}")
    );
    assert_eq!(
        panic_of(|| seen.assert_all_completed()),
        format!("not completed: 1 message:\n  {failed}")
    );

    rig.save([&PAID; 30]).await;
    let large = format!("\n\"{}\"", "한".repeat(9000));
    rig.save([Message::new("ORDER", "7", "PAID", large)]).await;
    let seen = snapshot(&rig).await;
    let text = panic_of(|| seen.assert_enqueued(&PAID));
    assert!(text.contains("found it 31 times") && text.ends_with("and 13 more"));
    let text = panic_of(|| seen.events::<Paid>());
    assert!(text.starts_with("a payload does not fit") && text.ends_with("한…"));
}

#[tokio::test]
async fn a_handler_runs_alone() {
    async fn note(paid: Paid, context: Context<Mutex<Vec<String>>>) -> Result<(), Failure> {
        let (attempt, replays) = (context.attempt(), context.replays());
        let key = context.message().idempotency_key().ok_or("no key")?;
        let line = format!("{} {attempt} {replays} {key}", paid.cents);
        context.state().lock().unwrap().push(line);
        Ok(())
    }
    let test = HandlerTest::new(Mutex::default())
        .with_attempt(3)
        .with_replays(1);
    let keyed = PAID.into_message().unwrap().with_idempotency_key("k");
    test.run(note, keyed).await.unwrap();
    assert_eq!(test.run(note, &PAID).await.unwrap_err().reason(), "no key");
    let unfit = test
        .run(note, Message::new("ORDER", "7", "PAID", "[]"))
        .await;
    assert_eq!(unfit.unwrap_err().kind(), FailureKind::Permanent);
    assert_eq!(*test.state().lock().unwrap(), ["5 3 1 k"]);

    let other = tokio::spawn(async move { test.run(note, message("a1")).await });
    let text = other.await.unwrap_err().to_string();
    assert!(
        text.contains("the handler expects the event type"),
        "{text}"
    );
}

/// `run_until_empty` would wait for each of these for ever.
async fn a_drain_leaves_what_is_not_due(backend: Backend) {
    let (rig, clock) = Rig::with_clock(backend).await;
    let start = clock.now();
    let only_updates = sendoff::DestinationSettings::default().events(["ORDER_*"]);
    let relay = |name, sink| {
        let relay = rig.relay().destination(name, sink);
        (relay.configure(name, only_updates.clone()))
            .with_settings(RelaySettings::default().min_age(HOUR))
    };
    rig.save(messages("a1 a2 b1")).await;
    rig.save([&PAID]).await;
    let sink = Sink::failing("a1", FailureKind::Error);
    let seen = drain(relay("sink", sink.clone())).await;
    let (waits, done) = (Status::Processing, Status::Completed);
    assert_eq!(
        states(&seen),
        [(waits, 1), (waits, 0), (done, 0), (waits, 1)]
    );
    assert_eq!((sink.accepted(""), clock.now()), ("b1".into(), start));

    // Now "sink" is registered, and nobody serves it.
    rig.save(messages("c1")).await;
    let other = Sink::accepting();
    let seen = drain(relay("other", other.clone())).await;
    assert_eq!(
        (other.accepted(""), states(&seen)[4]),
        ("c1".into(), (waits, 0))
    );
}

async fn the_clock_stops_at_each_retry_and_schedule(backend: Backend) {
    let (rig, clock) = Rig::with_clock(backend).await;
    let start = clock.now();
    let at = |label, time| message(label).with_scheduled_at(start + time);
    rig.save([
        message("a1"),
        at("b1", DAY),
        at("c1", 30 * DAY),
        at("d1", 31 * DAY),
    ])
    .await;

    let calls = Arc::new(Mutex::new(Vec::new()));
    let (noted, watch) = (calls.clone(), clock.clone());
    let sink = Sink::new(move |label, _| {
        let passed = watch.now().duration_since(start).unwrap();
        noted
            .lock()
            .unwrap()
            .push(format!("{label} {}", passed.as_secs()));
        match label {
            "a1" => Act::Fail(Failure::retry_after(HOUR, "later")),
            _ => Act::Accept,
        }
    });
    let seen = drain_for(rig.relay().destination("sink", sink), 30 * DAY).await;
    assert_eq!(
        *calls.lock().unwrap(),
        ["a1 0", "a1 3600", "a1 7200", "b1 86400", "c1 2592000"]
    );
    assert_eq!(clock.now(), start + 30 * DAY);
    // Retention would have deleted the first two messages.
    let done = (Status::Completed, 0);
    assert_eq!(
        states(&seen),
        [(Status::Failed, 3), done, done, (Status::Processing, 0)]
    );
}

async fn a_drain_follows_what_handlers_enqueue(backend: Backend) {
    async fn pay_rest(paid: Paid, context: Context<AnyOutbox>) -> Result<(), Failure> {
        if let Some(cents) = paid.cents.checked_sub(1) {
            let rest = Paid { cents, ..paid }.into_message()?;
            context.state().save([rest]).await;
        }
        Ok(())
    }
    let rig = Rig::new(backend).await;
    rig.save([&PAID]).await;
    let relay = rig.relay().with_state(AnyOutbox::clone(&rig));
    let drain = testing::drain(relay.handle("pay", pay_rest));
    let seen = in_time("a drain", drain).await.unwrap();
    seen.assert_all_completed();
    assert_eq!(seen.records().len(), 6);
}

async fn an_outage_passes_on_the_clock(backend: Backend) {
    let (rig, clock) = Rig::with_clock(backend).await;
    rig.save(one_each(50)).await;
    // The first errors count once, and the tenth in a row shows the outage.
    let expected =
        |status, counted| [vec![(status, 0); 50 - counted], vec![(status, 1); counted]].concat();
    let sorted = |mut states: Vec<(Status, u32)>| {
        states.sort_unstable();
        states
    };
    for (failure, counted) in [
        (Failure::unavailable("down"), 0),
        (
            Failure::new(FailureKind::Throttled, "busy").with_delay(HOUR),
            0,
        ),
        (Failure::from("broken"), 9),
    ] {
        let sink = Sink::new(move |_, _| Act::Fail(failure.clone()));
        let seen = drain(rig.relay().destination("sink", sink.clone())).await;
        assert!(!sink.seen().tried.is_empty());
        assert_eq!(sorted(states(&seen)), expected(Status::Processing, counted));
        clock.advance(60 * SECOND);
    }

    let (back_at, watch) = (clock.now() + 300 * SECOND, clock.clone());
    let sink = Sink::new(move |_, _| match watch.now() < back_at {
        true => fail(FailureKind::Unreachable),
        false => Act::Accept,
    });
    let seen = drain_for(rig.relay().destination("sink", sink), HOUR).await;
    assert_eq!(sorted(states(&seen)), expected(Status::Completed, 9));
}

#[tokio::test]
async fn endless_retries_end_with_the_time() {
    let (rig, _) = Rig::with_clock(Backend::Sqlite).await;
    rig.save(messages("a1")).await;
    let settings = RelaySettings::default().retry(RetryPolicy::default().unlimited());
    let sink = Sink::failing("a1", FailureKind::Rejected);
    let relay = rig
        .relay()
        .with_settings(settings)
        .destination("sink", sink);
    // At about 0, 10, 70 and 430 seconds. The next is over half an hour later.
    let seen = drain_for(relay, 1000 * SECOND).await;
    assert_eq!(states(&seen), [(Status::Processing, 4)]);
}

#[tokio::test]
async fn a_drain_that_cannot_work_says_why() {
    let rig = Rig::new(Backend::Sqlite).await;
    let relay = || rig.relay().destination("sink", Sink::accepting());
    let error = testing::drain_for(relay(), HOUR).await.unwrap_err();
    assert!(error.to_string().contains("ManualClock"), "{error}");

    rig.database.execute("DROP TABLE outbox_lines").await;
    let relay = relay().with_settings(RelaySettings::default().lease(SECOND));
    let error = in_time("a drain", testing::drain(relay)).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::NotMigrated, "{error}");
}
