use futures_util::future::join_all;
use sendoff::ErrorKind::{IllegalChange, InvalidSchedule, NameTaken, NotFound, StaleVersion};
use sendoff::schedules::{Runner, ScheduleStatus, ScheduleUpdate};
use sendoff_testkit::{Backend, on_every_database, on_every_server};

use super::*;
use crate::rig::SECOND;

on_every_database!(
    one_of_32_registrations_wins,
    each_changed_field_has_its_history,
    a_change_commits_or_rolls_back_with_its_caller,
    what_is_refused_leaves_nothing,
);
on_every_server!(an_open_registration_holds_up_only_its_owner);

fn at_aws(runner: Runner) -> ScheduleSettings {
    ScheduleSettings::default().runner(runner)
}

async fn one_of_32_registrations_wins(backend: Backend) {
    let rig = Rig::new(backend).await;
    // Each handle has its own connections, as separate processes would.
    let register = |_| {
        let schedules = schedules(&rig, at_aws(Runner::EventBridge));
        tokio::spawn(async move { schedules.add(&daily("new", "매일")).await })
    };
    let outcomes = join_all((0..32).map(register))
        .await
        .into_iter()
        .map(Result::unwrap);
    let (won, lost): (Vec<_>, Vec<_>) = outcomes.partition(Result::is_ok);
    assert_eq!((won.len(), stored(&rig).await), (1, [1, 7, 1]));
    for outcome in lost {
        assert_refused(outcome, NameTaken, "매일");
    }
}

