//! When an app that is up may be stopped. This changes nothing, so admins and forecasts can ask too.

use std::time::Duration;

use super::inputs::Situation;
use crate::model::{AppRecord, LastUse, Progress, StaysUp, Timestamp, TrafficClass};

/// Added to the usual boot time before a range, for the reading that precedes the start.
const EARLY_MARGIN: Duration = Duration::from_secs(2);

/// What stands between an app that is up and its next sleep.
pub(crate) struct IdleRule<'a> {
    pub record: &'a AppRecord,
    pub situation: &'a Situation<'a>,
}

impl IdleRule<'_> {
    /// The first reason that applies.
    pub fn stays_up(&self) -> Option<StaysUp> {
        let forbidden = self.situation.stops_forbidden;
        self.unsettled_deployment()
            .or(self.promised_up())
            .or(self.bypass())
            .or(self.in_use())
            .or(forbidden)
    }

    /// The reason to tell people. Traffic is beside the point while no stop is allowed anyway.
    pub fn stays_up_because(&self) -> Option<StaysUp> {
        let reason = self.stays_up();
        let is_traffic = reason == self.in_use();
        self.situation.stops_forbidden.filter(|_| is_traffic).or(reason)
    }

    /// When the app will be stopped if nothing happens.
    pub fn reap_at(&self) -> Option<Timestamp> {
        let Situation { now, usage, policy, is_wanted, stops_forbidden, .. } = *self.situation;
        if !is_wanted || self.unsettled_deployment().or(self.bypass()).or(stops_forbidden).is_some()
        {
            return None;
        }
        let is_ongoing = usage.own.is_ongoing || usage.dependents.is_ongoing;
        let (idle_at, class) = self.end_of(self.last_use());
        let idle_at =
            if is_ongoing { self.end_of(LastUse::of(class, Some(now))).0 } else { idle_at };
        let earliest = idle_at.max(self.kept_up_until().unwrap_or_default());
        let outside_ranges = policy.schedule.first_gap(earliest.max(now), self.boot_lead())?;
        Some(if outside_ranges > now { outside_ranges } else { earliest })
    }

    /// How long before a range its start goes out.
    fn boot_lead(&self) -> Duration {
        let usual_boot = self.record.past.usual_boot_ms.map(Duration::from_millis);
        usual_boot.map_or(Duration::ZERO, |boot| boot + EARLY_MARGIN)
    }

    /// When the app must be started for its next range. Not after now if one is open.
    pub(super) fn next_range_start(&self) -> Option<Timestamp> {
        Some(self.situation.policy.schedule.next_opening(self.situation.now)? - self.boot_lead())
    }

    /// The end of the ranges that are open, or that the app has been started for.
    pub(super) fn in_range_until(&self) -> Option<Timestamp> {
        self.situation.policy.schedule.held_until(self.situation.now, self.boot_lead())
    }

    fn bypass(&self) -> Option<StaysUp> {
        if self.situation.policy.ignores_bypass {
            None
        } else if self.record.bypass.finding.is_some() {
            Some(StaysUp::BypassTraffic)
        } else {
            self.situation.usage.has_bypassed_dependent.then_some(StaysUp::Needed)
        }
    }

    pub fn kept_up_until(&self) -> Option<Timestamp> {
        self.record.keep_up_until.max(self.situation.usage.dependents_kept_up_until)
    }

    /// The last request, start or deployment, or else when the reaper began to manage the app.
    fn last_own_use(&self) -> LastUse {
        let boot = self.record.likely_boot(self.situation.policy.brief_period);
        let arrivals = [
            self.record.past.last_up_at,
            self.record.past.withheld_start_at.map(|at| at + boot),
            self.record.cloud.last_start.map(|start| start.at),
            self.record.management.since(),
        ];
        let came_up_at = arrivals.into_iter().flatten().max().or(Some(self.situation.now));
        self.record.credit.last_use(self.situation.usage.own.last, came_up_at)
    }

    pub(super) fn last_use(&self) -> LastUse {
        self.last_own_use().and(self.situation.usage.dependents.last)
    }

    fn end_of(&self, last_use: LastUse) -> (Timestamp, TrafficClass) {
        last_use.idle_at(self.situation.policy.grace_period, self.situation.policy.brief_period)
    }

    /// When the grace period, or the brief period, ends.
    pub(super) fn idle_at(&self) -> Timestamp {
        self.end_of(self.last_use()).0
    }

    pub fn kept_up_by(&self) -> Option<TrafficClass> {
        let (idle_at, class) = self.end_of(self.last_use());
        (self.situation.now < idle_at).then_some(class)
    }

    pub(super) fn unsettled_deployment(&self) -> Option<StaysUp> {
        if self.record.cloud.is_deploying || self.record.pending.is_some() {
            return Some(StaysUp::Deploying);
        }
        match self.record.cloud.last_start?.progress {
            Progress::UnderWay => Some(StaysUp::Deploying),
            _ if self.situation.policy.sleeps_after_failed_deploy => None,
            Progress::Failed | Progress::Cancelled => Some(StaysUp::DeployFailed),
            Progress::Succeeded => None,
        }
    }

    /// A keep-up or a range.
    pub(super) fn promised_up(&self) -> Option<StaysUp> {
        if self.kept_up_until() > Some(self.situation.now) {
            Some(StaysUp::KeepUp)
        } else {
            self.in_range_until().map(|_| StaysUp::MustBeUp)
        }
    }

    pub(super) fn in_use(&self) -> Option<StaysUp> {
        let Situation { now, usage, .. } = *self.situation;
        if usage.own.is_ongoing {
            Some(StaysUp::OpenRequests)
        } else if usage.dependents.is_ongoing {
            Some(StaysUp::Needed)
        } else if self.idle_at() <= now {
            None
        } else if self.end_of(usage.dependents.last) >= self.end_of(self.last_own_use()) {
            Some(StaysUp::Needed)
        } else {
            Some(StaysUp::Traffic)
        }
    }
}
