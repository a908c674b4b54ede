//! The tables that a command works on, and which of them a name or an id belongs to.

use std::path::Path;

use sendoff::operations::{MessageFilter, MessageRef, Paging};
use sendoff::{ErrorKind, Operations, Table};
use serde::Serialize;

use crate::config::Config;
use crate::database::with_outbox;
use crate::error::{Error, Result};
use crate::output::escape;

pub struct Outboxes {
    pub config: Config,
    all: Vec<Outbox>,
}

pub struct Outbox {
    pub operations: Operations,
    /// The flags with which another command finds the same configuration, and this table in it.
    config_flag: String,
    table_flag: String,
}

/// A result of the library, with its table beside its own keys.
#[derive(Serialize)]
pub struct InTable<'a, T> {
    pub table: &'a str,
    #[serde(flatten)]
    pub item: T,
}

impl Outbox {
    pub fn table(&self) -> &Table {
        self.operations.table()
    }

    /// A command line that can be pasted as it is.
    pub fn command(&self, arguments: impl AsRef<str>) -> String {
        self.command_for_all_tables(&format!("{}{}", arguments.as_ref(), self.table_flag))
    }

    pub fn command_for_all_tables(&self, arguments: &str) -> String {
        format!("sendoff {arguments}{}", self.config_flag)
    }

    pub fn label<T>(&self, item: T) -> InTable<'_, T> {
        let table = self.table().as_str();
        InTable { table, item }
    }

    async fn has_message(&self, id: MessageRef) -> Result<bool> {
        let filter = MessageFilter::id(id);
        match self.operations.list(&filter, &Paging::default()).await {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
            other => Ok(other.map(|_| true)?),
        }
    }
}

impl Outboxes {
    /// `config_flag` is the value of `--config`. Nothing connects yet.
    pub fn new(config: Config, config_flag: Option<&Path>) -> Self {
        let config_flag = config_flag.map(|path| shell_word(&path.to_string_lossy()));
        let config_flag = config_flag.map_or(String::new(), |path| format!(" --config {path}"));
        let outbox = |table: &Table| Outbox {
            operations: with_outbox!(&config.database, table, |outbox| outbox.operations()),
            config_flag: config_flag.clone(),
            table_flag: match config.tables.len() {
                1 => String::new(),
                _ => format!(" --table {table}"),
            },
        };
        let all = config.tables.iter().map(outbox).collect();
        Self { config, all }
    }

    /// Runs a command, and then says goodbye to the database, which would otherwise log each
    /// connection as aborted.
    pub async fn with(self, command: impl AsyncFnOnce(&Self) -> Result<()>) -> Result<()> {
        let outcome = command(&self).await;
        for outbox in &self.all {
            outbox.operations.close().await;
        }
        outcome
    }

    fn are_several(&self) -> bool {
        self.all.len() > 1
    }

    /// What goes above one table's part of a result, if there can be other parts.
    pub fn heading(&self, outbox: &Outbox, follows_another: bool) -> String {
        let gap = if follows_another { "\n" } else { "" };
        match self.are_several() {
            true => format!("{gap}In {}:\n", outbox.table()),
            false => String::new(),
        }
    }

    pub fn is_configured(&self, destination: &str) -> bool {
        (self.config.destinations.iter()).any(|configured| configured.name == destination)
            || self.config.schedules.destination().as_deref() == Some(destination)
    }

    /// The one that `--table` names, or all.
    pub fn chosen(&self, table: Option<&str>) -> Result<Vec<&Outbox>> {
        let tables = self.config.select_tables(table)?;
        let is_chosen = |outbox: &&Outbox| tables.contains(outbox.table());
        Ok(self.all.iter().filter(is_chosen).collect())
    }

    /// Those of the chosen that have a destination. If none has, it gives them all, so that the
    /// library's error says which names there are.
    pub async fn having(&self, table: Option<&str>, destination: &str) -> Result<Vec<&Outbox>> {
        let (chosen, mut having) = (self.chosen(table)?, Vec::new());
        if chosen.len() > 1 {
            for &outbox in &chosen {
                let registered = outbox.operations.destinations().await?;
                if registered.iter().any(|found| found.name == destination) {
                    having.push(outbox);
                }
            }
        }
        Ok(if having.is_empty() { chosen } else { having })
    }

    /// The tables that a filter concerns, each with only its own of the filter's ids.
    pub async fn concerned(
        &self,
        table: Option<&str>,
        filter: MessageFilter,
    ) -> Result<Vec<(&Outbox, MessageFilter)>> {
        let chosen = match &filter.destination {
            Some(destination) => self.having(table, destination).await?,
            None => self.chosen(table)?,
        };
        let mut all: Vec<_> = chosen.into_iter().map(|o| (o, filter.clone())).collect();
        if filter.ids.is_empty() || table.is_some() || !self.are_several() {
            return Ok(all);
        }
        let names = self.config.table_names();
        all.iter_mut().for_each(|(_, own)| own.ids.clear());
        for &id in &filter.ids {
            if let MessageRef::Row(row) = id {
                return Err(Error::Usage(format!(
                    "row {row} is ambiguous with several tables; pass a message id, or choose one with --table: {names}"
                )));
            }
            let mut is_known = false;
            for (outbox, own) in &mut all {
                if outbox.has_message(id).await? {
                    own.ids.push(id);
                    is_known = true;
                }
            }
            if !is_known {
                return Err(Error::Failed(format!(
                    "there is no message {id} in {names}; check the id, or search with `sendoff list`"
                )));
            }
        }
        // A filter with no ids would choose every message.
        all.retain(|(_, own)| !own.ids.is_empty());
        Ok(all)
    }
}

pub fn shell_word(text: &str) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_./:".contains(c);
    if !text.is_empty() && text.chars().all(is_plain) {
        return text.to_owned();
    }
    format!("'{}'", escape(text).replace('\'', r"'\''"))
}
