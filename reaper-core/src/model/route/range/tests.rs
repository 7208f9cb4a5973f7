use std::time::Duration;

use chrono::Timelike;
use chrono_tz::{Europe::Paris, Pacific::Auckland, Tz};
use proptest::prelude::*;

use super::*;
use crate::{
    model::{Schedule, Timestamp, calendar, format::UnknownKeys},
    testing::{ZONES, at, seeded},
};

fn schedule(ranges: &[(&str, &str, &str)], zone: Tz) -> Schedule {
    let mut schedule = Schedule::default();
    for &(days, start, end) in ranges {
        schedule.add(Range::new(days, start, end).unwrap(), zone);
    }
    schedule
}

#[test]
fn days_are_read_in_every_spelling() {
    for (written, read) in [
        ("Monday", "mon"),
        ("mon - FRI", "mon-fri"),
        ("sun-fri", "mon-fri, sun"),
        ("sat-mon", "mon, sat-sun"),
        ("tue, thursday", "tue, thu"),
        ("", "mon-sun"),
        ("*", "mon-sun"),
        ("Every_Day", "mon-sun"),
    ] {
        assert_eq!(Range::new(written, "8:00", "9:00").unwrap().days().to_string(), read);
    }
}

#[test]
fn the_next_window_is_in_wall_clock_time() {
    #[rustfmt::skip]
    let cases = [
        // Monday morning in Auckland is Sunday in UTC.
        (("mon", "06:30", "07:00"), Auckland, "2027-01-03T00:00Z", "2027-01-03T17:30Z", "2027-01-03T18:00Z"),
        // A level, not an edge; the start is included and the end is not.
        (("mon", "08:00", "19:00"), Paris, "2027-01-04T08:20+01", "2027-01-04T08:00+01", "2027-01-04T19:00+01"),
        (("mon", "08:00", "19:00"), Paris, "2027-01-04T19:00+01", "2027-01-11T08:00+01", "2027-01-11T19:00+01"),
        // Overnight, `days` names the day of the start.
        (("fri", "22:00", "2:00"), Paris, "2027-01-09T01:00+01", "2027-01-08T22:00+01", "2027-01-09T02:00+01"),
        (("fri", "9:00", "9:00"), Paris, "2027-01-08T00:00+01", "2027-01-08T09:00+01", "2027-01-09T09:00+01"),
        (("fri", "0:00", "24:00"), Paris, "2027-01-08T23:59+01", "2027-01-08T00:00+01", "2027-01-09T00:00+01"),
        // 02:30 is skipped in March, and happens twice in October.
        (("sun", "2:30", "4:00"), Paris, "2027-03-28T00:00+01", "2027-03-28T03:00+02", "2027-03-28T04:00+02"),
        (("sun", "1:00", "2:30"), Paris, "2027-03-28T00:00+01", "2027-03-28T01:00+01", "2027-03-28T03:00+02"),
        (("sun", "2:10", "2:50"), Paris, "2027-03-22T00:00+01", "2027-04-04T02:10+02", "2027-04-04T02:50+02"),
        (("sun", "2:15", "2:45"), Paris, "2027-10-31T00:00+02", "2027-10-31T02:15+02", "2027-10-31T02:45+01"),
    ];
    for ((days, start, end), zone, now, opens, closes) in cases {
        let window = Range::new(days, start, end).unwrap().next_window(at(now), zone);
        assert_eq!(window, Some(at(opens)..at(closes)), "{days} {start} at {now}");
    }
}

#[test]
fn the_first_gap_lies_past_ranges_that_touch() {
    let now = at("2027-01-04T09:00+01");
    let chained = schedule(&[("mon", "8:00", "12:00"), ("mon", "12:00", "14:00")], Paris);
    assert_eq!(chained.first_gap(now, Duration::ZERO), Some(at("2027-01-04T14:00+01")));
    assert_eq!(schedule(&[("*", "0:00", "24:00")], Paris).first_gap(now, Duration::ZERO), None);
    assert_eq!(Schedule::default().first_gap(now, Duration::ZERO), Some(now));
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_range_is_open_when_the_wall_clock_says_so(
        days in 1..0x80_u8, start in 0..DAY, end in 0..=DAY, zone in 0..ZONES.len(), second in 0..365 * i64::from(DAY),
    ) {
        let range = Range { days: Days(days), start: TimeOfDay(start), end: TimeOfDay(end) };
        let zone = ZONES[zone];
        let mut schedule = Schedule::default();
        schedule.add(range, zone);
        let now = Timestamp(at("2027-01-01T00:00Z").0 + second * 1000);
        let wall = now.utc().with_timezone(&zone).naive_local();
        let (first, last) = calendar::instants(wall, zone);
        prop_assume!(first == last);
        let time = wall.num_seconds_from_midnight();
        let today = wall.weekday();
        let open = if start < end {
            range.days.contains(today) && (start..end).contains(&time)
        } else {
            range.days.contains(today) && time >= start || range.days.contains(today.pred()) && time < end
        };
        prop_assert_eq!(schedule.open_until(now).is_some(), open);
        let opening = schedule.next_opening(now).unwrap();
        prop_assert_eq!(opening <= now, open);
        prop_assert!(schedule.open_until(opening).is_some());
        prop_assert_eq!(Range::read(&serde_json::json!(range), UnknownKeys::Refuse), Ok(range));
        prop_assert_eq!(Range::new(&range.days().to_string(), &range.start().to_string(), &range.end().to_string()), Ok(range));
    }
}
