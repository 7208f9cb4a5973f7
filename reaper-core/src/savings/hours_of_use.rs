//! The weekly range in which an app is really used.

use std::collections::BTreeSet;

use chrono::{Datelike, NaiveDate, Timelike, Weekday};

use super::forecast::Assumptions;
use crate::model::{Activity, Range, calendar};

/// The range covers this share of the hours with real traffic on its days.
const COVERED: f64 = 0.9;
/// A day with less than this share of the busiest day's hours is left out.
const QUIET_DAY: f64 = 0.25;
/// Fewer hours of use than this show no habit.
const LEAST_HOURS: usize = 5;
/// A longer range on every day would save next to nothing.
const LONGEST_DAILY_RANGE: usize = 20;

pub(super) fn hours_of_use(activity: &Activity, assumed: &Assumptions) -> Option<Range> {
    let local = activity.real.requests(&assumed.span).map(|at| calendar::local(at, assumed.zone));
    let used: BTreeSet<_> = local.map(|time| (time.date(), time.hour() as usize)).collect();
    if used.len() < LEAST_HOURS {
        return None;
    }
    let (start, length) = shortest_window(used.iter().map(|&(_, hour)| hour))?;
    // A range belongs to the day on which it starts, also past midnight.
    let day_of = |&(date, hour): &(NaiveDate, usize)| {
        if hour + 24 < start + length { date.weekday().pred() } else { date.weekday() }
    };
    let hours_on = |day| used.iter().filter(|each| day_of(each) == day).count();
    let week = || std::iter::successors(Some(Weekday::Mon), |day| Some(day.succ())).take(7);
    let busiest = week().map(hours_on).max()?;
    let is_busy = |&day: &Weekday| hours_on(day) as f64 >= busiest as f64 * QUIET_DAY;
    let days: Vec<_> = week().filter(is_busy).collect();
    let on_those_days = used.iter().filter(|each| days.contains(&day_of(each)));
    let (start, length) = shortest_window(on_those_days.map(|&(_, hour)| hour))?;
    if days.len() == 7 && length > LONGEST_DAILY_RANGE {
        return None;
    }
    let days: Vec<_> = days.iter().map(Weekday::to_string).collect();
    let end = (start + length - 1) % 24 + 1;
    Range::new(&days.join(","), &format!("{start}:00"), &format!("{end}:00")).ok()
}

/// The first hour and the length of the shortest part of the day that has most of `hours`.
fn shortest_window(hours: impl Iterator<Item = usize>) -> Option<(usize, usize)> {
    let mut counts = [0_u32; 24];
    hours.for_each(|hour| counts[hour] += 1);
    let enough = f64::from(counts.iter().sum::<u32>()) * COVERED;
    let covered = |start, length| counts.iter().cycle().skip(start).take(length).sum::<u32>();
    (1..=24).find_map(|length| {
        let start = (0..24).rev().max_by_key(|&start| covered(start, length))?;
        (f64::from(covered(start, length)) >= enough).then_some((start, length))
    })
}
