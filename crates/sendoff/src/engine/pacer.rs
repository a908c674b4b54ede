//! A rate limit that spaces messages evenly.

use crate::time::{MILLISECOND, Micros};

/// How much lost time can be made up at once. Timers are too coarse for fast rates without it.
const SLACK: Micros = 20 * MILLISECOND;

#[derive(Default)]
pub(super) struct Pacer {
    /// Microseconds per message. Zero is no limit.
    interval: f64,
    next: f64,
}

impl Pacer {
    pub fn set_interval(&mut self, interval: f64, now: Micros) {
        self.interval = interval;
        self.next = self.next.max(now as f64);
    }

    /// The earliest time for the next message.
    pub fn next(&self) -> Micros {
        self.next.ceil() as Micros
    }

    pub fn spend(&mut self, now: Micros) {
        self.next = self.next.max((now - SLACK) as f64) + self.interval;
    }
}
