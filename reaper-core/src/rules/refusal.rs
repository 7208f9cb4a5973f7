//! The platform has refused a request, saying that the app is not running.
//!
//! One refusal does not close the gate for everyone: the app may only have passed on another
//! app's answer. The reaper's own probe must be refused too.

use std::time::Duration;

use super::{Evaluation, decision::ReadDepth, inputs::Situation};
use crate::{
    model::{Cause, Failure, Phase, StartStep, Status},
    ports::cloud::Answer,
};

impl Evaluation<'_> {
    pub(super) fn follow_refusal(&mut self) {
        let Some(wake) = &self.inputs.refused_request else { return };
        let Situation { policy, is_dry_run, .. } = *self.situation;
        let record = self.record();
        if record.holds_requests() || record.status() == Status::WaitingForInit {
            return self.decision.wake(wake, is_dry_run);
        }
        if self.has_changed_phase() {
            return;
        }
        if !policy.has_target()
            || record.is_left_alone(is_dry_run)
            || record.management.is_releasing()
        {
            // Then only the cloud's word counts. If it says that the app is down, the wake follows.
            let was_read = self.inputs.reading.is_some() || self.situation.last_read_failed;
            if !was_read {
                self.decision.follow_up.keeps_refusal = true;
                self.ask_for_reading(ReadDepth::Full, Duration::ZERO);
            }
            return;
        }
        match (self.probe_answer(), record.phase) {
            (None, _) => {
                self.decision.follow_up.keeps_refusal = true;
                self.decision.follow_up.probe = true;
            }
            (Some(Answer::Silent), Phase::Failed(Failure::Barred { .. })) => {
                self.decision.record.phase =
                    Phase::Failed(Failure::Barred { presumed_asleep: true });
            }
            (Some(Answer::Silent), _) => {
                self.decision.record.wake = Some(wake.clone());
                self.decision.enter_starting(StartStep::default(), Cause::PlatformRefused);
            }
            (Some(_), _) => {}
        }
    }
}
