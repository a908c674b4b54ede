//! Compares random expressions with a brute-force search of every day or minute.

use std::collections::HashSet;

use fastrand::Rng;
use jiff::civil::{Date, Weekday};
use sendoff_testkit::{for_seeds, fuzz};

use super::tests::{micros, ticks};
use super::*;

type Days = Box<dyn Fn(Date) -> bool>;

/// A list of values, ranges and steps, and the values that it stands for.
fn list(random: &mut Rng, first: i8, last: i8, has_steps: bool) -> (String, Vec<i8>) {
    let (mut items, mut values) = (Vec::new(), Vec::new());
    for _ in 0..random.u8(1..=3) {
        let (a, b) = (random.i8(first..=last), random.i8(first..=last));
        let step = random.usize(1..=5);
        let around = (a..=last).chain(first..a);
        let range = around.take_while(|&value| value != b).chain([b]);
        let (item, chosen): (_, Vec<_>) = match random.u8(..if has_steps { 5 } else { 2 }) {
            0 => (a.to_string(), vec![a]),
            1 => (format!("{a}-{b}"), range.collect()),
            2 => (format!("{a}-{b}/{step}"), range.step_by(step).collect()),
            3 => (format!("*/{step}"), (first..=last).step_by(step).collect()),
            _ if last == 6 => (a.to_string(), vec![a]),
            _ => (format!("{a}/{step}"), (a..=last).step_by(step).collect()),
        };
        items.push(item);
        values.extend(chosen);
    }
    values.sort_unstable();
    values.dedup();
    (items.join(","), values)
}

fn days_of_month(random: &mut Rng) -> (String, Days) {
    let (wanted, (text, days)) = (random.i8(1..=31), list(random, 1, 31, true));
    let is_nearest = move |date: Date| {
        let month = (1..=date.days_in_month()).map(|day| date.with().day(day).build().unwrap());
        let working = month.filter(|day| day.weekday().to_monday_one_offset() <= 5);
        let nearest = working.min_by_key(|day| (day.day() - wanted).abs());
        wanted <= date.days_in_month() && nearest == Some(date)
    };
    match random.u8(..5) {
        0 => ("*".into(), Box::new(|_| true)),
        1 => ("L".into(), Box::new(|date| date == date.last_of_month())),
        2 => (format!("{wanted}W"), Box::new(is_nearest)),
        _ => (text, Box::new(move |date| days.contains(&date.day()))),
    }
}

fn days_of_week(random: &mut Rng, sunday: i8) -> (String, Days) {
    let (text, days) = list(random, sunday, sunday + 6, sunday == 0);
    let (day, nth) = (random.i8(0..7), random.i8(1..=5));
    let weekday = Weekday::from_sunday_zero_offset(day).unwrap();
    let is_nth = |nth| -> Days {
        Box::new(move |date| date.nth_weekday_of_month(nth, weekday).ok() == Some(date))
    };
    let number = move |date: Date| date.weekday().to_sunday_zero_offset() + sunday;
    match random.u8(..5) {
        0 => ("*".into(), Box::new(|_| true)),
        1 => (format!("{}L", day + sunday), is_nth(-1)),
        2 => (format!("{}#{nth}", day + sunday), is_nth(nth)),
        _ => (text, Box::new(move |date| days.contains(&number(date)))),
    }
}

#[test]
fn property_an_expression_and_its_form_for_aws_fire_on_the_days_that_it_names() {
    for_seeds(200, |random| {
        let (month, months) = list(random, 1, 12, true);
        let is_aws = random.bool();
        let (day, has_day) = days_of_month(random);
        let (weekday, has_weekday) = days_of_week(random, is_aws.into());
        let (fields, fires): (_, Days) = match (is_aws, random.bool()) {
            (true, true) => (format!("{day} {month} ? *"), has_day),
            (true, false) => (format!("? {month} {weekday} *"), has_weekday),
            (false, _) => {
                let needs_both = day.starts_with('*') || weekday.starts_with('*');
                let fires = move |date| match needs_both {
                    true => has_day(date) && has_weekday(date),
                    false => has_day(date) || has_weekday(date),
                };
                (format!("{day} {month} {weekday}"), Box::new(fires))
            }
        };
        let first = Date::new(random.i16(1971..2198), random.i8(1..=12), 1).unwrap();
        let noon = |date: Date| micros(&format!("{date}T12:00"));
        let dates = first.series(jiff::Span::new().days(1)).take(500);
        let dates = dates.filter(|&date| months.contains(&date.month()) && fires(date));
        let wanted = Vec::from_iter(dates.map(noon));

        let (text, start) = (format!("0 12 {fields}"), noon(first) - HOUR);
        let for_aws = Timing::new(&text, "UTC", 0).unwrap().for_aws();
        assert!(for_aws.is_ok() || !is_aws, "{text}");
        for form in for_aws.iter().chain([&text]) {
            let timing = Timing::new(form, "UTC", 0).unwrap();
            let found = ticks(&timing, start).take_while(|&at| at < start + 500 * 24 * HOUR);
            assert_eq!(Vec::from_iter(found), wanted, "{text} as {form}");
        }
    });
}

