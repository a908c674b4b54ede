//! Whether a failure counts against its message, and when a destination that is down is probed.
//!
//! A 5xx or a timeout can be the fault of either side. Only another message can tell which: the
//! failure is the message's own if the destination has accepted one that was sent after it.

use rustc_hash::FxHashSet;
use sendoff_core::{Failure, FailureKind};

use super::Now;
use super::dispatcher::DestinationConfig;
use crate::model::{Progress, QueueQuery, QueueRow, QueueSearch};
use crate::settings::OutageAfter;
use crate::time::{self, HOUR, MILLISECOND, Micros, SECOND};

const FIRST_PAUSE: Micros = 100 * MILLISECOND;
pub(super) const LONGEST_PAUSE: Micros = 30 * SECOND;
const LONGEST_RETRY_AFTER: Micros = HOUR;
/// So many aggregates in a row that meet an error show an outage without waiting for a retry.
const ERRORS_IN_AN_OUTAGE: usize = 10;
/// New messages get a probe of their own at most this often.
const PROMPT_PROBE_GAP: Micros = 500 * MILLISECOND;
/// What looks like an outage may be a run of bad messages, so each untried line gets one probe,
/// at most this often.
const SWEEP_GAP: Micros = 200 * MILLISECOND;
/// A line can be committed this long after the due time that it was given.
const LATEST_COMMIT: Micros = 5 * SECOND;

/// A pause that doubles with each `step`.
pub(super) fn pause(step: u32) -> Micros {
    (FIRST_PAUSE << step.min(16)).min(LONGEST_PAUSE)
}

/// A failed attempt at a line's first delivery.
pub(super) struct Attempt<'a> {
    pub failure: &'a Failure,
    pub hash: i64,
    pub was_probe: bool,
    /// From [`patience`](super::backoff::patience).
    pub patience: Micros,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Verdict {
    /// The message can never go.
    GiveUp,
    /// It uses up one of the message's retries.
    Count,
    /// It is taken for the destination's fault.
    Excuse,
}

/// How sure it is that the destination is down. Each failed probe takes one step.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Depth {
    /// One failure, which the next send may well disprove.
    Stumbled,
    /// No message is blamed.
    Confirmed,
    /// Its messages wait in the backlog.
    Out,
}

struct Down {
    depth: Depth,
    reason: String,
    since: Micros,
    /// Whether the last failure could have been its message's fault.
    is_unclear: bool,
    probes: u32,
    last_probe: Micros,
    next_probe: Micros,
    /// Lines that became due after this time are new, and get a prompt probe.
    newest_probed: Micros,
    /// Every line that became due by this time has been tried.
    swept_to: Micros,
}

/// Sends are named by their stamps, which put them in the order that they began.
pub(super) struct Health {
    /// `None` if errors never show an outage.
    outage_after: Option<usize>,
    /// Whether an outage also holds off a retry limit that the user has set.
    overrides_limits: bool,
    down: Option<Down>,
    /// Set by `Retry-After` and throttling. A late success does not lift it.
    silent_until: Micros,
    last_send: Micros,
    last_success: Micros,
    /// The last send of the latest time that the destination seemed to be down.
    seemed_down_to: Micros,
    /// Likewise, once a message that failed then has been accepted, which shows that it was.
    was_down_to: Micros,
    /// The lines that have met an error since the last success, with no sign whose fault it is.
    errors: FxHashSet<i64>,
}

impl Health {
    pub fn new(config: &DestinationConfig) -> Self {
        let setting = config.settings.outage_after;
        Self {
            outage_after: match setting {
                OutageAfter::Default => (!config.is_handler).then_some(ERRORS_IN_AN_OUTAGE),
                OutageAfter::Aggregates(count) => Some(count),
                OutageAfter::Never => None,
            },
            overrides_limits: setting != OutageAfter::Default,
            down: None,
            silent_until: 0,
            last_send: Micros::MIN,
            last_success: Micros::MIN,
            seemed_down_to: Micros::MIN,
            was_down_to: Micros::MIN,
            errors: FxHashSet::default(),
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
            down.since -= by;
            down.last_probe -= by;
            down.next_probe -= by;
        }
    }

    pub fn send_started(&mut self, stamp: Micros, now: Now) {
        self.last_send = stamp;
        if let Some(down) = &mut self.down {
            // Waiting for as long as it has been down doubles the pause each time.
            let pause = (now.mono - down.since).clamp(FIRST_PAUSE, LONGEST_PAUSE);
            (down.last_probe, down.next_probe) = (now.mono, now.mono + pause);
            down.probes = down.probes.wrapping_add(1);
        }
    }

    /// The searches for a line to probe with now, best first.
    pub fn probe_searches(&self, now: Now) -> Vec<QueueSearch> {
        let Some(down) = self.down.as_ref().filter(|_| self.silent_until <= now.mono) else {
            return Vec::new();
        };
        let newest = |after| QueueSearch::NewestUntried { after };
        let (new, rested) = (newest(down.newest_probed), now.mono - down.last_probe);
        let old = QueueSearch::OldestUntried {
            after: down.swept_to,
        };
        match down.is_unclear {
            _ if down.next_probe <= now.mono => vec![newest(Micros::MIN), QueueSearch::Oldest],
            // They take turns, so that neither new messages nor old ones starve.
            true if rested >= SWEEP_GAP && down.probes % 2 == 0 => vec![new, old],
            true if rested >= SWEEP_GAP => vec![old, new],
            false if rested >= PROMPT_PROBE_GAP => vec![new],
            _ => Vec::new(),
        }
    }

