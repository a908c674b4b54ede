//! One seeded run: faults for some seconds, then everything heals and progress is demanded.

use std::time::Duration;

use fastrand::Rng;
use sendoff_core::{Failure, FailureKind, Message, MessageId};
use tokio::time::{Instant, sleep};

use super::judge::{Outcome, Written, judge};
use super::operator::{GHOST, Operator};
use super::process::Process;
use super::receiver::{Fate, Receiver, Script};
use crate::engine::{self, Plan};
use crate::store::memory::{MemoryStore, OUTSIDE, Server, Weather};
use crate::{
    DestinationSettings, OnFailure, RelaySettings, Retention, RetryPolicy, Status, store, time,
};

pub(super) const LEASE: Duration = Duration::from_secs(1);
const TIMEOUT: Duration = Duration::from_millis(700);
/// Far longer than a healed run needs, even after probes have backed off.
const TIME_TO_HEAL: Duration = Duration::from_secs(300);
const EVENT_TYPES: [&str; 2] = ["CREATED", "CHANGED"];

pub(super) fn millis(random: &mut Rng, most: u64) -> Duration {
    Duration::from_millis(random.u64(0..=most))
}

pub(super) fn pick<T: Copy, const N: usize>(random: &mut Rng, choices: [T; N]) -> T {
    choices[random.usize(..N)]
}

/// Which kinds of fault a run has. Leaving some out lets the judge demand more.
#[derive(Clone, Copy, Debug)]
pub(super) struct Climate {
    pub crashes: bool,
    pub database: bool,
    pub failures: bool,
    pub hangs: bool,
    outages: bool,
    operator: bool,
}

pub(super) struct Site {
    pub receiver: Receiver,
    pub settings: DestinationSettings,
    pub max_batch: usize,
}

pub(super) struct World {
    random: Rng,
    pub climate: Climate,
    pub server: Server,
    settings: RelaySettings,
    pub max_retries: u32,
    pub sites: Vec<Site>,
    processes: Vec<Process>,
    pub faults: usize,
    pub crashes: u32,
}

pub(super) async fn run(seed: u64) -> Outcome {
    let mut world = World::new(seed).await;
    let length = Duration::from_millis(world.random.u64(500..6000));
    let writer = |number| {
        tokio::spawn(write(
            world.server.clone(),
            number,
            length,
            world.settings.min_age,
            world.random.fork(),
        ))
    };
    let writers: Vec<_> = (0..3).map(writer).collect();
    let names = world
        .sites
        .iter()
        .map(|site| site.receiver.name())
        .collect();
    let shift = if world.climate.operator {
        length
    } else {
        Duration::ZERO
    };
    let operator =
        tokio::spawn(Operator::new(&world.server, names).meddle(shift, world.random.fork()));

    let end = Instant::now() + length;
    while Instant::now() < end {
        sleep(millis(&mut world.random, 500)).await;
        world.strike();
        world.supervise(false).await;
    }
    let mut written = Vec::new();
    for writer in writers {
        written.extend(writer.await.unwrap());
    }
    let mut operator = operator.await.unwrap();
    let is_healed = world.heal(&mut operator).await;
    judge(&world, &operator, &written, is_healed)
}

/// Writes to aggregates of its own, so that their order of commits is known.
async fn write(
    server: Server,
    writer: u128,
    length: Duration,
    min_age: Duration,
    mut random: Rng,
) -> Vec<Written> {
    let (aggregates, transactions) = (pick(&mut random, [1, 2, 12]), random.u64(1..10));
    let mut written: Vec<Written> = Vec::new();
    for _ in 0..transactions {
        sleep(millis(
            &mut random,
            2 * length.as_millis() as u64 / transactions,
        ))
        .await;
        let (tx, first) = (server.state().begin(), written.len());
        for _ in 0..pick(&mut random, [1, 1, 2, 3, 12]) {
            let id = MessageId::from_u128(writer << 32 | written.len() as u128);
            let (aggregate, event_type) = (
                format!("{writer}-{}", random.usize(..aggregates)),
                pick(&mut random, EVENT_TYPES),
            );
            let payload = random.u32(..).to_string();
            let mut message = Message::new("ORDER", &aggregate, event_type, &payload);
            let scheduled = (random.u8(..) < 12)
                .then(|| server.state().now() + time::span(millis(&mut random, 2000)));
            if let Some(at) = scheduled {
                message = message.with_scheduled_at(time::to_system(at));
            }
            server.state().insert(tx, id, message);
            written.push(Written {
                id,
                aggregate,
                event_type,
                payload,
                is_committed: false,
                scheduled_at: scheduled,
                of_age_at: 0,
            });
        }
        let longest = pick(&mut random, [0, 0, 50, 1500]);
        sleep(millis(&mut random, longest)).await;
        let (commits, mut state) = (random.u8(..) >= 26, server.state());
        state.end(tx, commits);
        for message in &mut written[first..] {
            message.is_committed = commits;
            message.of_age_at = state.now() + time::span(min_age);
        }
    }
    written
}

