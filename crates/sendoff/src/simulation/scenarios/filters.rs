use super::*;

#[test]
fn a_message_waits_for_the_relay_whose_filter_takes_it() {
    simulate(async {
        let mut scene = Scene::new(accept_after(1));
        scene.destination = scene.destination.events(["OLD"]);
        let old = scene.relay().await;
        scene.destination = scene.destination.events(["OLD", "NEW"]);
        scene.relay().await.controls.terminate();
        wait(SECOND).await;
        scene.save_events("NEW", ["a"]);
        scene.save_events("OLD", ["a", "b"]);
        wait(300 * SECOND).await;
        assert_eq!(
            (scene.accepted(), scene.rows(Status::Processing, 0)),
            (vec![5], 2)
        );
        let stalls = old.monitor.stalls();
        let remedy = "sendoff destination narrow destination-0";
        assert!(
            matches!(&stalls[..], [one] if one.cause.contains(remedy) && !one.kind.is_blocking()),
            "{stalls:?}"
        );

        // The stall began when the message first had to wait, not at the latest check.
        let waited = scene.server.state().now() - time::from_system(stalls[0].since);
        assert!((290 * SECOND..=300 * SECOND).contains(&waited), "{waited}");

        let _new = scene.relay().await;
        wait(31 * SECOND).await;
        assert_eq!(
            (scene.accepted(), old.monitor.stalls().len()),
            (vec![5, 3, 4], 0)
        );
    });
}

#[test]
fn a_message_that_was_unmatched_arrives_before_later_ones() {
    simulate(async {
        let mut scene = Scene::new(accept_after(1));
        scene.relay = scene.relay.batch_size(2);
        scene.destination = scene.destination.events(["OLD"]);
        let _old = scene.relay().await;
        scene.save_events("NEW", ["a"; 5]);
        wait(3 * SECOND).await;
        scene.destination = scene.destination.events(["OLD", "NEW"]);
        let _new = scene.relay().await;
        scene.save_events("NEW", ["a"]);
        wait(2 * SECOND).await;
        assert_eq!(scene.accepted(), [2, 3, 4, 5, 6, 8]);
    });
}
