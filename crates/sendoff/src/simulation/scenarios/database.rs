use super::*;

#[test]
fn after_a_failover_the_backlog_ends_with_few_repeats() {
    simulate(async {
        let mut scenario = Scenario::new(fail(Failure::new(FailureKind::Unreachable, "down")));
        // Behind a silent connection, the relay would go on sending until that times out.
        scenario.server.state().connection_faults.always_resets = true;
        let relay = scenario.relay().await;
        scenario.save((0..300).map(|n| n % 5));
        wait(SECOND).await;
        let replica = scenario.server.state().replica();
        scenario.set_script(accept_after(50));
        while scenario.count(Status::Completed) < 100 {
            wait(10 * MILLISECOND).await;
        }
        scenario.server.state().fail_over(replica);
        wait(30 * SECOND).await;
        assert_eq!(scenario.count(Status::Completed), 300);
        assert!(
            (400..450).contains(&scenario.accepted().len()),
            "{}",
            scenario.accepted().len()
        );
        assert_eq!(relay.monitor.counters().leases_lost, 1);
    });
}

#[test]
fn a_row_that_rejects_its_status_is_not_sent_in_a_loop() {
    simulate(async {
        for (fault, sends) in [
            (RowFault::Refuses, 4),
            (RowFault::Ignores, 4),
            (RowFault::Undoes, 5),
        ] {
            let mut scenario = Scenario::new(accept_after(1));
            let relay = scenario.relay().await;
            scenario
                .server
                .state()
                .row_faults
                .insert(MessageId::from_u128(2), fault);
            for aggregates in [["a", "b"], ["a", "c"]] {
                scenario.save(aggregates);
                wait(100 * SECOND).await;
            }
            assert_eq!(
                (scenario.sends().len(), scenario.count(Status::Completed)),
                (sends, 3)
            );
            let stalls = relay.monitor.stalls();
            assert!(
                matches!(&stalls[..], [one] if one.cause.starts_with("row 1 ") && !one.kind.is_blocking()),
                "{stalls:?}"
            );

            scenario.server.state().row_faults.clear();
            wait(5 * SECOND).await;
            assert_eq!(
                (scenario.sends().len(), scenario.count(Status::Completed)),
                (sends, 4)
            );
            assert!(relay.monitor.stalls().is_empty());
        }
    });
}

#[test]
fn a_stall_is_reported_with_its_cause_for_as_long_as_it_lasts() {
    simulate(async {
        let mut scenario = Scenario::new(fail(Failure::new(FailureKind::Rejected, "400")));
        let relay = scenario.relay().await;
        let blocker = scenario.server.state().begin();
        scenario.server.state().version.edit(blocker, ()).unwrap();
        scenario.save(["a"]);
        wait(55 * SECOND).await;
        let stalls = relay.monitor.stalls();
        let cause = "new messages are due and none has moved: the simulated connection broke";
        assert!(
            matches!(&stalls[..], [one] if one.cause == cause && one.kind.is_blocking()),
            "{stalls:?}"
        );
        let stored = |scenario: &Scenario| {
            scenario
                .server
                .state()
                .stalls
                .values()
                .flat_map(|(_, rows)| rows)
                .count()
        };
        assert_eq!(stored(&scenario), 1);

        scenario.server.state().end(blocker, false);
        wait(15 * SECOND).await;
        assert_eq!((relay.monitor.stalls().len(), stored(&scenario)), (0, 0));
    });
}
