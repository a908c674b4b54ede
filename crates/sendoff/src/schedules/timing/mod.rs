//! Computes when a schedule fires, from its expression and its time zone.
//!
//! Sendoff has its own parser because a schedule must fire at the same times locally and at AWS. So
//! the parser must accept and refuse the same six-field expressions as AWS, translate five fields
//! into six, and know which ticks AWS drops when the clocks go forward. The croner crate does not
//! fit, because it reads the first of six fields as seconds.

mod cron;
mod days;
mod field;
#[cfg(test)]
mod random_tests;
#[cfg(test)]
mod tests;

use std::time::Duration;

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use sendoff_core::Rate;

use self::cron::Cron;
use crate::error::quoted;
use crate::time::{self, HOUR, Micros, SECOND};

pub(super) const MINUTE: Micros = 60 * SECOND;
/// AWS's limit, which counts `cron(` and `)`.
const LONGEST_EXPRESSION: usize = 256;
const HIGHEST_RATE: i64 = 1_000_000;
/// The start of the year 2200, where cron's years end.
const END: Micros = 7_258_118_400 * SECOND;
const UNITS: [(&str, Micros); 3] = [("minute", MINUTE), ("hour", HOUR), ("day", 24 * HOUR)];

pub(super) struct Timing {
    expression: Expression,
    zone: TimeZone,
    /// The time from which a `rate(…)` expression counts.
    starts_at: Micros,
    /// Whether a time that is skipped when the clocks go forward fires at the end of the gap.
    /// Otherwise it does not fire at all.
    makes_up_for_gaps: bool,
}

enum Expression {
    Cron(Box<Cron>),
    Rate { period: Micros, text: String },
}

impl Timing {
    pub fn new(expression: &str, time_zone: &str, starts_at: Micros) -> Result<Self, String> {
        if expression.len() > LONGEST_EXPRESSION {
            return Err(format!(
                "cron has {} bytes, and the limit is {LONGEST_EXPRESSION}; make it shorter",
                expression.len()
            ));
        }
        let parsed = Expression::parse(&expression.trim().to_ascii_uppercase());
        Ok(Self {
            expression: parsed.map_err(|why| format!("cron {expression:?} is not valid: {why}"))?,
            zone: zone(time_zone)?,
            starts_at: starts_at - starts_at % SECOND,
            makes_up_for_gaps: true,
        })
    }

    /// Switches to AWS's behaviour, which has no tick for a time that the clocks skip.
    pub fn at_aws(mut self) -> Self {
        self.makes_up_for_gaps = false;
        self
    }

    pub fn rate(&self) -> Option<Rate> {
        matches!(self.expression, Expression::Rate { .. }).then(|| Rate {
            start: time::to_system(self.starts_at),
            period: self.shortest_gap(),
        })
    }

    /// The shortest wall-clock time between two ticks.
    pub fn shortest_gap(&self) -> Duration {
        match &self.expression {
            Expression::Rate { period, .. } => Duration::from_micros(period.unsigned_abs()),
            Expression::Cron(cron) => {
                Duration::from_mins(cron.shortest_gap().unsigned_abs().into())
            }
        }
    }

    /// The next matching time that is skipped when the clocks go forward.
    pub fn next_skipped(&self, after: Micros) -> Option<DateTime> {
        let Expression::Cron(cron) = &self.expression else {
            return None;
        };
        first_skipped(cron, &self.zone, after, END).map(|(time, _)| time)
    }

    /// The zone's name as the time zone database spells it.
    pub fn zone_name(&self) -> &str {
        self.zone.iana_name().unwrap_or_default()
    }

