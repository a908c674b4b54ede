//! Time as plain numbers, which the engine computes with and every database can store.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

/// Microseconds: a duration, or an instant counted from some origin.
pub(crate) type Micros = i64;

pub(crate) const MILLISECOND: Micros = 1_000;
pub(crate) const SECOND: Micros = 1_000_000;
pub(crate) const HOUR: Micros = 3_600 * SECOND;

/// Longer durations are cut to this, so that sums of times never overflow.
const CENTURY: Micros = 100 * 365 * 24 * HOUR;

/// A duration in microseconds, up to a century.
pub(crate) fn span(duration: Duration) -> Micros {
    Micros::try_from(duration.as_micros()).map_or(CENTURY, |micros| micros.min(CENTURY))
}

/// A negative span becomes zero.
pub(crate) fn duration(span: Micros) -> Duration {
    Duration::from_micros(span.max(0).unsigned_abs())
}

/// Microseconds since 1970. An earlier time becomes zero.
pub(crate) fn from_system(time: SystemTime) -> Micros {
    let since = time.duration_since(UNIX_EPOCH).unwrap_or_default();
    Micros::try_from(since.as_micros()).unwrap_or(Micros::MAX)
}

pub(crate) fn to_system(instant: Micros) -> SystemTime {
    UNIX_EPOCH + duration(instant)
}
