//! A cron expression, in AWS's six fields or the ordinary five. It knows only wall-clock times.

use jiff::civil::{Date, DateTime};

use super::days::{OfMonth, OfWeek};
use super::field::{AWS_WEEKDAY, HOUR, MINUTE, MONTH, WEEKDAY, YEAR};

const MACROS: [(&str, &str); 7] = [
    ("@YEARLY", "0 0 1 1 *"),
    ("@ANNUALLY", "0 0 1 1 *"),
    ("@MONTHLY", "0 0 1 * *"),
    ("@WEEKLY", "0 0 * * 0"),
    ("@DAILY", "0 0 * * *"),
    ("@MIDNIGHT", "0 0 * * *"),
    ("@HOURLY", "0 * * * *"),
];

pub(super) struct Cron {
    minutes: Vec<i16>,
    hours: Vec<i16>,
    of_month: OfMonth,
    months: Vec<i16>,
    of_week: OfWeek,
    years: Vec<i16>,
    /// Ordinary cron matches a day that fits either day field, unless one of the two starts with
    /// `*`.
    either_day: bool,
    /// The same expression in AWS's six fields, if it can be written that way.
    pub for_aws: Option<String>,
}

impl Cron {
    /// The text must be in upper case.
    pub fn parse(text: &str) -> Result<Self, String> {
        let expanded = MACROS.iter().find(|(name, _)| *name == text);
        let text = expanded.map_or(text, |(_, fields)| fields);
        let inner = text.strip_prefix("CRON(").and_then(|t| t.strip_suffix(')'));
        let fields: Vec<_> = inner.unwrap_or(text).split_whitespace().collect();
        match fields[..] {
            [_, _, _, "?", _, _] => Err(
                "its month field is \"?\"; six fields start with the minute \
                 and end with the year, and have no seconds"
                    .to_owned(),
            ),
            [minute, hour, day, month, weekday, year] => {
                let cron = Self::of([minute, hour, day, month, weekday], Some(year))?;
                if weekday.contains('/') {
                    return Err(AWS_WEEKDAY.refusal(weekday));
                }
                if (day == "?") == (weekday == "?") {
                    return Err(format!(
                        "its day-of-month field is {day:?} and its day-of-week field is \
                         {weekday:?}; exactly one must be ?, as in \"0 3 * * ? *\", where the last \
                         field is the year"
                    ));
                }
                let for_aws = Some(fields.join(" "));
                Ok(Self { for_aws, ..cron })
            }
            // Inside `cron(…)` weekday 1 means Sunday, and in five fields it means Monday. So five
            // fields inside `cron(…)` are refused as ambiguous.
            [minute, hour, day, month, weekday] if inner.is_none() => {
                let cron = Self::of([minute, hour, day, month, weekday], None)?;
                let for_aws = match (cron.of_month.is_all(), cron.of_week.is_all()) {
                    (true, true) => Some(("*", "?".to_owned())),
                    (true, _) | (_, true) if cron.either_day => Some(("*", "?".to_owned())),
                    (true, false) => Some(("?", cron.of_week.for_aws())),
                    (false, true) => Some((day, "?".to_owned())),
                    (false, false) => None,
                };
                let for_aws = for_aws
                    .map(|(day, weekday)| format!("{minute} {hour} {day} {month} {weekday} *"));
                Ok(Self { for_aws, ..cron })
            }
            _ => Err(format!(
                "it has {} fields; write five (minute, hour, day of month, month, day of week), or \
                 AWS's six, which add the year and may be inside cron(…), or rate(5 minutes), or \
                 @hourly, @daily, @weekly, @monthly or @yearly",
                fields.len()
            )),
        }
    }

    fn of(fields: [&str; 5], year: Option<&str>) -> Result<Self, String> {
        let [minute, hour, day, month, weekday] = fields;
        let weekdays = if year.is_some() { AWS_WEEKDAY } else { WEEKDAY };
        Ok(Self {
            minutes: MINUTE.values(minute)?,
            hours: HOUR.values(hour)?,
            of_month: OfMonth::parse(day)?,
            months: MONTH.values(month)?,
            of_week: OfWeek::parse(weekday, &weekdays)?,
            years: YEAR.values(year.unwrap_or("*"))?,
            either_day: !day.starts_with(['*', '?']) && !weekday.starts_with(['*', '?']),
            for_aws: None,
        })
    }

    pub fn has_every_hour(&self) -> bool {
        self.hours.len() == 24
    }

    /// The fewest minutes between two ticks, assuming that the expression matches two days in a
    /// row.
    pub fn shortest_gap(&self) -> i16 {
        let in_hour = |&hour: &i16| self.minutes.iter().map(move |minute| hour * 60 + minute);
        let mut times = Vec::from_iter(self.hours.iter().flat_map(in_hour));
        times.extend(times.first().map(|first| first + 24 * 60));
        let gaps = times.windows(2).map(|pair| pair[1] - pair[0]);
        gaps.min().unwrap_or_default()
    }

    /// The first matching minute at or after `from`.
    pub fn first_from(&self, from: DateTime) -> Option<DateTime> {
        let start = from.date();
        let years = self.years.iter().filter(|&&year| year >= start.year());
        let months = years.flat_map(|&year| self.months.iter().map(move |&m| (year, m as i8)));
        let months = months.filter(|&month| month >= (start.year(), start.month()));
        let dates = months.flat_map(|(year, month)| {
            (1..=31).map_while(move |day| Date::new(year, month, day).ok())
        });
        let mut dates = dates.filter(|&date| date >= start && self.has_day(date));
        dates.find_map(|date| {
            let is_later = |&&hour: &&i16| date > start || hour >= from.hour().into();
            let mut times = self.hours.iter().filter(is_later).flat_map(|&hour| {
                let minutes = self.minutes.iter();
                minutes.map(move |&minute| date.at(hour as i8, minute as i8, 0, 0))
            });
            times.find(|&time| time >= from)
        })
    }

    fn has_day(&self, date: Date) -> bool {
        match self.either_day {
            true => self.of_month.has(date) || self.of_week.has(date),
            false => self.of_month.has(date) && self.of_week.has(date),
        }
    }
}
