//! When the cloud cannot be read for long, the app itself is asked whether it runs. Requests
//! would otherwise be kept from a healthy app for as long as the outage lasts.

use super::{Evaluation, WATCH_INTERVAL, decision::ReadDepth, inputs::Situation};
use crate::{
    model::{Action, Cause, Closing, Phase, Running, Timestamp},
    ports::cloud::Answer,
};

impl Evaluation<'_> {
    /// Gives up a pending stop that the app has outlived, and says whether it did.
    pub(super) fn give_up_stop_if_app_answers(&mut self) -> bool {
        let Some(stop) = self.record().pending(Action::Stop) else { return false };
        // One that the cloud has accepted may only be queued.
        let patience = if stop.accepted {
            self.situation.policy.fail_timeout
        } else {
            self.situation.options.tuning.resend_after
        };
        let runs = self.answers_in_outage(stop.awaited_since() + patience, Answer::Other);
        if runs {
            self.decision.record.pending = None;
        }
        runs
    }

    /// Goes `Up` if the app answers though its start cannot be followed, and says whether it did.
    pub(super) fn come_up_if_app_answers(&mut self) -> bool {
        let Situation { now, policy, options, .. } = *self.situation;
        let record = self.record();
        // With no start under way, only the instance from before the stop could answer by mistake.
        let has_start = record.pending.is_some() || record.phase.boot().is_some();
        let doubtful_since =
            record.past.last_down_at.filter(|_| !has_start).unwrap_or(record.since);
        let enough = if policy.has_ready_path() { Answer::Success } else { Answer::Other };
        let runs = self.answers_in_outage(doubtful_since + options.tuning.resend_after, enough);
        if runs {
            // The sleep goes on until a reading tells when the app was started.
            self.decision.record.stopped_by_reaper = false;
            let ready_delay_from = (!policy.has_ready_path()).then_some(now);
            let running = Running { closing: Closing::NotAsked, ready_delay_from };
            self.decision.enter(Phase::Up(running), Cause::AnswersInOutage);
        }
        runs
    }

    /// An app that is up with a running sleep came up in an outage. A reading that shows its start
    /// ends the sleep at that date; one that shows none ends it when the app came up.
    pub(super) fn find_end_of_sleep(&mut self) {
        if self.observation.is_some() {
            self.decision.end_sleep(self.record().since);
        } else if self.record().sleep.is_some() {
            self.ask_for_reading(ReadDepth::Full, WATCH_INTERVAL);
        }
    }

    /// Whether a probe has got `enough` or better. If not, asks for probes from `from` on.
    fn answers_in_outage(&mut self, from: Timestamp, enough: Answer) -> bool {
        let Situation { policy, last_read_failed, is_sending, .. } = *self.situation;
        let is_outage = last_read_failed && !is_sending;
        if !(is_outage && policy.has_target() && self.decision.is_due_or_schedule(from)) {
            return false;
        }
        self.decision.follow_up.probe = true;
        self.probe_answer() >= Some(enough)
    }
}
