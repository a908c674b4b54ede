//! Changes the roster, under the lock.

use super::Store;
use crate::error::Result;
use crate::model::{RelayId, RelayRow, Roster};
use crate::time::Micros;

/// Removes the relays whose lease has run out, lets `edit` change the rest, and commits.
///
/// The relay `caller` is alive whatever its row says. `edit` also gets the removed relays.
pub(crate) async fn update<T>(
    store: &mut impl Store,
    caller: Option<RelayId>,
    edit: impl FnOnce(&mut Roster, &[RelayRow]) -> T + Send,
) -> Result<(Roster, T)> {
    store.begin().await?;
    store.lock().await?;
    store.check_schema().await?;
    let before = store.roster().await?;

    let (mut roster, mut dead) = (
        Roster {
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
            roster.relays.push(relay);
        }
    }
    let result = edit(&mut roster, &dead);

    let mut is_changed = !dead.is_empty();
    for row in roster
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
    for row in roster
        .destinations
        .iter()
        .filter(|row| !before.destinations.contains(row))
    {
        is_changed = true;
        store.put_destination(row).await?;
    }
    if is_changed {
        store.raise_version().await?;
        roster.version += 1;
    }
    store.commit().await?;
    Ok((roster, result))
}

/// Ends a relay's lease, so that the others take over at once.
pub(crate) async fn leave(store: &mut impl Store, id: RelayId) -> Result<()> {
    store.begin().await?;
    store.lock().await?;
    store.remove_relay(id, Micros::MAX).await?;
    store.raise_version().await?;
    store.commit().await
}
