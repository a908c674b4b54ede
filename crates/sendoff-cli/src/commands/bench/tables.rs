//! The benchmark's own tables.

use sendoff::{Database, Dialect, Message, MessageId, Outbox, Table};
use sqlx::Pool;

use super::baseline::Plain;
use super::{failed, go_on};
use crate::error::{Error, Result};
use crate::shutdown::Shutdown;

pub const PAYLOAD_BYTES: usize = 425;
const PER_TRANSACTION: u64 = 5000;

/// Random, so that nothing else starts with it.
pub fn new_name() -> Result<Table> {
    Ok(format!(
        "sendoff_bench_{:016x}",
        MessageId::generate().as_u128() as u64
    )
    .parse()?)
}

/// Message `n` belongs to the aggregate `n % aggregates`, and its payload starts with `n`.
pub async fn fill<DB: Database>(
    pool: &Pool<DB>,
    outbox: &Outbox<DB>,
    messages: u64,
    aggregates: u64,
    shutdown: &Shutdown,
) -> Result<()> {
    let message = |n: u64| {
        let start = format!(r#"{{"n":{n},"text":""#);
        let filler = "The quick brown fox jumps over the lazy dog. "
            .chars()
            .cycle();
        let payload = start
            .chars()
            .chain(filler)
            .take(PAYLOAD_BYTES - 2)
            .chain("\"}".chars());
        Message::new(
            "ORDER",
            (n % aggregates).to_string(),
            "ORDER_UPDATED",
            payload.collect::<String>(),
        )
    };
    for first in (0..messages).step_by(PER_TRANSACTION as usize) {
        go_on(shutdown)?;
        let mut tx = pool.begin().await.map_err(failed)?;
        outbox
            .enqueue_all(
                &mut tx,
                (first..messages.min(first + PER_TRANSACTION)).map(message),
            )
            .await?;
        tx.commit().await.map_err(failed)?;
    }
    Ok(())
}

/// The `n` of a payload from [`fill`].
pub fn number(payload: &str) -> Option<u64> {
    payload
        .strip_prefix(r#"{"n":"#)?
        .split(',')
        .next()?
        .parse()
        .ok()
}

pub async fn remove(pool: &impl Plain, dialect: Dialect, table: &Table) -> Result<()> {
    let names = match dialect {
        Dialect::Sqlite => "SELECT name FROM sqlite_master WHERE type = 'table' AND name",
        Dialect::Postgres => "SELECT tablename::text FROM pg_tables WHERE tablename",
        _ => {
            "SELECT table_name FROM information_schema.tables WHERE table_schema = DATABASE() AND table_name"
        }
    };
    let removal = async {
        for name in pool.texts(format!("{names} LIKE '{table}%'")).await? {
            pool.run(format!("DROP TABLE {name}")).await?;
        }
        Ok(())
    };
    removal.await.map_err(|error: sqlx::Error| {
        Error::Failed(format!("cannot remove the benchmark's tables: {error}; drop those whose names start with {table}"))
    })
}
