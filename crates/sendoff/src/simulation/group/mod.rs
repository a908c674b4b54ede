//! Runs the simulated outbox as one of a group, so that it goes idle and moves between relays.
//!
//! The group's other outboxes, its *neighbours*, have writers too. Their databases and receivers
//! never fail, so whatever goes wrong for them comes from the relays. Only a relay's crashes can use
//! up the retries of their messages.

mod store;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use fastrand::Rng;
use sendoff_core::{Delivery, Destination, Failure, MessageId};
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep};

use self::store::SimulatedStore;
use super::operator::Operator;
use super::process::Controls;
use super::receiver::{Client, Receiver};
use super::run::{LEASE, World};
use super::writer::{Written, write};
use crate::OnFailure;
use crate::model::RelayId;
use crate::store::memory::Server;

/// The outbox that has all the faults, and all the checks.
const CHECKED: &str = "checked";
/// The registry is the first outbox by name, so in some runs it has the faults too.
const NEIGHBOURS: [&str; 4] = ["another", "east", "north", "south"];

#[derive(Clone)]
pub(super) struct Group(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    servers: BTreeMap<&'static str, Server>,
    /// The heartbeats in each outbox, with the sets and the time at which they expire.
    heartbeats: BTreeMap<(Arc<str>, RelayId), (Vec<String>, Instant)>,
    /// The process that has last run the checked outbox, and how often that has changed.
    last_process: Option<u64>,
    moves: usize,
    /// For each neighbour and destination, the messages in the order of their arrival.
    arrivals: BTreeMap<(String, String), Vec<MessageId>>,
}

impl Group {
    pub fn new(checked: &Server, random: &mut Rng) -> Self {
        let names = NEIGHBOURS[random.usize(..2)..].iter();
        let neighbours = names.map(|&name| (name, Server::new(random.u64(..))));
        Self(Arc::new(Mutex::new(State {
            servers: neighbours.chain([(CHECKED, checked.clone())]).collect(),
            ..State::default()
        })))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap()
    }

    pub fn neighbours(&self) -> BTreeMap<&'static str, Server> {
        let mut servers = self.state().servers.clone();
        servers.remove(CHECKED);
        servers
    }

    pub fn moves(&self) -> usize {
        self.state().moves
    }

    pub fn store(&self, controls: &Controls, process: u64) -> SimulatedStore {
        SimulatedStore::new(self.clone(), controls.clone(), process)
    }

    pub fn client(&self, receiver: &Receiver, process: &Controls) -> GroupClient {
        GroupClient {
            group: self.clone(),
            name: receiver.name(),
            checked: receiver.client(process),
            process: process.clone(),
        }
    }

    /// Starts a writer in each neighbour. Every destination takes their event type.
    pub fn write(&self, length: Duration, random: &mut Rng) -> Neighbours {
        let start = |(name, server): (_, Server)| {
            (
                name,
                server.clone(),
                tokio::spawn(write(server, 0, length, &["CREATED"], random.fork())),
            )
        };
        Neighbours(self.neighbours().into_iter().map(start).collect())
    }
}

/// Passes the checked outbox's messages to its receiver, and accepts those of the neighbours.
pub(super) struct GroupClient {
    group: Group,
    name: String,
    checked: Client,
    process: Controls,
}

impl Destination for GroupClient {
    fn max_batch(&self) -> usize {
        self.checked.max_batch()
    }

    async fn send(&self, batch: &[Delivery]) -> Vec<Result<(), Failure>> {
        let outbox = batch[0].outbox().unwrap();
        if outbox == CHECKED {
            return self.checked.send(batch).await;
        }
        self.process.running().await;
        let mut state = self.group.state();
        let arrivals = state.arrivals.entry((outbox.to_owned(), self.name.clone()));
        (arrivals.or_default()).extend(batch.iter().map(|delivery| delivery.message().id()));
        vec![Ok(()); batch.len()]
    }
}

pub(super) struct Neighbours(Vec<(&'static str, Server, JoinHandle<Vec<Written>>)>);

impl Neighbours {
    /// Waits for their messages to arrive, and returns the problems that remain.
    pub async fn check(self, world: &mut World) -> Vec<String> {
        let mut problems = Vec::new();
        for (name, server, writer) in self.0 {
            let (written, end) = (writer.await.unwrap(), Instant::now() + 120 * LEASE);
            let mut operator = Operator::new(&server, Vec::new());
            while problem(world, name, &server, &written).is_some() && Instant::now() < end {
                sleep(LEASE / 2).await;
                world.supervise(true).await;
                if world.profile.crashes {
                    let _ = operator.retry_all().await;
                }
            }
            problems.extend(problem(world, name, &server, &written));
        }
        problems
    }
}

fn problem(world: &World, outbox: &str, server: &Server, written: &[Written]) -> Option<String> {
    let state = world.group.as_ref()?.state();
    let log = &server.state().log;
    (1..)
        .zip(&world.destinations)
        .find_map(|(destination, simulated)| {
            let has_failed =
                |id| world.profile.crashes && log.retry_counts.get(&id) >= Some(&world.max_retries);
            let may_be_passed =
                |id| simulated.settings.on_failure == OnFailure::Continue && has_failed(id);
            let name = simulated.receiver.name();
            let arrivals = state.arrivals.get(&(outbox.to_owned(), name.clone()));
            let first_arrival = |id| arrivals.and_then(|all| all.iter().position(|it| *it == id));
            let (mut latest, mut problems) = (BTreeMap::new(), BTreeSet::new());
            for message in written {
                match (message.committed_at, first_arrival(message.id)) {
                    // It was visibly failed, and then removed by the retention.
                    (Some(_), None)
                        if has_failed(message.id)
                            && log.given_up.contains(&(message.id, destination)) =>
                    {
                        false
                    }
                    (Some(_), None) => problems.insert("lost"),
                    (None, Some(_)) => problems.insert("invented"),
                    (Some(_), Some(_)) if may_be_passed(message.id) => false,
                    (Some(_), Some(at))
                        if simulated.settings.ordered && message.scheduled_at.is_none() =>
                    {
                        latest.insert(&message.aggregate, at) > Some(at)
                            && problems.insert("reordered")
                    }
                    _ => false,
                };
            }
            Some(format!(
                "{}: a message of the outbox {outbox}, at {name}",
                problems.first()?
            ))
        })
}
