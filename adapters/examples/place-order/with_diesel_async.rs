use crate::{OrderCreated, Result};

use diesel_async::{AsyncConnection, AsyncPgConnection};
use sendoff_adapters::{DieselAsync, Outbox};

pub async fn place_order(connection: &mut AsyncPgConnection, order_id: u64) -> Result<()> {
    let outbox = Outbox::<DieselAsync>::new();
    connection
        .transaction(async |tx| {
            // Your own writes go here, in the same transaction.
            outbox.enqueue(tx, &OrderCreated { order_id }).await?;
            Ok(())
        })
        .await
}
