//! How long an app stays up for its last wake and its traffic since.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::model::{Timestamp, TrafficClass};

/// Each wake is a deployment. After this many brief ones within the window, staying up is cheaper.
const MOST_BRIEF_WAKES: usize = 3;
const WINDOW: Duration = Duration::from_secs(3600);

/// What an app's present time awake has earned.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Credit {
    /// Set from a wake that requests caused until the next sleep.
    request_wake: Option<RequestWake>,
    /// The latest wakes that no real request followed.
    brief_wakes: Vec<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct RequestWake {
    at: Timestamp,
    /// A real request after this time proves the wake.
    asleep_since: Timestamp,
}

/// When an app was last used.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct LastUse {
    /// By a real request, or by something that earns as much.
    pub real: Option<Timestamp>,
    /// By anything but noise.
    pub any: Option<Timestamp>,
}

impl LastUse {
    pub fn of(class: TrafficClass, at: Option<Timestamp>) -> Self {
        Self {
            real: at.filter(|_| class == TrafficClass::Real),
            any: at.filter(|_| class != TrafficClass::Noise),
        }
    }

    pub fn real(at: Timestamp) -> Self {
        Self::of(TrafficClass::Real, Some(at))
    }

    pub fn and(self, other: Self) -> Self {
        Self { real: self.real.max(other.real), any: self.any.max(other.any) }
    }

    /// When the app becomes idle, and the class that keeps it up until then.
    pub fn idle_at(self, grace: Duration, brief: Duration) -> (Timestamp, TrafficClass) {
        let end = |at: Option<Timestamp>, period| at.map(|at| at + period).unwrap_or_default();
        let real = (end(self.real, grace), TrafficClass::Real);
        real.max((end(self.any, brief), TrafficClass::Unproven))
    }
}

impl Credit {
    /// Requests have woken the app. That earns the brief period, until a real one is seen.
    pub fn note_request_wake(&mut self, at: Timestamp, asleep_since: Timestamp) {
        self.brief_wakes.retain(|&earlier| at < earlier + WINDOW);
        self.request_wake = Some(RequestWake { at, asleep_since });
    }

    /// The app's coming up earns the grace period, whatever woke it.
    pub fn grant_grace(&mut self) {
        self.request_wake = None;
    }

    pub fn note_stop(&mut self, requests: LastUse) {
        self.brief_wakes.extend(self.unproven_wake(requests).map(|wake| wake.at));
        self.request_wake = None;
    }

    fn unproven_wake(&self, requests: LastUse) -> Option<RequestWake> {
        self.request_wake.filter(|wake| requests.real <= Some(wake.asleep_since))
    }

    /// What the app's requests, and its coming up, count as.
    pub fn last_use(&self, requests: LastUse, came_up_at: Option<Timestamp>) -> LastUse {
        let latest = requests.any.max(came_up_at);
        if self.request_wake.is_some() && self.brief_wakes.len() >= MOST_BRIEF_WAKES {
            LastUse::of(TrafficClass::Real, latest)
        } else if self.unproven_wake(requests).is_some() {
            LastUse::of(TrafficClass::Unproven, latest)
        } else {
            requests.and(LastUse::of(TrafficClass::Real, came_up_at))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const GRACE: Duration = Duration::from_mins(60);
    const BRIEF: Duration = Duration::from_mins(5);

    fn minute(count: i64) -> Timestamp {
        Timestamp(count * 60_000)
    }

    /// Has a request of `class` wake the app at each minute, and gives how long it then stays up.
    fn stays(wakes: &[(i64, TrafficClass)]) -> Vec<Duration> {
        let mut credit = Credit::default();
        let mut requests = LastUse::default();
        let mut asleep_since = minute(0);
        let stay = |&(at, class): &(i64, TrafficClass)| {
            let at = minute(at);
            credit.note_request_wake(at, asleep_since);
            requests = requests.and(LastUse::of(class, Some(at)));
            (asleep_since, _) = credit.last_use(requests, Some(at)).idle_at(GRACE, BRIEF);
            credit.note_stop(requests);
            asleep_since.since(at)
        };
        wakes.iter().map(stay).collect()
    }

    #[test]
    fn a_wake_is_brief_unless_it_is_real_or_follows_three_brief_ones_in_an_hour() {
        let unproven = |minutes: [i64; 5]| minutes.map(|at| (at, TrafficClass::Unproven));
        assert_eq!(stays(&unproven([1, 11, 21, 31, 100])), [BRIEF, BRIEF, BRIEF, GRACE, BRIEF]);
        assert_eq!(stays(&unproven([1, 26, 51, 76, 101])), [BRIEF; 5]);
        assert_eq!(stays(&[(1, TrafficClass::Real), (70, TrafficClass::Unproven)]), [GRACE, BRIEF]);
    }
}
