//! An outbox in each of a database's schemas, as they come and go.

use std::collections::BTreeSet;
use std::panic::AssertUnwindSafe;
use std::time::Duration;

use futures_util::FutureExt;
use sendoff::{ErrorKind, Monitor, OutboxGroup, OutboxSet, Table};
use sendoff_testkit::{
    Backend, FaultProxy, TestConnection, TestDatabase, eventually, in_time, on_every_server,
};

use super::{error_of, relay, set_of, settings, wait_for_error};
use crate::rig::{AnyOutbox, Running, message, messages, typed};
use crate::sink::{Act, Sink};

on_every_server!(
    tenants_are_found_reported_and_let_go,
    a_tenant_that_is_dropped_during_a_send_fails_no_shutdown,
    a_relay_that_is_meant_to_finish_reports_a_dropped_tenant,
    an_outbox_that_was_let_go_fails_no_shutdown,
    an_outbox_moves_between_relays_in_order,
    a_locked_tenant_or_a_silent_server_holds_up_no_other,
    a_new_tenant_inherits_a_pause_for_all,
    a_tenant_and_its_copy_are_not_both_served,
);

const LETTERS: [&str; 3] = ["a", "b", "c"];

struct Tenants(TestDatabase);

impl Tenants {
    /// Runs a test, and drops its schemas even if it fails, since on MySQL they are databases.
    async fn with(backend: Backend, test: impl AsyncFnOnce(&Self)) {
        let tenants = Self(TestDatabase::create(backend).await);
        let outcome = AssertUnwindSafe(test(&tenants)).catch_unwind().await;
        for letter in LETTERS {
            tenants.remove(letter).await;
        }
        outcome.unwrap();
    }

    fn schema(&self, letter: &str) -> String {
        format!("{}_{letter}", self.0.user())
    }

    async fn create(&self, letter: &str) -> AnyOutbox {
        let schema = self.schema(letter);
        self.0.execute(format!("CREATE SCHEMA {schema}")).await;
        AnyOutbox::open_table(&self.0, Table::default().in_schema(&schema).unwrap(), None)
    }

    async fn add(&self, letter: &str) -> AnyOutbox {
        let outbox = self.create(letter).await;
        outbox.migrate().await.unwrap();
        outbox
    }

    async fn remove(&self, letter: &str) {
        let cascade = if self.0.backend() == Backend::Postgres {
            "CASCADE"
        } else {
            ""
        };
        let sql = format!("DROP SCHEMA IF EXISTS {} {cascade}", self.schema(letter));
        // It can deadlock with a relay that is using the tables.
        eventually("the drop", async || self.0.try_execute(&sql).await.is_ok()).await;
    }

    /// Locks the outbox table for as long as the returned connection is open.
    async fn lock(&self, letter: &str) -> TestConnection {
        let (mut holder, table) = (self.0.connect().await, self.schema(letter) + ".outbox");
        let lock = match self.0.backend() {
            Backend::Postgres => format!("BEGIN; LOCK TABLE {table}"),
            _ => format!("LOCK TABLES {table} WRITE"),
        };
        holder.execute(lock).await;
        holder
    }

    fn set(&self, name: &str) -> OutboxSet {
        let (outbox, pattern) = (AnyOutbox::open(&self.0, "outbox", None), self.schema("*"));
        typed!(&outbox, |outbox, _| OutboxSet::schemas(
            name, outbox, &pattern
        ))
    }

    fn group(&self) -> OutboxGroup {
        OutboxGroup::new([self.set("tenants")]).unwrap()
    }

    async fn wait_for_count(&self, letter: &str, table_and_condition: &str, wanted: i64) {
        let sql = format!(
            "SELECT COUNT(*) FROM {}.{table_and_condition}",
            self.schema(letter)
        );
        eventually(&sql, async || self.0.count(&sql).await == wanted).await;
    }

    async fn wait_until_idle(&self, letter: &str) {
        self.wait_for_count(letter, "outbox_destinations", 1).await;
        self.wait_for_count(letter, "outbox_relays", 0).await;
    }
}

async fn start(group: &OutboxGroup, sink: &Sink) -> (Monitor, Running) {
    let relay = relay(group, sink);
    (relay.monitor(), Running::start(relay).await)
}

fn names(monitor: &Monitor) -> Vec<String> {
    monitor.outboxes().into_iter().map(|it| it.name).collect()
}

