use std::sync::{Arc, Mutex};

use sendoff::{
    Context, DestinationSettings, ErrorKind, Event, Failure, IntoMessage, Message, RelaySettings,
    Status,
};
use sendoff_testkit::{Backend, on_every_database};
use serde::{Deserialize, Serialize};

use crate::rig::{Rig, Running, drain, hasty, messages};
use crate::sink::{Act, Sink};

on_every_database!(
    one_name_is_one_order_and_each_name_retries_alone,
    errors_panics_and_misfits,
    a_type_without_a_handler_fails_by_name_and_holds_nothing,
    in_a_rolling_deploy_the_relay_with_the_new_handler_sends,
    messages_go_oldest_first,
    each_message_keeps_its_own_error,
    a_stopping_relay_finishes_and_records_its_sends,
    a_send_that_outlasts_the_shutdown_is_not_charged,
);

#[derive(Serialize, Deserialize)]
struct Created {
    order: u32,
}

#[derive(Serialize, Deserialize)]
struct Cancelled {
    order: u32,
}

impl Event for Created {
    const AGGREGATE_TYPE: &str = "ORDER";
    const EVENT_TYPE: &str = "CREATED";

    fn aggregate_id(&self) -> String {
        self.order.to_string()
    }
}

impl Event for Cancelled {
    const AGGREGATE_TYPE: &str = "ORDER";
    const EVENT_TYPE: &str = "CANCELLED";

    fn aggregate_id(&self) -> String {
        self.order.to_string()
    }
}

type Log = Arc<Mutex<Vec<String>>>;

fn note(context: &Context<Log>, what: &str) {
    context
        .state()
        .lock()
        .unwrap()
        .push(format!("{what} {}", context.attempt()));
}

async fn reserve(event: Created, context: Context<Log>) -> Result<(), Failure> {
    assert_eq!(context.message().aggregate_id(), event.order.to_string());
    note(&context, "reserve");
    if context.attempt() == 1 {
        "not a number".parse::<u32>()?;
    }
    Ok(())
}

async fn release(_: Cancelled, context: Context<Log>) -> Result<(), Failure> {
    note(&context, "release");
    Ok(())
}

async fn mail(_: Created, context: Context<Log>) -> Result<(), Failure> {
    note(&context, "mail");
    Ok(())
}

async fn one_name_is_one_order_and_each_name_retries_alone(backend: Backend) {
    let (rig, log) = (Rig::new(backend).await, Log::default());
    let mut tx = rig.begin().await;
    tx.enqueue(&Created { order: 1 }).await.unwrap();
    tx.enqueue(&Cancelled { order: 1 }).await.unwrap();
    tx.commit().await;

    let relay = rig.relay().with_settings(hasty()).with_state(log.clone());
    drain(
        relay
            .handle("stock", reserve)
            .handle("stock", release)
            .handle("mail", mail),
    )
    .await;
    let (mails, stock): (Vec<_>, Vec<_>) = log
        .lock()
        .unwrap()
        .drain(..)
        .partition(|line| line.starts_with("mail"));
    assert_eq!(
        (mails.join(", "), stock.join(", ")),
        ("mail 1".into(), "reserve 1, reserve 2, release 1".into())
    );
    let records = rig
        .wait_for("1", &[(Status::Completed, 1), (Status::Completed, 0)])
        .await;
    assert!(records[0].processed_at.is_some() && records[0].error_message.is_none());
}

async fn errors_panics_and_misfits(backend: Backend) {
    let rig = Rig::new(backend).await;
    let events = [1, 2, 3, 4].map(|order| Created { order }.into_message().unwrap());
    rig.save(events.into_iter().chain([Message::new(
        "ORDER",
        "5",
        "CREATED",
        r#"{"order": "five"}"#,
    )]))
    .await;
    let handler = async |event: Created, _: Context| match event.order {
        1 => Err(std::io::Error::other("disk full").into()),
        2 => panic!("out of {}", "stock"),
        3 => Err(Failure::permanent("no such product")),
        _ => Ok(()),
    };
    drain(rig.relay().with_settings(hasty()).handle("stock", handler)).await;

    for (order, retry_count, error) in [
        ("1", 3, "disk full"),
        ("2", 3, "panicked: out of stock"),
        ("3", 1, "no such product"),
        (
            "5",
            1,
            "the payload does not fit outbox::handlers::Created: invalid type",
        ),
    ] {
        let records = rig.wait_for(order, &[(Status::Failed, retry_count)]).await;
        assert!(
            records[0]
                .error_message
                .as_ref()
                .unwrap()
                .starts_with(error),
            "{records:?}"
        );
    }
    rig.wait_for("4", &[(Status::Completed, 0)]).await;
}

async fn a_type_without_a_handler_fails_by_name_and_holds_nothing(backend: Backend) {
    let rig = Rig::new(backend).await;
    rig.save([
        Cancelled { order: 1 }.into_message().unwrap(),
        Created { order: 1 }.into_message().unwrap(),
    ])
    .await;
    drain(
        rig.relay()
            .with_settings(hasty())
            .with_state(Log::default())
            .handle("mail", mail),
    )
    .await;
    let records = rig
        .wait_for("1", &[(Status::Failed, 3), (Status::Completed, 0)])
        .await;
    assert_eq!(
        records[0].error_message.as_deref(),
        Some(
            r#"no destination or handler matches the event type "CANCELLED" of the aggregate type "ORDER""#
        )
    );
    assert_eq!(rig.count("outbox_scheduled").await, 0);
}

