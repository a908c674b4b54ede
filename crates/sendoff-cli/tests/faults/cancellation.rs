//! A future can be dropped wherever it waits, as when an HTTP client goes away.

use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;

use sendoff::{Database, Message, MessageId, Outbox};
use sendoff_destinations::Discard;
use sendoff_testkit::{Backend, in_time, on_every_database};
use sqlx::{AssertSqlSafe, Executor, Pool, raw_sql};

use crate::rig::{LONG_LEASE, Rig, Row, with_pool};

on_every_database!(
    a_cancelled_call_of_the_library_leaves_no_transaction_or_lock,
    a_cancelled_enqueue_returns_no_transaction_to_the_pool,
);

async fn a_cancelled_enqueue_returns_no_transaction_to_the_pool(backend: Backend) {
    let rig = Rig::new(backend, LONG_LEASE).await;
    with_pool!(backend, &rig.relay_url, 1, |pool| cancel_enqueues(
        &rig, pool
    )
    .await);
    rig.project.run("run --until-empty").await.succeeds();
    rig.judge_exactly_once().await;
}

async fn cancel_enqueues<DB: Database>(rig: &Rig, pool: Pool<DB>)
where
    for<'c> &'c Pool<DB>: Executor<'c, Database = DB>,
{
    let outbox = Outbox::new(pool.clone());
    let mut cancelled = 0;
    // A call does not yield if its reply has already arrived. So one sweep can miss an await point,
    // and an enqueue that finishes does not prove that there are no more. Hence the repeats.
    for is_cold in [true, true, false, false] {
        let mut finished = 0;
        for waits in 1.. {
            // A new connection has more steps, since it must prepare the statements.
            if is_cold {
                pool.acquire().await.unwrap().close().await.unwrap();
                pool.execute("SELECT 1").await.unwrap();
            }
            let id = MessageId::generate();
            let message = Message::new("ORDER", "1", "ORDER_UPDATED", "{}").with_id(id);
            let enqueue = async {
                let mut tx = pool.begin().await.unwrap();
                let message = message.with_idempotency_key(id.to_string());
                outbox.enqueue(&mut tx, message).await.unwrap();
                tx.commit().await.unwrap();
            };
            let is_finished = cancel_at(waits, enqueue).await.is_some();
            assert_no_open_transaction(rig, &pool, waits).await;
            // A cancelled commit can go either way.
            if rig.count(&format!("message_id = '{id}'")).await == 1 {
                rig.checker.committed(id, "1", "{}");
            } else {
                assert!(!is_finished, "a commit was lost");
                rig.checker.rolled_back(id);
            }
            finished += usize::from(is_finished);
            cancelled += usize::from(!is_finished);
            if finished == 4 {
                break;
            }
        }
    }
    assert!(cancelled > 0, "nothing was cancelled");
}

async fn a_cancelled_call_of_the_library_leaves_no_transaction_or_lock(backend: Backend) {
    let rig = Rig::new(backend, LONG_LEASE).await;
    with_pool!(backend, &rig.relay_url, 1, |pool| cancel_registrations(
        &rig, pool
    )
    .await);
    rig.project.run("run --until-empty").await.succeeds();
    rig.judge_exactly_once().await;
}

/// Registering is the smallest relay transaction: it begins, takes the relays' lock, and commits.
async fn cancel_registrations<DB: Database>(rig: &Rig, pool: Pool<DB>)
where
    for<'c> &'c Pool<DB>: Executor<'c, Database = DB>,
{
    let outbox = Outbox::new(pool.clone());
    for waits in 1.. {
        let register = outbox.relay().destination("hook", Discard).register();
        let outcome = cancel_at(waits, register).await;
        let lock = rig
            .db
            .execute("UPDATE outbox_control SET version = version + 1");
        in_time("the relays' lock", lock).await;
        assert_no_open_transaction(rig, &pool, waits).await;
        if let Some(outcome) = outcome {
            assert!(waits > 1, "nothing was cancelled");
            return outcome.unwrap();
        }
    }
}

/// Drops the future when it waits for the `waits`th time.
async fn cancel_at<T>(mut waits: usize, future: impl Future<Output = T>) -> Option<T> {
    let mut future = pin!(future);
    poll_fn(|context| match future.as_mut().poll(context) {
        Poll::Ready(value) => Poll::Ready(Some(value)),
        Poll::Pending if waits == 1 => Poll::Ready(None),
        Poll::Pending => {
            waits -= 1;
            Poll::Pending
        }
    })
    .await
}

/// Writes through the pool, and checks that others see the write at once, which they would not
/// inside a transaction that was left open.
async fn assert_no_open_transaction<DB: Database>(rig: &Rig, pool: &Pool<DB>, waits: usize)
where
    for<'c> &'c Pool<DB>: Executor<'c, Database = DB>,
{
    let row = Row::new("next-user");
    let insert = raw_sql(AssertSqlSafe(row.insert()));
    let outcome = pool.execute(insert).await;
    outcome.unwrap_or_else(|error| panic!("after cancelling at wait {waits}: {error}"));
    let seen = rig.count(&format!("message_id = '{}'", row.id)).await;
    assert_eq!(
        seen, 1,
        "cancelling at wait {waits} left a transaction open"
    );
    row.committed(&rig.checker);
}
