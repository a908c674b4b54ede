//! Lets a producer cut the wait between two polls short. Polling goes on, so a wake-up that is
//! lost only costs time.

use std::convert::Infallible;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::sleep;

use super::Shared;
use super::log::Trouble;
use crate::Table;
use crate::store::sql::{self, Connector};

/// Shared by an outbox's clones and the relays made from them.
#[derive(Clone, Default)]
pub(crate) struct Bell(watch::Sender<()>);

impl Bell {
    pub fn ring(&self) {
        self.0.send_replace(());
    }
}

pub(super) async fn run(shared: &Shared<'_>) -> Infallible {
    let mut rings = shared.setup.bell.0.subscribe();
    while rings.changed().await.is_ok() {
        shared.engine().wake();
        shared.wake_rounds.notify_one();
    }
    std::future::pending().await
}

/// Rings the bell at each `NOTIFY` on the channel that has the table's name.
pub(super) async fn listen(connector: &dyn Connector, table: &Table, bell: &Bell) -> Infallible {
    let mut trouble = Trouble::new("the listener");
    loop {
        let heard = sql::listen(connector, table, &mut || {
            trouble.clear();
            bell.ring();
        })
        .await;
        let wait = heard.map_or_else(|error| trouble.report(&error), |()| Duration::ZERO);
        sleep(wait + Duration::from_millis(100)).await;
    }
}
