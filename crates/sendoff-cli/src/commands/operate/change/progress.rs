//! A change in batches: its bar, and stopping between two of them.

use std::io::{self, IsTerminal};

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

use crate::error::{Error, Result};
use crate::output::to_stderr;
use crate::shutdown::Shutdown;

/// From about here a change takes long enough that a script's log should show its start.
const ANNOUNCED_FROM: u64 = 1000;

pub struct Progress {
    bar: ProgressBar,
    shutdown: Shutdown,
    changed: u64,
}

impl Progress {
    /// From now on a signal lets the batch finish, so that it is known how far the change got.
    pub fn start(doing: &str, total: Option<u64>) -> Result<Self> {
        let shutdown = Shutdown::on_signals()?;
        if !io::stderr().is_terminal() && total.is_none_or(|total| total >= ANNOUNCED_FROM) {
            to_stderr(&format!("{doing}."));
        }
        let template = match total {
            Some(_) => "{msg} {wide_bar} {human_pos}, {eta} left",
            None => "{msg}: {human_pos}",
        };
        let style = ProgressStyle::with_template(template);
        // It draws only on a terminal.
        let bar = ProgressBar::with_draw_target(total, ProgressDrawTarget::stderr())
            .with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()))
            .with_message(doing.to_owned());
        bar.tick();
        Ok(Self {
            bar,
            shutdown,
            changed: 0,
        })
    }

    pub fn go_on(&self) -> Result<()> {
        match self.shutdown.is_requested() {
            true => Err(Error::Failed("stopped by a signal".to_owned())),
            false => Ok(()),
        }
    }

    pub fn add(&mut self, changed: u64) {
        self.changed += changed;
        self.bar.set_position(self.changed);
    }

    /// Tells how many were changed.
    pub fn finish(self) -> u64 {
        self.bar.finish_and_clear();
        self.changed
    }
}
