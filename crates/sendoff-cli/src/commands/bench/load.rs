//! Generates and writes the benchmark's messages. Message `n` belongs to the aggregate `n %
//! aggregates`, and its payload starts with `n`.

use std::ops::Range;

use futures_util::future::join_all;
use sendoff::{Dialect, Message};

use super::Bench;
use crate::error::Result;

pub const PAYLOAD_BYTES: usize = 425;
pub const AGGREGATES: u64 = 10_000;
const FILL_BLOCK: u64 = 500;

pub fn message(n: u64, aggregates: u64) -> Message {
    let mut payload = format!(r#"{{"n":{n},"text":""#);
    payload += &"The quick brown fox jumps over the lazy dog. ".repeat(10);
    payload.truncate(PAYLOAD_BYTES - 2);
    Message::new(
        "ORDER",
        (n % aggregates).to_string(),
        "ORDER_UPDATED",
        payload + "\"}",
    )
}

pub fn number(payload: &str) -> Option<u64> {
    let rest = payload.strip_prefix(r#"{"n":"#)?;
    rest.split(',').next()?.parse().ok()
}

impl Bench {
    pub async fn fill(&self, numbers: Range<u64>, aggregates: u64) -> Result<()> {
        self.write(numbers, aggregates, FILL_BLOCK, async |_| true)
            .await
    }

    /// Commits `block` messages per transaction. Before each block it awaits `may_write` with the
    /// block's last number, and stops if that returns false. Four writers share the work if each
    /// aggregate always falls to the same writer, which keeps the aggregate's messages in order.
    pub async fn write(
        &self,
        numbers: Range<u64>,
        aggregates: u64,
        block: u64,
        may_write: impl AsyncFn(u64) -> bool,
    ) -> Result<()> {
        let can_share =
            aggregates.is_multiple_of(4 * block) && self.tables.dialect != Dialect::Sqlite;
        let writers = if can_share { 4 } else { 1 };
        let writer = async |writer| {
            let firsts = numbers.clone().step_by(block as usize);
            for first in firsts.skip(writer).step_by(writers) {
                let end = numbers.end.min(first + block);
                if !may_write(end - 1).await {
                    break;
                }
                self.check_shutdown()?;
                let messages = (first..end).map(|n| message(n, aggregates)).collect();
                self.tables.driver.save(messages, None).await?;
            }
            Ok(())
        };
        join_all((0..writers).map(writer))
            .await
            .into_iter()
            .collect()
    }
}
