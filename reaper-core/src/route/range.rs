//! Weekly ranges during which an app must be up.

use std::fmt;

use chrono::{Datelike, NaiveDateTime, TimeDelta, Weekday};
use chrono_tz::Tz;
use serde::Serialize;
use serde_json::Value;

use super::read::{self, Invalid, Table};
use crate::{Timestamp, calendar};

const DAY: u32 = 24 * 3600;
const DAY_NAMES: [&str; 7] =
    ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];

/// A weekly range of wall-clock time. An end at or before the start falls on the next day.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Range {
    days: Days,
    start: TimeOfDay,
    end: TimeOfDay,
}

impl Range {
    /// A range from its written form: `Range::new("mon-fri", "8:30", "19:00")`.
    pub fn new(days: &str, start: &str, end: &str) -> Result<Self, Invalid> {
        Self::read(&serde_json::json!({ "days": days, "start": start, "end": end }))
    }

    pub(crate) fn read(value: &Value) -> Result<Self, Invalid> {
        let mut range =
            Self { days: Days::ALL, start: TimeOfDay(8 * 3600), end: TimeOfDay(19 * 3600) };
        let mut table = Table::new(value)?;
        table.set("days", &mut range.days, Days::read)?;
        table.set("start", &mut range.start, |value| TimeOfDay::read(value, TimeOfDay(DAY - 1)))?;
        table.set("end", &mut range.end, |value| TimeOfDay::read(value, TimeOfDay(DAY)))?;
        table.finish()?;
        Ok(range)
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
    fn next_window(&self, now: Timestamp, zone: Tz) -> Option<std::ops::Range<Timestamp>> {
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

/// Ranges from any number of routes, each in its own zone.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Schedule(Vec<(Range, Tz)>);

impl Schedule {
    pub fn add(&mut self, range: Range, zone: Tz) {
        if !self.0.contains(&(range, zone)) {
            self.0.push((range, zone));
        }
    }

    pub fn absorb(&mut self, other: &Self) {
        other.0.iter().for_each(|&(range, zone)| self.add(range, zone));
    }

    fn windows(&self, now: Timestamp) -> impl Iterator<Item = std::ops::Range<Timestamp>> {
        self.0.iter().filter_map(move |(range, zone)| range.next_window(now, *zone))
    }

    /// When the ranges that are open at `now` end.
    pub fn open_until(&self, now: Timestamp) -> Option<Timestamp> {
        self.windows(now).filter(|window| window.contains(&now)).map(|window| window.end).max()
    }

    /// When a range is next open; not after `now` if one is.
    pub fn next_opening(&self, now: Timestamp) -> Option<Timestamp> {
        self.windows(now).map(|window| window.start).min()
    }

    /// The first instant from `from` on that is outside every range, unless they fill the week.
    pub fn first_gap(&self, from: Timestamp) -> Option<Timestamp> {
        let horizon = from + std::time::Duration::from_secs(8 * u64::from(DAY));
        let last =
            std::iter::successors(Some(from), |&at| self.open_until(at).filter(|_| at < horizon));
        last.last().filter(|&at| at < horizon)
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

    fn read(value: &Value) -> Result<Self, Invalid> {
        let items = read::list(value, |item| {
            let spans = read::text(item)?.split(',').filter(|span| !span.trim().is_empty());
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

    fn span(text: &str) -> Option<Self> {
        let text = text.trim().to_lowercase();
        if ["*", "all", "everyday", "every_day"].contains(&text.as_str()) {
            return Some(Self::ALL);
        }
        let number = |name: &str| Some(name.trim().parse::<Weekday>().ok()?.num_days_from_monday());
        let (first, last) = text.split_once(['-', '–']).unwrap_or((&text, &text));
        let (first, last) = (number(first)?, number(last)?);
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

impl Serialize for Days {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.numbers().map(|day| DAY_NAMES[day]))
    }
}

/// Seconds since midnight, on the wall clock.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct TimeOfDay(u32);

impl TimeOfDay {
    fn read(value: &Value, latest: Self) -> Result<Self, Invalid> {
        let number = |part: &str, digits: &[usize]| {
            let fits = digits.contains(&part.len()) && part.bytes().all(|b| b.is_ascii_digit());
            part.parse::<u32>().ok().filter(|&n| fits && n < 60)
        };
        let parse = || {
            let mut parts = value.as_str()?.trim().splitn(3, ':');
            let hours = number(parts.next()?, &[1, 2])?;
            let minutes = number(parts.next()?, &[2])?;
            let seconds = number(parts.next().unwrap_or("00"), &[2])?;
            Some(Self(hours * 3600 + minutes * 60 + seconds)).filter(|&time| time <= latest)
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
