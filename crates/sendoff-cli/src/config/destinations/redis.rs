//! `type = "redis"`

use sendoff_destinations::{Format, Redis};

use super::format::MODE;
use super::keys::{self, CA, apply, checked};
use crate::config::section::Section;
use crate::config::values::{must_be, unusable};
use crate::target::Target;

pub fn read(section: &mut Section, format: Format) -> Option<Target> {
    const ANY: &str = "redis://localhost";
    let url = section.require("url", checked(|url| Redis::new(url, "s").map_err(unusable)));
    let stream = section.require(
        "stream",
        checked(|key| Redis::new(ANY, key).map_err(unusable)),
    );
    let max_length = section.get("max_length", |text| {
        let entries = text.parse::<u64>().ok().filter(|&entries| entries > 0);
        entries.ok_or_else(|| must_be(text, "a whole number above 0"))
    });
    let tls = keys::tls(section);

    let redis = section.accept("url", Redis::new(&url?, &stream?).map_err(unusable))?;
    let redis = apply(
        section,
        "max_length",
        redis,
        max_length,
        Redis::with_max_length,
    )?;
    let redis = apply(section, CA, redis, tls?, Redis::with_tls)?;
    section
        .accept(MODE, redis.with_format(format).map_err(unusable))
        .map(Target::Redis)
}
