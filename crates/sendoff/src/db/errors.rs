//! Turns the driver's errors into ours, each with what to do about it.

#![cfg_attr(
    not(all(feature = "mysql", feature = "postgres", feature = "sqlite")),
    allow(dead_code, reason = "some meanings belong to one database")
)]

use super::driver::Meaning;
use crate::error::{Error, ErrorKind};

pub(crate) const BAD_LOGIN: Meaning = (
    ErrorKind::AccessDenied,
    "check the user name and the password",
);
pub(crate) const MISSING_RIGHT: Meaning = (
    ErrorKind::AccessDenied,
    "check the database's name, and grant the rights that `sendoff migrate --print-grants` lists",
);
pub(crate) const SHUT_OUT: Meaning = (
    ErrorKind::AccessDenied,
    "unlock the account, renew its password or allow its host",
);
pub(crate) const FULL: Meaning = (
    ErrorKind::Unreachable,
    "raise the server's or the user's limit of connections, or close some",
);
pub(crate) const NO_DATABASE: Meaning = (
    ErrorKind::Unreachable,
    "create the database, or correct its name in the URL",
);
pub(crate) const NO_FILE: Meaning = (
    ErrorKind::Unreachable,
    "check that its folder exists; `sendoff migrate` creates the file",
);
pub(crate) const NO_TABLE: Meaning = (
    ErrorKind::NotMigrated,
    "run `sendoff migrate`, or call `Outbox::migrate`",
);
pub(crate) const CONFLICT: Meaning = (ErrorKind::Conflict, "run the transaction again");
pub(crate) const READ_ONLY: Meaning = (
    ErrorKind::Database,
    "connect to a database that can be written",
);
pub(crate) const PACKET_TOO_LARGE: Meaning =
    (ErrorKind::Database, "raise the server's max_allowed_packet");
pub(crate) const POOLER: Meaning = (
    ErrorKind::Database,
    "behind PgBouncer, set its max_prepared_statements or use session pooling",
);
pub(crate) const UNREACHABLE: Meaning = (
    ErrorKind::Unreachable,
    "check that it is running, and its address",
);
const BAD_TLS: Meaning = (
    ErrorKind::Unreachable,
    "check the TLS options in the URL: use the host name that the server's certificate has, and \
     name its CA with ssl-ca=FILE; or go without the check, with no ssl-ca and ssl-mode=preferred \
     (on PostgreSQL, sslmode=prefer)",
);

fn meaning(error: &sqlx::Error) -> Option<Meaning> {
    let meanings: &[fn(&dyn sqlx::error::DatabaseError) -> Option<Meaning>] = &[
        #[cfg(feature = "mysql")]
        crate::db::mysql::meaning,
        #[cfg(feature = "postgres")]
        crate::db::postgres::meaning,
        #[cfg(feature = "sqlite")]
        crate::db::sqlite::meaning,
    ];
    match error {
        sqlx::Error::Database(error) => meanings.iter().find_map(|meaning| meaning(error.as_ref())),
        // That is how rustls reports a certificate that it refuses.
        sqlx::Error::Io(error) if error.kind() == std::io::ErrorKind::InvalidData => Some(BAD_TLS),
        sqlx::Error::Io(_) => Some(UNREACHABLE),
        sqlx::Error::Tls(_) => Some(BAD_TLS),
        _ => None,
    }
}

/// `subject` says what failed, as in "cannot connect to the database shop".
pub(crate) fn explain(subject: &str, error: sqlx::Error) -> Error {
    let cause = match &error {
        sqlx::Error::Database(error) => error.message().to_owned(),
        sqlx::Error::Io(error) => error.to_string(),
        other => other.to_string(),
    };
    match meaning(&error) {
        Some((kind, remedy)) => Error::new(kind, format!("{subject}: {cause}; {remedy}")),
        None => Error::new(ErrorKind::Database, format!("{subject}: {cause}")),
    }
    .caused_by(error)
}
