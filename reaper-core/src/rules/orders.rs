//! What a request, an admin or a change of routes does to a record at once. Any leader may store
//! these. None sends a command: the next call of `decide` does that.

use super::{decision::Decision, retry::next_start_at};
use crate::model::{
    Cause, Failure, Management, Phase, StartStep, Status, Timestamp, WakeRequest, WakeSource,
};

impl Decision {
    /// Begins to manage an app that is new or forgotten, or calls off its release.
    pub fn manage(&mut self) {
        self.record.past.activity_since.get_or_insert(self.now);
        if let Some(since) = self.record.management.since() {
            self.record.management = Management::Managed { since };
            return;
        }
        self.record.management = Management::Managed { since: self.now };
        self.record.failed_starts = None;
        if self.record.status() == Status::WaitingForInit {
            self.record.cause = Cause::Managed;
            self.record.since = self.now;
        } else {
            // Whatever it was when it was forgotten, its requests have gone through since.
            self.start_over(Phase::Unknown { presumed_asleep: false }, Cause::Managed);
        }
    }

    /// Begins to let go of the app.
    pub fn release(&mut self) {
        if let Management::Managed { since } = self.record.management {
            self.record.management = Management::Releasing { since };
        }
    }

    /// Notes that the cloud has not shown the app since then.
    pub fn note_gone(&mut self, since: Timestamp) {
        if !self.record.is_missing() {
            self.record.cloud.missing_since = None;
            self.end_sleep(since);
            self.start_over(Phase::Missing, Cause::NotShown);
        }
    }

    /// Notes that someone waits for the app, and begins to wake it if that is allowed now.
    pub fn wake(&mut self, wake: &WakeRequest, is_dry_run: bool) {
        self.end_withheld_sleep_by_request(self.now);
        let is_admin = wake.source == WakeSource::Admin;
        let record = &mut self.record;
        if is_admin {
            record.credit.grant_grace();
        }
        let can_help = match record.phase {
            Phase::Unknown { .. } | Phase::Stopping | Phase::Down | Phase::Starting(_) => true,
            Phase::Failed(Failure::Start { .. }) => true,
            Phase::Failed(Failure::NeverDeployed) => is_admin,
            Phase::Failed(Failure::Stop) => record.pending.is_some(),
            Phase::Up(_) | Phase::Missing | Phase::Failed(_) => false,
        };
        if !can_help || !record.is_managed() || (record.is_left_alone(is_dry_run) && !is_admin) {
            return;
        }
        if record.wake.as_ref().is_none_or(|known| known.source < wake.source) {
            record.wake = Some(wake.clone());
        }
        if let Some(failed) = record.failed_starts.as_mut().filter(|_| is_admin) {
            failed.next_try = self.now;
        }
        let is_stopped = matches!(
            record.phase,
            Phase::Down | Phase::Failed(Failure::Start { .. } | Failure::NeverDeployed)
        );
        if is_stopped && (is_admin || next_start_at(record).is_some_and(|at| at <= self.now)) {
            self.enter_starting(StartStep::default(), wake.cause.clone());
        }
    }

    /// Forbids a stop until then, or with `None` allows it again.
    pub fn keep_up(&mut self, until: Option<Timestamp>) {
        self.record.keep_up_until = until;
    }

    /// Has the app's state read from the cloud again, and forgets its failed starts.
    pub fn reset(&mut self, cause: Cause) {
        self.record.failed_starts = None;
        self.start_over(Phase::Unknown { presumed_asleep: self.record.holds_requests() }, cause);
    }

    /// Forgets which deployments were seen. The pending command, the running sleep and who
    /// stopped the app are all kept.
    pub(super) fn start_over(&mut self, phase: Phase, cause: Cause) {
        self.enter(phase, cause);
        self.record.cloud.newest_serial = None;
    }
}
