//! `Down`: when a sleeping app is needed.

use super::{Evaluation, inputs::Situation};
use crate::model::{Cause, StartStep};

impl Evaluation<'_> {
    pub(super) fn while_down(&mut self) {
        if self.observation.is_some_and(|seen| seen.is_running_or_starting()) {
            self.follow_outside_start(Cause::StartedOutside);
        } else if let Some(cause) = self.reason_to_start() {
            self.decision.enter_starting(StartStep::default(), cause);
        }
    }

    /// If there is none, arranges to notice the next range.
    fn reason_to_start(&mut self) -> Option<Cause> {
        let Situation { now, policy, is_wanted, .. } = *self.situation;
        if let Some(wake) = &self.record().wake {
            Some(wake.cause.clone())
        } else if self.record().management.is_releasing() {
            Some(Cause::Released)
        } else if is_wanted && self.idle_rule().kept_up_until() > Some(now) {
            Some(Cause::KeptUp)
        } else {
            let opening = policy.schedule.next_opening(now)?;
            self.decision.is_due_or_schedule(opening).then_some(Cause::RangeOpen)
        }
    }
}
