//! Whose fault a failure is, and when a destination that is down is tried again.

use rustc_hash::FxHashSet;
use sendoff_core::{Failure, FailureKind};

use super::Now;
use crate::model::{MessageKey, Progress};
use crate::time::{self, HOUR, MILLISECOND, Micros, SECOND};

const FIRST_PAUSE: Micros = 100 * MILLISECOND;
const LONGEST_PAUSE: Micros = 30 * SECOND;
const LONGEST_RETRY_AFTER: Micros = HOUR;
/// New messages get a probe of their own at most this often.
const PROMPT_PROBE_GAP: Micros = 500 * MILLISECOND;
/// The most charges that are remembered for a refund.
const MOST_CHARGES: usize = 100_000;

/// A pause that doubles with each `step`.
pub(super) fn pause(step: u32) -> Micros {
    (FIRST_PAUSE << step.min(16)).min(LONGEST_PAUSE)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Verdict {
    /// The message can never go.
    GiveUp,
    /// The message's fault for certain.
    Charge,
    /// The message's fault, unless an outage shows before the next success.
    ChargeForNow { blamed: bool },
    /// The destination's fault.
    Excuse,
}

/// A charge that an outage would give back.
pub(super) struct Charge {
    pub hash: i64,
    pub aggregate: i64,
    pub message: MessageKey,
    pub released: bool,
}

/// How sure it is that the destination is down. Each failed probe takes one step.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Depth {
    /// One failure, which the next send may well disprove.
    Stumbled,
    /// Nothing is charged.
    Confirmed,
    /// Its messages wait in the backlog.
    Out,
}

struct Down {
    depth: Depth,
    reason: String,
    probes: u32,
    last_probe: Micros,
    next_probe: Micros,
    /// Lines that became due after this time are new, and get a prompt probe.
    newest_probed: Micros,
}

pub(super) struct Health {
    outage_after: Option<usize>,
    down: Option<Down>,
    /// Set by `Retry-After` and throttling. A late success does not lift it.
    silent_until: Micros,
    /// When the latest of the successful sends began.
    last_success: Micros,
    /// Since the last success: the charges, and the lines that failed with no sign of fault.
    charges: Vec<Charge>,
    errors: FxHashSet<i64>,
    refusals: FxHashSet<i64>,
}

impl Health {
    pub fn new(outage_after: Option<usize>) -> Self {
        Self {
            outage_after,
            down: None,
            silent_until: 0,
            last_success: Micros::MIN,
            charges: Vec::new(),
            errors: FxHashSet::default(),
            refusals: FxHashSet::default(),
        }
    }

    pub fn is_down(&self) -> bool {
        self.down.is_some()
    }

    /// Why the destination is out, if it is.
    pub fn outage(&self) -> Option<&str> {
        let down = self.down.as_ref().filter(|down| down.depth == Depth::Out)?;
        Some(&down.reason)
    }

    fn is_confirmed(&self) -> bool {
        self.down
            .as_ref()
            .is_some_and(|down| down.depth >= Depth::Confirmed)
    }

    /// The earliest time for the next send.
    pub fn next_send(&self) -> Micros {
        self.silent_until
            .max(self.down.as_ref().map_or(0, |down| down.next_probe))
    }

    /// Counts this much time as having passed.
    pub fn shorten_pause(&mut self, by: Micros) {
        self.silent_until -= by;
        if let Some(down) = &mut self.down {
            down.last_probe -= by;
            down.next_probe -= by;
        }
    }

    pub fn probe_started(&mut self, now: Now) {
        if let Some(down) = &mut self.down {
            down.last_probe = now.mono;
            down.next_probe = now.mono + pause(down.probes);
            down.probes = down.probes.saturating_add(1);
        }
    }

    /// If a new line may be probed now: the time after which a line counts as new.
    pub fn prompt_probe(&self, now: Now) -> Option<Micros> {
        let down = self.down.as_ref()?;
        let allowed = self.silent_until.max(down.last_probe + PROMPT_PROBE_GAP);
        (allowed <= now.mono).then_some(down.newest_probed)
    }

