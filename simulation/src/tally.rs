//! What runs have exercised. A promise that never applied has not been checked.

use std::{collections::BTreeMap, fmt, ops::AddAssign};

macro_rules! counts {
    ($($name:ident => $text:literal,)+) => {
        /// Something that happened in a run, or an occasion on which a promise applied.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Count {
            $(#[doc = $text] $name,)+
        }

        const ALL: &[(Count, &str)] = &[$((Count::$name, $text),)+];
    };
}

counts! {
    Requests => "requests let through",
    Crashes => "nodes killed",
    Faults => "calls made to fail",
    FailedStops => "stops that failed or were cancelled",
    Edits => "edits and stored routes changed",
    StopsByHand => "stops by hand",
    Restores => "stores restored from a backup",
    StopAfterRequests => "promise 1: stops checked against earlier requests",
    OtherRouteCounted => "promise 1: requests on a route that does not manage its app",
    BypassKeptUp => "promise 1: apps kept up by traffic that bypasses the reaper",
    RequestMetApp => "promises 1 and 2: requests that had to meet an app that answers",
    HeldRequestMetApp => "promise 2: those among them that had waited",
    CommandNotRepeated => "promise 3: commands checked for repeats",
    Healed => "promise 4: apps that had to wake by themselves after a failed start",
    LeftToOwner => "promise 4: apps that a release had to leave stopped",
    ReleaseStartedApp => "promise 4: apps that a release had to start",
    StrandedWithAlert => "promise 4: apps left stopped, with an alert",
    ServedInDoubt => "promise 5: requests that had to be served during an outage",
    WokenWithoutStore => "promise 5: apps that had to wake with the store out of reach",
    StopForbidden => "promise 5: ranges, keep-ups, kill switches and outages on a running app",
    SavingsBounded => "promise 6: amounts checked against a lower bound above zero",
}

/// How often each [`Count`] occurred.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Tally(BTreeMap<Count, u64>);

impl Tally {
    pub(crate) fn add(&mut self, count: Count) {
        *self.0.entry(count).or_default() += 1;
    }

    pub(crate) fn get(&self, count: Count) -> u64 {
        self.0.get(&count).copied().unwrap_or(0)
    }

    /// What never occurred.
    pub fn missing(&self) -> Vec<Count> {
        ALL.iter().map(|&(count, _)| count).filter(|&count| self.get(count) == 0).collect()
    }
}

impl AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        for (count, times) in other.0 {
            *self.0.entry(count).or_default() += times;
        }
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        ALL.iter().try_for_each(|&(count, text)| writeln!(f, "{:>10}  {text}", self.get(count)))
    }
}
