//! Builds a destination from its configuration.

use std::sync::Arc;

use sendoff::{Delivery, Destination, Failure, Reachability, Relay};
use sendoff_destinations::{Discard, SetupError, Stdout, Webhook};

use crate::config::{Config, DestinationConfig};
use crate::error::Error;

/// A destination whose configuration is valid, and which has not used the network yet.
#[derive(Clone)]
#[allow(
    clippy::large_enum_variant,
    reason = "there is one for each destination, and the features decide which is largest"
)]
pub enum Target {
    Webhook(Webhook),
    #[cfg(feature = "aws")]
    Sqs(sendoff_destinations::SqsBuilder),
    #[cfg(feature = "aws")]
    Sns(sendoff_destinations::SnsBuilder),
    #[cfg(feature = "aws")]
    EventBridge(sendoff_destinations::EventBridgeBuilder),
    #[cfg(feature = "kafka")]
    Kafka(sendoff_destinations::Kafka),
    #[cfg(feature = "nats")]
    Nats(sendoff_destinations::Nats),
    #[cfg(feature = "amqp")]
    Amqp(sendoff_destinations::Amqp),
    #[cfg(feature = "redis")]
    Redis(sendoff_destinations::Redis),
    Stdout(Stdout),
    Discard,
}

/// Builds a target's destination, and evaluates an expression with it, whatever its type.
macro_rules! with_destination {
    ($target:expr, |$destination:ident| $body:expr) => {
        with_destination!(@each $target, $destination, $body,
            Target::Webhook(it) => it,
            #[cfg(feature = "aws")] Target::Sqs(it) => it.build().await?,
            #[cfg(feature = "aws")] Target::Sns(it) => it.build().await?,
            #[cfg(feature = "aws")] Target::EventBridge(it) => it.build().await?,
            #[cfg(feature = "kafka")] Target::Kafka(it) => it,
            #[cfg(feature = "nats")] Target::Nats(it) => it,
            #[cfg(feature = "amqp")] Target::Amqp(it) => it,
            #[cfg(feature = "redis")] Target::Redis(it) => it,
            Target::Stdout(it) => it,
            Target::Discard => Discard
        )
    };
    (@each $target:expr, $destination:ident, $body:expr, $($(#[$only:meta])* $kind:pat => $made:expr),+) => {
        match $target {
            $($(#[$only])* $kind => {
                let $destination = $made;
                $body
            })+
        }
    };
}

impl Target {
    /// Builds the destination once, and adds it to the relay of every table.
    async fn add_to<S: DestinationSet>(
        self,
        relays: Vec<S>,
        tables: &[Arc<str>],
        name: &str,
    ) -> Result<Vec<S>, SetupError> {
        Ok(with_destination!(self, |destination| share(
            relays,
            tables,
            name,
            destination
        )))
    }

    pub async fn check(&self) -> Reachability {
        if matches!(self, Self::Stdout(_) | Self::Discard) {
            return Reachability::Reachable("needs no connection".to_owned());
        }
        let found = async {
            Ok(with_destination!(self.clone(), |destination| destination
                .check()
                .await))
        };
        let unusable = |error: SetupError| Reachability::Unreachable(Failure::unavailable(error));
        found.await.unwrap_or_else(unusable)
    }
}

/// A relay that is being built, or the changes to one that is running.
pub trait DestinationSet {
    fn with(self, name: &str, destination: impl Destination) -> Self;
}

impl DestinationSet for Relay {
    fn with(self, name: &str, destination: impl Destination) -> Self {
        self.destination(name, destination)
    }
}

fn share<S: DestinationSet>(
    relays: Vec<S>,
    tables: &[Arc<str>],
    name: &str,
    destination: impl Destination + Clone,
) -> Vec<S> {
    let add = |(at, relay): (usize, S)| {
        let (table, destination) = (tables.get(at).cloned(), destination.clone());
        relay.with(name, OfTable { table, destination })
    };
    relays.into_iter().enumerate().map(add).collect()
}

/// Passes a top-level table's name to a destination as the outbox's name.
struct OfTable<D> {
    table: Option<Arc<str>>,
    destination: D,
}

impl<D: Destination> Destination for OfTable<D> {
    fn max_batch(&self) -> usize {
        self.destination.max_batch()
    }

    async fn send(&self, batch: &[Delivery]) -> Vec<Result<(), Failure>> {
        let named = self.table.as_ref().map(|table| {
            Vec::from_iter(batch.iter().map(|it| it.clone().with_outbox(table.clone())))
        });
        self.destination
            .send(named.as_deref().unwrap_or(batch))
            .await
    }

    async fn check(&self) -> Reachability {
        self.destination.check().await
    }
}

/// The table of each relay. It is empty with sections, whose relay names its outboxes itself.
pub fn table_names(config: &Config) -> Vec<Arc<str>> {
    let tables = config.sets.iter().filter(|_| !config.has_sections);
    tables.map(|set| set.name.as_str().into()).collect()
}

/// Builds a configured destination, and adds it to the relay of every table.
pub async fn add_destination<S: DestinationSet>(
    relays: Vec<S>,
    tables: &[Arc<str>],
    config: &DestinationConfig,
) -> Result<Vec<S>, Error> {
    let name = &config.name;
    // An outbox's name also goes into partition keys, which must not change for a destination
    // that has not asked for the name.
    let tables = if config.uses_outbox_name { tables } else { &[] };
    let incomplete = || Error::Usage(format!("destinations.{name} is incomplete"));
    let added = config
        .target
        .clone()
        .ok_or_else(incomplete)?
        .add_to(relays, tables, name)
        .await;
    added.map_err(|error| Error::Usage(format!("destinations.{name}: {error}")))
}
