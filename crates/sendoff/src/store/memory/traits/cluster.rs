use super::*;

impl ClusterRows for MemoryStore {
    async fn cluster(&mut self) -> Result<ClusterState> {
        self.call(|state, tx| {
            Ok(ClusterState {
                version: version(state, tx),
                now: state.now(),
                relays: state
                    .relays
                    .rows(tx)
                    .map(|(relay, _)| relay.clone())
                    .collect(),
                destinations: state.destinations.rows(tx).cloned().collect(),
            })
        })
        .await
    }

    async fn removed_destinations(&mut self) -> Result<Vec<DestinationId>> {
        let mut rows = self.cluster().await?.destinations;
        rows.retain(|row| row.status.is_removed());
        Ok(rows.iter().map(|row| row.id).collect())
    }

    async fn increment_version(&mut self) -> Result<()> {
        self.call(|state, tx| {
            let next = version(state, tx) + 1;
            state.version.set(tx, (), Some(next))
        })
        .await
    }

    async fn put_destination(&mut self, row: &DestinationRow) -> Result<()> {
        self.call(|state, tx| state.destinations.set(tx, row.id, Some(row.clone())))
            .await
    }

    async fn put_relay(&mut self, row: &RelayRow) -> Result<()> {
        self.call(|state, tx| {
            let place = state.relays.edit(tx, row.id)?;
            let (stored, _) = place.get_or_insert_with(|| (row.clone(), 0));
            stored.specs.clone_from(&row.specs);
            stored.claims.clone_from(&row.claims);
            stored.expires_at = stored.expires_at.max(row.expires_at);
            Ok(())
        })
        .await
    }

    async fn remove_relay(&mut self, id: RelayId, expired_by: Micros) -> Result<bool> {
        self.call(|state, tx| {
            let place = state.relays.edit(tx, id)?;
            let is_removed = place
                .take_if(|(relay, _)| relay.expires_at < expired_by)
                .is_some();
            if is_removed && expired_by < Micros::MAX {
                let now = state.now();
                state.log.evictions.push(now);
            }
            Ok(is_removed)
        })
        .await
    }

    async fn renew(&mut self, id: RelayId, lease: Micros) -> Result<bool> {
        self.call(|state, tx| {
            let expires_at = state.now() + lease;
            Ok(state
                .relays
                .edit(tx, id)?
                .as_mut()
                .map(|(relay, _)| relay.expires_at = relay.expires_at.max(expires_at))
                .is_some())
        })
        .await
    }

    async fn fence(&mut self, id: RelayId, write: u64) -> Result<Fence> {
        self.call(|state, tx| {
            state
                .open
                .entry(tx)
                .and_modify(|open| open.relay = Some(id));
            let last = state.relays.edit(tx, id)?.as_mut().map(|(_, last)| last);
            Ok(
                Fence::closed(write, last.as_deref().copied()).unwrap_or_else(|| {
                    *last.unwrap() = write;
                    Fence::Open
                }),
            )
        })
        .await
    }
}
