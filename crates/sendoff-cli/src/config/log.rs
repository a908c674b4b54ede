//! `[log]`

use tracing::Level;
use tracing_subscriber::filter::Targets;

use super::section::Section;
use super::values::{must_be, one_of};
use crate::logging::{Format, LogSettings};

pub fn read(log: &mut Section) -> LogSettings {
    let defaults = LogSettings::at(Level::INFO);
    let formats = one_of(&[("text", Format::Text), ("json", Format::Json)]);
    LogSettings {
        levels: log.get("level", levels).unwrap_or(defaults.levels),
        format: log.get("format", formats).unwrap_or(defaults.format),
    }
}

/// `Targets` has its own parser, but that would treat a misspelt level as a module's name.
fn levels(text: &str) -> Result<Targets, String> {
    let allowed = "error, warn, info, debug or trace, \
                   then any modules, as in \"warn,sendoff::relay=debug\"";
    let level = |name: &str| {
        name.trim()
            .parse::<Level>()
            .map_err(|_| must_be(text, allowed))
    };
    let mut levels = Targets::new().with_default(Level::INFO);
    for part in text.split(',') {
        levels = match part.split_once('=') {
            Some((module, name)) => levels.with_target(module.trim(), level(name)?),
            None => levels.with_default(level(part)?),
        };
    }
    Ok(levels)
}
