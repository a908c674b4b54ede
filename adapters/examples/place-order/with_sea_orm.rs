use crate::{OrderCreated, Result};

use sea_orm::{DatabaseConnection, TransactionTrait};
use sendoff_adapters::{Outbox, SeaOrm};

pub async fn place_order(db: &DatabaseConnection, order_id: u64) -> Result<()> {
    let outbox = Outbox::<SeaOrm>::new();
    let tx = db.begin().await?;
    // Your own writes go here, in the same transaction.
    outbox.enqueue(&tx, &OrderCreated { order_id }).await?;
    Ok(tx.commit().await?)
}
