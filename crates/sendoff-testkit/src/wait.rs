use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{sleep, timeout};

/// Long enough for a busy machine. Only a failing test waits this long.
const DEADLINE: Duration = Duration::from_secs(60);

/// Awaits an event, and panics if it takes a minute.
pub async fn in_time<T>(what: &str, event: impl Future<Output = T>) -> T {
    let outcome = timeout(DEADLINE, event).await;
    outcome.unwrap_or_else(|_| panic!("waited {DEADLINE:?} in vain for: {what}"))
}

/// Polls a condition that has no event to wait on, and panics if it stays false for a minute.
pub async fn eventually(what: &str, mut condition: impl AsyncFnMut() -> bool) {
    in_time(what, async {
        let mut pause = Duration::from_millis(5);
        while !condition().await {
            sleep(pause).await;
            pause = (pause * 2).min(Duration::from_millis(100));
        }
    })
    .await;
}

/// Waits until a count reaches `wanted`. The deadline starts again whenever the count rises.
pub(crate) async fn until_count<T>(
    log: &watch::Sender<T>,
    what: &str,
    wanted: usize,
    count: impl Fn(&T) -> usize,
) {
    let mut changes = log.subscribe();
    loop {
        let seen = count(&changes.borrow());
        if seen >= wanted {
            return;
        }
        let what = format!("{wanted} {what}, of which {seen} came");
        drop(in_time(&what, changes.wait_for(|log| count(log) > seen)).await);
    }
}
