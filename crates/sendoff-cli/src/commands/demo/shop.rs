//! The application: it changes orders, and saves a message with each change.

use sendoff::{Message, MessageId, Outbox};
use sqlx::{Sqlite, SqlitePool};
use tokio::time::MissedTickBehavior;

use super::failed;
use super::ledger::{Ledger, Note};
use super::story::Story;
use crate::error::Result;
use crate::shutdown::Shutdown;

const STEPS: [&str; 3] = ["ORDER_CREATED", "ORDER_PAID", "ORDER_SHIPPED"];

pub struct Shop<'a> {
    pub pool: &'a SqlitePool,
    pub outbox: &'a Outbox<Sqlite>,
    pub ledger: &'a Ledger,
    pub story: Story,
}

impl Shop<'_> {
    /// Takes orders until so many messages are committed, or until it is told to stop.
    pub async fn trade(&self, messages: Option<u32>, shutdown: &Shutdown) -> Result<()> {
        let create = "CREATE TABLE orders (id INTEGER PRIMARY KEY, last_event TEXT NOT NULL)";
        sqlx::query(create)
            .execute(self.pool)
            .await
            .map_err(failed)?;

        let mut left = messages.map_or(u64::MAX, u64::from);
        let mut pace = tokio::time::interval(self.story.pace);
        pace.set_missed_tick_behavior(MissedTickBehavior::Delay);
        for order in 1_u64.. {
            // Out of stock, which the shop finds only after it has saved the message.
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
        let note = Note {
            id: MessageId::generate(),
            body: format!(r#"{{"orderId": {order}}}"#),
        };
        let message = Message::new("ORDER", order.to_string(), event_type, &note.body);

        let mut tx = self
            .pool
            .begin_with("BEGIN IMMEDIATE")
            .await
            .map_err(failed)?;
        let save = sqlx::query("REPLACE INTO orders (id, last_event) VALUES (?, ?)");
        let save = save.bind(order.cast_signed()).bind(event_type);
        save.execute(&mut *tx).await.map_err(failed)?;
        self.outbox
            .enqueue(&mut tx, message.with_id(note.id))
            .await?;

        let what = if commit {
            tx.commit().await.map_err(failed)?;
            self.ledger.committed(order, note);
            "saved"
        } else {
            tx.rollback().await.map_err(failed)?;
            self.ledger.rolled_back();
            "rolled back: out of stock, so the message is never sent"
        };
        self.story.tell("shop", order, event_type, what)
    }
}
