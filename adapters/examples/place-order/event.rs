use sendoff_adapters::Event;

#[derive(serde::Serialize)]
pub struct OrderCreated {
    pub order_id: u64,
}

impl Event for OrderCreated {
    const AGGREGATE_TYPE: &str = "ORDER";
    const EVENT_TYPE: &str = "ORDER_CREATED";

    fn aggregate_id(&self) -> String {
        self.order_id.to_string()
    }
}
