use std::collections::BTreeMap;
use std::fmt;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use sendoff_core::{Destination, Event, Failure, MessageId};
use serde::de::DeserializeOwned;

use super::dry_run::{self, DryRun};
use super::handlers::{Context, Handlers};
use super::sender::Sender;
use super::ticking::Ticker;
use super::{Monitor, Setup, Target, Until, WakeSignal, settling, waking};
use crate::clock::InjectedClock;
use crate::db::Connector;
use crate::error::{Error, ErrorKind, Result};
use crate::schedules::Missed;
use crate::store::sql::SqlStore;
use crate::{DestinationSettings, Dialect, Record, RelaySettings, Table, time};

/// Delivers an outbox's messages to handlers and other destinations.
///
/// Run as many relays as you like, in any processes. They share the work, and take over from one
/// that stops. [`Outbox::relay`](crate::Outbox::relay) makes one.
///
/// ```
/// use sendoff::{Context, DestinationSettings, Failure};
///
/// # #[derive(serde::Serialize, serde::Deserialize)]
/// # struct OrderCreated { order_id: u64 }
/// # impl sendoff::Event for OrderCreated {
/// #     const AGGREGATE_TYPE: &str = "ORDER";
/// #     const EVENT_TYPE: &str = "ORDER_CREATED";
/// #     fn aggregate_id(&self) -> String { self.order_id.to_string() }
/// # }
/// async fn reserve_stock(event: OrderCreated, _: Context) -> Result<(), Failure> {
///     println!("reserving stock for order {}", event.order_id);
///     Ok(())
/// }
///
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let pool = sqlx::SqlitePool::connect("sqlite::memory:").await?;
/// # let outbox = sendoff::Outbox::new(pool.clone());
/// # outbox.migrate().await?;
/// # let shutdown = tokio::task::yield_now();
/// outbox.relay()
///     .handle("stock", reserve_stock)
///     .configure("stock", DestinationSettings::default().concurrency(4))
///     .run(shutdown)
///     .await?;
/// # Ok(()) }
/// ```
#[must_use = "a relay does nothing until it is run"]
pub struct Relay<S = ()> {
    state: Arc<S>,
    parts: Parts,
}

/// All of a relay that does not depend on the type of its state.
struct Parts {
    connector: Arc<dyn Connector>,
    table: Table,
    clock: InjectedClock,
    settings: RelaySettings,
    destinations: Vec<(String, Arc<dyn Sender>)>,
    handlers: BTreeMap<String, Handlers>,
    configured: BTreeMap<String, DestinationSettings>,
    problems: Vec<String>,
    monitor: Monitor,
    wake_signal: WakeSignal,
    missed: Missed,
}

impl Relay {
    pub(crate) fn new(
        connector: Arc<dyn Connector>,
        table: Table,
        clock: InjectedClock,
        wake_signal: WakeSignal,
    ) -> Self {
        let parts = Parts {
            connector,
            table,
            clock,
            settings: RelaySettings::default(),
            destinations: Vec::new(),
            handlers: BTreeMap::new(),
            configured: BTreeMap::new(),
            problems: Vec::new(),
            monitor: Monitor::default(),
            wake_signal,
            missed: Missed::default(),
        };
        Self {
            state: Arc::new(()),
            parts,
        }
    }

    pub(crate) fn with_missed(mut self, missed: Missed) -> Self {
        self.parts.missed = missed;
        self
    }
}

