//! Finds a message that crashes the process.
//!
//! An attempt is normally not recorded before it is made, so a crash counts against no message.
//! When relays keep crashing soon after they take over a destination, the next relay sends one
//! message at a time, and records each attempt as failed before making it. That record survives
//! only for the message that causes the crash, which thus reaches its retry limit.

use crate::RelaySettings;
use crate::time::{self, Micros};

/// A single crash can have any cause, and is not worth the cost of isolating messages.
const CRASHES_BEFORE_ISOLATION: u32 = 2;
/// How many batches of messages a relay must send to pass its probation.
const PROBATION_BATCHES: usize = 4;

/// `Isolating` and `Probation` end at the time `until`, or after `left` more messages.
#[derive(Clone, Copy)]
enum Phase {
    /// Messages are sent one at a time.
    Isolating { until: Micros, left: usize },
    /// Messages are sent as usual, but a crash would still add to the earlier crashes.
    Probation { until: Micros, left: usize },
    /// Probation is over once the sends up to this stamp have ended.
    AwaitingSends { stamp: Micros },
    /// The destination's crash counts can be reset.
    Clear,
}

pub(super) struct CrashLoopGuard {
    phase: Phase,
    lease: Micros,
    batch_size: usize,
}

impl CrashLoopGuard {
    pub fn new(settings: &RelaySettings) -> Self {
        Self {
            phase: Phase::Clear,
            lease: time::span(settings.lease),
            batch_size: settings.batch_size,
        }
    }

    /// This relay has claimed shards, whose last `crashes` owners have crashed.
    pub fn take_over(&mut self, crashes: u32, now: Micros) {
        self.phase = match crashes {
            0 => Phase::Clear,
            CRASHES_BEFORE_ISOLATION.. => Phase::Isolating {
                until: now + self.lease,
                left: self.batch_size,
            },
            _ => self.probation(now),
        };
    }

    fn probation(&self, now: Micros) -> Phase {
        Phase::Probation {
            until: now + self.lease,
            left: PROBATION_BATCHES * self.batch_size,
        }
    }

    pub fn is_isolating(&self) -> bool {
        matches!(self.phase, Phase::Isolating { .. })
    }

    pub fn is_clear(&self) -> bool {
        matches!(self.phase, Phase::Clear)
    }

    pub fn count_message(&mut self) {
        if let Phase::Isolating { left, .. } | Phase::Probation { left, .. } = &mut self.phase {
            *left = left.saturating_sub(1);
        }
    }

    /// Moves to the next phase if this one is over. `last_stamp` is the stamp of the latest send,
    /// and `oldest_send` is that of the oldest send in flight.
    pub fn advance(&mut self, last_stamp: Micros, oldest_send: Option<Micros>, now: Micros) {
        self.phase = match self.phase {
            Phase::Isolating { until, left } if until <= now || left == 0 => self.probation(now),
            Phase::Probation { until, left } if until <= now || left == 0 => {
                Phase::AwaitingSends { stamp: last_stamp }
            }
            Phase::AwaitingSends { stamp } if oldest_send.is_none_or(|oldest| oldest > stamp) => {
                Phase::Clear
            }
            unchanged => unchanged,
        };
    }
}
