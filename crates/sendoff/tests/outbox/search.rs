//! Listing messages by a filter, grouping them by error, and the statistics.

use sendoff::Status::{Completed, Failed, Pending, Processing};
use sendoff::operations::{Action, MessageFilter, MessageRef, Paging};
use sendoff::{Clock, ErrorKind, Failure, Message, Operations};
use sendoff_testkit::{Backend, on_every_database};
use serde_json::json;

use crate::rig::{Rig, SECOND, drain, filter, message, messages};
use crate::sink::{Act, Sink};

on_every_database!(
    filters_match_and_counts_add_up,
    a_large_table_is_searched_in_windows_and_estimated,
);

/// The row numbers of all pages, and how many pages that took.
pub async fn walk(
    operations: &Operations,
    filter: &MessageFilter,
    limit: usize,
    oldest_first: bool,
) -> (Vec<i64>, usize) {
    let (mut rows, mut pages, mut paging) = (Vec::new(), 0, Paging::default());
    (paging.limit, paging.oldest_first) = (limit, oldest_first);
    while pages == 0 || paging.cursor.is_some() {
        let page = operations.list(filter, &paging).await.unwrap();
        assert!(page.messages.len() <= limit);
        rows.extend(page.messages.iter().map(|message| message.row));
        (pages, paging.cursor) = (pages + 1, page.next);
    }
    (rows, pages)
}

async fn filters_match_and_counts_add_up(backend: Backend) {
    let (rig, clock) = Rig::with_clock(backend).await;
    let billing = Sink::new(|label, _| match label {
        "b1" => Act::Fail(Failure::permanent("100% of a_b isn't? \\ <b>")),
        "c1" | "d1" => Act::Fail(Failure::permanent("1000 of axb")),
        _ => Act::Accept,
    });
    let relay = || {
        rig.relay()
            .destination("billing", billing.clone())
            .destination("mail", Sink::accepting())
    };
    let ids = rig.save(messages("a1 b1 b2 c1")).await;
    clock.advance(10 * SECOND);
    drain(relay()).await;
    clock.advance(60 * SECOND);
    let (middle, operations) = (clock.now(), rig.operations());
    operations.pause_destination("mail").await.unwrap();
    rig.save(messages("d1")).await;
    drain(relay()).await;
    let later = message("e1").with_scheduled_at(middle + 99 * SECOND);
    rig.save([Message::new("USER", "a", "U_%", "{}"), later])
        .await;

    let text = |text: &str| Some(text.to_owned());
    let at = |name, status| filter(|f| (f.destination, f.status) = (text(name), status));
    let cases: &[(MessageFilter, &[i64])] = &[
        (MessageFilter::default(), &[1, 2, 3, 4, 5, 6, 7]),
        (
            filter(|f| f.ids = vec![MessageRef::Row(5), ids[0].into(), MessageRef::Row(1)]),
            &[1, 5],
        ),
        (filter(|f| f.status = Some(Pending)), &[6, 7]),
        (filter(|f| f.status = Some(Processing)), &[3, 5]),
        (filter(|f| f.status = Some(Completed)), &[1]),
        (filter(|f| f.status = Some(Failed)), &[2, 4]),
        (at("mail", None), &[1, 2, 3, 4, 5]),
        (at("mail", Some(Completed)), &[1, 2, 3, 4]),
        (at("mail", Some(Failed)), &[]),
        (at("billing", Some(Processing)), &[3]),
        (at("billing", Some(Failed)), &[2, 4, 5]),
        (filter(|f| f.aggregate_id = text("a")), &[1, 6]),
        (
            filter(|f| (f.aggregate_id, f.aggregate_type) = (text("a"), text("ORDER"))),
            &[1],
        ),
        (filter(|f| f.aggregate_type = text("USER")), &[6]),
        (filter(|f| f.event_type = text("U_%")), &[6]),
        (filter(|f| f.event_type = text("%")), &[]),
        (filter(|f| f.aggregate_id = text("A")), &[]),
        (filter(|f| f.aggregate_id = text("a ")), &[]),
        (filter(|f| f.aggregate_id = text("a\0")), &[]),
        (filter(|f| f.error = text("100")), &[2, 4, 5]),
        (filter(|f| f.error = text("100%")), &[2]),
        (filter(|f| f.error = text("a_b isn't? \\")), &[2]),
        (filter(|f| f.error = text("AXB")), &[]),
        (filter(|f| f.exact_error = text("1000 of axb")), &[4, 5]),
        (filter(|f| f.exact_error = text("1000 of")), &[]),
        (filter(|f| f.exact_error = text("1000 of AXB")), &[]),
        (
            filter(|f| (f.exact_error, f.error) = (text("1000 of axb"), text("100%"))),
            &[],
        ),
        (filter(|f| f.error = text("100\0")), &[]),
        (
            filter(|f| (f.error, f.destination) = (text("100"), text("mail"))),
            &[],
        ),
        (filter(|f| f.since = Some(middle)), &[5, 6, 7]),
        (filter(|f| f.until = Some(middle)), &[1, 2, 3, 4]),
        (filter(|f| f.failed_since = Some(middle)), &[5]),
        (filter(|f| f.eligible_for = Some(Action::Retry)), &[2, 4, 5]),
        (
            filter(|f| f.eligible_for = Some(Action::Skip)),
            &[2, 3, 4, 5, 6, 7],
        ),
        (filter(|f| f.eligible_for = Some(Action::Replay)), &[1]),
    ];
    for (filter, wanted) in cases {
        assert_eq!(
            walk(&operations, filter, 2, true).await.0,
            *wanted,
            "{filter:?}"
        );
        let (newest_first, _) = walk(&operations, filter, 2, false).await;
        assert!(
            newest_first.iter().rev().eq(*wanted),
            "{filter:?} gave {newest_first:?}"
        );
    }
    for (limit, cursor) in [(0, None), (1001, None), (1, text("1 OR 1"))] {
        let mut paging = Paging::default();
        (paging.limit, paging.cursor) = (limit, cursor);
        let error = operations.list(&cases[0].0, &paging).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidInput);
    }

    let groups = async |filter| -> Vec<_> {
        let groups = operations.group_by_error(&filter, 9).await.unwrap();
        groups
            .iter()
            .map(|group| (group.first_row, group.failed, group.retrying))
            .collect()
    };
    assert_eq!(groups(at("billing", None)).await, [(4, 2, 0), (2, 1, 0)]);
    assert_eq!(
        groups(filter(
            |f| (f.error, f.aggregate_id) = (text("axb"), text("d"))
        ))
        .await,
        [(5, 1, 0)]
    );
    assert_eq!(groups(at("mail", None)).await, []);

    let page = operations
        .list(&at("billing", Some(Failed)), &Paging::default())
        .await
        .unwrap();
    let newest = &page.messages[0];
    assert_eq!(
        (
            &newest.waiting_destinations[0][..],
            &newest.failed_destinations[0][..]
        ),
        ("mail", "billing")
    );
    let overview = json!(operations.overview().await.unwrap());
    for (key, wanted) in [
        ("at", json!("2001-09-09T01:47:50Z")),
        ("backlog", json!(3)),
        ("scheduled", json!(1)),
        ("held", json!(1)),
        ("lag_seconds", json!(70.0)),
        ("failed_last_minute", json!(0)),
        ("estimated", json!([])),
    ] {
        assert_eq!(overview[key], wanted, "{key}");
    }
    let sample = operations.sample(61 * SECOND).await.unwrap();
    assert_eq!((sample.backlog, sample.completed, sample.failed), (3, 1, 2));
    let activity = operations.activity(3600 * SECOND).await.unwrap();
    assert_eq!(activity.mean_completion, Some(10 * SECOND));
    assert_eq!(activity.event_types[0].failure_rate, 2.0 / 3.0);
}

