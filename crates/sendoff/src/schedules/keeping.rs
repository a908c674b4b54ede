//! Keeps an outside service's rules in step, as a destination of the relay.
//!
//! A message says only which schedule changed. Its delivery makes the rule equal to the row as it
//! is now, so a repeat, a late delivery or a crash between two calls does no harm.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use sendoff_core::{
    Delivery, Destination, Difference, Failure, FailureKind, Message, Rule, Runner,
};

use super::row::Edit;
use super::service::Service;
use super::sql::Choice;
use super::{ScheduleRow, ScheduleStatus, Schedules};
use crate::error::{ErrorKind, Result};
use crate::model::RULE_CHANGES;
use crate::{DestinationSettings, OnFailure, Relay, RetryPolicy};

/// How many rules are worked on at a time.
pub(super) const CONCURRENCY: usize = 4;
/// How often a rule is written again because its schedule changed meanwhile.
const TRIES: usize = 3;

/// The name of a runner's destination, and the event type of its messages.
fn address(runner: Runner) -> String {
    format!("sendoff.{runner}")
}

pub(super) fn change_message(id: i64, runner: Runner) -> Message {
    let payload = format!(r#"{{"schedule_id":{id}}}"#);
    Message::new(RULE_CHANGES, id.to_string(), address(runner), payload)
}

/// What the database says of one rule.
pub(super) struct Wanted {
    /// What the names of all the outbox's rules start with.
    pub prefix: String,
    pub name: String,
    /// `None` if there should be no such rule.
    pub rule: Option<Rule>,
    row: Option<ScheduleRow>,
}

impl Wanted {
    /// Whether the schedule is yet to learn that its rule exists.
    pub fn is_unrecorded(&self) -> bool {
        self.row.as_ref().is_some_and(|row| {
            row.status == ScheduleStatus::Pending || row.rule_name.as_ref() != Some(&self.name)
        })
    }
}

pub(super) struct Keeper {
    pub schedules: Schedules,
    pub service: Arc<dyn Service>,
    /// A target whose rules the operator has declared to be ours.
    pub old_target: Option<String>,
    /// A rule of this prefix has been seen to be ours.
    pub proven_prefix: OnceLock<String>,
}

impl Schedules {
    pub(super) fn keeper(&self) -> Option<Keeper> {
        Some(Keeper {
            schedules: self.clone(),
            service: self.0.settings.service.clone()?,
            old_target: None,
            proven_prefix: OnceLock::new(),
        })
    }

    /// Has a relay fire the local schedules, and keep the service's rules in step.
    pub(crate) fn join(&self, relay: Relay) -> Relay {
        let relay = relay.with_missed(self.0.settings.missed);
        let Some(keeper) = self.keeper() else {
            return relay;
        };
        let name = address(keeper.service.runner());
        // It never gives up, since a quota or a right can be mended at AWS at any time.
        let retry = (RetryPolicy::default().unlimited())
            .initial_backoff(Duration::from_secs(1))
            .multiplier(2.0)
            .max_backoff(Duration::from_secs(60));
        let settings = DestinationSettings::default()
            .aggregates([RULE_CHANGES])
            .events([&name])
            .concurrency(CONCURRENCY)
            .timeout(Duration::from_secs(120))
            .on_failure(OnFailure::Continue)
            .retry(retry);
        relay.destination(&name, keeper).configure(&name, settings)
    }
}

impl Keeper {
    pub async fn wanted(&self, id: i64) -> Result<Wanted> {
        let mut store = self.schedules.0.readers.take().await?;
        let prefix = store.schedules().rule_prefix().await?;
        let name = format!("{prefix}{id}");
        let found = store.schedules().one(Choice::Id(id)).await?;
        let row = store.end(found)?.map(|(row, _)| row);
        let row = row.filter(|row| row.runner == self.service.runner());
        let rule = row.as_ref().map(|row| row.rule(&name)).transpose()?;
        Ok(Wanted {
            prefix,
            name,
            rule,
            row,
        })
    }

    /// Brings one rule in step, and notes the outcome in its schedule.
    pub async fn keep(&self, id: i64) -> Result<(), Failure> {
        let kept = self.converge(id).await.map_err(|error| match error.kind() {
            ErrorKind::InvalidSchedule => Failure::permanent(error),
            _ => Failure::unavailable(error),
        });
        kept?
    }

    /// The outer error is the database's, and the inner one the service's.
    async fn converge(&self, id: i64) -> Result<Result<(), Failure>> {
        let mut wanted = self.wanted(id).await?;
        for _ in 0..TRIES {
            if let Err(failure) = self.write(&wanted).await {
                self.note(&wanted, Some(failure.to_string())).await?;
                return Ok(Err(failure));
            }
            // A relay and `sync` may both be at it, and this write may have undone a newer one.
            let written = std::mem::replace(&mut wanted, self.wanted(id).await?);
            if written.rule == wanted.rule {
                self.note(&wanted, None).await?;
                return self.record(id, &wanted).await.map(Ok);
            }
        }
        let reason = format!("schedule {id} keeps changing while its rule is written");
        Ok(Err(Failure::new(FailureKind::Rejected, reason)))
    }

    async fn write(&self, wanted: &Wanted) -> Result<(), Failure> {
        let Some(rule) = &wanted.rule else {
            self.require_ours(wanted, &[Difference::LeftOver]).await?;
            return self.service.remove(&wanted.name).await;
        };
        // A needless write could start a rate's count again.
        let differences = self.service.compare(rule).await?;
        if differences.is_empty() {
            return Ok(());
        }
        self.require_ours(wanted, &differences).await?;
        self.service.put(rule, &differences).await
    }

    async fn note(&self, wanted: &Wanted, error: Option<String>) -> Result<()> {
        let Some(row) = wanted.row.as_ref().filter(|row| row.error != error) else {
            return Ok(());
        };
        let mut store = self.schedules.0.writers.take().await?;
        store.schedules().set_error(row, error.as_deref()).await?;
        store.end(())
    }

    async fn record(&self, id: i64, wanted: &Wanted) -> Result<()> {
        if !wanted.is_unrecorded() {
            return Ok(());
        }
        let edit = Edit::RuleExists(self.service.runner(), &wanted.name);
        match self.schedules.edit(id, edit).await {
            // It has just been deleted, and that has a message of its own.
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            outcome => outcome.map(drop),
        }
    }
}

impl Destination for Keeper {
    async fn send(&self, batch: &[Delivery]) -> Vec<Result<(), Failure>> {
        let mut results = Vec::new();
        for delivery in batch {
            results.push(match delivery.message().aggregate_id().parse() {
                Ok(id) => self.keep(id).await,
                Err(_) => Err(Failure::permanent("its aggregate id is no schedule's id")),
            });
        }
        results
    }
}
