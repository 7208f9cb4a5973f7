//! `Failed`: how each failure ends without anyone's help.

use std::time::Duration;

use super::{
    Evaluation, commands::StopResult, decision::ReadDepth, inputs::Situation,
    observation::CloudObservation, starting::PROBE_PATIENCE,
};
use crate::{
    model::{Cause, Failure, Phase, Progress, Running, Status},
    ports::cloud::{Answer, Condition},
};

impl Evaluation<'_> {
    pub(super) fn while_failed(&mut self, failure: Failure) {
        match failure {
            Failure::Start { .. } if self.finds_earlier_version_running() => {
                self.follow_outside_start(Cause::Deployed)
            }
            Failure::Start { .. } => self.after_failed_start(),
            Failure::NeverDeployed => self.follow_deployments_after_failure(),
            Failure::NotReady => self.look_again_after_pause(),
            Failure::Stop => self.after_failed_stop(),
            Failure::Barred { presumed_asleep } => self.while_barred(presumed_asleep),
        }
    }

    /// The reading that has just caused a failure cannot also end it.
    fn later_observation(&self) -> Option<CloudObservation<'_>> {
        self.observation.filter(|_| !self.has_changed_phase())
    }

    /// A start may have succeeded after all, behind a newer command that came to nothing.
    fn finds_earlier_version_running(&mut self) -> bool {
        let cloud = &self.record().cloud;
        let is_hidden = cloud.last_start.is_some_and(|start| {
            start.progress.came_to_nothing() || Some(start.serial) < cloud.newest_serial
        });
        if !is_hidden {
            return false;
        }
        if self.has_changed_phase() {
            self.ask_for_reading(ReadDepth::Full, Duration::ZERO);
        }
        self.later_observation()
            .is_some_and(|seen| seen.is(&Condition::Running) && !seen.is_stopped_or_stopping())
    }

    fn after_failed_start(&mut self) {
        self.follow_deployments_after_failure();
        if self.record().status() != Status::Error || self.come_up_if_only_late() {
            return;
        }
        self.start_if_needed();
    }

    fn follow_deployments_after_failure(&mut self) {
        let record = self.record();
        match self.later_observation().filter(|seen| seen.is_running_or_starting()) {
            Some(seen) if seen.start_has_just_succeeded => {
                self.follow_outside_start(Cause::Deployed)
            }
            Some(seen) if seen.is_new_and_foreign => {
                self.follow_outside_start(Cause::StartedOutside)
            }
            _ if record.pending.is_some() || record.cloud.is_deploying || record.wake.is_some() => {
                self.ask_for_reading(ReadDepth::Deployments, self.watch_interval());
            }
            _ => {}
        }
    }

    /// A boot can time out between the cloud's word and the first answer.
    fn come_up_if_only_late(&mut self) -> bool {
        let Situation { now, policy, .. } = *self.situation;
        let record = self.record();
        let is_deployed = record.cloud.last_start.is_some_and(|start| {
            start.progress == Progress::Succeeded
                && Some(start.serial) == record.cloud.newest_serial
        });
        let is_worth_probing = record.wake.is_some() || now < record.since + PROBE_PATIENCE;
        if !(is_deployed && is_worth_probing && record.pending.is_none() && policy.has_target()) {
            return false;
        }
        let is_ready =
            self.probe_answer().is_some_and(|answer| answer.shows_ready(policy.has_ready_path()));
        if is_ready {
            self.come_up(None);
        } else {
            self.decision.follow_up.probe = true;
        }
        is_ready
    }

    fn look_again_after_pause(&mut self) {
        let pause = self.situation.options.tuning.retry_after;
        if self.decision.is_due_or_schedule(self.record().since + pause) {
            self.decision.enter(Phase::Unknown { presumed_asleep: false }, Cause::LookAgain);
        }
    }

    fn after_failed_stop(&mut self) {
        match self.stop_result.take() {
            Some(StopResult::Finished) => self.decision.enter(Phase::Down, Cause::Stopped),
            Some(StopResult::CalledOff(cause)) => {
                self.decision.enter(Phase::Up(Running::default()), cause)
            }
            _ if self.give_up_stop_if_app_answers() => {
                self.decision.enter(Phase::Unknown { presumed_asleep: false }, Cause::StopEnded);
            }
            _ if self.record().pending.is_some() => {
                self.ask_for_reading(ReadDepth::Deployments, self.watch_interval());
            }
            _ => self.look_again_after_pause(),
        }
    }

    fn while_barred(&mut self, presumed_asleep: bool) {
        // A reading that still bars the app gives no observation.
        if self.later_observation().is_some_and(|seen| seen.condition.is_some()) {
            self.decision.enter(Phase::Unknown { presumed_asleep }, Cause::NoLongerBarred);
        } else if presumed_asleep && self.probe_answer() >= Some(Answer::Other) {
            self.decision.record.phase = Phase::Failed(Failure::Barred { presumed_asleep: false });
        } else if self.record().pending.is_some() {
            self.ask_for_reading(ReadDepth::Full, self.watch_interval());
        } else {
            // The cloud's state may be one in which the app runs after all.
            self.decision.follow_up.probe |= presumed_asleep && self.inputs.swept.is_some();
        }
    }
}
