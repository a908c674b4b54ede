use super::*;

impl Session for MemoryStore {
    fn has_one_writer(&self) -> bool {
        false
    }

    async fn check_schema(&mut self) -> Result<()> {
        self.call(|_, _| Ok(())).await
    }

    async fn begin(&mut self) -> Result<()> {
        self.roll_back();
        self.tx = Some(self.server.state().begin());
        self.call(|_, _| Ok(())).await
    }

    async fn commit(&mut self) -> Result<()> {
        let is_late = {
            let state = &mut *self.server.state();
            let commits_at = state.now() + state.random.i64(0..time::span(self.idle));
            let is_late = state.random.f64() < state.connection_faults.loss;
            let open = self
                .tx
                .and_then(|tx| state.open.get_mut(&tx))
                .filter(|_| is_late);
            open.map(|open| open.commits_at = Some(commits_at))
                .is_some()
        };
        if is_late {
            self.tx = None;
            return Err(self.break_off().await);
        }
        self.call(|state, tx| {
            state.end(tx, true);
            Ok(())
        })
        .await?;
        self.tx = None;
        Ok(())
    }

    async fn close(&mut self) {
        self.roll_back();
    }

    async fn lock(&mut self) -> Result<()> {
        self.call(|state, tx| state.version.edit(tx, ()).map(drop))
            .await
    }

    async fn shorten_lock_wait(&mut self) -> Result<()> {
        Ok(())
    }

    async fn savepoint(&mut self) -> Result<()> {
        self.savepoint = Some(self.call(|state, _| Ok(state.savepoint())).await?);
        Ok(())
    }

    async fn end_savepoint(&mut self, keep: bool) -> Result<()> {
        let Some((savepoint, tx)) = self.savepoint.take().zip(self.tx) else {
            return Err(Error::new(ErrorKind::Conflict, "the transaction has ended"));
        };
        let mut state = self.server.state();
        if !keep && state.open.contains_key(&tx) {
            state.roll_back_to(savepoint, tx);
        }
        Ok(())
    }

    async fn snapshot(&mut self, relay: Option<RelayId>) -> Result<StoreSnapshot> {
        self.call(|state, tx| {
            Ok(StoreSnapshot {
                version: version(state, tx),
                now: state.now(),
                first_expiry: state
                    .relays
                    .rows(tx)
                    .map(|(relay, _)| relay.expires_at)
                    .min(),
                first_postponed: state.postponed.rows(tx).map(|row| row.due_at).min(),
                any_queues: state.queues.rows(tx).next().is_some(),
                any_deferred: state.deferred.rows(tx).next().is_some(),
                last_write: relay
                    .and_then(|id| state.relays.get(tx, id))
                    .map(|&(_, last)| last),
            })
        })
        .await
    }

    async fn has_work(&mut self, now: Micros) -> Result<bool> {
        self.call(|state, tx| {
            let is_active = |id| {
                (state.destinations.get(tx, id))
                    .is_some_and(|row| row.status == DestinationStatus::Active)
            };
            Ok(state.outbox.rows(tx).any(|record| {
                record.status == Status::Pending && state.deferred.get(tx, record.row).is_none()
            }) || state
                .queues
                .rows(tx)
                .any(|queue| queue.due_at.is_some() && is_active(queue.key.destination))
                || state
                    .postponed
                    .rows(tx)
                    .any(|row| row.reason == PostponeReason::Unmatched || row.due_at <= now))
        })
        .await
    }
}
