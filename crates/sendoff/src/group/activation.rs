//! The task of one outbox, which runs a relay for it whenever it has work.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Notify, Semaphore, SemaphorePermit};
use tokio::time::{Instant, sleep, sleep_until};
use tracing::{info, warn};

use super::pace::Pace;
use super::poller::Poller;
use super::{GroupOutbox, GroupStore, Work};
use crate::db::errors;
use crate::error::Result;
use crate::relay::{Monitor, RelayConfig, Reminder, Target, Targets};
use crate::source;

const QUIET_CHECK_INTERVAL: Duration = Duration::from_millis(100);
/// An idle outbox becomes active at least this often, for its clean-up.
const UPKEEP_INTERVAL: Duration = Duration::from_secs(3600);
/// An outbox that has failed is tried again after this, doubled for each failure in a row.
const FIRST_RETRY: Duration = Duration::from_millis(250);
const LONGEST_RETRY: Duration = Duration::from_secs(5);

/// What the tasks of one database share.
pub(super) struct Shared<S: GroupStore> {
    pub config: Arc<RelayConfig>,
    pub poller: Poller<S>,
    pub pace: Arc<Pace>,
    /// Limits how many outboxes are active only for upkeep, since at the start all of them need it.
    pub upkeep_turns: Semaphore,
}

/// The supervisor's means to watch and steer a task.
pub(super) struct Controls {
    pub monitor: Monitor,
    pub targets: Targets,
    pub has_new_targets: Notify,
    /// Closed to stop the task. Unlike a notification, that stays in effect.
    running: Semaphore,
}

impl Controls {
    pub fn new(group: &Monitor, targets: Vec<Target>) -> Self {
        let monitor = group.new_outbox();
        Self {
            targets: Targets::new(targets, monitor.clone()),
            monitor,
            has_new_targets: Notify::new(),
            running: Semaphore::new(0),
        }
    }

    pub fn stop(&self) {
        self.running.close();
    }

    async fn stopped(&self) {
        let _ = self.running.acquire().await;
    }
}

pub(super) struct Activation<S: GroupStore> {
    shared: Arc<Shared<S>>,
    outbox: GroupOutbox,
    controls: Arc<Controls>,
    random: fastrand::Rng,
    /// The version of the destinations for which the outbox has been checked and registered.
    prepared: Option<u64>,
    is_new: bool,
    last_work: Instant,
    next_upkeep: Instant,
}

impl<S: GroupStore> Activation<S> {
    pub fn new(
        shared: Arc<Shared<S>>,
        outbox: GroupOutbox,
        controls: Arc<Controls>,
        seed: u64,
    ) -> Self {
        Self {
            shared,
            outbox,
            controls,
            random: fastrand::Rng::with_seed(seed),
            prepared: None,
            is_new: true,
            last_work: Instant::now(),
            next_upkeep: Instant::now(),
        }
    }

    /// Runs until it is stopped. It fails only if the relay cannot record its last outcomes then.
    pub async fn run(mut self) -> Result<()> {
        let controls = self.controls.clone();
        if let Some((_, problem)) = &self.outbox.problem {
            warn!(error = problem, "the outbox is not served");
            controls.monitor.set_outbox_error(Some(problem.clone()));
            controls.stopped().await;
            return Ok(());
        }
        let (mut retry_in, mut reminder) = (FIRST_RETRY, Reminder::default());
        loop {
            let outcome = self.wait_and_serve().await;
            if controls.running.is_closed() {
                // A tenant that has been dropped has nothing left to record.
                return match outcome {
                    Err(error) if errors::is_missing(&error) => Ok(()),
                    outcome => outcome,
                };
            }
            let Err(error) = outcome else {
                (retry_in, reminder) = (FIRST_RETRY, Reminder::default());
                continue;
            };
            let error = error.to_string();
            if reminder.is_due() {
                warn!(error, "the outbox cannot be served, and is tried again");
            }
            controls.monitor.set_outbox_error(Some(error));
            self.prepared = None;
            tokio::select! {
                biased;
                () = controls.stopped() => return Ok(()),
                () = sleep(retry_in) => retry_in = (retry_in * 2).min(LONGEST_RETRY),
            }
        }
    }

    /// Goes once from idle to active and back.
    async fn wait_and_serve(&mut self) -> Result<()> {
        let (shared, controls) = (self.shared.clone(), self.controls.clone());
        let (check, turn) = tokio::select! {
            biased;
            () = controls.stopped() => return Ok(()),
            woken = self.wait_and_prepare(&shared) => woken?,
        };
        if controls.monitor.set_outbox_error(None).is_some() {
            info!("the outbox is served again");
        }

        controls.monitor.set_in_upkeep(turn.is_some());
        let config = self.config();
        let shutdown = async {
            tokio::select! {
                biased;
                () = controls.stopped() => {}
                () = until_quiet(&shared, &check, &controls.monitor, turn) => {}
            }
        };
        let started = Instant::now();
        controls.monitor.set_active(true);
        let store = &shared.poller.store;
        let outcome = store.run(&self.outbox, config, shutdown).await;
        controls.monitor.set_active(false);

        if started.elapsed() >= shared.pace.linger {
            self.last_work = Instant::now();
        }
        self.next_upkeep = self.upkeep_after(started);
        outcome
    }

