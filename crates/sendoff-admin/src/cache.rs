//! Lets any number of callers share one read of the database.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Either, Shared};
use tokio::sync::watch;
use tokio::time::Instant;

use crate::problem::{Problem, Result};

/// How long an answer is used, at least and at most.
const SHORTEST: Duration = Duration::from_secs(1);
const LONGEST: Duration = Duration::from_secs(30);

/// Between those, an answer is used for this many times as long as it took to read, so that a slow
/// database is asked less.
const THRIFT: u32 = 10;

/// Beyond this many different questions at once, a read is its caller's alone, and ends with it.
const MOST: usize = 64;

pub(crate) struct Cache<T>(Mutex<HashMap<String, Entry<T>>>);

struct Entry<T> {
    answer: Shared<BoxFuture<'static, Result<T>>>,
    /// `None` while it is being read.
    fresh_until: watch::Receiver<Option<Instant>>,
}

impl<T> Entry<T> {
    fn is_fresh(&self) -> bool {
        // First, because a reader that has ended without setting the time has panicked.
        let is_reading = self.fresh_until.has_changed().is_ok();
        let until = *self.fresh_until.borrow();
        until.map_or(is_reading, |until| Instant::now() < until)
    }
}

impl<T: Clone + Send + Sync + 'static> Cache<T> {
    pub fn new() -> Self {
        Self(Mutex::default())
    }

    /// A fresh answer to this question, or the one on its way, or else what `read` gives.
    pub async fn get(
        &self,
        question: &str,
        read: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Result<T> {
        let answer = {
            let mut entries = self.entries();
            entries.retain(|_, entry| entry.is_fresh());
            if entries.len() < MOST || entries.contains_key(question) {
                let entry = entries.entry(question.to_owned());
                Either::Left(entry.or_insert_with(|| start(read)).answer.clone())
            } else {
                Either::Right(read)
            }
        };
        answer.await
    }

    /// Forgets all, also the reads on their way, which may be from before a change.
    pub fn clear(&self) {
        self.entries().clear();
    }

    fn entries(&self) -> MutexGuard<'_, HashMap<String, Entry<T>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// In a task of its own, so that a caller who hangs up does not spoil it for the others.
fn start<T: Clone + Send + 'static>(
    read: impl Future<Output = Result<T>> + Send + 'static,
) -> Entry<T> {
    let (finish, fresh_until) = watch::channel(None);
    let task = tokio::spawn(async move {
        let started = Instant::now();
        let answer = read.await;
        let life = match &answer {
            Ok(_) => (started.elapsed() * THRIFT).clamp(SHORTEST, LONGEST),
            Err(_) => SHORTEST,
        };
        finish.send_replace(Some(Instant::now() + life));
        answer
    });
    let answer = task.map(|ended| ended.unwrap_or_else(|error| Err(Problem::internal(error))));
    Entry {
        answer: answer.boxed().shared(),
        fresh_until,
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;
    use std::sync::atomic::{AtomicU32, Ordering};

    use futures_util::future::join_all;
    use tokio::time::{sleep, timeout};

    use super::*;

    const MILLISECOND: Duration = Duration::from_millis(1);

    /// Answers with the number of the read.
    struct Counting(Cache<u32>, Arc<AtomicU32>);

    impl Counting {
        fn new() -> Self {
            Self(Cache::new(), Arc::default())
        }

        async fn ask(&self, question: &str, cost: Duration) -> u32 {
            let reads = self.1.clone();
            let read = async move {
                let number = reads.fetch_add(1, Ordering::Relaxed) + 1;
                sleep(cost).await;
                Ok(number)
            };
            self.0.get(question, read).await.unwrap()
        }
    }

    #[tokio::test(start_paused = true)]
    async fn callers_share_a_read_until_it_is_old_or_cleared() {
        let cache = Counting::new();
        let answers = join_all((0..100).map(|_| cache.ask("a", MILLISECOND))).await;
        assert_eq!(answers, [1; 100]);
        assert_eq!(cache.ask("b", MILLISECOND).await, 2);
        assert_eq!(cache.ask("a", MILLISECOND).await, 1);
        sleep(SHORTEST).await;
        assert_eq!(cache.ask("a", MILLISECOND).await, 3);
        cache.0.clear();
        assert_eq!(cache.ask("a", MILLISECOND).await, 4);
    }

    #[tokio::test(start_paused = true)]
    async fn a_slow_read_is_kept_longer_and_outlives_its_caller() {
        let (cache, cost) = (Counting::new(), Duration::from_secs(2));
        assert!(timeout(cost / 2, cache.ask("a", cost)).await.is_err());
        sleep(cost * THRIFT).await;
        assert_eq!(cache.ask("a", cost).await, 1);
        sleep(cost).await;
        assert_eq!(cache.ask("a", cost).await, 2);
    }

    #[tokio::test(start_paused = true)]
    async fn it_keeps_a_bounded_number_of_answers() {
        let cache = Counting::new();
        for question in 0..2 * MOST {
            cache.ask(&question.to_string(), Duration::ZERO).await;
        }
        assert_eq!(cache.0.entries().len(), MOST);
    }
}
