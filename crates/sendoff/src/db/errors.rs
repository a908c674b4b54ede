//! Turns a driver's error into an [`Error`] that says what to do. Each database's `driver.rs` maps
//! its error codes to the meanings here.

#![cfg_attr(
    not(all(feature = "mysql", feature = "postgres", feature = "sqlite")),
    allow(dead_code, reason = "some meanings belong to one database")
)]

use super::driver::credentials::NoCredentials;
use super::driver::{Connector, Meaning};
use crate::error::{Error, ErrorKind};

pub(crate) const BAD_LOGIN: Meaning = (
    ErrorKind::AccessDenied,
    "check the user name and the password",
);
const NO_CREDENTIALS: Meaning = (ErrorKind::AccessDenied, "check where they come from");
pub(crate) const MISSING_RIGHT: Meaning = (
    ErrorKind::AccessDenied,
    "check the database's name, and grant the rights that `sendoff migrate --print-grants` lists",
);
pub(crate) const LOCKED_OUT: Meaning = (
    ErrorKind::AccessDenied,
    "unlock the account, renew its password or allow its host",
);
pub(crate) const TOO_MANY_CONNECTIONS: Meaning = (
    ErrorKind::Unreachable,
    "raise the server's or the user's limit of connections, or close idle connections",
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
pub(crate) const READ_ONLY: Meaning = (ErrorKind::Database, "connect to a writable database");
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
pub(crate) const OUTSIDE_CLUSTER: Meaning = (
    ErrorKind::Unreachable,
    "check that this node is in its cluster, and that most of the cluster's nodes are running",
);
const OLD_CERTIFICATE: Meaning = (
    ErrorKind::Unreachable,
    "give the server a certificate of version 3 (Citus generates one of version 1 for itself), or \
     turn TLS off with ssl-mode=disabled (on PostgreSQL, sslmode=disable)",
);
const BAD_TLS: Meaning = (
    ErrorKind::Unreachable,
    "check the TLS options in the URL: use the host name that the server's certificate has, and \
     name its CA with ssl-ca=FILE; or skip the check, with no ssl-ca and ssl-mode=preferred \
     (on PostgreSQL, sslmode=prefer)",
);

/// Replaces the usual remedy for a missing right, where a relay's rights would not help.
pub(crate) fn name_right(error: Error, remedy: &str) -> Error {
    match error.to_string().strip_suffix(MISSING_RIGHT.1) {
        Some(cause) => Error::new(error.kind(), format!("{cause}{remedy}")).caused_by(error),
        None => error,
    }
}

/// Whether a table is missing, or the database that it was in. MySQL reports a dropped schema as the latter.
pub(crate) fn is_missing(error: &Error) -> bool {
    error.kind() == ErrorKind::NotMigrated || error.to_string().ends_with(NO_DATABASE.1)
}

/// Whether the error of an open connection suggests that a new one may reach another server. An
/// error about a statement or a table does not.
pub(super) fn may_be_failover(connector: &dyn Connector, error: &Error) -> bool {
    let cause = std::error::Error::source(error).and_then(|cause| cause.downcast_ref());
    match cause {
        // Citus reports a lost worker like this, again and again, to that worker's tenants alone.
        Some(sqlx::Error::Database(refusal)) if refusal.code().as_deref() == Some("08006") => false,
        Some(refusal @ sqlx::Error::Database(_)) => [UNREACHABLE, READ_ONLY, OUTSIDE_CLUSTER]
            .map(Some)
            .contains(&connector.meaning_of(refusal)),
        Some(_) => true,
        None => error.kind() == ErrorKind::Unreachable,
    }
}

/// Builds the message "subject: cause; remedy". `code_meaning` is the meaning of the server's
/// error code, if there is a code and Sendoff knows it.
pub(super) fn convert(subject: &str, error: sqlx::Error, code_meaning: Option<Meaning>) -> Error {
    let (cause, meaning) = match &error {
        sqlx::Error::Database(error) => (error.message().to_owned(), code_meaning),
        // rustls cannot read such a certificate even where it is not asked to verify it.
        sqlx::Error::Io(_) | sqlx::Error::Tls(_)
            if error.to_string().contains("UnsupportedCertVersion") =>
        {
            (
                "the server's certificate is of X.509 version 1".to_owned(),
                Some(OLD_CERTIFICATE),
            )
        }
        // This is how rustls reports a certificate that it refuses.
        sqlx::Error::Io(error) if error.kind() == std::io::ErrorKind::InvalidData => {
            (error.to_string(), Some(BAD_TLS))
        }
        sqlx::Error::Io(error) => (error.to_string(), Some(UNREACHABLE)),
        sqlx::Error::Tls(_) => (error.to_string(), Some(BAD_TLS)),
        sqlx::Error::Configuration(cause) if cause.is::<NoCredentials>() => {
            (cause.to_string(), Some(NO_CREDENTIALS))
        }
        _ => (error.to_string(), None),
    };
    match meaning {
        Some((kind, remedy)) => Error::new(kind, format!("{subject}: {cause}; {remedy}")),
        None => Error::new(ErrorKind::Database, format!("{subject}: {cause}")),
    }
    .caused_by(error)
}