    /// Waits for work or for upkeep. With the latter it returns the turn for that.
    async fn wait_and_prepare<'a>(
        &mut self,
        shared: &'a Shared<S>,
    ) -> Result<(Arc<S::WorkCheck>, Option<SemaphorePermit<'a>>)> {
        let (store, controls) = (&shared.poller.store, self.controls.clone());
        let (check, turn) = loop {
            let targets = controls.targets.latest();
            let names = Vec::from_iter(targets.served().map(|target| target.name.clone()));
            let check = Arc::new(store.work_check(&self.outbox, &names).await?);
            // At the start, all outboxes would check everything at once. Their upkeep does that in turn.
            let known = match std::mem::replace(&mut self.is_new, false) {
                true => Work::default(),
                false => store.find_all_work(&check).await?,
            };
            let (is_prepared, next_upkeep) =
                (self.prepared == Some(targets.version), self.next_upkeep);
            let upkeep = async {
                if is_prepared {
                    sleep_until(next_upkeep).await;
                }
                shared.upkeep_turns.acquire().await.ok()
            };
            tokio::select! {
                biased;
                () = controls.has_new_targets.notified() => {}
                found = shared.poller.wait_for_work(&self.outbox.name, check.clone(), known, &shared.pace) => {
                    break found.map(|()| (check, None))?;
                }
                turn = upkeep => break (check, turn),
            }
        };
        let version = controls.targets.latest().version;
        if turn.is_some() || self.prepared != Some(version) {
            let config = self.config();
            store.prepare(&self.outbox, &config).await?;
            self.prepared = Some(version);
        }
        Ok((check, turn))
    }

    fn config(&mut self) -> RelayConfig {
        let (controls, seed) = (&self.controls, self.random.u64(..));
        let mut config = config_of(&self.outbox, &self.shared.config, controls, seed);
        config.settings.poll_interval = self.shared.pace.active_interval();
        config
    }

    /// When the retention of the last messages ends next, after a clean-up that began at `cleaned_at`.
    fn upkeep_after(&self, cleaned_at: Instant) -> Instant {
        let retention = &self.shared.config.settings.retention;
        let archived =
            (retention.failed.zip(retention.archive)).map(|(a, b)| a + b + self.shared.pace.linger);
        let periods = [retention.completed, retention.failed, archived];
        let periods = periods.into_iter().flatten().filter(|it| !it.is_zero());
        let ends = periods.filter_map(|period| self.last_work.checked_add(period));
        (ends.filter(|&end| end > cleaned_at)).fold(Instant::now() + UPKEEP_INTERVAL, Instant::min)
    }
}

impl<S: GroupStore> Drop for Activation<S> {
    fn drop(&mut self) {
        self.shared.poller.forget(&self.outbox.name);
    }
}

/// The configuration of one outbox's relay, from that of the group.
pub(super) fn config_of(
    outbox: &GroupOutbox,
    group: &RelayConfig,
    controls: &Controls,
    seed: u64,
) -> RelayConfig {
    let mut config = RelayConfig {
        table: outbox.table.clone(),
        name: Some(outbox.name.clone()),
        targets: controls.targets.clone(),
        monitor: controls.monitor.clone(),
        is_in_group: true,
        seed,
        ..group.clone()
    };
    if !source::capabilities(&outbox.table).has_default_retention {
        config.settings.retention.drop_defaults();
    }
    config
}

/// Waits until an active outbox has nothing left to do. One that is active only for upkeep, and so
/// has a `turn`, does not linger unless work arrives.
async fn until_quiet<S: GroupStore>(
    shared: &Shared<S>,
    check: &S::WorkCheck,
    monitor: &Monitor,
    mut turn: Option<SemaphorePermit<'_>>,
) {
    let (started, mut linger) = (Instant::now(), shared.pace.linger);
    if turn.is_some() {
        linger = Duration::ZERO;
    }
    loop {
        sleep(QUIET_CHECK_INTERVAL).await;
        if started.elapsed() >= shared.pace.linger && turn.take().is_some() {
            linger = shared.pace.linger;
            monitor.set_in_upkeep(false);
        }
        let quiet_for = || monitor.quiet_since().map(|since| since.elapsed());
        if !monitor.has_cleaned_up() || quiet_for() < Some(linger) {
            continue;
        }
        // The relay is also quiet while the work is another relay's, which may be about to stop.
        let found = shared.poller.store.find_all_work(check).await;
        let is_far = |work: Work| work.due_in.is_none_or(|it| it > shared.pace.linger);
        if found.is_ok_and(is_far) && quiet_for() >= Some(linger) {
            return;
        }
        sleep(shared.pace.linger / 3).await;
    }
}
