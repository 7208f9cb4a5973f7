//! What the reaper would have done with past traffic.

use std::time::Duration;

use chrono_tz::Tz;
use http::StatusCode;
use parking_lot::Mutex;

use crate::{
    model::{Credit, LastUse, RequestHead, Schedule, Settings, Timestamp, TrafficClass},
    traffic::{Judgement, Repeats, RequestKind, WhileAsleep},
};

/// One app's past requests, run through the same classes and the same idle rule as live ones.
///
/// Requests take no time, and stops and starts never fail.
pub struct Replay {
    settings: Settings,
    schedule: Schedule,
    boot: Duration,
    state: State,
    credit: Credit,
    requests: LastUse,
    repeats: Mutex<Repeats>,
    totals: Totals,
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

/// A request as a log has it.
#[derive(Clone, Copy, Debug)]
pub struct PastRequest<'a> {
    /// When it arrived.
    pub at: Timestamp,
    /// Its head.
    pub head: RequestHead<'a>,
    /// What the app answered.
    pub status: StatusCode,
    /// Whether its sender would have run the waiting page.
    pub runs_page: bool,
}

/// What a request would have got.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    /// The app was up.
    Passed,
    /// It reached the app after a boot.
    Waited,
    /// The reaper answered in the app's place.
    TurnedAway,
}

/// The sums of a replay.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Totals {
    /// From each stop to the next start.
    pub asleep: Duration,
    /// How many starts there were.
    pub wakes: u64,
}

impl Replay {
    /// Begins at `start`, with the app just come up. `zone` is for ranges that name none.
    pub fn new(settings: Settings, zone: Tz, boot: Duration, start: Timestamp) -> Self {
        let mut schedule = Schedule::default();
        for &range in &settings.must_be_up_at {
            schedule.add(range, settings.timezone.unwrap_or(zone));
        }
        Self {
            settings,
            schedule,
            boot,
            state: State::Started { up_at: start },
            credit: Credit::default(),
            requests: LastUse::default(),
            repeats: Mutex::default(),
            totals: Totals::default(),
        }
    }

    /// Takes the next request. They must come in order of time.
    pub fn take(&mut self, request: PastRequest<'_>) -> Fate {
        let PastRequest { at, head, status, runs_page } = request;
        self.advance_to(at);
        let settings = &self.settings;
        let kind = RequestKind::if_set_apart(settings, head).unwrap_or_else(|| {
            RequestKind::of(Judgement::new(settings, head, &self.repeats, || at), settings, head)
        });
        let is_up = matches!(self.state, State::Started { up_at } if up_at <= at);
        let RequestKind::Traffic(Judgement { claim, .. }, answer) = kind else {
            return if is_up { Fate::Passed } else { Fate::TurnedAway };
        };
        if is_up {
            self.note(claim.class_after(status), at);
            return Fate::Passed;
        }
        if !(answer.wakes() || answer == WhileAsleep::PageOnly && runs_page) {
            return Fate::TurnedAway;
        }
        let up_at = match self.state {
            State::Started { up_at } => up_at,
            State::Asleep { since } => {
                self.credit.note_request_wake(at, since);
                self.start(since, at)
            }
        };
        if answer != WhileAsleep::Hold {
            self.note(kind.class_while_asleep(), at);
        }
        if answer == WhileAsleep::Unavailable {
            return Fate::TurnedAway;
        }
        self.note(claim.class_after(status), up_at);
        Fate::Waited
    }

    /// Ends the replay at `end`.
    pub fn finish(mut self, end: Timestamp) -> Totals {
        self.advance_to(end);
        if let State::Asleep { since } = self.state {
            self.totals.asleep += end.since(since);
        }
        self.totals
    }

    fn note(&mut self, class: TrafficClass, at: Timestamp) {
        self.requests = self.requests.and(LastUse::of(class, Some(at)));
    }

    /// Makes every stop, and every start for a range, that falls before `now`.
    fn advance_to(&mut self, now: Timestamp) {
        loop {
            match self.state {
                State::Started { up_at } => {
                    let Some(since) = self.stop_at(up_at).filter(|&at| at < now) else { return };
                    self.credit.note_stop(self.requests);
                    self.state = State::Asleep { since };
                }
                State::Asleep { since } => {
                    let start_at = self.schedule.next_opening(since).map(|at| at - self.boot);
                    let Some(at) = start_at.filter(|&at| at <= now) else { return };
                    self.start(since, at.max(since));
                }
            }
        }
    }

    fn stop_at(&self, up_at: Timestamp) -> Option<Timestamp> {
        let last_use = self.credit.last_use(self.requests, Some(up_at));
        let (idle_at, _) =
            last_use.idle_at(self.settings.grace_period, self.settings.brief_period_in_force());
        self.schedule.first_gap(idle_at, self.boot)
    }

    /// Gives the time at which the app is up.
    fn start(&mut self, asleep_since: Timestamp, at: Timestamp) -> Timestamp {
        let up_at = at + self.boot;
        self.totals.asleep += at.since(asleep_since);
        self.totals.wakes += 1;
        self.state = State::Started { up_at };
        up_at
    }
}
