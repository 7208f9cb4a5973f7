//! `Unknown`: finding out where a new or reset app stands.

use super::{
    Evaluation, FOLLOW_INTERVAL, decision::ReadDepth, inputs::Swept, observation::CloudObservation,
};
use crate::{
    model::{Action, Awaited, Cause, Failure, Phase, Startup},
    ports::cloud::Condition,
};

impl Evaluation<'_> {
    pub(super) fn while_unknown(&mut self, presumed_asleep: bool) {
        if self.record().pending(Action::Stop).is_some() {
            return self.decision.enter(Phase::Stopping, Cause::StopPending);
        }
        // A start from before a release may be long over. It counts once a reading has not shown it.
        if self.record().pending(Action::Start).is_some()
            && (presumed_asleep || self.inputs.reading.is_some())
        {
            return self.decision.enter(Phase::Starting(Startup::default()), Cause::StartPending);
        }
        match (self.observation.filter(|seen| seen.condition.is_some()), self.trusted_sweep()) {
            (Some(seen), _) => self.settle_by_reading(seen, presumed_asleep),
            (None, Some(Condition::Running)) => self.come_up(None),
            (None, Some(Condition::Stopped)) => {
                self.decision.enter(Phase::Down, Cause::FoundStopped)
            }
            (None, _) => self.wait_for_clarity(presumed_asleep),
        }
    }

    fn is_new(&self) -> bool {
        self.record().past.transitions == 0 && self.inputs.reading.is_none()
    }

    /// A new app has had no command for the sweep to lag behind. Taking the sweep's word spares a
    /// large install three calls for each app.
    fn trusted_sweep(&self) -> Option<&Condition> {
        match &self.inputs.swept {
            Some(Swept::Listed(listing)) if self.is_new() => Some(&listing.condition),
            _ => None,
        }
    }

    fn settle_by_reading(&mut self, seen: CloudObservation<'_>, presumed_asleep: bool) {
        // An app that slept must answer before requests go through.
        if seen.is_stopped_or_stopping() {
            self.decision.enter(Phase::Down, Cause::FoundStopped);
        } else if seen.is(&Condition::Running) && !presumed_asleep {
            self.come_up(None);
        } else if seen.is_running_or_starting() {
            self.follow_outside_start(Cause::Starting);
        } else if seen.is(&Condition::Stopped) {
            self.decision.enter(Phase::Down, Cause::FoundStopped);
        } else {
            self.wait_for_clarity(presumed_asleep);
        }
    }

    fn wait_for_clarity(&mut self, presumed_asleep: bool) {
        self.decision.follow_up.sweep = self.is_new() && self.record().cloud.raw_state.is_none();
        if presumed_asleep && self.come_up_if_app_answers() {
            return;
        }
        if presumed_asleep || self.record().wake.is_some() || self.record().stopped_by_reaper {
            self.ask_for_reading(ReadDepth::Full, FOLLOW_INTERVAL);
            if self.is_late_or_schedule(self.record().since) {
                let failure = if presumed_asleep {
                    Failure::Start { timed_out: true }
                } else {
                    Failure::NotReady
                };
                self.time_out(Awaited::ClearState, failure);
            }
        } else {
            self.ask_for_reading(ReadDepth::Full, self.situation.options.tuning.sweep_interval);
        }
    }
}
