//! The one suite that every store passes: the simulated one, and each database with Sendoff's own
//! table and with an adopted one.

use std::time::Duration;

use sendoff_core::MessageId;
use sendoff_testkit::{Backend, eventually, in_time};

use self::fixtures::{Fixture, Real, Simulated};
use crate::Status;
use crate::backlog::write::{Write, write_changes};
use crate::model::*;
use crate::store::*;
use crate::time::{self, HOUR, Micros, SECOND};

const LEASE: Duration = Duration::from_secs(60);
const NOW: Micros = 1_800_000_000 * SECOND;

macro_rules! suite {
    ($($name:ident),+ $(,)?) => {
        mod simulated {$(
            #[tokio::test]
            async fn $name() {
                super::$name(super::Simulated::new()).await;
            }
        )+}
        suite!(native: $($name),+);
        suite!(adopted: $($name),+);
    };
    ($table:ident: $($name:ident),+) => {
        mod $table {
            $(async fn $name(backend: super::Backend) {
                super::$name(super::Real::$table(backend).await).await;
            })+
            sendoff_testkit::on_every_database!($($name),+);
        }
    };
}

mod backlog;
mod fixtures;
mod messages;
mod relays;
mod sessions;
mod statuses;

fn all(messages: &[MessageKey], update: &StatusUpdate) -> Vec<(MessageKey, StatusUpdate)> {
    messages
        .iter()
        .map(|&message| (message, update.clone()))
        .collect()
}

fn relay(id: RelayId, expires_at: Micros) -> RelayRow {
    let settings = crate::DestinationSettings::default().events(["주문 '*' \\"]);
    let filter = Filter::of(&settings.condition("payload.지역", ["'\\"]));
    let specs = vec![DestinationSpec {
        name: "sink".into(),
        filter,
        ordered: true,
        shards: 2,
        starts_paused: false,
    }];
    RelayRow {
        id,
        started_at: 1,
        expires_at,
        specs,
        claims: Claims {
            router: true,
            ..Claims::default()
        },
    }
}

async fn joined(fixture: &impl Fixture) -> impl Store {
    let mut store = fixture.store(LEASE);
    cluster::update(&mut store, None, |cluster, _| {
        cluster.relays.push(relay(7, cluster.now + HOUR));
        let spec = relay(0, 0).specs.remove(0);
        let named = |name: &str| DestinationSpec {
            name: name.into(),
            ..spec.clone()
        };
        crate::engine::register(cluster, &[], &[named("another")]);
    })
    .await
    .unwrap();
    store
}

async fn write(store: &mut impl Store, number: u64, changes: Vec<Change>) -> Fence {
    write_changes(
        store,
        &Write {
            destinations: 1,
            relay: 7,
            lease: LEASE,
            number,
            changes,
            remove_completed: false,
            needs_last_status: false,
        },
        NOW,
    )
    .await
    .unwrap()
}

async fn states(store: &mut impl Store, keys: &[MessageKey]) -> Vec<(Status, u32)> {
    let mut rows = store
        .messages(&keys.iter().map(|key| key.row).collect::<Vec<_>>(), 0)
        .await
        .unwrap();
    rows.sort_by_key(MessageRow::key);
    rows.iter()
        .map(|row| (row.record.status, row.record.retry_count))
        .collect()
}

#[test]
fn the_suite_calls_every_method_of_the_store() {
    let suite = [
        include_str!("backlog.rs"),
        include_str!("messages.rs"),
        include_str!("relays.rs"),
        include_str!("sessions.rs"),
        include_str!("statuses.rs"),
    ]
    .concat();
    let (_, traits) = include_str!("../store/mod.rs")
        .split_once("trait Session")
        .unwrap();
    // Reading the log needs a server with other settings, and has its tests among the faults.
    let (traits, _) = traits.split_once("trait LogRows").unwrap();
    let declarations = traits
        .lines()
        .filter_map(|line| line.strip_prefix("    fn "));
    let methods: Vec<_> = declarations
        .filter_map(|rest| rest.split('(').next())
        .collect();
    assert!(methods.len() > 40, "{methods:?}");
    let is_missed = |method: &&str| !suite.contains(&format!(".{method}("));
    assert_eq!(
        methods.into_iter().filter(is_missed).collect::<Vec<_>>(),
        [""; 0]
    );
}
