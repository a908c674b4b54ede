//! The application: it changes orders, and saves a message with each change.

use sendoff::{Message, MessageId, Outbox};
use sqlx::{Sqlite, SqlitePool};
use tokio::time::MissedTickBehavior;

use super::checker::{Checker, SeenMessage};
use super::event_log::EventLog;
use super::failed;
use crate::error::Result;
use crate::shutdown::Shutdown;

const STEPS: [&str; 3] = ["ORDER_CREATED", "ORDER_PAID", "ORDER_SHIPPED"];

pub struct Shop<'a> {
    pub pool: &'a SqlitePool,
    pub outbox: &'a Outbox<Sqlite>,
    pub checker: &'a Checker,
    pub log: EventLog,
}

impl Shop<'_> {
    /// Takes orders until `messages` messages are committed, or until shutdown.
    pub async fn take_orders(&self, messages: Option<u32>, shutdown: &Shutdown) -> Result<()> {
        let create = "CREATE TABLE orders (id INTEGER PRIMARY KEY, last_event TEXT NOT NULL)";
        sqlx::query(create)
            .execute(self.pool)
            .await
            .map_err(failed)?;

        let mut left = messages.map_or(u64::MAX, u64::from);
        let mut pace = tokio::time::interval(self.log.pace);
        pace.set_missed_tick_behavior(MissedTickBehavior::Delay);
        for order in 1_u64.. {
            // Some orders are out of stock. The shop finds that out after saving the message, and
            // rolls back.
            let in_stock = order % 7 != 2;
            for event_type in &STEPS[..if in_stock { STEPS.len() } else { 1 }] {
                tokio::select! {
                    biased;
                    () = shutdown.requested() => return Ok(()),
                    _ = pace.tick() => self.change(order, event_type, in_stock).await?,
                }
                left -= u64::from(in_stock);
                if left == 0 {
                    return Ok(());
                }
            }
        }
        Ok(())
    }

    async fn change(&self, order: u64, event_type: &str, commit: bool) -> Result<()> {
        let seen_message = SeenMessage {
            id: MessageId::generate(),
            body: format!(r#"{{"orderId": {order}}}"#),
        };
        let message = Message::new("ORDER", order.to_string(), event_type, &seen_message.body);

        let mut tx = self
            .pool
            .begin_with("BEGIN IMMEDIATE")
            .await
            .map_err(failed)?;
        let save = sqlx::query("REPLACE INTO orders (id, last_event) VALUES (?, ?)");
        let save = save.bind(order.cast_signed()).bind(event_type);
        save.execute(&mut *tx).await.map_err(failed)?;
        self.outbox
            .enqueue(&mut tx, message.with_id(seen_message.id))
            .await?;

        let what = if commit {
            tx.commit().await.map_err(failed)?;
            self.checker.committed(order, seen_message);
            "saved"
        } else {
            tx.rollback().await.map_err(failed)?;
            self.checker.rolled_back();
            "rolled back: out of stock, so the message is never sent"
        };
        self.log.print_event("shop", order, event_type, what)
    }
}