async fn tenants_are_found_reported_and_let_go(backend: Backend) {
    Tenants::with(backend, async |tenants| {
        let (a, b) = (tenants.add("a").await, tenants.create("b").await);
        let (group, sink) = (tenants.group(), Sink::accepting());
        let (monitor, running) = start(&group, &sink).await;
        a.save(messages("a1")).await;
        sink.wait_for(1).await;
        wait_for_error(&monitor, "_b", "sendoff migrate").await;
        let found = group.discover().await.outboxes;
        let problems = found.iter().map(|it| it.problem().map(|it| it.kind()));
        assert_eq!(
            Vec::from_iter(problems),
            [None, Some(ErrorKind::NotMigrated)]
        );
        assert!(found[0].relay().is_some());

        // The first outbox also has the heartbeats.
        found[1].migrate().await.unwrap();
        tenants.remove("a").await;
        b.save(messages("b1")).await;
        sink.wait_for(2).await;
        eventually("a to be let go", async || {
            names(&monitor) == [tenants.schema("b")]
        })
        .await;
        tenants.wait_for_count("b", "outbox_group_relays", 1).await;
        assert_eq!(error_of(&monitor, "_b"), None);
        assert_eq!(
            sink.seen().deliveries[1].outbox(),
            Some(&*tenants.schema("b"))
        );
        running.stop().await;
        assert_eq!(monitor.counters().destinations[0].accepted, 2);
    })
    .await;
}

/// Adds the tenant `a`, and returns a sink at which its message waits until the sink is opened.
async fn with_a_waiting_send(tenants: &Tenants) -> Sink {
    tenants.add("a").await.save(messages("a1")).await;
    Sink::new(|_, _| Act::Wait)
}

async fn until_sending(sink: &Sink) {
    sink.wait_until("a send", |seen| !seen.tried.is_empty())
        .await;
}

async fn a_tenant_that_is_dropped_during_a_send_fails_no_shutdown(backend: Backend) {
    Tenants::with(backend, async |tenants| {
        let sink = with_a_waiting_send(tenants).await;
        let (_, running) = start(&tenants.group(), &sink).await;
        until_sending(&sink).await;
        tenants.remove("a").await;
        sink.open();
        running.stop().await;
    })
    .await;
}

async fn a_relay_that_is_meant_to_finish_reports_a_dropped_tenant(backend: Backend) {
    Tenants::with(backend, async |tenants| {
        let sink = with_a_waiting_send(tenants).await;
        let run = relay(&tenants.group(), &sink).run_until_empty(std::future::pending());
        let (outcome, ()) = tokio::join!(in_time("the relay to end", run), async {
            until_sending(&sink).await;
            tenants.remove("a").await;
        });
        let error = outcome.unwrap_err().to_string();
        assert!(error.starts_with(&tenants.schema("a")), "{error}");
    })
    .await;
}

async fn an_outbox_that_was_let_go_fails_no_shutdown(backend: Backend) {
    Tenants::with(backend, async |tenants| {
        let sink = with_a_waiting_send(tenants).await;
        let settings = settings().shutdown_timeout(Duration::from_secs(2));
        let relay = relay(&tenants.group(), &sink).with_settings(settings);
        let (monitor, running) = (relay.monitor(), Running::start(relay).await);
        until_sending(&sink).await;

        // The relay cannot record the delivery, and then its schema no longer counts as migrated.
        let _lock = tenants.lock("a").await;
        sink.open();
        let registry = tenants.schema("a") + ".outbox_group_relays";
        tenants.0.execute(format!("DROP TABLE {registry}")).await;
        wait_for_error(&monitor, "_a", "sendoff migrate").await;
        running.stop().await;
    })
    .await;
}

