//! The schedules' tables, on a connection of ours or in the caller's transaction.

mod reads;
mod writes;

use std::sync::Arc;

use sendoff_core::Message;

pub(crate) use self::reads::Choice;
use crate::Table;
use crate::db::connection::Connection;
use crate::db::driver::{Driver, Row, Sql, run_in_unicode};
use crate::db::{Access, Connector, Dialect, Producer, errors};
use crate::error::{Error, ErrorKind, Result};
use crate::store::sql::SqlStore;
use crate::time::Micros;

const SCHEDULES: &str = "_schedules";
const HISTORY: &str = "_schedule_history";

pub(crate) struct ScheduleRows<'a> {
    link: Link<'a>,
    dialect: Dialect,
    table: Table,
}

enum Link<'a> {
    Ours(&'a mut Connection),
    Callers(&'a mut dyn Driver, &'a Arc<dyn Connector>),
}

impl SqlStore {
    pub fn schedules(&mut self) -> ScheduleRows<'_> {
        ScheduleRows {
            dialect: self.dialect(),
            table: self.connection.table.clone(),
            link: Link::Ours(&mut self.connection),
        }
    }
}

impl<'a> ScheduleRows<'a> {
    pub fn on(
        driver: &'a mut dyn Driver,
        connector: &'a Arc<dyn Connector>,
        table: &'a Table,
    ) -> Self {
        Self {
            dialect: connector.dialect(),
            link: Link::Callers(driver, connector),
            table: table.clone(),
        }
    }

    pub async fn enqueue(
        &mut self,
        messages: &[Message],
        created_at: Option<Micros>,
    ) -> Result<()> {
        match &mut self.link {
            Link::Ours(connection) => connection.enqueue(&self.table, messages, created_at).await,
            Link::Callers(driver, connector) => {
                let connector = Arc::clone(connector);
                let mut producer = Producer::new(&mut **driver, connector, &self.table, created_at);
                producer.enqueue_all(messages).await.map(drop)
            }
        }
    }

    async fn fetch<T>(
        &mut self,
        sql: impl Into<Sql<'_>>,
        map: impl Fn(&dyn Row) -> sqlx::Result<T>,
    ) -> Result<Vec<T>> {
        if self.table.source().is_some() {
            let text = format!(
                "{} is an adopted table, so it has no schedules; keep them in an outbox of Sendoff's own",
                self.table
            );
            return Err(Error::new(ErrorKind::NotFound, text));
        }
        let sql = sql.into();
        match &mut self.link {
            Link::Ours(connection) => connection.look_up(sql, map).await,
            Link::Callers(driver, connector) => {
                let reply = run_in_unicode(&mut **driver, &***connector, sql).await;
                let rows =
                    reply.and_then(|reply| reply.rows.iter().map(|row| map(&**row)).collect());
                let subject = || format!("cannot change the schedules of {}", self.table);
                rows.map_err(|error| errors::explain(&subject(), error))
            }
        }
    }

    async fn run(&mut self, sql: impl Into<Sql<'_>>) -> Result<()> {
        self.fetch(sql, |_| Ok(())).await.map(drop)
    }

    fn name(&self, suffix: &str) -> String {
        self.dialect.quote(&format!("{}{suffix}", self.table))
    }

    /// The schedules' table, with the way to reach its rows.
    fn via(&self, access: Access) -> String {
        let hint = self
            .dialect
            .access(&format!("{}{SCHEDULES}", self.table), access);
        format!("{} {hint}", self.name(SCHEDULES))
    }
}