impl<S: Send + Sync + 'static> Relay<S> {
    /// Gives the handlers that are added after this call a shared state.
    pub fn with_state<T: Send + Sync + 'static>(self, state: T) -> Relay<T> {
        Relay {
            state: Arc::new(state),
            parts: self.parts,
        }
    }

    /// Replaces the default settings.
    pub fn with_settings(mut self, settings: RelaySettings) -> Self {
        self.parts.settings = settings;
        self
    }

    /// Adds a handler for the event type `E`.
    ///
    /// The name is a destination. Handlers of one name share one order per aggregate, and each
    /// name has its own retries. Keep names stable, because waiting messages refer to them.
    ///
    /// A handler can be called again for a message that it has handled, so make it idempotent.
    /// An error, a panic or a timeout is retried. [`Failure`] has the other outcomes.
    pub fn handle<E, F, Fut>(mut self, name: &str, handler: F) -> Self
    where
        E: Event + DeserializeOwned,
        F: Fn(E, Context<S>) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<(), Failure>> + Send + 'static,
    {
        let handlers = self.parts.handlers.entry(name.to_owned()).or_default();
        if !handlers.add(self.state.clone(), handler) {
            self.parts.problems.push(format!(
                "{name:?} has two handlers for {}; give one of them another name",
                E::EVENT_TYPE
            ));
        }
        self
    }

    /// Adds a destination, which gets every message unless [configured](Self::configure) with
    /// a filter. Keep the name stable, because waiting messages refer to it.
    pub fn destination(mut self, name: &str, destination: impl Destination) -> Self {
        self.parts
            .destinations
            .push((name.to_owned(), Arc::new(destination)));
        self
    }

    /// Replaces the default settings of the destination or the handlers of this name.
    pub fn configure(mut self, name: &str, settings: DestinationSettings) -> Self {
        self.parts.configured.insert(name.to_owned(), settings);
        self
    }

    /// A handle that tells whether this relay is alive and ready, once it runs.
    pub fn monitor(&self) -> Monitor {
        self.parts.monitor.clone()
    }

    /// Registers the destinations without running, so that other relays keep their messages for
    /// them from now on. Running registers them too.
    ///
    /// # Errors
    /// As for the start of [`run`](Self::run).
    pub async fn register(self) -> Result<()> {
        let mut store =
            SqlStore::for_commands(self.parts.connector.clone(), self.parts.table.clone());
        super::register(&mut store, &self.parts.finish()?).await
    }

    /// Tells where the unfinished messages would go, and neither sends nor changes anything. It
    /// counts them all, and names the oldest `most`. An adopted table need not be migrated yet.
    ///
    /// # Errors
    /// As for the start of [`run`](Self::run).
    pub async fn dry_run(self, most: usize) -> Result<DryRun> {
        let store = SqlStore::for_commands(self.parts.connector.clone(), self.parts.table.clone());
        dry_run::run(store, &self.parts.finish()?, most).await
    }

    /// Delivers messages until `shutdown` completes. It then finishes and records the sends in
    /// flight, and hands its work to the other relays.
    ///
    /// # Errors
    /// At the start, `Settings` with every problem of the set-up or if reads go to a replica, and
    /// [database errors](crate::ErrorKind#database-errors). Later the relay outlives those. It ends
    /// only with `SchemaTooNew`, or with `Unreachable` if it cannot record its last outcomes while
    /// stopping.
    pub async fn run(self, shutdown: impl Future<Output = ()>) -> Result<()> {
        self.parts.run(Until::Shutdown, shutdown).await
    }

    /// Like [`run`](Self::run), but also ends once nothing is left but failed, held, paused and
    /// scheduled messages. It waits for retries, and for destinations that are down or unserved.
    ///
    /// # Errors
    /// As for [`run`](Self::run).
    pub async fn run_until_empty(self, shutdown: impl Future<Output = ()>) -> Result<()> {
        self.parts.run(Until::Empty, shutdown).await
    }

    /// Runs until nothing is due, while `span` passes on the clock, and gives every row.
    pub(crate) async fn settle(self, span: Option<Duration>) -> Result<Vec<Record>> {
        let mut parts = self.parts;
        if span.is_some() && parts.clock.manual().is_none() {
            let text = "there is no clock to move; give `Outbox::with_clock` a `ManualClock`";
            return Err(Error::new(ErrorKind::Settings, text));
        }
        let end = (span.zip(parts.clock.now())).map(|(span, now)| now + time::span(span));
        let store = SqlStore::for_commands(parts.connector.clone(), parts.table.clone());
        parts.settings = settling::adjust(parts.settings);
        let never = std::future::pending();
        parts.run(Until::Settled(end), never).await?;
        store.all_records().await
    }
}

