use sendoff::schedules::{Missed, ScheduleUpdate};
use sendoff_testkit::{Backend, on_every_database, on_every_server};

use super::*;
use crate::rig::{DAY, Running, SECOND, drain};
use crate::sink::Sink;

on_every_database!(
    a_tick_fires_once_and_never_early,
    missed_ticks_follow_the_setting
);
on_every_server!(a_locked_or_unreadable_schedule_holds_up_no_other);

/// Runs a relay until the outbox is empty, and returns the times of the ticks that it delivered.
async fn fired(rig: &Rig, missed: Missed) -> String {
    let sink = Sink::accepting();
    drain(relay(rig, ScheduleSettings::default().missed(missed)).destination("all", sink.clone()))
        .await;
    let seen = sink.seen();
    let times = seen
        .deliveries
        .iter()
        .map(|d| &d.message().headers()["schedule-time"][8..16]);
    Vec::from_iter(times).join(" ")
}

async fn a_tick_fires_once_and_never_early(backend: Backend) {
    let (rig, clock) = Rig::with_clock(backend).await;
    let schedules = local(&rig);
    let new = NewSchedule::new("7", "매일", "47 10 * * *", "CRAWL_DUE").time_zone("Asia/Seoul");
    let id = schedules.add(&new).await.unwrap().id;
    clock.advance(19 * SECOND);
    assert_eq!(fired(&rig, Missed::Once).await, "");

    let sink = Sink::accepting();
    let running = Running::start(rig.relay().destination("all", sink.clone())).await;
    clock.advance(SECOND);
    sink.wait_for(1).await;
    running.stop().await;
    let tick = sink.seen().deliveries[0].message().clone();
    assert_eq!(
        (
            tick.aggregate_type(),
            tick.aggregate_id(),
            tick.event_type()
        ),
        ("SCHEDULE", "1", "CRAWL_DUE")
    );
    assert_eq!(
        tick.payload().parse::<serde_json::Value>().unwrap(),
        serde_json::json!({"schedule_id": 1, "owner": "7", "name": "매일", "event_type": "CRAWL_DUE"})
    );
    assert_eq!(
        Vec::from_iter(tick.headers().values()),
        ["매일", "7", "2001-09-09T01:47:00Z"]
    );
    assert_eq!(fired(&rig, Missed::Once).await, "");

    // A change of the payload keeps a tick that is due, and a pause drops the ticks that fall
    // within it.
    clock.advance(DAY);
    schedules
        .update(id, &ScheduleUpdate::default().payload("1"))
        .await
        .unwrap();
    assert_eq!(fired(&rig, Missed::Once).await, "10T01:47");
    schedules.pause(id).await.unwrap();
    clock.advance(DAY);
    assert_eq!(fired(&rig, Missed::All).await, "");
    schedules.resume(id).await.unwrap();
    clock.advance(DAY);
    assert_eq!(fired(&rig, Missed::All).await, "12T01:47");
}

async fn missed_ticks_follow_the_setting(backend: Backend) {
    let (rig, clock) = Rig::with_clock(backend).await;
    let schedules = local(&rig);
    let new = NewSchedule::new("7", "a", "0 0 10-25 9 ? 2001", "E");
    let id = schedules.add(&new).await.unwrap().id;
    for (missed, wanted) in [
        (Missed::Once, "10T00:00"),
        (Missed::All, "13T00:00 14T00:00 15T00:00"),
        (Missed::Skip, ""),
    ] {
        clock.advance(3 * DAY);
        assert_eq!(fired(&rig, missed).await, wanted);
    }
    // To half a minute past midnight.
    clock.advance(3 * DAY - 6370 * SECOND);
    assert_eq!(fired(&rig, Missed::Skip).await, "21T00:00");
    clock.advance(30 * DAY);
    assert_eq!(fired(&rig, Missed::Once).await, "22T00:00");
    assert_eq!(schedules.get(id).await.unwrap().next_at, None);
}

async fn a_locked_or_unreadable_schedule_holds_up_no_other(backend: Backend) {
    let (rig, clock) = Rig::with_clock(backend).await;
    let all = ["locked", "unreadable", "fine"].map(|name| daily("7", name));
    let ids = local(&rig).add_all(&all).await.unwrap();
    let garble = format!(
        "UPDATE outbox_schedules SET cron = 'junk' WHERE id = {}",
        ids[1]
    );
    rig.database.execute(garble).await;
    let mut holder = rig.database.connect().await;
    holder
        .execute(format!(
            "BEGIN; SELECT 1 FROM outbox_schedules WHERE id = {} FOR UPDATE",
            ids[0]
        ))
        .await;
    clock.advance(DAY);
    assert_eq!(fired(&rig, Missed::Once).await, "09T03:00");
    holder.execute("COMMIT").await;
    assert_eq!(fired(&rig, Missed::Once).await, "09T03:00");
}
