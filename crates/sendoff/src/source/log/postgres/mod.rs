//! PostgreSQL's logical replication. This file has what an ordinary connection can do about it.
//!
//! An outbox has a slot and two publications. One publishes the inserts into the application's table,
//! and has the slot's name. The other publishes the updates of the control table. They cannot be one,
//! because PostgreSQL would then refuse to update an application's table that has no primary key.

#[cfg(feature = "postgres-log")]
mod reader;

use sha2::{Digest, Sha256};

use super::set_up::finding;
use super::{Reader, position_lost, position_row, refusal};
use crate::db::driver::Row;
use crate::db::{Connection, errors};
use crate::error::{Error, ErrorKind, Result};
use crate::model::log::{LogHead, Position, ServerId};
use crate::{Finding, Severity};

/// A promoted standby goes on with positions that the old primary may have used for other commits.
pub(super) const SERVER_ID: &str = "CAST(EXTRACT(EPOCH FROM pg_postmaster_start_time()) AS text)";
const CONTROL_SUFFIX: &str = "_c";
const GRANT: &str =
    "run ALTER ROLE with REPLICATION for this user, or on RDS grant it rds_replication";
const FIRST_WITH_FAILOVER: i64 = 170_000;

/// The SQL for a position as a number.
fn number(lsn: &str) -> String {
    format!("CAST({lsn} - '0/0' AS bigint)")
}

fn position(row: &dyn Row, column: usize) -> sqlx::Result<Position> {
    Ok(Position::Lsn(row.int(column)?.unsigned_abs()))
}

/// Slots belong to the whole server, and a copy of the database must not touch the original's.
fn own_slot(name: &str) -> String {
    format!("pg_replication_slots WHERE slot_name = {name} AND database = current_database()")
}

fn stored_name(connection: &Connection) -> String {
    format!(
        "(SELECT slot FROM {} WHERE id = 1)",
        connection.name(position_row::TABLE)
    )
}

/// The name for a new slot, which no other outbox on the server has.
async fn new_name(connection: &mut Connection) -> Result<String> {
    let sql = format!(
        "SELECT current_database() || '.' || CAST(CAST(relnamespace AS regnamespace) AS text) || '.' || relname \
         FROM pg_class WHERE oid = {}",
        connection.in_catalog("")
    );
    let digest = Sha256::digest(connection.fetch_texts(sql).await?.concat());
    let hash = String::from_iter(digest.iter().take(6).map(|byte| format!("{byte:02x}")));
    let prefix = connection.table.application_table().prefix().to_owned();
    Ok(format!("sendoff_{prefix:.30}_{hash}"))
}

async fn version(connection: &mut Connection) -> Result<i64> {
    connection
        .fetch_number("CAST(current_setting('server_version_num') AS bigint)")
        .await
}

pub(super) async fn require_settings(connection: &mut Connection) -> Result<()> {
    let sql = "SELECT current_setting('wal_level')".to_owned();
    match connection.fetch_texts(sql).await?.concat().as_str() {
        "logical" => Ok(()),
        level => {
            let why = format!(
                "wal_level is {level}; set wal_level = logical, or on RDS rds.logical_replication = 1, \
                 and restart the server"
            );
            Err(refusal(connection, &why))
        }
    }
}

/// A slot can use only the publications that had committed before it was created.
pub(super) async fn publish(connection: &mut Connection) -> Result<()> {
    if position_row::exists(connection).await? {
        return Ok(());
    }
    let name = new_name(connection).await?;
    let table = (connection.dialect).table_name(&connection.table.application_table(), "");
    let sql = format!(
        "DROP PUBLICATION IF EXISTS {name}, {name}{CONTROL_SUFFIX}; \
         CREATE PUBLICATION {name} FOR TABLE {table} WITH (publish = 'insert', publish_via_partition_root = true); \
         CREATE PUBLICATION {name}{CONTROL_SUFFIX} FOR TABLE {} WITH (publish = 'update')",
        connection.name("_control")
    );
    let remedy = "migrate as the table's owner, with the right CREATE on the database";
    let published = connection.run(sql).await;
    published
        .map(drop)
        .map_err(|error| errors::name_right(error, remedy))
}

/// Waits for the transactions that are writing, so that the slot has all that commit after it.
pub(super) async fn create_slot(connection: &mut Connection) -> Result<(Position, String)> {
    let name = new_name(connection).await?;
    let failover = match version(connection).await? {
        FIRST_WITH_FAILOVER.. => ", failover => true",
        _ => "",
    };
    let left_over = format!(
        "SELECT 1 FROM (SELECT pg_drop_replication_slot(slot_name) FROM {}) s",
        own_slot(&format!("'{name}'"))
    );
    connection
        .run(left_over)
        .await
        .map_err(|error| errors::name_right(error, GRANT))?;
    let sql = format!(
        "SELECT {} FROM pg_create_logical_replication_slot('{name}', 'pgoutput'{failover})",
        number("lsn")
    );
    let created = connection.fetch(sql, |row| position(row, 0)).await;
    let start = created
        .map_err(|error| errors::name_right(error, GRANT))?
        .pop();
    Ok((start.unwrap_or(Position::Lsn(0)), name))
}

