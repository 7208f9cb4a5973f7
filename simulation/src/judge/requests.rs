//! Promises 1, 2 and 5, as a caller sees them.

use std::time::Duration;

use reaper_core::{
    Timestamp,
    cloud::{Action, Progress},
};

use super::PROPAGATION;
use crate::{
    Count, secs,
    world::{NODE_TIMEOUT, ORIGIN, World},
};

/// The longest that a closed gate keeps a request from an awake app, twice over.
const LONGEST_CLOSING: Duration = secs(22);

/// A request that was let through, as one of the apps that it uses has it.
pub(super) struct Visit {
    pub life: usize,
    began: Timestamp,
    pub ended: Option<Timestamp>,
    /// The promises do not cover it.
    is_forfeit: bool,
}

impl Visit {
    pub fn forfeit(&mut self) {
        self.is_forfeit = true;
    }
}

pub struct VisitId {
    app: usize,
    index: usize,
}

impl World {
    /// What is let through meets an app that answers.
    pub fn judge_admission(&mut self, app: usize, life: usize, waited: Duration) -> Vec<VisitId> {
        self.tally.add(Count::Requests);
        let now = self.now();
        let mut visits = Vec::new();
        for used in self.used_by(app) {
            let is_needed = used == app || !self.judge.apps[app].lost_route;
            // An app's requests do not wait for a needed app that is disabled or has failed to start.
            let history = &self.judge.apps[used];
            let is_awaited =
                used == app || !(history.was_disabled || history.has_failed_since_up());
            if is_needed
                && is_awaited
                && self.is_settled(app)
                && self.is_in_reapers_hands(used, life)
            {
                self.require_answer(used, life, waited);
            }
            let is_forfeit = !is_needed || (used != app && !self.is_settled(app));
            let known = &mut self.judge.apps[used].visits;
            visits.push(VisitId { app: used, index: known.len() });
            known.push(Visit { life, began: now, ended: None, is_forfeit });
        }
        visits
    }

    /// Whether the node can know the app's state: nobody else has lately changed it.
    fn is_in_reapers_hands(&self, app: usize, life: usize) -> bool {
        let mut recent = self.apps[app].commands.iter().rev().take(3);
        let was_disturbed = recent.any(|command| {
            let is_foreign = !command.by_reaper && command.date >= ORIGIN;
            is_foreign || command.result != Progress::Succeeded
        });
        // A stop by hand does not wait for the gates to close.
        let is_stopped_by_hand = self.now() < self.judge.apps[app].stop_by_hand_until;
        !self.is_troubled(life) && self.is_settled(app) && !was_disturbed && !is_stopped_by_hand
    }

    fn require_answer(&mut self, app: usize, life: usize, waited: Duration) {
        self.tally.add(Count::RequestMetApp);
        if waited > secs(1) {
            self.tally.add(Count::HeldRequestMetApp);
        }
        let now = self.now();
        let target = &self.apps[app];
        let is_up_unprobed = self.judge.apps[app].lost_route && target.up_since(now).is_some();
        let answers = target.answers(now) || is_up_unprobed;
        self.require(
            answers && target.last().action == Action::Start,
            format_args!("node {life} let a request through to app_{app}, which does not answer"),
        );
    }

    pub fn end_visits(&mut self, visits: &[VisitId]) {
        let now = self.now();
        for &VisitId { app, index } in visits {
            let is_covered = self.is_covered(&self.judge.apps[app].visits[index]);
            let visit = &mut self.judge.apps[app].visits[index];
            visit.ended = Some(now);
            visit.is_forfeit = !is_covered;
        }
    }

    /// A node is safe for the time that the cluster waits for it, less the age of its last report.
    pub(super) fn is_covered(&self, visit: &Visit) -> bool {
        // Only a node that still runs can tell of the traffic that a restored store has lost.
        let life = &self.lives[visit.life];
        if life.dead && self.judge.restored_at >= Some(life.born) {
            return false;
        }
        if visit.is_forfeit || visit.ended.is_some() {
            return !visit.is_forfeit;
        }
        let never_in_touch = life.trouble.start < life.born + secs(6);
        let is_long = life.trouble.end.since(life.trouble.start) >= NODE_TIMEOUT / 2;
        life.trouble.end <= visit.began || !(is_long || never_in_touch)
    }

    /// An app that the node knows to be awake is served, whatever else is out of reach.
    pub fn judge_service(&mut self, app: usize, life: usize, arrived: Timestamp, passed: bool) {
        let node = &self.lives[life];
        let had_heard = |up_at: Timestamp| {
            let heard_at = up_at + PROPAGATION;
            let heard_before_trouble =
                heard_at < node.trouble.start && node.previous_trouble_end < up_at;
            heard_at < arrived && (node.trouble.end < arrived || heard_before_trouble)
        };
        let is_awake = |used: usize| {
            let has_answered_since = |at| {
                self.apps[used].answers(at)
                    && self.apps[used].up_since(self.now()).is_some_and(|up| up <= at)
            };
            self.judge.apps[used]
                .up_since()
                .is_some_and(|at| had_heard(at) && has_answered_since(at))
        };
        if !self.used_by(app).all(is_awake) {
            return;
        }
        if self.is_troubled(life) || self.now() < self.cloud_down_until {
            self.tally.add(Count::ServedInDoubt);
        }
        self.require(
            passed && self.now().since(arrived) <= LONGEST_CLOSING,
            format_args!("node {life} kept a request from app_{app}, which is awake"),
        );
    }
}
