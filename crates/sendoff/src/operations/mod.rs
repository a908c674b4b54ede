//! What an operator can see and do. The commands, the HTTP API and the dashboard all call this.
//!
//! Every operation is safe while relays run, and works when none does. The results serialize to
//! the JSON of the commands and of the HTTP API.

#![allow(unused_variables, clippy::unused_async, reason = "the bodies follow")]

mod filter;
mod json;
mod overview;
mod results;
mod story;

use std::time::Duration;

pub use self::filter::{Action, MessageFilter, MessageRef, Paging};
pub use self::overview::{
    Activity, DestinationOverview, DestinationState, EventTypeActivity, Overview, RelayOverview,
    Sample,
};
pub use self::results::{Batch, ErrorGroup, MessageSummary, Page, Plan};
pub use self::story::{Blocker, DeliveryStory, Remedy, RemedyKind, Stage, Story};
use crate::Table;
use crate::error::Result;

/// The operations on one outbox, from [`Outbox::operations`](crate::Outbox::operations).
///
/// It keeps a few connections of its own open between calls, which clones share. Any call fails
/// if the database does not answer or is not migrated, and any may be cancelled.
#[derive(Clone, Debug)]
pub struct Operations {
    pub(crate) table: Table,
}

impl Operations {
    /// The table's name.
    pub fn table(&self) -> &Table {
        &self.table
    }

    /// Counts, lag, rates, destinations and relays. A very large count is a marked estimate.
    pub async fn overview(&self) -> Result<Overview> {
        todo!()
    }

    /// The same with no estimates, which takes seconds for millions of rows.
    pub async fn exact_overview(&self) -> Result<Overview> {
        todo!()
    }

    /// The destinations of the overview alone.
    pub async fn destinations(&self) -> Result<Vec<DestinationOverview>> {
        todo!()
    }

    /// The backlog and the lag, and what was finished within `window`.
    pub async fn sample(&self, window: Duration) -> Result<Sample> {
        todo!()
    }

    /// The mean time to completion, and the failure rate of each event type, within `window`.
    pub async fn activity(&self, window: Duration) -> Result<Activity> {
        todo!()
    }

    /// One page of the messages that a filter chooses. No match is an empty page.
    ///
    /// # Errors
    /// `NotFound` for an unknown id or destination. `InvalidInput` for a bad limit or cursor.
    pub async fn list(&self, filter: &MessageFilter, paging: &Paging) -> Result<Page> {
        todo!()
    }

    /// The errors of the chosen messages that have failed or await a retry: the `limit` most
    /// common, in that order.
    ///
    /// # Errors
    /// `NotFound` for an unknown id or destination.
    pub async fn group_by_error(
        &self,
        filter: &MessageFilter,
        limit: usize,
    ) -> Result<Vec<ErrorGroup>> {
        todo!()
    }

    /// One message's story at each destination, and what would release it.
    ///
    /// # Errors
    /// `NotFound` if the outbox does not have it.
    pub async fn show(&self, message: MessageRef) -> Result<Story> {
        todo!()
    }

    /// Counts what an action would change, and changes nothing. With a `limit` it takes only the
    /// oldest so many. Messages that are saved later are never part of the plan.
    ///
    /// # Errors
    /// `NotFound` for an unknown id or destination. `IllegalChange` if the action does not apply
    /// to one of the filter's `ids`. `NothingMatched` if it would change nothing.
    pub async fn plan(
        &self,
        action: Action,
        filter: &MessageFilter,
        limit: Option<u64>,
    ) -> Result<Plan> {
        todo!()
    }

    /// Makes one batch of a planned change, in one transaction and in the order of the rows. Pass
    /// the plan's action and filter each time, first with its cursor and then with each `next`.
    ///
    /// After an interruption, go on from any cursor of the same plan, also in another process.
    /// One plan never replays a message twice. A new plan would.
    ///
    /// # Errors
    /// `InvalidInput` for a cursor that is not from a plan of this action. `NotFound` for an
    /// unknown destination.
    pub async fn apply(
        &self,
        action: Action,
        filter: &MessageFilter,
        cursor: &str,
    ) -> Result<Batch> {
        todo!()
    }

    /// Plans a change and applies all of it. Tells how many messages it changed.
    ///
    /// # Errors
    /// As for [`plan`](Self::plan). The batches before an error stay made.
    pub async fn change(&self, action: Action, filter: &MessageFilter) -> Result<u64> {
        todo!()
    }

    /// Stops all relays from sending to a destination, from their next round on. Its messages
    /// wait in order. Tells whether it was not paused before.
    ///
    /// # Errors
    /// `NotFound` for an unknown destination.
    pub async fn pause(&self, destination: &str) -> Result<bool> {
        todo!()
    }

    /// Ends a pause. Tells whether there was one.
    ///
    /// # Errors
    /// `NotFound` for an unknown destination.
    pub async fn resume(&self, destination: &str) -> Result<bool> {
        todo!()
    }

    /// Gives a destination, with all that it is owed, another name.
    ///
    /// # Errors
    /// `NotFound` for an unknown destination. `InvalidInput` for a name that is not allowed.
    /// `InUse` if the new name is taken, or a running relay has the old one.
    pub async fn rename(&self, destination: &str, new_name: &str) -> Result<()> {
        todo!()
    }

    /// Removes a destination, and skips one batch of what it was owed or had failed. Call it
    /// without a cursor, and then with each `next`. After an interruption, start again.
    ///
    /// # Errors
    /// `NotFound` for an unknown destination. `InUse` if a running relay has it, because that
    /// relay would register it again. `InvalidInput` for a bad cursor.
    pub async fn remove(&self, destination: &str, cursor: Option<&str>) -> Result<Batch> {
        todo!()
    }

    /// Closes the idle connections politely. A later call opens another.
    pub async fn close(&self) {}
}
