//! A decision, as plain data.

use std::time::Duration;

use crate::model::{
    Action, AppAlert, AppId, AppRecord, Cause, FinishedSleep, HistoryEntry, PendingCommand, Phase,
    StartStep, Startup, StaysUp, Timestamp, Transition, Trouble, millis,
};

/// What to store, and what to do once it is stored. Its record can be changed only from within
/// the rules, and nothing but a decision is ever stored for an app.
#[derive(Clone, Debug)]
pub(crate) struct Decision {
    pub app: AppId,
    pub now: Timestamp,
    pub(super) record: AppRecord,
    /// The transitions that led to the record.
    pub history: Vec<HistoryEntry>,
    pub alerts: Vec<AppAlert>,
    /// A sleep to add to the app's savings.
    pub finished_sleep: Option<FinishedSleep>,
    /// One that dry-run has withheld, to count apart.
    pub finished_withheld_sleep: Option<FinishedSleep>,
    /// To be sent only by the leader that has stored this decision.
    pub command: Option<Action>,
    pub follow_up: FollowUp,
    /// The app is idle, and only this keeps it from being stopped.
    pub stop_withheld: Option<StaysUp>,
    /// The answer to a stop by hand: done, or why not. `None` while it needs a reading.
    pub stop_answer: Option<Result<(), String>>,
}

/// What the rules need before they can go on.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct FollowUp {
    pub read: Option<ReadRequest>,
    /// Keep probing the app.
    pub probe: bool,
    /// A sweep would tell this app's state, along with that of all the other new ones.
    pub sweep: bool,
    /// Pass [`NewInputs::needs_recheck`] in again, since no full reading has come yet.
    pub needs_recheck: bool,
    /// Pass [`NewInputs::refused_request`] in again, since it has yet to be confirmed.
    pub keeps_refusal: bool,
    /// Decide again by then.
    pub deadline: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct ReadRequest {
    pub depth: ReadDepth,
    pub urgency: Urgency,
    /// The pause after the last reading of the same epoch.
    pub every: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum ReadDepth {
    Deployments,
    /// The app's condition too.
    Full,
    /// First its domains too, and if need be its access log.
    BeforeStop,
}

/// The order in which readings take the budget of cloud calls, most urgent first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Urgency {
    /// It precedes a start that someone waits for.
    AwaitedStart,
    /// Anything else that someone waits for.
    Awaited,
    /// It precedes another start.
    Start,
    /// It follows a command.
    Follow,
    Routine,
}

impl Decision {
    pub fn unchanged(app: &AppId, record: &AppRecord, now: Timestamp) -> Self {
        Self {
            app: app.clone(),
            now,
            record: record.clone(),
            history: Vec::new(),
            alerts: Vec::new(),
            finished_sleep: None,
            finished_withheld_sleep: None,
            command: None,
            follow_up: FollowUp::default(),
            stop_withheld: None,
            stop_answer: None,
        }
    }

    /// The record to store.
    pub fn record(&self) -> &AppRecord {
        &self.record
    }

    /// Whether the start in `command` must name the version that last ran.
    pub fn needs_last_working_version(&self) -> bool {
        self.record.cloud.last_start.is_some_and(|start| start.progress.came_to_nothing())
    }

    /// Changes the phase, and adds that to the history.
    pub(super) fn enter(&mut self, phase: Phase, cause: Cause) {
        self.end_withheld_sleep(self.now);
        let record = &mut self.record;
        let transition = Transition {
            app_id: self.app.clone(),
            from: record.status(),
            to: phase.status(),
            cause: cause.to_string(),
            at: self.now,
            woken_by: None,
        };
        self.history.push(HistoryEntry {
            lasted_ms: millis(self.now.since(record.since)),
            sleep: record.past.unannounced_sleep.take(),
            transition,
        });
        record.phase = phase;
        record.since = self.now;
        record.cause = cause;
        record.past.transitions += 1;
        record.epoch += 1;
        if !matches!(phase, Phase::Up(_)) {
            record.credit.grant_grace();
        }
        match phase {
            Phase::Up(_) => {
                record.past.last_up_at = Some(self.now);
                record.failed_starts = None;
                record.wake = None;
            }
            Phase::Down => record.past.last_down_at = Some(self.now),
            Phase::Failed(_) | Phase::Missing => record.wake = None,
            Phase::Unknown { .. } | Phase::Stopping | Phase::Starting(_) => {}
        }
        let trouble = self.record.trouble;
        self.set_trouble(match phase {
            Phase::Failed(failure) => Some(failure.trouble()),

            Phase::Up(_) => trouble.filter(|&trouble| trouble == Trouble::CannotStop),
            Phase::Down => trouble.filter(|&trouble| trouble == Trouble::CannotStart),
            _ => trouble,
        });
    }

    /// Raises one alert when a trouble begins and one when it ends, with the phase's cause.
    pub(super) fn set_trouble(&mut self, trouble: Option<Trouble>) {
        if std::mem::replace(&mut self.record.trouble, trouble) != trouble {
            let cause = self.record.cause.to_string();
            self.alerts.push(AppAlert {
                is_about_bypass: false,
                is_recovery: trouble.is_none(),
                cause,
            });
        }
    }

    pub(super) fn enter_starting(&mut self, step: StartStep, cause: Cause) {
        self.record.past.woken_by = self.record.wake.as_ref().and_then(|wake| wake.visitor.clone());
        let is_for_request = matches!(cause, Cause::Request | Cause::NeededBy(_));
        self.enter(Phase::Starting(Startup { step, ..Startup::default() }), cause);
        let visitor = self.record.past.woken_by.clone();
        let Some(visitor) = visitor.filter(|visitor| is_for_request && visitor.class.is_some())
        else {
            return;
        };
        if let Some(entry) = self.history.last_mut() {
            entry.transition.woken_by = Some(visitor);
        }
        // Whoever has waited through a failed start gets the grace period.
        let record = &mut self.record;
        if record.failed_starts.is_none() {
            let own_stop_at = record.past.last_command_at.filter(|_| record.stopped_by_reaper);
            let asleep_since = own_stop_at.or(record.past.last_down_at).unwrap_or_default();
            record.credit.note_request_wake(self.now, asleep_since);
        }
    }

    /// Records a command, to be sent once the record is stored.
    pub(super) fn record_command(&mut self, action: Action) {
        let record = &mut self.record;
        record.pending = Some(PendingCommand {
            action,
            at: self.now,
            after_serial: record.cloud.newest_serial.unwrap_or(0),
            answered_at: None,
            accepted: false,
            was_shed: false,
            deployment: None,
        });
        record.past.last_command_at = Some(self.now);
        record.epoch += 1;
        self.command = Some(action);
    }

    pub(super) fn end_sleep(&mut self, at: Timestamp) {
        if let Some(sleep) = self.record.sleep.take() {
            self.finished_sleep = Some(sleep.end(at.min(self.now)));
            self.record.past.unannounced_sleep.clone_from(&self.finished_sleep);
        }
    }

    /// Has the app decided on again by then, if that is still to come.
    pub(super) fn schedule(&mut self, deadline: Timestamp) {
        if deadline > self.now {
            let earlier = self.follow_up.deadline.unwrap_or(deadline);
            self.follow_up.deadline = Some(earlier.min(deadline));
        }
    }

    pub(super) fn is_due_or_schedule(&mut self, deadline: Timestamp) -> bool {
        self.schedule(deadline);
        deadline <= self.now
    }
}
