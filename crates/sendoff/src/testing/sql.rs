//! Reads a whole outbox, which is only practical for the small tables of a test.

use crate::Record;
use crate::db::Connection;
use crate::db::driver::Driver;
use crate::error::Result;
use crate::source::AnySource;
use crate::source::message_row::message_row;

/// Returns every committed row, oldest first.
pub(super) async fn committed_records(mut connection: Connection) -> Result<Vec<Record>> {
    let sql = select_all(&connection);
    let rows = connection.fetch(sql, message_row).await?;
    connection.close().await;
    Ok(rows.into_iter().map(|row| row.record).collect())
}

/// Returns every row that the application's transaction sees, oldest first. `connection` only
/// identifies the table and the database, and is never opened.
pub(super) async fn records_within(
    connection: Connection,
    tx: &mut dyn Driver,
) -> Result<Vec<Record>> {
    let reply = tx.run(select_all(&connection).into()).await;
    let records = reply.and_then(|reply| {
        let rows = reply.rows.iter();
        rows.map(|row| Ok(message_row(&**row)?.record)).collect()
    });
    let subject = format!("cannot read {}", connection.table);
    records.map_err(|error| connection.connector().explain(&subject, error))
}

fn select_all(connection: &Connection) -> String {
    let columns = AnySource::native_view(connection.dialect, &connection.table).message_columns();
    format!("SELECT {columns} FROM {} ORDER BY id", connection.name(""))
}
