//! A small pool of stores, which operations and schedules keep open between calls.

use std::ops::{Deref, DerefMut};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tokio::sync::{Semaphore, SemaphorePermit};

use super::SqlStore;
use crate::Table;
use crate::db::Connector;
use crate::error::{Error, ErrorKind, Result};
use crate::store::Session;

pub(crate) struct StorePool {
    open: Box<dyn Fn() -> SqlStore + Send + Sync>,
    idle: Mutex<Vec<SqlStore>>,
    /// Limits how many stores are in use at once.
    permits: Semaphore,
}

impl StorePool {
    pub fn new(
        connector: &Arc<dyn Connector>,
        table: &Table,
        size: usize,
        open: fn(Arc<dyn Connector>, Table) -> SqlStore,
    ) -> Self {
        let (connector, table) = (connector.clone(), table.clone());
        Self {
            open: Box::new(move || open(connector.clone(), table.clone())),
            idle: Mutex::default(),
            permits: Semaphore::new(size),
        }
    }

    fn idle(&self) -> MutexGuard<'_, Vec<SqlStore>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Waits for a free store, and checks its connection and the schema.
    pub async fn acquire(&self) -> Result<PooledStore<'_>> {
        let permit = self.permits.acquire().await;
        let permit =
            permit.map_err(|closed| Error::new(ErrorKind::Unreachable, closed.to_string()))?;
        let mut reused = self.idle().pop();
        // The server may have closed the connection while it was idle.
        if let Some(store) = &mut reused
            && store.check_schema().await.is_err()
        {
            reused = None;
        }
        let store = match reused {
            Some(store) => store,
            None => {
                let mut store = (self.open)();
                store.check_schema().await?;
                store.source().verify().await?;
                store
            }
        };
        Ok(PooledStore {
            store,
            pool: self,
            _permit: permit,
        })
    }

    pub async fn close(&self) {
        let idle = std::mem::take(&mut *self.idle());
        for mut store in idle {
            store.close().await;
        }
    }
}

/// A store that is in use. Dropping it, as an error or a cancellation does, closes its connection
/// and so rolls back any transaction.
pub(crate) struct PooledStore<'a> {
    store: SqlStore,
    pool: &'a StorePool,
    _permit: SemaphorePermit<'a>,
}

impl PooledStore<'_> {
    /// Returns the store to the pool, and returns `Ok(value)` for the caller's last line.
    pub fn release<T>(self, value: T) -> Result<T> {
        self.pool.idle().push(self.store);
        Ok(value)
    }
}

impl Deref for PooledStore<'_> {
    type Target = SqlStore;

    fn deref(&self) -> &SqlStore {
        &self.store
    }
}

impl DerefMut for PooledStore<'_> {
    fn deref_mut(&mut self) -> &mut SqlStore {
        &mut self.store
    }
}
