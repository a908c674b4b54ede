//! What the shop committed and what the warehouse accepted, so that the summary is a finding.

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::sync::{Mutex, MutexGuard, PoisonError};

use sendoff::MessageId;

use crate::output::count;

/// A message as one side saw it. One with a changed body equals no committed one.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Note {
    pub id: MessageId,
    pub body: String,
}

#[derive(Default)]
pub struct Ledger(Mutex<Books>);

#[derive(Default)]
struct Books {
    orders: HashMap<u64, Order>,
    rolled_back: u64,
    refused: u64,
}

#[derive(Default)]
struct Order {
    committed: Vec<Note>,
    accepted: Vec<Note>,
}

#[derive(Debug, Default, PartialEq)]
pub struct Summary {
    committed: u64,
    rolled_back: u64,
    refused: u64,
    arrived: u64,
    invented: u64,
    reordered: u64,
    duplicates: u64,
    completed: u64,
}

impl Ledger {
    pub fn committed(&self, order: u64, note: Note) {
        self.books()
            .orders
            .entry(order)
            .or_default()
            .committed
            .push(note);
    }

    pub fn accepted(&self, order: u64, note: Note) {
        self.books()
            .orders
            .entry(order)
            .or_default()
            .accepted
            .push(note);
    }

    pub fn rolled_back(&self) {
        self.books().rolled_back += 1;
    }

    pub fn refused(&self) {
        self.books().refused += 1;
    }

    /// Compares the two sides, and `completed`, which is the outbox's own count.
    pub fn summary(&self, completed: u64) -> Summary {
        let books = self.books();
        let mut summary = Summary {
            rolled_back: books.rolled_back,
            refused: books.refused,
            completed,
            ..Summary::default()
        };
        for Order {
            committed,
            accepted,
        } in books.orders.values()
        {
            let mut seen = HashSet::new();
            let firsts: Vec<_> = accepted.iter().filter(|note| seen.insert(*note)).collect();
            let place = |note: &&Note| committed.iter().position(|saved| saved == *note);
            let places: Vec<_> = firsts.iter().filter_map(place).collect();
            summary.committed += committed.len() as u64;
            summary.arrived += places.len() as u64;
            summary.invented += (firsts.len() - places.len()) as u64;
            summary.reordered += u64::from(!places.is_sorted());
            summary.duplicates += (accepted.len() - firsts.len()) as u64;
        }
        summary
    }

    fn books(&self) -> MutexGuard<'_, Books> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Summary {
    /// Delivery is at least once, so a duplicate breaks no promise.
    pub fn is_clean(&self) -> bool {
        self.checks().iter().all(|(passed, _)| *passed)
    }

    fn checks(&self) -> [(bool, String); 4] {
        let Self {
            committed,
            arrived,
            invented,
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
                invented == 0,
                format!("{invented} rolled-back or altered messages arrived"),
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
        let note = |id| Note {
            id: MessageId::from_u128(id),
            body: "{}".to_owned(),
        };
        let ledger = Ledger::default();
        ledger.committed(7, note(1));
        ledger.committed(7, note(2));
        accepted.iter().for_each(|&id| ledger.accepted(7, note(id)));
        ledger.summary(completed)
    }

    #[test]
    fn each_broken_promise_shows() {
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
