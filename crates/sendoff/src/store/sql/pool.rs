//! The few connections that operations keep between calls.

use std::ops::{Deref, DerefMut};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tokio::sync::{Semaphore, SemaphorePermit};

use super::SqlStore;
use crate::Table;
use crate::db::Connector;
use crate::error::{Error, ErrorKind, Result};
use crate::store::Session;

pub(crate) struct Connections {
    open: Box<dyn Fn() -> SqlStore + Send + Sync>,
    idle: Mutex<Vec<SqlStore>>,
    turns: Semaphore,
}

impl Connections {
    pub fn to(
        connector: &Arc<dyn Connector>,
        table: &Table,
        most: usize,
        open: fn(Arc<dyn Connector>, Table) -> SqlStore,
    ) -> Self {
        let (connector, table) = (connector.clone(), table.clone());
        Self {
            open: Box::new(move || open(connector.clone(), table.clone())),
            idle: Mutex::default(),
            turns: Semaphore::new(most),
        }
    }

    fn idle(&self) -> MutexGuard<'_, Vec<SqlStore>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// One that answers, to tables that suit this version.
    pub async fn take(&self) -> Result<Loan<'_>> {
        let turn = self.turns.acquire().await;
        let turn = turn.map_err(|closed| Error::new(ErrorKind::Unreachable, closed.to_string()))?;
        let mut kept = self.idle().pop();
        // The server may have ended it meanwhile.
        if let Some(store) = &mut kept
            && store.check_schema().await.is_err()
        {
            kept = None;
        }
        let store = match kept {
            Some(store) => store,
            None => {
                let mut store = (self.open)();
                store.check_schema().await?;
                store.require_fit().await?;
                store
            }
        };
        Ok(Loan {
            store,
            from: self,
            _turn: turn,
        })
    }

    pub async fn close(&self) {
        let idle = std::mem::take(&mut *self.idle());
        for mut store in idle {
            store.close().await;
        }
    }
}

/// A connection in use. If it is dropped, by an error or a cancellation, it is closed, which ends
/// any transaction.
pub(crate) struct Loan<'a> {
    store: SqlStore,
    from: &'a Connections,
    _turn: SemaphorePermit<'a>,
}

impl Loan<'_> {
    /// Gives it back, and passes the call's result on.
    pub fn end<T>(self, value: T) -> Result<T> {
        self.from.idle().push(self.store);
        Ok(value)
    }
}

impl Deref for Loan<'_> {
    type Target = SqlStore;

    fn deref(&self) -> &SqlStore {
        &self.store
    }
}

impl DerefMut for Loan<'_> {
    fn deref_mut(&mut self) -> &mut SqlStore {
        &mut self.store
    }
}
