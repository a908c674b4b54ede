//! How a command ends when it does not succeed.

use std::process::ExitCode;

use crate::output;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Each text is complete, and says what to do.
#[derive(Debug)]
pub enum Error {
    /// Bad usage or configuration.
    Usage(String),
    Failed(String),
    /// A failure that the log or the output has told of already.
    Logged,
    /// The reader of stdout has gone, as `head` does once it has enough.
    PipeClosed,
}

impl Error {
    /// Adds a line to the text.
    pub fn and(self, line: &str) -> Self {
        match self {
            Self::Usage(text) => Self::Usage(format!("{text}\n{line}")),
            Self::Failed(text) => Self::Failed(format!("{text}\n{line}")),
            silent => silent,
        }
    }

    pub fn report(self) -> ExitCode {
        let (text, status) = match self {
            Self::Usage(text) => (text, 2),
            Self::Failed(text) => (text, 1),
            Self::Logged => return ExitCode::FAILURE,
            Self::PipeClosed => return ExitCode::SUCCESS,
        };
        let lines: Vec<_> = text.lines().map(output::escape).collect();
        output::to_stderr(&format!("error: {}", lines.join("\n")));
        ExitCode::from(status)
    }
}

impl From<sendoff::Error> for Error {
    fn from(error: sendoff::Error) -> Self {
        match error.kind() {
            sendoff::ErrorKind::Settings
            | sendoff::ErrorKind::InvalidInput
            | sendoff::ErrorKind::InvalidSchedule => Self::Usage(error.to_string()),
            _ => Self::Failed(error.to_string()),
        }
    }
}
