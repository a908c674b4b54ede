use super::*;

/// A Friday.
const START: &str = "2021-01-01T00:00";

pub(super) fn micros(utc: &str) -> Micros {
    let time: Timestamp = format!("{utc}Z").parse().unwrap();
    time.as_microsecond()
}

pub(super) fn ticks(timing: &Timing, after: Micros) -> impl Iterator<Item = Micros> {
    std::iter::successors(timing.next_after(after), |&tick| timing.next_after(tick))
}

/// `wanted` has the first ticks after `start`, in UTC and without their year.
#[track_caller]
fn assert_ticks(expression: &str, zone: &str, start: &str, wanted: &str) {
    let timing = Timing::new(expression, zone, micros(start)).unwrap();
    let text = |tick| {
        Timestamp::from_microsecond(tick)
            .unwrap()
            .strftime("%m-%d %H:%M")
            .to_string()
    };
    let found = ticks(&timing, micros(start)).take(wanted.split(", ").count());
    assert_eq!(
        Vec::from_iter(found.map(text)).join(", "),
        wanted,
        "{expression}"
    );
}

#[test]
fn the_examples_of_aws_fire_when_it_says() {
    for (expression, wanted) in [
        ("0 10 * * ? *", "01-01 10:00, 01-02 10:00"),
        ("15 12 * * ? *", "01-01 12:15, 01-02 12:15"),
        ("0 18 ? * MON-FRI *", "01-01 18:00, 01-04 18:00"),
        ("0 8 1 * ? *", "01-01 08:00, 02-01 08:00"),
        ("0/15 * * * ? *", "01-01 00:15, 01-01 00:30"),
        ("0/10 * ? * MON-FRI *", "01-01 00:10, 01-01 00:20"),
        ("0/5 8-17 ? * MON-FRI *", "01-01 08:00, 01-01 08:05"),
        (
            "0/30 20-2 ? * MON-FRI *",
            "01-01 00:30, 01-01 01:00, 01-01 01:30, 01-01 02:00, 01-01 02:30, 01-01 20:00",
        ),
        ("cron(5,35 14 * * ? *)", "01-01 14:05, 01-01 14:35"),
        ("cron(15 10 ? * 6L 2019-2022)", "01-29 10:15, 02-26 10:15"),
        ("1/10 * * * ? *", "01-01 00:01, 01-01 00:11"),
        ("0 0 ? * 3#2 *", "01-12 00:00, 02-09 00:00"),
        (
            "0 0 3W * ? *",
            "01-04 00:00, 02-03 00:00, 03-03 00:00, 04-02 00:00",
        ),
        ("0 0 L JAN,feb ? *", "01-31 00:00, 02-28 00:00"),
        ("0 0 ? * L *", "01-02 00:00, 01-09 00:00"),
        ("rate(1 minute)", "01-01 00:01, 01-01 00:02"),
        ("rate(5 hours)", "01-01 05:00, 01-01 10:00"),
        ("rate(1 day)", "01-02 00:00, 01-03 00:00"),
    ] {
        assert_ticks(expression, "UTC", START, wanted);
    }
}

#[test]
fn days_are_numbered_and_combined_as_each_form_has_it() {
    for (expression, wanted) in [
        ("0 0 ? * 1 *", "01-03 00:00"),
        ("0 0 * * 1", "01-04 00:00"),
        ("0 0 * * 0", "01-03 00:00"),
        ("0 0 * * 7", "01-03 00:00"),
        ("@weekly", "01-03 00:00"),
        (
            "0 0 * * 6-1",
            "01-02 00:00, 01-03 00:00, 01-04 00:00, 01-09 00:00",
        ),
        ("0 0 13 * 5", "01-08 00:00, 01-13 00:00, 01-15 00:00"),
        ("0 0 */2 * 5", "01-15 00:00, 01-29 00:00"),
        // The nearest weekday stays within the month, and a short month has no 31st.
        ("0 0 1W 5 ? *", "05-03 00:00"),
        ("0 0 31W * ? *", "01-29 00:00, 03-31 00:00, 05-31 00:00"),
        ("0 0 ? * 6#5 *", "01-29 00:00, 04-30 00:00"),
    ] {
        assert_ticks(expression, "UTC", START, wanted);
    }
}

#[test]
fn a_skipped_time_fires_when_the_gap_ends_and_a_repeated_one_fires_once() {
    let (zone, spring, autumn) = ("America/New_York", "2021-03-13T00:00", "2021-11-07T04:45");
    let made_up = "03-13 07:30, 03-14 07:00, 03-15 06:30";
    assert_ticks("30 2 * * *", zone, spring, made_up);
    assert_ticks("30 2 * * *", zone, "2021-03-14T06:59:59.9", "03-14 07:00");
    assert_ticks("30 2 ? 3 1#2 2021", zone, START, "03-14 07:00");
    let once = "03-14 07:00, 03-14 07:30, 03-15 06:00";
    assert_ticks("0,30 2,3 * * *", zone, "2021-03-14T00:00", once);
    assert_ticks(
        "30 * * * *",
        zone,
        "2021-03-14T06:00",
        "03-14 06:30, 03-14 07:30",
    );
    assert_ticks("0 3 * * *", zone, spring, "03-13 08:00, 03-14 07:00");
    assert_ticks("30 1 * * *", zone, autumn, "11-07 05:30, 11-08 06:30");
    assert_ticks("30 1 * * *", zone, "2021-11-07T06:10", "11-08 06:30");
    assert_ticks(
        "30 * * * *",
        zone,
        autumn,
        "11-07 05:30, 11-07 06:30, 11-07 07:30",
    );
    assert_ticks("rate(1 day)", zone, spring, "03-14 00:00, 03-15 00:00");
    assert_ticks("0 3 * * ? *", "asia/seoul", START, "01-01 18:00");
    // Its clocks go back at midnight, into the last day of the expression.
    assert_ticks(
        "30 * 3 4 ? 2021",
        "America/Santiago",
        "2021-04-04T02:00",
        "04-04 02:30, 04-04 03:30",
    );
    // Its clocks change by half an hour.
    assert_ticks(
        "15 2 * * *",
        "Australia/Lord_Howe",
        "2021-10-01T00:00",
        "10-01 15:45, 10-02 15:30, 10-03 15:15",
    );
}

