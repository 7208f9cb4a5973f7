//! Taking in what the cloud says of an app, in any phase.

use std::time::Duration;

use super::{
    Evaluation,
    commands::Trace,
    inputs::{CloudReading, Situation, Swept},
};
use crate::{
    model::{Action, Cause, Failure, LastStart, Phase, Progress, Rate, Timestamp, Trouble},
    ports::cloud::{Condition, Deployment, Listing},
};

/// How far an app's condition is taken to lag behind its deployments, at the most.
const LONGEST_LAG: Duration = Duration::from_secs(120);

/// What a reading that is not out of date shows.
#[derive(Clone, Copy)]
pub(super) struct CloudObservation<'a> {
    /// How long ago the reading was asked for.
    pub age: Duration,
    /// Absent when only the deployments were read. It lags behind them.
    pub condition: Option<&'a Condition>,
    /// The newest start or stop. A stop that came to nothing is passed over.
    pub newest_command: Option<(Action, Progress)>,
    /// `newest_command` is someone else's, and the reading before did not have it.
    pub is_new_and_foreign: bool,
    /// `newest_command` is a start that succeeded so lately that `condition` may not show it yet.
    pub condition_may_lag: bool,
    /// A start has succeeded since the reading before.
    pub start_has_just_succeeded: bool,
}

impl CloudObservation<'_> {
    pub fn is(&self, condition: &Condition) -> bool {
        self.condition == Some(condition)
    }

    pub fn is_stopped_or_stopping(&self) -> bool {
        matches!(self.newest_command, Some((Action::Stop, _)))
    }

    /// If so, a start would only redeploy the app.
    pub fn is_running_or_starting(&self) -> bool {
        let runs = self.is(&Condition::Running) && !self.is_stopped_or_stopping();
        runs || self.condition_may_lag
            || self.newest_command == Some((Action::Start, Progress::UnderWay))
    }
}

/// Whether the deployment starts or stops the app. A stop that came to nothing does neither.
pub(super) fn is_start_or_stop(deployment: &Deployment) -> bool {
    match deployment.action {
        Action::Start => true,
        Action::Stop => !deployment.progress.came_to_nothing(),
        Action::Other => false,
    }
}

impl<'a> Evaluation<'a> {
    pub(super) fn take_in_sweep(&mut self) {
        if let Some(Swept::Listed(listing)) = &self.inputs.swept {
            self.raw_state_has_changed =
                self.record().cloud.raw_state.as_ref() != Some(&listing.raw_state);
            self.remember_listing(listing);
        }
        if let Some(details) = &self.inputs.details {
            self.decision.record.cloud.domains.clone_from(&details.domains);
            self.decision.record.cloud.cost.clone_from(&details.cost);
        }
        self.price_sleep();
    }

    fn remember_listing(&mut self, listing: &Listing) {
        let cloud = &mut self.decision.record.cloud;
        cloud.name = Some(listing.name.clone());
        cloud.owner = Some(listing.owner.clone());
        cloud.raw_state = Some(listing.raw_state.clone());
    }

    /// A sleep keeps the first price that is known for it.
    pub(super) fn price_sleep(&mut self) {
        let cost = self.record().cost_in(self.situation.options);
        let rate =
            cost.map(|cost| Rate { currency: cost.currency.clone(), hourly: cost.hourly_min });
        let record = &mut self.decision.record;
        let sleeps = record.sleep.iter_mut().chain(&mut record.withheld_sleep);
        for sleep in sleeps.filter(|sleep| sleep.rate.is_none()) {
            sleep.rate.clone_from(&rate);
        }
    }

    pub(super) fn take_in_reading(&mut self) {
        let Some(reading) = &self.inputs.reading else { return };
        let CloudReading::Found { asked_at, listing, deployments } = reading else {
            return self.take_in_absence();
        };
        if let Some(listing) = listing {
            self.remember_listing(listing);
            if self.record().is_missing() {
                let presumed_asleep = self.record().stopped_by_reaper;
                self.decision.enter(Phase::Unknown { presumed_asleep }, Cause::ShownAgain);
            }
            self.decision.record.cloud.missing_since = None;
        }
        let condition = listing.as_ref().map(|listing| &listing.condition);
        self.observation = self.observe(deployments, condition, *asked_at);
        if let Some(Condition::Barred(reason)) = condition {
            self.observation = None;
            self.stop_result = None;
            if !matches!(self.record().phase, Phase::Failed(Failure::Barred { .. })) {
                let barred = Failure::Barred { presumed_asleep: self.record().holds_requests() };
                self.decision.enter(Phase::Failed(barred), Cause::CloudSays(reason.clone()));
            }
        }
    }

