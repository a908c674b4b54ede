//! One field of a cron expression: a list of values, ranges and steps.

pub(super) struct Field {
    name: &'static str,
    pub first: i16,
    last: i16,
    /// The number of values after which a range wraps around, as in `FRI-MON`. Years never wrap.
    cycle: Option<i16>,
    /// The names of the values, starting with the name of `first`.
    names: &'static [&'static str],
    allowed: &'static str,
}

const MONTHS: [&str; 12] = [
    "JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC",
];
pub(super) const WEEKDAYS: [&str; 7] = ["SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT"];

pub(super) const MINUTE: Field = Field::new("minute", 0, 59, "0-59, with , - * /");
pub(super) const HOUR: Field = Field::new("hour", 0, 23, "0-23, with , - * /");
pub(super) const DAY: Field = Field::new(
    "day-of-month",
    1,
    31,
    "1-31, with , - * /, or else only ?, L or a day with W, as in 3W",
);
pub(super) const MONTH: Field = Field {
    names: &MONTHS,
    ..Field::new("month", 1, 12, "1-12 or JAN-DEC, with , - * /")
};
pub(super) const AWS_WEEKDAY: Field = Field {
    names: &WEEKDAYS,
    ..Field::new(
        "day-of-week",
        1,
        7,
        "1-7 or SUN-SAT, where 1 is Sunday, with , - *, or else only ?, L, or a day with L or \
         #1-#5, as in 6L or 3#2",
    )
};
pub(super) const WEEKDAY: Field = Field {
    names: &WEEKDAYS,
    cycle: Some(7),
    ..Field::new(
        "day-of-week",
        0,
        7,
        "0-7 or SUN-SAT, where 0 and 7 are Sunday, with , - * /, or else only a day with L or \
         #1-#5, as in 5L or 2#2",
    )
};
pub(super) const YEAR: Field = Field {
    cycle: None,
    ..Field::new(
        "year",
        1970,
        2199,
        "1970-2199, with , - * /; six fields end with the year, and have no seconds",
    )
};

impl Field {
    const fn new(name: &'static str, first: i16, last: i16, allowed: &'static str) -> Self {
        Self {
            name,
            first,
            last,
            cycle: Some(last - first + 1),
            names: &[],
            allowed,
        }
    }

    pub fn refusal(&self, text: &str) -> String {
        format!(
            "its {} field is {text:?}; it accepts {}",
            self.name, self.allowed
        )
    }

    /// Parses an upper-case field into its sorted values.
    pub fn values(&self, text: &str) -> Result<Vec<i16>, String> {
        let mut values = Vec::new();
        for item in text.split(',') {
            values.extend(self.item(item).ok_or_else(|| self.refusal(text))?);
        }
        values.sort_unstable();
        values.dedup();
        Ok(values)
    }

    pub fn value(&self, text: &str) -> Option<i16> {
        let mut named = (self.first..).zip(self.names);
        let named = named.find(|(_, name)| **name == text);
        let value = named.map(|(value, _)| value).or_else(|| number(text))?;
        (self.first..=self.last).contains(&value).then_some(value)
    }

    fn item(&self, item: &str) -> Option<impl Iterator<Item = i16> + use<>> {
        let (range, step) = match item.split_once('/') {
            Some((range, step)) => (range, Some(number(step)?)),
            None => (item, None),
        };
        let (start, mut end) = match range.split_once('-') {
            Some((start, end)) => (self.value(start)?, self.value(end)?),
            None if range == "*" => (self.first, self.last),
            None if step.is_some() => (self.value(range)?, self.last),
            None => (self.value(range)?, self.value(range)?),
        };
        if end < start {
            end += self.cycle?;
        }
        let (first, length) = (self.first, self.cycle.unwrap_or(self.last - self.first + 1));
        // A step that is longer than the field's range, such as `*/90`, would not do what it seems
        // to.
        let step = step.unwrap_or(1);
        let step = (1..=length)
            .contains(&step)
            .then_some(step.unsigned_abs())?;
        let values = (start..=end).step_by(step.into());
        Some(values.map(move |value| first + (value - first) % length))
    }
}

/// Parses digits only, without the sign that `str::parse` allows.
pub(super) fn number<T: std::str::FromStr>(text: &str) -> Option<T> {
    let is_plain = text.bytes().all(|byte| byte.is_ascii_digit());
    text.parse().ok().filter(|_| is_plain)
}
