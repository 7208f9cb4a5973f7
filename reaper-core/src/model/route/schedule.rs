//! When an app must be up, over all of its ranges.

use std::time::Duration;

use chrono_tz::Tz;

use super::{range::Range, settings::Settings};
use crate::model::Timestamp;

/// Ranges from any number of routes, each in its own zone.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Schedule(Vec<(Range, Tz)>);

impl Schedule {
    /// The ranges of `settings`. `zone` is for settings that name none.
    pub fn of(settings: &Settings, zone: Tz) -> Self {
        let mut schedule = Self::default();
        for &range in &settings.must_be_up_at {
            schedule.add(range, settings.timezone.unwrap_or(zone));
        }
        schedule
    }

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

    /// When the ranges end that are open at `now`, or that open within `lead`.
    pub fn held_until(&self, now: Timestamp, lead: Duration) -> Option<Timestamp> {
        self.windows(now).filter(|window| window.start <= now + lead).map(|window| window.end).max()
    }

    #[cfg(test)]
    pub fn open_until(&self, now: Timestamp) -> Option<Timestamp> {
        self.held_until(now, Duration::ZERO)
    }

    /// When a range is next open; not after `now` if one is.
    pub fn next_opening(&self, now: Timestamp) -> Option<Timestamp> {
        self.windows(now).map(|window| window.start).min()
    }

    /// The first instant from `from` on that is outside every range and its `lead`, unless they fill the week.
    pub fn first_gap(&self, from: Timestamp, lead: Duration) -> Option<Timestamp> {
        let horizon = from + Duration::from_hours(8 * 24);
        let last = std::iter::successors(Some(from), |&at| {
            self.held_until(at, lead).filter(|_| at < horizon)
        });
        last.last().filter(|&at| at < horizon)
    }
}
