//! The sleeps that dry-run withholds. One begins where a stop would, and ends where a start would.

use std::time::Duration;

use super::{
    Evaluation,
    decision::{Decision, ReadDepth},
    inputs::Situation,
};
use crate::model::{Sleep, StaysUp, Timestamp};

/// Nothing else shows that an app that stays up has been deployed.
const DEPLOYMENT_CHECK_INTERVAL: Duration = Duration::from_hours(1);

impl Evaluation<'_> {
    /// It takes the same evidence as a stop, so an app in use on another domain counts for nothing.
    pub(super) fn begin_withheld_sleep(&mut self) {
        let is_withheld = self.decision.stop_withheld == Some(StaysUp::DryRun);
        if !is_withheld || self.record().withheld_sleep.is_some() || !self.confirm_stop_or_read() {
            return;
        }
        let record = &mut self.decision.record;
        record.credit.note_stop(self.situation.usage.own.last);
        let stop_serial = record.cloud.newest_serial.unwrap_or(0);
        record.withheld_sleep = Some(Sleep { since: self.situation.now, stop_serial, rate: None });
        self.watch_withheld_sleep();
    }

    pub(super) fn follow_withheld_sleep(&mut self) {
        let Situation { now, usage, is_dry_run, is_wanted, .. } = *self.situation;
        let Some(sleep) = &self.record().withheld_sleep else { return };
        let request_at = usage.own.last.and(usage.dependents.last).real;
        let deployment = self.record().cloud.last_start;
        if let Some(start) = deployment.filter(|start| start.serial > sleep.stop_serial) {
            self.decision.end_withheld_sleep(start.at);
        } else if let Some(at) = request_at.filter(|&at| at > sleep.since) {
            self.decision.end_withheld_sleep_by_request(at);
        } else if self.idle_rule().promised_up().is_some() {
            self.decision.end_withheld_sleep(now);
            self.decision.record.past.withheld_start_at = Some(now);
        } else if is_dry_run && is_wanted {
            self.watch_withheld_sleep();
        } else {
            self.decision.end_withheld_sleep(now);
        }
    }

    fn watch_withheld_sleep(&mut self) {
        if let Some(at) = self.idle_rule().next_range_start() {
            self.decision.schedule(at);
        }
        self.ask_for_reading(ReadDepth::Deployments, DEPLOYMENT_CHECK_INTERVAL);
    }
}

impl Decision {
    pub(super) fn end_withheld_sleep_by_request(&mut self, at: Timestamp) {
        if let Some(sleep) = &self.record.withheld_sleep {
            self.record.credit.note_request_wake(at, sleep.since);
            self.record.past.withheld_start_at = Some(at);
            self.end_withheld_sleep(at);
        }
    }

    pub(super) fn end_withheld_sleep(&mut self, at: Timestamp) {
        if let Some(sleep) = self.record.withheld_sleep.take() {
            self.finished_withheld_sleep = Some(sleep.end(at.min(self.now)));
        }
    }
}
