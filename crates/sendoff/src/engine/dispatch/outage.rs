//! Detects an outage of a destination, and decides when to probe it.
//!
//! A 5xx or a timeout can be the fault of the message or of the destination, and only other
//! messages can show which. If a message fails again after the destination has accepted one that
//! was sent since the earlier failure, the message is to blame. Until then the destination is
//! suspected, and is sent one message at a time, as a probe, with growing pauses.

use rustc_hash::FxHashSet;
use sendoff_core::{Failure, FailureKind};

use super::DestinationConfig;
use crate::engine::Now;
use crate::model::{Progress, QueueQuery, QueueRow, QueueSearch};
use crate::settings::OutageAfter;
use crate::time::{self, HOUR, MILLISECOND, Micros, SECOND};

const FIRST_PAUSE: Micros = 100 * MILLISECOND;
pub(super) const LONGEST_PAUSE: Micros = 30 * SECOND;
const LONGEST_RETRY_AFTER: Micros = HOUR;
/// When this many aggregates in a row get an error, that shows an outage without a retry.
const DEFAULT_OUTAGE_AFTER: usize = 10;
/// A new message is sent as a probe without waiting for the pause, but at most this often.
const NEW_MESSAGE_PROBE_GAP: Micros = 500 * MILLISECOND;
/// What seems to be an outage may be a run of bad messages. So the queues that have had no attempt
/// are swept: each gets one probe, at most this often.
const SWEEP_GAP: Micros = 200 * MILLISECOND;
/// The sweep allows for a queue's row to commit this long after the due time in it.
const LATEST_COMMIT: Micros = 5 * SECOND;

/// A pause that doubles with each `step`.
pub(super) fn pause(step: u32) -> Micros {
    (FIRST_PAUSE << step.min(16)).min(LONGEST_PAUSE)
}

/// A failed attempt at the first delivery of the queue `hash`.
pub(super) struct FailedAttempt<'a> {
    pub failure: &'a Failure,
    pub hash: i64,
    pub was_probe: bool,
    /// See [`grace_period`](super::backoff::grace_period).
    pub grace_period: Micros,
    /// The stamp of the latest send to the destination, which may be later than this attempt.
    pub last_stamp: Micros,
}

/// Whose fault a failure is taken to be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Blame {
    /// The message's fault, and a retry cannot succeed.
    Permanent,
    /// The message's fault, so the failure counts towards its retry limit.
    Message,
    /// The destination's fault, so the failure does not count.
    Destination,
}

/// How certain it is that the destination is down. Each failed probe raises it by one step.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Certainty {
    /// There has been one failure, which the next send may well disprove.
    #[default]
    Possible,
    /// No message is blamed on the evidence of earlier successes.
    Likely,
    /// The outage is reported, and the destination's messages wait in the backlog.
    Outage,
}

/// A run of failures that are blamed on the destination.
#[derive(Default)]
struct FailureStreak {
    certainty: Certainty,
    reason: String,
    since: Micros,
    /// Whether the last failure could have been the fault of its message.
    is_ambiguous: bool,
    probes: u32,
    last_probe: Micros,
    next_probe: Micros,
    /// A queue that became due after this time is new, and can be probed without a pause.
    newest_probed: Micros,
    /// Every queue that became due by this time has had an attempt.
    swept_to: Micros,
}

/// What the results of its sends show about one destination. Sends are identified by their
/// [stamps](super::SendBatch::stamp).
pub(in crate::engine) struct Health {
    /// How many aggregates in a row must get an error to show an outage. `None` if errors never do.
    outage_after: Option<usize>,
    /// Whether errors in an outage go uncounted even after a message's grace period.
    outage_overrides_limits: bool,
    streak: Option<FailureStreak>,
    /// Whether the last streak ended for lack of messages, with no sign that the destination is up.
    pub(super) was_dismissed: bool,
    /// Nothing is sent before this time, which `Retry-After` and throttling set. A success of an
    /// earlier send does not lift it.
    throttled_until: Micros,
    last_success: Micros,
    /// The last send that started before the end of the latest likely outage.
    likely_outage_end: Micros,
    /// The same, once a message that failed in that outage has been accepted, which proves that the
    /// outage was real. A failure up to this stamp is no evidence against its message.
    proven_outage_end: Micros,
    /// The queues that have had an error since the last success, with no sign of whose fault it is.
    unexplained: FxHashSet<i64>,
}

