//! The routes that change messages or destinations. Each request changes at most one batch.

use std::num::NonZeroU64;

use axum::Json;
use axum::extract::Path;
use sendoff::Operations;
use sendoff::operations::{Action, Batch, MessageFilter};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::body::Body;
use super::filter;
use super::parameters::{OutboxRequest, Parameters};
use crate::problem::{Problem, Result};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Change {
    filter: Map<String, Value>,
    all: bool,
    limit: Option<NonZeroU64>,
    dry_run: bool,
    cursor: Option<String>,
}

#[derive(Serialize)]
pub(super) struct Progress {
    action: Action,
    count: Option<u64>,
    changed: u64,
    next: Option<String>,
}

impl Change {
    fn take_filter(&mut self) -> Result<MessageFilter> {
        let mut parameters = Parameters::of_object(std::mem::take(&mut self.filter))?;
        let filter = filter::read(&mut parameters)?;
        parameters.finish()?;
        if filter == MessageFilter::default() && !self.all {
            let detail = r#"no messages are selected; send a "filter", or "all": true"#;
            return Err(Problem::bad_request(detail));
        }
        if self.dry_run && self.cursor.is_some() {
            return Err(Problem::bad_request(
                "a dry run counts from the start; leave out either dry_run or cursor",
            ));
        }
        Ok(filter)
    }

    async fn apply(
        self,
        action: Action,
        filter: MessageFilter,
        operations: Operations,
    ) -> Result<Progress, sendoff::Error> {
        let (count, cursor) = match self.cursor {
            Some(cursor) => (None, cursor),
            None => {
                let limit = self.limit.map(NonZeroU64::get);
                let plan = operations.plan(action, &filter, limit).await?;
                (Some(plan.count), plan.cursor)
            }
        };
        let (changed, next) = if self.dry_run {
            (0, Some(cursor))
        } else {
            let batch = operations.apply(action, &filter, &cursor).await?;
            (batch.changed, batch.next)
        };
        Ok(Progress {
            action,
            count,
            changed,
            next,
        })
    }
}

pub(super) async fn messages(
    action: Action,
    call: OutboxRequest,
    Body(mut change): Body<Change>,
) -> Result<Json<Progress>> {
    let (outbox, filter) = (call.finish()?, change.take_filter()?);
    let progress = outbox.change(|operations| change.apply(action, filter, operations));
    progress.await.map(Json)
}

/// A body that must have no fields, so that `dry_run` is an error on a route that has no dry run.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct EmptyBody {}

pub(super) async fn pause(
    call: OutboxRequest,
    Path(name): Path<String>,
    _: Body<EmptyBody>,
) -> Result<Json<Value>> {
    let pause = |operations: Operations| async move { operations.pause_destination(&name).await };
    Ok(Json(
        json!({"changed": call.finish()?.change(pause).await?}),
    ))
}

pub(super) async fn resume(
    call: OutboxRequest,
    Path(name): Path<String>,
    _: Body<EmptyBody>,
) -> Result<Json<Value>> {
    let resume = |operations: Operations| async move { operations.resume_destination(&name).await };
    Ok(Json(
        json!({"changed": call.finish()?.change(resume).await?}),
    ))
}

#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Rename {
    name: String,
}

pub(super) async fn rename(
    call: OutboxRequest,
    Path(old): Path<String>,
    Body(new): Body<Rename>,
) -> Result<Json<Rename>> {
    let rename = |operations: Operations| async move {
        operations.rename_destination(&old, &new.name).await?;
        Ok(Json(new))
    };
    call.finish()?.change(rename).await
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Removal {
    cursor: Option<String>,
}

pub(super) async fn remove(
    call: OutboxRequest,
    Path(name): Path<String>,
    Body(Removal { cursor }): Body<Removal>,
) -> Result<Json<Batch>> {
    let remove = |operations: Operations| async move {
        operations
            .remove_destination(&name, cursor.as_deref())
            .await
    };
    call.finish()?.change(remove).await.map(Json)
}
