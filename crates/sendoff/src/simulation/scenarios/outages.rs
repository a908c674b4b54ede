use super::*;

#[test]
fn a_long_outage_fails_nothing_and_is_probed_seldom() {
    simulate(async {
        let mut scenario = Scenario::new(accept_after(1));
        scenario.relay = scenario.relay.poll_interval(Duration::from_millis(250));
        let _relay = scenario.relay().await;
        scenario.save((0..100).map(|n| n % 50));
        for kind in [
            FailureKind::Unreachable,
            FailureKind::Unavailable,
            FailureKind::Error,
            FailureKind::Throttled,
        ] {
            scenario.set_script(fail(Failure::new(kind, "down")));
            wait(300 * SECOND).await;
        }
        // The first 32 go together, and then pauses double up to 30 s.
        assert!(
            (32 + 40..32 + 55).contains(&scenario.sends().len()),
            "{}",
            scenario.sends().len()
        );
        assert_eq!(scenario.rows(Status::Processing, 0), 100);

        scenario.set_script(accept_after(1));
        wait(31 * SECOND).await;
        assert_eq!(scenario.rows(Status::Completed, 0), 100);
    });
}

#[test]
fn a_relay_that_starts_in_an_outage_shows_it_within_a_second() {
    simulate(async {
        for kind in [
            FailureKind::Unreachable,
            FailureKind::Unavailable,
            FailureKind::Error,
        ] {
            let mut scenario = Scenario::new(fail(Failure::new(kind, "down")));
            scenario.relay = scenario.relay.poll_interval(Duration::from_millis(100));
            let old = scenario.relay().await;
            scenario.save(["a", "a"]);
            wait(100 * SECOND).await;
            old.controls.terminate();
            old.join().await;
            let _new = scenario.relay().await;
            wait(SECOND).await;
            assert!(scenario.is_shown_as_down(), "{kind:?}");
        }
    });
}

#[test]
fn an_outage_that_comes_and_goes_fails_nothing() {
    simulate(async {
        for aggregates in [3, 12, 100] {
            let mut scenario = Scenario::new(accept_after(1));
            scenario.relay = scenario.relay.poll_interval(Duration::from_millis(250));
            let _relay = scenario.relay().await;
            scenario.save((0..100).map(|n| n % aggregates));
            for _ in 0..6 {
                // The destination accepts one message, and goes down again.
                let mut has_taken = false;
                scenario.set_script(move |_| match std::mem::replace(&mut has_taken, true) {
                    false => (Duration::from_millis(1), Response::Accept),
                    true => (
                        Duration::from_millis(2),
                        Response::Fail(Failure::unavailable("503")),
                    ),
                });
                wait(120 * SECOND).await;
            }
            scenario.set_script(accept_after(1));
            wait(120 * SECOND).await;
            assert_eq!(
                scenario.rows(Status::Completed, 0),
                100,
                "over {aggregates} aggregates"
            );
        }
    });
}

#[test]
fn an_outage_that_begins_among_concurrent_sends_fails_nothing_with_short_waits() {
    simulate(async {
        for others_after in (20..=120).step_by(20) {
            // The last message that the destination accepts was sent after some that it refuses.
            let mut scenario = Scenario::new(|delivery| match delivery.message().aggregate_id() {
                "last" => (Duration::from_millis(1), Response::Accept),
                _ => (
                    Duration::from_millis(60),
                    Response::Fail(Failure::unavailable("401")),
                ),
            });
            let retry = RetryPolicy::default().initial_backoff(Duration::from_millis(30));
            scenario.relay = scenario.relay.retry(retry.multiplier(2.0));
            let _relay = scenario.relay().await;
            scenario.save(0..6);
            wait(30 * MILLISECOND).await;
            scenario.save(["last"]);
            wait(others_after * MILLISECOND).await;
            scenario.save(6..20);
            wait(3 * SECOND).await;
            scenario.set_script(accept_after(1));
            wait(5 * SECOND).await;
            assert_eq!(
                scenario.count(Status::Completed),
                21,
                "with the others after {others_after} ms"
            );
        }
    });
}

#[test]
fn nothing_is_sent_before_retry_after_has_passed() {
    simulate(async {
        let mut scenario = Scenario::new(fail(
            Failure::new(FailureKind::Throttled, "429").with_delay(Duration::from_secs(90)),
        ));
        let _relay = scenario.relay().await;
        scenario.save(["a"]);
        wait(SECOND).await;
        scenario.set_script(accept_after(1));
        scenario.save(["b"]);
        wait(100 * SECOND).await;
        let sends = scenario.sends();
        assert!(
            (90 * SECOND..91 * SECOND).contains(&(sends[1] - sends[0])),
            "{sends:?}"
        );
        assert_eq!(scenario.rows(Status::Completed, 0), 2);
    });
}

