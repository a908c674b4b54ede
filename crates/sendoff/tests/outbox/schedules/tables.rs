//! Checks the schedule tables against the database's catalog.

use sendoff::schedules::ScheduleFilter;
use sendoff_testkit::{Backend, on_every_database};

use super::*;

on_every_database!(
    the_lists_have_indexes_and_no_table_a_foreign_key,
    a_list_reads_no_payload
);

/// Each index of a table, as its columns in order.
async fn indexes(rig: &Rig, table: &str) -> Vec<String> {
    let sql = match rig.database.backend() {
        Backend::MySql | Backend::MariaDb => format!(
            "SELECT GROUP_CONCAT(column_name ORDER BY seq_in_index) FROM information_schema.statistics \
             WHERE table_schema = DATABASE() AND table_name = '{table}' GROUP BY index_name"
        ),
        Backend::Postgres => format!(
            "SELECT REPLACE(SUBSTRING(indexdef FROM '\\((.*?)\\)'), ' ', '') FROM pg_indexes WHERE tablename = '{table}'"
        ),
        Backend::Sqlite => format!(
            "SELECT (SELECT GROUP_CONCAT(c.name) FROM pragma_index_info(i.name) c) FROM pragma_index_list('{table}') i"
        ),
    };
    let rows = rig.database.rows(sql).await;
    rows.into_iter().flatten().flatten().collect()
}

async fn the_lists_have_indexes_and_no_table_a_foreign_key(backend: Backend) {
    let rig = Rig::new(backend).await;
    for (table, columns) in [
        ("outbox_schedules", "owner,status"),
        ("outbox_schedules", "status"),
        ("outbox_schedule_history", "schedule_id,changed_at"),
    ] {
        let all = indexes(&rig, table).await;
        assert!(all.iter().any(|one| one.starts_with(columns)), "{all:?}");
    }
    let foreign_keys = match backend {
        Backend::MySql | Backend::MariaDb => {
            "information_schema.referential_constraints WHERE constraint_schema = DATABASE()"
        }
        Backend::Postgres => "information_schema.referential_constraints",
        Backend::Sqlite => "sqlite_schema t, pragma_foreign_key_list(t.name)",
    };
    assert_eq!(rig.count(foreign_keys).await, 0);
}

async fn a_list_reads_no_payload(backend: Backend) {
    let rig = Rig::new(backend).await;
    local(&rig).add_all(&[daily("7", "a")]).await.unwrap();
    // Now every statement that names the column fails.
    let rename = "ALTER TABLE outbox_schedules RENAME COLUMN payload TO hidden";
    rig.database.execute(rename).await;

    let (schedules, all) = (local(&rig), ScheduleFilter::default());
    let page = schedules.list(&all, &paging(10, None)).await.unwrap();
    assert_eq!(page.items.len(), 1);
    assert!(schedules.find("7", "a").await.is_err());
}
