//! A source, checked against the table that it describes.

use std::collections::BTreeMap;

use jiff::tz::TimeZone;

use super::catalog::{Catalog, Index};
use super::column::{Column, Kind};
use super::words::Words;
use crate::db::Dialect;
use crate::error::{Error, ErrorKind, Result};
use crate::{Source, Status, Table};

const REQUIRED: [&str; 3] = ["id", "event_type", "payload"];
const WRITTEN: [&str; 6] = [
    "status",
    "retry_count",
    "processed_at",
    "error_message",
    "updated_at",
    "version",
];

pub(crate) struct Layout {
    pub(super) dialect: Dialect,
    pub(super) table: Table,
    pub(super) id: Column,
    /// By our names.
    pub(super) columns: BTreeMap<&'static str, Column>,
    /// What tells an unsent row: the status, or else `processed_at`.
    pub(super) sign: Column,
    pub(super) words: Option<Words>,
    pub(super) aggregate_type: String,
    pub(super) zone: TimeZone,
    pub(super) row_index: String,
    pub(super) unsent_index: Option<(String, Order)>,
    pub(super) has_aggregate_index: bool,
    pub(super) has_outcomes: bool,
    /// Goes into the message ids that are made up. `None` before the migration.
    pub(super) id_seed: Option<i64>,
}

/// In which order an index gives the unsent rows, from worst to best.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Order {
    Other,
    /// Close to that of the row numbers, which is enough to tell the lag.
    Time,
    /// It has only unsent rows, by number.
    Rows,
    SignThenRows,
}

impl Layout {
    pub(super) fn new(catalog: &Catalog, source: &Source, has_outcomes: bool) -> Result<Self> {
        let bad: Vec<_> = source
            .problems()
            .iter()
            .map(|p| format!("source.{p}"))
            .collect();
        let Some(zone) = source.zone().filter(|_| bad.is_empty()) else {
            return Err(Error::new(ErrorKind::Settings, bad.join("\n")));
        };
        let mut problems = Vec::new();
        if let Some(engine) = catalog.engine.as_ref().filter(|name| *name != "InnoDB") {
            problems.push(format!(
                "its engine is {engine:?}, so a rollback would leave its message; make it an InnoDB table"
            ));
        }
        let columns = columns(catalog, source, &mut problems);
        let status = columns.get("status").cloned();
        let words = status.map(|column| Words::new(column, source, &mut problems));
        let processed_at = columns.get("processed_at").filter(|at| at.is_nullable);
        let sign = columns.get("status").or(processed_at).cloned();
        if problems.is_empty() && words.is_none() && !source.statuses.is_empty() {
            let text = "source.statuses is set, but it has no status; set source.columns.status";
            problems.push(text.into());
        } else if problems.is_empty() && sign.is_none() {
            problems.push(
                "nothing tells an unsent row from a sent one; set source.columns.status, or \
                 source.columns.processed_at to a time that is null until then, or run what `sendoff adopt` prints"
                    .into(),
            );
        }
        let id = columns.get("id").cloned();
        let (Some(id), Some(sign), []) = (id, sign, problems.as_slice()) else {
            return Err(catalog.unfit(&problems));
        };

        let is_at =
            |index: &Index, place, ours| columns.get(ours).is_some_and(|c| index.has_at(place, c));
        let finds_aggregates = |index: &Index| {
            let place = usize::from(is_at(index, 0, "aggregate_type"));
            index.only_where.is_none() && is_at(index, place, "aggregate_id")
        };
        let table = catalog.table.clone();
        let mut layout = Self {
            dialect: catalog.dialect,
            aggregate_type: source.aggregate_type.clone().unwrap_or(table.to_string()),
            table,
            row_index: catalog
                .unique_index(&id)
                .map_or(String::new(), |index| index.name.clone()),
            unsent_index: None,
            has_aggregate_index: catalog.indexes.iter().any(finds_aggregates),
            id,
            columns,
            sign,
            words,
            zone,
            has_outcomes,
            id_seed: None,
        };
        let serving = catalog
            .indexes
            .iter()
            .filter_map(|index| Some((index.name.clone(), layout.order_of(index)?)));
        layout.unsent_index = serving.max_by_key(|&(_, order)| order);
        Ok(layout)
    }