fn script(climate: Climate, outage: Option<Failure>, mut random: Rng) -> Script {
    let (slowest, bad_luck) = (
        pick(&mut random, [0, 5, 200]),
        pick(&mut random, [0.02, 0.2, 0.6]),
    );
    let poison = random.u128(..40);
    Box::new(move |delivery| {
        let kinds = [
            FailureKind::Error,
            FailureKind::Error,
            FailureKind::Rejected,
            FailureKind::Unavailable,
        ];
        let failure = Failure::new(pick(&mut random, kinds), "simulated");
        let (is_poison, is_unlucky) = (
            delivery.message().id().as_u128() % 41 == poison,
            random.f64() < bad_luck,
        );
        let fate = match (&outage, random.u8(..8)) {
            (Some(failure), _) => Fate::Fail(failure.clone()),
            (None, 0..3) if is_poison && climate.crashes => Fate::Kill,
            (None, 0..3) if is_poison && climate.failures => {
                Fate::Fail(Failure::permanent("simulated"))
            }
            (None, 0) if is_unlucky && climate.hangs => {
                Fate::Hang(random.bool().then(|| millis(&mut random, 3000)))
            }
            (None, 1) if is_unlucky && climate.failures => Fate::AcceptAndFail(failure),
            (None, _) if (is_unlucky || is_poison) && climate.failures => Fate::Fail(failure),
            (None, _) => Fate::Accept,
        };
        (millis(&mut random, slowest), fate)
    })
}

impl World {
    async fn new(seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        let [crashes, database, failures, hangs, outages, operator] =
            [0.5, 0.5, 0.6, 0.3, 0.5, 0.5].map(|chance| random.f64() < chance);
        let climate = Climate {
            crashes,
            database,
            failures,
            hangs,
            outages,
            operator,
        };
        let (server, max_retries) = (
            Server::new(random.u64(..)),
            pick(&mut random, [1, 3, 3, 20]),
        );
        let times = [
            None,
            None,
            Some(Duration::ZERO),
            Some(Duration::from_millis(300)),
        ];
        let retry = RetryPolicy::default()
            .max_retries(max_retries)
            .initial_backoff(millis(&mut random, 100));
        let settings = RelaySettings::default()
            .lease(LEASE)
            .shutdown_timeout(4 * TIMEOUT)
            .min_age(Duration::from_millis(pick(&mut random, [0, 0, 0, 300])))
            .retry(retry.multiplier(2.0).max_backoff(LEASE))
            .retention(
                Retention::default()
                    .completed(pick(&mut random, times))
                    .failed(pick(&mut random, times)),
            );

        let mut sites = Vec::new();
        for number in 0..random.usize(1..=3) {
            let max_batch = pick(&mut random, [1, 1, 4]);
            let settings = DestinationSettings::default()
                .events([if number == 0 {
                    "*"
                } else {
                    pick(&mut random, ["*", "CREATED"])
                }])
                .timeout(TIMEOUT)
                .concurrency(pick(&mut random, [3, 4, 32]))
                .ordered(random.u8(..) > 40)
                .on_failure(pick(
                    &mut random,
                    [OnFailure::Hold, OnFailure::Hold, OnFailure::Continue],
                ))
                .outage_after(pick(&mut random, [None, Some(2), Some(10)]));
            let settings = if random.u8(..) < 30 {
                settings.rate_limit(40, Duration::from_secs(1))
            } else {
                settings
            };
            let receiver = Receiver::new(
                &server,
                number,
                max_batch,
                script(climate, None, random.fork()),
            );
            sites.push(Site {
                receiver,
                settings,
                max_batch,
            });
        }
        let plan = |site: &Site| Plan {
            name: site.receiver.name(),
            settings: site.settings.clone(),
            max_batch: 1,
        };
        let mut offers: Vec<_> = sites.iter().map(|site| plan(site).offer()).collect();
        if operator && random.u8(..) < 40 {
            offers.push(
                Plan {
                    name: GHOST.into(),
                    ..plan(&sites[0])
                }
                .offer(),
            );
        }
        let mut store = MemoryStore::new(&server, LEASE);
        store::roster::update(&mut store, None, |roster, dead| {
            engine::register(roster, dead, &offers)
        })
        .await
        .unwrap();

        server.state().weather.delay = if database {
            pick(&mut random, [0.02, 0.3])
        } else {
            0.0
        };
        let mut world = Self {
            random,
            climate,
            server,
            settings,
            max_retries,
            sites,
            processes: Vec::new(),
            faults: 0,
            crashes: 0,
        };
        for _ in 0..world.random.usize(1..=3) {
            let process = world.start(false);
            world.processes.push(process);
        }
        world
    }