    /// The cloud can lose sight of an app for a moment, so one that it has shown is not gone at once.
    fn take_in_absence(&mut self) {
        let Situation { now, options, .. } = *self.situation;
        if self.record().is_missing() {
            return;
        }
        let cloud = &mut self.decision.record.cloud;
        let since = *cloud.missing_since.get_or_insert(now);
        if cloud.name.is_none() || since + options.tuning.resend_after <= now {
            self.decision.note_gone(since);
            if self.record().stopped_by_reaper && self.situation.policy.is_meant_to_last() {
                self.decision.set_trouble(Some(Trouble::Missing));
            }
        }
    }

    /// A list that lacks a deployment seen before is a copy that lags, unless that lasts. But a
    /// cancelled deployment can really leave the list.
    fn is_list_behind(&mut self, newest_serial: u64) -> bool {
        let Situation { now, options, .. } = *self.situation;
        let cloud = &mut self.decision.record.cloud;
        let lacks_only_cancelled = newest_serial > 0
            && cloud.last_start.is_some_and(|start| {
                start.progress == Progress::Cancelled && Some(start.serial) == cloud.newest_serial
            });
        let since = cloud.list_behind_since.unwrap_or(now);
        let is_behind = cloud.newest_serial > Some(newest_serial)
            && !lacks_only_cancelled
            && now < since + options.tuning.resend_after;
        cloud.list_behind_since = is_behind.then_some(since);
        is_behind
    }

    /// Updates the record from the deployments, unless they are out of date.
    fn observe(
        &mut self,
        deployments: &[Deployment],
        condition: Option<&'a Condition>,
        asked_at: Timestamp,
    ) -> Option<CloudObservation<'a>> {
        let now = self.situation.now;
        let newest_serial = deployments.first().map_or(0, |newest| newest.serial);
        let serial_before = self.record().cloud.newest_serial;
        if self.is_list_behind(newest_serial) {
            return None;
        }
        let own_serial = match self.settle_pending_command(deployments, asked_at) {
            Trace::NotListedYet => return None,
            Trace::Listed { serial } => Some(serial),
            Trace::NothingPending | Trace::Lost => None,
        };
        let start_has_just_succeeded = self.remember_last_start(deployments, own_serial);
        self.end_sleep_at_first_start(deployments);

        let cloud = &mut self.decision.record.cloud;
        cloud.newest_serial = Some(newest_serial);
        cloud.is_deploying =
            deployments.first().is_some_and(|newest| newest.progress == Progress::UnderWay);

        let latest = deployments.iter().find(|deployment| is_start_or_stop(deployment));
        let latest_serial = latest.map(|latest| latest.serial);
        let latest = latest.map(|latest| (latest.action, latest.progress));
        let is_new_and_foreign = latest_serial > serial_before && latest_serial != own_serial;
        // At the first reading every deployment is new, however old it is.
        let has_just_appeared = is_new_and_foreign && serial_before.is_some();
        let ended_lately = cloud.last_start.is_some_and(|start| now < start.at + LONGEST_LAG);
        if has_just_appeared && matches!(latest, Some((Action::Start, _))) {
            self.decision.record.credit.grant_grace();
        }
        Some(CloudObservation {
            age: now.since(asked_at),
            condition,
            newest_command: latest,
            is_new_and_foreign,
            condition_may_lag: latest == Some((Action::Start, Progress::Succeeded))
                && (has_just_appeared || ended_lately),
            start_has_just_succeeded,
        })
    }

    /// Says whether the newest start has succeeded since the reading before.
    fn remember_last_start(&mut self, deployments: &[Deployment], own_serial: Option<u64>) -> bool {
        let now = self.situation.now;
        let last_start = &mut self.decision.record.cloud.last_start;
        let Some(start) = deployments.iter().find(|each| each.action == Action::Start) else {
            return false;
        };
        if last_start
            .is_some_and(|last| last.serial == start.serial && last.progress == start.progress)
        {
            return false;
        }
        // A deployment has no end date. One that was known to be under way has only just ended.
        let was_under_way = own_serial == Some(start.serial)
            || last_start.is_some_and(|last| last.progress == Progress::UnderWay);
        let at = if was_under_way { now } else { start.at.min(now) };
        *last_start = Some(LastStart { serial: start.serial, progress: start.progress, at });
        start.progress == Progress::Succeeded
    }

    fn end_sleep_at_first_start(&mut self, deployments: &[Deployment]) {
        let Some(sleep) = &self.record().sleep else { return };
        let ends_it =
            |each: &&Deployment| each.action == Action::Start && each.serial > sleep.stop_serial;
        if let Some(start) = deployments.iter().rfind(ends_it) {
            // Whoever stops it after that start, it is no longer the reaper's stop.
            self.decision.record.stopped_by_reaper &= start.progress != Progress::Succeeded;
            self.decision.end_sleep(start.at);
        }
    }
}
