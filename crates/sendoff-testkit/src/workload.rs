use std::time::Duration;

use fastrand::Rng;
use futures_util::future::join_all;
use sendoff_core::MessageId;

use crate::{Checker, TestDatabase};

/// Valid JSON that changes when it is parsed and written again, or quoted carelessly.
pub const ODD_PAYLOADS: &[&str] = &[
    r#"{"big":123456789012345678901234567890}"#,
    r#"{"price":1.10,"tiny":1E-2,"zero":-0}"#,
    r#"{"z":1,"a":2,"z":3}"#,
    r#"{"nul":"\u0000","escaped":"\u00e9\/\ud83d\ude00"}"#,
    " {\t\"odd\" :\r\n[ 1 ,2 ]  }\n",
    r#"{"파일":"보고서 최종.hwp","emoji":"😀👩‍👩‍👧"}"#,
    r#"{"sql":"it's \\ \"quoted\"; -- ? $1 %s","xml":"<a>&amp;</a>"}"#,
    r#""a string""#,
];

/// Writers that fill an existing `outbox` table with plain SQL, as an application in any language
/// would. The aggregate type is `ORDER`, and the event type is `ORDER_UPDATED`.
///
/// Transactions have one to five rows, and a tenth of them roll back. A fifth of the payloads are
/// [`ODD_PAYLOADS`]. Each aggregate has one writer, so that its commit order is known.
#[derive(Clone, Debug)]
#[must_use]
pub struct Workload {
    messages: usize,
    aggregates: usize,
    writers: usize,
    seed: u64,
    table: String,
    session: Option<String>,
    longest_hold: Duration,
}

/// How many messages a [`Workload`] wrote.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Written {
    /// Exactly as many as were asked for.
    pub committed: usize,
    /// The rest.
    pub rolled_back: usize,
}

struct Row {
    id: MessageId,
    aggregate: String,
    payload: String,
}

impl Workload {
    /// Commits exactly `messages`. The rolled-back ones come on top.
    pub fn new(messages: usize, aggregates: usize, writers: usize) -> Self {
        assert!(
            (1..=aggregates).contains(&writers),
            "{writers} writers cannot share out {aggregates} aggregates"
        );
        Self {
            messages,
            aggregates,
            writers,
            seed: 0,
            table: "outbox".to_owned(),
            session: None,
            longest_hold: Duration::ZERO,
        }
    }

    /// Chooses other transactions, aggregates and payloads. Message ids are always new.
    pub fn seed(mut self, seed: u64) -> Self {
        self.seed = seed;
        self
    }

    /// Writes to another table.
    pub fn table(mut self, table: &str) -> Self {
        table.clone_into(&mut self.table);
        self
    }

    /// Runs this SQL first on each writer's connection.
    pub fn session(mut self, sql: &str) -> Self {
        self.session = Some(sql.to_owned());
        self
    }

    /// Keeps each transaction open after its insert, for a random time up to this.
    pub fn holding(mut self, longest: Duration) -> Self {
        self.longest_hold = longest;
        self
    }

    /// Writes it all, and tells the checker. Panics if a writer meets any error.
    pub async fn run(&self, database: &TestDatabase, checker: &Checker) -> Written {
        let mut rng = Rng::with_seed(self.seed);
        let writers = (0..self.writers).map(|n| self.write(n, rng.fork(), database, checker));
        let shares = join_all(writers).await;
        Written {
            committed: shares.iter().map(|share| share.committed).sum(),
            rolled_back: shares.iter().map(|share| share.rolled_back).sum(),
        }
    }

    async fn write(
        &self,
        writer: usize,
        mut rng: Rng,
        database: &TestDatabase,
        checker: &Checker,
    ) -> Written {
        let aggregates: Vec<_> = (writer..self.aggregates).step_by(self.writers).collect();
        let share = (writer..self.messages).step_by(self.writers).len();
        let mut connection = database.connect().await;
        if let Some(sql) = &self.session {
            connection.execute(sql).await;
        }
        let mut written = Written::default();
        while written.committed < share {
            let size = rng.usize(1..=5).min(share - written.committed);
            let rows = rows(size, &aggregates, &mut rng);
            connection.execute(self.begin(&rows, database)).await;
            if !self.longest_hold.is_zero() {
                tokio::time::sleep(self.longest_hold.mul_f64(rng.f64())).await;
            }
            if rng.usize(..10) == 0 {
                connection.execute("ROLLBACK").await;
                rows.iter().for_each(|row| checker.rolled_back(row.id));
                written.rolled_back += size;
            } else {
                connection.execute("COMMIT").await;
                for row in rows {
                    checker.committed(row.id, &row.aggregate, row.payload);
                }
                written.committed += size;
            }
        }
        written
    }

    /// The SQL of a transaction, without its end.
    fn begin(&self, rows: &[Row], database: &TestDatabase) -> String {
        let values = |row: &Row| {
            let (id, aggregate, payload) = (row.id, &row.aggregate, database.literal(&row.payload));
            format!("('{id}', 'ORDER', '{aggregate}', 'ORDER_UPDATED', {payload})")
        };
        format!(
            "BEGIN; INSERT INTO {} (message_id, aggregate_type, aggregate_id, event_type, payload) \
             VALUES {}",
            self.table,
            rows.iter().map(values).collect::<Vec<_>>().join(", ")
        )
    }
}

fn rows(size: usize, aggregates: &[usize], rng: &mut Rng) -> Vec<Row> {
    let mut aggregate = 0;
    let row = |n| {
        // Neighbours often share an aggregate, to test the order within a transaction.
        if n == 0 || rng.bool() {
            aggregate = aggregates[rng.usize(..aggregates.len())];
        }
        let payload = match rng.usize(..5) {
            0 => ODD_PAYLOADS[rng.usize(..ODD_PAYLOADS.len())].to_owned(),
            _ => format!(r#"{{"orderId": {aggregate}, "total": {}}}"#, rng.u32(..)),
        };
        Row {
            id: MessageId::generate(),
            aggregate: aggregate.to_string(),
            payload,
        }
    };
    (0..size).map(row).collect()
}
