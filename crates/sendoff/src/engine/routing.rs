//! Decides where each new message goes, and whether it can take the direct path.

use rustc_hash::FxHashMap;
use sendoff_core::Message;

use super::backoff::next_attempt;
use super::in_flight::Routed;
use super::intake::Candidate;
use super::queues::{Item, LoadedMessage};
use super::{Engine, Notice, Now};
use crate::Status;
use crate::error::quoted;
use crate::model::{Change, DestinationId, MessageRow, Progress, QueueKey, QueueRow, RoutingRules};
use crate::time::{self, MILLISECOND, Micros, SECOND};

/// How long a busy destination may hold up the router while others could use it.
pub(super) const STALL: Micros = 250 * MILLISECOND;
/// While every destination is behind, a batch is routed this often, so that a backlog that never
/// empties cannot starve new messages.
const TRICKLE: Micros = 2 * SECOND;

/// A registered destination.
pub(super) struct Route {
    pub id: DestinationId,
    pub rules: RoutingRules,
    /// The index of its dispatcher, if this relay can send to it.
    pub local: Option<usize>,
    /// Its name, if no running relay can send to it and that has not been logged yet.
    pub unserved: Option<String>,
}

impl Route {
    fn matches(&self, message: &Message) -> bool {
        self.rules.matches(message)
    }

    fn queue(&self, letter: &LoadedMessage) -> QueueKey {
        QueueKey {
            destination: self.id,
            hash: letter.queue_hash(self.rules.ordered),
        }
    }
}

/// Rows that have been read, on their way to [`Engine::route`].
pub(crate) struct Arrivals {
    arrivals: Vec<(Candidate, Option<(LoadedMessage, u32)>)>,
}

impl Arrivals {
    /// `rows` answers the first of the candidates, with `None` for a row that is gone.
    pub fn new(candidates: &[Candidate], rows: Vec<Option<MessageRow>>) -> Self {
        let arrive = |(&candidate, row): (&Candidate, Option<MessageRow>)| {
            let row = row.filter(|row| match candidate {
                Candidate::Pending(_) => row.record.status == Status::Pending,
                Candidate::Postponed(key) | Candidate::Unmatched(key) => {
                    row.key() == key && !row.record.status.is_finished()
                }
                Candidate::Rejoining(key) => row.key() == key,
            });
            (
                candidate,
                row.map(|row| (row.record.retry_count, row))
                    .map(|(n, row)| (LoadedMessage::new(row), n)),
            )
        };
        Self {
            arrivals: candidates.iter().zip(rows).map(arrive).collect(),
        }
    }
}

impl Engine {
    /// Whether to read new messages. They stay `PENDING` while nobody could take them sooner.
    pub(super) fn wants_messages(&self, now: Now) -> bool {
        if !self.is_router || self.is_stopping() || self.lanes_are_behind() {
            return false;
        }
        let busy = || {
            self.dispatchers
                .iter()
                .filter(|dispatcher| dispatcher.is_busy())
        };
        let Some(busy_for) = busy()
            .map(|d| now.mono - d.busy_since.unwrap_or(now.mono))
            .min()
        else {
            return true;
        };
        let is_waiting = |route: &Route| {
            let dispatcher = route.local.map(|index| &self.dispatchers[index]);
            dispatcher.is_none_or(|d| {
                !d.is_open() || !d.active.is_all() || (!d.is_busy() && d.is_hungry())
            })
        };
        let trickle =
            busy().any(|d| d.behind) && busy_for.min(now.mono - self.last_routed) >= TRICKLE;
        trickle || (busy_for >= STALL && self.routes.iter().any(is_waiting))
    }

