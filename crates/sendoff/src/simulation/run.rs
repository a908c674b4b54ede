//! One seeded run: faults for some seconds, then everything heals and progress is demanded.

use std::ops::RangeInclusive;
use std::time::Duration;

use fastrand::Rng;
use sendoff_core::MessageId;
use tokio::time::{Instant, sleep};

use super::faults::{Climate, script, with_bad_messages};
use super::judge::{Outcome, judge};
use super::operator::{GHOST, Operator};
use super::process::Process;
use super::receiver::Receiver;
use super::writer::{id_of, write};
use crate::engine::{self, DestinationConfig};
use crate::store::memory::{MemoryStore, Replica, RowFault, Server, Tx};
use crate::time::Micros;
use crate::{DestinationSettings, OnFailure, RelaySettings, Retention, RetryPolicy, store};

pub(super) const LEASE: Duration = Duration::from_secs(1);
const TIMEOUT: Duration = Duration::from_millis(700);
/// The most that the database's clock runs fast or slow. A relay allows for twice as much.
pub(super) const DRIFT: f64 = 0.05;
/// Only the first destination takes this event type, and only from a later version on.
pub(super) const LATE: &str = "LATE";
const EVENT_TYPES: [&str; 3] = ["CREATED", "CHANGED", LATE];

pub(super) fn millis(random: &mut Rng, most: u64) -> Duration {
    Duration::from_millis(random.u64(0..=most))
}

pub(super) fn pick<T: Copy, const N: usize>(random: &mut Rng, choices: [T; N]) -> T {
    choices[random.usize(..N)]
}

pub(super) struct Site {
    pub receiver: Receiver,
    /// With the widest filter that any relay has for it.
    pub settings: DestinationSettings,
    pub max_batch: usize,
    pub bad_messages: Vec<MessageId>,
}

impl Site {
    fn new(server: &Server, number: usize, climate: Climate, random: &mut Rng) -> Self {
        let event_types = if number == 0 { 3 } else { random.usize(1..=2) };
        let on_failure = pick(
            random,
            [OnFailure::Hold, OnFailure::Hold, OnFailure::Continue],
        );
        let mut settings = DestinationSettings::default()
            .events(EVENT_TYPES[..event_types].iter().copied())
            .timeout(TIMEOUT)
            .concurrency(pick(random, [3, 4, 32]))
            .ordered(random.u8(..) > 40)
            .on_failure(on_failure);
        if random.bool() {
            settings = settings.outage_after(pick(random, [None, Some(2), Some(10)]));
        }
        if random.u8(..) < 30 {
            settings = settings.rate_limit(40, Duration::from_secs(1));
        }
        let (first, is_hit) = (random.u128(..4), climate.bad_messages && random.bool());
        let bad = first..first + random.u128(1..=6) * u128::from(is_hit);
        let bad_messages: Vec<_> = bad.map(|number| id_of(0, number)).collect();
        let script = with_bad_messages(&bad_messages, script(climate, None, random.fork()));
        let max_batch = pick(random, [1, 1, 4]);
        Self {
            receiver: Receiver::new(server, number, max_batch, script),
            settings,
            max_batch,
            bad_messages,
        }
    }

    pub fn takes(&self, event_type: &str) -> bool {
        self.settings.events.iter().any(|ours| ours == event_type)
    }

    /// Its settings in a version of the application that knows only the first event types.
    fn settings_for(&self, event_types: usize) -> DestinationSettings {
        let events = self.settings.events.iter().take(event_types);
        self.settings.clone().events(events)
    }
}

pub(super) struct World {
    pub random: Rng,
    pub climate: Climate,
    pub server: Server,
    pub settings: RelaySettings,
    pub max_retries: u32,
    pub sites: Vec<Site>,
    pub processes: Vec<Process>,
    pub processes_started: usize,
    pub faults: usize,
    pub freezes: Vec<RangeInclusive<Micros>>,
    pub replica: Option<Replica>,
    pub row_locks: Vec<Tx>,
    /// The messages whose rows have claimed to take a status that they did not.
    pub undoing_rows: Vec<MessageId>,
    pub healed_at: Option<Micros>,
}

