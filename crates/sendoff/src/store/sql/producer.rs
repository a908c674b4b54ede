//! Enqueues on the caller's own connection, inside its transaction.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use sendoff_core::{Message, MessageId};

use super::dialect::list;
use super::driver::{Driver, Row, Sql};
use super::{Connector, Dialect, SqlStore, errors, parsed};
use crate::error::{Error, ErrorKind, Result};
use crate::time::{self, Micros};
use crate::{Enqueued, Table};

/// What one statement carries at most: well within every limit on values and on packets.
const ROWS_PER_INSERT: usize = 1000;
const BYTES_PER_INSERT: usize = 2 << 20;
/// A key can be taken at the `INSERT` and cleaned up by the `SELECT`, but not again and again.
const TRIES: usize = 3;

type Ids = HashMap<String, MessageId>;

pub(crate) struct Producer<'a> {
    driver: &'a mut dyn Driver,
    connector: Arc<dyn Connector>,
    dialect: Dialect,
    table: &'a Table,
    /// From the injected clock. Otherwise the database fills the column.
    created_at: Option<Micros>,
    /// Only a single message's statements are worth keeping prepared.
    recurs: bool,
}

impl<'a> Producer<'a> {
    pub fn new(
        driver: &'a mut dyn Driver,
        connector: Arc<dyn Connector>,
        table: &'a Table,
        created_at: Option<Micros>,
    ) -> Self {
        Self {
            driver,
            dialect: connector.dialect(),
            connector,
            table,
            created_at,
            recurs: false,
        }
    }

    pub async fn enqueue(mut self, message: &Message) -> Result<Enqueued> {
        self.recurs = true;
        self.enqueue_one(message).await
    }

    async fn enqueue_one(&mut self, message: &Message) -> Result<Enqueued> {
        let id = message.chosen_id().unwrap_or_else(MessageId::generate);
        let Some(key) = message.idempotency_key() else {
            self.insert(&[(id, message)])
                .await
                .map_err(|error| self.explain(error))?;
            return Ok(Enqueued {
                id,
                duplicate: false,
            });
        };
        // On MySQL an INSERT that meets a duplicate stalls other producers until it commits.
        let mut taken = if self.dialect.is_mysql() {
            self.find(&[key]).await?
        } else {
            Ids::new()
        };
        for _ in 0..TRIES {
            if let Some(&id) = taken.get(key) {
                return Ok(Enqueued {
                    id,
                    duplicate: true,
                });
            }
            match self.insert(&[(id, message)]).await {
                Ok(skipped) if !skipped.is_empty() => taken = self.find(&[key]).await?,
                Ok(_) => {
                    return Ok(Enqueued {
                        id,
                        duplicate: false,
                    });
                }
                Err(error) if self.dialect.is_mysql() && is_duplicate(&error) => {
                    taken = self.find_committed(key).await?;
                    if taken.is_empty() {
                        return Err(self.explain(error));
                    }
                }
                Err(error) => return Err(self.explain(error)),
            }
        }
        let text = format!(
            "the idempotency key {key:?} keeps being taken and freed; run the transaction again"
        );
        Err(Error::new(ErrorKind::Conflict, text))
    }

    pub async fn enqueue_all(&mut self, mut messages: &[Message]) -> Result<Vec<Enqueued>> {
        let mut results = Vec::with_capacity(messages.len());
        while !messages.is_empty() {
            let mut bytes = 0;
            let fits = |message: &&Message| {
                bytes += message.payload().len()
                    + message
                        .headers()
                        .iter()
                        .map(|(k, v)| k.len() + v.len())
                        .sum::<usize>();
                bytes <= BYTES_PER_INSERT
            };
            let count = messages
                .iter()
                .take(ROWS_PER_INSERT)
                .take_while(fits)
                .count()
                .max(1);
            let (chunk, rest) = messages.split_at(count);
            self.enqueue_chunk(chunk, &mut results).await?;
            messages = rest;
        }
        Ok(results)
    }

    async fn enqueue_chunk(
        &mut self,
        messages: &[Message],
        results: &mut Vec<Enqueued>,
    ) -> Result<()> {
        let keys: Vec<_> = messages
            .iter()
            .filter_map(Message::idempotency_key)
            .collect();
        // A read before its first write can cost a SQLite transaction its turn to write.
        let mut taken = if self.dialect == Dialect::Sqlite {
            Ids::new()
        } else {
            self.find(&keys).await?
        };
        let (mut rows, mut outcomes) = (Vec::new(), Vec::new());
        for message in messages {
            let id = message.chosen_id().unwrap_or_else(MessageId::generate);
            let key = message.idempotency_key();
            let first = key.and_then(|key| taken.get(key)).copied();
            outcomes.push(Enqueued {
                id: first.unwrap_or(id),
                duplicate: first.is_some(),
            });
            if first.is_none() {
                taken.extend(key.map(|key| (key.to_owned(), id)));
                rows.push((id, message));
            }
        }

        match self.insert(&rows).await {
            Ok(skipped) => {
                let taken = self.find(&skipped).await?;
                let skipped: HashSet<_> = skipped.into_iter().collect();
                for (message, outcome) in messages.iter().zip(&mut outcomes) {
                    if let Some(key) = message
                        .idempotency_key()
                        .filter(|key| skipped.contains(key))
                    {
                        *outcome = match taken.get(key) {
                            Some(&id) => Enqueued {
                                id,
                                duplicate: true,
                            },
                            None => self.enqueue_one(message).await?,
                        };
                    }
                }
            }
            // MySQL has undone the whole statement.
            Err(error) if self.dialect.is_mysql() && is_duplicate(&error) && !keys.is_empty() => {
                for (message, outcome) in messages.iter().zip(&mut outcomes) {
                    *outcome = self.enqueue_one(message).await?;
                }
            }
            Err(error) => return Err(self.explain(error)),
        }
        results.extend(outcomes);
        Ok(())
    }

