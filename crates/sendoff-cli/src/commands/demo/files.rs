//! Where the demo keeps its database.

use std::path::{Path, PathBuf};

use percent_encoding::{AsciiSet, CONTROLS, percent_encode};
use sqlx::SqlitePool;
use sqlx::sqlite::SqliteConnectOptions;
use tempfile::TempDir;

use super::{DESTINATION, failed};
use crate::commands::init::write_new;
use crate::config::DEFAULT_PATH;
use crate::error::{Error, Result};
use crate::output::escape;

const DATABASE: &str = "demo.db";

/// The characters that are special in a URL, in a TOML string or in `${NAME}`.
const SPECIAL: &AsciiSet = &CONTROLS.add(b'%').add(b'?').add(b'"').add(b'\\').add(b'$');

pub enum Files {
    Temporary(TempDir),
    Kept(PathBuf),
}

impl Files {
    pub fn create(dir: Option<&Path>) -> Result<Self> {
        let Some(dir) = dir else {
            let dir = TempDir::with_prefix("sendoff-demo-").map_err(failed)?;
            return Ok(Self::Temporary(dir));
        };
        let name = dir.display();
        let created = std::fs::create_dir_all(dir).and_then(|()| std::path::absolute(dir));
        let unusable =
            |e| Error::Failed(format!("cannot create {name}: {e}; choose another --dir"));
        let dir = created.map_err(unusable)?;
        if let Some(file) = [DEFAULT_PATH, DATABASE]
            .iter()
            .find(|file| dir.join(file).exists())
        {
            return Err(Error::Failed(format!(
                "{name} already contains a {file}, which was not changed; choose another --dir"
            )));
        }
        write_new(&dir.join(DEFAULT_PATH), &configuration(&dir.join(DATABASE)))?;
        Ok(Self::Kept(dir))
    }

    pub async fn open_database(&self) -> Result<SqlitePool> {
        let dir = match self {
            Self::Temporary(dir) => dir.path(),
            Self::Kept(dir) => dir,
        };
        let options = SqliteConnectOptions::new().filename(dir.join(DATABASE));
        SqlitePool::connect_with(options.create_if_missing(true))
            .await
            .map_err(failed)
    }

    pub fn next_steps(&self) -> String {
        match self {
            Self::Temporary(_) => {
                "Next: `sendoff init` writes a configuration file to start from.".into()
            }
            Self::Kept(dir) => format!(
                "The files are in {}. Try `sendoff status` there.",
                escape(&dir.to_string_lossy())
            ),
        }
    }
}

fn configuration(database: &Path) -> String {
    let path = percent_encode(database.as_os_str().as_encoded_bytes(), SPECIAL);
    format!(
        "# Written by `sendoff demo`.\n\
         database = \"sqlite://{path}\"\n\
         \n\
         # The demo's webhook runs only during the demo, so new messages are printed instead.\n\
         [destinations.{DESTINATION}]\n\
         type = \"stdout\"\n"
    )
}