/// The publications go first, because dropping the slot cannot be rolled back.
pub(super) async fn remove(connection: &mut Connection) -> Result<()> {
    let stored = connection
        .fetch_texts(format!("SELECT {}", stored_name(connection)))
        .await?
        .concat();
    let name = if stored.is_empty() {
        new_name(connection).await?
    } else {
        stored
    };
    let [inserts, updates] =
        ["", CONTROL_SUFFIX].map(|suffix| connection.dialect.quote(&format!("{name}{suffix}")));
    let dropped = connection
        .run(format!("DROP PUBLICATION IF EXISTS {inserts}, {updates}"))
        .await;
    dropped.map_err(|error| errors::name_right(error, "run this as the user who migrated"))?;
    let slot = own_slot(&connection.dialect.literal(&name));
    let sql = format!("SELECT CAST(pg_drop_replication_slot(slot_name) AS text) FROM {slot}");
    connection
        .run(sql)
        .await
        .map(drop)
        .map_err(|error| errors::name_right(error, GRANT))
}

/// It fails if the table is no longer published, because the log would then simply have no messages.
pub(super) async fn head(connection: &mut Connection) -> Result<LogHead> {
    let (dialect, table) = (connection.dialect, connection.table.application_table());
    let sql = format!(
        "SELECT {}, {SERVER_ID}, {}, (SELECT COUNT(*) FROM pg_publication p JOIN pg_publication_rel r \
           ON r.prpubid = p.oid WHERE pubname = CAST({} AS name) AND pubinsert AND prrelid = {})",
        number("pg_current_wal_insert_lsn()"),
        dialect.now(),
        stored_name(connection),
        dialect.in_catalog(&table, ""),
    );
    let read = |row: &dyn Row| {
        let (position, server, now) = (position(row, 0)?, row.text(1)?.to_owned(), row.int(2)?);
        Ok((row.int(3)? > 0).then_some(LogHead {
            position,
            server,
            now,
        }))
    };
    let found = connection.fetch(sql, read).await?.pop().flatten();
    found.ok_or_else(|| {
        let text = format!(
            "the table {table} is no longer in Sendoff's publication, as happens when it is dropped and \
             created again. What has been inserted since then is not in the log; to go on from the \
             present, run `sendoff log remove` and `sendoff migrate`, and then insert those messages again"
        );
        Error::new(ErrorKind::UnreadableLog, text)
    })
}

/// Returns the slot's name, if the slot still has the log from `start` on. PostgreSQL itself would
/// silently begin at a slot's later position.
async fn usable_slot(connection: &mut Connection, start: &Position) -> Result<String> {
    let sql = format!(
        "SELECT CAST(slot_name AS text), {}, wal_status FROM {}",
        number("confirmed_flush_lsn"),
        own_slot(&format!("CAST({} AS name)", stored_name(connection)))
    );
    let read = |row: &dyn Row| {
        Ok((
            row.text(0)?.to_owned(),
            position(row, 1)?,
            row.text(2)? == "lost",
        ))
    };
    let why = match connection.fetch(sql, read).await?.pop() {
        None => "its replication slot is gone. It was dropped, or a failover has left it behind",
        Some((_, _, true)) => {
            "the server has discarded its slot's log, because of max_slot_wal_keep_size"
        }
        Some((_, at, _)) if !start.includes(&at) => {
            "its replication slot has been moved past it, or created again"
        }
        Some((name, ..)) => return Ok(name),
    };
    Err(position_lost(start, why))
}

pub(super) async fn open(
    connection: &mut Connection,
    start: &Position,
) -> Result<(Box<dyn Reader>, ServerId)> {
    // Only one reader can have the slot, and a router that froze may still be connected. If this
    // user may not end that session, the server does after `wal_sender_timeout`.
    let slot = own_slot(&format!("CAST({} AS name)", stored_name(connection)));
    let sql = format!(
        "SELECT CAST(pg_terminate_backend(active_pid, 1000) AS text) FROM {slot} AND active"
    );
    let _ = connection.run(sql).await;
    let slot = usable_slot(connection, start).await?;
    head(connection).await?;
    connect(connection, &slot, Some(start)).await
}

#[cfg(feature = "postgres-log")]
use self::reader::connect;

#[cfg(not(feature = "postgres-log"))]
async fn connect(
    connection: &mut Connection,
    _: &str,
    _: Option<&Position>,
) -> Result<(Box<dyn Reader>, ServerId)> {
    let why = "this build has no reader for it; enable the library's Cargo feature postgres-log, or the program's log";
    Err(refusal(connection, why))
}

pub(super) async fn diagnose(
    connection: &mut Connection,
    start: &Position,
) -> Result<Vec<Finding>> {
    let slot = match usable_slot(connection, start).await {
        // A running relay may have moved both since the checkpoint was read.
        Err(error) if position_row::checkpoint(connection).await?.0.start == *start => {
            return Err(error);
        }
        other => other.unwrap_or_default(),
    };
    head(connection).await?;
    connect(connection, &slot, None).await?;

    let mut findings = Vec::new();
    let setting = |name| format!("SELECT COALESCE(current_setting('{name}', true), '')");
    if connection
        .fetch_texts(setting("max_slot_wal_keep_size"))
        .await?
        == ["-1"]
    {
        let text =
            "while no relay runs, the slot makes the server keep its log until the disk is full";
        let remedy = "alert on the log's lag. With max_slot_wal_keep_size, the server gives up messages instead";
        findings.push(finding(Severity::Advice, text, remedy));
    }
    // A reader of changes is connected to a database, even while it has no slot. A standby is not.
    let has_standby =
        "COUNT(*) FROM pg_stat_replication JOIN pg_stat_activity USING (pid) WHERE datid IS NULL";
    if connection.fetch_number(has_standby).await? > 0
        && connection
            .fetch_texts(setting("synchronized_standby_slots"))
            .await?
            == [""]
    {
        let text = "the server has a standby, and a failover to it may lose the slot";
        let remedy = "on PostgreSQL 17 or later, set sync_replication_slots on the standby, and name its \
            slot in synchronized_standby_slots here";
        findings.push(finding(Severity::Warning, text, remedy));
    }
    Ok(findings)
}
