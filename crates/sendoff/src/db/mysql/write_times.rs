//! Asks MySQL which tables nobody has written to lately.
//!
//! A statement that reads a table walks through every expression of its checks and defaults, which is
//! most of what a poll of an idle outbox costs. InnoDB notes the time of each table's last commit in
//! memory, and the catalog reads that without opening the table, in a sixth of the time.

use std::collections::BTreeSet;
use std::time::Duration;

use crate::Table;
use crate::db::Connection;
use crate::db::dialect::list;
use crate::db::driver::Row;
use crate::error::Result;

/// Says for each table whether it exists, and has had no commit for `span`. A server forgets the times
/// when it restarts, so this is only a hint.
pub(crate) async fn find_unwritten(
    connection: &mut Connection,
    tables: &[&Table],
    suffix: &str,
    span: Duration,
) -> Result<Vec<bool>> {
    let dialect = connection.dialect;
    let schema = |it: &&Table| {
        it.schema()
            .map_or("DATABASE()".into(), |it| dialect.literal(it))
    };
    let name = |it: &&Table| dialect.literal(&it.stored_name(suffix));
    // By default the catalog keeps these times for a day. No other statement minds the setting.
    let sql = format!(
        "SET SESSION information_schema_stats_expiry = 0; \
         SELECT /*+ SET_VAR(lock_wait_timeout = 1) */ table_schema, table_name, table_schema = DATABASE() \
         FROM information_schema.tables WHERE table_schema IN ({}) AND table_name IN ({}) \
         AND COALESCE(update_time < NOW() - INTERVAL {} SECOND, TRUE)",
        list(BTreeSet::from_iter(tables.iter().map(schema))),
        list(BTreeSet::from_iter(tables.iter().map(name))),
        span.as_secs(),
    );
    let read = |row: &dyn Row| {
        Ok((
            row.text(0)?.to_owned(),
            row.text(1)?.to_owned(),
            row.int(2)?,
        ))
    };
    let unwritten = connection.fetch(sql, read).await?;
    let is_unwritten = |table: &&Table| {
        let wanted = table.stored_name(suffix);
        unwritten.iter().any(|(schema, name, is_default)| {
            *name == wanted && table.schema().map_or(*is_default == 1, |it| it == schema)
        })
    };
    Ok(tables.iter().map(is_unwritten).collect())
}

#[cfg(test)]
mod tests {
    use sendoff_testkit::{Backend, TestDatabase, eventually};
    use tokio::time::sleep;

    use super::*;
    use crate::db::driver::Sealed;

    #[tokio::test]
    #[ignore = "needs MySQL; run scripts/test"]
    async fn a_table_counts_as_written_from_its_commit_on_mysql() {
        let database = TestDatabase::create(Backend::MySql).await;
        let connector = sqlx::MySql::connector(sqlx::Pool::connect_lazy(database.url()).unwrap());
        let mut connection = Connection::for_reading(connector, Table::default());
        let schema = connection
            .fetch_texts("SELECT DATABASE()".into())
            .await
            .unwrap()
            .concat();
        let tables =
            [&format!("{schema}.busy"), "idle", "missing"].map(|name| name.parse().unwrap());
        database
            .execute("CREATE TABLE busy (n INT); CREATE TABLE idle (n INT)")
            .await;
        let (tables, span) = (tables.each_ref(), Duration::from_secs(2));

        // On a slow machine the span can end before the second look.
        eventually("a long transaction to count at its commit", async || {
            let mut writer = database.connect().await;
            writer.execute("BEGIN; INSERT INTO busy VALUES (1)").await;
            sleep(2 * span).await;
            let before = find_unwritten(&mut connection, &tables, "", span).await;
            assert_eq!(before.unwrap(), [true, true, false]);
            writer.execute("COMMIT").await;
            let after = find_unwritten(&mut connection, &tables, "", span).await;
            after.unwrap() == [false, true, false]
        })
        .await;
    }
}
