//! Lets a producer wake the relay before its next poll. Polling continues, so a lost wake-up only
//! delays a message.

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
    pub fn notify(&self) {
        self.0.send_replace(());
    }
}

/// Passes each wake-up on to the engine and to the loop that reads new messages.
pub(super) async fn forward(shared: &Shared<'_>) -> Infallible {
    let mut wake_ups = shared.config.wake_signal.0.subscribe();
    while wake_ups.changed().await.is_ok() {
        shared.engine().handle_wake_up();
        shared.wake_rounds.notify_one();
    }
    std::future::pending().await
}

/// Wakes the relay at each PostgreSQL `NOTIFY` on the channel that is named after the table, and
/// reconnects whenever the connection ends.
pub(crate) async fn listen(
    connector: &dyn Connector,
    table: &Table,
    wake_signal: &WakeSignal,
) -> Infallible {
    let mut error_log = ErrorLogThrottle::new("the listener");
    loop {
        let ended = db::listen(connector, table, &mut || {
            error_log.clear();
            wake_signal.notify();
        })
        .await;
        let wait = ended.map_or_else(|error| error_log.report(&error), |()| Duration::ZERO);
        sleep(wait + Duration::from_millis(100)).await;
    }
}
