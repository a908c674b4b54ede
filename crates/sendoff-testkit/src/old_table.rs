use jiff::{SignedDuration, Timestamp};
use sendoff_core::MessageId;

use crate::{Backend, TestDatabase};

/// An outbox that an application wrote by hand. Where it has local times, they are Seoul's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OldTable {
    /// Has all four statuses, and no message id.
    BoundedContext,
    /// Has a UUID, `SENT` and `scheduled_at`, and no word for half done.
    Message,
    /// Has a number for its aggregate, `PUBLISHED` and a `version`.
    Scheduler,
    /// Has no status. `published_at` is null until the row is sent.
    Timestamp,
    /// Has a UUID for its key, and nothing that tells what was sent.
    Debezium,
}

/// What the old worker has made of a row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OldState {
    /// Nothing.
    Unsent,
    /// It has claimed the row, or tried it once.
    HalfDone,
    /// It has given up.
    Failed,
    /// It has delivered it.
    Sent,
}

/// A row for an [`OldTable`].
#[derive(Clone, Debug)]
pub struct OldRow {
    /// Stored where the table has a column for it.
    pub id: MessageId,
    /// A number, for [`OldTable::Scheduler`].
    pub aggregate: String,
    /// JSON, which some of the tables write in their own way.
    pub payload: String,
    /// A table that cannot tell a failure has the row as sent.
    pub state: OldState,
}

