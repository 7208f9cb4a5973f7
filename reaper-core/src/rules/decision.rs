//! A decision as plain data, and the changes that any leader may make to a record.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::StaysUp;
use crate::{
    AppId, Status, Timestamp, Transition,
    cloud::Action,
    record::{AppRecord, Intent, Wake},
    savings::EndedSleep,
};

/// What to store, and what to do once it is stored.
#[derive(Clone, Debug)]
pub(crate) struct Decision {
    pub app: AppId,
    pub now: Timestamp,
    pub record: AppRecord,
    pub history: Vec<Entry>,
    pub ended_sleep: Option<EndedSleep>,
    /// To be sent only by the leader that stored this decision.
    pub command: Option<Action>,
    pub read: Option<Read>,
    pub probe: bool,
    /// A sweep would settle this app along with all the others.
    pub sweep: bool,
    /// A closer look is still owed.
    pub doubt: bool,
    pub next: Option<Timestamp>,
    /// A stop was due, and this held it back.
    pub withheld: Option<StaysUp>,
    /// The answer to a stop by hand: done, or why not.
    pub reaped: Option<Result<(), String>>,
}

/// A row of an app's history.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Entry {
    pub transition: Transition,
    /// How long the state before it lasted.
    pub lasted_ms: u64,
    /// Someone should be told.
    pub alert: bool,
    /// The sleep that this wake ended.
    pub sleep: Option<EndedSleep>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Read {
    pub depth: Depth,
    pub urgency: Urgency,
    pub every: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Depth {
    Deployments,
    Full,
}

/// The order in which calls take the budget.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Urgency {
    /// A start that someone waits for.
    AwaitedStart,
    /// Anything else that someone waits for.
    Awaited,
    Start,
    /// Following a command.
    Follow,
    Routine,
}

impl Decision {
    /// The decision to change nothing.
    pub fn new(app: &AppId, record: &AppRecord, now: Timestamp) -> Self {
        Self {
            app: app.clone(),
            now,
            record: record.clone(),
            history: Vec::new(),
            ended_sleep: None,
            command: None,
            read: None,
            probe: false,
            sweep: false,
            doubt: false,
            next: None,
            withheld: None,
            reaped: None,
        }
    }

    /// Begins to manage an app that is new, or that had been forgotten.
    pub fn manage(&mut self) {
        const CAUSE: &str = "the reaper began to manage the app";
        self.record.release = None;
        if !self.record.is_managed() {
            self.record.managed_since = Some(self.now);
            if self.record.status == Status::WaitingForInit {
                (self.record.cause, self.record.since) = (CAUSE.to_owned(), self.now);
            } else {
                self.reset(CAUSE);
                // Whatever it was when it was forgotten, its requests have gone through since.
                self.record.presumed_asleep = false;
            }
        }
    }

    /// Notes that someone waits for the app, and begins to wake it if it sleeps.
    pub fn wake(&mut self, wake: &Wake) {
        let record = &mut self.record;
        if record.is_managed()
            && !record.missing
            && !matches!(record.status, Status::Up | Status::Error)
        {
            record.wake.get_or_insert_with(|| wake.clone());
            if record.status == Status::Down {
                self.begin_waking(wake.cause.clone());
            }
        }
    }

    /// Has the state read from the cloud again. A command that may still land, a running sleep
    /// and the debt of a start all survive.
    pub fn reset(&mut self, cause: impl Into<String>) {
        let was_asleep = self.record.is_asleep();
        self.enter(Status::WaitingForInit, cause);
        (self.record.seen, self.record.presumed_asleep) = (None, was_asleep);
    }

    pub(super) fn begin_waking(&mut self, cause: impl Into<String>) {
        self.record.woken_by = self.record.wake.as_ref().and_then(|wake| wake.visitor.clone());
        self.enter(Status::WaitingForUp, cause);
    }

    pub(super) fn enter(&mut self, to: Status, cause: impl Into<String>) {
        let (record, at) = (&mut self.record, self.now);
        let from = std::mem::replace(&mut record.status, to);
        let lasted_ms = crate::time::millis(at.since(record.since));
        (record.cause, record.since) = (cause.into(), at);
        (record.closing, record.boot, record.retry, record.deployed_at) = (None, None, None, None);
        (record.tried_at, record.timed_out, record.presumed_asleep) = (None, false, false);
        record.transitions += 1;
        record.epoch += 1;
        match to {
            Status::Up => (record.last_up_at, record.wake) = (Some(at), None),
            Status::Down => record.last_down_at = Some(at),
            Status::Error => record.wake = None,
            _ => {}
        }
        let transition =
            Transition { app_id: self.app.clone(), from, to, cause: record.cause.clone(), at };
        // A sleep ends between two transitions; it is told with the one that follows.
        let sleep = record.untold_sleep.take();
        self.history.push(Entry { transition, lasted_ms, alert: to == Status::Error, sleep });
    }

    /// Records a command, to be sent once the record is stored.
    pub(super) fn command(&mut self, action: Action) {
        let record = &mut self.record;
        let after = record.seen.unwrap_or(0);
        record.intent = Some(Intent {
            action,
            at: self.now,
            after,
            answered_at: None,
            accepted: false,
            deployment: None,
        });
        record.action_at = Some(self.now);
        record.tried_at.get_or_insert(self.now);
        record.epoch += 1;
        self.command = Some(action);
    }

    pub(super) fn end_sleep(&mut self, at: Timestamp) {
        if let Some(sleep) = self.record.sleep.take() {
            self.ended_sleep = Some(sleep.end(at.min(self.now)));
            self.record.untold_sleep.clone_from(&self.ended_sleep);
        }
    }

    /// Whether `deadline` has come. If not, the app is looked at again by then.
    pub(super) fn has_come(&mut self, deadline: Timestamp) -> bool {
        if deadline > self.now {
            self.next = Some(self.next.map_or(deadline, |next| next.min(deadline)));
        }
        deadline <= self.now
    }
}
