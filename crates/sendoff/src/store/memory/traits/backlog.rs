use super::*;

impl BacklogRows for MemoryStore {
    async fn postponed(&mut self, due_by: Micros, limit: usize) -> Result<Vec<PostponedRow>> {
        self.call(|state, tx| {
            let due = state.postponed.rows(tx).filter(|row| row.due_at <= due_by);
            let mut due: Vec<_> = due.copied().collect();
            due.sort_by_key(|row| (row.due_at, row.message));
            due.truncate(limit);
            Ok(due)
        })
        .await
    }

    async fn unmatched(&mut self, due_by: Micros) -> Result<Vec<MessageKey>> {
        let mut due = self.postponed(due_by, usize::MAX).await?;
        due.retain(|row| row.reason == PostponeReason::Unmatched);
        Ok(due.iter().map(|row| row.message).collect())
    }

    async fn put_postponed(&mut self, rows: &[PostponedRow]) -> Result<()> {
        unless_empty!(
            rows,
            self.call(
                |state, tx| rows.iter().try_for_each(|row| state.postponed.set(
                    tx,
                    row.message.row,
                    Some(*row)
                ))
            )
        )
    }

    async fn remove_postponed(&mut self, rows: &[RowId]) -> Result<()> {
        unless_empty!(
            rows,
            self.call(|state, tx| rows
                .iter()
                .try_for_each(|&row| state.postponed.set(tx, row, None)))
        )
    }

    async fn queues(&mut self, keys: &[QueueKey]) -> Result<Vec<QueueRow>> {
        unless_empty!(
            keys,
            self.call(|state, tx| Ok(state
                .queues
                .rows(tx)
                .filter(|queue| keys.contains(&queue.key))
                .cloned()
                .collect()))
        )
    }

    async fn search_queues(&mut self, query: &QueueQuery) -> Result<Vec<QueueRow>> {
        self.call(|state, tx| {
            let is_ours = |key: QueueKey| {
                key.destination == query.destination && query.shards.contains(key.hash)
            };
            let is_due = |queue: &&QueueRow| {
                is_ours(queue.key) && queue.due_at.is_some_and(|at| at <= query.due_by)
            };
            let mut queues: Vec<_> = state.queues.rows(tx).filter(is_due).cloned().collect();
            queues.sort_by_key(|queue| queue.due_at);
            if let QueueSearch::NewestUntried { after } | QueueSearch::OldestUntried { after } =
                query.search
            {
                queues.retain(|queue| !queue.tried && queue.due_at > Some(after));
            }
            if let QueueSearch::NewestUntried { .. } = query.search {
                queues.reverse();
            }
            queues.truncate(query.limit);
            Ok(queues)
        })
        .await
    }

    async fn page_queues(
        &mut self,
        after: Option<QueueKey>,
        limit: usize,
    ) -> Result<Vec<QueueRow>> {
        self.call(|state, tx| {
            Ok(state
                .queues
                .rows(tx)
                .filter(|queue| Some(queue.key) > after)
                .take(limit)
                .cloned()
                .collect())
        })
        .await
    }

    async fn put_queues(&mut self, rows: &[QueueRow]) -> Result<()> {
        unless_empty!(
            rows,
            self.call(|state, tx| rows.iter().try_for_each(|row| state.queues.set(
                tx,
                row.key,
                Some(row.clone())
            )))
        )
    }

    async fn remove_queues(&mut self, keys: &[QueueKey]) -> Result<()> {
        unless_empty!(
            keys,
            self.call(|state, tx| keys
                .iter()
                .try_for_each(|&key| state.queues.set(tx, key, None)))
        )
    }

    async fn deliveries_of(&mut self, messages: &[MessageId]) -> Result<Vec<DeliveryRow>> {
        let is_wanted = |row: &&DeliveryRow| messages.contains(&row.message.id);
        unless_empty!(
            messages,
            self.call(|state, tx| Ok(state
                .deliveries
                .rows(tx)
                .filter(is_wanted)
                .cloned()
                .collect()))
        )
    }

    async fn deliveries_at(
        &mut self,
        destination: DestinationId,
        positions: &[i64],
    ) -> Result<Vec<DeliveryRow>> {
        let is_wanted = |row: &&DeliveryRow| {
            row.queue.destination == destination
                && row.position.is_some_and(|at| positions.contains(&at))
        };
        self.call(|state, tx| {
            Ok(state
                .deliveries
                .rows(tx)
                .filter(is_wanted)
                .cloned()
                .collect())
        })
        .await
    }

    async fn deliveries_to(
        &mut self,
        destination: DestinationId,
        after: Option<MessageId>,
        limit: usize,
    ) -> Result<Vec<DeliveryRow>> {
        let is_wanted = |row: &&DeliveryRow| {
            row.queue.destination == destination
                && Some(row.message.id) > after
                && (row.position.is_some() || row.state.is_open())
        };
        self.call(|state, tx| {
            Ok(state
                .deliveries
                .rows(tx)
                .filter(is_wanted)
                .take(limit)
                .cloned()
                .collect())
        })
        .await
    }

    async fn put_deliveries(&mut self, rows: &[DeliveryRow]) -> Result<()> {
        let put = |state: &mut State, tx, row: &DeliveryRow| {
            state.deliveries.set(
                tx,
                (row.message.id, row.queue.destination),
                Some(row.clone()),
            )
        };
        unless_empty!(
            rows,
            self.call(|state, tx| rows.iter().try_for_each(|row| put(state, tx, row)))
        )
    }

    async fn remove_deliveries(
        &mut self,
        messages: &[MessageId],
        destination: Option<DestinationId>,
    ) -> Result<()> {
        let remove = |state: &mut State, tx| {
            let is_meant = |row: &&DeliveryRow| {
                let only = |destination| row.queue.destination == destination;
                messages.contains(&row.message.id)
                    && destination.map_or(row.position.is_none(), only)
            };
            let rows = state.deliveries.rows(tx).filter(is_meant);
            let keys: Vec<_> = rows
                .map(|row| (row.message.id, row.queue.destination))
                .collect();
            keys.into_iter()
                .try_for_each(|key| state.deliveries.set(tx, key, None))
        };
        unless_empty!(messages, self.call(remove))
    }
}
