use super::*;

impl ProblemRows for MemoryStore {
    async fn deferred_of(&mut self, rows: &[RowId]) -> Result<Vec<DeferredStatus>> {
        let read = |state: &mut State, tx| {
            let found = rows.iter().filter_map(|&row| state.deferred.get(tx, row));
            Ok(found.cloned().collect())
        };
        unless_empty!(rows, self.call(read))
    }

    async fn page_deferred(
        &mut self,
        after: Option<RowId>,
        limit: usize,
    ) -> Result<Vec<DeferredStatus>> {
        self.call(|state, tx| {
            let rows = state.deferred.rows(tx);
            let later = rows.filter(|row| Some(row.message.row) > after);
            Ok(later.take(limit).cloned().collect())
        })
        .await
    }

    async fn put_deferred(&mut self, rows: &[DeferredStatus]) -> Result<()> {
        let put = |state: &mut State, tx| {
            (rows.iter())
                .try_for_each(|row| state.deferred.set(tx, row.message.row, Some(row.clone())))
        };
        unless_empty!(rows, self.call(put))
    }

    async fn remove_deferred(&mut self, rows: &[RowId]) -> Result<()> {
        let remove = |state: &mut State, tx| {
            (rows.iter()).try_for_each(|&row| state.deferred.set(tx, row, None))
        };
        unless_empty!(rows, self.call(remove))
    }

    async fn stalls(&mut self) -> Result<Vec<StallRow>> {
        self.call(|state, _| {
            let current = state.stalls.values().filter(|(end, _)| *end >= state.now());
            Ok(current.flat_map(|(_, stalls)| stalls.clone()).collect())
        })
        .await
    }

    async fn put_stalls(
        &mut self,
        reporter: i64,
        stalls: &[StallRow],
        lasts: Micros,
    ) -> Result<()> {
        self.call(|state, _| {
            let end = state.now() + lasts;
            state.stalls.insert(reporter, (end, stalls.to_vec()));
            Ok(())
        })
        .await
    }
}
