//! Connecting as a delivery would, through the same proxy and certificates, and no further.
//! Any request at all, even a HEAD, could set something off at the receiver.

use reqwest::Client;
use sendoff_core::Reachability;
use tower::BoxError;
use tower::util::MapResultLayer;

use super::{Webhook, client};
use crate::http;

#[derive(Debug, thiserror::Error)]
#[error("connected")]
struct Connected;

/// Drops a new connection before the client can write to it.
fn hang_up<C>(connection: Result<C, BoxError>) -> Result<C, BoxError> {
    connection.and(Err(Connected.into()))
}

pub(super) async fn connect_only(webhook: &Webhook) -> Reachability {
    let client = match client(Client::builder().connector_layer(MapResultLayer::new(hang_up))) {
        Ok(client) => client,
        Err(error) => return Reachability::Unknown(error.to_string()),
    };
    match client.head(&webhook.origin).send().await {
        Err(error) if !http::causes(&error).any(|cause| cause.is::<Connected>()) => {
            Reachability::Unreachable(webhook.no_answer(error))
        }
        _ => Reachability::Reachable(format!(
            "{} takes connections; the path and the secret were not tried",
            webhook.origin
        )),
    }
}
