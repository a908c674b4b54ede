//! Handlers that panic, and one that takes the process with it.

use std::future::pending;
use std::time::Duration;

use rustix::process::{Resource, Rlimit, setrlimit};
use sendoff::{Context, DestinationSettings, Event, Failure, Outbox, RelaySettings, RetryPolicy};
use sendoff_testkit::{Backend, in_time, on_every_database};
use serde::Deserialize;
use tokio::process::Command;

use crate::rig::{Rig, Row, measured, with_pool};

on_every_database!(
    a_panicking_handler_fails_only_its_message,
    a_message_that_aborts_the_process_fails_alone,
);

/// These tell a copy of this test program to be the application.
const CHILD_DATABASE: &str = "SENDOFF_FAULTS_CHILD_DATABASE";
const CHILD_RECEIVER: &str = "SENDOFF_FAULTS_CHILD_RECEIVER";

#[derive(Deserialize)]
struct OrderUpdated {}

impl Event for OrderUpdated {
    const AGGREGATE_TYPE: &str = "ORDER";
    const EVENT_TYPE: &str = "ORDER_UPDATED";

    fn aggregate_id(&self) -> String {
        unreachable!("these are enqueued with SQL")
    }
}

struct Application {
    client: reqwest::Client,
    receiver: String,
    on_poison: fn() -> !,
}

/// Reports each message to the receiver, which outlives the process.
async fn handle(_: OrderUpdated, context: Context<Application>) -> Result<(), Failure> {
    let (application, message) = (context.state(), context.message());
    if message.aggregate_id() == "poison" {
        (application.on_poison)();
    }
    let request = application.client.post(&application.receiver);
    let request = request.header("webhook-id", message.id().to_string());
    request.body(message.payload().to_owned()).send().await?;
    Ok(())
}

fn application(
    relay: sendoff::Relay,
    receiver: String,
    lease: Duration,
    on_poison: fn() -> !,
) -> sendoff::Relay<Application> {
    let client = reqwest::Client::builder().no_proxy().tls_certs_only([]);
    let state = Application {
        client: client.build().unwrap(),
        receiver,
        on_poison,
    };
    let retry = RetryPolicy::default().initial_backoff(Duration::from_millis(10));
    relay
        .with_settings(RelaySettings::default().lease(lease))
        .with_state(state)
        .handle("hook", handle)
        .configure("hook", DestinationSettings::default().retry(retry))
}

async fn with_poison_among_others(backend: Backend) -> Rig {
    let rig = Rig::new(backend, "").await;
    rig.commit_all((0..20).map(|n| Row::new(n % 10))).await;
    rig.commit("poison").await;
    rig.commit_all((0..20).map(|n| Row::new(n % 10))).await;
    rig
}

async fn assert_only_the_poison_failed(rig: &Rig) {
    assert_eq!(rig.judge().await.failed, 1);
    let failed = "aggregate_id = 'poison' AND status = 'FAILED' AND error_message <> ''";
    assert_eq!(rig.count(failed).await, 1);
    assert_eq!(rig.count("status = 'COMPLETED'").await, 40);
}

async fn a_panicking_handler_fails_only_its_message(backend: Backend) {
    let rig = with_poison_among_others(backend).await;
    let relay = with_pool!(backend, &rig.relay_url, 1, |pool| Outbox::new(pool).relay());
    let lease = Duration::from_secs(3600);
    let relay = application(relay, rig.receiver.url(), lease, || panic!("as planned"));
    let monitor = relay.monitor();
    let until_drained = async {
        rig.drained().await;
        assert!(monitor.is_alive() && monitor.is_ready());
    };
    relay.run(until_drained).await.unwrap();
    assert_only_the_poison_failed(&rig).await;
    assert_eq!(rig.count("retry_count > 0").await, 1);
    assert_eq!(rig.checker.report().duplicated, 0);
}

async fn a_message_that_aborts_the_process_fails_alone(backend: Backend) {
    if let Ok(url) = std::env::var(CHILD_DATABASE) {
        return be_the_application(backend, &url).await;
    }
    let rig = with_poison_among_others(backend).await;
    let database = format!("{backend:?}").to_lowercase();
    let this_test = format!("crashes::a_message_that_aborts_the_process_fails_alone::{database}");
    let mut child = Command::new(std::env::current_exe().unwrap());
    child.args(["--exact", &this_test, "--include-ignored"]);
    child.env(CHILD_DATABASE, &rig.relay_url).kill_on_drop(true);
    child.env(CHILD_RECEIVER, rig.receiver.url());

    let mut deaths = 0;
    loop {
        let output = in_time("the application to end", child.output())
            .await
            .unwrap();
        if output.status.success() {
            break;
        }
        assert_eq!(output.status.code(), None, "not an abort: {output:?}");
        deaths += 1;
        assert!(deaths < 20, "the message still kills the application");
    }
    measured(format!("the application died {deaths} times"));
    assert!(deaths > 0);
    assert_only_the_poison_failed(&rig).await;
}

async fn be_the_application(backend: Backend, url: &str) {
    let no_core_file = Rlimit {
        current: Some(0),
        maximum: Some(0),
    };
    setrlimit(Resource::Core, no_core_file).unwrap();
    let relay = with_pool!(backend, url, 1, |pool| Outbox::new(pool).relay());
    let (receiver, lease) = (
        std::env::var(CHILD_RECEIVER).unwrap(),
        Duration::from_secs(1),
    );
    let relay = application(relay, receiver, lease, std::process::abort);
    relay.run_until_empty(pending()).await.unwrap();
}
