//! Serializes times for JSON: instants as RFC 3339 in UTC, and durations as seconds.

use std::time::{Duration, SystemTime};

use serde::{Serialize, Serializer};

use crate::time;

pub(crate) fn instant<S: Serializer>(
    instant: &(impl Copy + Into<Option<SystemTime>>),
    serializer: S,
) -> Result<S::Ok, S::Error> {
    let text = |instant| {
        let stamp = jiff::Timestamp::from_microsecond(time::from_system(instant));
        stamp.unwrap_or(jiff::Timestamp::MAX).to_string()
    };
    (*instant).into().map(text).serialize(serializer)
}

pub(crate) fn seconds<S: Serializer>(
    duration: &(impl Copy + Into<Option<Duration>>),
    serializer: S,
) -> Result<S::Ok, S::Error> {
    let seconds = (*duration).into().map(|duration| duration.as_secs_f64());
    seconds.serialize(serializer)
}