    /// Lets a line that was loaded as a probe go at once.
    pub fn probe_loaded(&mut self, due_at: Micros, now: Now) {
        if let Some(down) = &mut self.down {
            down.next_probe = down.next_probe.min(now.mono);
            down.newest_probed = down.newest_probed.max(due_at);
        }
    }

    /// The destination has shown that it is there. If it has asked for a long silence, though, it
    /// counts as out until that is over.
    fn recover(&mut self, now: Now) {
        self.down
            .take_if(|_| self.silent_until - now.mono <= SECOND);
    }

    pub fn succeeded(&mut self, started: Micros, now: Now) {
        self.last_success = self.last_success.max(started);
        self.recover(now);
        self.forget_charges();
    }

    /// Judges a failure of a line's first delivery, whose `progress` is from before the attempt.
    pub fn judge(
        &mut self,
        failure: &Failure,
        hash: i64,
        progress: &Progress,
        was_probe: bool,
        now: Now,
    ) -> Verdict {
        let others_got_through = progress.tried_at.is_some_and(|at| at < self.last_success);
        let confirmed = self.is_confirmed();
        let mut depth = Depth::Stumbled;
        match failure.kind() {
            FailureKind::Permanent => return Verdict::GiveUp,
            FailureKind::Unreachable | FailureKind::Throttled => {}
            FailureKind::Unavailable if confirmed || !(others_got_through || progress.blamed) => {}
            FailureKind::Unavailable => {
                if !others_got_through {
                    self.refusals.insert(hash);
                }
                // Blame lasts only while no second aggregate is refused in the same way.
                if self.refusals.len() < 2 {
                    self.recover(now);
                    return Verdict::ChargeForNow { blamed: true };
                }
                depth = Depth::Confirmed;
            }
            FailureKind::Error if self.outage_after.is_some() => {
                if !others_got_through && !confirmed {
                    self.errors.insert(hash);
                }
                if !confirmed && Some(self.errors.len()) < self.outage_after {
                    return Verdict::ChargeForNow {
                        blamed: progress.blamed,
                    };
                }
                depth = Depth::Confirmed;
            }
            // An answer of this kind shows that the destination is there.
            _ => {
                self.recover(now);
                return Verdict::Charge;
            }
        }
        self.go_down(depth, failure, was_probe, now);
        Verdict::Excuse
    }

    fn go_down(&mut self, mut depth: Depth, failure: &Failure, was_probe: bool, now: Now) {
        let throttled = failure.kind() == FailureKind::Throttled;
        let asked = failure
            .delay()
            .map(|delay| time::span(delay).min(LONGEST_RETRY_AFTER));
        let silence = asked
            .unwrap_or(0)
            .max(if throttled { FIRST_PAUSE } else { 0 });
        self.silent_until = self.silent_until.max(now.mono + silence);
        if silence > SECOND {
            depth = Depth::Out;
        }
        if let Some(down) = self.down.as_ref().filter(|_| was_probe) {
            depth = depth.max(if down.depth == Depth::Stumbled {
                Depth::Confirmed
            } else {
                Depth::Out
            });
        }
        let down = self.down.get_or_insert_with(|| Down {
            depth,
            reason: String::new(),
            probes: 0,
            last_probe: now.mono,
            next_probe: now.mono,
            newest_probed: now.wall,
        });
        failure.reason().clone_into(&mut down.reason);
        down.depth = down.depth.max(depth);
    }

    pub fn remember(&mut self, charge: Charge) {
        if self.charges.len() < MOST_CHARGES {
            self.charges.push(charge);
        }
    }

    /// Lets a message's charges stand, because it has since failed by its own fault.
    pub fn uphold(&mut self, message: MessageKey) {
        self.charges.retain(|charge| charge.message != message);
    }

    /// The charges to give back, oldest first, once an outage is confirmed.
    pub fn take_refunds(&mut self) -> Vec<Charge> {
        if self.is_confirmed() {
            self.forget_charges()
        } else {
            Vec::new()
        }
    }

    pub fn forget_charges(&mut self) -> Vec<Charge> {
        self.errors.clear();
        self.refusals.clear();
        std::mem::take(&mut self.charges)
    }
}
