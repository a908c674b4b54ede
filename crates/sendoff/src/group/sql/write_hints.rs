//! Leaves the outboxes that nobody has written to out of a poll, where the server can tell.
//!
//! No guarantee depends on this, because every table is still read every few seconds.

use std::sync::OnceLock;
use std::time::Duration;

use super::registry;
use super::work::WorkCheck;
use crate::db::mysql::write_times::find_unwritten;
use crate::db::{Connection, Dialect};
use crate::error::{Error, ErrorKind, Result};

/// An outbox is left out if it was read within this time, and not written. The polls that look for
/// changes come a little more often than that.
const SPAN: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(super) struct WriteHints {
    are_reliable: OnceLock<bool>,
}

impl WriteHints {
    /// Tries the hints once, on a registry that has just been written to. Many servers present
    /// themselves as MySQL, and not all of them keep these times.
    pub async fn try_out(&self, mut connection: Connection) {
        let table = connection.table.clone();
        if self.are_reliable.get().is_some() {
            return;
        }
        let trial = async {
            connection.connect().await?;
            let unwritten = match connection.dialect {
                Dialect::MySql => {
                    find_unwritten(&mut connection, &[&table], registry::TABLE, SPAN).await?
                }
                Dialect::MariaDb | Dialect::Postgres | Dialect::Sqlite => return Ok(false),
            };
            Ok::<_, Error>(unwritten == [false])
        };
        match trial.await {
            Err(error) if error.kind() == ErrorKind::Unreachable => {}
            outcome => drop(self.are_reliable.set(outcome.unwrap_or(false))),
        }
    }

    /// Returns the indexes of the outboxes that a poll cannot leave out.
    pub async fn must_read(
        &self,
        mut connection: Connection,
        checks: &[&WorkCheck],
    ) -> Result<Vec<usize>> {
        let are_reliable = self.are_reliable.get() == Some(&true);
        // In any other source, a message can become due without a write to this table.
        let may_be_quiet = |&index: &usize| {
            let check = checks[index];
            are_reliable && check.was_made_within(SPAN) && check.table.source().is_none()
        };
        let (asked, mut read): (Vec<_>, Vec<_>) = (0..checks.len()).partition(may_be_quiet);
        if !asked.is_empty() {
            let tables = Vec::from_iter(asked.iter().map(|&index| &checks[index].table));
            let unwritten = find_unwritten(&mut connection, &tables, "", SPAN).await?;
            let answers = asked.into_iter().zip(unwritten);
            read.extend(answers.filter_map(|(index, is_quiet)| (!is_quiet).then_some(index)));
            // The same outboxes then give the same statement, which is prepared already.
            read.sort_unstable();
        }
        Ok(read)
    }
}

#[cfg(test)]
mod tests {
    use sendoff_testkit::{Backend, TestDatabase};

    use super::*;
    use crate::db::driver::Sealed;
    use crate::group::Depth;
    use crate::group::sql::work;
    use crate::{Table, source};

    #[tokio::test]
    #[ignore = "needs MySQL; run scripts/test"]
    async fn an_outbox_is_left_out_from_a_read_until_a_write_on_mysql() {
        let database = TestDatabase::create(Backend::MySql).await;
        let connector = sqlx::MySql::connector(sqlx::Pool::connect_lazy(database.url()).unwrap());
        let connection = || Connection::for_commands(connector.clone(), Table::default());
        source::migrate(connection()).await.unwrap();
        let check = WorkCheck::new(connection(), &[], Default::default());
        let checks = [&check.await.unwrap()];
        let is_quiet = async |hints: &WriteHints| {
            hints
                .must_read(connection(), &checks)
                .await
                .unwrap()
                .is_empty()
        };

        // With no heartbeat, the server looks like one that keeps no times.
        let (doubted, trusted) = (WriteHints::default(), WriteHints::default());
        doubted.try_out(connection()).await;
        let heartbeat =
            "INSERT INTO outbox_group_relays (id, expires_at, outbox_sets) VALUES (1, 0, '')";
        database.execute(heartbeat).await;
        trusted.try_out(connection()).await;
        assert!(!is_quiet(&trusted).await);

        let read = work::find(connection(), &checks, Depth::NewMessages, false);
        read.await.unwrap();
        assert!(is_quiet(&trusted).await && !is_quiet(&doubted).await);

        let message = "INSERT INTO outbox (aggregate_type, aggregate_id, event_type, payload) VALUES ('A', 'a', 'E', '1')";
        database.execute(message).await;
        assert!(!is_quiet(&trusted).await);
    }
}