    /// Gives the keys of the rows that were left out as duplicates. MySQL fails instead.
    async fn insert<'m>(
        &mut self,
        rows: &[(MessageId, &'m Message)],
    ) -> sqlx::Result<Vec<&'m str>> {
        if rows.is_empty() {
            return Ok(Vec::new());
        }
        let dialect = self.dialect;
        let (json, instant) = (dialect.bound_as("json"), dialect.bound_as("timestamptz"));
        let (column, slot) = match self.created_at {
            Some(_) => (", created_at", format!(", {instant}")),
            None => ("", String::new()),
        };
        let slots = format!(
            "(?, ?, ?, ?, {json}, ?, {json}, {instant}, {}{slot})",
            dialect.bound_as("integer")
        );
        let keys = rows
            .iter()
            .filter_map(|(_, message)| message.idempotency_key());
        let mut skippable: Vec<_> = keys.filter(|_| !dialect.is_mysql()).collect();
        let text = format!(
            "INSERT INTO {} (message_id, aggregate_type, aggregate_id, event_type, payload, idempotency_key, headers, \
             scheduled_at, max_retries{column}) VALUES {}{}",
            dialect.quote(self.table.as_str()),
            list(rows.iter().map(|_| &slots)),
            if skippable.is_empty() {
                ""
            } else {
                " ON CONFLICT (idempotency_key) DO NOTHING RETURNING idempotency_key"
            },
        );

        let mut values = Vec::new();
        for (id, message) in rows {
            let headers = Some(message.headers()).filter(|headers| !headers.is_empty());
            values.push(Some(Cow::from(id.to_string())));
            values.extend(
                [
                    message.aggregate_type(),
                    message.aggregate_id(),
                    message.event_type(),
                    message.payload(),
                ]
                .map(|text| Some(text.into())),
            );
            values.push(message.idempotency_key().map(Cow::from));
            values.push(
                headers
                    .and_then(|headers| serde_json::to_string(headers).ok())
                    .map(Cow::from),
            );
            values.push(
                message
                    .scheduled_at()
                    .map(|at| dialect.time(time::from_system(at)).into()),
            );
            values.push(message.max_retries().map(|count| count.to_string().into()));
            values.extend(self.created_at.map(|at| Some(dialect.time(at).into())));
        }
        let reply = self
            .driver
            .run(Sql {
                text,
                values,
                recurs: self.recurs,
            })
            .await?;
        let saved = reply
            .rows
            .iter()
            .map(|row| row.text(0))
            .collect::<sqlx::Result<HashSet<_>>>()?;
        skippable.retain(|key| !saved.contains(key));
        Ok(skippable)
    }

    /// The ids of the messages that have these keys.
    async fn find(&mut self, keys: &[&str]) -> Result<Ids> {
        if keys.is_empty() {
            return Ok(Ids::new());
        }
        let reply = self.driver.run(self.select(keys)).await;
        let found = reply.and_then(|reply| reply.rows.iter().map(|row| entry(&**row)).collect());
        found.map_err(|error| self.explain(error))
    }

    /// Looks past the transaction's snapshot, on another connection. A locking read would too,
    /// but the relay would wait for its lock, and MariaDB can roll the transaction back for it.
    async fn find_committed(&mut self, key: &str) -> Result<Ids> {
        let mut store = SqlStore::for_commands(self.connector.clone(), self.table.clone());
        let found = store.connection.fetch(self.select(&[key]), entry).await?;
        store.connection.close().await;
        Ok(found.into_iter().collect())
    }

    fn select<'k>(&self, keys: &[&'k str]) -> Sql<'k> {
        let text = format!(
            "SELECT idempotency_key, message_id FROM {} WHERE idempotency_key IN ({})",
            self.dialect.quote(self.table.as_str()),
            list(keys.iter().map(|_| '?')),
        );
        Sql {
            recurs: self.recurs,
            ..Sql::new(text, keys.iter().copied().map(Some))
        }
    }

    fn explain(&self, error: sqlx::Error) -> Error {
        let subject = format!("cannot enqueue into {}", self.table);
        if is_duplicate(&error) {
            let text = format!(
                "{subject}: the message id is taken; choose another, or use an idempotency key"
            );
            return Error::new(ErrorKind::DuplicateId, text).caused_by(error);
        }
        errors::explain(&subject, error)
    }
}

fn entry(row: &dyn Row) -> sqlx::Result<(String, MessageId)> {
    Ok((row.text(0)?.to_owned(), parsed(row.text(1)?.parse())?))
}

pub(super) fn is_duplicate(error: &sqlx::Error) -> bool {
    error
        .as_database_error()
        .is_some_and(|error| error.is_unique_violation())
}
