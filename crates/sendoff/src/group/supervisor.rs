//! Runs a task for each outbox that is assigned to this process, as outboxes and processes come and go.

use std::collections::BTreeMap;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{join_all, select_all};
use tokio::sync::{Notify, Semaphore};
use tokio::task::JoinSet;
use tokio::time::timeout;
use tracing::{Instrument, error_span, info, warn};

use super::activation::{Activation, Controls, Shared};
use super::directory::Directory;
use super::pace::Pace;
use super::poller::Poller;
use super::{GroupOutbox, GroupStore, Member, placement};
use crate::error::Result;
use crate::model::RelayId;
use crate::relay::{Announcer, RelayConfig, Target, TargetList, WatchedOutbox};

/// How many outboxes of one database may be active only for upkeep.
const UPKEEP_AT_ONCE: usize = 4;
/// How soon a change of the destinations is passed on.
const TICK: Duration = Duration::from_millis(100);

/// Serves the outboxes of some databases until `shutdown` completes. A database or an outbox that
/// fails is reported and tried again, so this fails only if a relay cannot record its last outcomes.
pub(crate) async fn run<S: GroupStore>(
    stores: &[Arc<S>],
    config: RelayConfig,
    shutdown: impl Future<Output = ()>,
) -> Result<()> {
    let mut random = fastrand::Rng::with_seed(config.seed);
    let (id, config) = (random.i64(1..), Arc::new(config));
    let pace = Arc::new(Pace::new(&config.settings));
    let database = |store: &Arc<S>| Database {
        directory: Directory::new(store.clone(), id),
        shared: Arc::new(Shared {
            config: config.clone(),
            poller: Poller::new(store.clone()),
            pace: pace.clone(),
            upkeep_turns: Semaphore::new(UPKEEP_AT_ONCE),
        }),
    };
    let (databases, changed) = (Vec::from_iter(stores.iter().map(database)), Notify::new());
    let mut supervisor = Supervisor {
        id,
        config: &config,
        databases: &databases,
        random,
        targets: config.targets.latest(),
        assigned: BTreeMap::new(),
        known: 0,
        tasks: JoinSet::new(),
    };

    let mut announcer = Announcer::new(&config);
    let mut announcing = Box::pin(announcer.run());
    let loops = databases
        .iter()
        .map(|it| Box::pin(it.run(&config, &changed)));
    let (mut loops, mut shutdown) = (Box::pin(select_all(loops)), pin!(shutdown));
    loop {
        tokio::select! {
            biased;
            () = &mut shutdown => break,
            (never, ..) = &mut loops => match never {},
            never = &mut announcing => match never {},
            woken = timeout(TICK, changed.notified()) => supervisor.update(woken.is_ok(), &pace),
        }
    }
    // No heartbeat may follow the leaving.
    drop((loops, announcing));
    config.monitor.set_ready(Duration::ZERO);
    let leaving = join_all(databases.iter().map(|it| it.directory.leave()));
    let (outcome, _) = tokio::join!(supervisor.stop(), leaving);
    announcer.finish().await;
    config.monitor.set_alive(Duration::ZERO);
    outcome
}

struct Database<S: GroupStore> {
    directory: Directory<S>,
    shared: Arc<Shared<S>>,
}

impl<S: GroupStore> Database<S> {
    async fn run(&self, config: &RelayConfig, changed: &Notify) -> std::convert::Infallible {
        let span = error_span!("outboxes", database = self.directory.store.address());
        tokio::select! {
            biased;
            never = self.directory.run(config, changed).instrument(span) => never,
            never = self.shared.poller.run(&self.shared.pace) => never,
        }
    }
}

/// The names of an outbox and of its set.
type Key = (Arc<str>, String);

struct Assigned {
    database: usize,
    outbox: GroupOutbox,
    controls: Arc<Controls>,
}

struct Supervisor<'a, S: GroupStore> {
    id: RelayId,
    config: &'a RelayConfig,
    databases: &'a [Database<S>],
    random: fastrand::Rng,
    /// The version of the group's destinations that the outboxes have.
    targets: Arc<TargetList>,
    assigned: BTreeMap<Key, Assigned>,
    /// How many outboxes there are, in all processes together.
    known: usize,
    tasks: JoinSet<(Arc<Controls>, Result<()>)>,
}

