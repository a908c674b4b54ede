use super::*;

suite!(
    the_cluster_keeps_what_is_put_and_evicts_the_expired,
    a_write_counts_once_and_only_under_a_lease,
    a_gap_in_the_writes_shows_that_the_database_went_back,
    a_lease_never_moves_back,
    an_unfinished_transaction_leaves_nothing,
    a_silent_holder_loses_the_lock,
    a_relay_is_removed_only_once_its_lease_has_ended,
    removed_destinations_are_told_from_the_others,
);

async fn the_cluster_keeps_what_is_put_and_evicts_the_expired(fixture: impl Fixture) {
    let mut store = fixture.store(LEASE);
    let rules = RoutingRules {
        filters: vec![relay(0, 0).specs[0].filter.clone()],
        unserved: vec![relay(0, 0).specs[0].filter.clone()],
        ordered: false,
        shards: 3,
    };
    let (put, ()) = cluster::update(&mut store, None, |cluster, _| {
        cluster.relays.extend([
            relay(1, 0),
            relay(2, 0),
            relay(3, 0),
            relay(i64::MAX, cluster.now + HOUR),
        ]);
        let named = |id, name: &str| DestinationRow {
            id,
            name: name.into(),
            rules: rules.clone(),
            crash_counts: vec![0, 2],
            status: DestinationStatus::Paused,
            epoch: 5,
        };
        cluster
            .destinations
            .extend([named(1, "sink"), named(2, "SINK")]);
    })
    .await
    .unwrap();
    assert_eq!(
        ClusterState {
            now: put.now,
            ..store.cluster().await.unwrap()
        },
        put
    );
    let snapshot = store.snapshot(None).await.unwrap();
    assert_eq!(
        (snapshot.version, snapshot.first_expiry),
        (put.version, Some(0))
    );
    assert!((put.now..put.now + HOUR).contains(&snapshot.now));

    assert!(store.renew(3, HOUR).await.unwrap());
    let (after, dead) = cluster::update(&mut store, Some(1), |_, dead| dead.to_vec())
        .await
        .unwrap();
    assert_eq!(
        (dead, after.relays.len(), after.version),
        (vec![relay(2, 0)], 3, put.version + 1)
    );
    assert!(!store.renew(2, HOUR).await.unwrap());
    assert_eq!(
        cluster::update(&mut store, Some(1), |_, _| ())
            .await
            .unwrap()
            .0
            .version,
        after.version
    );
}

async fn a_write_counts_once_and_only_under_a_lease(mut fixture: impl Fixture) {
    let keys = fixture.save(&["1", "2"]).await;
    let mut store = joined(&fixture).await;
    let routed = |message| {
        vec![Change::Routed {
            message,
            to: vec![1],
        }]
    };
    assert_eq!(write(&mut store, 1, routed(keys[0])).await, Fence::Open);
    assert_eq!(
        write(&mut store, 1, routed(keys[1])).await,
        Fence::AlreadyWritten
    );
    cluster::leave(&mut store, 7).await.unwrap();
    assert_eq!(write(&mut store, 2, routed(keys[1])).await, Fence::Evicted);
    assert_eq!(
        states(&mut store, &keys).await,
        [(Status::Completed, 0), (Status::Pending, 0)]
    );
}

async fn a_gap_in_the_writes_shows_that_the_database_went_back(mut fixture: impl Fixture) {
    let message = fixture.save(&["1"]).await[0];
    let mut store = joined(&fixture).await;
    assert_eq!(write(&mut store, 1, Vec::new()).await, Fence::Open);
    let routed = vec![Change::Routed {
        message,
        to: vec![1],
    }];
    assert_eq!(write(&mut store, 3, routed).await, Fence::EarlierWriteLost);
    assert_eq!(states(&mut store, &[message]).await, [(Status::Pending, 0)]);
    assert_eq!(store.snapshot(Some(7)).await.unwrap().last_write, Some(1));
    assert_eq!(store.snapshot(Some(8)).await.unwrap().last_write, None);
}

async fn a_lease_never_moves_back(fixture: impl Fixture) {
    let mut store = joined(&fixture).await;
    let end = store.snapshot(None).await.unwrap().first_expiry.unwrap();
    assert!(store.renew(7, SECOND).await.unwrap());
    for (put, stored) in [(end - 1, end), (end + 1, end + 1)] {
        let edit = |cluster: &mut ClusterState, _: &[_]| cluster.relays[0].expires_at = put;
        cluster::update(&mut store, Some(7), edit).await.unwrap();
        assert_eq!(
            store.snapshot(None).await.unwrap().first_expiry,
            Some(stored)
        );
    }
}

async fn an_unfinished_transaction_leaves_nothing(mut fixture: impl Fixture) {
    let keys = fixture.save(&["1"]).await;
    let (mut store, mut other) = (fixture.store(LEASE), fixture.store(LEASE));
    store.begin().await.unwrap();
    store
        .update_statuses(&all(&keys, &StatusUpdate::of(Status::Completed)), NOW)
        .await
        .unwrap();
    assert_eq!(other.pending(10).await.unwrap().rows, [1]);
    store.begin().await.unwrap();
    store.commit().await.unwrap();
    assert_eq!(other.pending(10).await.unwrap().rows, [1]);
}

async fn a_silent_holder_loses_the_lock(fixture: impl Fixture) {
    let (mut frozen, mut other) = (fixture.store(Duration::from_secs(10)), fixture.store(LEASE));
    frozen.begin().await.unwrap();
    frozen.lock().await.unwrap();
    frozen.increment_version().await.unwrap();
    let before = other.snapshot(None).await.unwrap().version;
    // Nothing can take SQLite's lock from a process that lives.
    if !fixture.has_row_locks() {
        frozen.close().await;
    }
    eventually("the lock", async || {
        cluster::leave(&mut other, 1).await.is_ok()
    })
    .await;
    assert!(!fixture.has_row_locks() || frozen.commit().await.is_err());
    assert_eq!(other.snapshot(None).await.unwrap().version, before + 1);
}

async fn a_relay_is_removed_only_once_its_lease_has_ended(fixture: impl Fixture) {
    let mut store = fixture.store(LEASE);
    store.put_relay(&relay(7, NOW)).await.unwrap();
    assert!(!store.remove_relay(7, NOW - 1).await.unwrap());
    assert_eq!(store.fence(7, 1).await.unwrap(), Fence::Open);
    assert!(store.remove_relay(7, NOW + 1).await.unwrap());
    assert_eq!(store.fence(7, 2).await.unwrap(), Fence::Evicted);
}

async fn removed_destinations_are_told_from_the_others(fixture: impl Fixture) {
    use DestinationStatus::{Active, Paused, Removed, Removing};
    let mut store = joined(&fixture).await;
    let mut row = store.cluster().await.unwrap().destinations.remove(0);
    for (status, count) in [(Removing, 1), (Active, 0), (Removed, 1), (Paused, 0)] {
        row.status = status;
        store.put_destination(&row).await.unwrap();
        assert_eq!(
            store.removed_destinations().await.unwrap(),
            vec![row.id; count]
        );
    }
}
