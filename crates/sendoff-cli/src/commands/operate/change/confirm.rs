//! Asking before a change to many messages.

use std::io::{self, IsTerminal, Write};

use crate::error::{Error, Result};

#[derive(clap::Args)]
pub struct Consent {
    /// Do not ask for confirmation
    #[arg(long, short)]
    yes: bool,

    /// Show what would change, without changing anything
    #[arg(long)]
    pub dry_run: bool,
}

impl Consent {
    /// Refuses when there is nobody to ask. `deed` continues "this would".
    pub fn must_ask(&self, deed: &str) -> Result<bool> {
        if !self.yes && !io::stdin().is_terminal() {
            return Err(Error::Usage(format!(
                "this would {deed}, and there is no terminal to ask on; \
                 add --yes to go ahead, or --dry-run to preview it"
            )));
        }
        Ok(!self.yes)
    }
}

/// Anything but a yes is an error.
pub fn ask(question: &str) -> Result<()> {
    let mut answer = String::new();
    let asked = write!(io::stderr(), "{question} [y/N] ");
    let answered = asked.and_then(|()| io::stdin().read_line(&mut answer));
    match (answered, answer.trim().to_lowercase().as_str()) {
        (Ok(_), "y" | "yes") => Ok(()),
        _ => Err(Error::Failed(
            "not confirmed, so nothing was changed".to_owned(),
        )),
    }
}
