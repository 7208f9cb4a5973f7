//! The rules of an app's life, as one pure function: [`decide`].
//!
//! It reads no clock and awaits nothing. It says what to store, what to send once that is
//! stored, what it needs to know, and when to call it again. Calling it early is harmless.
//!
//! Each [`Phase`] has a file of its own. Before that runs, `observation` and `commands` take in
//! what the cloud has said. `orders` has the few changes that requests and admins make directly.

mod bypass;
mod commands;
mod decision;
mod down;
mod dry_run;
mod failed;
mod idle;
mod inputs;
mod observation;
mod orders;
mod outage;
mod refusal;
mod release;
mod retry;
mod starting;
mod stopping;
mod unknown;
mod up;

use std::time::Duration;

pub(crate) use self::{
    bypass::BypassScan,
    decision::{Decision, ReadDepth, ReadRequest, Urgency},
    idle::IdleRule,
    inputs::{AppDetails, AppUse, CloudReading, CommandResult, NewInputs, Situation, Swept, Usage},
    retry::retry_for_request_at,
    up::SEND_WINDOW,
};
use self::{commands::StopResult, decision::FollowUp, observation::CloudObservation};
use crate::{
    model::{AppId, AppRecord, Awaited, Cause, Failure, Phase, Status, Timestamp},
    ports::cloud::{Answer, Condition},
};

/// How often a command's deployment is read.
const FOLLOW_INTERVAL: Duration = Duration::from_secs(2);

/// How often something is read that nobody waits for, unless sweeps come more often.
const WATCH_INTERVAL: Duration = Duration::from_secs(10);

/// What to do about one app, given what is known.
pub(crate) fn decide(
    app: &AppId,
    record: &AppRecord,
    situation: &Situation<'_>,
    inputs: &NewInputs,
) -> Decision {
    let mut evaluation = Evaluation {
        decision: Decision::unchanged(app, record, situation.now),
        situation,
        inputs,
        observation: None,
        stop_result: None,
        raw_state_has_changed: false,
    };
    evaluation.update_management();
    if evaluation.record().is_managed() {
        evaluation.take_in_sweep();
        evaluation.take_in_command_result();
        evaluation.take_in_reading();
        evaluation.take_in_bypass_check();
        evaluation.run_phases();
        evaluation.conclude();
    }
    evaluation.decision
}

/// One call of [`decide`]: the decision in the making, and what it rests on.
struct Evaluation<'a> {
    decision: Decision,
    situation: &'a Situation<'a>,
    inputs: &'a NewInputs,
    /// What the reading in `inputs` shows. `None` if there is no reading, or it is out of date.
    observation: Option<CloudObservation<'a>>,
    /// How the pending stop has just turned out.
    stop_result: Option<StopResult>,
    /// The sweep gives the app's state in other words than the record had.
    raw_state_has_changed: bool,
}

impl Evaluation<'_> {
    fn record(&self) -> &AppRecord {
        &self.decision.record
    }

    /// One reading can carry an app through several phases: stopped, needed, started.
    fn run_phases(&mut self) {
        for _ in Status::ALL {
            let transitions = self.decision.history.len();
            // Only the phase in which the app stays says what is needed next.
            self.decision.follow_up = FollowUp::default();
            self.follow_refusal();
            match self.record().phase {
                Phase::Unknown { presumed_asleep } => self.while_unknown(presumed_asleep),
                Phase::Missing => {}
                Phase::Up(running) => self.while_up(running),
                Phase::Stopping => self.while_stopping(),
                Phase::Down => self.while_down(),
                Phase::Starting(_) => self.while_starting(),
                Phase::Failed(failure) => self.while_failed(failure),
            }
            if self.decision.history.len() == transitions {
                break;
            }
        }
    }

    fn conclude(&mut self) {
        self.price_sleep();
        self.refuse_stop_by_hand_unless_up();
        // An app that was not found is read again until it is found, or counts as gone.
        let may_be_gone = self.record().cloud.missing_since.is_some();
        let was_read_in_full = self.inputs.reading.as_ref().is_some_and(CloudReading::is_full);
        if may_be_gone
            || (!was_read_in_full && (self.inputs.needs_recheck || self.sweep_disagrees()))
        {
            self.decision.follow_up.needs_recheck = true;
            self.ask_for_reading(ReadDepth::Full, FOLLOW_INTERVAL);
        }
        self.forget_if_released();
    }

    /// A sweep lags, so it changes no phase. It only has the app read again.
    fn sweep_disagrees(&self) -> bool {
        let condition = match &self.inputs.swept {
            None => return false,
            Some(Swept::NotListed) => return !self.record().is_missing(),
            Some(Swept::Listed(listing)) => &listing.condition,
        };
        match self.record().phase {
            Phase::Failed(_) => *condition == Condition::Running || self.raw_state_has_changed,
            Phase::Unknown { .. } | Phase::Missing => true,
            Phase::Up(_) => *condition != Condition::Running,
            Phase::Down => *condition != Condition::Stopped,
            Phase::Starting(_) | Phase::Stopping => matches!(condition, Condition::Barred(_)),
        }
    }

    fn has_changed_phase(&self) -> bool {
        !self.decision.history.is_empty()
    }

    /// What a probe has just got, unless the app has changed phase since.
    fn probe_answer(&self) -> Option<Answer> {
        self.inputs.probe_answer.filter(|_| !self.has_changed_phase())
    }

    /// Asks for a reading: at once, and then once in `every` while nothing changes.
    fn ask_for_reading(&mut self, depth: ReadDepth, every: Duration) {
        // While a command is on its way, a reading could not show it yet.
        if !self.situation.is_sending {
            let earlier = self.decision.follow_up.read;
            self.decision.follow_up.read = Some(ReadRequest {
                depth: earlier.map_or(depth, |earlier| earlier.depth.max(depth)),
                every: earlier.map_or(every, |earlier| earlier.every.min(every)),
                urgency: self.urgency(),
            });
        }
    }

    fn watch_interval(&self) -> Duration {
        self.situation.options.tuning.sweep_interval.min(WATCH_INTERVAL)
    }

    fn urgency(&self) -> Urgency {
        let record = self.record();
        let is_awaited = record.wake.is_some()
            || self.inputs.stop_asked_by.is_some()
            || self.inputs.refused_request.is_some();
        let precedes_start = record.status() == Status::WaitingForUp
            && record.pending.is_none()
            && record.phase.boot().is_none();
        match record.phase {
            _ if is_awaited && precedes_start => Urgency::AwaitedStart,
            _ if is_awaited => Urgency::Awaited,
            _ if precedes_start => Urgency::Start,
            Phase::Starting(_) | Phase::Stopping => Urgency::Follow,
            _ => Urgency::Routine,
        }
    }

    /// Whether the wait that began at `began` has lasted too long. It asks for one last reading
    /// before it says so: the time may have passed in a queue, or while no leader ran.
    fn is_late_or_schedule(&mut self, began: Timestamp) -> bool {
        if !self.decision.is_due_or_schedule(began + self.situation.policy.fail_timeout) {
            return false;
        }
        let has_tried_to_read = self.inputs.reading.is_some() || self.situation.last_read_failed;
        match &mut self.decision.follow_up.read {
            Some(read) if !has_tried_to_read => {
                read.every = Duration::ZERO;
                false
            }
            _ => true,
        }
    }

    fn time_out(&mut self, what: Awaited, failure: Failure) {
        let limit = self.situation.policy.fail_timeout;
        self.decision.enter(Phase::Failed(failure), Cause::TimedOut { what, limit });
    }
}

#[cfg(test)]
mod tests;
