//! SQLite's driver.

use sqlx::error::DatabaseError;
use sqlx::sqlite::{Sqlite, SqliteConnectOptions, SqliteConnection, SqliteError, SqliteRow};

use super::driver::{Meaning, database, never_listen};
use super::errors;

database!(
    Sqlite,
    SqliteConnection,
    SqliteRow,
    Dialect::Sqlite,
    address,
    |_| None,
    std::convert::identity,
    never_listen
);

fn address(options: &SqliteConnectOptions) -> String {
    options.get_filename().display().to_string()
}

pub(crate) fn meaning(error: &dyn DatabaseError) -> Option<Meaning> {
    let extended: u32 = error
        .try_downcast_ref::<SqliteError>()?
        .code()?
        .parse()
        .ok()?;
    Some(match extended & 0xff {
        // SQLite has no code for a missing table.
        1 if error.message().starts_with("no such table") => errors::NO_TABLE,
        5 | 6 => errors::CONFLICT,
        8 => errors::READ_ONLY,
        14 => errors::NO_FILE,
        _ => return None,
    })
}
