//! The rules of an app's life, as one pure function: [`decide`].
//!
//! It reads no clock and awaits nothing. It says what to store, what to send once that is
//! stored, what it needs to know, and when to call it again. Calling it early is harmless.

mod decision;
mod facts;
mod outage;
mod reading;
mod release;
mod stop;
mod unsettled;
mod wake;

use std::time::Duration;

use self::reading::{Fate, Sight};
pub use self::stop::StaysUp;
pub(crate) use self::{
    decision::{Decision, Depth, Entry, Read, Urgency},
    facts::{Brake, Demand, Facts, News, Outcome, Profiled, Reading, Usage},
    stop::{Outlook, SEND_WINDOW},
    wake::cause,
};
use crate::{
    AppId, Status,
    cloud::{Answer, Condition},
    record::AppRecord,
};

/// How often a command's deployment is read.
const FOLLOW_INTERVAL: Duration = Duration::from_secs(2);

/// The oldest reading on which a command is decided.
const FRESH_ENOUGH: Duration = Duration::from_secs(10);

/// What to do about one app, given what is known.
pub(crate) fn decide(app: &AppId, record: &AppRecord, facts: &Facts<'_>, news: &News) -> Decision {
    let mut look =
        Look { out: Decision::new(app, record, facts.now), facts, news, sight: None, fate: None };
    if !look.take_charge() {
        return look.out;
    }
    look.note_sweep();
    look.note_outcome();
    look.note_reading();
    // One reading can carry an app through several states: stopped, needed, started.
    for _ in Status::ALL {
        let status = look.out.record.status;
        (look.out.read, look.out.probe, look.out.next) = (None, false, None);
        match status {
            Status::WaitingForInit => look.waiting_for_init(),
            Status::Up => look.up(),
            Status::WaitingForShutdown => look.waiting_for_shutdown(),
            Status::Down => look.down(),
            Status::WaitingForUp => look.waiting_for_up(),
            Status::Error => look.error(),
        }
        if look.out.record.status == status {
            break;
        }
    }
    look.conclude();
    look.out
}

/// One look at one app: the decision in the making, and what it rests on.
struct Look<'a> {
    out: Decision,
    facts: &'a Facts<'a>,
    news: &'a News,
    /// What a reading has just shown, unless it is out of date.
    sight: Option<Sight<'a>>,
    /// What has just become of a stop.
    fate: Option<Fate>,
}

impl Look<'_> {
    fn conclude(&mut self) {
        self.price_sleep();
        if self.news.reap.is_some()
            && self.out.reaped.is_none()
            && self.out.record.status != Status::Up
        {
            self.out.reaped = Some(Err(format!("the app is {}, not Up", self.out.record.status)));
        }
        let is_settled = matches!(
            self.news.reading,
            Some(Reading::Missing | Reading::Found { app: Some(_), .. })
        );
        self.out.doubt = !is_settled && (self.news.doubt || self.sweep_disagrees());
        if self.out.doubt {
            self.read(
                Depth::Full,
                self.out.read.map_or(FOLLOW_INTERVAL, |read| read.every.min(FOLLOW_INTERVAL)),
            );
        }
        self.forget_if_released();
    }

    /// The cloud's state lags, so a sweep only prompts a closer look.
    fn sweep_disagrees(&self) -> bool {
        let record = &self.out.record;
        let Some(listed) = &self.news.listed else { return false };
        let Some(listing) = listed else { return !record.missing };
        match (record.status, &listing.condition) {
            (Status::Error, condition) => *condition == Condition::Running,
            (Status::WaitingForInit, _) | (_, Condition::Barred(_)) => true,
            (Status::Up, condition) => *condition != Condition::Running,
            (Status::Down, condition) => *condition != Condition::Stopped,
            (Status::WaitingForUp | Status::WaitingForShutdown, _) => false,
        }
    }

    /// What a probe has just got, unless the app has changed state since.
    fn answer(&self) -> Option<Answer> {
        self.news.answer.filter(|_| self.out.history.is_empty())
    }

    /// Asks for a reading, at most once in `every` while nothing changes.
    fn read(&mut self, depth: Depth, every: Duration) {
        let record = &self.out.record;
        let awaited = record.wake.is_some() || self.news.reap.is_some();
        let to_start = record.status == Status::WaitingForUp
            && record.intent.is_none()
            && record.boot.is_none();
        let urgency = match (awaited, to_start) {
            (true, true) => Urgency::AwaitedStart,
            (true, false) => Urgency::Awaited,
            (false, true) => Urgency::Start,
            (false, false) if record.status.is_asleep() && record.status != Status::Down => {
                Urgency::Follow
            }
            (false, false) => Urgency::Routine,
        };
        // While a command is on its way, a reading could not show it yet.
        self.out.read = (!self.facts.sending).then_some(Read { depth, urgency, every });
    }

    /// Goes to `Error` if the current wait has lasted too long. It takes a last look first: the
    /// time may have passed in a queue, or while no leader ran.
    fn time_out(&mut self, what: &str) {
        let (record, limit) = (&self.out.record, self.facts.policy.fail_timeout);
        if !self.out.has_come(record.tried_at.unwrap_or(record.since) + limit) {
            return;
        }
        if let Some(read) = self
            .out
            .read
            .as_mut()
            .filter(|_| self.news.reading.is_none() && !self.facts.read_failed)
        {
            read.every = Duration::ZERO;
        } else {
            let limit = humantime::format_duration(limit);
            self.out.enter(Status::Error, format!("the app did not {what} within {limit}"));
            self.out.record.timed_out = true;
        }
    }
}

#[cfg(test)]
mod tests;
