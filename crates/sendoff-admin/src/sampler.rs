//! Takes an outbox's samples, one after another.

use std::time::Duration;

use sendoff::operations::Sample;
use tokio::time::sleep;

use crate::outboxes::Outbox;

/// How often an idle sampler checks whether it is needed. The check does not query the database.
pub(crate) const IDLE_CHECK_INTERVAL: Duration = Duration::from_millis(500);

pub(crate) struct Sampler<'a> {
    outbox: &'a Outbox,
    /// How many messages the relay had deleted on delivery at the last sample.
    deleted: u64,
}

impl<'a> Sampler<'a> {
    pub fn new(outbox: &'a Outbox) -> Self {
        let deleted = deleted(outbox);
        Self { outbox, deleted }
    }

    pub async fn wait_until(&mut self, is_needed: impl Fn() -> bool) {
        while !is_needed() {
            self.deleted = deleted(self.outbox);
            sleep(IDLE_CHECK_INTERVAL).await;
        }
    }

    /// Takes a sample. `window` is the time since the previous sample.
    pub async fn take(&mut self, window: Duration) -> Result<Sample, sendoff::Error> {
        let before = std::mem::replace(&mut self.deleted, deleted(self.outbox));
        let mut sample = self.outbox.operations.sample(window).await?;
        // With a retention of zero, delivered rows are deleted at once. The table alone would then
        // show failures but never a success.
        sample.completed += self.deleted.saturating_sub(before);
        Ok(sample)
    }
}

fn deleted(outbox: &Outbox) -> u64 {
    let monitor = outbox.monitor.as_ref();
    monitor.map_or(0, |monitor| monitor.counters().deleted_on_delivery)
}
