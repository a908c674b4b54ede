//! What the loops of one lease share: the engine, the clock, and the means to wake each other.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::{Instant, sleep_until};

use super::{RelayConfig, TargetList, log};
use crate::backlog::write::Write;
use crate::engine::{Engine, Now, NumberedWrite};
use crate::model::RelayId;
use crate::store::log::SharedWindow;
use crate::time::{self, Micros};

/// The loops run in one task and hold no lock across an await, so the locks are never contended.
/// They exist only so that the task is `Send`.
pub(super) struct Shared<'a> {
    pub config: &'a RelayConfig,
    pub id: RelayId,
    pub wake_rounds: Notify,
    pub wake_sends: Arc<Notify>,
    pub wake_completion_writers: Notify,
    pub window: Arc<SharedWindow>,
    engine: Mutex<Engine>,
    /// The version of the destinations that the engine has.
    targets: Mutex<Arc<TargetList>>,
    origin: Instant,
    /// The database's time at `origin`. This machine's own wall clock is never consulted.
    offset: Mutex<Option<Micros>>,
}

impl<'a> Shared<'a> {
    pub fn new(config: &'a RelayConfig, random: &mut fastrand::Rng) -> Self {
        let (id, targets) = (random.i64(1..), config.targets.latest());
        config.monitor.set_quiet(false);
        Self {
            config,
            id,
            wake_rounds: Notify::new(),
            wake_sends: Arc::default(),
            wake_completion_writers: Notify::new(),
            window: Arc::default(),
            engine: Mutex::new(Engine::new(
                id,
                &config.settings,
                &targets.configs(),
                random.u64(..),
            )),
            targets: Mutex::new(targets),
            origin: Instant::now(),
            offset: Mutex::new(None),
        }
    }

    pub fn engine(&self) -> MutexGuard<'_, Engine> {
        self.engine.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn targets(&self) -> MutexGuard<'_, Arc<TargetList>> {
        self.targets.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Takes over the latest destinations, if they have changed. Sends in flight keep their sender.
    pub fn update_targets(&self) {
        let new = self.config.targets.latest();
        let old = std::mem::replace(&mut *self.targets(), new.clone());
        if old.version == new.version {
            return;
        }
        let (now, mut engine) = (self.now(), self.engine());
        engine.handle_reconfiguration(&new.configs());
        for (index, target) in new.iter() {
            if (old.get(index)).is_none_or(|old| !Arc::ptr_eq(&old.sender, &target.sender)) {
                engine.handle_new_sender(index, now);
            }
        }
        for (index, _) in old.iter().filter(|&(index, _)| new.get(index).is_none()) {
            self.config.news.withdraw(self.id, Some(old.name(index)));
        }
        log::narrowed_filters(&old, &new);
        self.wake_sends.notify_one();
    }

    /// How many other relays of its group are running.
    pub fn peers(&self) -> usize {
        match self.config.is_in_group {
            true => self.config.memory.members().saturating_sub(1),
            false => 0,
        }
    }

    fn offset(&self) -> MutexGuard<'_, Option<Micros>> {
        self.offset.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn now(&self) -> Now {
        let mono = time::span(self.origin.elapsed());
        let injected = self.config.clock.now();
        let wall = injected.unwrap_or_else(|| mono + self.offset().unwrap_or(0));
        Now {
            mono,
            wall,
            age: injected.unwrap_or(mono),
        }
    }

    /// Updates the estimate of the database's clock, which read `database_now` at some moment
    /// between `asked_at` and now.
    ///
    /// Each reading thus has a lowest and a highest possible offset. The estimate is the greatest
    /// of the lowest offsets so far, so that it is never ahead and nothing becomes due early. It
    /// moves back only when a reading shows that it is too high.
    pub fn sync_clock(&self, database_now: Micros, asked_at: Micros) {
        let lowest = database_now - self.now().mono;
        let highest = database_now - asked_at + time::MILLISECOND;
        let mut offset = self.offset();
        *offset = Some(
            offset
                .filter(|&known| known <= highest)
                .map_or(lowest, |known| known.max(lowest)),
        );
    }

    /// Waits for a wake-up, or until a time on the monotonic clock.
    pub async fn wait(&self, wake: &Notify, until: Option<Micros>) {
        match until {
            None => wake.notified().await,
            Some(at) => tokio::select! {
                biased;
                () = wake.notified() => {}
                () = sleep_until(self.origin + time::duration(at)) => {}
            },
        }
    }

    pub fn prepare_write(&self, NumberedWrite { number, changes }: NumberedWrite) -> Write {
        let settings = &self.config.settings;
        Write {
            relay: self.id,
            lease: settings.lease,
            number,
            changes,
            destinations: self.engine().memory_limits().destinations(),
            remove_completed: settings.retention.completed == Some(Duration::ZERO),
            needs_last_status: self.config.table.source().is_some(),
        }
    }

    /// Reports the result of a write to the engine, and wakes every loop.
    pub fn finish_write(&self, write: Write, has_committed: bool) {
        if has_committed && write.remove_completed {
            self.config.monitor.deleted(&write.changes);
        }
        let Write {
            number, changes, ..
        } = write;
        (self.engine()).handle_write_result(NumberedWrite { number, changes }, has_committed);
        self.wake_rounds.notify_one();
        self.wake_sends.notify_one();
        self.wake_completion_writers.notify_waiters();
    }

    pub fn stop(&self) {
        let now = self.now();
        self.engine().handle_shutdown(now);
        self.wake_rounds.notify_one();
        self.wake_sends.notify_one();
    }

    pub fn log_notices(&self) {
        let notices = self.engine().poll_notices();
        for notice in notices {
            self.config.monitor.notice(&notice);
            self.config.news.add(&notice, self.id, self.config);
            log::notice(&notice, self.config, self.now());
        }
    }
}

impl Drop for Shared<'_> {
    fn drop(&mut self) {
        self.config.news.withdraw(self.id, None);
        self.config.monitor.set_quiet(false);
    }
}