    /// Each process has a configuration of its own, as in a rolling deploy.
    fn start(&mut self, serves_all: bool) -> Process {
        let random = &mut self.random;
        let settings = (self.settings.clone())
            .batch_size(pick(random, [1, 2, 5, 1000]))
            .poll_interval(Duration::from_millis(pick(random, [60, 250, 250])));
        let always = random.usize(..self.sites.len());
        let mut served = Vec::new();
        for (number, site) in self.sites.iter().enumerate() {
            if serves_all || number == always || random.u8(..) > 60 {
                served.push((
                    site.receiver.clone(),
                    site.settings.clone().shards(pick(random, [1, 1, 2, 3])),
                ));
            }
        }
        Process::start(&self.server, settings, &served, random.u64(..))
    }

    async fn supervise(&mut self, serves_all: bool) {
        for index in 0..self.processes.len() {
            if self.processes[index].has_ended() {
                let next = self.start(serves_all);
                std::mem::replace(&mut self.processes[index], next)
                    .join()
                    .await;
                self.crashes += u32::from(self.climate.crashes || self.climate.database);
            }
        }
    }

    fn strike(&mut self) {
        let (random, climate) = (&mut self.random, self.climate);
        let process = &self.processes[random.usize(..self.processes.len())].controls;
        let site = &self.sites[random.usize(..self.sites.len())];
        match random.u8(..8) {
            0 => process.terminate(),
            1 if climate.crashes => process.kill(),
            2 if climate.crashes => {
                let (process, time) = (process.clone(), millis(random, 3000));
                process.freeze(true);
                tokio::spawn(async move {
                    sleep(time).await;
                    process.freeze(false);
                });
            }
            3 | 4 if climate.database => {
                let weather = &mut self.server.state().weather;
                (weather.loss, weather.is_down) =
                    (pick(random, [0.0, 0.01, 0.1]), random.u8(..) < 50);
            }
            5 | 6 if climate.outages => {
                let sure = [FailureKind::Unreachable, FailureKind::Throttled];
                let kind = if climate.failures && random.bool() {
                    pick(random, [FailureKind::Unavailable, FailureKind::Error])
                } else {
                    pick(random, sure)
                };
                let failure = Failure::new(kind, "simulated outage");
                let failure = if random.u8(..) < 50 {
                    failure.with_delay(millis(random, 2000))
                } else {
                    failure
                };
                site.receiver.state().script =
                    script(climate, random.bool().then_some(failure), random.fork());
            }
            _ => return,
        }
        self.faults += 1;
        self.crashes += u32::from(climate.crashes || climate.database);
    }

    /// Ends every fault, and retries what has failed. Tells whether all was then settled in time.
    async fn heal(&mut self, operator: &mut Operator) -> bool {
        self.server.state().weather = Weather::default();
        for site in &self.sites {
            site.receiver.state().script = Box::new(|_| (Duration::ZERO, Fate::Accept));
        }
        let process = self.start(true);
        self.processes.push(process);

        let (end, mut is_tidy) = (Instant::now() + TIME_TO_HEAL, false);
        while Instant::now() < end {
            sleep(Duration::from_millis(300)).await;
            self.supervise(true).await;
            // Either can fail on a lock that a broken connection has left behind.
            is_tidy = is_tidy || operator.tidy().await.is_ok();
            if self.is_quiet() {
                let _ = operator.retry_all().await;
            }
            operator.audit();
            let state = self.server.state();
            if state
                .outbox
                .rows(OUTSIDE)
                .all(|row| row.status == Status::Completed)
                && state.lines.rows(OUTSIDE).next().is_none()
                && state.postponed.rows(OUTSIDE).next().is_none()
            {
                return true;
            }
        }
        false
    }

    /// Whether the relays have done all that they can by themselves.
    fn is_quiet(&self) -> bool {
        let state = self.server.state();
        state
            .outbox
            .rows(OUTSIDE)
            .all(|row| row.status != Status::Pending)
            && state.lines.rows(OUTSIDE).all(|line| line.due_at.is_none())
    }
}
