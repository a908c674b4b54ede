use sendoff_core::{Delivery, Destination, Failure};

/// Accepts every message, and sends it nowhere.
#[derive(Clone, Copy, Debug, Default)]
pub struct Discard;

impl Destination for Discard {
    fn max_batch(&self) -> usize {
        1000
    }

    async fn send(&self, batch: &[Delivery]) -> Vec<Result<(), Failure>> {
        vec![Ok(()); batch.len()]
    }
}
