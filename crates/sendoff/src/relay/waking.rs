//! Lets a producer cut the wait between two polls short. Polling goes on, so a wake-up that is
//! lost only costs time.

use std::convert::Infallible;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::sleep;

use super::Shared;
use super::log::ErrorLogThrottle;
use crate::db::Connector;
use crate::{Table, db};

/// Shared by an outbox's clones and the relays made from them.
#[derive(Clone, Default)]
pub(crate) struct WakeSignal(watch::Sender<()>);

impl WakeSignal {
    pub fn ring(&self) {
        self.0.send_replace(());
    }
}

pub(super) async fn run(shared: &Shared<'_>) -> Infallible {
    let mut rings = shared.setup.wake_signal.0.subscribe();
    while rings.changed().await.is_ok() {
        shared.engine().wake();
        shared.wake_rounds.notify_one();
    }
    std::future::pending().await
}

/// Rings the bell at each `NOTIFY` on the channel that has the table's name.
pub(super) async fn listen(
    connector: &dyn Connector,
    table: &Table,
    wake_signal: &WakeSignal,
) -> Infallible {
    let mut error_log = ErrorLogThrottle::new("the listener");
    loop {
        let heard = db::listen(connector, table, &mut || {
            error_log.clear();
            wake_signal.ring();
        })
        .await;
        let wait = heard.map_or_else(|error| error_log.report(&error), |()| Duration::ZERO);
        sleep(wait + Duration::from_millis(100)).await;
    }
}