pub(super) async fn run(seed: u64) -> Outcome {
    let mut world = World::new(seed).await;
    let length = Duration::from_millis(world.random.u64(500..6000));
    let writer = |number| {
        tokio::spawn(write(
            world.server.clone(),
            number,
            length,
            &EVENT_TYPES[..2 + usize::from(world.climate.unmatched)],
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
    let unhealed = world.heal(&mut operator, &written).await;
    judge(&world, &operator, &written, unhealed)
}

impl World {
    async fn new(seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        let climate = Climate::new(&mut random);
        let server = Server::new(random.u64(..));
        if climate.drift {
            server.state().clock_rate = 1.0 + pick(&mut random, [-DRIFT, DRIFT]);
        }
        let max_retries = pick(&mut random, [None, None, Some(1), Some(3), Some(20)]);
        let times = [
            None,
            None,
            Some(Duration::ZERO),
            Some(Duration::from_millis(300)),
        ];
        let mut retry = RetryPolicy::default().initial_backoff(millis(&mut random, 100));
        if let Some(count) = max_retries {
            retry = retry.max_retries(count);
        }
        // A row number that is handed out again keeps the age that it had.
        let min_age = pick(&mut random, [0, 0, 0, 300]) * u64::from(!climate.failovers);
        let settings = RelaySettings::default()
            .lease(LEASE)
            .shutdown_timeout(4 * TIMEOUT)
            .min_age(Duration::from_millis(min_age))
            .retry(retry.multiplier(2.0).max_backoff(LEASE))
            .retention(
                Retention::default()
                    .completed(pick(&mut random, times))
                    .failed(pick(&mut random, times)),
            );

        let sites: Vec<_> = (0..random.usize(1..=3))
            .map(|number| Site::new(&server, number, climate, &mut random))
            .collect();
        let spec = |name: String, site: &Site| {
            let config = DestinationConfig {
                name,
                settings: site.settings_for(2),
                max_batch: 1,
                is_handler: false,
            };
            config.spec()
        };
        let mut specs: Vec<_> = (sites.iter())
            .map(|site| spec(site.receiver.name(), site))
            .collect();
        if climate.operator && random.u8(..) < 40 {
            specs.push(spec(GHOST.into(), &sites[0]));
        }
        let mut store = MemoryStore::new(&server, LEASE);
        store::cluster::update(&mut store, None, |cluster, dead| {
            engine::register(cluster, dead, &specs)
        })
        .await
        .unwrap();

        server.state().weather.delay = if climate.database {
            pick(&mut random, [0.02, 0.3])
        } else {
            0.0
        };
        let mut undoing_rows = Vec::new();
        for _ in 0..random.usize(1..12) * usize::from(climate.bad_rows) {
            let id = id_of(random.u128(..3), random.u128(..12));
            let fault = pick(
                &mut random,
                [RowFault::Refuses, RowFault::Ignores, RowFault::Undoes],
            );
            server.state().row_faults.insert(id, fault);
            undoing_rows.extend((fault == RowFault::Undoes).then_some(id));
        }
        let mut world = Self {
            random,
            climate,
            server,
            settings,
            max_retries: max_retries.unwrap_or(3),
            sites,
            processes: Vec::new(),
            faults: 0,
            processes_started: 0,
            freezes: Vec::new(),
            replica: None,
            row_locks: Vec::new(),
            undoing_rows,
            healed_at: None,
        };
        for _ in 0..world.random.usize(1..=3) {
            let process = world.start(false);
            world.processes.push(process);
        }
        world
    }

    /// Each process has a configuration of its own, as in a rolling deploy.
    pub fn start(&mut self, serves_all: bool) -> Process {
        self.processes_started += 1;
        let random = &mut self.random;
        let settings = (self.settings.clone())
            .batch_size(pick(random, [1, 2, 5, 1000]))
            .poll_interval(Duration::from_millis(pick(random, [60, 250, 250])));
        let always = random.usize(..self.sites.len());
        let event_types = match random.u8(..) {
            _ if serves_all => 3,
            0..100 if self.climate.narrow_filters => 1,
            200.. => 3,
            _ => 2,
        };
        let mut served = Vec::new();
        for (number, site) in self.sites.iter().enumerate() {
            if serves_all || number == always || random.u8(..) > 60 {
                served.push((
                    site.receiver.clone(),
                    site.settings_for(event_types)
                        .shards(pick(random, [1, 1, 2, 3])),
                ));
            }
        }
        Process::start(&self.server, settings, &served, random.u64(..))
    }

    pub async fn supervise(&mut self, serves_all: bool) {
        for index in 0..self.processes.len() {
            if self.processes[index].has_ended() {
                let next = self.start(serves_all);
                std::mem::replace(&mut self.processes[index], next)
                    .join()
                    .await;
            }
        }
    }
}