#[test]
fn property_around_a_change_of_the_clocks_the_search_finds_what_the_wall_shows() {
    let changes = [
        ("Europe/Berlin", "2021-03-27T12:00"),
        ("Europe/Berlin", "2021-10-30T12:00"),
        ("America/Santiago", "2021-04-03T12:00"),
        ("America/Santiago", "2021-09-04T12:00"),
        ("Australia/Lord_Howe", "2021-04-03T00:00"),
        ("Pacific/Apia", "2011-12-29T12:00"),
    ];
    for_seeds(200, |random| {
        let (name, start) = random.choice(changes).unwrap();
        let (zone, start) = (TimeZone::get(name).unwrap(), micros(start));
        let (minute, minutes) = list(random, 0, 59, true);
        let (hour, hours) = match random.u8(..4) {
            0 => ("*".into(), Vec::from_iter(0..24)),
            _ => list(random, 0, 23, true),
        };
        let wall = |at| zone.to_datetime(Timestamp::from_microsecond(at).unwrap());
        let is_named =
            |time: DateTime| minutes.contains(&time.minute()) && hours.contains(&time.hour());
        let (mut seen, mut at_aws, mut here) = (HashSet::new(), Vec::new(), Vec::new());
        for at in (1..=2000).map(|minute| start + minute * MINUTE) {
            let is_shown = is_named(wall(at)) && (seen.insert(wall(at)) || hours.len() == 24);
            let passed = wall(at - MINUTE)
                .series(jiff::Span::new().minutes(1))
                .skip(1);
            let mut skipped = passed.take_while(|&time| time < wall(at));
            at_aws.extend(is_shown.then_some(at));
            here.extend((is_shown || hours.len() < 24 && skipped.any(is_named)).then_some(at));
        }
        let expression = format!("{minute} {hour} * * *");
        let timing = || Timing::new(&expression, name, 0).unwrap();
        for (timing, wanted) in [(timing(), here), (timing().at_aws(), at_aws)] {
            let found = ticks(&timing, start).take_while(|&at| at <= start + 2000 * MINUTE);
            assert_eq!(Vec::from_iter(found), wanted, "{expression} in {name}");
        }
    });
}

#[test]
fn fuzz_an_expression_is_refused_by_name_or_fires_as_its_form_for_aws() {
    let samples = [
        "*/15 20-2 1,15 JAN-JUN *",
        "0 3 * * MON-FRI",
        "5 4 ? * 5L",
        "cron(0/5 8-17 ? * 3#2 2021-2030/2)",
        "0 0 3W * ? *",
        "0 22 L * ? 2199",
        "rate(5 minutes)",
        "rate(1 day)",
        "@weekly",
    ];
    let (zone, start) = ("America/Santiago", micros("2021-04-03T12:00"));
    let first = |timing: &Timing| Vec::from_iter(ticks(timing, start).take(8));
    fuzz(&samples, |text| match Timing::new(text, zone, start) {
        Err(why) => {
            let is_named = why.starts_with(&format!("cron {text:?} is not valid: it"));
            assert!(is_named || text.len() > LONGEST_EXPRESSION, "{why}");
            assert!(!why.contains(char::is_control), "{why}");
        }
        Ok(timing) => {
            let found = first(&timing);
            assert!([start].iter().chain(&found).is_sorted_by(|a, b| a < b));
            assert!(found.iter().all(|at| at % MINUTE == 0));
            if let Ok(form) = timing.for_aws() {
                assert!(form.chars().all(|c| c == ' ' || c.is_ascii_graphic()));
                assert_eq!(first(&Timing::new(&form, zone, start).unwrap()), found);
            }
        }
    });
}