#[test]
fn a_new_message_is_probed_within_a_second() {
    simulate(async {
        let mut scenario = Scenario::new(fail(Failure::new(FailureKind::Error, "500")));
        let _relay = scenario.relay().await;
        scenario.save(0..200);
        wait(100 * SECOND).await;
        scenario.set_script(all_but("", Response::Accept));
        scenario.save(["new"]);
        wait(SECOND).await;
        assert_eq!(scenario.count(Status::Completed), 201);
    });
}

#[test]
fn a_late_success_does_not_hide_a_long_retry_after() {
    simulate(async {
        let mut scenario = Scenario::new(|delivery| match delivery.message().aggregate_id() {
            "a" => (
                Duration::ZERO,
                Response::Fail(Failure::unavailable("503").with_delay(Duration::from_secs(60))),
            ),
            _ => (Duration::from_secs(1), Response::Accept),
        });
        let _relay = scenario.relay().await;
        scenario.save(["a", "b"]);
        wait(5 * SECOND).await;
        assert_eq!(scenario.rows(Status::Completed, 0), 1);
        assert!(
            scenario
                .server
                .state()
                .relays
                .rows(OUTSIDE)
                .all(|(relay, _)| !relay.claims.outages.is_empty())
        );
    });
}

#[test]
fn after_an_outage_under_load_the_direct_path_returns() {
    simulate(async {
        for aggregates in [1, 40] {
            let mut scenario = Scenario::new(fail(Failure::new(FailureKind::Unreachable, "down")));
            scenario.relay = scenario
                .relay
                .batch_size(20)
                .retention(crate::Retention::default().completed(Duration::ZERO));
            let _relay = scenario.relay().await;
            let mut stored = Vec::new();
            for second in 0..20 {
                if second == 3 {
                    scenario.set_script(accept_after(5));
                }
                for step in 0..100 {
                    scenario.save([step % aggregates]);
                    wait(10 * MILLISECOND).await;
                }
                stored.push(scenario.server.state().log.deliveries_stored);
            }
            assert!(stored[2] >= 290 && stored[15] == stored[19], "{stored:?}");
        }
    });
}

fn error() -> Response {
    Response::Fail(Failure::new(FailureKind::Error, "500"))
}

#[test]
fn an_outage_with_little_traffic_fails_nothing_for_a_day() {
    simulate(async {
        let unavailable = Response::Fail(Failure::unavailable("503"));
        for response in [error(), Response::Hang(None), unavailable] {
            let mut scenario = Scenario::new(move |_| (Duration::ZERO, response.clone()));
            scenario.relay = scenario.relay.poll_interval(Duration::from_millis(250));
            let relay = scenario.relay().await;
            for aggregate in ["a", "b", "a"] {
                scenario.save([aggregate]);
                wait(60 * SECOND).await;
                assert!(scenario.is_shown_as_down());
            }
            scenario.server.state().epoch += 23 * HOUR;
            wait(600 * SECOND).await;
            assert_eq!(
                (
                    scenario.count(Status::Processing),
                    relay.monitor.stalls().len()
                ),
                (3, 0)
            );

            scenario.set_script(accept_after(1));
            wait(60 * SECOND).await;
            let mut accepted = scenario.accepted();
            accepted.retain(|&id| id != 3);
            assert_eq!(
                (scenario.count(Status::Completed), accepted),
                (3, vec![2, 4])
            );
            assert!(!scenario.is_shown_as_down());
        }
    });
}

#[test]
fn a_lone_message_that_always_fails_ends_after_a_day_or_at_the_users_limit() {
    simulate(async {
        let default = RetryPolicy::default;
        for (policy, earliest, latest) in [
            (default(), 24 * HOUR, 24 * HOUR + 120 * SECOND),
            (default().max_retries(3), 50 * SECOND, 75 * SECOND),
            (
                default().give_up_after(Duration::from_secs(600)),
                599 * SECOND,
                640 * SECOND,
            ),
        ] {
            let mut scenario = Scenario::new(all_but("a", error()));
            scenario.relay = scenario
                .relay
                .poll_interval(Duration::from_millis(250))
                .retry(policy);
            let _relay = scenario.relay().await;
            scenario.save(["a"]);
            wait(SECOND).await;
            let skipped = (earliest - HOUR / 6).max(0);
            scenario.server.state().epoch += skipped;
            wait(earliest - skipped - SECOND).await;
            assert_eq!(scenario.count(Status::Failed), 0);
            wait(latest - earliest).await;
            assert_eq!(scenario.count(Status::Failed), 1, "after {latest} µs");
            // Nothing is left to say that the destination is down.
            wait(SECOND).await;
            assert!(!scenario.is_shown_as_down());
        }
    });
}