/// A `FROM` clause whose column `n` counts from 0 to `count`, which is at most a million.
fn numbers(count: u32) -> String {
    let hundred = Vec::from_iter((0..100).map(|n| format!("SELECT {n} AS n"))).join(" UNION ALL ");
    format!(
        "(SELECT 10000 * a.n + 100 * b.n + c.n AS n FROM ({hundred}) a, ({hundred}) b, ({hundred}) c) numbers \
         WHERE n < {count} ORDER BY n"
    )
}

async fn a_large_table_is_searched_in_windows_and_estimated(backend: Backend) {
    let (rig, _clock) = Rig::with_clock(backend).await;
    // Every other row number up to 120,000. A tenth have failed, and two stand out.
    let numbers = numbers(60_000);
    let insert = format!(
        "INSERT INTO outbox (id, aggregate_type, aggregate_id, event_type, payload, status, processed_at) \
         SELECT 2 * n + 2, 'ORDER', 'a', CASE WHEN n IN (10, 59990) THEN 'RARE' ELSE 'E' END, '{{}}', \
         CASE WHEN n % 10 = 0 THEN 'FAILED' ELSE 'COMPLETED' END, '2002-01-01 00:00:00.000' FROM {numbers}"
    );
    rig.database.execute(insert).await;

    let operations = rig.operations();
    for (status, aggregate, pages) in [
        (None, None, 5),
        (Some(Failed), None, 2),
        (None, Some("a".to_owned()), 13),
    ] {
        let rare = filter(|f| {
            (f.event_type, f.status, f.aggregate_id) = (Some("RARE".into()), status, aggregate)
        });
        assert_eq!(
            walk(&operations, &rare, 9, false).await,
            (vec![119_982, 22], pages),
            "{rare:?}"
        );
    }
    let plan = operations
        .plan(Action::Replay, &MessageFilter::default(), None)
        .await;
    assert_eq!(plan.unwrap().count, 54_000);

    let overview = operations.overview().await.unwrap();
    assert_eq!(
        (overview.completed, overview.estimated),
        (54_000, vec!["completed_last_minute"])
    );
    assert!(
        (51_000..57_000).contains(&overview.completed_last_minute),
        "{}",
        overview.completed_last_minute
    );
    let exact = operations.exact_overview().await.unwrap();
    assert_eq!(
        (exact.completed_last_minute, exact.estimated.len()),
        (54_000, 0)
    );
}

/// The arithmetic is the same for every database, and SQLite fills the fastest.
#[tokio::test]
async fn very_many_kept_messages_are_estimated_unless_asked() {
    let rig = Rig::new(Backend::Sqlite).await;
    let insert = format!(
        "INSERT INTO outbox (aggregate_type, aggregate_id, event_type, payload, status, processed_at) \
         SELECT 'ORDER', 'a', 'E', '{{}}', CASE WHEN n % 25 = 24 THEN 'FAILED' ELSE 'COMPLETED' END, \
         '2002-01-01 00:00:00.000' FROM {}",
        numbers(450_000)
    );
    rig.database.execute(insert).await;

    let operations = rig.operations();
    let rough = operations.overview().await.unwrap();
    assert_eq!((rough.failed, rough.estimated), (18_000, vec!["completed"]));
    assert!(
        rough.completed.abs_diff(432_000) < 4_000,
        "{}",
        rough.completed
    );
    let exact = operations.exact_overview().await.unwrap();
    assert_eq!((exact.completed, exact.estimated.len()), (432_000, 0));
}
