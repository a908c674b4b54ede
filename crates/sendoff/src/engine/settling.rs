//! What a relay in a user's test must know to end when nothing is due, or to move the clock.

use super::{Engine, Now};
use crate::model::{QueueQuery, QueueSearch};
use crate::time::{self, Micros};

impl Engine {
    /// Stores what waits for a destination's pause, so that the relay becomes idle meanwhile.
    pub fn store_paused(&mut self, now: Now) {
        for index in 0..self.dispatchers.len() {
            let dispatcher = &self.dispatchers[index];
            if dispatcher.in_flight.is_empty() && dispatcher.health.next_send() > now.mono {
                self.unload(index, |_| true);
            }
        }
    }

    /// For each destination that is served here: the search for its next line, and the time on
    /// the wall clock before which it sends nothing.
    pub fn next_queue_queries(&self, now: Now) -> Vec<(QueueQuery, Micros)> {
        let served = self.dispatchers.iter().filter(|d| !d.active.is_empty());
        served
            .map(|dispatcher| {
                let query = QueueQuery {
                    destination: dispatcher.id,
                    shards: dispatcher.active.clone(),
                    search: QueueSearch::Oldest,
                    due_by: Micros::MAX,
                    limit: 1,
                };
                let pause = (dispatcher.health.next_send() - now.mono).max(0);
                (query, now.wall + pause)
            })
            .collect()
    }

    /// The injected clock has jumped, and the destinations' pauses are to pass with it.
    pub fn shorten_pauses(&mut self, by: Micros) {
        for dispatcher in &mut self.dispatchers {
            dispatcher.health.shorten_pause(by);
        }
    }

    /// Whether every round has failed for as long as a lease.
    pub fn keeps_failing(&self, now: Now) -> bool {
        let lease = time::span(self.settings.lease);
        self.failing_since.is_some_and(|at| now.mono - at >= lease)
    }
}