#[test]
fn a_users_limit_holds_for_many_messages_unless_outage_after_is_set() {
    simulate(async {
        let settings = DestinationSettings::default;
        for (destination, failed) in [(settings(), 50), (settings().outage_after(10), 0)] {
            let mut scenario = Scenario::new(|_| (Duration::from_millis(5), error()));
            scenario.destination = destination.retry(RetryPolicy::default().max_retries(2));
            let _relay = scenario.relay().await;
            scenario.save(0..50);
            wait(120 * SECOND).await;
            assert_eq!(
                (
                    scenario.count(Status::Failed),
                    scenario.rows(Status::Failed, 2)
                ),
                (failed, failed)
            );
            assert!(scenario.sends().len() <= 100);
        }
    });
}

#[test]
fn a_generous_limit_outlasts_an_outage_under_load() {
    simulate(async {
        let mut scenario = Scenario::new(|_| (Duration::from_millis(5), error()));
        scenario.relay = (scenario.relay)
            .poll_interval(Duration::from_millis(250))
            .retry(RetryPolicy::default().max_retries(5));
        let _relay = scenario.relay().await;
        scenario.save(0..100);
        wait(HOUR).await;
        scenario.set_script(accept_after(1));
        wait(90 * SECOND).await;
        assert!(scenario.count(Status::Completed) >= 90 && scenario.count(Status::Failed) == 0);
    });
}

#[test]
fn a_message_that_fails_while_others_pass_or_is_rejected_ends_after_three_attempts() {
    simulate(async {
        let rejected = Response::Fail(Failure::new(FailureKind::Rejected, "400"));
        for (response, aggregates) in [
            (error(), &["bad", "good"][..]),
            (Response::Hang(None), &["bad", "good"]),
            (rejected, &["bad"]),
        ] {
            let mut scenario = Scenario::new(all_but("bad", response));
            let _relay = scenario.relay().await;
            scenario.save(aggregates);
            wait(120 * SECOND).await;
            assert_eq!(
                (scenario.rows(Status::Failed, 3), scenario.sends().len()),
                (1, 2 + aggregates.len())
            );
        }
    });
}

#[test]
fn good_messages_within_a_run_of_bad_ones_arrive_soon() {
    simulate(async {
        let mut scenario = Scenario::new(|delivery| {
            let is_good = delivery.message().aggregate_id().starts_with("good");
            (
                Duration::from_millis(5),
                if is_good { Response::Accept } else { error() },
            )
        });
        let _relay = scenario.relay().await;
        scenario.save(0..100);
        scenario.save((0..5).map(|n| format!("good{n}")));
        scenario.save(100..1100);
        wait(30 * SECOND).await;
        assert_eq!(scenario.count(Status::Completed), 5);
    });
}

#[test]
fn a_receiver_that_fails_everything_gets_five_probes_a_second_at_most() {
    simulate(async {
        let mut scenario = Scenario::new(|_| (Duration::from_millis(5), error()));
        let _relay = scenario.relay().await;
        scenario.save(0..300);
        wait(30 * SECOND).await;
        assert!(
            scenario.sends().len() <= 32 + 5 * 30 + 10,
            "{}",
            scenario.sends().len()
        );
        // Once each has been tried, only the long pauses are left.
        wait(600 * SECOND).await;
        assert!(
            scenario.sends().len() <= 300 + 30,
            "{}",
            scenario.sends().len()
        );
        assert_eq!(scenario.count(Status::Failed), 0);
    });
}

#[test]
fn an_outage_that_returns_while_its_backlog_drains_fails_nothing() {
    simulate(async {
        let mut scenario = Scenario::new(|_| (Duration::from_millis(5), error()));
        scenario.destination = scenario.destination.concurrency(1);
        let _relay = scenario.relay().await;
        scenario.save(0..40);
        wait(100 * SECOND).await;
        let mut left = 10..;
        scenario.set_script(move |_| {
            let is_up = left.next() < Some(20);
            (
                Duration::from_millis(5),
                if is_up { Response::Accept } else { error() },
            )
        });
        wait(600 * SECOND).await;
        assert_eq!(
            (
                scenario.count(Status::Completed),
                scenario.count(Status::Failed)
            ),
            (10, 0)
        );
    });
}
