//! The async loops that drive the engine over a store and the destinations.

mod builder;
mod cleaning;
mod completing;
mod counters;
mod dry_run;
mod handlers;
mod lease;
mod log;
mod monitor;
mod rounds;
mod sender;
mod sends;
mod settling;
mod shared;
mod ticking;
mod waking;
mod watchdog;

use std::sync::Arc;
use std::time::Duration;

use tracing::Instrument;

pub use self::builder::Relay;
pub use self::counters::{Counters, DestinationCounters, Histogram};
pub use self::dry_run::{DryRun, DryRunMessage};
pub use self::handlers::Context;
pub(crate) use self::handlers::Handlers;
use self::lease::End;
pub use self::monitor::Monitor;
pub(crate) use self::sender::Sender;
use self::shared::Shared;
pub(crate) use self::waking::WakeSignal;
use crate::clock::InjectedClock;
use crate::engine::{self, DestinationConfig};
use crate::error::Result;
use crate::store::{self, Store};
use crate::{DestinationSettings, RelaySettings, Table, time};

pub(crate) struct Target {
    pub name: String,
    pub settings: DestinationSettings,
    pub sender: Arc<dyn Sender>,
    pub is_handler: bool,
}

/// A relay, checked and ready to run.
pub(crate) struct Setup {
    pub table: Table,
    pub settings: RelaySettings,
    pub targets: Vec<Target>,
    pub clock: InjectedClock,
    pub monitor: Monitor,
    pub wake_signal: WakeSignal,
    /// The source of all randomness, the relay's ids included.
    pub seed: u64,
}

impl Setup {
    fn configs(&self) -> Vec<DestinationConfig> {
        let config = |target: &Target| DestinationConfig {
            name: target.name.clone(),
            settings: target.settings.clone(),
            max_batch: target.sender.max_batch().max(1),
            is_handler: target.is_handler,
        };
        self.targets.iter().map(config).collect()
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Until {
    Shutdown,
    Empty,
    /// Nothing is due, and the injected clock has been moved on to this time, if there is one.
    Settled(Option<time::Micros>),
}

async fn register(store: &mut impl Store, setup: &Setup) -> Result<()> {
    let specs: Vec<_> = setup
        .configs()
        .iter()
        .map(DestinationConfig::spec)
        .collect();
    store.check_schema().await?;
    store::cluster::update(store, None, |cluster, dead| {
        engine::register(cluster, dead, &specs)
    })
    .await?;
    store.close().await;
    Ok(())
}

/// Runs a relay, and beside it the check for stalls, which outlasts any one lease.
pub(crate) async fn run<S: Store>(
    open: impl Fn() -> S,
    setup: Setup,
    until: Until,
    shutdown: impl Future<Output = ()>,
) -> Result<()> {
    setup.monitor.start(&setup.targets);
    let span = tracing::error_span!("relay", table = %setup.table);
    let watchdog = watchdog::run(open(), &setup).instrument(span);
    let result = tokio::select! {
        biased;
        result = lease::run(&open, &setup, until, shutdown) => result,
        never = watchdog, if !matches!(until, Until::Settled(_)) => match never {},
    };
    setup.monitor.set_alive(Duration::ZERO);
    setup.monitor.set_ready(Duration::ZERO);
    result
}
