//! From a destination's configuration to the destination itself.

use sendoff::{Destination, Failure, Reachability, Relay};
use sendoff_destinations::{Discard, SetupError, SqsBuilder, Stdout, Webhook};

/// A destination whose keys have been checked, and which has not used the network yet.
pub enum Target {
    Webhook(Webhook),
    Sqs(SqsBuilder),
    Stdout,
    Discard,
}

impl Target {
    /// Sets the destination up once, and gives it to the relay of every table.
    pub async fn add_to(self, relays: Vec<Relay>, name: &str) -> Result<Vec<Relay>, SetupError> {
        Ok(match self {
            Self::Webhook(webhook) => share(relays, name, webhook),
            Self::Sqs(queue) => share(relays, name, queue.build().await?),
            Self::Stdout => share(relays, name, Stdout::new()),
            Self::Discard => share(relays, name, Discard),
        })
    }

    pub async fn check(&self) -> Reachability {
        match self {
            Self::Webhook(webhook) => webhook.check().await,
            Self::Sqs(queue) => match queue.clone().build().await {
                Ok(queue) => queue.check().await,
                Err(error) => Reachability::Unreachable(Failure::unavailable(error)),
            },
            Self::Stdout | Self::Discard => {
                Reachability::Reachable("it needs no connection".to_owned())
            }
        }
    }
}

fn share(relays: Vec<Relay>, name: &str, destination: impl Destination + Clone) -> Vec<Relay> {
    let add = |relay: Relay| relay.destination(name, destination.clone());
    relays.into_iter().map(add).collect()
}