impl Health {
    pub(super) fn new(config: &DestinationConfig) -> Self {
        let mut health = Self {
            outage_after: None,
            outage_overrides_limits: false,
            was_dismissed: false,
            streak: None,
            throttled_until: 0,
            last_success: Micros::MIN,
            likely_outage_end: Micros::MIN,
            proven_outage_end: Micros::MIN,
            unexplained: FxHashSet::default(),
        };
        health.configure(config);
        health
    }

    pub(super) fn configure(&mut self, config: &DestinationConfig) {
        let setting = config.settings.outage_after;
        self.outage_after = match setting {
            OutageAfter::Default => (!config.is_handler).then_some(DEFAULT_OUTAGE_AFTER),
            OutageAfter::Aggregates(count) => Some(count),
            OutageAfter::Never => None,
        };
        self.outage_overrides_limits = setting != OutageAfter::Default;
    }

    /// Whether the destination may be down, in which case every send is a probe.
    pub(super) fn is_failing(&self) -> bool {
        self.streak.is_some()
    }

    pub(super) fn has_accepted_any(&self) -> bool {
        self.last_success > Micros::MIN
    }

    fn is_likely_down(&self) -> bool {
        (self.streak.as_ref()).is_some_and(|streak| streak.certainty >= Certainty::Likely)
    }

    /// The reason for the outage, if there is one.
    pub fn outage(&self) -> Option<&str> {
        let streak = self.streak.as_ref()?;
        (streak.certainty == Certainty::Outage).then_some(&streak.reason)
    }

    // ---- Detection

    /// `before` is the accepted delivery's progress from before the send `stamp`. `last_stamp` is
    /// the latest send that has started.
    pub(super) fn handle_success(
        &mut self,
        stamp: Micros,
        before: &Progress,
        last_stamp: Micros,
        now: Now,
    ) {
        self.last_success = self.last_success.max(stamp);
        self.end_streak(last_stamp, now);
        self.unexplained.clear();
        if (before.tried_at).is_some_and(|at| at <= self.likely_outage_end) {
            self.proven_outage_end = self.likely_outage_end;
        }
    }

    /// Decides whose fault a failure is. `progress` is the delivery's from before the attempt, and
    /// is updated with what the failure has shown.
    ///
    /// Some kinds of failure say whose fault they are. `Unavailable` and `Error` do not, and are
    /// blamed on the message if its previous attempt failed while the destination was working: a
    /// later send succeeded, or the message was already blamed then and no other has failed
    /// since the last success. That evidence is ignored if the previous attempt was made in a
    /// proven outage, or if an outage is likely now.
    pub(super) fn handle_failure(
        &mut self,
        attempt: &FailedAttempt<'_>,
        progress: &mut Progress,
        now: Now,
    ) -> Blame {
        let is_still_blamed = progress.blamed && !self.is_failing();
        let others_succeeded = |tried_at: Micros| {
            tried_at > self.proven_outage_end && (is_still_blamed || tried_at <= self.last_success)
        };
        let fails_alone = !self.is_likely_down() && progress.tried_at.is_some_and(others_succeeded);
        progress.blamed = false;
        match (attempt.failure.kind(), self.outage_after) {
            (FailureKind::Permanent, _) => return Blame::Permanent,
            (FailureKind::Unavailable | FailureKind::Error, _) if fails_alone => {
                progress.blamed = true;
                // Such a failure does not show that the destination is up, so a streak goes on.
                return Blame::Message;
            }
            (FailureKind::Unreachable | FailureKind::Throttled | FailureKind::Unavailable, _) => {
                self.extend_streak(Certainty::Possible, attempt, now);
                return Blame::Destination;
            }
            (FailureKind::Error, Some(outage_after)) => {
                return self.handle_unexplained_error(attempt, progress, outage_after, now);
            }
            _ => {}
        }
        self.end_streak(attempt.last_stamp, now);
        Blame::Message
    }

