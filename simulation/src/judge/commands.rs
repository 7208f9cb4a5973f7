//! Promises 1, 3 and 5, as the cloud sees them.

use std::{ops::Range, time::Duration};

use reaper_core::{
    DeploymentId, Timestamp,
    cloud::{Action, Progress},
};

use super::{Ban, COMMAND_IN_FLIGHT};
use crate::{
    Count, secs,
    world::{APPS, World},
};

/// How far the leaders' idea of the store's clock may be off.
const CLOCK_ERROR: Duration = Duration::from_millis(100);
/// The longest that an admin's stop can take to be decided.
const STOP_BY_HAND_TAKES: Duration = secs(100);
/// How long after a restore the commands that it made the reaper forget may still be unlisted.
const RESTORE_CONFUSES: Duration = secs(20);

impl World {
    /// No stop of `app`, or of any app, may be decided in `span`.
    pub fn ban_stops(&mut self, app: Option<usize>, span: Range<Timestamp>) {
        let now = self.now();
        let mut banned = (0..APPS).filter(|&each| app.is_none_or(|app| app == each));
        if banned.any(|app| self.apps[app].answers(now)) {
            self.tally.add(Count::StopForbidden);
        }
        self.judge.bans.push(Ban { app, span });
    }

    pub fn lift_bans(&mut self) {
        self.judge.bans.clear();
        self.judge.are_bans_lifted = true;
    }

    pub fn begin_stop_by_hand(&mut self, app: usize) {
        self.judge.apps[app].stop_by_hand_until = self.now() + STOP_BY_HAND_TAKES;
    }

    pub fn end_stop_by_hand(&mut self, app: usize) {
        self.judge.apps[app].stop_by_hand_until = self.now() + COMMAND_IN_FLIGHT;
    }

    /// A command from the reaper reaches the cloud.
    pub fn receive(&mut self, app: usize, action: Action, life: usize) -> DeploymentId {
        if self.judge.restored_at.is_none_or(|at| at + RESTORE_CONFUSES < self.now()) {
            self.require_no_repeat(app, action, life);
        }
        if action == Action::Stop {
            self.require_no_ban(app);
            if self.judge.apps[app].stop_by_hand_until < self.now() {
                self.require_idle(app);
            } else {
                self.judge.apps[app].visits.iter_mut().for_each(super::Visit::forfeit);
            }
        }
        self.queue(app, action, Some(life))
    }

    fn require_no_repeat(&mut self, app: usize, action: Action, life: usize) {
        self.tally.add(Count::CommandNotRepeated);
        let last = self.apps[app].last();
        let has_not_failed = last.result == Progress::Succeeded || last.ends > self.now();
        // Without the store, leaders cannot know of each other's starts.
        let is_excused = |(other, was_troubled)| {
            action == Action::Start && other != life && (was_troubled || self.is_troubled(life))
        };
        let repeats = last.action == action
            && has_not_failed
            && last.sender.is_some_and(|sender| !is_excused(sender));
        self.require(!repeats, format_args!("app_{app} got a second {action:?}"));
    }

    fn require_no_ban(&mut self, app: usize) {
        let now = self.now();
        let covers_decision =
            |span: &Range<Timestamp>| span.start < now - COMMAND_IN_FLIGHT && now < span.end;
        let is_banned = self.judge.bans.iter().any(|ban| {
            ban.app.is_none_or(|user| self.used_by(user).contains(&app))
                && covers_decision(&ban.span)
        });
        self.require(!is_banned, format_args!("app_{app} was stopped while stops were forbidden"));
    }

    fn require_idle(&mut self, app: usize) {
        let idle_from = self.now() + CLOCK_ERROR - self.grace;
        let visits = self.judge.apps[app].visits.iter();
        let covered: Vec<_> = visits.filter(|visit| self.is_covered(visit)).collect();
        let recent = covered.iter().find(|visit| visit.ended.is_none_or(|end| end > idle_from));
        let recent_on = recent.map(|visit| visit.life);
        if !covered.is_empty() {
            self.tally.add(Count::StopAfterRequests);
        }
        if let Some(life) = recent_on {
            self.require(
                false,
                format_args!(
                    "app_{app} was stopped in the grace period of a request on node {life}"
                ),
            );
        }
        self.require(
            !self.apps[app].is_bypassed,
            format_args!("app_{app} was stopped while in use on another domain"),
        );
        let last = self.apps[app].last();
        let is_remembered = self.judge.restored_at < Some(last.date)
            && last.sender.is_some_and(|(_, was_troubled)| !was_troubled);
        let just_woken = is_remembered
            && last.by_reaper
            && last.action == Action::Start
            && last.ends > idle_from;
        self.require(
            !just_woken,
            format_args!("app_{app} was stopped within a grace period of coming up"),
        );
    }
}
