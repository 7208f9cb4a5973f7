//! Weekly ranges during which an app must be up.

use std::fmt;

use chrono::{Datelike, NaiveDateTime, TimeDelta, Weekday};
use chrono_tz::Tz;
use serde::Serialize;
use serde_json::Value;

use crate::model::{
    Invalid, Timestamp, calendar,
    format::{Format, Label, ListOf, Table, UnknownKeys, read_list, read_text},
};

const DAY: u32 = 24 * 3600;
const DAY_NAMES: [&str; 7] =
    ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];

table! {
    /// A weekly range of wall-clock time. An end at or before the start falls on the next day.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Range {
        /// The days on which it starts, such as `monday`, `mon` or `mon-fri`.
        days: Days as Days = Days::ALL,
        /// Its first moment, such as `8:30`.
        start: TimeOfDay as ClockTime<{ DAY - 1 }> = TimeOfDay(8 * 3600),
        /// The first moment after it.
        end: TimeOfDay as ClockTime<DAY> = TimeOfDay(19 * 3600),
    }
}

impl Format for Range {
    type Typed = Self;

    fn read(value: &Value, unknown: UnknownKeys) -> Result<Self, Invalid> {
        let mut range = Self::default();
        let mut table = Table::new(value, unknown)?;
        range.read_fields(&mut table)?;
        table.finish()?;
        Ok(range)
    }

    fn write(range: &Self) -> impl Serialize {
        range
    }

    fn schema() -> Value {
        Self::fields_schema()
    }
}

impl Range {
    /// A range from its written form: `Range::new("mon-fri", "8:30", "19:00")`.
    pub fn new(days: &str, start: &str, end: &str) -> Result<Self, Invalid> {
        Self::read(
            &serde_json::json!({ "days": days, "start": start, "end": end }),
            UnknownKeys::Refuse,
        )
    }

    /// The days on which it starts, such as `mon-fri` or `mon, wed`.
    pub fn days(&self) -> impl fmt::Display {
        self.days
    }

    /// Its first moment, such as `08:30`.
    pub fn start(&self) -> impl fmt::Display {
        self.start
    }

    /// The first moment after it.
    pub fn end(&self) -> impl fmt::Display {
        self.end
    }

    /// The first opening that has not ended at `now`.
    pub(super) fn next_window(
        &self,
        now: Timestamp,
        zone: Tz,
    ) -> Option<std::ops::Range<Timestamp>> {
        let end = self.end.0 + if self.end <= self.start { DAY } else { 0 };
        // Two weeks, since a clock change can swallow a whole opening.
        let dates = calendar::date_of(now, zone).pred_opt()?.iter_days().take(16);
        dates.filter(|date| self.days.contains(date.weekday())).find_map(|date| {
            let at = |seconds: u32| {
                calendar::instants(
                    NaiveDateTime::from(date) + TimeDelta::seconds(seconds.into()),
                    zone,
                )
            };
            let window = at(self.start.0).0..at(end).1;
            (window.end > now && !window.is_empty()).then_some(window)
        })
    }
}

/// A set of weekdays; bit 0 is Monday.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Days(u8);

impl Days {
    const ALL: Self = Self(0x7f);

    fn contains(self, day: Weekday) -> bool {
        self.0 >> day.num_days_from_monday() & 1 == 1
    }

    fn numbers(self) -> impl Iterator<Item = usize> {
        (0..7).filter(move |day| self.0 >> day & 1 == 1)
    }

    fn span(text: &str) -> Option<Self> {
        let text = text.trim().to_lowercase();
        if ["*", "all", "everyday", "every_day"].contains(&text.as_str()) {
            return Some(Self::ALL);
        }
        let number = |name: &str| Some(name.trim().parse::<Weekday>().ok()?.num_days_from_monday());
        let (first, last) = text.split_once(['-', '–']).unwrap_or((&text, &text));
        let first = number(first)?;
        let last = number(last)?;
        let length = (last + 7 - first) % 7;
        Some(Self((first..=first + length).fold(0, |days, day| days | 1 << (day % 7))))
    }
}

impl fmt::Display for Days {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let numbers: Vec<_> = self.numbers().collect();
        let short = |day: usize| &DAY_NAMES[day][..3];
        let spans = numbers.chunk_by(|a, b| a + 1 == *b).map(|run| match *run {
            [first, .., last] => format!("{}-{}", short(first), short(last)),
            _ => run.iter().map(|&day| short(day)).collect(),
        });
        f.write_str(&spans.collect::<Vec<_>>().join(", "))
    }
}

impl Format for Days {
    type Typed = Self;

    fn read(value: &Value, _: UnknownKeys) -> Result<Self, Invalid> {
        let items = read_list(value, |item| {
            let spans = read_text(item)?.split(',').filter(|span| !span.trim().is_empty());
            spans.map(Self::span).try_fold(0, |all, days| Some(all | days?.0)).ok_or_else(|| {
                Invalid::expected(
                    "a day such as \"monday\" or \"mon\", a span such as \"mon-fri\", or \"*\"",
                    item,
                )
            })
        })?;
        Ok(match items.into_iter().fold(0, |all, days| all | days) {
            0 => Self::ALL,
            days => Self(days),
        })
    }

    fn write(days: &Self) -> impl Serialize {
        days.numbers().map(|day| DAY_NAMES[day]).collect::<Vec<_>>()
    }

    fn schema() -> Value {
        ListOf::<Label>::schema()
    }
}

/// Seconds since midnight, on the wall clock.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct TimeOfDay(u32);

/// A 24-hour time, up to `LATEST` seconds after midnight.
struct ClockTime<const LATEST: u32>;

impl<const LATEST: u32> Format for ClockTime<LATEST> {
    type Typed = TimeOfDay;

    fn write(time: &TimeOfDay) -> impl Serialize {
        time
    }

    fn read(value: &Value, _: UnknownKeys) -> Result<TimeOfDay, Invalid> {
        let number = |part: &str, digits: &[usize]| {
            let fits = digits.contains(&part.len()) && part.bytes().all(|b| b.is_ascii_digit());
            part.parse::<u32>().ok().filter(|&n| fits && n < 60)
        };
        let parse = || {
            let mut parts = value.as_str()?.trim().splitn(3, ':');
            let hours = number(parts.next()?, &[1, 2])?;
            let minutes = number(parts.next()?, &[2])?;
            let seconds = number(parts.next().unwrap_or("00"), &[2])?;
            Some(TimeOfDay(hours * 3600 + minutes * 60 + seconds)).filter(|time| time.0 <= LATEST)
        };
        parse().ok_or_else(|| {
            Invalid::expected(
                "a 24-hour time such as \"8:30\" or \"19:00:00\" (\"24:00\" only as an end)",
                value,
            )
        })
    }
}

impl fmt::Display for TimeOfDay {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:02}:{:02}", self.0 / 3600, self.0 / 60 % 60)?;
        match self.0 % 60 {
            0 => Ok(()),
            seconds => write!(f, ":{seconds:02}"),
        }
    }
}

serialize_as_text!(TimeOfDay);

#[cfg(test)]
mod tests;
