//! The six promises, as checks on the world, each with the limits that the docs give it.

mod commands;
mod ending;
mod requests;

use std::{ops::Range, time::Duration};

use reaper_core::{Alert, Status, Timestamp, Transition};

use self::requests::Visit;
pub use self::requests::VisitId;
use crate::{
    secs,
    world::{APPS, World},
};

/// From the decision on a command to the cloud receiving it, at the very most.
const COMMAND_IN_FLIGHT: Duration = secs(7);
/// How long a change may take to reach a node that is in touch, when pushes and polls get lost.
const PROPAGATION: Duration = secs(4);

/// What the checks remember.
#[derive(Default)]
pub struct Judge {
    apps: [AppHistory; APPS],
    bans: Vec<Ban>,
    are_bans_lifted: bool,
    /// When the store was last put back to a backup.
    restored_at: Option<Timestamp>,
}

#[derive(Default)]
struct AppHistory {
    visits: Vec<Visit>,
    /// Every transition, with when it was heard of.
    transitions: Vec<Heard>,
    /// Its route has changed, and no event has shown since that the reaper manages it.
    awaits_event: bool,
    /// When it last began to be managed, or left a state in which requests go through unchecked.
    settled_at: Timestamp,
    /// Without a route it has no target to probe, and the cloud's word is enough.
    lost_route: bool,
    /// An admin has disabled its route at some time, so a dependent need not wait for it.
    was_disabled: bool,
    /// How many admins' calls that may change its route have not returned.
    pending_changes: u32,
    /// Until then a stop may be an admin's, which ignores traffic.
    stop_by_hand_until: Timestamp,
    alerted_at: Option<Timestamp>,
}

struct Heard {
    at: Timestamp,
    from: Status,
    to: Status,
    has_price: bool,
}

/// A time in which no stop may be decided.
struct Ban {
    /// `None` for every app.
    app: Option<usize>,
    span: Range<Timestamp>,
}

impl AppHistory {
    fn status(&self) -> Status {
        self.transitions.last().map_or(Status::WaitingForInit, |heard| heard.to)
    }

    /// In these states, requests go through whether or not the app runs.
    fn is_unchecked(&self) -> bool {
        self.awaits_event
            || self.pending_changes > 0
            || matches!(self.status(), Status::Error | Status::WaitingForInit)
    }

    fn has_failed_since_up(&self) -> bool {
        let mut since_up = self.transitions.iter().rev().take_while(|heard| heard.to != Status::Up);
        since_up.any(|heard| heard.to == Status::Error)
    }

    fn up_since(&self) -> Option<Timestamp> {
        let last = self.transitions.last().filter(|_| !self.awaits_event)?;
        (last.to == Status::Up).then_some(last.at)
    }
}

impl World {
    pub fn note_transition(&mut self, transition: &Transition, has_price: bool) {
        let Transition { app_id, from, to, cause, .. } = transition;
        self.log(format_args!("event: {app_id} goes from {from} to {to}: {cause}"));
        let at = self.now();
        let app = self.index_of(app_id);
        let history = &mut self.judge.apps[app];
        if history.is_unchecked() {
            history.settled_at = at;
        }
        // Only an app that the reaper manages is stopped.
        history.awaits_event &= *to != Status::WaitingForShutdown;
        history.transitions.push(Heard { at, from: *from, to: *to, has_price });
    }

    pub fn note_alert(&mut self, alert: &Alert) {
        self.log(format_args!("alert: {alert}"));
        if let Alert::App { id, .. } = alert {
            let app = self.index_of(id);
            self.judge.apps[app].alerted_at = Some(self.now());
        }
    }

    /// A route comes, goes or is edited, which the other nodes learn only a moment later.
    pub fn begin_route_change(&mut self, app: usize) {
        self.judge.apps[app].pending_changes += 1;
        self.judge.bans.retain(|ban| ban.app.is_none());
        for used in self.used_by(app) {
            self.judge.apps[used].awaits_event = true;
        }
        self.judge.apps[app].lost_route = true;
        if self.has_needs {
            self.judge.apps[1].visits.iter_mut().for_each(Visit::forfeit);
        }
    }

    pub fn note_disable(&mut self, app: usize) {
        self.judge.apps[app].was_disabled = true;
    }

    pub fn end_route_change(&mut self, app: usize) {
        self.begin_route_change(app);
        self.judge.apps[app].pending_changes -= 2;
        let now = self.now();
        self.judge.apps.iter_mut().for_each(|history| history.settled_at = now);
    }

    /// What the store has forgotten, the reaper cannot know.
    pub fn note_restore(&mut self) {
        self.judge.restored_at = Some(self.now());
        self.judge.bans.clear();
        for app in 0..APPS {
            self.begin_route_change(app);
            self.end_route_change(app);
        }
    }

    /// Whether an order about `app`, or about all apps, that was given `at` must still hold.
    pub fn is_undisturbed_since(&self, at: Timestamp, app: Option<usize>) -> bool {
        let keeps_route = app.is_none_or(|app| !self.judge.apps[app].lost_route);
        keeps_route && self.judge.restored_at < Some(at) && !self.judge.are_bans_lifted
    }

    /// `app`, and the app that it needs.
    fn used_by(&self, app: usize) -> std::ops::RangeInclusive<usize> {
        app..=if self.has_needs && app == 0 { 1 } else { app }
    }

    fn is_settled(&self, app: usize) -> bool {
        let history = &self.judge.apps[app];
        !history.is_unchecked() && history.settled_at + PROPAGATION < self.now()
    }
}
