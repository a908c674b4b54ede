//! A filter as conditions on the outbox, which a statement calls `o`.

use std::borrow::Cow;

use crate::Status::{self, Completed, Failed, Pending, Processing};
use crate::db::dialect::quoted_list;
use crate::db::driver::Sql;
use crate::db::{Access, Dialect};
use crate::model::{DestinationId, RowId};
use crate::operations::{Action, MessageFilter};
use crate::store::sql::SqlStore;
use crate::time;

const OPEN: &str = "d.state IN ('WAITING', 'FAILED')";

/// A filter with its names looked up.
#[derive(Clone)]
pub(crate) struct Search {
    pub filter: MessageFilter,
    pub destination: Option<DestinationId>,
    /// Only these, in order.
    pub rows: Option<Vec<RowId>>,
}

impl Search {
    /// For a filter that has no names to look up.
    pub fn by(filter: MessageFilter) -> Self {
        Self {
            filter,
            destination: None,
            rows: None,
        }
    }

    /// The statuses that a match can have.
    pub(crate) fn statuses(&self) -> Vec<Status> {
        let (filter, is_local) = (&self.filter, self.destination.is_some());
        let allows = |wanted, status| match wanted {
            Failed if is_local => matches!(status, Processing | Failed),
            Completed if is_local => status != Pending,
            _ => status == wanted,
        };
        let is_troubled = |status| matches!(status, Processing | Failed);
        let mut statuses = Status::ALL.to_vec();
        statuses.retain(|&status| {
            filter.status.is_none_or(|wanted| allows(wanted, status))
                && (filter.error.is_none() && filter.failed_since.is_none() || is_troubled(status))
                && match filter.eligible_for {
                    None => true,
                    Some(Action::Skip) if !is_local => status != Completed,
                    Some(Action::Retry | Action::Skip) => is_troubled(status),
                    Some(Action::Replay) => allows(Completed, status),
                }
        });
        statuses
    }
}

/// Conditions that must all hold, with the texts that they bind.
pub(crate) struct Conditions<'a> {
    dialect: Dialect,
    parts: Vec<String>,
    values: Vec<&'a str>,
}

impl<'a> Conditions<'a> {
    pub fn new(dialect: Dialect) -> Self {
        Self {
            dialect,
            parts: vec!["1 = 1".into()],
            values: Vec::new(),
        }
    }

    pub fn add(&mut self, condition: impl Into<String>) {
        self.parts.push(condition.into());
    }

    /// Each `?` in the condition stands for the text.
    pub fn add_text(&mut self, condition: String, text: &'a str) {
        // PostgreSQL stores no NUL, and would refuse to compare one.
        if self.dialect == Dialect::Postgres && text.contains('\0') {
            return self.add("1 = 0");
        }
        self.values.extend(condition.matches('?').map(|_| text));
        self.add(condition);
    }

    pub fn add_equal(&mut self, column: &str, text: Option<&'a str>) {
        if let Some(text) = text {
            self.add_text(format!("o.{column} = ?"), text);
        }
    }

    /// Adds what `wrap` makes of other conditions.
    pub fn add_nested(&mut self, inner: Self, wrap: impl FnOnce(&str) -> String) {
        self.add(wrap(&inner.parts.join(" AND ")));
        self.values.extend(inner.values);
    }

    /// The statement that has these conditions between its two parts.
    pub fn between(&self, start: &str, end: &str) -> Sql<'a> {
        let text = format!("{start} WHERE {} {end}", self.parts.join(" AND "));
        Sql::new(
            text,
            self.values.iter().map(|&text| Some(Cow::Borrowed(text))),
        )
    }
}

impl SqlStore {
    /// The outbox as `o`, with the way to reach its rows.
    pub(crate) fn outbox_via(&self, access: Access) -> String {
        if let Some(layout) = self.layout() {
            return layout.view();
        }
        let hint = self
            .dialect()
            .access(self.connection.table.as_str(), access);
        format!("{} o {hint}", self.name(""))
    }

    /// Whether a delivery `d` of the message meets a condition, at the search's destination. It
    /// counts, because a planner may answer `EXISTS` by reading all deliveries.
    fn has_delivery(&self, search: &Search, condition: &str) -> String {
        let only = search
            .destination
            .map(|id| format!("AND d.destination = {id}"));
        format!(
            "(SELECT COUNT(*) FROM {} d WHERE d.message_id = LOWER(o.message_id) {} AND {condition}) > 0",
            self.name("_deliveries"),
            only.unwrap_or_default(),
        )
    }

    /// All but the search's rows. None of them tempts a planner away from the index that the
    /// caller has in mind.
    pub(crate) fn conditions<'a>(&self, search: &'a Search) -> Conditions<'a> {
        let (dialect, filter) = (self.dialect(), &search.filter);
        let mut all = Conditions::new(dialect);
        let (status, statuses) = (
            format!("o.{}", dialect.unindexed_status()),
            search.statuses(),
        );
        if statuses.is_empty() || search.rows.as_ref().is_some_and(Vec::is_empty) {
            all.add("1 = 0");
            return all;
        }
        if statuses.len() < Status::ALL.len() {
            all.add(format!("{status} IN ({})", quoted_list(statuses)));
        }
        all.add_equal("event_type", filter.event_type.as_deref());
        all.add_equal("aggregate_type", filter.aggregate_type.as_deref());
        all.add_equal("aggregate_id", filter.aggregate_id.as_deref());
        for (comparison, at) in [(">=", filter.since), ("<", filter.until)] {
            if let Some(at) = at.map(time::from_system) {
                all.add(match self.layout() {
                    Some(_) => format!("o.created_at {comparison} {at}"),
                    None => dialect.compare_time("o.created_at", comparison, at),
                });
            }
        }

        let has = |condition: &str| self.has_delivery(search, condition);
        // A message that no destination takes has no deliveries, so its own columns count too.
        let either = |own: String, condition: &str| match search.destination {
            Some(_) => has(condition),
            None => format!("({own} OR {})", has(condition)),
        };
        if let Some(text) = &filter.error {
            let at_one = format!("{OPEN} AND {}", dialect.contains("d.error"));
            all.add_text(either(dialect.contains("o.error_message"), &at_one), text);
        }
        if let Some(at) = filter.failed_since.map(time::from_system) {
            let own = format!(
                "{status} = 'FAILED' AND o.routed_to IS NULL AND o.processed_at >= {}",
                self.instant(at)
            );
            let at_one =
                format!("d.state = 'FAILED' AND COALESCE(d.tried_at, d.first_failed_at) >= {at}");
            all.add(either(own, &at_one));
        }
        if filter.eligible_for == Some(Action::Retry) {
            all.add(either(format!("{status} = 'FAILED'"), "d.state = 'FAILED'"));
        }

        let Some(id) = search.destination else {
            return all;
        };
        all.add(format!(
            "(o.routed_to = '{id}' OR o.routed_to LIKE '{id},%' OR o.routed_to LIKE '%,{id}' OR o.routed_to LIKE '%,{id},%')"
        ));
        if filter.status == Some(Completed) || filter.eligible_for == Some(Action::Replay) {
            all.add(format!("({status} = 'COMPLETED' OR NOT ({}))", has(OPEN)));
        }
        if filter.eligible_for == Some(Action::Skip) {
            all.add(has(OPEN));
        }
        match filter.status {
            Some(Processing) => all.add(has("d.state = 'WAITING'")),
            Some(Failed) => all.add(has("d.state = 'FAILED'")),
            Some(Pending | Completed) | None => {}
        }
        all
    }
}
