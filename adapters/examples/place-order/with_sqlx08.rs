use crate::{OrderCreated, Result};

use sendoff_adapters::{Outbox, Sqlx08};

pub async fn place_order(pool: &sqlx::PgPool, order_id: u64) -> Result<()> {
    let outbox = Outbox::<Sqlx08>::new();
    let mut tx = pool.begin().await?;
    // Your own writes go here, in the same transaction.
    outbox.enqueue(&mut tx, &OrderCreated { order_id }).await?;
    Ok(tx.commit().await?)
}
