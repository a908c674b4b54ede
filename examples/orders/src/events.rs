//! What the API tells the worker.

use sendoff::Event;
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct OrderCreated {
    pub order_id: u64,
    pub email: String,
    pub sku: String,
    pub quantity: u32,
}

impl Event for OrderCreated {
    const AGGREGATE_TYPE: &str = "ORDER";
    const EVENT_TYPE: &str = "ORDER_CREATED";

    fn aggregate_id(&self) -> String {
        self.order_id.to_string()
    }
}
