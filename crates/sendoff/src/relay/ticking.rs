//! The loop that fires due schedules. Every relay runs it, and row locks share out the work.

use std::time::Duration;

use tokio::time::sleep;
use tracing::Instrument;

use super::log::ErrorLogThrottle;
use super::{Setup, Until, WakeSignal};
use crate::clock::InjectedClock;
use crate::error::Result;
use crate::schedules::{Missed, fire_due};
use crate::store::Session;
use crate::store::sql::SqlStore;
use crate::{Table, time};

pub(super) struct Ticker {
    store: SqlStore,
    table: Table,
    clock: InjectedClock,
    wake_signal: WakeSignal,
    missed: Missed,
    until: Until,
    /// How long a new schedule can go unnoticed.
    interval: Duration,
}

impl Ticker {
    pub fn new(store: SqlStore, setup: &Setup, missed: Missed, until: Until) -> Self {
        Self {
            store,
            table: setup.table.clone(),
            clock: setup.clock.clone(),
            wake_signal: setup.wake_signal.clone(),
            missed,
            until,
            interval: (setup.settings.lease / 4).min(Duration::from_secs(1)),
        }
    }

    /// A relay that runs until the outbox is empty fires what is due at its start, and no more.
    pub async fn start(&mut self) -> Result<()> {
        if self.until != Until::Shutdown {
            self.catch_up().await?;
            self.store.close().await;
        }
        Ok(())
    }

    /// Fires schedules for as long as the relay runs.
    pub async fn beside(mut self, relay: impl Future<Output = Result<()>>) -> Result<()> {
        let (span, until) = (
            tracing::error_span!("schedules", table = %self.table),
            self.until,
        );
        let ticks = async {
            let mut error_log = ErrorLogThrottle::new("the firing of schedules");
            loop {
                let outcome = self.catch_up().await.inspect(|_| error_log.clear());
                let wait = outcome.unwrap_or_else(|error| error_log.report(&error));
                sleep(wait).await;
            }
        };
        let outcome = tokio::select! {
            biased;
            outcome = relay => outcome,
            never = ticks.instrument(span), if until == Until::Shutdown => never,
        };
        self.store.close().await;
        outcome
    }

    /// Fires all that is due, and gives the time until the next look.
    async fn catch_up(&mut self) -> Result<Duration> {
        // An adopted table has no schedules.
        if self.table.source().is_some() {
            return Ok(self.interval);
        }
        loop {
            match fire_due(&mut self.store, &self.clock, self.missed).await? {
                Some(0) => self.wake_signal.ring(),
                Some(wait) => return Ok(time::duration(wait).min(self.interval)),
                None => return Ok(self.interval),
            }
        }
    }
}
