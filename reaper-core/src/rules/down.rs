//! `Down`: when a sleeping app is needed.

use super::{Evaluation, inputs::Situation, retry::next_start_at};
use crate::model::{Cause, StartStep};

impl Evaluation<'_> {
    pub(super) fn while_down(&mut self) {
        if self.observation.is_some_and(|seen| seen.is_running_or_starting()) {
            self.follow_outside_start(Cause::StartedOutside);
        } else {
            self.start_if_needed();
        }
    }

    /// Begins a start if one is needed and allowed now. If not, arranges to notice when it is.
    pub(super) fn start_if_needed(&mut self) {
        if self.is_ours_to_start()
            && let Some(cause) = self.need_or_schedule_range()
            && let Some(earliest) = next_start_at(self.record())
            && self.decision.is_due_or_schedule(earliest)
        {
            self.decision.enter_starting(StartStep::default(), cause);
        }
    }

    /// An app that someone else stopped is not started in dry-run, nor for its release.
    pub(super) fn is_ours_to_start(&self) -> bool {
        let record = self.record();
        let only_for_release = record.management.is_releasing() && record.wake.is_none();
        !record.is_left_alone(self.situation.is_dry_run)
            && (record.stopped_by_reaper || !only_for_release)
    }

    fn need_or_schedule_range(&mut self) -> Option<Cause> {
        let Situation { now, policy, is_wanted, usage, .. } = *self.situation;
        let record = self.record();
        // A dependent's requests do not wait for an app that fails to start, so none asks for it.
        let dependent_in_use = usage.dependents.is_ongoing
            || now < usage.dependents.last.idle_at(policy.grace_period, policy.brief_period).0;
        if let Some(wake) = &record.wake {
            Some(wake.cause.clone())
        } else if record.management.is_releasing() {
            Some(Cause::Released)
        } else if is_wanted && self.idle_rule().kept_up_until() > Some(now) {
            Some(Cause::KeptUp)
        } else if record.failed_starts.is_some() && dependent_in_use {
            Some(Cause::DependentInUse)
        } else {
            let start_at = self.idle_rule().next_range_start()?;
            self.decision.is_due_or_schedule(start_at).then_some(Cause::RangeOpen)
        }
    }
}
