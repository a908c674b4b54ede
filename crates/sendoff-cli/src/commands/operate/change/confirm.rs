//! Asks for confirmation before a change to many messages.

use std::io::{self, IsTerminal, Write};

use crate::error::{Error, Result};

#[derive(clap::Args)]
pub struct Confirmation {
    /// Do not ask for confirmation
    #[arg(long, short)]
    yes: bool,

    /// Show what would change, without changing anything
    #[arg(long)]
    pub dry_run: bool,
}

impl Confirmation {
    /// Returns whether to ask the user. It fails if confirmation is needed and stdin is not a
    /// terminal. `description` completes the sentence "this would ...".
    pub fn must_ask(&self, description: &str) -> Result<bool> {
        if !self.yes && !io::stdin().is_terminal() {
            return Err(Error::Usage(format!(
                "this would {description}, and there is no terminal to ask on; \
                 add --yes to go ahead, or --dry-run to preview it"
            )));
        }
        Ok(!self.yes)
    }
}

/// Asks a question on the terminal. Any answer but yes is an error.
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
