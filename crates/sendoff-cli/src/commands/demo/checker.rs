//! Compares what the shop committed with what the warehouse accepted, for the demo's summary.

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::sync::{Mutex, MutexGuard, PoisonError};

use sendoff::MessageId;

use crate::output::count;

/// A message as the shop or the warehouse saw it. The body is compared too, so that an altered
/// message matches no committed message.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct SeenMessage {
    pub id: MessageId,
    pub body: String,
}

#[derive(Default)]
pub struct Checker(Mutex<Records>);

#[derive(Default)]
struct Records {
    orders: HashMap<u64, Order>,
    rolled_back: u64,
    refused: u64,
}

#[derive(Default)]
struct Order {
    committed: Vec<SeenMessage>,
    accepted: Vec<SeenMessage>,
}

#[derive(Debug, Default, PartialEq)]
pub struct Summary {
    committed: u64,
    rolled_back: u64,
    refused: u64,
    arrived: u64,
    unexpected: u64,
    reordered: u64,
    duplicates: u64,
    completed: u64,
}

impl Checker {
    pub fn committed(&self, order: u64, seen_message: SeenMessage) {
        self.records()
            .orders
            .entry(order)
            .or_default()
            .committed
            .push(seen_message);
    }

    pub fn accepted(&self, order: u64, seen_message: SeenMessage) {
        self.records()
            .orders
            .entry(order)
            .or_default()
            .accepted
            .push(seen_message);
    }

    pub fn rolled_back(&self) {
        self.records().rolled_back += 1;
    }

    pub fn refused(&self) {
        self.records().refused += 1;
    }

    /// Compares the committed messages with the accepted ones, and with `completed`, which is the
    /// number of COMPLETED rows in the outbox.
    pub fn summary(&self, completed: u64) -> Summary {
        let records = self.records();
        let mut summary = Summary {
            rolled_back: records.rolled_back,
            refused: records.refused,
            completed,
            ..Summary::default()
        };
        for Order {
            committed,
            accepted,
        } in records.orders.values()
        {
            let mut seen = HashSet::new();
            let distinct: Vec<_> = accepted
                .iter()
                .filter(|seen_message| seen.insert(*seen_message))
                .collect();
            let position_of = |seen_message: &&SeenMessage| {
                committed.iter().position(|saved| saved == *seen_message)
            };
            let positions: Vec<_> = distinct.iter().filter_map(position_of).collect();
            summary.committed += committed.len() as u64;
            summary.arrived += positions.len() as u64;
            summary.unexpected += (distinct.len() - positions.len()) as u64;
            summary.reordered += u64::from(!positions.is_sorted());
            summary.duplicates += (accepted.len() - distinct.len()) as u64;
        }
        summary
    }

    fn records(&self) -> MutexGuard<'_, Records> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Summary {
    /// Whether every check passed. Duplicates are allowed, because delivery is at least once.
    pub fn is_clean(&self) -> bool {
        self.checks().iter().all(|(passed, _)| *passed)
    }

    fn checks(&self) -> [(bool, String); 4] {
        let Self {
            committed,
            arrived,
            unexpected,
            reordered,
            duplicates,
            completed,
            ..
        } = *self;
        let duplicates = count(duplicates, "duplicate");
        [
            (
                arrived == committed,
                format!("{arrived} of {committed} arrived, with {duplicates}"),
            ),
            (
                unexpected == 0,
                format!("{unexpected} rolled-back or altered messages arrived"),
            ),
            (
                reordered == 0,
                format!("{} had messages out of sequence", count(reordered, "order")),
            ),
            (
                completed == committed,
                format!("{completed} of {committed} are COMPLETED in the outbox"),
            ),
        ]
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "The shop committed {} and rolled back {}. The warehouse refused {}.",
            count(self.committed, "message"),
            self.rolled_back,
            count(self.refused, "request"),
        )?;
        for (passed, finding) in self.checks() {
            write!(f, "\n  {:<7}{finding}", if passed { "ok" } else { "WRONG" })?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn summary(accepted: &[u128], completed: u64) -> Summary {
        let seen_message = |id| SeenMessage {
            id: MessageId::from_u128(id),
            body: "{}".to_owned(),
        };
        let checker = Checker::default();
        checker.committed(7, seen_message(1));
        checker.committed(7, seen_message(2));
        accepted
            .iter()
            .for_each(|&id| checker.accepted(7, seen_message(id)));
        checker.summary(completed)
    }

    #[test]
    fn each_broken_guarantee_is_reported() {
        assert!(summary(&[1, 2, 1], 2).is_clean());
        for (accepted, completed, finding) in [
            (&[1][..], 2, "WRONG  1 of 2 arrived"),
            (
                &[1, 2, 3],
                2,
                "WRONG  1 rolled-back or altered messages arrived",
            ),
            (&[2, 1], 2, "WRONG  1 order had messages out of sequence"),
            (&[1, 2], 1, "WRONG  1 of 2 are COMPLETED"),
        ] {
            let summary = summary(accepted, completed);
            assert!(
                !summary.is_clean() && summary.to_string().contains(finding),
                "{summary}"
            );
        }
    }
}
