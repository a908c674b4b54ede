//! Counts recently finished messages by their event type.

use std::collections::BTreeMap;

use super::counts::Counter;
use crate::Status;
use crate::db::driver::Row;
use crate::error::Result;
use crate::operations::{Activity, EventTypeActivity};
use crate::store::sql::SqlStore;
use crate::time::{self, Micros};

/// How many of the newest messages are read for each status. If more have finished, the counts are
/// scaled up to their total.
const SAMPLE_SIZE: u64 = 2_000;

/// Reads the activity in the `window` that ends at `now`.
pub(crate) async fn read(store: &mut SqlStore, now: Micros, window: Micros) -> Result<Activity> {
    let (view, since) = (store.source().view().await?, now - window);
    let (mut mean_completion, mut sampled) = (None, false);
    let mut by_name = BTreeMap::<String, EventTypeActivity>::new();
    for status in [Status::Completed, Status::Failed] {
        let (finished, created) = (view.micros("processed_at"), view.micros("created_at"));
        let sql = format!(
            "SELECT event_type, COUNT(*), {} FROM (SELECT event_type, created_at, processed_at FROM {} \
             WHERE status = '{status}' AND processed_at > {} ORDER BY processed_at DESC LIMIT {SAMPLE_SIZE}) newest \
             GROUP BY event_type",
            (view.dialect()).integer(&format!("AVG({finished} - {created})")),
            view.recently_finished(status, since, SAMPLE_SIZE),
            view.instant(since),
        );
        let read = |row: &dyn Row| {
            let name = row.text(0).unwrap_or_default().to_owned();
            Ok((name, f64::from(row.count(1)?), row.int(2)? as f64))
        };
        let rows = store.connection().fetch(sql, read).await?;
        let rows_read: f64 = rows.iter().map(|(_, count, _)| count).sum();
        let mut scale = 1.0;
        if rows_read >= SAMPLE_SIZE as f64 {
            let mut counter = Counter::new(store).await?;
            scale = counter.finished_since(status, since).await? as f64 / rows_read;
            sampled |= scale > 1.0;
        }
        if status == Status::Completed && !rows.is_empty() {
            let total: f64 = rows.iter().map(|(_, count, mean)| count * mean).sum();
            mean_completion = Some(time::duration((total / rows_read) as Micros));
        }
        for (name, count, _) in rows {
            let count = (count * scale).round() as u64;
            let row = by_name.entry(name).or_default();
            match status {
                Status::Completed => row.completed = count,
                _ => row.failed = count,
            }
        }
    }
    let with_rate = |(event_type, row): (_, EventTypeActivity)| EventTypeActivity {
        event_type,
        failure_rate: row.failed as f64 / (row.failed + row.completed).max(1) as f64,
        ..row
    };
    Ok(Activity {
        window: time::duration(window),
        mean_completion,
        event_types: by_name.into_iter().map(with_rate).collect(),
        sampled,
    })
}