async fn an_open_registration_holds_up_only_its_owner(backend: Backend) {
    let rig = Rig::new(backend).await;
    let schedules = local(&rig);
    with_outbox!(&rig, |_outbox, pool| {
        let (mut first, mut second) = (pool.begin().await.unwrap(), pool.begin().await.unwrap());
        // On MySQL this starts a snapshot that will not contain the other transaction's schedule.
        sqlx::query("SELECT 1 FROM outbox_schedules")
            .fetch_all(&mut *second)
            .await
            .unwrap();
        schedules
            .within(&mut first)
            .add(&daily("7", "a"))
            .await
            .unwrap();
        for owner in ["6", "8"] {
            schedules.add(&daily(owner, "a")).await.unwrap();
        }
        let mut other = rig.database.connect().await;
        let lock = "SELECT 1 FROM outbox_schedule_owners WHERE owner = '6' FOR UPDATE NOWAIT";
        let mut third = pool.begin().await.unwrap();
        schedules
            .within(&mut third)
            .add(&daily("6", "b"))
            .await
            .unwrap();
        assert!(other.try_execute(lock).await.is_err());
        third.commit().await.unwrap();
        other.execute(lock).await;

        let late = async { schedules.within(&mut second).add(&daily("7", "a")).await };
        let (late, committed) = tokio::join!(late, first.commit());
        committed.unwrap();
        assert_refused(late, NameTaken, r#""7" already has a schedule named "a""#);
    });
}

async fn each_changed_field_has_its_history(backend: Backend) {
    let (rig, clock) = Rig::with_clock(backend).await;
    let schedules = local(&rig);
    let added = schedules.add(&daily("7", "daily")).await.unwrap();
    let id = added.id;
    assert_eq!(
        (added.status, &added.rule_name, added.version),
        (ScheduleStatus::Active, &None, 1)
    );
    assert_eq!(schedules.get(id).await.unwrap(), added);

    clock.advance(SECOND);
    let update = (ScheduleUpdate::default().name("nightly").cron("0 4 * * *"))
        .time_zone("asia/seoul")
        .event_type("CRAWL_DUE")
        .payload("{ \"n\":1.10 }")
        .if_version(1);
    let updated = schedules.update(id, &update).await.unwrap();
    assert_eq!(
        (updated.created_at, updated.updated_at),
        (added.created_at, added.created_at + SECOND)
    );
    assert_eq!(schedules.get(id).await.unwrap(), updated);
    let changes = [
        "payload >{ \"n\":1.10 }",
        "time_zone UTC>Asia/Seoul",
        "cron 0 3 * * ? *>0 4 * * *",
        "name daily>nightly",
        "status >ACTIVE",
    ];
    assert_eq!(history(&schedules, id, 5).await, changes);

    let before = stored(&rig).await;
    assert_refused(
        schedules.update(id, &update).await,
        StaleVersion,
        "at version 2, not 1",
    );
    assert_eq!(
        schedules.update(id, &update.if_version(2)).await.unwrap(),
        updated
    );
    assert_eq!(schedules.resume(id).await.unwrap(), updated);
    assert_eq!(stored(&rig).await, before);

    let paused = schedules.pause(id).await.unwrap();
    assert_eq!((paused.next_at, paused.next.len()), (None, 0));
    assert_eq!(schedules.resume(id).await.unwrap().next, updated.next);
    schedules.delete(id).await.unwrap();
    let changes = [
        "status ACTIVE>DELETED",
        "status INACTIVE>ACTIVE",
        "status ACTIVE>INACTIVE",
    ];
    assert_eq!(history(&schedules, id, 3).await, changes);
    assert_refused(schedules.delete(id).await, NotFound, "no schedule 1");
    assert_refused(
        schedules.history(99, &paging(1, None)).await,
        NotFound,
        "no schedule 99",
    );
    assert_ne!(schedules.add(&daily("7", "nightly")).await.unwrap().id, id);
}

async fn a_change_commits_or_rolls_back_with_its_caller(backend: Backend) {
    let rig = Rig::new(backend).await;
    let schedules = schedules(&rig, at_aws(Runner::EventBridgeScheduler));
    with_outbox!(&rig, |_outbox, pool| {
        for commits in [false, true] {
            let mut tx = pool.begin().await.unwrap();
            let mut changes = schedules.within(&mut tx);
            let ids = changes
                .add_all(&[daily("7", "a"), daily("7", "b")])
                .await
                .unwrap();
            changes
                .update(ids[0], &ScheduleUpdate::default().cron("@hourly"))
                .await
                .unwrap();
            changes.delete(ids[1]).await.unwrap();
            assert_eq!(stored(&rig).await, [0; 3]);
            match commits {
                true => tx.commit().await.unwrap(),
                false => tx.rollback().await.unwrap(),
            }
        }
    });
    assert_eq!(stored(&rig).await, [1, 16, 4]);
}

async fn what_is_refused_leaves_nothing(backend: Backend) {
    let rig = Rig::new(backend).await;
    let schedules = schedules(&rig, at_aws(Runner::EventBridge));
    // Names compare exactly.
    let names = ["a", "A", "á", "a ", "'; --"].map(|name| daily("7", name));
    let id = schedules.add_all(&names).await.unwrap()[0];
    let before = stored(&rig).await;

    let timed = |cron| NewSchedule::new("8", "b", cron, "E");
    for (new, kind, text) in [
        (daily("7", "a"), NameTaken, "already has"),
        (daily("8", "fine"), NameTaken, "twice"),
        (daily(" ", "b"), InvalidSchedule, "owner is"),
        (daily("8", "b\n"), InvalidSchedule, "control characters"),
        (daily("8", &"가".repeat(256)), InvalidSchedule, "255"),
        (
            NewSchedule::new("8", "b", "@daily", ""),
            InvalidSchedule,
            "event_type is blank",
        ),
        (timed("0 25 * * *"), InvalidSchedule, "hour field"),
        (timed("0 0 30 2 *"), InvalidSchedule, "never fires"),
        (timed("0 0 1 * 1"), InvalidSchedule, "cannot express"),
        (
            timed("@daily").time_zone("Mars/Base"),
            InvalidSchedule,
            "Mars/Base",
        ),
        (
            timed("@daily").time_zone("Asia/Seoul"),
            InvalidSchedule,
            "only UTC",
        ),
        (timed("@daily").payload("{"), InvalidSchedule, "not JSON"),
        (
            timed("@daily").payload("1".repeat(8193)),
            InvalidSchedule,
            "8192",
        ),
    ] {
        assert_refused(
            schedules.add_all(&[daily("8", "fine"), new]).await,
            kind,
            text,
        );
    }
    let update = ScheduleUpdate::default;
    assert_refused(
        schedules.update(id, &update().name("A")).await,
        NameTaken,
        "\"A\"",
    );
    let past = update().cron("0 0 1 1 ? 1999");
    assert_refused(
        schedules.update(id, &past).await,
        InvalidSchedule,
        "never fires",
    );
    assert_refused(schedules.pause(id).await, IllegalChange, "PENDING");
    assert_refused(schedules.resume(id).await, IllegalChange, "PENDING");
    assert_eq!(stored(&rig).await, before);

    // The database itself keeps both unique.
    for assignment in ["name = 'same'", "rule_name = 'same'"] {
        let sql = format!("UPDATE outbox_schedules SET {assignment}");
        let error = rig.database.try_execute(sql).await.unwrap_err();
        assert!(error.as_database_error().unwrap().is_unique_violation());
    }
}
