//! The progress bar of a change, and the check for a signal between its batches.

use std::io::{self, IsTerminal};

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

use crate::error::{Error, Result};
use crate::output::to_stderr;
use crate::shutdown::Shutdown;

/// A change of at least this many messages takes long enough that a script's log should show when
/// it started.
const ANNOUNCE_THRESHOLD: u64 = 1000;

pub struct Progress {
    bar: ProgressBar,
    shutdown: Shutdown,
    changed: u64,
}

impl Progress {
    /// Starts the progress bar. From now on a signal lets the current batch finish, so that the
    /// command can report how far it got.
    pub fn start(title: &str, total: Option<u64>) -> Result<Self> {
        let shutdown = Shutdown::on_signals()?;
        if !io::stderr().is_terminal() && total.is_none_or(|total| total >= ANNOUNCE_THRESHOLD) {
            to_stderr(&format!("{title}."));
        }
        let template = match total {
            Some(_) => "{msg} {wide_bar} {human_pos}, {eta} left",
            None => "{msg}: {human_pos}",
        };
        let style = ProgressStyle::with_template(template);
        // The bar is drawn only on a terminal.
        let bar = ProgressBar::with_draw_target(total, ProgressDrawTarget::stderr())
            .with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()))
            .with_message(title.to_owned());
        bar.tick();
        Ok(Self {
            bar,
            shutdown,
            changed: 0,
        })
    }

    pub fn check_shutdown(&self) -> Result<()> {
        match self.shutdown.is_requested() {
            true => Err(Error::Failed("stopped by a signal".to_owned())),
            false => Ok(()),
        }
    }

    pub fn add(&mut self, changed: u64) {
        self.changed += changed;
        self.bar.set_position(self.changed);
    }

    /// Removes the bar, and returns how many messages were changed.
    pub fn finish(self) -> u64 {
        self.bar.finish_and_clear();
        self.changed
    }
}
