//! Scripted runs on the simulated clock, for what depends on exact times or takes hours.

use std::time::Duration;

use sendoff_core::{Delivery, Failure, FailureKind, Message, MessageId};
use tokio::time::sleep;

use super::process::Process;
use super::receiver::{Event, Fate, Receiver};
use super::simulate;
use crate::store::memory::{OUTSIDE, Server};
use crate::time::{self, MILLISECOND, Micros, SECOND};
use crate::{DestinationSettings, RelaySettings, Status};

/// One destination, and relays with the default settings unless a test changes them.
struct Scene {
    server: Server,
    receiver: Receiver,
    relay: RelaySettings,
    destination: DestinationSettings,
    start: Micros,
    count: u128,
}

impl Scene {
    fn new(script: impl FnMut(&Delivery) -> (Duration, Fate) + Send + 'static) -> Self {
        let server = Server::new(0);
        let (receiver, start) = (
            Receiver::new(&server, 0, 1, Box::new(script)),
            server.state().now(),
        );
        Self {
            server,
            receiver,
            relay: RelaySettings::default(),
            destination: DestinationSettings::default(),
            start,
            count: 0,
        }
    }

    fn rescript(&self, script: impl FnMut(&Delivery) -> (Duration, Fate) + Send + 'static) {
        self.receiver.state().script = Box::new(script);
    }

    async fn relay(&mut self) -> Process {
        self.count += 1;
        let served = [(self.receiver.clone(), self.destination.clone())];
        let process = Process::start(&self.server, self.relay.clone(), &served, self.count as u64);
        wait(MILLISECOND).await;
        process
    }

    fn save(&mut self, aggregates: impl IntoIterator<Item = impl ToString>) {
        let mut state = self.server.state();
        let tx = state.begin();
        for aggregate in aggregates {
            self.count += 1;
            state.insert(
                tx,
                MessageId::from_u128(self.count),
                Message::new("ORDER", aggregate.to_string(), "E", "{}"),
            );
        }
        state.end(tx, true);
    }

    fn now(&self) -> Micros {
        self.server.state().now() - self.start
    }

    /// When each send began.
    fn sends(&self) -> Vec<Micros> {
        let events = &self.receiver.state().events;
        events
            .iter()
            .filter(|(_, event)| matches!(event, Event::Sent(..)))
            .map(|(at, _)| at - self.start)
            .collect()
    }

    fn rows(&self, status: Status, retry_count: u32) -> usize {
        self.server
            .state()
            .outbox
            .rows(OUTSIDE)
            .filter(|row| (row.status, row.retry_count) == (status, retry_count))
            .count()
    }
}

async fn wait(time: Micros) {
    sleep(time::duration(time)).await;
}

fn accept_after(millis: u64) -> impl FnMut(&Delivery) -> (Duration, Fate) + Send {
    move |_| (Duration::from_millis(millis), Fate::Accept)
}

fn fail(failure: Failure) -> impl FnMut(&Delivery) -> (Duration, Fate) + Send {
    move |_| (Duration::from_millis(5), Fate::Fail(failure.clone()))
}

/// Accepts all but one aggregate's messages.
fn all_but(
    aggregate: &'static str,
    fate: Fate,
) -> impl FnMut(&Delivery) -> (Duration, Fate) + Send {
    move |delivery| {
        let is_bad = delivery.message().aggregate_id() == aggregate;
        (
            Duration::from_millis(5),
            if is_bad { fate.clone() } else { Fate::Accept },
        )
    }
}

#[test]
fn a_long_outage_fails_nothing_and_is_probed_seldom() {
    simulate(async {
        let mut scene = Scene::new(accept_after(1));
        scene.relay = scene.relay.poll_interval(Duration::from_millis(250));
        let _relay = scene.relay().await;
        scene.save((0..100).map(|n| n % 50));
        for kind in [
            FailureKind::Unreachable,
            FailureKind::Unavailable,
            FailureKind::Error,
            FailureKind::Throttled,
        ] {
            scene.rescript(fail(Failure::new(kind, "down")));
            wait(300 * SECOND).await;
        }
        // The first 32 go together, and then pauses double up to 30 s.
        assert!(
            (32 + 40..32 + 55).contains(&scene.sends().len()),
            "{}",
            scene.sends().len()
        );
        assert_eq!(scene.rows(Status::Processing, 0), 100);

        scene.rescript(accept_after(1));
        wait(31 * SECOND).await;
        assert_eq!(scene.rows(Status::Completed, 0), 100);
    });
}