    /// The expression in AWS's form, or why it has none.
    pub fn for_aws(&self) -> Result<String, &'static str> {
        let text = match &self.expression {
            Expression::Rate { text, .. } => text.clone(),
            Expression::Cron(cron) => {
                let both = "it names days of the month and days of the week; make two schedules";
                format!("cron({})", cron.for_aws.as_ref().ok_or(both)?)
            }
        };
        if text.len() > LONGEST_EXPRESSION {
            return Err("in AWS's form it is longer than 256 characters; make it shorter");
        }
        Ok(text)
    }

    pub fn next_after(&self, after: Micros) -> Option<Micros> {
        match &self.expression {
            Expression::Rate { period, .. } => {
                let passed = after.saturating_sub(self.starts_at).max(0) / period;
                let next = self
                    .starts_at
                    .checked_add(period.checked_mul(passed + 1)?)?;
                (next < END).then_some(next)
            }
            Expression::Cron(cron) => {
                let from = Timestamp::from_second(after / SECOND + 1).ok()?;
                let shown = first_in_zone(cron, &self.zone, from).map(Timestamp::as_microsecond);
                if !self.makes_up_for_gaps {
                    return shown;
                }
                let skipped = first_skipped(cron, &self.zone, after, shown.unwrap_or(END));
                skipped.map(|(_, gap_ends_at)| gap_ends_at).or(shown)
            }
        }
    }
}

/// Finds the first tick at or after `from`.
///
/// It searches one period of constant UTC offset after another, so a time that the clocks skip is
/// never found. A time that they repeat fires only at its first occurrence, unless the expression
/// matches every hour.
fn first_in_zone(cron: &Cron, zone: &TimeZone, mut from: Timestamp) -> Option<Timestamp> {
    loop {
        let offset = zone.to_offset(from);
        let change = zone.following(from).next().map(|change| change.timestamp());
        let Some(time) = cron.first_from(offset.to_datetime(from)) else {
            // No later time matches, but the clocks may be about to go back into the expression's
            // last day.
            from = change.filter(|change| change.duration_since(from).as_hours() < 24)?;
            continue;
        };
        let instant = offset.to_timestamp(time).ok()?;
        if let Some(change) = change.filter(|&change| change <= instant) {
            from = change;
        } else if cron.has_every_hour() || zone.to_timestamp(time).ok()? == instant {
            return Some(instant);
        } else {
            from = Timestamp::from_second(instant.as_second() + 1).ok()?;
        }
    }
}

/// Finds the first matching time between two instants that the clocks skip, and the end of that
/// gap. An expression that matches every hour misses nothing, because it continues at its usual
/// pace.
fn first_skipped(
    cron: &Cron,
    zone: &TimeZone,
    after: Micros,
    before: Micros,
) -> Option<(DateTime, Micros)> {
    if cron.has_every_hour() {
        return None;
    }
    let after = Timestamp::from_second(after / SECOND).ok()?;
    let mut offset = zone.to_offset(after);
    for change in zone.following(after) {
        let at = Some(change.timestamp()).filter(|at| at.as_microsecond() < before)?;
        let time = cron.first_from(offset.to_datetime(at))?;
        offset = change.offset();
        if time < offset.to_datetime(at) {
            return Some((time, at.as_microsecond()));
        }
    }
    None
}

fn zone(name: &str) -> Result<TimeZone, String> {
    let found = TimeZone::get(name).ok();
    let named = found.filter(|zone| zone.iana_name().is_some());
    named.ok_or_else(|| {
        let name = quoted(name);
        format!("time_zone {name} is not known; use an IANA name, such as Asia/Seoul or UTC")
    })
}

impl Expression {
    /// The text must be in upper case.
    fn parse(text: &str) -> Result<Self, String> {
        let Some(inner) = text.strip_prefix("RATE(").and_then(|t| t.strip_suffix(')')) else {
            return Cron::parse(text).map(|cron| Self::Cron(Box::new(cron)));
        };
        let inner = inner.trim().to_ascii_lowercase();
        let (value, unit) = inner.split_once(' ').unwrap_or((&inner, ""));
        let count = field::number::<i64>(value).filter(|n| (1..=HIGHEST_RATE).contains(n));
        let count = count.ok_or_else(|| {
            format!("its value is {value:?}; it must be 1-{HIGHEST_RATE}, as in rate(5 minutes)")
        })?;
        let (unit, s) = (unit.trim(), if count == 1 { "" } else { "s" });
        match UNITS.iter().find(|(name, _)| unit == format!("{name}{s}")) {
            Some((_, length)) => Ok(Self::Rate {
                period: count * length,
                text: format!("rate({count} {unit})"),
            }),
            None => Err(format!(
                "its unit is {unit:?}; after {count} it must be minute{s}, hour{s} or day{s}"
            )),
        }
    }
}