impl<S> fmt::Debug for Relay<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Relay")
            .field("table", &self.parts.table)
            .field("settings", &self.parts.settings)
            .finish_non_exhaustive()
    }
}

impl Parts {
    async fn run(self, until: Until, shutdown: impl Future<Output = ()>) -> Result<()> {
        let (connector, table, lease) = (
            self.connector.clone(),
            self.table.clone(),
            self.settings.lease,
        );
        let missed = self.missed;
        let (setup, mut shutdown) = (self.finish()?, pin!(shutdown));
        let open = || SqlStore::for_relay(connector.clone(), table.clone(), lease);
        let mut ticker = Ticker::new(open(), &setup, missed, until);
        let start = async {
            SqlStore::for_commands(connector.clone(), table.clone())
                .check()
                .await?;
            if setup.targets.iter().any(|target| target.settings.ordered) {
                open().require_rising_rows().await?;
            }
            ticker.start().await?;
            Ok::<_, Error>(())
        };
        tokio::select! {
            biased;
            () = &mut shutdown => return Ok(()),
            started = start => started?,
        }
        let (wake_signal, listens) = (setup.wake_signal.clone(), setup.settings.notify);
        // It is tens of kilobytes, which a debug build would copy into each caller's stack frame.
        let relay = Box::pin(super::run(open, setup, until, shutdown));
        let relay = ticker.beside(relay);
        tokio::select! {
            biased;
            never = waking::listen(&*connector, &table, &wake_signal), if listens => match never {},
            result = relay => result,
        }
    }

    fn finish(mut self) -> Result<Setup> {
        let mut targets = Vec::new();
        for (name, handlers) in self.handlers {
            let mut settings = self.configured.remove(&name).unwrap_or_default();
            match handlers.event_types(&settings.events) {
                taken if taken.is_empty() => self.problems.push(format!(
                    "{name:?} has events {:?}, which match none of its handlers' event types; widen them",
                    settings.events
                )),
                taken => settings.events = taken,
            }
            targets.push(Target {
                name,
                settings,
                sender: Arc::new(handlers),
                is_handler: true,
            });
        }
        for (name, sender) in self.destinations {
            if targets.iter().any(|target| target.name == name) {
                self.problems
                    .push(format!("two destinations are named {name:?}; rename one"));
            }
            let settings = self.configured.remove(&name).unwrap_or_default();
            targets.push(Target {
                name,
                settings,
                sender,
                is_handler: false,
            });
        }

        let mut problems = self.problems;
        if targets.is_empty() {
            problems
                .push("the relay has nowhere to deliver; add a handler or a destination".into());
        }
        if self.settings.notify && self.connector.dialect() != Dialect::Postgres {
            problems.push("notify is on, but only PostgreSQL has NOTIFY; turn it off".into());
        }
        for name in self.configured.keys() {
            problems.push(format!(
                "{name:?} is configured, but no destination or handler has that name"
            ));
        }
        let own = self
            .settings
            .problems()
            .into_iter()
            .chain(self.settings.retry.problems());
        problems.extend(own.map(|problem| problem.to_string()));
        for Target { name, settings, .. } in &targets {
            let retry = settings.retry.iter().flat_map(|retry| retry.problems());
            let found = settings.problems(name).into_iter().chain(retry);
            problems.extend(found.map(|problem| format!("destination {name:?}: {problem}")));
        }
        if !problems.is_empty() {
            return Err(Error::new(ErrorKind::Settings, problems.join("\n")));
        }
        if self.table.source().is_some() {
            self.settings.retention.drop_defaults();
        }
        Ok(Setup {
            table: self.table,
            settings: self.settings,
            targets,
            clock: self.clock,
            monitor: self.monitor,
            wake_signal: self.wake_signal,
            // From the system's randomness, since replicas of one image must not share an id.
            seed: MessageId::generate().as_u128() as u64,
        })
    }
}
