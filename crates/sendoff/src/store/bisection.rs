//! Finds the rows that the database refuses a statement for, so that the others can go ahead.

use sendoff_core::Failure;

use super::Store;
use crate::error::{ErrorKind, Result};

/// So many rows are always told apart within [`MOST_TRIES`].
pub(crate) const FEW_ROWS: usize = 32;
/// The caller may hold the relays' lock, so a batch of which every row is refused must end soon.
const MOST_TRIES: usize = 2 * FEW_ROWS;

/// Hands out parts of a batch, each under a savepoint, and halves those that fail.
pub(crate) struct Bisection<'a, T> {
    /// The next is last.
    parts: Vec<&'a [T]>,
    current: &'a [T],
    tries: usize,
    /// The parts that were given up, each with the database's error as one line.
    pub refused: Vec<(&'a [T], String)>,
}

impl<'a, T: Sync> Bisection<'a, T> {
    pub fn new(batch: &'a [T]) -> Self {
        Self {
            parts: Vec::from_iter((!batch.is_empty()).then_some(batch)),
            current: &[],
            tries: 0,
            refused: Vec::new(),
        }
    }

    /// The next part to try. Pass the outcome to [`Self::end`].
    pub async fn next(&mut self, store: &mut impl Store) -> Result<Option<&'a [T]>> {
        let Some(part) = self.parts.pop() else {
            return Ok(None);
        };
        store.shorten_lock_wait().await?;
        store.savepoint().await?;
        (self.current, self.tries) = (part, self.tries + 1);
        Ok(Some(part))
    }

    /// Gives the part's result, or `None` if it was refused and is undone.
    pub async fn end<R: Send>(
        &mut self,
        store: &mut impl Store,
        outcome: Result<R>,
    ) -> Result<Option<R>> {
        let error = match outcome {
            Ok(result) => return store.end_savepoint(true).await.map(|()| Some(result)),
            Err(error) => error,
        };
        // A missing right is no one row's fault.
        if store.end_savepoint(false).await.is_err() || error.kind() == ErrorKind::AccessDenied {
            store.close().await;
            return Err(error);
        }
        // Each half could wait for the same lock again.
        let is_worth_halving = error.kind() != ErrorKind::Conflict
            && self.current.len() > 1
            && self.tries + self.parts.len() < MOST_TRIES;
        if is_worth_halving {
            let (first, second) = self.current.split_at(self.current.len() / 2);
            self.parts.extend([second, first]);
        } else {
            let queue = Failure::permanent(error).to_string();
            self.refused.push((self.current, queue));
        }
        Ok(None)
    }
}
