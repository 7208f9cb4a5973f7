//! What a request, an admin or a change of routes does to a record at once. Any leader may store
//! these. None sends a command: the next call of `decide` does that.

use super::decision::Decision;
use crate::model::{Cause, Management, Phase, StartStep, Status, Timestamp, WakeRequest};

impl Decision {
    /// Begins to manage an app that is new or forgotten, or calls off its release.
    pub fn manage(&mut self) {
        if let Some(since) = self.record.management.since() {
            self.record.management = Management::Managed { since };
            return;
        }
        self.record.management = Management::Managed { since: self.now };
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
            self.record.management = Management::Releasing { since, has_tried_start: false };
        }
    }

    /// Notes that someone waits for the app, and begins to wake it if it is down.
    pub fn wake(&mut self, wake: &WakeRequest) {
        if !self.record.is_managed() {
            return;
        }
        match self.record.phase {
            Phase::Up(_) | Phase::Failed { .. } | Phase::Missing => {}
            Phase::Unknown { .. } | Phase::Stopping | Phase::Starting(_) => {
                self.record.wake.get_or_insert_with(|| wake.clone());
            }
            Phase::Down => {
                self.record.wake.get_or_insert_with(|| wake.clone());
                self.enter_starting(StartStep::default(), wake.cause.clone());
            }
        }
    }

    /// Forbids a stop until then, or with `None` allows it again.
    pub fn keep_up(&mut self, until: Option<Timestamp>) {
        self.record.keep_up_until = until;
    }

    /// Has the app's state read from the cloud again.
    pub fn reset(&mut self, cause: Cause) {
        self.start_over(Phase::Unknown { presumed_asleep: self.record.holds_requests() }, cause);
    }

    /// Forgets which deployments were seen. The pending command, the running sleep and who
    /// stopped the app are all kept.
    pub(super) fn start_over(&mut self, phase: Phase, cause: Cause) {
        self.enter(phase, cause);
        self.record.cloud.newest_serial = None;
    }
}