    /// The stored lines that [`Self::route`] must know of.
    pub fn queues_to_check(&self, arrivals: &Arrivals) -> Vec<QueueKey> {
        let takes_direct =
            |route: &&Route| route.local.is_some_and(|i| self.dispatchers[i].is_open());
        let mut queues = Vec::new();
        for (letter, _) in arrivals
            .arrivals
            .iter()
            .filter_map(|(_, found)| found.as_ref())
        {
            let routes = self
                .routes
                .iter()
                .filter(|route| route.matches(&letter.message));
            queues.extend(routes.filter(takes_direct).map(|route| route.queue(letter)));
        }
        queues.sort_unstable();
        queues.dedup();
        queues
    }

    /// Routes new messages. `stored` has the rows of those lines in `checked` that exist, or
    /// `checked` is `None` because no line exists at all.
    pub fn route(
        &mut self,
        arrivals: Arrivals,
        checked: Option<&[QueueKey]>,
        stored: &[QueueRow],
        now: Now,
    ) {
        let lengths: FxHashMap<_, _> = stored.iter().map(|row| (row.key, row.length)).collect();
        let stored_length = |queue: QueueKey| match checked {
            Some(checked) if checked.binary_search(&queue).is_err() => None,
            _ => Some(lengths.get(&queue).copied().unwrap_or(0)),
        };
        // Settled once for the batch, so that a batch is not split between the two paths.
        let has_room: Vec<_> = self.dispatchers.iter().map(|d| !d.is_busy()).collect();
        self.last_routed = now.mono;

        for (candidate, found) in arrivals.arrivals {
            self.intake.remove(candidate);
            match (found, candidate) {
                (Some((letter, _)), Candidate::Rejoining(_)) => self.rejoin(&letter),
                // Its own time has not come, so this costs it no retry.
                (Some((letter, _)), Candidate::Unmatched(message))
                    if !self.is_matched(&letter.message) =>
                {
                    self.intake.forget(message.row)
                }
                (Some((letter, retry_count)), _) => {
                    let was_postponed = !matches!(candidate, Candidate::Pending(_));
                    if !self.postpone(&letter, retry_count, now) {
                        self.route_one(letter, was_postponed, &has_room, stored_length);
                    }
                }
                (None, Candidate::Postponed(message) | Candidate::Rejoining(message)) => {
                    self.write_buffer.push(Change::Resumed { message })
                }
                (None, _) => self.intake.forget(candidate.row()),
            }
        }
    }

    fn is_matched(&self, message: &Message) -> bool {
        self.routes.iter().any(|route| route.matches(message))
    }

    /// Lets a message that an operator has revived join the end of its lines. Only the router
    /// knows where those end. The store picks the destinations, since the operator may yet add one.
    fn rejoin(&mut self, letter: &LoadedMessage) {
        self.store_aggregate(letter.aggregate);
        let message = letter.key;
        self.write_buffer.push(Change::Resumed { message });
        for queue in self.routes.iter().map(|route| route.queue(letter)) {
            self.write_buffer.push(Change::Rejoin { queue, message });
        }
    }

    /// Sets a message aside if it is scheduled for later, or matches no destination.
    fn postpone(&mut self, letter: &LoadedMessage, retry_count: u32, now: Now) -> bool {
        let (message, saved) = (letter.key, &letter.message);
        let scheduled_at = saved.scheduled_at().map(time::from_system);
        if let Some(until) = scheduled_at.filter(|&at| at > now.wall) {
            self.write_buffer.push(Change::Postponed {
                message,
                until,
                retry_count: 0,
                error: None,
            });
            return true;
        }
        if self.is_matched(saved) {
            return false;
        }
        // Once it matches it goes before every pending message, so its elders must not be pending.
        self.store_aggregate(letter.aggregate);

        let error = format!(
            "no destination or handler takes the event type {} of the aggregate type {}",
            quoted(saved.event_type()),
            quoted(saved.aggregate_type())
        );
        let retry_count = retry_count.saturating_add(1);
        let first_failed_at = scheduled_at.max(Some(time::from_system(saved.created_at())));
        let progress = Progress {
            retry_count,
            first_failed_at,
            ..Progress::default()
        };
        let (policy, random) = (&self.settings.retry, self.random.f64());
        let next = next_attempt(
            policy,
            saved.max_retries(),
            &progress,
            None,
            random,
            now.wall,
        );
        self.notices.push(Notice::FailureCounted {
            destination: None,
            message: saved.clone(),
            retry_count,
            next_attempt: next,
            reason: error.clone(),
        });
        self.write_buffer.push(match next {
            Some(until) => Change::Postponed {
                message,
                until,
                retry_count,
                error: Some(error),
            },
            None => Change::Unroutable {
                message,
                retry_count,
                error,
            },
        });
        true
    }

