use crate::{OrderCreated, Result};

use diesel::{Connection, PgConnection};
use sendoff_adapters::{Diesel, Outbox};

pub fn place_order(connection: &mut PgConnection, order_id: u64) -> Result<()> {
    let outbox = Outbox::<Diesel>::new();
    connection.transaction(|tx| {
        // Your own writes go here, in the same transaction.
        outbox.enqueue(tx, &OrderCreated { order_id })?;
        Ok(())
    })
}