    /// Decides about an `Error` when no other message shows whose fault it is.
    ///
    /// A message's first error counts, so that a bad message among good ones needs no extra
    /// attempt. A second error with no success in between suggests an outage, as do errors of
    /// `outage_after` aggregates in a row, and neither counts. But a bad message with no other
    /// traffic would then be retried forever, so its errors count again after its grace period.
    fn handle_unexplained_error(
        &mut self,
        attempt: &FailedAttempt<'_>,
        progress: &mut Progress,
        outage_after: usize,
        now: Now,
    ) -> Blame {
        if self.unexplained.len() < outage_after {
            self.unexplained.insert(attempt.hash);
        }
        let is_outage = self.is_likely_down() || self.unexplained.len() >= outage_after;
        let is_exempt = is_outage && self.outage_overrides_limits;
        let is_grace_over = !is_exempt
            && now.wall - *progress.first_failed_at.get_or_insert(now.wall) >= attempt.grace_period;
        let counts = is_grace_over || !is_outage && progress.retry_count == 0;
        if is_outage || !counts {
            self.extend_streak(Certainty::Likely, attempt, now);
        }
        if counts {
            Blame::Message
        } else {
            Blame::Destination
        }
    }

    /// Adds a failure to the streak, whose certainty becomes at least `certainty`.
    fn extend_streak(&mut self, mut certainty: Certainty, attempt: &FailedAttempt<'_>, now: Now) {
        let failure = attempt.failure;
        let is_throttled = failure.kind() == FailureKind::Throttled;
        let least_wait = if is_throttled { FIRST_PAUSE } else { 0 };
        let wait = (failure.delay().map_or(0, time::span)).clamp(least_wait, LONGEST_RETRY_AFTER);
        self.throttled_until = self.throttled_until.max(now.mono + wait);
        // Messages should not occupy memory during a long wait.
        if wait > SECOND {
            certainty = Certainty::Outage;
        }
        if let Some(streak) = self.streak.as_ref().filter(|_| attempt.was_probe) {
            certainty = certainty.max(match streak.certainty {
                Certainty::Possible => Certainty::Likely,
                Certainty::Likely | Certainty::Outage => Certainty::Outage,
            });
        }
        let streak = self.streak.get_or_insert_with(|| FailureStreak {
            since: now.mono,
            last_probe: now.mono,
            next_probe: now.mono,
            newest_probed: now.wall,
            swept_to: Micros::MIN,
            ..FailureStreak::default()
        });
        failure.reason().clone_into(&mut streak.reason);
        streak.certainty = streak.certainty.max(certainty);
        streak.is_ambiguous = !is_throttled && failure.kind() != FailureKind::Unreachable;
    }

    /// The destination has shown that it is up. If it has asked for a long wait, though, the
    /// outage lasts until that wait is over.
    fn end_streak(&mut self, last_stamp: Micros, now: Now) {
        if self.is_likely_down() {
            self.likely_outage_end = last_stamp;
        }
        self.was_dismissed = false;
        self.streak
            .take_if(|_| self.throttled_until - now.mono <= SECOND);
    }

    /// No message waits for the destination any more. If its errors may have been the fault of
    /// messages that are now gone, nothing shows that it is down. Returns whether an outage ended.
    pub(super) fn handle_no_messages(&mut self, now: Now) -> bool {
        let is_throttled = self.throttled_until > now.mono;
        let ended = self
            .streak
            .take_if(|streak| streak.is_ambiguous && !is_throttled);
        if ended.is_some() {
            self.was_dismissed = true;
            self.unexplained.clear();
        }
        ended.is_some_and(|streak| streak.certainty == Certainty::Outage)
    }

