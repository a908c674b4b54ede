use sendoff::Outbox;
use sendoff::schedules::{ScheduleFilter, ScheduleStatus, ScheduleUpdate};
use sendoff_testkit::{Backend, FaultProxy, on_every_database, on_every_server};

use super::*;

on_every_database!(schedules_are_found_counted_and_paged);
on_every_server!(a_longer_page_takes_no_more_queries);

/// Two owners have 60 schedules each, added alternately. The first schedule is paused, and has 30
/// more history entries.
async fn fill(schedules: &Schedules) -> Vec<i64> {
    let all = (0..120).map(|n| daily(["7", "8"][n % 2], &format!("n{}", n / 2)));
    let ids = schedules.add_all(&Vec::from_iter(all)).await.unwrap();
    schedules.pause(ids[0]).await.unwrap();
    for n in 0..10 {
        let update = ScheduleUpdate::default().cron(format!("{n} * * * *"));
        let update = update.event_type(format!("E{n}")).payload(n.to_string());
        schedules.update(ids[0], &update).await.unwrap();
    }
    ids
}

fn filters() -> [(ScheduleFilter, u64); 5] {
    let all = ScheduleFilter::default;
    [
        (all(), 120),
        (all().owner("7"), 60),
        (all().owner("7").status(ScheduleStatus::Active), 59),
        (all().status(ScheduleStatus::Active), 119),
        (all().status(ScheduleStatus::Inactive), 1),
    ]
}

async fn schedules_are_found_counted_and_paged(backend: Backend) {
    let rig = Rig::new(backend).await;
    let schedules = local(&rig);
    let ids = fill(&schedules).await;
    assert_eq!(
        schedules.find("8", "n59").await.unwrap().unwrap().id,
        ids[119]
    );
    assert!(schedules.exists("7", "n0").await.unwrap());
    for (owner, name) in [("7", "N0"), ("7 ", "n0"), ("7", "n%"), ("7", "n0\0")] {
        assert_eq!(schedules.find(owner, name).await.unwrap(), None);
        assert!(!schedules.exists(owner, name).await.unwrap());
    }

    for (filter, count) in filters() {
        assert_eq!(schedules.count(&filter).await.unwrap(), count);
        let (mut seen, mut paging) = (Vec::new(), paging(20, None));
        while seen.is_empty() || paging.cursor.is_some() {
            let page = schedules.list(&filter, &paging).await.unwrap();
            assert!(!page.items.is_empty());
            seen.extend(page.items.iter().map(|schedule| schedule.id));
            paging.cursor = page.next;
        }
        assert_eq!(seen.len() as u64, count);
        assert!(seen.is_sorted_by(|a, b| a > b));
    }

    // Some pages end between entries that have the same time.
    let (mut seen, mut next) = (Vec::new(), None);
    while seen.is_empty() || next.is_some() {
        let page = schedules.history(ids[0], &paging(4, next)).await.unwrap();
        seen.extend(page.items.iter().map(|entry| (entry.changed_at, entry.id)));
        next = page.next;
    }
    assert_eq!(seen.len(), 38);
    assert!(seen.is_sorted_by(|a, b| a > b));

    for (paging, text) in [
        (paging(0, None), "limit"),
        (paging(1, Some("x".into())), "cursor"),
    ] {
        let all = ScheduleFilter::default();
        assert_refused(
            schedules.list(&all, &paging).await,
            ErrorKind::InvalidInput,
            text,
        );
        assert_refused(
            schedules.history(ids[0], &paging).await,
            ErrorKind::InvalidInput,
            text,
        );
    }
}

async fn a_longer_page_takes_no_more_queries(backend: Backend) {
    let rig = Rig::new(backend).await;
    let id = fill(&local(&rig)).await[0];
    let proxy = FaultProxy::to(rig.database.url()).await;
    let schedules = match backend {
        Backend::Postgres => {
            Outbox::new(sqlx::PgPool::connect_lazy(proxy.url()).unwrap()).schedules()
        }
        _ => Outbox::new(sqlx::MySqlPool::connect_lazy(proxy.url()).unwrap()).schedules(),
    };
    let queries = async |filter: Option<&ScheduleFilter>, limit| {
        let (before, paging) = (proxy.selects(), paging(limit, None));
        let length = match filter {
            Some(filter) => schedules.list(filter, &paging).await.unwrap().items.len(),
            None => schedules.history(id, &paging).await.unwrap().items.len(),
        };
        assert_eq!(length, limit);
        proxy.selects() - before
    };
    let filters = filters();
    for filter in filters[..4]
        .iter()
        .map(|(filter, _)| Some(filter))
        .chain([None])
    {
        // The first call also logs in.
        queries(filter, 1).await;
        let (short, long) = (queries(filter, 2).await, queries(filter, 35).await);
        assert!(short > 0);
        assert_eq!(short, long, "{filter:?}");
    }
}
