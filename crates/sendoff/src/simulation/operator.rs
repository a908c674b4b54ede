//! An operator who retries, skips, replays, pauses and removes while the relays run.

use std::time::Duration;

use fastrand::Rng;
use sendoff_core::MessageId;
use tokio::time::{Instant, sleep};

use super::run::{LEASE, millis, pick};
use crate::backlog::commands::{self, OperatorCommand};
use crate::backlog::removal;
use crate::error::Result;
use crate::model::{DestinationId, DestinationStatus, RowId};
use crate::operations::Action;
use crate::operations::destinations::{set_standing, start_removal};
use crate::store::Session;
use crate::store::memory::{MemoryStore, OUTSIDE, Server, State};
use crate::time::Micros;

/// A destination that no relay has, and that the operator removes.
pub(super) const GHOST: &str = "ghost";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Act {
    Change(Action, MessageId),
    Set(DestinationStatus),
}

/// Something that the operator did, or may have done.
#[derive(Clone, Copy, Debug)]
pub(super) struct Deed {
    pub act: Act,
    /// `None` for all.
    pub destination: Option<DestinationId>,
    pub began_at: Micros,
    /// `None` if the operator never heard whether it committed.
    pub done_at: Option<Micros>,
}

impl Deed {
    /// It is not done for sure if a failover may have lost it.
    pub fn surviving(self, state: &State) -> Self {
        let is_kept = |&at: &Micros| !state.log.may_have_lost(self.began_at, at);
        Self {
            done_at: self.done_at.filter(is_kept),
            ..self
        }
    }
}

pub(super) struct Operator {
    server: Server,
    store: MemoryStore,
    /// Their ids count from 1.
    destinations: Vec<String>,
    pub deeds: Vec<Deed>,
    pub problems: Vec<String>,
}

impl Operator {
    pub fn new(server: &Server, destinations: Vec<String>) -> Self {
        Self {
            server: server.clone(),
            store: MemoryStore::new(server, LEASE),
            destinations,
            deeds: Vec::new(),
            problems: Vec::new(),
        }
    }

    fn now(&self) -> Micros {
        self.server.state().now()
    }

    /// Acts at random, often again on the same rows, to meet the relays between two steps.
    pub async fn meddle(mut self, length: Duration, mut random: Rng) -> Self {
        let (end, mut rows) = (Instant::now() + length, Vec::new());
        let slowest = pick(&mut random, [30, 300, 1000]);
        while Instant::now() < end {
            let is_hasty = random.u8(..) < 100;
            let longest = if is_hasty { 20 } else { slowest };
            sleep(millis(&mut random, longest) + Duration::from_millis(1)).await;
            if !is_hasty {
                let share = pick(&mut random, [20, 80, 255]);
                rows = self.rows();
                rows.retain(|_| random.u8(..) <= share);
            }
            let index = random.usize(..self.destinations.len());
            let only = (random.u8(..) < 90).then_some(index as DestinationId + 1);
            // An error is the database's doing, and the operator shrugs.
            let _ = match random.u8(..16) {
                0..4 => self.order(Action::Retry, only, &rows).await,
                4..8 => self.order(Action::Skip, only, &rows).await,
                8..12 => self.order(Action::Replay, only, &rows).await,
                12 => self.set(index, DestinationStatus::Paused).await,
                13 | 14 => self.set(index, DestinationStatus::Active).await,
                _ => self.remove_ghost().await,
            };
            self.audit();
        }
        self
    }

    /// Ends what the operator has left holding messages up.
    pub async fn tidy(&mut self) -> Result<()> {
        for index in 0..self.destinations.len() {
            self.set(index, DestinationStatus::Active).await?;
        }
        self.remove_ghost().await
    }

    pub async fn retry_all(&mut self) -> Result<()> {
        self.order(Action::Retry, None, &self.rows()).await
    }

    fn rows(&self) -> Vec<RowId> {
        self.server
            .state()
            .outbox
            .rows(OUTSIDE)
            .map(|record| record.row)
            .collect()
    }

    async fn order(
        &mut self,
        action: Action,
        destination: Option<DestinationId>,
        rows: &[RowId],
    ) -> Result<()> {
        let began_at = self.now();
        let order = OperatorCommand {
            action,
            destination,
            planned_at: began_at,
        };
        self.store.begin().await?;
        self.store.lock().await?;
        let changed = commands::carry_out(&mut self.store, order, rows, None).await?;
        let result = self.store.commit().await;
        let done_at = result.is_ok().then(|| self.now());
        self.deeds.extend(changed.iter().map(|message| Deed {
            act: Act::Change(action, message.id),
            destination,
            began_at,
            done_at,
        }));
        result
    }

    async fn set(&mut self, index: usize, status: DestinationStatus) -> Result<()> {
        let began_at = self.now();
        let result = set_standing(&mut self.store, &self.destinations[index], status).await;
        self.deeds.push(Deed {
            act: Act::Set(status),
            destination: Some(index as DestinationId + 1),
            began_at,
            done_at: result.is_ok().then(|| self.now()),
        });
        result.map(drop)
    }

    async fn remove_ghost(&mut self) -> Result<()> {
        let is_there = (self.server.state().destinations.rows(OUTSIDE))
            .any(|row| row.known_as() == GHOST && row.status != DestinationStatus::Removed);
        if is_there {
            let row = start_removal(&mut self.store, GHOST).await?;
            assert!(
                removal::release(&mut self.store, &row, None, None)
                    .await?
                    .is_done
            );
        }
        Ok(())
    }

    /// Looks for a skipped delivery that is open again, though nobody has replayed it.
    pub fn audit(&mut self) {
        let state = self.server.state();
        for row in state.open_deliveries() {
            let id = row.message.id;
            let is_about = |deed: &&Deed| {
                matches!(deed.act, Act::Change(Action::Skip | Action::Replay, of) if of == id)
                    && deed
                        .destination
                        .is_none_or(|only| only == row.queue.destination)
            };
            let last = self.deeds.iter().rfind(is_about);
            if last.is_some_and(|deed| {
                deed.act == Act::Change(Action::Skip, id)
                    && deed.surviving(&state).done_at.is_some()
            }) {
                self.problems
                    .push(format!("unskipped: {id} is {:?} again", row.state));
            }
        }
    }
}
