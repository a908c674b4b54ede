//! `sendoff init`

use std::fs::File;
use std::io::{ErrorKind, Write};
use std::path::Path;

use crate::config::DEFAULT_PATH;
use crate::error::{Error, Result};
use crate::output::{escape, print};

pub fn execute(path: Option<&Path>) -> Result<()> {
    let path = path.unwrap_or(Path::new(DEFAULT_PATH));
    write_new(path, include_str!("init.toml"))?;
    let path = escape(&path.to_string_lossy());
    print(format!(
        "Wrote {path}. Next: `sendoff migrate`, then `sendoff run`."
    ))
}

/// Writes a file that does not exist yet.
pub fn write_new(path: &Path, text: &str) -> Result<()> {
    let written = File::create_new(path).and_then(|mut file| file.write_all(text.as_bytes()));
    let path = path.display();
    written.map_err(|error| {
        Error::Failed(match error.kind() {
            ErrorKind::AlreadyExists => {
                format!("{path} already exists, and was not changed; move or delete it first")
            }
            _ => format!("cannot write {path}: {error}; choose a directory that you can write to"),
        })
    })
}
