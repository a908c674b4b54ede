//! The random number that tells one database's made-up message ids from another's.
//!
//! It is kept in `<table>_migrations`, as the `applied_at` of version 0. Every relay's user can
//! read that table already, whereas a new table would need a new grant.

use crate::Table;
use crate::db::Dialect;
use crate::db::driver::Row;
use crate::error::Result;
use crate::store::sql::SqlStore;

/// A relay of an earlier format would give the same rows other ids, so the seed locks it out.
const FIRST_READER: i64 = 2;

impl Dialect {
    /// Draws the seed, and must run before the first migration. A table that has been migrated
    /// before gets none, because its receivers know the ids that it has without one.
    ///
    /// The database draws it, since one printed migration may be applied to many databases. It has
    /// at most 56 bits.
    pub(crate) fn draw_id_seed(self, table: &Table) -> String {
        let random = match self {
            Self::MySql | Self::MariaDb => "CAST(CONV(HEX(RANDOM_BYTES(7)), 16, 10) AS SIGNED)",
            Self::Postgres => {
                "CAST(CAST('x' || left(md5(CAST(gen_random_uuid() AS text)), 14) AS bit(56)) AS bigint)"
            }
            Self::Sqlite => "random() & 0xffffffffffffff",
        };
        let migrations = self.quote(&format!("{table}_migrations"));
        format!(
            "-- Version 0 holds a random number, from which this database's message ids are made.\n\
             INSERT INTO {migrations} (version, oldest_reader, applied_at)\n\
             SELECT 0, {FIRST_READER}, {random}\n\
             FROM (SELECT COUNT(*) AS applied FROM {migrations}) earlier WHERE applied = 0"
        )
    }
}

impl SqlStore {
    /// Gives 0 for a table that has no seed, and `None` before the migration.
    pub(super) async fn id_seed(&mut self) -> Result<Option<i64>> {
        // Reading a table that is not there would close the connection.
        if self.columns_of("_migrations").await?.is_empty() {
            return Ok(None);
        }
        let sql = format!(
            "SELECT version, applied_at FROM {} ORDER BY version LIMIT 1",
            self.name("_migrations")
        );
        let read = |row: &dyn Row| match row.int(0)? {
            0 => row.int(1),
            _ => Ok(0),
        };
        Ok(self.connection.fetch(sql, read).await?.pop())
    }
}