#[test]
fn an_outage_that_comes_and_goes_fails_nothing() {
    simulate(async {
        for aggregates in [3, 12, 100] {
            let mut scene = Scene::new(accept_after(1));
            scene.relay = scene.relay.poll_interval(Duration::from_millis(250));
            let _relay = scene.relay().await;
            scene.save((0..100).map(|n| n % aggregates));
            for _ in 0..6 {
                // It takes one message, and goes down again.
                let mut has_taken = false;
                scene.rescript(move |_| match std::mem::replace(&mut has_taken, true) {
                    false => (Duration::from_millis(1), Fate::Accept),
                    true => (
                        Duration::from_millis(2),
                        Fate::Fail(Failure::unavailable("503")),
                    ),
                });
                wait(120 * SECOND).await;
            }
            scene.rescript(accept_after(1));
            wait(120 * SECOND).await;
            assert_eq!(
                scene.rows(Status::Completed, 0),
                100,
                "over {aggregates} aggregates"
            );
        }
    });
}

#[test]
fn nothing_is_sent_before_retry_after_has_passed() {
    simulate(async {
        let mut scene = Scene::new(fail(
            Failure::new(FailureKind::Throttled, "429").with_delay(Duration::from_secs(90)),
        ));
        let _relay = scene.relay().await;
        scene.save(["a"]);
        wait(SECOND).await;
        scene.rescript(accept_after(1));
        scene.save(["b"]);
        wait(100 * SECOND).await;
        let sends = scene.sends();
        assert!(
            (90 * SECOND..91 * SECOND).contains(&(sends[1] - sends[0])),
            "{sends:?}"
        );
        assert_eq!(scene.rows(Status::Completed, 0), 2);
    });
}

#[test]
fn a_new_message_is_probed_within_a_second() {
    simulate(async {
        let mut scene = Scene::new(fail(Failure::new(FailureKind::Error, "500")));
        let _relay = scene.relay().await;
        scene.save(0..200);
        wait(100 * SECOND).await;
        scene.rescript(all_but("", Fate::Accept));
        scene.save(["new"]);
        wait(SECOND).await;
        assert_eq!(scene.rows(Status::Completed, 0), 201);
    });
}

#[test]
fn a_rate_limit_counts_all_relays_together() {
    simulate(async {
        for (relays, shards) in [(1, 1), (3, 1), (3, 3)] {
            let mut scene = Scene::new(accept_after(1));
            scene.destination = scene
                .destination
                .rate_limit(30, Duration::from_secs(1))
                .shards(shards);
            let mut running = Vec::new();
            for _ in 0..relays {
                running.push(scene.relay().await);
            }
            wait(SECOND).await;
            scene.save(0..600);
            wait(10 * SECOND).await;
            assert!(
                (295..=304).contains(&scene.sends().len()),
                "{} with {shards} shards",
                scene.sends().len()
            );
        }
    });
}

#[test]
fn a_relay_takes_over_after_the_lease_or_at_once_from_a_clean_stop() {
    simulate(async {
        type Stop = fn(&Process);
        let stops: [(Stop, _, _); 3] = [
            (
                |relay| relay.controls.kill(),
                8 * SECOND,
                10 * SECOND + 500 * MILLISECOND,
            ),
            (
                |relay| relay.controls.freeze(true),
                8 * SECOND,
                10 * SECOND + 500 * MILLISECOND,
            ),
            (|relay| relay.controls.terminate(), 0, 500 * MILLISECOND),
        ];
        for (stop, earliest, latest) in stops {
            let mut scene = Scene::new(accept_after(1));
            let (first, _second) = (scene.relay().await, scene.relay().await);
            wait(5 * SECOND).await;
            stop(&first);
            let stopped_at = scene.now();
            scene.save(["a"]);
            wait(20 * SECOND).await;
            assert!(
                (earliest..latest).contains(&(scene.sends()[0] - stopped_at)),
                "{:?}",
                scene.sends()
            );
        }
    });
}

