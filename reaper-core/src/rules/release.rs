//! Taking charge of an app, and letting go of it without leaving it asleep.

use super::{Evaluation, decision::FollowUp, inputs::Situation};
use crate::model::{Cause, Closing, Management, Phase, Status};

impl Evaluation<'_> {
    pub(super) fn update_management(&mut self) {
        let Situation { now, is_wanted, release_at, .. } = *self.situation;
        if is_wanted {
            self.decision.manage();
        } else if release_at.is_some_and(|at| at <= now) {
            self.decision.release();
        }
        if self.release_owes_a_try() {
            self.note_release_has_tried();
            self.decision.reset(Cause::ReleasedInError);
        }
    }

    fn release_owes_a_try(&self) -> bool {
        let record = self.record();
        matches!(record.management, Management::Releasing { has_tried_start: false, .. })
            && record.status() == Status::Error
            && record.stopped_by_reaper
    }

    fn note_release_has_tried(&mut self) {
        if let Management::Releasing { has_tried_start, .. } = &mut self.decision.record.management
        {
            *has_tried_start = true;
        }
    }

    pub(super) fn forget_if_released(&mut self) {
        if !self.record().management.is_releasing() {
            if let Some(at) = self.situation.release_at {
                self.decision.schedule(at);
            }
            return;
        }
        if self.record().status() == Status::WaitingForUp {
            self.note_release_has_tried();
        }
        if self.release_owes_a_try() {
            self.decision.follow_up.deadline = Some(self.situation.now);
        } else if self.may_be_forgotten() {
            self.decision.end_sleep(self.situation.now);
            self.set_closing(Closing::NotAsked);
            self.decision.record.management = Management::Forgotten;
            self.decision.record.wake = None;
            self.decision.record.keep_up_until = None;
            self.decision.follow_up = FollowUp::default();
        }
    }

    fn may_be_forgotten(&self) -> bool {
        let record = self.record();
        // Requests that were held before the release still need to hear that the app is up.
        let is_awaited = record.wake.is_some();
        match record.phase {
            Phase::Up(_) => record.sleep.is_none(),
            Phase::Missing => true,
            Phase::Unknown { .. } => !record.stopped_by_reaper && !is_awaited,
            Phase::Stopping | Phase::Down => false,
            Phase::Starting(_) => {
                let is_accepted = record.pending.as_ref().is_some_and(|start| start.accepted);
                (is_accepted || record.phase.boot().is_some()) && !is_awaited
            }
            Phase::Failed { .. } => !record.holds_requests(),
        }
    }
}
