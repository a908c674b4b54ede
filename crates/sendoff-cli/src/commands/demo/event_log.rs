//! The lines that the demo prints while it runs, and the pace of the demo.

use std::time::Duration;

use crate::error::Result;
use crate::output::print;

/// The time between printed messages, slow enough for a person to follow.
const READABLE_PACE: Duration = Duration::from_millis(600);

/// How long the shop may take to write all of `--messages`, if the machine keeps up.
const MAX_DURATION: Duration = Duration::from_secs(6);

/// At least one order in this many is printed, so that there is something to read at full speed.
const MAX_ONE_IN: u64 = 500;

/// This many orders at the start are always printed. They include a rollback and a retry.
const FIRST_ORDERS: u64 = 3;

#[derive(Clone, Copy)]
pub struct EventLog {
    /// The time between two of the shop's transactions.
    pub pace: Duration,
    /// With many messages the shop works faster, and only one order in this many is printed.
    one_in: u64,
}

impl EventLog {
    pub fn new(messages: Option<u32>) -> Self {
        let pace = messages.map_or(READABLE_PACE, |count| {
            READABLE_PACE.min(MAX_DURATION / count)
        });
        let one_in = (READABLE_PACE.div_duration_f64(pace) as u64).min(MAX_ONE_IN);
        Self { pace, one_in }
    }

    pub fn print_intro(self) -> Result<()> {
        print(
            "A shop saves each change to an order together with a message, in one transaction.\n\
             Sendoff delivers the messages to a warehouse's webhook, which fails now and then.",
        )?;
        match self.one_in {
            1 => print("Ctrl-C ends the demo and checks what arrived.\n"),
            n => print(format!(
                "Showing the first {FIRST_ORDERS} orders, then one in {n}. All are checked at the end.\n"
            )),
        }
    }

    pub fn print_event(self, who: &str, order: u64, event_type: &str, what: &str) -> Result<()> {
        if order > FIRST_ORDERS && !order.is_multiple_of(self.one_in) {
            return Ok(());
        }
        print(format!(
            "{who:<10} order {order:<5} {event_type:<14} {what}"
        ))
    }
}
