//! The two fields of a cron expression that choose days.

use jiff::civil::Date;

use super::field::{DAY, Field, WEEKDAYS, number};

const SUNDAY: i16 = 0;
const SATURDAY: i16 = 6;

pub(super) enum OfMonth {
    List(Vec<i16>),
    Last,
    WeekdayNearest(i16),
}

/// Sunday is 0 here, whatever it was in the text.
pub(super) enum OfWeek {
    List(Vec<i16>),
    LastInMonth(i16),
    Nth { weekday: i16, nth: i16 },
}

impl OfMonth {
    pub fn parse(text: &str) -> Result<Self, String> {
        match (text, text.strip_suffix('W')) {
            ("?", _) => Self::parse("*"),
            ("L", _) => Ok(Self::Last),
            (_, Some(day)) => {
                let day = DAY.value(day).ok_or_else(|| DAY.refusal(text))?;
                Ok(Self::WeekdayNearest(day))
            }
            _ => DAY.values(text).map(Self::List),
        }
    }

    pub fn is_all(&self) -> bool {
        matches!(self, Self::List(days) if days.len() == 31)
    }

    pub fn has(&self, date: Date) -> bool {
        let (day, weekday, last) = parts(date);
        match *self {
            Self::List(ref days) => days.contains(&day),
            Self::Last => day == last,
            Self::WeekdayNearest(wanted) => {
                // The nearest weekday must be in the same month.
                let shift = match (weekday + wanted - day).rem_euclid(7) {
                    SATURDAY if wanted == 1 => 2,
                    SATURDAY => -1,
                    SUNDAY if wanted == last => -2,
                    SUNDAY => 1,
                    _ => 0,
                };
                wanted <= last && day == wanted + shift
            }
        }
    }
}

impl OfWeek {
    pub fn parse(text: &str, field: &Field) -> Result<Self, String> {
        let from_sunday = |value: i16| (value - field.first) % 7;
        let weekday = |text| field.value(text).map(from_sunday);
        let special = if text == "?" {
            return Self::parse("*", field);
        } else if text == "L" {
            Some(Self::List(vec![SATURDAY]))
        } else if let Some(day) = text.strip_suffix('L') {
            weekday(day).map(Self::LastInMonth)
        } else if let Some((day, nth)) = text.split_once('#') {
            let nth = number::<i16>(nth).filter(|nth| (1..=5).contains(nth));
            let both = weekday(day).zip(nth);
            both.map(|(weekday, nth)| Self::Nth { weekday, nth })
        } else {
            let values = field.values(text)?.into_iter();
            Some(Self::List(values.map(from_sunday).collect()))
        };
        special.ok_or_else(|| field.refusal(text))
    }

    pub fn is_all(&self) -> bool {
        matches!(self, Self::List(days) if days.len() == 7)
    }

    pub fn has(&self, date: Date) -> bool {
        let (day, today, last) = parts(date);
        match *self {
            Self::List(ref days) => days.contains(&today),
            Self::LastInMonth(weekday) => today == weekday && day + 7 > last,
            Self::Nth { weekday, nth } => today == weekday && (day + 6) / 7 == nth,
        }
    }

    pub fn for_aws(&self) -> String {
        match self {
            Self::List(days) => {
                let names = (0..).zip(WEEKDAYS).filter(|(day, _)| days.contains(day));
                Vec::from_iter(names.map(|(_, name)| name)).join(",")
            }
            Self::LastInMonth(weekday) => format!("{}L", weekday + 1),
            Self::Nth { weekday, nth } => format!("{}#{nth}", weekday + 1),
        }
    }
}

/// The day of the month, the day of the week, and the month's last day.
fn parts(date: Date) -> (i16, i16, i16) {
    let weekday = date.weekday().to_sunday_zero_offset();
    (
        date.day().into(),
        weekday.into(),
        date.days_in_month().into(),
    )
}
