//! TEMPORARY: the store's old methods, until their callers use `source`.
#![allow(dead_code)]

use sendoff_core::MessageId;

use super::SqlStore;
use crate::db::{Access, Dialect, checks, migrate};
use crate::error::{ErrorKind, Result};
use crate::model::MessageKey;
use crate::source::{self, AnySource, View};
use crate::time::Micros;
use crate::{Adoption, Finding, Status};

pub(crate) struct OldLayout(View);

impl OldLayout {
    pub fn view(&self) -> String {
        self.0.by_row()
    }
    pub fn view_since(&self, status: Status, since: Micros, limit: u64) -> String {
        self.0.recently_finished(status, since, limit)
    }
    pub fn rows_with(&self, status: Status, since: Option<Micros>) -> String {
        self.0.rows_with(status, since)
    }
}

impl SqlStore {
    fn old_view(&self) -> View {
        let native = || AnySource::native_view(self.dialect(), &self.connection.table);
        self.last_view.clone().unwrap_or_else(native)
    }
    pub async fn fit(&mut self) -> Result<Option<OldLayout>> {
        self.last_view = Some(self.source().view().await?);
        Ok(self.layout())
    }
    pub fn layout(&self) -> Option<OldLayout> {
        self.connection
            .table
            .source()
            .map(|_| OldLayout(self.old_view()))
    }
    pub fn dialect(&self) -> Dialect {
        self.connection.dialect
    }
    pub fn name(&self, suffix: &str) -> String {
        self.connection.name(suffix)
    }
    pub fn via(&self, suffix: &str, access: Access) -> String {
        match self.layout().filter(|_| suffix.is_empty()) {
            Some(layout) => layout.view(),
            None => self.connection.via(suffix, access),
        }
    }
    pub fn via_status(&self, status: Status) -> String {
        self.old_view().by_status(status)
    }
    pub fn row_column(&self) -> String {
        self.old_view().row_column()
    }
    pub fn micros(&self, time: &str) -> String {
        self.old_view().micros(time)
    }
    pub fn instant(&self, at: Micros) -> String {
        self.old_view().instant(at)
    }
    pub fn message_columns(&self, _: usize) -> String {
        self.old_view().message_columns()
    }
    pub fn control_row<T>(&self, rows: Vec<T>) -> Result<T> {
        super::control_row(&self.connection, rows)
    }
    pub async fn check(self) -> Result<()> {
        source::check(self.connection).await
    }
    pub async fn migrate(self) -> Result<usize> {
        source::migrate(self.connection).await
    }
    pub async fn adopt(self) -> Result<Adoption> {
        source::adopt(self.connection).await
    }
    pub async fn require_rising_rows(self) -> Result<()> {
        source::require_rising_rows(self.connection).await
    }
    pub async fn require_fit(&mut self) -> Result<()> {
        self.source().verify().await
    }
    pub async fn quoted_row_column(&mut self) -> Result<String> {
        self.source().quoted_row_column().await
    }
    pub async fn adopted_findings(&mut self, _: &OldLayout) -> Result<Vec<Finding>> {
        self.source().diagnose().await
    }
    pub async fn adopted_keys_of(
        &mut self,
        _: &OldLayout,
        ids: &[MessageId],
    ) -> Result<Vec<MessageKey>> {
        self.source().keys_of(ids).await
    }
    pub async fn check_for_dry_run(&mut self) -> Result<bool> {
        checks::require_utf8(self.connection()).await?;
        let is_migrated = match migrate::require_migrated(&mut self.connection).await {
            Ok(()) => true,
            Err(e) if e.kind() == ErrorKind::NotMigrated && self.source().allow_unmigrated() => {
                false
            }
            Err(error) => return Err(error),
        };
        self.source().verify().await?;
        self.fit().await?;
        Ok(is_migrated)
    }
}
