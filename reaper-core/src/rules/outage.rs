//! When the cloud cannot be read for long, the app itself is asked whether it runs. Requests
//! would otherwise be kept from a healthy app for as long as the outage lasts.

use super::Look;
use crate::{
    Status, Timestamp,
    cloud::{Action, Answer},
};

impl Look<'_> {
    /// Gives up a stop that the app has outlived, and says whether it did.
    pub(super) fn outlives_stop(&mut self) -> bool {
        let Some(stop) = self.out.record.pending(Action::Stop) else {
            return false;
        };
        // One that the cloud has accepted may only be queued.
        let patience = if stop.accepted {
            self.facts.policy.fail_timeout
        } else {
            self.facts.options.tuning.resend_after
        };
        let runs = self.answers_after(stop.awaited_since() + patience, Answer::Other);
        self.out.record.intent.take_if(|_| runs).is_some()
    }

    /// Goes `Up` if the app answers though its start cannot be followed, and says whether it did.
    pub(super) fn comes_up_unseen(&mut self) -> bool {
        let by_path = self.facts.policy.has_ready_path();
        // With no start under way, only the instance from before its stop could answer by mistake.
        let record = &self.out.record;
        let down_at =
            record.last_down_at.filter(|_| record.intent.is_none() && record.boot.is_none());
        let overdue = down_at.unwrap_or(record.since) + self.facts.options.tuning.resend_after;
        let runs =
            self.answers_after(overdue, if by_path { Answer::Success } else { Answer::Other });
        if runs {
            // The next reading shows the start, and ends the sleep at its date.
            (self.out.record.deploying, self.out.record.owes_start) = (true, false);
            self.out.enter(Status::Up, "the app answers, while the cloud cannot be read");
            self.out.record.deployed_at = (!by_path).then_some(self.facts.now);
        }
        runs
    }

    /// Whether the sleep of an app that came up unseen still lacks the date of its end.
    pub(super) fn awaits_date_of_start(&self) -> bool {
        self.out.record.sleep.is_some() && self.out.record.deploying
    }

    /// Whether a probe has got `least` or better; else asks for probes, from `overdue` on.
    fn answers_after(&mut self, overdue: Timestamp, least: Answer) -> bool {
        let is_blind = self.facts.read_failed && !self.facts.sending;
        if !(is_blind && self.facts.policy.has_target() && self.out.has_come(overdue)) {
            return false;
        }
        self.out.probe = true;
        self.answer() >= Some(least)
    }
}
