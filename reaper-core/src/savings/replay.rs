//! What the reaper would have done with past traffic.

use std::time::Duration;

use chrono_tz::Tz;

use super::forecast::Assumptions;
use crate::{
    model::{Activity, Credit, LastUse, Schedule, Settings, Timestamp, TrafficClass},
    traffic::{Effect, WhileAsleep},
};

/// A real request this soon after a boot is taken to have waited for it.
const WAIT_MARGIN: Duration = Duration::from_secs(60);

/// One app's past requests, run through the same idle rule as live ones.
///
/// Requests take no time, and stops and starts never fail.
pub struct Replay {
    rule: SleepRule,
    boot: Duration,
    state: State,
    credit: Credit,
    requests: LastUse,
    /// Until then, a real request counts the last start as a wait.
    waits_until: Option<Timestamp>,
    totals: Totals,
}

/// The settings that say when an app sleeps.
#[derive(Clone, Debug)]
pub(crate) struct SleepRule {
    pub grace_period: Duration,
    pub brief_period: Duration,
    pub schedule: Schedule,
}

impl SleepRule {
    pub fn of(settings: &Settings, zone: Tz) -> Self {
        let Settings { grace_period, brief_period, .. } = *settings;
        Self { grace_period, brief_period, schedule: Schedule::of(settings, zone) }
    }
}

#[derive(Clone, Copy)]
enum State {
    /// Until `up_at`, it is still booting.
    Started {
        up_at: Timestamp,
    },
    Asleep {
        since: Timestamp,
    },
}

/// What a request would have got.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RequestResult {
    /// The app was up.
    Passed,
    /// It reached the app after a boot.
    Waited,
    /// The reaper answered in the app's place.
    TurnedAway,
}

/// What came of a replay.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Totals {
    /// From each stop to the next start.
    pub sleeps: Vec<std::ops::Range<Timestamp>>,
    /// How many starts there were.
    pub wakes: u64,
    /// How many of them a real visitor waited for.
    pub waits: u64,
}

impl Totals {
    /// The length of all sleeps.
    pub fn asleep(&self) -> Duration {
        self.sleeps.iter().map(|sleep| sleep.end.since(sleep.start)).sum()
    }
}

impl Replay {
    /// Begins at the start of the assumed span, with the app just come up.
    pub fn new(settings: &Settings, assumed: &Assumptions) -> Self {
        Self::with_rule(SleepRule::of(settings, assumed.zone), assumed)
    }

    fn with_rule(rule: SleepRule, assumed: &Assumptions) -> Self {
        Self {
            rule,
            boot: assumed.boot,
            state: State::Started { up_at: assumed.span.start },
            credit: Credit::default(),
            requests: LastUse::default(),
            waits_until: None,
            totals: Totals::default(),
        }
    }

    /// Replays all of `activity` that lies in the assumed span.
    pub fn all(activity: &Activity, settings: &Settings, assumed: &Assumptions) -> Totals {
        Self::run(activity, SleepRule::of(settings, assumed.zone), assumed)
    }

    pub(super) fn run(activity: &Activity, rule: SleepRule, assumed: &Assumptions) -> Totals {
        let kinds = [
            (&activity.real, Effect::waking(TrafficClass::Real)),
            (&activity.waking, Effect::waking(TrafficClass::Noise)),
            (&activity.unproven, Effect::passing(TrafficClass::Unproven)),
        ];
        let mut requests = Vec::new();
        for (bursts, effect) in kinds {
            requests.extend(bursts.requests(&assumed.span).map(|at| (at, effect)));
        }
        requests.sort_by_key(|&(at, _)| at);
        let mut replay = Self::with_rule(rule, assumed);
        for (at, effect) in requests {
            replay.take(at, effect);
        }
        replay.finish(assumed.span.end)
    }

    /// Takes the next request. They must come in order of time.
    pub fn take(&mut self, at: Timestamp, effect: Effect) -> RequestResult {
        self.advance_to(at);
        let up_at = match self.state {
            State::Started { up_at } if up_at <= at => {
                self.note(effect.class, at);
                return RequestResult::Passed;
            }
            _ if !effect.while_asleep.wakes() => return RequestResult::TurnedAway,
            State::Started { up_at } => up_at,
            State::Asleep { since } => {
                self.credit.note_request_wake(at, since);
                self.waits_until = Some(at + self.boot + WAIT_MARGIN);
                self.start(since, at)
            }
        };
        if effect.while_asleep != WhileAsleep::Hold {
            self.note(effect.class_while_asleep, at);
        }
        if effect.while_asleep == WhileAsleep::Unavailable {
            return RequestResult::TurnedAway;
        }
        self.note(effect.class, up_at);
        RequestResult::Waited
    }

    /// Ends the replay at `end`.
    pub fn finish(mut self, end: Timestamp) -> Totals {
        self.advance_to(end);
        if let State::Asleep { since } = self.state {
            self.totals.sleeps.push(since..end);
        }
        self.totals
    }

    fn note(&mut self, class: TrafficClass, at: Timestamp) {
        self.requests = self.requests.and(LastUse::of(class, Some(at)));
        if class == TrafficClass::Real && self.waits_until.take() >= Some(at) {
            self.totals.waits += 1;
        }
    }

    /// Makes every stop, and every start for a range, that falls before `now`.
    fn advance_to(&mut self, now: Timestamp) {
        loop {
            match self.state {
                State::Started { up_at } => {
                    let Some(since) = self.stop_before(now, up_at) else { return };
                    self.credit.note_stop(self.requests);
                    self.state = State::Asleep { since };
                }
                State::Asleep { since } => {
                    let start_at = self.rule.schedule.next_opening(since).map(|at| at - self.boot);
                    let Some(at) = start_at.filter(|&at| at <= now) else { return };
                    self.start(since, at.max(since));
                }
            }
        }
    }

    fn stop_before(&self, now: Timestamp, up_at: Timestamp) -> Option<Timestamp> {
        let SleepRule { grace_period, brief_period, ref schedule } = self.rule;
        let last_use = self.credit.last_use(self.requests, Some(up_at));
        let (idle_at, _) = last_use.idle_at(grace_period, brief_period.min(grace_period));
        if now <= idle_at {
            return None;
        }
        schedule.first_gap(idle_at, self.boot).filter(|&at| at < now)
    }

    /// Gives the time at which the app is up.
    fn start(&mut self, asleep_since: Timestamp, at: Timestamp) -> Timestamp {
        let up_at = at + self.boot;
        self.totals.sleeps.push(asleep_since..at);
        self.totals.wakes += 1;
        self.state = State::Started { up_at };
        up_at
    }
}