    // ---- Probes

    /// The earliest time for the next send.
    pub(super) fn next_send(&self) -> Micros {
        let next_probe = self.streak.as_ref().map_or(0, |streak| streak.next_probe);
        self.throttled_until.max(next_probe)
    }

    pub(super) fn handle_send_start(&mut self, now: Now) {
        if let Some(streak) = &mut self.streak {
            // Pausing for as long as the streak has lasted doubles the pause each time.
            let pause = (now.mono - streak.since).clamp(FIRST_PAUSE, LONGEST_PAUSE);
            (streak.last_probe, streak.next_probe) = (now.mono, now.mono + pause);
            streak.probes = streak.probes.wrapping_add(1);
        }
    }

    /// The searches of the backlog for a queue to probe with now, best first.
    ///
    /// Once the pause is over any queue will do. Before that, only a queue that has had no attempt
    /// is worth a probe: a new one, or any such queue if bad messages could explain the failures.
    pub(super) fn probe_searches(&self, now: Now) -> Vec<QueueSearch> {
        let Some(streak) = self
            .streak
            .as_ref()
            .filter(|_| self.throttled_until <= now.mono)
        else {
            return Vec::new();
        };
        let newest = |after| QueueSearch::NewestUntried { after };
        let (new, since_probe) = (newest(streak.newest_probed), now.mono - streak.last_probe);
        let old = QueueSearch::OldestUntried {
            after: streak.swept_to,
        };
        match streak.is_ambiguous {
            _ if streak.next_probe <= now.mono => vec![newest(Micros::MIN), QueueSearch::Oldest],
            // New and old messages take turns, so that neither kind is starved.
            true if since_probe >= SWEEP_GAP && streak.probes % 2 == 0 => vec![new, old],
            true if since_probe >= SWEEP_GAP => vec![old, new],
            false if since_probe >= NEW_MESSAGE_PROBE_GAP => vec![new],
            _ => Vec::new(),
        }
    }

    /// Notes how far the sweep has come, so that its next search skips the queues already tried.
    pub(super) fn handle_search(&mut self, query: &QueueQuery, found: &[QueueRow]) {
        if let (Some(streak), QueueSearch::OldestUntried { .. }) = (&mut self.streak, query.search)
        {
            let first = found.first().and_then(|queue| queue.due_at);
            let reached = first.map_or(query.due_by - LATEST_COMMIT, |due_at| due_at - 1);
            streak.swept_to = streak.swept_to.max(reached);
        }
    }

    /// A queue that was loaded for a probe may be sent at once.
    pub(super) fn handle_loaded(&mut self, due_at: Micros, now: Now) {
        if let Some(streak) = &mut self.streak {
            streak.next_probe = streak.next_probe.min(now.mono);
            streak.newest_probed = streak.newest_probed.max(due_at);
        }
    }

    /// A message has just failed for good. Others may be at their retry limits too, and should not
    /// each wait out a long pause only to be failed.
    pub(super) fn probe_soon(&mut self, now: Now) {
        if let Some(streak) = &mut self.streak {
            streak.next_probe = streak.next_probe.min(now.mono + SWEEP_GAP);
        }
    }

    /// The destination has a new address or new credentials, so its pauses start afresh.
    pub fn probe_now(&mut self, now: Now) {
        self.throttled_until = self.throttled_until.min(now.mono);
        if let Some(streak) = &mut self.streak {
            (streak.since, streak.next_probe) = (now.mono, now.mono);
        }
    }

    /// Treats this much time as having passed.
    pub fn shorten_pause(&mut self, by: Micros) {
        self.throttled_until -= by;
        if let Some(streak) = &mut self.streak {
            streak.since -= by;
            streak.last_probe -= by;
            streak.next_probe -= by;
        }
    }
}
