//! The main job: plain-SQL writers, two relay processes, and a receiver that fails now and then.
//!
//! `SENDOFF_TEST_MESSAGES` sets the size. `--nocapture` shows the counts and the rate.

use std::time::Instant;

use sendoff_testkit::{Backend, Checker, EntryReply, FakeSqs, Moto, Receiver, Reply, TestDatabase};
use sendoff_testkit::{Workload, eventually, on_every_database};

use crate::support::{Process, Project, SECRET, webhook};

on_every_database!(to_a_flaky_webhook, from_two_shards, to_a_flaky_fifo_queue);

/// With one failure in twenty requests, no message reaches this retry limit.
const RETRY: &str = "retry = { max_retries = 12, initial_backoff = '20ms', multiplier = 2 }";

fn size() -> usize {
    std::env::var("SENDOFF_TEST_MESSAGES").map_or(2000, |size| size.parse().unwrap())
}

fn fifo_queue(queue_url: &str, endpoint: &str) -> String {
    let region = Moto::REGION;
    format!(
        "[destinations.queue]\ntype = 'sqs'\n\
         queue_url = '{queue_url}'\nendpoint = '{endpoint}'\nregion = '{region}'"
    )
}

struct Run {
    project: Project,
    db: TestDatabase,
    relays: Vec<Process>,
    checker: Checker,
    messages: usize,
    started: Instant,
}

impl Run {
    /// Starts two relays, and writes the messages while they run.
    async fn write(backend: Backend, destination: &str, messages: usize) -> Self {
        let toml = format!("{RETRY}\n{destination}");
        let (project, db) = Project::migrated(backend, &toml).await;
        let relays = vec![project.start("run"), project.start("run")];
        let joined = async || project.status().await["tables"][0]["relays"][1].is_object();
        eventually("two relays", joined).await;

        let (checker, started) = (Checker::new(), Instant::now());
        let aggregates = (messages / 100).max(20);
        Workload::new(messages, aggregates, 4)
            .seed(2)
            .run(&db, &checker)
            .await;
        Self {
            project,
            db,
            relays,
            checker,
            messages,
            started,
        }
    }

    /// Waits until all is recorded, stops the relays, and returns the rate.
    async fn settle(&mut self) -> f64 {
        let unfinished = "SELECT COUNT(*) FROM outbox WHERE status IN ('PENDING', 'PROCESSING')";
        eventually("every outcome", async || {
            self.db.count(unfinished).await == 0
        })
        .await;
        let rate = self.messages as f64 / self.started.elapsed().as_secs_f64();
        for relay in self.relays.drain(..) {
            relay
                .terminate()
                .await
                .succeeds()
                .hides(r#""level":"ERROR""#);
        }
        assert_eq!(self.project.status().await["completed"], self.messages);
        rate
    }

    fn judge(&self, name: &str, rate: f64) {
        let report = self.checker.report();
        let backend = self.db.backend();
        println!("{backend:?} to {name}: {rate:.0} messages a second, writing included; {report}");
        assert!(report.is_clean(), "{report}");
        assert_eq!(
            (report.committed, report.duplicated),
            (self.messages, 0),
            "{report}"
        );
        assert!(report.rolled_back > 0, "{report}");
    }
}

async fn to_a_flaky_webhook(backend: Backend) {
    flaky_webhook(backend, 1).await;
}

/// Each relay sends, and the messages of one pass through the backlog.
async fn from_two_shards(backend: Backend) {
    flaky_webhook(backend, 2).await;
}

async fn flaky_webhook(backend: Backend, shards: usize) {
    let mut rng = fastrand::Rng::with_seed(5);
    let status = move |_: &_| Reply::status(if rng.u8(..20) == 0 { 500 } else { 200 });
    let receiver = Receiver::start(status).await;
    let hook = format!(
        "{}secret = '{SECRET}'\nshards = {shards}",
        webhook(&receiver.url())
    );

    let mut run = Run::write(backend, &hook, size()).await;
    let all_send = async || {
        let relays = &run.project.status().await["tables"][0]["relays"];
        (0..2)
            .filter(|&n| relays[n]["sending"][0] == "hook")
            .count()
            == shards
    };
    eventually("a relay for each shard", all_send).await;
    receiver.wait_for_distinct(run.messages).await;
    let rate = run.settle().await;

    let requests = receiver.requests();
    let refused = requests.iter().filter(|r| r.status == Some(500)).count();
    receiver.tell(&run.checker);
    run.judge(
        &format!("a webhook with shards = {shards} that refused {refused}"),
        rate,
    );
    assert!(refused > 0);
    assert!(
        requests
            .iter()
            .all(|request| request.is_signed_with(SECRET))
    );
}

async fn to_a_flaky_fifo_queue(backend: Backend) {
    let sqs = FakeSqs::start().await;
    let mut rng = fastrand::Rng::with_seed(5);
    sqs.on_entry(move |_| match rng.u8(..20) {
        0 => EntryReply::Fail {
            code: "InternalError",
            sender_fault: false,
        },
        _ => EntryReply::Accept,
    });
    let queue = fifo_queue(&sqs.queue_url("orders.fifo"), &sqs.url());

    let mut run = Run::write(backend, &queue, size()).await;
    sqs.wait_for_accepted(run.messages).await;
    let rate = run.settle().await;

    let refused = sqs.batch_sizes().iter().sum::<usize>() - run.messages;
    sqs.tell(&run.checker);
    run.judge(&format!("a FIFO queue that refused {refused}"), rate);
    assert!(refused > 0);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs MySQL and moto; run scripts/test"]
async fn from_mysql_to_a_fifo_queue_in_moto() {
    let moto = Moto::from_env();
    let queue_url = moto.create_queue("orders.fifo").await;

    // moto slows down as a queue grows.
    let mut run = Run::write(Backend::MySql, &fifo_queue(&queue_url, moto.url()), 200).await;
    let rate = run.settle().await;

    for message in moto.receive_all(&queue_url).await {
        run.checker.accepted(message.message_id(), &message.body);
    }
    run.judge("moto", rate);
}
