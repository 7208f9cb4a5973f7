//! `Down` and `WaitingForUp`: when an app is started, and when it is ready.

use std::time::Duration;

use super::{Depth, FOLLOW_INTERVAL, FRESH_ENOUGH, Facts, Look, Sight};
use crate::{
    Status,
    cloud::{Action, Answer, Condition, Progress},
    record::Boot,
    time::millis,
};

/// After this long of failing probes, the cloud's word is enough.
const PROBE_PATIENCE: Duration = Duration::from_secs(60);

/// Causes that are written in more than one place.
pub(crate) mod cause {
    pub const REQUEST: &str = "a request needs the app";
    pub const STARTING: &str = "the app is starting";
    pub const UP: &str = "the app is up";
    pub const STOPPED_OUTSIDE: &str = "someone else stopped the app";
}

impl Look<'_> {
    pub(super) fn down(&mut self) {
        let Facts { now, policy, managed, .. } = *self.facts;
        if self.sight.is_some_and(|sight| sight.shows_life()) {
            self.follow_outside_start("someone else started the app");
        } else if let Some(wake) = &self.out.record.wake {
            self.out.begin_waking(wake.cause.clone());
        } else if self.out.record.release.is_some() {
            self.out.begin_waking("no route manages the app any more");
        } else if managed && self.outlook().kept_up_until() > Some(now) {
            self.out.begin_waking("the app is kept up");
        } else if policy
            .schedule
            .next_opening(now)
            .is_some_and(|opening| self.out.has_come(opening))
        {
            self.out.begin_waking("a must-be-up range is open");
        }
    }

    pub(super) fn follow_outside_start(&mut self, cause: &str) {
        self.out.begin_waking(cause);
        self.out.record.boot = Some(Boot { own: false, deployed_at: None });
    }

    pub(super) fn waiting_for_up(&mut self) {
        if let Some(sight) = self.sight {
            if self.out.record.boot.is_none() && sight.shows_life() {
                self.out.record.boot = Some(Boot { own: false, deployed_at: None });
            }
            self.follow_boot(sight);
        }
        if self.out.record.status != Status::WaitingForUp || self.become_ready() {
            return;
        }
        let record = &self.out.record;
        match record.boot {
            None if record.intent.is_none() => self.start(),
            Some(Boot { deployed_at: Some(_), .. }) => {}
            _ => self.read(Depth::Deployments, FOLLOW_INTERVAL),
        }
        self.time_out("start");
    }

    /// A start redeploys a running app, so it is sent only on a fresh look at a stopped one.
    fn start(&mut self) {
        let Self { out, facts, .. } = self;
        let is_late =
            out.record.tried_at.is_some_and(|at| at + facts.policy.fail_timeout <= facts.now);
        if is_late || out.record.retry.is_some_and(|retry| !out.has_come(retry.at)) {
            return;
        }
        // With an API that is always slow, an old look is in the end better than no start.
        let is_fresh = |sight: Sight<'_>| {
            sight.age <= FRESH_ENOUGH
                || facts.now >= out.record.since + facts.policy.fail_timeout / 2
        };
        let is_still = |sight: Sight<'_>| {
            sight.condition.is_some() && !out.record.deploying && is_fresh(sight)
        };
        if self.sight.is_some_and(is_still) {
            self.out.command(Action::Start);
        } else {
            self.read(Depth::Full, FOLLOW_INTERVAL);
        }
    }

    fn follow_boot(&mut self, sight: Sight<'_>) {
        let Some(boot) = &mut self.out.record.boot else { return };
        match sight.latest {
            _ if sight.ends_in_stop() => {
                // Whoever still waits will ask again.
                self.out.record.wake = None;
                self.out.enter(Status::Down, cause::STOPPED_OUTSIDE);
            }
            Some((Action::Start, Progress::UnderWay)) => boot.deployed_at = None,
            Some((Action::Start, Progress::Failed)) if !sight.says(&Condition::Running) => {
                self.out.enter(Status::Error, "its deployment failed");
            }
            Some((Action::Start, Progress::Cancelled)) if !sight.says(&Condition::Running) => {
                self.out.record.wake = None;
                self.out.enter(Status::Down, "its deployment was cancelled");
            }
            _ => _ = boot.deployed_at.get_or_insert(self.facts.now),
        }
    }

    /// Goes `Up` if the app is ready, and says whether it did; else asks for the probes that tell.
    fn become_ready(&mut self) -> bool {
        let record = &self.out.record;
        let own = record.boot.map_or(record.intends(Action::Start), |boot| boot.own);
        let deployed_at = record.boot.and_then(|boot| boot.deployed_at);
        let answer = self.answer();
        let by_path = self.facts.policy.has_ready_path();
        // Before the cloud's word on someone else's start, an old instance might answer.
        let trusted = deployed_at.is_some() || by_path && own;
        let ready = match deployed_at {
            _ if by_path => trusted && answer == Some(Answer::Success),
            Some(at) => {
                !self.facts.policy.has_target()
                    || answer > Some(Answer::Silent)
                    || self.out.has_come(at + PROBE_PATIENCE)
            }
            None => false,
        };
        self.out.probe = trusted && !ready;
        if ready {
            if let Some(started_at) = self
                .out
                .record
                .action_at
                .filter(|&at| own && (self.out.record.since..self.facts.now).contains(&at))
            {
                let (took, usual) =
                    (millis(self.facts.now.since(started_at)), &mut self.out.record.usual_boot_ms);
                *usual = Some(usual.map_or(took, |usual| usual.midpoint(took)));
            }
            self.come_up();
            self.out.record.deployed_at = deployed_at.filter(|_| !by_path);
        }
        ready || !trusted && self.comes_up_unseen()
    }

    pub(super) fn come_up(&mut self) {
        // A ready path can answer before the call that started the app has returned.
        let start = self.out.record.pending(Action::Start);
        self.out.end_sleep(start.map_or(self.facts.now, |start| start.at));
        self.out.record.owes_start = false;
        self.out.enter(Status::Up, cause::UP);
    }
}
