//! Finds new messages, and puts each in a queue for every destination that it matches.
//!
//! A message takes the **direct path** if it can join all of its queues in this relay's memory.
//! Nothing is then written until the message is completed. Otherwise the message is **stored**: it
//! gets a delivery in the backlog for each destination, and the router never reads it again.

mod candidates;
mod intake;
mod postponement;
mod routes;

use rustc_hash::FxHashMap;

use self::candidates::FoundMessage;
pub(crate) use self::candidates::{Candidate, CandidateMessages};
use self::intake::Intake;
use self::routes::Route;
use super::dispatch::{BUSY_PATIENCE, Dispatchers};
use super::in_flight::RoutedMessage;
use super::message::LoadedMessage;
use super::{Effects, Notice, Now};
use crate::model::{Change, ClusterState, DestinationId, MessageKey, QueueKey};
use crate::time::{self, HOUR, Micros, SECOND};
use crate::{RelaySettings, RetryPolicy};

/// While every destination is behind, a batch is still routed this often, so that a backlog that
/// never empties cannot starve new messages.
const TRICKLE_INTERVAL: Micros = 2 * SECOND;

pub(super) struct Router {
    pub intake: Intake,
    routes: Vec<Route>,
    /// Whether the unmatched messages have yet to be checked against the routes.
    has_new_routes: bool,
    last_routed: Micros,
    /// The policy for messages that no destination matches.
    retry: RetryPolicy,
}

impl Router {
    pub fn new(settings: &RelaySettings) -> Self {
        Self {
            intake: Intake::new(settings),
            routes: Vec::new(),
            has_new_routes: true,
            last_routed: 0,
            retry: settings.retry.clone(),
        }
    }

    /// Returns whether any destination is new, or has new rules.
    pub fn set_routes(&mut self, cluster: &ClusterState, dispatchers: &Dispatchers) -> bool {
        let route = |row| Route::new(row, cluster, dispatchers);
        let routes: Vec<_> = cluster.registered().map(route).collect();
        let is_known = |new: &Route| {
            (self.routes.iter()).any(|old| old.id == new.id && old.rules == new.rules)
        };
        let has_new_routes = !routes.iter().all(is_known);
        self.has_new_routes |= has_new_routes;
        self.routes = routes;
        has_new_routes
    }

    pub fn destinations(&self) -> impl Iterator<Item = DestinationId> {
        self.routes.iter().map(|route| route.id)
    }

    /// Drops the rows that have been found and not yet routed, so that they are found again.
    pub fn restart(&mut self) {
        self.intake.restart();
        self.has_new_routes = true;
    }

    pub fn unmatched_due_by(&self, now: Now) -> Option<Micros> {
        let longest_wait = time::span(self.retry.max_backoff).max(HOUR);
        (self.has_new_routes).then(|| now.wall.saturating_add(longest_wait))
    }

    pub fn handle_unmatched(&mut self, unmatched: Vec<MessageKey>) {
        self.has_new_routes = false;
        self.intake.handle_unmatched(unmatched);
    }

    /// Whether routing more messages now would help any destination. This is the back-pressure.
    ///
    /// A message for a busy dispatcher has to be stored, which costs far more than leaving it
    /// `PENDING` a little longer. So the router waits while any dispatcher is busy, except that:
    ///
    /// - a slow destination may hold up the other destinations only for [`BUSY_PATIENCE`], and
    /// - a backlog may hold up new messages only for [`TRICKLE_INTERVAL`].
    pub fn has_demand(&self, dispatchers: &Dispatchers, now: Now) -> bool {
        let busy = || dispatchers.iter().filter(|d| d.is_busy());
        let busy_times = busy().map(|d| now.mono - d.busy_since.unwrap_or(now.mono));
        let Some(busy_for) = busy_times.min() else {
            return true;
        };
        // A destination whose needs this relay cannot see is assumed to be waiting.
        let is_waiting = |route: &Route| {
            let dispatcher = route.dispatcher.map(|index| &dispatchers.all[index]);
            dispatcher.is_none_or(|d| {
                !d.is_open() || !d.active.is_all() || (!d.is_busy() && d.is_running_low())
            })
        };
        let is_trickle_due = busy().any(|d| d.is_behind)
            && busy_for.min(now.mono - self.last_routed) >= TRICKLE_INTERVAL;
        is_trickle_due || (busy_for >= BUSY_PATIENCE && self.routes.iter().any(is_waiting))
    }

    /// The queues that the messages might join in memory, sorted.
    pub fn queues_to_check(
        &self,
        messages: &CandidateMessages,
        dispatchers: &Dispatchers,
    ) -> Vec<QueueKey> {
        let is_open = |route: &&Route| {
            route
                .dispatcher
                .is_some_and(|i| dispatchers.all[i].is_open())
        };
        let mut queues = Vec::new();
        for found in messages
            .found
            .iter()
            .filter_map(|(_, found)| found.as_ref())
        {
            let routes = self.routes.iter().filter(is_open);
            queues.extend(
                routes
                    .filter(|r| r.matches(found, &self.routes))
                    .map(|r| r.queue(&found.loaded)),
            );
        }
        queues.sort_unstable();
        queues.dedup();
        queues
    }

