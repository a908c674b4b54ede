//! Messages whose every column a test chooses.

use sendoff::MessageId;
use sendoff_testkit::{Backend, Checker};

use super::Rig;

const ROWS_PER_INSERT: usize = 1000;

/// A message, before and after its `INSERT`.
pub struct Row {
    pub id: MessageId,
    aggregate: String,
    payload: String,
}

impl Row {
    pub fn new(aggregate: impl ToString) -> Self {
        Self::with_payload(aggregate, "{}")
    }

    pub fn with_payload(aggregate: impl ToString, payload: &str) -> Self {
        Self {
            id: MessageId::generate(),
            aggregate: aggregate.to_string(),
            payload: payload.to_owned(),
        }
    }

    pub fn insert(&self) -> String {
        insert(std::slice::from_ref(self), &[])
    }

    pub fn committed(&self, checker: &Checker) {
        checker.committed(self.id, &self.aggregate, &self.payload);
    }
}

/// `more` has further columns, each with the SQL of its value.
fn insert(rows: &[Row], more: &[(&str, &str)]) -> String {
    let names: String = more.iter().flat_map(|(name, _)| [", ", name]).collect();
    let more: String = more.iter().flat_map(|(_, value)| [", ", value]).collect();
    let values = |row: &Row| {
        let (id, aggregate, payload) = (row.id, &row.aggregate, &row.payload);
        format!("('{id}', 'ORDER', '{aggregate}', 'ORDER_UPDATED', '{payload}'{more})")
    };
    format!(
        "INSERT INTO outbox (message_id, aggregate_type, aggregate_id, event_type, payload{names}) \
         VALUES {}",
        rows.iter().map(values).collect::<Vec<_>>().join(", ")
    )
}

impl Rig {
    pub async fn commit(&self, aggregate: &str) -> MessageId {
        let row = Row::new(aggregate);
        let id = row.id;
        self.commit_all([row]).await;
        id
    }

    pub async fn commit_all(&self, rows: impl IntoIterator<Item = Row>) {
        let rows: Vec<_> = rows.into_iter().collect();
        self.plant(&rows, &[]).await;
        rows.iter().for_each(|row| row.committed(&self.checker));
    }

    /// Inserts rows without telling the checker, so that sending one counts as invented.
    pub async fn plant(&self, rows: &[Row], more: &[(&str, &str)]) {
        for chunk in rows.chunks(ROWS_PER_INSERT) {
            self.db.execute(insert(chunk, more)).await;
        }
    }

    /// Commits one message, and waits until it is `COMPLETED` or already cleaned up.
    pub async fn deliver(&self, aggregate: &str) {
        let id = self.commit(aggregate).await;
        let unfinished = format!("message_id = '{id}' AND status <> 'COMPLETED'");
        self.until_none(&unfinished).await;
    }

    /// The SQL for the time this many seconds from now, by the test's own clock.
    pub fn time(&self, seconds: i64) -> String {
        let time = jiff::Timestamp::now() + jiff::SignedDuration::from_secs(seconds);
        let is_postgres = self.db.backend() == Backend::Postgres;
        let zone = if is_postgres { "+00" } else { "" };
        format!("'{}{zone}'", time.strftime("%Y-%m-%d %H:%M:%S%.3f"))
    }
}
