//! What the demo says while it runs, and how fast it goes.

use std::time::Duration;

use crate::error::Result;
use crate::output::print;

/// The time between told messages, at which a person can follow.
const READABLE: Duration = Duration::from_millis(600);

/// How long the shop takes over `--messages`, if the machine keeps up.
const LONGEST: Duration = Duration::from_secs(6);

/// Even at full speed there should be something to read.
const SPARSEST: u64 = 500;

/// These orders are always told. They have a rollback and a retry.
const OPENING: u64 = 3;

#[derive(Clone, Copy)]
pub struct Story {
    /// The time between two of the shop's transactions.
    pub pace: Duration,
    /// With many messages the shop hurries, and only one order in so many is followed.
    one_in: u64,
}

impl Story {
    pub fn new(messages: Option<u32>) -> Self {
        let pace = messages.map_or(READABLE, |count| READABLE.min(LONGEST / count));
        let one_in = (READABLE.div_duration_f64(pace) as u64).min(SPARSEST);
        Self { pace, one_in }
    }

    pub fn begin(self) -> Result<()> {
        print(
            "A shop saves each change to an order together with a message, in one transaction.\n\
             Sendoff delivers the messages to a warehouse's webhook, which fails now and then.",
        )?;
        match self.one_in {
            1 => print("Ctrl-C ends the demo and checks what arrived.\n"),
            n => print(format!(
                "Showing the first {OPENING} orders, then one in {n}. All are checked at the end.\n"
            )),
        }
    }

    pub fn tell(self, who: &str, order: u64, event_type: &str, what: &str) -> Result<()> {
        if order > OPENING && !order.is_multiple_of(self.one_in) {
            return Ok(());
        }
        print(format!(
            "{who:<10} order {order:<5} {event_type:<14} {what}"
        ))
    }
}
