//! `Failed`: waiting for the cloud to show that the trouble is over.

use super::{Evaluation, commands::StopResult, decision::ReadDepth};
use crate::{
    model::{Action, Cause, Phase, Progress},
    ports::cloud::Condition,
};

impl Evaluation<'_> {
    pub(super) fn while_failed(&mut self, timed_out: bool) {
        let stop_has_ended =
            self.stop_result.take().is_some_and(|result| result != StopResult::Failed);
        if stop_has_ended || self.give_up_stop_if_app_answers() {
            self.decision.enter(Phase::default(), Cause::StopEnded);
        } else if self.shows_successful_start(timed_out) {
            self.decision.enter(Phase::default(), Cause::Deployed);
        } else if self.record().pending.is_some() || self.record().cloud.is_deploying {
            self.ask_for_reading(ReadDepth::Full, self.situation.options.tuning.sweep_interval);
        }
    }

    fn shows_successful_start(&self, timed_out: bool) -> bool {
        // The reading that has just caused the failure cannot also end it.
        let Some(seen) = self.observation.filter(|_| !self.has_changed_phase()) else {
            return false;
        };
        // A boot may have timed out between the cloud's word and the first answer. With a ready
        // path the cloud's word proves nothing.
        let was_only_late = timed_out
            && self.record().pending.is_none()
            && !self.situation.policy.has_ready_path()
            && seen.is(&Condition::Running)
            && seen.newest_command == Some((Action::Start, Progress::Succeeded));
        was_only_late || (seen.start_has_just_succeeded && !seen.is_stopped_or_stopping())
    }
}
