//! Finds a message that kills the process.
//!
//! Attempts are normally not recorded before they are made, so a crash charges nobody. When
//! relays keep dying soon after taking a destination over, the next one sends one message at a
//! time and records each attempt first. Only the culprit is left with a charge.

use crate::time::Micros;

/// One death can be anything.
const DEATHS_BEFORE_CARE: u32 = 2;
/// How many batches a relay must get through to show that it can.
const BATCHES_OF_PROOF: usize = 4;

#[derive(Clone, Copy, Debug, Default)]
pub(super) enum CrashLoopGuard {
    /// No death counts against the destination.
    #[default]
    Clear,
    /// Sending one at a time, until the time or the count is up.
    Careful { until: Micros, left: usize },
    /// Sending as usual, likewise.
    Proving { until: Micros, left: usize },
    /// Waiting for the sends that began before this stamp to end.
    Closing { stamp: Micros },
}

/// How long each stage lasts at most.
#[derive(Clone, Copy)]
pub(super) struct Stage {
    pub time: Micros,
    pub messages: usize,
}

impl CrashLoopGuard {
    pub fn on_takeover(crash_counts: u32, stage: Stage, now: Micros) -> Self {
        match crash_counts {
            0 => Self::Clear,
            DEATHS_BEFORE_CARE.. => Self::Careful {
                until: now + stage.time,
                left: stage.messages,
            },
            _ => Self::proving(stage, now),
        }
    }

    fn proving(stage: Stage, now: Micros) -> Self {
        Self::Proving {
            until: now + stage.time,
            left: BATCHES_OF_PROOF * stage.messages,
        }
    }

    pub fn is_careful(self) -> bool {
        matches!(self, Self::Careful { .. })
    }

    pub fn is_clear(self) -> bool {
        matches!(self, Self::Clear)
    }

    pub fn count_message(&mut self) {
        if let Self::Careful { left, .. } | Self::Proving { left, .. } = self {
            *left = left.saturating_sub(1);
        }
    }

    /// `last_stamp` and `oldest_in_flight` are the stamps of sends.
    pub fn advance(
        &mut self,
        stage: Stage,
        last_stamp: Micros,
        oldest_in_flight: Option<Micros>,
        now: Micros,
    ) {
        *self = match *self {
            Self::Careful { until, left } if until <= now || left == 0 => Self::proving(stage, now),
            Self::Proving { until, left } if until <= now || left == 0 => {
                Self::Closing { stamp: last_stamp }
            }
            Self::Closing { stamp } if oldest_in_flight.is_none_or(|oldest| oldest > stamp) => {
                Self::Clear
            }
            unchanged => unchanged,
        };
    }
}