#[test]
fn at_aws_a_skipped_time_does_not_fire() {
    let at_aws = |cron| Timing::new(cron, "America/New_York", 0).unwrap().at_aws();
    let (daily, eve) = (at_aws("30 2 * * *"), micros("2021-03-13T07:30"));
    assert_eq!(daily.next_after(eve), Some(micros("2021-03-15T06:30")));
    assert_eq!(daily.next_skipped(eve), "2021-03-14T02:30".parse().ok());
    assert_eq!(at_aws("30 2 ? 3 1#2 *").next_after(eve), None);
    assert_eq!(at_aws("0 3 * * *").next_skipped(eve), None);
}

#[test]
fn the_shortest_gap_can_cross_an_hour_or_midnight() {
    for (cron, minutes) in [
        ("0,58 3,4 * * *", 2),
        ("0,58 3,5 * * *", 58),
        ("1,57 23-0 * * *", 4),
        ("@daily", 1440),
        ("rate(2 hours)", 120),
    ] {
        let gap = Timing::new(cron, "UTC", 0).unwrap().shortest_gap();
        assert_eq!(gap, Duration::from_mins(minutes), "{cron}");
    }
}

#[test]
fn some_never_fire() {
    for (expression, zone) in [
        ("0 0 30 2 *", "UTC"),
        ("0 0 1 1 ? 2020", "UTC"),
        ("0 0 29 2 ? 2021-2023", "UTC"),
        ("rate(1000000 days)", "UTC"),
    ] {
        let timing = Timing::new(expression, zone, micros(START)).unwrap();
        assert_eq!(timing.next_after(micros(START)), None, "{expression}");
    }
}

#[test]
fn a_refusal_names_the_field_and_what_it_takes() {
    for (expression, wanted) in [
        ("60 * * * *", r#"minute field is "60"; it accepts 0-59"#),
        ("*/90 * * * *", "minute field"),
        ("*/0 * * * *", "minute field"),
        ("+1 * * * *", "minute field"),
        ("1,,2 * * * *", "minute field"),
        ("0 24 * * ? *", r#"hour field is "24"; it accepts 0-23"#),
        ("0 0 0 * ? *", "day-of-month field"),
        ("0 0 LW * ? *", "day-of-month field"),
        ("0 0 1 월 ? *", "1-12 or JAN-DEC"),
        ("0 0 ? * 0 *", "1 is Sunday"),
        ("0 0 ? * 3#1,6#3 *", "day-of-week field"),
        ("0 0 ? * 3#6 *", "day-of-week field"),
        ("0 0 ? * */2 *", "day-of-week field"),
        ("0 0 * * 8", "0 and 7 are Sunday"),
        ("0 0 * * ? 2200", "1970-2199"),
        ("0 0 * * ? 2030-2025", "year field"),
        ("0 0 3 * * ?", "no seconds"),
        ("0 0 * * * *", "exactly one must be ?"),
        ("0 0 ? * ? *", "exactly one must be ?"),
        ("cron(0 0 * * 1)", "5 fields"),
        ("", "0 fields"),
        ("0 15 10 ? * MON-FRI", "no seconds"),
        ("@reboot", "@daily"),
        ("rate(0 minutes)", "its value"),
        ("rate(1 hours)", "minute, hour or day"),
        ("rate(5 hour)", "minutes, hours or days"),
        (&"1,".repeat(200), "the limit is 256"),
    ] {
        let refusal = Timing::new(expression, "UTC", 0).err().expect(expression);
        assert!(refusal.contains(wanted), "{refusal}");
    }
    for zone in ["", "KST", "+09:00", "Etc/Unknown", "../UTC"] {
        assert!(Timing::new("@daily", zone, 0).is_err(), "{zone}");
    }
}

#[test]
fn five_fields_become_six_that_fire_alike() {
    let for_aws = |text: &str| Timing::new(text, "UTC", 0).unwrap().for_aws();
    assert_eq!(for_aws("0 3 * * 1-2").unwrap(), "cron(0 3 ? * MON,TUE *)");
    assert_eq!(for_aws(" Rate(05  Minutes)").unwrap(), "rate(5 minutes)");
    assert!(for_aws("0 3 1 * 1").unwrap_err().contains("two schedules"));

    let days = ["*", "?", "1-31", "*/2", "28-3", "L", "15W"];
    let weekdays = [
        "*", "?", "0-7", "7", "5-1", "*/2", "MON-SUN", "5L", "0#2", "7L",
    ];
    let mut translated = 0;
    for (day, weekday) in days.iter().flat_map(|d| weekdays.map(|w| (d, w))) {
        let five = format!("5 4 {day} */2 {weekday}");
        let Ok(six) = for_aws(&five) else { continue };
        let first = |text| Vec::from_iter(ticks(&Timing::new(text, "UTC", 0).unwrap(), 0).take(40));
        assert_eq!(first(&five), first(&six), "{five} as {six}");
        translated += 1;
    }
    assert_eq!(translated, 46);
}
