//! Reads a whole outbox, which is only practical for the small tables of a test.

use sendoff_core::limits;

use crate::Record;
use crate::db::driver::Driver;
use crate::error::Result;
use crate::model::HEADER_TEXT_BYTES;
use crate::source::message_row::message_row;
use crate::store::sql::SqlStore;

/// Returns every committed row, oldest first.
pub(super) async fn committed_records(mut store: SqlStore) -> Result<Vec<Record>> {
    let sql = select_all(&store);
    let rows = store.connection.fetch(sql, message_row).await?;
    store.connection.close().await;
    Ok(rows.into_iter().map(|row| row.record).collect())
}

/// Returns every row that the application's transaction sees, oldest first.
pub(super) async fn records_within(store: SqlStore, tx: &mut dyn Driver) -> Result<Vec<Record>> {
    let reply = tx.run(select_all(&store).into()).await;
    let records = reply.and_then(|reply| {
        let rows = reply.rows.iter();
        rows.map(|row| Ok(message_row(&**row)?.record)).collect()
    });
    let (connector, table) = (store.connection.connector(), &store.connection.table);
    records.map_err(|error| connector.explain(&format!("cannot read {table}"), error))
}

fn select_all(store: &SqlStore) -> String {
    let columns = store.message_columns(limits::PAYLOAD_BYTES + HEADER_TEXT_BYTES);
    format!(
        "SELECT {columns} FROM {} ORDER BY id",
        store.connection.name("")
    )
}
