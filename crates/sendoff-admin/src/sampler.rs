//! Takes an outbox's samples, one after another.

use std::time::Duration;

use sendoff::operations::Sample;
use tokio::time::sleep;

use crate::outboxes::Outbox;

/// How often a sampler that is not needed looks whether it is, which costs the database nothing.
pub(crate) const GLANCE: Duration = Duration::from_millis(500);

pub(crate) struct Sampler<'a> {
    outbox: &'a Outbox,
    /// The relay's count at the last sample.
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
            sleep(GLANCE).await;
        }
    }

    /// `window` is the time since the last one.
    pub async fn take(&mut self, window: Duration) -> Result<Sample, sendoff::Error> {
        let before = std::mem::replace(&mut self.deleted, deleted(self.outbox));
        let mut sample = self.outbox.operations.sample(window).await?;
        // With a retention of zero the table alone would show failures, and never a success.
        sample.completed += self.deleted.saturating_sub(before);
        Ok(sample)
    }
}

fn deleted(outbox: &Outbox) -> u64 {
    let monitor = outbox.monitor.as_ref();
    monitor.map_or(0, |monitor| monitor.counters().deleted_on_delivery)
}
