use super::*;

#[test]
fn a_rate_limit_counts_all_relays_together() {
    simulate(async {
        for (relays, shards) in [(1, 1), (3, 1), (3, 3)] {
            let mut scenario = Scenario::new(accept_after(1));
            scenario.destination = scenario
                .destination
                .rate_limit(30, Duration::from_secs(1))
                .shards(shards);
            let mut running = Vec::new();
            for _ in 0..relays {
                running.push(scenario.relay().await);
            }
            wait(SECOND).await;
            scenario.save(0..600);
            wait(10 * SECOND).await;
            assert!(
                (295..=304).contains(&scenario.sends().len()),
                "{} with {shards} shards",
                scenario.sends().len()
            );
        }
    });
}

#[test]
fn a_relay_takes_over_after_the_lease_or_at_once_from_a_clean_stop() {
    simulate(async {
        type Stop = fn(&Process);
        let stops: [(Stop, _, _); 3] = [
            (
                |relay| relay.controls.kill(),
                8 * SECOND,
                10 * SECOND + 500 * MILLISECOND,
            ),
            (
                |relay| relay.controls.freeze(true),
                8 * SECOND,
                10 * SECOND + 500 * MILLISECOND,
            ),
            (|relay| relay.controls.terminate(), 0, 500 * MILLISECOND),
        ];
        for (stop, earliest, latest) in stops {
            let mut scenario = Scenario::new(accept_after(1));
            let (first, _second) = (scenario.relay().await, scenario.relay().await);
            wait(5 * SECOND).await;
            stop(&first);
            let stopped_at = scenario.now();
            scenario.save(["a"]);
            wait(20 * SECOND).await;
            assert!(
                (earliest..latest).contains(&(scenario.sends()[0] - stopped_at)),
                "{:?}",
                scenario.sends()
            );
        }
    });
}

#[test]
fn a_slow_send_is_never_taken_over() {
    simulate(async {
        let mut scenario = Scenario::new(accept_after(600_000));
        scenario.destination = scenario.destination.timeout(Duration::from_secs(3600));
        scenario.relay = scenario.relay.poll_interval(Duration::from_millis(250));
        let _relays = (scenario.relay().await, scenario.relay().await);
        scenario.save(["a"]);
        wait(601 * SECOND).await;
        assert_eq!(
            (scenario.sends().len(), scenario.rows(Status::Completed, 0)),
            (1, 1)
        );
    });
}

#[test]
fn only_the_message_that_kills_relays_uses_up_retries() {
    simulate(async {
        for count in [1, 2, 3] {
            let mut scenario = Scenario::new(all_but("70", Response::Kill));
            scenario.destination = scenario.destination.shards(count);
            let mut relays = Vec::new();
            for _ in 0..count {
                relays.push(scenario.relay().await);
            }
            wait(SECOND).await;
            scenario.save(0..200);
            for _ in 0..200 {
                wait(SECOND).await;
                for relay in relays.iter_mut().filter(|relay| relay.has_ended()) {
                    *relay = scenario.relay().await;
                }
            }
            assert_eq!(
                (
                    scenario.rows(Status::Failed, 3),
                    scenario.rows(Status::Completed, 0)
                ),
                (1, 199),
                "with {count} shards"
            );
            assert!(
                scenario
                    .server
                    .state()
                    .destinations
                    .rows(OUTSIDE)
                    .all(|row| row.crash_counts == vec![0; count])
            );
        }
    });
}

#[test]
fn a_relay_that_can_only_renew_gives_its_lease_up() {
    simulate(async {
        let mut scenario = Scenario::new(accept_after(1));
        let _relay = scenario.relay().await;
        // Every write to the backlog now times out, and no renewal does.
        let blocker = scenario.server.state().begin();
        scenario.server.state().version.edit(blocker, ()).unwrap();
        scenario.set_script(fail(Failure::permanent("no")));
        scenario.save(["a"]);
        wait(60 * SECOND).await;
        let state = scenario.server.state();
        assert!(
            state
                .relays
                .rows(OUTSIDE)
                .all(|(relay, _)| relay.expires_at < state.now())
        );
    });
}

#[test]
fn a_send_is_cancelled_before_its_lease_can_end() {
    simulate(async {
        let mut scenario = Scenario::new(accept_after(14_000));
        let _relay = scenario.relay().await;
        scenario.save(["a", "a"]);
        wait(SECOND).await;
        scenario.server.state().connection_faults.is_down = true;
        let lease_end = scenario
            .server
            .state()
            .relays
            .rows(OUTSIDE)
            .next()
            .unwrap()
            .0
            .expires_at;
        wait(20 * SECOND).await;
        let events = scenario.receiver.state().events.clone();
        assert!(
            matches!(events[..], [_, (at, Event::Ended(_, false))] if at < lease_end),
            "{events:?}"
        );

        scenario.server.state().connection_faults.is_down = false;
        wait(60 * SECOND).await;
        assert_eq!(
            (scenario.accepted(), scenario.rows(Status::Completed, 0)),
            (vec![2, 3], 2)
        );
    });
}

#[test]
fn slow_and_paced_destinations_are_no_stall() {
    simulate(async {
        let settings = DestinationSettings::default;
        for (destination, millis) in [
            (settings().timeout(Duration::from_secs(200)), 150_000),
            (settings().rate_limit(1, Duration::from_secs(150)), 1),
            (settings().concurrency(1), 10_000),
        ] {
            let mut scenario = Scenario::new(accept_after(millis));
            scenario.destination = destination;
            scenario.relay = scenario.relay.batch_size(5);
            let relay = scenario.relay().await;
            scenario.save((0..60).map(|n| n % 7));
            for _ in 0..200 {
                wait(2 * SECOND).await;
                assert!(
                    relay.monitor.stalls().is_empty(),
                    "{:?}",
                    relay.monitor.stalls()
                );
            }
            assert!(!scenario.accepted().is_empty());
        }
    });
}
