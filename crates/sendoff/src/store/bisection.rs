//! Isolates the rows for which the database refuses a statement, so that the others can go ahead.

use sendoff_core::Failure;

use super::Store;
use crate::error::{ErrorKind, Result};

/// In a batch of at most this many rows, [`MAX_RUNS`] is enough to isolate every refused row.
pub(crate) const SMALL_BATCH: usize = 32;
/// The most parts that are run for one batch. The caller may hold the control lock, so a large
/// batch in which every row is refused must not be halved all the way down.
const MAX_RUNS: usize = 2 * SMALL_BATCH;

/// Runs a batch in parts, each under a savepoint, inside the caller's transaction.
///
/// The first part is the whole batch. A part that fails is rolled back and split in two. The
/// caller loops: [`start_part`](Self::start_part), its statements, [`end_part`](Self::end_part).
pub(crate) struct Bisection<'a, T> {
    /// A stack of the parts that have yet to run.
    remaining: Vec<&'a [T]>,
    current: &'a [T],
    runs: usize,
    /// The parts that failed and were not split further, each with its error as one line of text.
    pub refused: Vec<(&'a [T], String)>,
}

impl<'a, T: Sync> Bisection<'a, T> {
    pub fn new(batch: &'a [T]) -> Self {
        Self {
            remaining: Vec::from_iter((!batch.is_empty()).then_some(batch)),
            current: &[],
            runs: 0,
            refused: Vec::new(),
        }
    }

    /// Sets a savepoint and returns the next part, or returns `None` when all parts have run.
    pub async fn start_part(&mut self, store: &mut impl Store) -> Result<Option<&'a [T]>> {
        let Some(part) = self.remaining.pop() else {
            return Ok(None);
        };
        store.shorten_lock_wait().await?;
        store.savepoint().await?;
        (self.current, self.runs) = (part, self.runs + 1);
        Ok(Some(part))
    }

    /// Returns the part's result, or `None` if the part was refused and has been rolled back. An
    /// error means that the whole transaction has ended.
    pub async fn end_part<R: Send>(
        &mut self,
        store: &mut impl Store,
        outcome: Result<R>,
    ) -> Result<Option<R>> {
        let error = match outcome {
            Ok(result) => return store.end_savepoint(true).await.map(|()| Some(result)),
            Err(error) => error,
        };
        // A missing privilege is not the fault of any row, so it fails the whole batch.
        if store.end_savepoint(false).await.is_err() || error.kind() == ErrorKind::AccessDenied {
            store.close().await;
            return Err(error);
        }
        // After a lock conflict, each half could wait for the same lock again.
        let is_worth_halving = error.kind() != ErrorKind::Conflict
            && self.current.len() > 1
            && self.runs + self.remaining.len() < MAX_RUNS;
        if is_worth_halving {
            let (first, second) = self.current.split_at(self.current.len() / 2);
            self.remaining.extend([second, first]);
        } else {
            let text = Failure::permanent(error).to_string();
            self.refused.push((self.current, text));
        }
        Ok(None)
    }
}