async fn an_outbox_moves_between_relays_in_order(backend: Backend) {
    Tenants::with(backend, async |tenants| {
        let (a, b) = tokio::join!(tenants.add("a"), tenants.add("b"));
        let (sink, mut count) = (Sink::accepting(), 0);
        let mut write = async || {
            count += 1;
            a.save([message(&format!("a{count}"))]).await;
            b.save([message(&format!("b{count}"))]).await;
        };
        let (first, running) = start(&tenants.group(), &sink).await;
        let (second, mut stays) = start(&tenants.group(), &sink).await;
        eventually("each outbox to have one relay", async || {
            write().await;
            let all = [names(&first), names(&second)].concat();
            all.len() == 2 && BTreeSet::from_iter(all).len() == 2
        })
        .await;

        // The relay that has the first outbox stops, so at least that one moves.
        let (mut stops, mut remaining) = (running, second);
        if !names(&first).contains(&tenants.schema("a")) {
            std::mem::swap(&mut stops, &mut stays);
            remaining = first;
        }
        tokio::join!(stops.stop(), write());
        eventually("the other relay to take over", async || {
            write().await;
            names(&remaining).len() == 2
        })
        .await;
        sink.wait_for(2 * count).await;
        stays.stop().await;
        for letter in ["a", "b"] {
            let expected = Vec::from_iter((1..=count).map(|n| format!("{letter}{n}")));
            assert_eq!(sink.accepted(letter), expected.join(" "));
        }
    })
    .await;
}

async fn a_locked_tenant_or_a_silent_server_holds_up_no_other(backend: Backend) {
    Tenants::with(backend, async |tenants| {
        let (a, b) = tokio::join!(tenants.add("a"), tenants.add("b"));
        let (backend, proxy) = (tenants.0.backend(), FaultProxy::to(tenants.0.url()).await);
        proxy.swallow();
        proxy.refuse(true);
        let far = AnyOutbox::open_url(backend, proxy.url(), Table::default(), None);
        let group = OutboxGroup::new([set_of("far", &far), tenants.set("tenants")]).unwrap();
        let sink = Sink::accepting();
        let (monitor, running) = start(&group, &sink).await;
        tokio::join!(tenants.wait_until_idle("a"), tenants.wait_until_idle("b"));

        let lock = tenants.lock("a").await;
        wait_for_error(&monitor, "_a", "timeout").await;
        b.save(messages("b1")).await;
        sink.wait_for(1).await;
        wait_for_error(&monitor, "far", "check that it is running").await;

        drop(lock);
        a.save(messages("a1")).await;
        sink.wait_for(2).await;
        running.stop().await;
    })
    .await;
}

async fn a_new_tenant_inherits_a_pause_for_all(backend: Backend) {
    Tenants::with(backend, async |tenants| {
        let (a, sink) = (tenants.add("a").await, Sink::accepting());
        let register = async || relay(&tenants.group(), &sink).register().await.unwrap();
        register().await;
        a.operations().pause_destination("billing").await.unwrap();
        tenants.add("b").await;
        register().await;
        tenants
            .wait_for_count("b", "outbox_destinations WHERE standing = 'ACTIVE'", 1)
            .await;

        let all = sendoff::GroupOperations::new(&tenants.group().discover().await);
        all.pause_destination("billing").await.unwrap();
        tenants.add("c").await.save(messages("c1")).await;
        let (_, running) = start(&tenants.group(), &sink).await;
        tenants
            .wait_for_count("c", "outbox WHERE status = 'PROCESSING'", 1)
            .await;
        tenants
            .wait_for_count("c", "outbox_destinations WHERE shared_pause = 1", 1)
            .await;
        assert_eq!(sink.accepted(""), "");

        let all = sendoff::GroupOperations::new(&tenants.group().discover().await);
        all.resume_destination("billing").await.unwrap();
        sink.wait_for(1).await;
        running.stop().await;
    })
    .await;
}

async fn a_tenant_and_its_copy_are_not_both_served(backend: Backend) {
    Tenants::with(backend, async |tenants| {
        tenants.add("a").await.save(messages("a1")).await;
        let sets = [tenants.set("old"), tenants.set("new")];
        let (group, sink) = (OutboxGroup::new(sets).unwrap(), Sink::accepting());
        for outbox in group.discover().await.outboxes {
            let problem = outbox.problem().unwrap().to_string();
            assert!(problem.contains("neither is served"), "{problem}");
        }
        let (monitor, running) = start(&group, &sink).await;
        wait_for_error(&monitor, "_a", "neither is served").await;
        running.stop().await;
        assert_eq!(sink.accepted(""), "");

        let sets = [tenants.set("old"), tenants.set("new").name_prefix("new_")];
        let found = OutboxGroup::new(sets).unwrap().discover().await.outboxes;
        assert_eq!(found[0].name(), format!("new_{}", tenants.schema("a")));
        assert!(found.iter().all(|outbox| outbox.problem().is_none()));
    })
    .await;
}