    /// Notes how far a search has come, so that the next need not pass over the tried lines.
    pub fn searched(&mut self, query: &QueueQuery, found: &[QueueRow]) {
        if let (Some(down), QueueSearch::OldestUntried { .. }) = (&mut self.down, query.search) {
            let first = found.first().and_then(|queue| queue.due_at);
            let reached = first.map_or(query.due_by - LATEST_COMMIT, |due_at| due_at - 1);
            down.swept_to = down.swept_to.max(reached);
        }
    }

    /// Nothing waits for the destination any more. If its errors may have been the fault of
    /// messages that are now gone, nothing says that it is down. Tells whether that ends an outage.
    pub fn ran_dry(&mut self, now: Now) -> bool {
        let is_silent = self.silent_until > now.mono;
        let ended = self.down.take_if(|down| down.is_unclear && !is_silent);
        if ended.is_some() {
            self.errors.clear();
        }
        ended.is_some_and(|down| down.depth == Depth::Out)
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
        if self.is_confirmed() {
            self.seemed_down_to = self.last_send;
        }
        self.down
            .take_if(|_| self.silent_until - now.mono <= SECOND);
    }

    /// `before` is the accepted delivery's progress from before this send.
    pub fn succeeded(&mut self, stamp: Micros, before: &Progress, now: Now) {
        self.last_success = self.last_success.max(stamp);
        self.recover(now);
        self.errors.clear();
        if before.tried_at.is_some_and(|at| at <= self.seemed_down_to) {
            self.was_down_to = self.seemed_down_to;
        }
    }

    /// Judges a failure, and notes in the delivery's `progress` what it has learnt. That is from
    /// before the attempt.
    pub fn judge(&mut self, attempt: &Attempt<'_>, progress: &mut Progress, now: Now) -> Verdict {
        let others_passed = |tried_at: Micros| {
            tried_at > self.was_down_to && (progress.blamed || tried_at <= self.last_success)
        };
        let is_blamed = !self.is_confirmed() && progress.tried_at.is_some_and(others_passed);
        progress.blamed = false;
        match (attempt.failure.kind(), self.outage_after) {
            (FailureKind::Permanent, _) => return Verdict::GiveUp,
            (FailureKind::Unavailable | FailureKind::Error, _) if is_blamed => {
                progress.blamed = true
            }
            (FailureKind::Unreachable | FailureKind::Throttled | FailureKind::Unavailable, _) => {
                self.go_down(Depth::Stumbled, attempt, now);
                return Verdict::Excuse;
            }
            (FailureKind::Error, Some(outage_after)) => {
                return self.judge_unproven(attempt, progress, outage_after, now);
            }
            _ => {}
        }
        self.recover(now);
        Verdict::Count
    }

    /// A first error counts, so that a bad message among good ones needs no extra attempt.
    fn judge_unproven(
        &mut self,
        attempt: &Attempt<'_>,
        progress: &mut Progress,
        outage_after: usize,
        now: Now,
    ) -> Verdict {
        if self.errors.len() < outage_after {
            self.errors.insert(attempt.hash);
        }
        let is_outage = self.is_confirmed() || self.errors.len() >= outage_after;
        let is_spared = is_outage && self.overrides_limits;
        let is_overdue = !is_spared
            && now.wall - *progress.first_failed_at.get_or_insert(now.wall) >= attempt.patience;
        let counts = is_overdue || !is_outage && progress.retry_count == 0;
        if is_outage || !counts {
            self.go_down(Depth::Confirmed, attempt, now);
        }
        if counts {
            Verdict::Count
        } else {
            Verdict::Excuse
        }
    }

    /// A probe has brought its message to its limit. The others may be at theirs too, and must
    /// not each wait out a long pause to be failed.
    pub fn hasten(&mut self, now: Now) {
        if let Some(down) = &mut self.down {
            down.next_probe = down.next_probe.min(now.mono + SWEEP_GAP);
        }
    }

    fn go_down(&mut self, mut depth: Depth, attempt: &Attempt<'_>, now: Now) {
        let failure = attempt.failure;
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
        if let Some(down) = self.down.as_ref().filter(|_| attempt.was_probe) {
            depth = depth.max(if down.depth == Depth::Stumbled {
                Depth::Confirmed
            } else {
                Depth::Out
            });
        }
        let down = self.down.get_or_insert_with(|| Down {
            depth,
            reason: String::new(),
            since: now.mono,
            is_unclear: false,
            probes: 0,
            last_probe: now.mono,
            next_probe: now.mono,
            newest_probed: now.wall,
            swept_to: Micros::MIN,
        });
        failure.reason().clone_into(&mut down.reason);
        down.depth = down.depth.max(depth);
        down.is_unclear = !throttled && failure.kind() != FailureKind::Unreachable;
    }
}
