//! When an app must be up, over all of its ranges.

use std::time::Duration;

use chrono_tz::Tz;

use super::range::Range;
use crate::model::Timestamp;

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
        let horizon = from + Duration::from_hours(8 * 24);
        let last =
            std::iter::successors(Some(from), |&at| self.open_until(at).filter(|_| at < horizon));
        last.last().filter(|&at| at < horizon)
    }
}