#[test]
fn a_slow_send_is_never_taken_over() {
    simulate(async {
        let mut scene = Scene::new(accept_after(600_000));
        scene.destination = scene.destination.timeout(Duration::from_secs(3600));
        scene.relay = scene.relay.poll_interval(Duration::from_millis(250));
        let _relays = (scene.relay().await, scene.relay().await);
        scene.save(["a"]);
        wait(601 * SECOND).await;
        assert_eq!(
            (scene.sends().len(), scene.rows(Status::Completed, 0)),
            (1, 1)
        );
    });
}

#[test]
fn only_the_message_that_kills_relays_is_charged() {
    simulate(async {
        for count in [1, 2, 3] {
            let mut scene = Scene::new(all_but("70", Fate::Kill));
            scene.destination = scene.destination.shards(count);
            let mut relays = Vec::new();
            for _ in 0..count {
                relays.push(scene.relay().await);
            }
            wait(SECOND).await;
            scene.save(0..200);
            for _ in 0..200 {
                wait(SECOND).await;
                for relay in relays.iter_mut().filter(|relay| relay.has_ended()) {
                    *relay = scene.relay().await;
                }
            }
            assert_eq!(
                (
                    scene.rows(Status::Failed, 3),
                    scene.rows(Status::Completed, 0)
                ),
                (1, 199),
                "with {count} shards"
            );
            assert!(
                scene
                    .server
                    .state()
                    .destinations
                    .rows(OUTSIDE)
                    .all(|row| row.deaths == vec![0; count])
            );
        }
    });
}

#[test]
fn a_late_success_does_not_hide_a_long_retry_after() {
    simulate(async {
        let mut scene = Scene::new(|delivery| match delivery.message().aggregate_id() {
            "a" => (
                Duration::ZERO,
                Fate::Fail(Failure::unavailable("503").with_delay(Duration::from_secs(60))),
            ),
            _ => (Duration::from_secs(1), Fate::Accept),
        });
        let _relay = scene.relay().await;
        scene.save(["a", "b"]);
        wait(5 * SECOND).await;
        assert_eq!(scene.rows(Status::Completed, 0), 1);
        assert!(
            scene
                .server
                .state()
                .relays
                .rows(OUTSIDE)
                .all(|(relay, _)| !relay.claims.outages.is_empty())
        );
    });
}

#[test]
fn a_relay_that_can_only_renew_gives_its_lease_up() {
    simulate(async {
        let mut scene = Scene::new(accept_after(1));
        let _relay = scene.relay().await;
        // Every write to the backlog now times out, and no renewal does.
        let blocker = scene.server.state().begin();
        scene.server.state().version.edit(blocker, ()).unwrap();
        scene.rescript(fail(Failure::permanent("no")));
        scene.save(["a"]);
        wait(60 * SECOND).await;
        let state = scene.server.state();
        assert!(
            state
                .relays
                .rows(OUTSIDE)
                .all(|(relay, _)| relay.expires_at < state.now())
        );
    });
}

#[test]
fn after_an_outage_under_load_the_direct_path_returns() {
    simulate(async {
        for aggregates in [1, 40] {
            let mut scene = Scene::new(fail(Failure::new(FailureKind::Unreachable, "down")));
            scene.relay = scene
                .relay
                .batch_size(20)
                .retention(crate::Retention::default().completed(Duration::ZERO));
            let _relay = scene.relay().await;
            let mut stored = Vec::new();
            for second in 0..20 {
                if second == 3 {
                    scene.rescript(accept_after(5));
                }
                for step in 0..100 {
                    scene.save([step % aggregates]);
                    wait(10 * MILLISECOND).await;
                }
                stored.push(scene.server.state().deliveries_stored);
            }
            assert!(stored[2] >= 290 && stored[15] == stored[19], "{stored:?}");
        }
    });
}