impl OldTable {
    /// Its columns with MySQL's types, and its indexes.
    fn definition(self) -> (&'static str, &'static [&'static str]) {
        match self {
            Self::BoundedContext => (
                "id SERIAL_KEY, aggregate_type VARCHAR(50) NOT NULL, aggregate_id VARCHAR(255) NOT NULL, \
                 event_type VARCHAR(50) NOT NULL, payload JSON NOT NULL, status VARCHAR(20) NOT NULL, \
                 retry_count INT NOT NULL, max_retries INT NOT NULL, created_at DATETIME(6) NOT NULL, \
                 processed_at DATETIME(6), error_message TEXT",
                &["status, created_at", "aggregate_type, aggregate_id"],
            ),
            Self::Message => (
                "id SERIAL_KEY, outbox_id VARCHAR(36) NOT NULL UNIQUE, event_type VARCHAR(50) NOT NULL, \
                 aggregate_id VARCHAR(36) NOT NULL, payload JSON NOT NULL, status VARCHAR(20) NOT NULL, \
                 retry_count INT NOT NULL, scheduled_at DATETIME(6) NOT NULL, sent_at DATETIME(6), \
                 created_at DATETIME(6) NOT NULL, updated_at DATETIME(6) NOT NULL",
                &["status, scheduled_at", "aggregate_id", "event_type"],
            ),
            Self::Scheduler => (
                "id SERIAL_KEY, event_type VARCHAR(50) NOT NULL, scheduler_id BIGINT NOT NULL, payload TEXT NOT NULL, \
                 status VARCHAR(20) NOT NULL, retry_count INT NOT NULL, max_retries INT NOT NULL, \
                 created_at DATETIME(6) NOT NULL, processed_at DATETIME(6), error_message VARCHAR(30), \
                 version BIGINT NOT NULL",
                &["status, retry_count", "status, created_at", "scheduler_id"],
            ),
            Self::Timestamp => (
                "id SERIAL_KEY, topic VARCHAR(100) NOT NULL, partition_key VARCHAR(100) NOT NULL, body TEXT NOT NULL, \
                 created_at DATETIME(6) NOT NULL, published_at DATETIME(6)",
                &["published_at"],
            ),
            Self::Debezium => (
                "id CHAR(36) PRIMARY KEY, aggregatetype VARCHAR(255) NOT NULL, aggregateid VARCHAR(255) NOT NULL, \
                 type VARCHAR(255) NOT NULL, payload JSON",
                &[],
            ),
        }
    }

    /// Creates it under a name.
    pub async fn create(self, db: &TestDatabase, name: &str) {
        let (columns, indexes) = self.definition();
        let types: &[_] = match db.backend() {
            Backend::MySql | Backend::MariaDb => {
                &[("SERIAL_KEY", "BIGINT AUTO_INCREMENT PRIMARY KEY")]
            }
            Backend::Postgres => &[
                ("SERIAL_KEY", "BIGSERIAL PRIMARY KEY"),
                ("DATETIME(6)", "TIMESTAMP"),
                ("JSON", "JSONB"),
                (" CHAR(36)", " UUID"),
            ],
            Backend::Sqlite => &[("SERIAL_KEY", "INTEGER PRIMARY KEY"), ("JSON", "TEXT")],
        };
        let columns =
            (types.iter()).fold(columns.to_owned(), |sql, (from, to)| sql.replace(from, to));
        db.execute(format!("CREATE TABLE {name} ({columns})")).await;
        for (number, columns) in indexes.iter().enumerate() {
            db.execute(format!(
                "CREATE INDEX {name}_{number} ON {name} ({columns})"
            ))
            .await;
        }
    }

    /// The `INSERT` that the application would run now.
    pub fn insert(self, backend: Backend, name: &str, rows: &[OldRow]) -> String {
        let now = Self::time(Timestamp::now());
        let values = |row: &OldRow| {
            let (id, aggregate, payload) = (row.id, &row.aggregate, backend.literal(&row.payload));
            let (status, retries, sent_at) = match (row.state, self) {
                (OldState::Unsent, _) => ("PENDING", 0, "NULL"),
                (OldState::HalfDone, Self::BoundedContext) => ("PROCESSING", 1, "NULL"),
                (OldState::HalfDone, _) => ("PENDING", 1, "NULL"),
                (OldState::Failed, Self::Timestamp) => ("", 0, &*now),
                (OldState::Failed, _) => ("FAILED", 3, "NULL"),
                (OldState::Sent, Self::Message) => ("SENT", 0, &*now),
                (OldState::Sent, Self::Scheduler) => ("PUBLISHED", 0, &*now),
                (OldState::Sent, _) => ("COMPLETED", 0, &*now),
            };
            let error = if retries > 0 { "'old trouble'" } else { "NULL" };
            let rest = format!("{payload}, '{status}', {retries}");
            match self {
                Self::BoundedContext => format!(
                    "('ORDER', '{aggregate}', 'ORDER_PAID', {rest}, 3, {now}, {sent_at}, {error})"
                ),
                Self::Message => format!(
                    "('{id}', 'FILE_UPLOADED', '{aggregate}', {rest}, {now}, {sent_at}, {now}, {now})"
                ),
                Self::Scheduler => format!(
                    "('RULE_CHANGED', {aggregate}, {rest}, 3, {now}, {sent_at}, {error}, 7)"
                ),
                Self::Timestamp => {
                    format!("('order.paid', '{aggregate}', {payload}, {now}, {sent_at})")
                }
                Self::Debezium => {
                    format!("('{id}', 'Order', '{aggregate}', 'OrderPaid', {payload})")
                }
            }
        };
        let columns = self
            .definition()
            .0
            .split(", ")
            .filter(|column| !column.contains("SERIAL_KEY"));
        let columns: Vec<_> = columns
            .filter_map(|column| column.split(' ').next())
            .collect();
        let values: Vec<_> = rows.iter().map(values).collect();
        format!(
            "INSERT INTO {name} ({}) VALUES {}",
            columns.join(", "),
            values.join(", ")
        )
    }

    /// An instant as these tables have it, in quotes.
    pub fn time(instant: Timestamp) -> String {
        let local = instant + SignedDuration::from_hours(9);
        format!("'{}'", local.strftime("%Y-%m-%d %H:%M:%S%.3f"))
    }
}
