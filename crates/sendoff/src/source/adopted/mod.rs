//! A table that Sendoff did not make, behind the same seam.
//!
//! Reads go through a [view](view) that has our own table's columns, so their SQL is shared.
//! Writes go to whatever columns the table has, and to `<table>_outcomes`, which keeps the rest.

mod advice;
mod alter;
mod catalog;
mod cleaning;
mod column;
mod guess;
mod id_seed;
mod layout;
mod reading;
mod values;
mod view;
mod words;
mod writing;
mod zone;

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

pub(crate) use self::layout::Layout;
use crate::Source;
use crate::error::{ErrorKind, Result};
use crate::model::RowId;
use crate::store::sql::SqlStore;

/// The table is the application's, which may add or drop an index while a relay runs.
const READ_AGAIN_AFTER: Duration = Duration::from_secs(30);

/// What one store remembers between calls.
#[derive(Default)]
pub(crate) struct State {
    /// With the time until which it may be used.
    layout: Option<(Arc<Layout>, Instant)>,
    /// A dry run works before the migration.
    is_unmigrated: bool,
    /// When to look again for rows that the old worker left half done.
    leftovers_at: Option<Instant>,
    /// When retention may next pass over the completed rows, and over the failed.
    passes_at: [Option<Instant>; 2],
    /// The last row whose outcome was checked for a deleted message, and the last to check.
    sweep: Option<(RowId, RowId)>,
}

impl SqlStore {
    /// How an adopted table is laid out, or `None` for one of ours. It fails for an unfit table.
    pub(crate) async fn fit(&mut self) -> Result<Option<Arc<Layout>>> {
        let Some(source) = self.connection.table.source() else {
            return Ok(None);
        };
        if let Some((layout, expires_at)) = &self.adopted.layout
            && Instant::now() < *expires_at
        {
            return Ok(Some(layout.clone()));
        }
        let source = source.clone();
        match self.read_layout(&source).await {
            Ok(layout) => {
                // The migration draws the seed, so a layout from before it must not be used after it.
                let is_lasting = layout.id_seed.is_some() || self.adopted.is_unmigrated;
                let expires_at = Instant::now() + READ_AGAIN_AFTER * u32::from(is_lasting);
                let layout = Arc::new(layout);
                self.adopted.layout = Some((layout.clone(), expires_at));
                Ok(Some(layout))
            }
            Err(error) => {
                // Like any error, it ends the transaction.
                self.connection.close().await;
                Err(error)
            }
        }
    }

    async fn read_layout(&mut self, source: &Source) -> Result<Layout> {
        let catalog = self.catalog().await?;
        let mut layout = Layout::new(&catalog, source, !self.adopted.is_unmigrated)?;
        if let Some(column) = layout.zoneless_schedule()
            && source.time_zone.is_none()
        {
            return Err(catalog.unfit(&[format!(
                "its column {} says when a row is sent, and has no time zone; set source.time_zone \
                 to the zone that the application writes it in, such as \"UTC\" or \"America/New_York\"",
                column.name
            )]));
        }
        layout.id_seed = self.id_seed().await?;
        Ok(layout)
    }

    /// What [`fit`](Self::fit) gave last.
    pub(crate) fn layout(&self) -> Option<&Layout> {
        self.adopted.layout.as_ref().map(|(layout, _)| &**layout)
    }

    /// Checks the tables for a dry run, and tells whether ours are there.
    pub async fn check_for_dry_run(&mut self) -> Result<bool> {
        self.require_utf8().await?;
        match self.require_migrated().await {
            Err(error)
                if error.kind() == ErrorKind::NotMigrated
                    && self.connection.table.source().is_some() =>
            {
                self.adopted.is_unmigrated = true
            }
            other => other?,
        }
        self.require_fit().await?;
        Ok(!self.adopted.is_unmigrated)
    }
}
