//! Taking charge of an app, and letting go of it without leaving it asleep.

use super::Look;
use crate::{Status, record::Release};

impl Look<'_> {
    /// Says whether the app is the reaper's to look at.
    pub(super) fn take_charge(&mut self) -> bool {
        if self.facts.managed {
            self.out.manage();
        } else if !self.out.record.is_managed() {
            return false;
        } else if self.facts.release_at.is_some_and(|at| at <= self.facts.now) {
            self.out.record.release.get_or_insert(Release::Due);
        }
        let record = &mut self.out.record;
        if record.release == Some(Release::Due)
            && record.status == Status::Error
            && record.owes_start
        {
            record.release = Some(Release::Tried);
            self.out.reset("no route manages the app any more, and the reaper had stopped it");
        }
        true
    }

    pub(super) fn forget_if_released(&mut self) {
        let awaits_date = self.awaits_date_of_start();
        let record = &mut self.out.record;
        if record.release.is_none() {
            if let Some(at) = self.facts.release_at {
                self.out.has_come(at);
            }
            return;
        }
        let done = match record.status {
            Status::Up => !awaits_date,
            Status::WaitingForInit => record.missing || !record.owes_start && record.wake.is_none(),
            Status::WaitingForShutdown | Status::Down => false,
            Status::WaitingForUp => {
                record.release = Some(Release::Tried);
                let started = record.boot.is_some()
                    || record.intent.as_ref().is_some_and(|start| start.accepted);
                // Requests that were held before the release still need to hear that it is up.
                started && record.wake.is_none()
            }
            Status::Error if record.owes_start && record.release == Some(Release::Due) => {
                self.out.next = Some(self.facts.now);
                false
            }
            Status::Error => !record.is_asleep(),
        };
        if done {
            self.out.end_sleep(self.facts.now);
            let record = &mut self.out.record;
            (record.managed_since, record.release, record.closing) = (None, None, None);
            (record.wake, record.keep_up_until) = (None, None);
            (self.out.read, self.out.probe, self.out.next, self.out.doubt) =
                (None, false, None, false);
        }
    }
}
