//! Taking charge of an app, and letting go of it without leaving it asleep.

use super::{Evaluation, decision::FollowUp, inputs::Situation, retry::next_start_at};
use crate::model::{Action, BypassCheck, Closing, Failure, Management, Phase};

impl Evaluation<'_> {
    pub(super) fn update_management(&mut self) {
        let Situation { now, is_wanted, release_at, .. } = *self.situation;
        if is_wanted {
            self.decision.manage();
        } else if release_at.is_some_and(|at| at <= now) {
            self.decision.release();
        }
    }

    pub(super) fn forget_if_released(&mut self) {
        if !self.record().management.is_releasing() {
            if let Some(at) = self.situation.release_at {
                self.decision.schedule(at);
            }
        } else if self.may_be_forgotten() {
            // If it came up while the cloud could not be read, its sleep is still open.
            let record = self.record();
            let came_up_at =
                record.past.last_up_at.filter(|&at| Some(at) > record.past.last_down_at);
            let started_at = record.pending(Action::Start).map(|start| start.at).or(came_up_at);
            self.decision.end_sleep(started_at.unwrap_or(self.situation.now));
            self.set_closing(Closing::NotAsked);
            let record = &mut self.decision.record;
            record.management = Management::Forgotten;
            record.wake = None;
            record.keep_up_until = None;
            record.past.activity_since = None;
            record.bypass = BypassCheck::default();
            self.decision.follow_up = FollowUp::default();
        }
    }

    /// An app that the reaper stopped is followed until it is up, or until trying is of no use.
    fn may_be_forgotten(&self) -> bool {
        let record = self.record();
        let is_owed_start = record.stopped_by_reaper || record.wake.is_some();
        match record.phase {
            Phase::Up(_) => record.sleep.is_none(),
            Phase::Missing | Phase::Failed(Failure::NeverDeployed | Failure::NotReady) => true,
            // Requests on a route that was disabled wait until the app answers.
            Phase::Stopping | Phase::Starting(_) | Phase::Unknown { presumed_asleep: true } => {
                false
            }
            Phase::Down | Phase::Failed(Failure::Start { .. }) => {
                !is_owed_start || next_start_at(record).is_none()
            }
            Phase::Unknown { .. } | Phase::Failed(Failure::Stop | Failure::Barred { .. }) => {
                !is_owed_start
            }
        }
    }
}
