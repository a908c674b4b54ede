//! What more relays provide: failover and speed.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::try_join_all;
use rustix::process::Signal;
use sendoff::{Delivery, Destination, DestinationSettings, Failure, Outbox};
use sendoff_testkit::{Backend, Checker, eventually, in_time, on_every_database, on_every_server};
use tokio::sync::{Semaphore, watch};

use crate::rig::{Rig, Row, measured, sized, with_pool};

on_every_server!(another_relay_carries_on_after_a_kill_or_a_freeze);
on_every_database!(shards_spread_a_slow_destination_over_the_relays);

async fn another_relay_carries_on_after_a_kill_or_a_freeze(backend: Backend) {
    let lease = sized(2, 10);
    for (name, signal) in [("SIGKILL", Signal::KILL), ("SIGSTOP", Signal::STOP)] {
        let rig = Rig::new(backend, &format!("relay.lease = '{lease}s'")).await;
        let first = rig.relay().await;
        rig.write(20).await;
        rig.drained().await;
        let second = rig.relay().await;

        first.signal(signal);
        let struck = Instant::now();
        rig.write(20).await;
        rig.receiver.wait_for_distinct(21).await;
        measured(format!(
            "carried on {:.2?} after {name}, with a lease of {lease} s",
            struck.elapsed()
        ));
        rig.judge_no_retries().await;
        second.stop().await;
    }
}

/// Takes 50 ms for a message, and has room for eight at a time.
struct Worker {
    room: Semaphore,
    number: usize,
    checker: Checker,
    done: Arc<watch::Sender<Vec<(usize, Instant)>>>,
}

impl Destination for Worker {
    async fn send(&self, batch: &[Delivery]) -> Vec<Result<(), Failure>> {
        let _place = self.room.acquire().await;
        tokio::time::sleep(Duration::from_millis(50)).await;
        let message = batch[0].message();
        self.checker.accepted(message.id(), message.payload());
        self.done
            .send_modify(|done| done.push((self.number, Instant::now())));
        vec![Ok(())]
    }
}

async fn shards_spread_a_slow_destination_over_the_relays(backend: Backend) {
    let (one, four) = (rate(backend, 1).await, rate(backend, 4).await);
    measured(format!(
        "{one:.0} a second with one relay, {four:.0} with four: {:.2} times",
        four / one
    ));
}

/// Measures the rate from the first acceptance to the last, so that an uneven share of work lowers
/// it.
async fn rate(backend: Backend, relays: usize) -> f64 {
    let (rig, done) = (
        Rig::new(backend, "").await,
        Arc::new(watch::Sender::new(Vec::new())),
    );
    let messages = relays * sized(100, 2000);
    with_pool!(backend, rig.db.url(), 1, |pool| {
        let (outbox, stop) = (Outbox::new(pool), watch::Sender::new(false));
        let run = |number| {
            let worker = Worker {
                room: Semaphore::new(8),
                number,
                checker: rig.checker.clone(),
                done: done.clone(),
            };
            let relay = outbox.relay().destination("hook", worker);
            let mut stop = stop.subscribe();
            let shutdown = async move { drop(stop.wait_for(|&stop| stop).await) };
            tokio::spawn(
                relay
                    .configure("hook", DestinationSettings::default().shards(4))
                    .run(shutdown),
            )
        };
        let running = try_join_all((0..relays).map(run).collect::<Vec<_>>());
        eventually("every relay to hold a shard", async || {
            let overview = outbox.operations().overview().await.unwrap();
            overview
                .relays
                .iter()
                .filter(|relay| !relay.sending.is_empty())
                .count()
                == relays
        })
        .await;
        rig.commit_all((0..messages).map(|n| Row::new(n % 2000)))
            .await;
        rig.judge_exactly_once().await;
        stop.send_replace(true);
        assert!(
            in_time("the relays to stop", running)
                .await
                .unwrap()
                .iter()
                .all(Result::is_ok)
        );
    });
    let done = done.borrow();
    for number in 0..relays {
        assert!(done.iter().filter(|&&(by, _)| by == number).count() > messages / relays / 2);
    }
    messages as f64 / (done[messages - 1].1 - done[0].1).as_secs_f64()
}
