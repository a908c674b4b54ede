//! The routes for schedules.

use axum::Json;
use axum::extract::Path;
use axum::response::Response;
use sendoff::operations::Paging;
use sendoff::schedules::{
    NewSchedule, Schedule, ScheduleFilter, ScheduleUpdate, Schedules, SyncReport,
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::body::Body;
use super::changes::EmptyBody;
use super::parameters::{OutboxRequest, Parameters};
use super::reads::json;
use crate::problem::{Problem, Result};

fn id(Path(text): Path<String>) -> Result<i64> {
    text.parse().map_err(|_| {
        Problem::bad_request(format!(
            "{text:?} is not a schedule id; use a number such as 12"
        ))
    })
}

fn paging(query: &mut Parameters) -> Result<Paging> {
    let mut paging = Paging::default();
    (paging.limit, paging.cursor) = (query.limit()?, query.text("cursor")?);
    Ok(paging)
}

async fn change<F, T>(call: OutboxRequest, change: impl FnOnce(Schedules) -> F) -> Result<Json<T>>
where
    F: Future<Output = Result<T, sendoff::Error>> + Send + 'static,
    T: Send + 'static,
{
    let changed = call
        .finish()?
        .change(|operations| change(operations.schedules().clone()));
    changed.await.map(Json)
}

pub(super) async fn list(mut call: OutboxRequest) -> Result<Response> {
    let (query, filter) = (&mut call.query, ScheduleFilter::default());
    let filter = query
        .text("owner")?
        .into_iter()
        .fold(filter, ScheduleFilter::owner);
    let filter = query
        .text("name")?
        .into_iter()
        .fold(filter, ScheduleFilter::name);
    let filter = query
        .one("status", str::parse)?
        .into_iter()
        .fold(filter, ScheduleFilter::status);
    let mut paging = paging(query)?;
    paging.oldest_first = true;

    let (outbox, cache_key) = (call.finish()?, format!("schedules {filter:?} {paging:?}"));
    let answer = outbox.read(&cache_key, |operations| async move {
        let page = operations.schedules().list(&filter, &paging).await?;
        let total = operations.schedules().count(&filter).await?;
        Ok(json!({"schedules": page.items, "total": total, "next": page.next}))
    });
    answer.await.map(json)
}

pub(super) async fn show(call: OutboxRequest, path: Path<String>) -> Result<Json<Schedule>> {
    let (outbox, id) = (call.finish()?, id(path)?);
    Ok(Json(outbox.operations.schedules().get(id).await?))
}

pub(super) async fn history(mut call: OutboxRequest, path: Path<String>) -> Result<Json<Value>> {
    let (paging, outbox, id) = (paging(&mut call.query)?, call.finish()?, id(path)?);
    let page = outbox.operations.schedules().history(id, &paging).await?;
    Ok(Json(json!({"history": page.items, "next": page.next})))
}

pub(super) async fn add(
    call: OutboxRequest,
    Body(new): Body<NewSchedule>,
) -> Result<Json<Schedule>> {
    change(call, |schedules| async move { schedules.add(&new).await }).await
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Import {
    schedules: Vec<NewSchedule>,
}

pub(super) async fn import(call: OutboxRequest, Body(all): Body<Import>) -> Result<Json<Value>> {
    let add = |schedules: Schedules| async move {
        Ok(json!({"ids": schedules.add_all(&all.schedules).await?}))
    };
    change(call, add).await
}

pub(super) async fn update(
    call: OutboxRequest,
    path: Path<String>,
    Body(update): Body<ScheduleUpdate>,
) -> Result<Json<Schedule>> {
    let id = id(path)?;
    change(call, |schedules| async move {
        schedules.update(id, &update).await
    })
    .await
}

pub(super) async fn pause(
    call: OutboxRequest,
    path: Path<String>,
    _: Body<EmptyBody>,
) -> Result<Json<Schedule>> {
    let id = id(path)?;
    change(call, |schedules| async move { schedules.pause(id).await }).await
}

pub(super) async fn resume(
    call: OutboxRequest,
    path: Path<String>,
    _: Body<EmptyBody>,
) -> Result<Json<Schedule>> {
    let id = id(path)?;
    change(call, |schedules| async move { schedules.resume(id).await }).await
}

pub(super) async fn delete(
    call: OutboxRequest,
    path: Path<String>,
    _: Body<EmptyBody>,
) -> Result<Json<Value>> {
    let id = id(path)?;
    let delete = |schedules: Schedules| async move {
        schedules.delete(id).await.map(|()| json!({"deleted": id}))
    };
    change(call, delete).await
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct SyncRequest {
    dry_run: bool,
}

/// A sync can take minutes, so it bypasses `Outbox::change`, which would make other changes wait.
pub(super) async fn sync(
    call: OutboxRequest,
    Body(request): Body<SyncRequest>,
) -> Result<Json<SyncReport>> {
    let schedules = call.finish()?.operations.schedules().clone();
    let task = tokio::spawn(async move { schedules.sync(request.dry_run).await });
    Ok(Json(task.await.map_err(Problem::internal)??))
}
