use std::fmt;
use std::sync::Arc;

use sendoff_core::{RuleService, Runner};

use super::service::DynRuleService;

/// What the local runner does about ticks that passed while no relay ran.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Missed {
    /// Fires the first missed tick, and drops the rest.
    #[default]
    Once,
    /// Fires every missed tick, in order.
    All,
    /// Drops the missed ticks that are more than a minute old.
    Skip,
}

/// How an outbox's schedules are run. Pass it to
/// [`Outbox::with_schedules`](crate::Outbox::with_schedules).
///
/// ```
/// use sendoff::schedules::{Missed, ScheduleSettings};
///
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let pool = sqlx::SqlitePool::connect("sqlite::memory:").await?;
/// let settings = ScheduleSettings::default().missed(Missed::Skip);
/// let outbox = sendoff::Outbox::new(pool).with_schedules(settings);
/// # Ok(()) }
/// ```
#[derive(Clone, Default)]
#[must_use]
pub struct ScheduleSettings {
    pub(super) runner: Runner,
    pub(super) missed: Missed,
    pub(super) service: Option<Arc<dyn DynRuleService>>,
}

impl ScheduleSettings {
    /// Sets the runner of new schedules. A process that only saves schedules needs no other
    /// setting. Default: [`Runner::Local`].
    pub fn runner(mut self, runner: Runner) -> Self {
        self.runner = runner;
        self
    }

    /// Makes this service the runner of new schedules. The outbox's relays then keep its rules
    /// equal to the schedules.
    pub fn rules(mut self, service: impl RuleService) -> Self {
        self.runner = RuleService::runner(&service);
        self.service = Some(Arc::new(service));
        self
    }

    /// Sets what the outbox's relays do about missed ticks. Default: [`Missed::Once`].
    pub fn missed(mut self, missed: Missed) -> Self {
        self.missed = missed;
        self
    }
}

impl fmt::Debug for ScheduleSettings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ScheduleSettings")
            .field("runner", &self.runner)
            .field("missed", &self.missed)
            .finish_non_exhaustive()
    }
}
