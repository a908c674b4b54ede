//! The [`GroupStore`] for every SQL database.

mod databases;
mod pauses;
mod registry;
mod work;
mod write_hints;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

pub(crate) use self::databases::{Database, Databases};
use self::pauses::Pauses;
use self::write_hints::WriteHints;
use super::{Depth, GroupOutbox, GroupStore, Member, Schema, SetSpec, Work};
use crate::Table;
use crate::db::Connection;
use crate::error::{ErrorKind, Result};
use crate::model::RelayId;
use crate::outbox_relay::OutboxRelay;
use crate::relay::{RelayConfig, Target, Until};
use crate::store;

/// A poll of fewer outboxes is not worth the further statements that make a large one cheaper.
const LARGE_POLL: usize = 16;

pub(crate) struct SqlGroupStore {
    pub database: Arc<Database>,
    lease: Duration,
    can_prepare: AtomicBool,
    write_hints: WriteHints,
    pauses: Arc<Pauses>,
}

/// An outbox's database among all of its group's.
#[derive(Clone)]
pub(crate) struct Place {
    pub stores: Arc<[Arc<SqlGroupStore>]>,
    pub index: usize,
}

impl SqlGroupStore {
    /// One store for each database, with the timeouts of a relay that has this lease.
    pub fn open_all(databases: &Databases, lease: Duration) -> Vec<Arc<Self>> {
        let pauses = Arc::new(Pauses::default());
        let open = |database: &Arc<Database>| {
            Arc::new(Self {
                database: database.clone(),
                lease,
                can_prepare: AtomicBool::new(true),
                write_hints: WriteHints::default(),
                pauses: pauses.clone(),
            })
        };
        let stores = Vec::from_iter(databases.iter().map(open));
        pauses.ask(&stores);
        stores
    }

    /// Registers the destinations that are new to an outbox, paused or not as in the other outboxes.
    pub async fn register_new(&self, config: &RelayConfig) -> Result<()> {
        let connection = self.connection(&config.table);
        self.pauses.register_new(connection, config.specs()).await
    }

    fn connection(&self, table: &Table) -> Connection {
        let (idle, deadline) = store::timeouts(self.lease);
        let connector = self.database.connector.clone();
        Connection::new(connector, table.clone(), idle, deadline)
    }

    async fn poll(
        &self,
        checks: &[&work::WorkCheck],
        depth: Depth,
        lane: usize,
    ) -> Result<Vec<Work>> {
        let connection = || self.connection(&Table::default()).in_lane(lane);
        if depth == Depth::Everything
            || checks.len() < LARGE_POLL
            || !self.can_prepare.load(Relaxed)
        {
            return work::find(connection(), checks, depth, false).await;
        }
        match work::find(connection(), checks, depth, true).await {
            // PgBouncer can be set up without prepared statements, and a relay needs none otherwise.
            Err(error) if error.kind() == ErrorKind::Database => {
                let found = work::find(connection(), checks, depth, false).await;
                found.inspect(|_| self.can_prepare.store(false, Relaxed))
            }
            found => found,
        }
    }

    /// Adds what belongs to the outbox's own [`Outbox`](crate::Outbox) to a configuration.
    pub fn relay(&self, outbox: &GroupOutbox, mut config: RelayConfig) -> OutboxRelay {
        let parts = self.database.parts(outbox);
        (config.clock, config.wake_signal) = (parts.clock.clone(), parts.wake_signal.clone());
        OutboxRelay {
            schedules: parts.schedules(),
            connector: parts.connector,
            config,
        }
    }
}

impl GroupStore for SqlGroupStore {
    type WorkCheck = work::WorkCheck;

    fn address(&self) -> String {
        self.database.connector.address()
    }

    fn sets(&self) -> &[Arc<SetSpec>] {
        &self.database.sets
    }

    async fn schemas(&self, set: &SetSpec) -> Result<Vec<Schema>> {
        let mut connection = self.connection(&set.table);
        let side_table = set.table.stored_name(registry::TABLE);
        let Some(sql) = connection.dialect.select_schemas(&side_table) else {
            return Ok(Vec::new());
        };
        let rows = connection.fetch(sql, |row| Ok((row.text(0)?.to_owned(), row.int(1)?)));
        let mut schemas = BTreeMap::new();
        for (name, has_table) in rows.await? {
            *schemas.entry(name).or_default() |= has_table == 1;
        }
        let schema = |(name, is_migrated)| Schema { name, is_migrated };
        Ok(schemas.into_iter().map(schema).collect())
    }

    async fn members(&self, registry: &GroupOutbox) -> Result<Vec<Member>> {
        let (members, _) = registry::read(&mut self.connection(&registry.table)).await?;
        Ok(members)
    }

    async fn heartbeat(&self, registry: &GroupOutbox, member: &Member) -> Result<Vec<Member>> {
        let connection = || self.connection(&registry.table).urgent();
        let members = registry::heartbeat(&mut connection(), member).await?;
        self.write_hints.try_out(connection()).await;
        Ok(members)
    }

    async fn leave(&self, registry: &GroupOutbox, member: RelayId) -> Result<()> {
        registry::remove(&mut self.connection(&registry.table).urgent(), &[member]).await
    }

    fn own_targets(&self, outbox: &GroupOutbox) -> Vec<Target> {
        let rule_sync = self.database.parts(outbox).schedules().rule_sync();
        Vec::from_iter(rule_sync.map(|rule_sync| {
            let (name, settings) = rule_sync.as_destination();
            Target {
                name,
                settings,
                sender: Arc::new(rule_sync),
                is_handler: false,
            }
        }))
    }

    async fn prepare(&self, outbox: &GroupOutbox, config: &RelayConfig) -> Result<()> {
        self.relay(outbox, config.clone()).check().await?;
        self.register_new(config).await
    }

    async fn work_check(
        &self,
        outbox: &GroupOutbox,
        destinations: &[String],
    ) -> Result<work::WorkCheck> {
        let clock = self.database.parts(outbox).clock;
        work::WorkCheck::new(self.connection(&outbox.table), destinations, clock).await
    }

    async fn find_work(
        &self,
        checks: &[&work::WorkCheck],
        depth: Depth,
        lane: usize,
    ) -> Result<Vec<Work>> {
        if depth != Depth::NewMessages || checks.len() < LARGE_POLL {
            return self.poll(checks, depth, lane).await;
        }
        let connection = self.connection(&Table::default()).in_lane(lane);
        let indexes = self.write_hints.must_read(connection, checks).await?;
        let mut found = Vec::from_iter(checks.iter().map(|_| Work::default()));
        if !indexes.is_empty() {
            let read = Vec::from_iter(indexes.iter().map(|&index| checks[index]));
            for (index, work) in indexes
                .into_iter()
                .zip(self.poll(&read, depth, lane).await?)
            {
                found[index] = work;
            }
        }
        Ok(found)
    }

    async fn run(
        &self,
        outbox: &GroupOutbox,
        config: RelayConfig,
        shutdown: impl Future<Output = ()> + Send,
    ) -> Result<()> {
        // An idle outbox's task should not have the size of a running relay.
        Box::pin(self.relay(outbox, config).run(Until::Shutdown, shutdown)).await
    }
}