impl<S: GroupStore> Supervisor<'_, S> {
    fn update(&mut self, has_new_listing: bool, pace: &Pace) {
        let (monitor, lease) = (&self.config.monitor, self.config.settings.lease);
        if self.update_targets() || has_new_listing {
            self.assign();
        }
        while let Some(ended) = self.tasks.try_join_next() {
            match ended {
                Ok((controls, outcome)) => {
                    monitor.forget_outbox(&controls.monitor);
                    let _ = outcome.inspect_err(|error| warn!("{error}"));
                }
                // A panic here must not leave an outbox without its task in a healthy process.
                Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
                Err(_) => {}
            }
        }

        let controls = self.assigned.values().map(|it| &it.controls);
        let active = Vec::from_iter(controls.filter(|it| it.monitor.is_active()));
        pace.count(self.known, active.len());
        // An idle outbox registers its destinations before it routes anything.
        if (active.iter())
            .all(|it| it.targets.is_registered() || it.monitor.outbox_error().is_some())
        {
            self.config.targets.mark_registered(self.targets.version);
        }
        let answers = |it: &Database<S>| {
            (it.directory.listing().as_ref()).is_some_and(|listing| listing.error.is_none())
        };
        let is_ready = self.databases.iter().any(answers);
        monitor.set_ready(if is_ready { lease } else { Duration::ZERO });
        monitor.set_alive(5 * lease + Duration::from_secs(60));
    }

    /// Passes the group's destinations on to the outboxes, and returns whether they have changed.
    fn update_targets(&mut self) -> bool {
        let latest = self.config.targets.latest();
        if std::mem::replace(&mut self.targets, latest).version == self.targets.version {
            return false;
        }
        for it in self.assigned.values() {
            (it.controls.targets).replace(self.targets_of(it.database, &it.outbox));
            it.controls.has_new_targets.notify_one();
        }
        true
    }

    fn targets_of(&self, database: usize, outbox: &GroupOutbox) -> Vec<Target> {
        let own = self.databases[database].directory.store.own_targets(outbox);
        [outbox.set.choose(&self.targets), own].concat()
    }

    /// Starts and stops tasks, so that there is one for each outbox that is now this process's.
    fn assign(&mut self) {
        let listings = self
            .databases
            .iter()
            .map(|it| it.directory.listing().clone());
        let listings = Vec::from_iter(listings.map(Option::unwrap_or_default));
        let mut all = Vec::new();
        for (database, listing) in listings.iter().enumerate() {
            all.extend(listing.outboxes.iter().map(|it| (database, it.clone())));
        }
        GroupOutbox::sort_and_check_names(&mut all);

        let mut before = std::mem::take(&mut self.assigned);
        let count_before = (self.known, before.len());
        // For each destination: how many of its outboxes this process has, and how many there are.
        let mut shares = BTreeMap::<String, (u32, u32)>::new();
        self.known = all.len();
        for (database, outbox) in all {
            let is_own = self.is_own(&outbox, &listings[database].others);
            if outbox.problem.is_none() && listings[database].error.is_none() {
                for target in self
                    .targets
                    .served()
                    .filter(|it| outbox.set.takes(&it.name))
                {
                    let (own, total) = shares.entry(target.name.clone()).or_default();
                    (*own, *total) = (*own + u32::from(is_own), *total + 1);
                }
            }
            if is_own {
                let key = (outbox.name.clone(), outbox.set.name.clone());
                let is_unchanged = before.get(&key).is_some_and(|it| it.outbox == outbox);
                let kept = is_unchanged.then(|| before.remove(&key)).flatten();
                let assigned = kept.unwrap_or_else(|| self.start(database, outbox));
                self.assigned.insert(key, assigned);
            }
        }
        before.values().for_each(|it| it.controls.stop());

        for (destination, (own, total)) in shares {
            let share = f64::from(own.max(1)) / f64::from(total);
            self.config.limits.set_share(&destination, share);
        }
        let watched = self.assigned.values().map(|it| WatchedOutbox {
            name: it.outbox.name.clone(),
            monitor: it.controls.monitor.clone(),
            database_error: listings[it.database].error.clone(),
        });
        self.config.monitor.watch_outboxes(watched.collect());
        if count_before != (self.known, self.assigned.len()) {
            info!(
                relay = %format_args!("{:016x}", self.id),
                outboxes = self.known,
                assigned = self.assigned.len(),
                "the relay is running, with this share of the outboxes"
            );
        }
    }

    fn is_own(&self, outbox: &GroupOutbox, others: &[Member]) -> bool {
        let key = outbox.set.key_with(&self.targets);
        let this = Member {
            id: self.id,
            sets: vec![key.clone()],
            lasts: Duration::ZERO,
        };
        placement::owner(&outbox.name, &key, others.iter().chain([&this])) == Some(self.id)
    }

    fn start(&mut self, database: usize, outbox: GroupOutbox) -> Assigned {
        let controls = Arc::new(Controls::new(
            &self.config.monitor,
            self.targets_of(database, &outbox),
        ));
        let (shared, seed) = (self.databases[database].shared.clone(), self.random.u64(..));
        let activation = Activation::new(shared, outbox.clone(), controls.clone(), seed);
        let span = error_span!("outbox", outbox = &*outbox.name);
        let ended = controls.clone();
        (self.tasks).spawn(async move { (ended, activation.run().await) }.instrument(span));
        Assigned {
            database,
            outbox,
            controls,
        }
    }

    /// Stops every task, and returns the first error. An outbox that was let go earlier may still be
    /// stopping, and its error does not count.
    async fn stop(self) -> Result<()> {
        let assigned = Vec::from_iter(self.assigned.into_values().map(|it| it.controls));
        assigned.iter().for_each(|controls| controls.stop());
        let mut first = Ok(());
        for (controls, outcome) in self.tasks.join_all().await {
            if first.is_ok() && assigned.iter().any(|it| Arc::ptr_eq(it, &controls)) {
                first = outcome;
            } else if let Err(error) = outcome {
                warn!("{error}");
            }
        }
        first
    }
}
