//! `Stopping`: waiting for the pending stop to end, one way or another.

use super::{Evaluation, FOLLOW_INTERVAL, commands::StopResult, decision::ReadDepth};
use crate::model::{Awaited, Cause, Failure, Phase, Running};

impl Evaluation<'_> {
    pub(super) fn while_stopping(&mut self) {
        let up = Phase::Up(Running::default());
        match self.stop_result.take() {
            Some(StopResult::Finished) => self.decision.enter(Phase::Down, Cause::Stopped),
            Some(StopResult::Failed) => {
                self.decision.enter(Phase::Failed(Failure::Stop), Cause::StopFailed);
            }
            Some(StopResult::CalledOff(cause)) => self.decision.enter(up, cause),
            None if self.give_up_stop_if_app_answers() => {
                self.decision.enter(up, Cause::OutlivedStop)
            }
            None => {
                self.ask_for_reading(ReadDepth::Deployments, FOLLOW_INTERVAL);
                if self.is_late_or_schedule(self.record().since) {
                    self.time_out(Awaited::Stop, Failure::Stop);
                }
            }
        }
    }
}
