//! `WaitingForInit` and `Error`: finding out where an app stands.

use std::time::Duration;

use super::{Depth, FOLLOW_INTERVAL, Fate, Look, Sight, cause::STARTING};
use crate::{
    Status,
    cloud::{Action, Condition, Progress},
};

/// How long requests still wait for an app that was reset in its sleep.
const PRESUMPTION: Duration = Duration::from_secs(10);
const FOUND_STOPPED: &str = "the app was found stopped";

impl Look<'_> {
    pub(super) fn waiting_for_init(&mut self) {
        let record = &self.out.record;
        if record.missing {
            return;
        }
        if record.intends(Action::Stop) {
            return self.out.enter(Status::WaitingForShutdown, "a stop is still pending");
        }
        // A start from before a release may be long over, so it takes a reading that does not show it.
        if record.intends(Action::Start) && (record.presumed_asleep || self.news.reading.is_some())
        {
            return self.out.enter(Status::WaitingForUp, "a start is still pending");
        }
        // An app that the reaper has never touched has no command for the sweep to lag behind.
        // Taking its word spares a large install three calls for each app.
        let untouched = record.transitions == 0 && self.news.reading.is_none();
        let swept = self.news.listed.as_ref().and_then(Option::as_ref).filter(|_| untouched);
        let seen = self.sight.and_then(|sight| Some((sight, sight.condition?)));
        match (seen, swept.map(|listing| &listing.condition)) {
            (Some((sight, _)), _) if sight.ends_in_stop() => {
                self.out.enter(Status::Down, FOUND_STOPPED)
            }
            // Those who wait for it must not be let go before it answers.
            (Some((sight, _)), _) if sight.just_deployed && record.presumed_asleep => {
                self.follow_outside_start(STARTING)
            }
            (Some((_, Condition::Running)), _) | (None, Some(Condition::Running)) => self.come_up(),
            (Some((sight, _)), _) if sight.shows_life() => self.follow_outside_start(STARTING),
            (Some((_, Condition::Stopped)), _) | (None, Some(Condition::Stopped)) => {
                self.out.enter(Status::Down, FOUND_STOPPED);
            }
            _ => {
                let in_haste = record.wake.is_some() || record.owes_start;
                self.out.sweep = untouched && record.cloud_state.is_none();
                self.read(Depth::Full, if in_haste { FOLLOW_INTERVAL } else { self.slowly() });
                if self.out.record.presumed_asleep
                    && self.out.has_come(self.out.record.since + PRESUMPTION)
                {
                    self.out.record.presumed_asleep = false;
                }
                if in_haste {
                    self.time_out("show as running or stopped");
                }
            }
        }
    }

    pub(super) fn error(&mut self) {
        // The reading that has just caused the error cannot also end it.
        let sight = self.sight.filter(|_| self.out.history.is_empty());
        // A boot may have timed out between the cloud's word and the first answer. With a ready
        // path the cloud's word proves nothing.
        let by_path = self.facts.policy.has_ready_path();
        let was_only_late =
            self.out.record.timed_out && self.out.record.intent.is_none() && !by_path;
        let runs = |sight: Sight<'_>| {
            sight.says(&Condition::Running)
                && sight.latest == Some((Action::Start, Progress::Succeeded))
        };
        let deployed = sight.is_some_and(|sight| {
            sight.deploy_succeeded && !sight.ends_in_stop() || was_only_late && runs(sight)
        });
        if self.fate.take().is_some_and(|fate| fate != Fate::Failed) || self.outlives_stop() {
            self.out.enter(Status::WaitingForInit, "the stop has come to an end");
        } else if deployed {
            self.out.enter(Status::WaitingForInit, "a deployment has succeeded");
        } else if self.out.record.intent.is_some() || self.out.record.deploying {
            self.read(Depth::Full, self.slowly());
        }
    }

    fn slowly(&self) -> Duration {
        self.facts.options.tuning.sweep_interval
    }
}
