//! The times of an adopted table, which may be local times or invalid values.

use jiff::{Timestamp, civil::date};
use sendoff::Status;
use sendoff_testkit::OldState::Unsent;
use sendoff_testkit::{Backend, OldTable, TestDatabase, on_every_database};

use crate::adopted_tables::{adopt, deliver, insert};
use crate::sink::Sink;

on_every_database!(local_times_follow_daylight_saving);

async fn local_times_follow_daylight_saving(backend: Backend) {
    let db = TestDatabase::create(backend).await;
    OldTable::Message.create(&db, "old").await;
    db.execute(insert(&db, OldTable::Message, &[("a1", Unsent); 5]))
        .await;
    let zone = jiff::tz::TimeZone::get("America/New_York").unwrap();
    let year = Timestamp::now().to_zoned_datetime(zone.clone()).year() + 1;
    let winter = date(year, 1, 15).at(12, 0, 0, 0);
    let changes = zone.following(zone.to_timestamp(winter).unwrap());
    let changes: Vec<_> = changes
        .take(2)
        .map(|change| change.timestamp().to_zoned_datetime(zone.clone()))
        .collect();
    // The clock changes skip the third time, and repeat the fourth.
    let times = [
        winter,
        date(year, 7, 15).at(12, 0, 0, 0),
        changes[0].date().at(2, 30, 0, 0),
        changes[1].date().at(1, 30, 0, 0),
    ];
    for (id, time) in (1..).zip(times) {
        db.execute(format!(
            "UPDATE old SET scheduled_at = '{}' WHERE id = {id}",
            time.strftime("%F %T")
        ))
        .await;
    }
    let outbox = adopt(&db, |source| {
        source.time_zone("America/New_York").aggregate_type("ORDER")
    })
    .await;
    let (sink, before) = (Sink::accepting(), Timestamp::now());
    deliver(&outbox, &sink).await;

    let records = outbox.page("a", 0, 10).await;
    for (record, time) in records.iter().zip(times) {
        let later = zone.to_ambiguous_timestamp(time).later().unwrap();
        assert_eq!(
            (record.status, record.message.scheduled_at()),
            (Status::Processing, Some(later.try_into().unwrap()))
        );
    }
    // The last row was due when it was created, although in this zone that time is still to come.
    assert_eq!(
        (records[4].status, sink.tries("a1")),
        (Status::Completed, 1)
    );
    let written = db.rows("SELECT sent_at FROM old WHERE id = 5").await[0][0]
        .clone()
        .unwrap();
    let written: jiff::civil::DateTime = written.parse().unwrap();
    let lag = written.duration_since(zone.to_datetime(before));
    assert!(lag.as_hours().abs() <= 1, "{lag:?}");
}

/// SQLite's columns accept any value, whatever their types say.
#[tokio::test]
async fn on_sqlite_an_invalid_time_is_not_sent_early_and_a_broken_error_stops_nothing() {
    let db = TestDatabase::create(Backend::Sqlite).await;
    db.execute(
        r#"CREATE TABLE old (id INTEGER PRIMARY KEY, aggregate_id TEXT, type TEXT, data TEXT,
             scheduled_at DATETIME, last_error TEXT, sent_at DATETIME);
           INSERT INTO old (aggregate_id, type, data, scheduled_at, last_error) VALUES
             ('a', 'E', '"a1"', 4102444800000, NULL), ('b', 'E', '"b1"', '2100-01-01 00:00:00 +0000 UTC', NULL),
             ('c', 'E', '"c1"', '', CAST(x'ed95' AS TEXT)), ('c', 'E', '"c2"', '2020-01-01T00:00:00Z', NULL)"#,
    )
    .await;
    let (outbox, sink) = (
        adopt(&db, |source| {
            source.aggregate_type("ORDER").time_zone("UTC")
        })
        .await,
        Sink::accepting(),
    );
    deliver(&outbox, &sink).await;
    assert_eq!(sink.accepted(""), "c1 c2");
    for aggregate in ["a", "b"] {
        let error = outbox
            .page(aggregate, 0, 1)
            .await
            .remove(0)
            .error_message
            .unwrap();
        assert!(error.contains("scheduled_at is not a time"), "{error}");
    }
}