async fn in_a_rolling_deploy_the_relay_with_the_new_handler_sends(backend: Backend) {
    let (rig, log) = (Rig::new(backend).await, Log::default());
    let version_1 = || {
        rig.relay()
            .with_settings(hasty())
            .with_state(log.clone())
            .handle("stock", mail)
    };
    let old = Running::start(version_1()).await;
    let new = Running::start(version_1().handle("stock", release)).await;
    rig.save([&Cancelled { order: 1 }]).await;
    rig.wait_for("1", &[(Status::Completed, 0)]).await;
    old.stop().await;
    new.stop().await;
}

async fn each_message_keeps_its_own_error(backend: Backend) {
    let (rig, sink) = (
        Rig::new(backend).await,
        Sink::new(|label, _| Act::Fail(Failure::permanent(label))),
    );
    rig.save(crate::rig::one_each(300)).await;
    drain(rig.relay().destination("sink", sink.with_batches(100))).await;
    let rows = rig
        .database
        .rows("SELECT aggregate_id, error_message FROM outbox WHERE status = 'FAILED'")
        .await;
    let is_its_own = |row: &&Vec<Option<String>>| {
        row[1] == row[0].as_ref().map(|aggregate| format!("{aggregate}1"))
    };
    assert_eq!(rows.iter().filter(is_its_own).count(), 300);
}

async fn messages_go_oldest_first(backend: Backend) {
    let (rig, sink) = (Rig::new(backend).await, Sink::accepting());
    rig.save(messages("c1 a1 c2 b1 a2 c3")).await;
    let one_at_a_time = DestinationSettings::default().concurrency(1);
    drain(
        rig.relay()
            .destination("sink", sink.clone())
            .configure("sink", one_at_a_time),
    )
    .await;
    assert_eq!(sink.accepted(""), "c1 a1 c2 b1 a2 c3");
}

async fn a_stopping_relay_finishes_and_records_its_sends(backend: Backend) {
    let (rig, slow, quick) = (
        Rig::new(backend).await,
        Sink::new(|_, _| Act::Wait),
        Sink::accepting(),
    );
    let relay = || {
        rig.relay()
            .destination("slow", slow.clone())
            .destination("quick", quick.clone())
    };
    rig.save(messages("a1 a2 a3")).await;
    let stop_in_mid_send = async {
        quick.wait_for(3).await;
        slow.wait_until("a send", |seen| seen.tried.len() == 1)
            .await;
        slow.open();
    };
    relay().run(stop_in_mid_send).await.unwrap();
    assert_eq!(slow.accepted(""), "a1");
    assert!(rig.overview().await.relays.is_empty());

    drain(relay()).await;
    assert_eq!(
        (slow.accepted(""), quick.accepted("")),
        ("a1 a2 a3".into(), "a1 a2 a3".into())
    );
}

async fn a_send_that_outlasts_the_shutdown_is_not_charged(backend: Backend) {
    let (rig, sink) = (Rig::new(backend).await, Sink::new(|_, _| Act::Hang));
    rig.save(messages("a1")).await;
    let settings = RelaySettings::default().shutdown_timeout(4 * crate::rig::SECOND);
    let running = Running::start(
        rig.relay()
            .with_settings(settings)
            .destination("sink", sink.clone()),
    )
    .await;
    sink.wait_until("a send", |seen| seen.tried.len() == 1)
        .await;
    running.stop().await;
    rig.wait_for("a", &[(Status::Pending, 0)]).await;
}

#[tokio::test]
async fn a_relays_mistakes_are_reported_together() {
    let rig = Rig::new(Backend::Sqlite).await;
    let relay = (rig.relay().with_state(Log::default()))
        .with_settings(RelaySettings::default().batch_size(0))
        .handle("stock", reserve)
        .handle("stock", mail)
        .destination("stock", Sink::accepting())
        .handle("mail", mail)
        .configure("mail", DestinationSettings::default().events(["PAID"]))
        .destination("no spaces", Sink::accepting())
        .configure("stok", DestinationSettings::default());
    let error = relay.run(std::future::pending()).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Settings);
    assert_eq!(
        error.to_string().lines().collect::<Vec<_>>(),
        [
            r#""stock" has two handlers for CREATED; give one of them another name"#,
            r#""mail" has events ["PAID"], which match none of its handlers' event types; widen them"#,
            r#"two destinations are named "stock"; rename one"#,
            r#""stok" is configured, but no destination or handler has that name"#,
            "batch_size is 0; it must be from 1 to 10000",
            r#"destination "no spaces": name is "no spaces"; it must be 1 to 64 of A-Z, a-z, 0-9, _, - and ."#,
        ]
    );
    let error = rig.relay().run(std::future::pending()).await.unwrap_err();
    assert_eq!(
        error.to_string(),
        "the relay has nowhere to deliver; add a handler or a destination"
    );
}