    fn route_one(
        &mut self,
        letter: LoadedMessage,
        was_postponed: bool,
        has_room: &[bool],
        stored_length: impl Fn(QueueKey) -> Option<i64>,
    ) {
        let mut routed = Routed {
            message: letter.key,
            was_postponed,
            to: Vec::new(),
            owed: Vec::new(),
        };
        let mut in_memory = Vec::new();
        for route in self
            .routes
            .iter_mut()
            .filter(|route| route.matches(&letter.message))
        {
            self.notices
                .extend(route.unserved.take().map(Notice::Unserved));
            let queue = route.queue(&letter);
            routed.to.push(route.id);
            routed.owed.push(queue);
            let Some(index) = route.local else { continue };
            let dispatcher = &mut self.dispatchers[index];
            if !dispatcher.is_open() || !dispatcher.active.contains(queue.hash) {
                continue;
            }
            // It can follow in memory only if nothing of its line waits outside memory.
            let delta = self.write_buffer.delta(queue);
            let length = stored_length(queue).map(|length| length + delta.appended - delta.popped);
            if !has_room[index] {
                dispatcher.behind = true;
            } else if length == Some(dispatcher.queues.stored(queue.hash) as i64)
                && !dispatcher.unsure.contains(&queue.hash)
            {
                in_memory.push((index, queue.hash));
            }
        }

        let is_direct = in_memory.len() == routed.owed.len();
        let mut ticket = 0;
        if is_direct {
            ticket = self.ledger.add(letter.aggregate, routed);
        } else {
            // Once it is not `PENDING`, the store must know of all that it and its elders owe.
            self.store_aggregate(letter.aggregate);
            routed.write(&mut self.write_buffer);
        }
        for (index, hash) in in_memory {
            let queues = &mut self.dispatchers[index].queues;
            queues.push(
                hash,
                Item {
                    letter: letter.clone(),
                    progress: Progress::default(),
                    replays: 0,
                    ticket,
                },
            );
            if !is_direct {
                queues.mark_stored(hash);
            }
        }
    }

    /// Moves an aggregate off the direct path. Its items stay in memory, and in flight.
    pub(super) fn store_aggregate(&mut self, aggregate: i64) {
        for routed in self.ledger.take(aggregate) {
            for queue in &routed.owed {
                let dispatcher = self
                    .dispatchers
                    .iter_mut()
                    .find(|d| d.id == queue.destination);
                if let Some(dispatcher) = dispatcher {
                    dispatcher.queues.mark_stored(queue.hash);
                }
            }
            routed.write(&mut self.write_buffer);
        }
    }

    pub(super) fn store_aggregates_with(&mut self, wanted: impl Fn(&Routed) -> bool) {
        for aggregate in self.ledger.aggregates_with(wanted) {
            self.store_aggregate(aggregate);
        }
    }

    /// Stores some of a destination's lines, and drops from memory what is not in flight.
    pub(super) fn unload(&mut self, index: usize, wanted: impl Fn(i64) -> bool) {
        let id = self.dispatchers[index].id;
        let is_wanted = |queue: &QueueKey| queue.destination == id && wanted(queue.hash);
        self.store_aggregates_with(|routed| routed.owed.iter().any(is_wanted));
        let queues = &mut self.dispatchers[index].queues;
        for hash in queues
            .hashes()
            .filter(|&hash| wanted(hash))
            .collect::<Vec<_>>()
        {
            queues.unload(hash);
        }
    }
}
