use super::*;

#[test]
fn a_message_waits_for_the_relay_whose_filter_matches_it() {
    simulate(async {
        let mut scenario = Scenario::new(accept_after(1));
        scenario.destination = scenario.destination.events(["OLD"]);
        let old = scenario.relay().await;
        scenario.destination = scenario.destination.events(["OLD", "NEW"]);
        scenario.relay().await.controls.terminate();
        wait(SECOND).await;
        scenario.save_events("NEW", ["a"]);
        scenario.save_events("OLD", ["a", "b"]);
        wait(300 * SECOND).await;
        assert_eq!(
            (scenario.accepted(), scenario.rows(Status::Processing, 0)),
            (vec![5], 2)
        );
        let stalls = old.monitor.stalls();
        let remedy = "sendoff destination narrow destination-0";
        assert!(
            matches!(&stalls[..], [one] if one.cause.contains(remedy) && !one.kind.is_blocking()),
            "{stalls:?}"
        );

        // The stall began when the message first had to wait, not at the latest check.
        let waited = scenario.server.state().now() - time::from_system(stalls[0].since);
        assert!((290 * SECOND..=300 * SECOND).contains(&waited), "{waited}");

        let _new = scenario.relay().await;
        wait(31 * SECOND).await;
        assert_eq!(
            (scenario.accepted(), old.monitor.stalls().len()),
            (vec![5, 3, 4], 0)
        );
    });
}

#[test]
fn a_message_that_was_unmatched_arrives_before_later_ones() {
    simulate(async {
        let mut scenario = Scenario::new(accept_after(1));
        scenario.relay = scenario.relay.batch_size(2);
        scenario.destination = scenario.destination.events(["OLD"]);
        let _old = scenario.relay().await;
        scenario.save_events("NEW", ["a"; 5]);
        wait(3 * SECOND).await;
        scenario.destination = scenario.destination.events(["OLD", "NEW"]);
        let _new = scenario.relay().await;
        scenario.save_events("NEW", ["a"]);
        wait(2 * SECOND).await;
        assert_eq!(scenario.accepted(), [2, 3, 4, 5, 6, 8]);
    });
}