    pub(super) fn column(&self, ours: &str) -> Option<&Column> {
        debug_assert!(Source::COLUMNS.contains(&ours));
        self.columns.get(ours)
    }

    /// The `scheduled_at`, if only the source's time zone tells which instant it means.
    pub(super) fn zoneless_schedule(&self) -> Option<&Column> {
        self.column("scheduled_at")
            .filter(|column| column.kind != Kind::Instant)
    }

    /// `None` if the index does not find the unsent rows.
    fn order_of(&self, index: &Index) -> Option<Order> {
        let is_time = |place| {
            let mut times = ["created_at", "scheduled_at"]
                .into_iter()
                .filter_map(|ours| self.column(ours));
            times.any(|time| index.has_at(place, time))
        };
        let place = match &index.only_where {
            Some(condition) => self.is_about_unsent(condition).then_some(0)?,
            None => index.has_at(0, &self.sign).then_some(1)?,
        };
        // InnoDB and SQLite end every index with the table's key.
        let ends_with_rows = self.dialect != Dialect::Postgres && self.row_index == "PRIMARY";
        Some(match index.has_at(place, &self.id) {
            true if place == 0 => Order::Rows,
            true => Order::SignThenRows,
            false if place == index.columns.len() && ends_with_rows => Order::SignThenRows,
            false if is_time(place) => Order::Time,
            false => Order::Other,
        })
    }

    /// A partial index's condition, judged by its words. A mistake costs only time.
    fn is_about_unsent(&self, condition: &str) -> bool {
        let lower = condition.to_lowercase();
        let mentions_unsent = match &self.words {
            None => lower.contains("is null"),
            Some(words) if words.column.is_numeric() => true,
            Some(words) => condition.contains(&words.literal(words.written(Status::Pending))),
        };
        mentions_unsent
            && lower.contains(&self.sign.name.to_lowercase())
            && !lower.contains(" and ")
    }
}

fn columns(
    catalog: &Catalog,
    source: &Source,
    problems: &mut Vec<String>,
) -> BTreeMap<&'static str, Column> {
    let mut columns = BTreeMap::<_, Column>::new();
    for &ours in Source::COLUMNS {
        let (key, is_required) = (format!("source.columns.{ours}"), REQUIRED.contains(&ours));
        let named = source.columns.get(ours).map(String::as_str);
        let Some(column) = catalog.column(named.unwrap_or(ours)) else {
            if is_required || named.is_some_and(|name| !name.is_empty()) {
                let names: Vec<_> = catalog.columns.iter().map(|c| c.name.as_str()).collect();
                problems.push(format!(
                    "it has no column {:?}; set {key} to one of {}, or add the column",
                    named.unwrap_or(ours),
                    names.join(", ")
                ));
            }
            continue;
        };
        // Nothing searches by a lock's counter, so this one is the message's and must not be raised.
        if ours == "version" && named.is_none() && catalog.is_indexed(column) {
            continue;
        }
        let clashes = |(other, used): &(&&str, &Column)| {
            used.name == column.name && (WRITTEN.contains(&ours) || WRITTEN.contains(*other))
        };
        let clash = columns.iter().find(clashes);
        let clash = clash.map(|(other, _)| format!("serves as {other} already"));
        match catalog.misfit(ours, column).or(clash) {
            None => drop(columns.insert(ours, column.clone())),
            Some(why) => problems.push(format!(
                "the column {} cannot serve as {ours}, because it {why}; set {key} to another{}",
                column.name,
                if is_required {
                    ""
                } else {
                    r#", or to "" for none"#
                },
            )),
        }
    }
    columns
}
