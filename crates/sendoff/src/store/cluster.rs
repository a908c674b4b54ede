//! Changes the roster, under the lock.

use super::Store;
use crate::error::Result;
use crate::model::{ClusterState, RelayId, RelayRow};
use crate::time::Micros;

/// Removes the relays whose lease has run out, lets `edit` change the rest, and commits.
///
/// The relay `caller` is alive whatever its row says. `edit` also gets the removed relays.
pub(crate) async fn update<T>(
    store: &mut impl Store,
    caller: Option<RelayId>,
    edit: impl FnOnce(&mut ClusterState, &[RelayRow]) -> T + Send,
) -> Result<(ClusterState, T)> {
    store.begin().await?;
    store.lock().await?;
    store.check_schema().await?;
    let before = store.cluster().await?;

    let (mut cluster, mut dead) = (
        ClusterState {
            relays: Vec::new(),
            ..before.clone()
        },
        Vec::new(),
    );
    for relay in before.relays.iter().cloned() {
        let has_expired = relay.expires_at < before.now && Some(relay.id) != caller;
        // It may have renewed since it was read.
        if has_expired && store.remove_relay(relay.id, before.now).await? {
            dead.push(relay);
        } else {
            cluster.relays.push(relay);
        }
    }
    let result = edit(&mut cluster, &dead);

    let mut is_changed = !dead.is_empty();
    for row in cluster
        .relays
        .iter()
        .filter(|row| !before.relays.contains(row))
    {
        is_changed |= !before
            .relays
            .iter()
            .any(|old| old.id == row.id && old.claims == row.claims);
        store.put_relay(row).await?;
    }
    for row in cluster
        .destinations
        .iter()
        .filter(|row| !before.destinations.contains(row))
    {
        is_changed = true;
        store.put_destination(row).await?;
    }
    if is_changed {
        store.raise_version().await?;
        cluster.version += 1;
    }
    store.commit().await?;
    Ok((cluster, result))
}

/// Ends a relay's lease, so that the others take over at once.
pub(crate) async fn leave(store: &mut impl Store, id: RelayId) -> Result<()> {
    store.begin().await?;
    store.lock().await?;
    store.remove_relay(id, Micros::MAX).await?;
    store.raise_version().await?;
    store.commit().await
}