    /// Routes a batch of messages, in order.
    pub fn route(
        &mut self,
        messages: CandidateMessages,
        dispatchers: &mut Dispatchers,
        effects: &mut Effects<'_>,
        now: Now,
    ) {
        // With a slow database, a dispatcher can empty and be filled again within each round.
        for dispatcher in dispatchers.all.iter_mut().filter(|d| !d.is_busy()) {
            dispatcher.busy_since = None;
        }
        let mut pass = RoutingPass {
            routes: &mut self.routes,
            checked: messages.checked,
            stored_lengths: messages.stored.iter().map(|q| (q.key, q.length)).collect(),
            has_room: dispatchers.iter().map(|d| !d.is_busy()).collect(),
            in_memory: Vec::new(),
            dispatchers,
            now: now.mono,
        };
        self.last_routed = now.mono;

        for (candidate, found) in messages.found {
            self.intake.remove(candidate);
            let Some(found) = found else {
                match candidate {
                    Candidate::Postponed(message) | Candidate::Rejoining(message) => {
                        effects.writes.push(Change::Resumed { message })
                    }
                    _ => self.intake.forget(candidate.row()),
                }
                continue;
            };
            let loaded = &found.loaded;
            let is_matched = || pass.routes.iter().any(|r| r.matches(&found, pass.routes));
            if matches!(candidate, Candidate::Rejoining(_)) {
                pass.rejoin(loaded, effects);
            } else if matches!(candidate, Candidate::Unmatched(_)) && !is_matched() {
                // It was read before it was due, so this does not count as a retry.
                self.intake.forget(candidate.row());
            } else if let Some(change) = postponement::until_scheduled(loaded, now) {
                effects.writes.push(change);
            } else if !pass.route(&found, candidate, effects) {
                // Once a destination matches this message, it is routed before every pending
                // message. So the earlier messages of its aggregate must not stay pending.
                pass.dispatchers.store_aggregate(loaded.aggregate, effects);
                postponement::retry_unmatched(&found, pass.routes, &self.retry, effects, now);
            }
        }
    }
}

/// The routing of one batch of messages.
struct RoutingPass<'a> {
    routes: &'a mut [Route],
    dispatchers: &'a mut Dispatchers,
    /// As in [`CandidateMessages`].
    checked: Option<Vec<QueueKey>>,
    stored_lengths: FxHashMap<QueueKey, i64>,
    /// Whether each dispatcher had room at the start. A dispatcher that fills up meanwhile still
    /// gets the rest of the batch, so that the batch is not split between the two paths.
    has_room: Vec<bool>,
    /// The dispatchers and queues that the current message can join in memory.
    in_memory: Vec<(usize, i64)>,
    now: Micros,
}

impl RoutingPass<'_> {
    /// Puts a message on the direct path or in the backlog. Returns false, and does nothing, if no
    /// destination matches it.
    ///
    /// A stored message still joins in memory those queues that it can. So one destination that is
    /// down costs the healthy destinations extra writes, but no reads and no delay.
    fn route(&mut self, found: &FoundMessage, from: Candidate, effects: &mut Effects) -> bool {
        let loaded = &found.loaded;
        let copies = self.dispatchers.memory.copies(loaded.bytes);
        let mut routed = RoutedMessage {
            key: loaded.key,
            was_postponed: !matches!(from, Candidate::Pending(_)),
            destinations: Vec::new(),
            remaining: Vec::new(),
            waiting_since: self.now,
        };
        for number in 0..self.routes.len() {
            if !self.routes[number].matches(found, self.routes) {
                continue;
            }
            let route = &mut self.routes[number];
            if std::mem::take(&mut route.is_newly_unserved) {
                (effects.notices).push(Notice::UnservedDestination(route.name.clone()));
            }
            let queue = route.queue(loaded);
            routed.destinations.push(route.id);
            routed.remaining.push(queue);

            let Some(index) = route.dispatcher else {
                continue;
            };
            let dispatcher = &mut self.dispatchers.all[index];
            if !dispatcher.is_open() || !dispatcher.active.contains(queue.hash) {
                continue;
            }
            let edits = effects.writes.edits(queue);
            let stored = self.stored_lengths.get(&queue).copied().unwrap_or(0);
            let length = stored + edits.appended - edits.popped;
            let is_known =
                (self.checked.as_ref()).is_none_or(|all| all.binary_search(&queue).is_ok());
            if !self.has_room[index] || self.in_memory.len() >= copies {
                dispatcher.is_behind = true;
            } else if is_known && dispatcher.has_whole_queue(queue.hash, length) {
                self.in_memory.push((index, queue.hash));
            }
        }
        if routed.destinations.is_empty() {
            return false;
        }

        let direct_path = if self.in_memory.len() == routed.remaining.len() {
            Some(effects.in_flight.add(loaded.aggregate, routed))
        } else {
            // The messages of an aggregate must leave `PENDING` in order.
            self.dispatchers.store_aggregate(loaded.aggregate, effects);
            routed.write(effects.writes);
            None
        };
        for (index, hash) in self.in_memory.drain(..) {
            self.dispatchers.all[index].enqueue(hash, loaded.clone(), direct_path);
        }
        true
    }

    /// Appends a message that an operator has retried or replayed to its queues. The router has to
    /// do this, because only it knows of the messages on the direct path that must come first.
    ///
    /// A `Rejoin` is written for every destination, and the store applies those that the operator
    /// has asked for, since the operator may add one before this write commits.
    fn rejoin(&mut self, loaded: &LoadedMessage, effects: &mut Effects) {
        self.dispatchers.store_aggregate(loaded.aggregate, effects);
        let message = loaded.key;
        effects.writes.push(Change::Resumed { message });
        for queue in self.routes.iter().map(|route| route.queue(loaded)) {
            effects.writes.push(Change::Rejoin { queue, message });
        }
    }
}
