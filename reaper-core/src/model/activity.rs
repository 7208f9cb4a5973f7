//! When an app had traffic of each class. It holds no path and no address.

use rangemap::RangeSet;
use serde::{Deserialize, Serialize};

use super::{class::TrafficClass, time::Timestamp};

/// Requests less than this many seconds apart make one burst.
const BURST_GAP: i64 = 60;

/// When an app had traffic of each class. Requests may be noted in any order.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Activity {
    #[serde(skip_serializing_if = "Bursts::is_empty")]
    pub(crate) real: Bursts,
    #[serde(skip_serializing_if = "Bursts::is_empty")]
    pub(crate) unproven: Bursts,
    #[serde(skip_serializing_if = "Bursts::is_empty")]
    pub(crate) noise: Bursts,
    /// Requests that wake a sleeping app, whatever they then earn. Real ones need not be here.
    #[serde(skip_serializing_if = "Bursts::is_empty")]
    pub(crate) waking: Bursts,
}

impl Activity {
    /// Adds all of `other`.
    pub fn merge(&mut self, other: &Self) {
        self.merge_shifted(other, Timestamp(0), Timestamp(0));
    }

    /// Adds `other`, whose clock showed `their_now` when this one's showed `now`.
    pub(crate) fn merge_shifted(&mut self, other: &Self, their_now: Timestamp, now: Timestamp) {
        let shift = second_of(now).saturating_sub(second_of(their_now));
        let own = [&mut self.real, &mut self.unproven, &mut self.noise, &mut self.waking];
        for (own, theirs) in own.into_iter().zip(other.all()) {
            for burst in theirs.0.iter() {
                own.insert(burst.start.saturating_add(shift), burst.end.saturating_add(shift));
            }
        }
    }

    pub(crate) fn note_class(&mut self, class: TrafficClass, at: Timestamp) {
        match class {
            TrafficClass::Real => self.real.note(at),
            TrafficClass::Unproven => self.unproven.note(at),
            TrafficClass::Noise => self.noise.note(at),
        }
    }

    pub(crate) fn first(&self) -> Option<Timestamp> {
        let starts = self.all().into_iter().filter_map(|bursts| Some(bursts.0.first()?.start));
        starts.min().map(instant)
    }

    fn all(&self) -> [&Bursts; 4] {
        [&self.real, &self.unproven, &self.noise, &self.waking]
    }
}

/// Each burst runs from the second of its first request to [`BURST_GAP`] after that of its last.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Vec<(i64, i64)>", into = "Vec<(i64, i64)>")]
pub(crate) struct Bursts(RangeSet<i64>);

impl Bursts {
    pub fn note(&mut self, at: Timestamp) {
        let start = second_of(at);
        let end = start + BURST_GAP;
        // A busy log has many requests in each second.
        if !self.0.last().is_some_and(|last| last.start <= start && end <= last.end) {
            self.insert(start, end);
        }
    }

    /// Stands for the requests in `span`: each burst's first and last, and one a minute between.
    pub fn requests(&self, span: &std::ops::Range<Timestamp>) -> impl Iterator<Item = Timestamp> {
        let from = second_of(span.start);
        let until = second_of(span.end);
        let seconds = self.0.iter().flat_map(move |burst| {
            let first = burst.start.max(from);
            let last = burst.end.saturating_sub(BURST_GAP).min(until);
            (first..last).step_by(BURST_GAP as usize).chain((first <= last).then_some(last))
        });
        seconds.map(instant)
    }

    fn insert(&mut self, start: i64, end: i64) {
        if start < end {
            self.0.insert(start..end);
        }
    }

    fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl From<Vec<(i64, i64)>> for Bursts {
    fn from(stored: Vec<(i64, i64)>) -> Self {
        let mut bursts = Self::default();
        stored.into_iter().for_each(|(start, end)| bursts.insert(start, end));
        bursts
    }
}

impl From<Bursts> for Vec<(i64, i64)> {
    fn from(bursts: Bursts) -> Self {
        bursts.0.into_iter().map(|burst| (burst.start, burst.end)).collect()
    }
}

fn second_of(at: Timestamp) -> i64 {
    at.0.div_euclid(1000)
}

fn instant(second: i64) -> Timestamp {
    Timestamp(second.saturating_mul(1000))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_burst_keeps_its_first_and_last_second_in_whatever_order_it_is_noted() {
        let mut bursts = Bursts::default();
        [500, 130, 10, 110, 55].map(instant).into_iter().for_each(|at| bursts.note(at));
        assert_eq!(serde_json::json!(bursts), serde_json::json!([[10, 190], [500, 560]]));
        let requests = |from, until| -> Vec<_> {
            bursts.requests(&(instant(from)..instant(until))).map(second_of).collect()
        };
        assert_eq!(requests(0, 1000), [10, 70, 130, 500]);
        assert_eq!(requests(100, 499), [100, 130]);
    }

    #[test]
    fn a_damaged_burst_is_left_out() {
        let read: Activity = serde_json::from_str(r#"{"real":[[9,3]],"later":1}"#).unwrap();
        assert_eq!(read, Activity::default());
    }
}
