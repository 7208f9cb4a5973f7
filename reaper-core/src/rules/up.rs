//! `Up`: noticing what others do to the app, and the two steps of a stop.

use std::time::Duration;

use super::{
    Evaluation, FOLLOW_INTERVAL, WATCH_INTERVAL, decision::ReadDepth, idle::IdleRule,
    inputs::Situation, observation::CloudObservation,
};
use crate::{
    model::{Action, Cause, Closing, Phase, Progress, Running, Status, StaysUp, Timestamp},
    ports::cloud::Condition,
};

/// How long the nodes have to answer a closing.
const CLOSING_WINDOW: Duration = Duration::from_secs(5);
/// How long after its decision a command may still be sent. Together with the closing window, it
/// must not exceed the time for which a node keeps a gate closed without hearing more.
pub(crate) const SEND_WINDOW: Duration = Duration::from_secs(5);

/// The oldest reading on which a stop is begun.
pub(super) const FRESH_ENOUGH: Duration = Duration::from_secs(10);

/// What the inputs say about whether the app can be stopped right now.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Evidence {
    NoFullReading,
    /// A fresh reading shows it running.
    Runs,
    /// The reading is old, or shows something else.
    Doubtful,
}

impl Evaluation<'_> {
    pub(super) fn idle_rule(&self) -> IdleRule<'_> {
        IdleRule { record: self.record(), situation: self.situation }
    }

    pub(super) fn while_up(&mut self, running: Running) {
        if let Some(seen) = self.observation {
            self.follow_outside_change(seen);
        }
        if self.record().status() != Status::Up {
            return;
        }
        self.find_end_of_sleep();
        self.follow_withheld_sleep();
        if let Some(admin) = &self.inputs.stop_asked_by {
            self.try_stop_by_hand(admin);
            if !matches!(self.decision.stop_answer, Some(Err(_))) {
                return;
            }
        }
        self.stop_if_idle(running.closing);
        self.begin_withheld_sleep();
    }

    fn follow_outside_change(&mut self, seen: CloudObservation<'_>) {
        let is_stopped = seen.is(&Condition::Stopped);
        match seen.newest_command {
            Some((Action::Stop, _)) if is_stopped || seen.is_new_and_foreign => {
                self.decision.enter(Phase::Down, Cause::StoppedOutside);
            }
            Some((Action::Start, Progress::Failed | Progress::Cancelled)) if is_stopped => {
                self.decision.enter(Phase::Down, Cause::DownAfterDeployment);
            }
            // A redeployment that takes the app down first.
            Some((Action::Start, Progress::UnderWay))
                if seen.is_new_and_foreign && seen.is(&Condition::Starting) =>
            {
                self.follow_outside_start(Cause::Starting);
            }
            _ => {}
        }
    }

    fn evidence(&self) -> Evidence {
        let Some(seen) = self.observation else {
            let was_out_of_date = self.inputs.reading.is_some();
            return if was_out_of_date { Evidence::Doubtful } else { Evidence::NoFullReading };
        };
        let runs = seen.is(&Condition::Running) && !seen.is_stopped_or_stopping();
        match seen.condition {
            None => Evidence::NoFullReading,
            Some(_) if runs && seen.age <= FRESH_ENOUGH => Evidence::Runs,
            Some(_) => Evidence::Doubtful,
        }
    }

    /// An admin's stop ignores traffic, and so needs no closing.
    fn try_stop_by_hand(&mut self, admin: &str) {
        let evidence = self.evidence();
        let refusal = match (self.hindrance_to_stop_by_hand(evidence), evidence) {
            (Some(hindrance), _) => hindrance,
            (None, Evidence::Doubtful) => "the cloud does not show the app as running".to_owned(),
            (None, Evidence::NoFullReading) => {
                return self.ask_for_reading(ReadDepth::Full, Duration::ZERO);
            }
            (None, Evidence::Runs) => {
                self.decision.stop_answer = Some(Ok(()));
                return self.stop(Cause::StoppedBy(admin.to_owned()));
            }
        };
        self.decision.stop_answer = Some(Err(refusal));
    }

    fn hindrance_to_stop_by_hand(&self, evidence: Evidence) -> Option<String> {
        let Situation { now, is_wanted, no_stop_before, stops_forbidden, .. } = *self.situation;
        if !is_wanted {
            return Some(Cause::Released.to_string());
        }
        if no_stop_before > Some(now) {
            return Some("the store was out of reach a moment ago".to_owned());
        }
        let rule = self.idle_rule();
        // What the record says of deployments may be old, so only a reading can refuse for them.
        let deployment =
            rule.unsettled_deployment().filter(|_| evidence != Evidence::NoFullReading);
        stops_forbidden.or(rule.promised_up()).or(deployment).map(|reason| reason.to_string())
    }

    pub(super) fn refuse_stop_by_hand_unless_up(&mut self) {
        let status = self.record().status();
        if self.inputs.stop_asked_by.is_some() && status != Status::Up {
            let refusal = || Err(format!("the app is {status}, not Up"));
            self.decision.stop_answer.get_or_insert_with(refusal);
        }
    }

    fn stop_if_idle(&mut self, closing: Closing) {
        let Situation { now, options, is_wanted, nodes_answered, .. } = *self.situation;
        let next = match closing {
            Closing::Unanswered { ask_again_at }
                if !self.decision.is_due_or_schedule(ask_again_at) =>
            {
                closing
            }
            _ if !is_wanted || !self.check_or_wait_for_idle() => Closing::NotAsked,
            _ if self.evidence() == Evidence::Doubtful => {
                self.read_before_stop();
                Closing::NotAsked
            }
            Closing::Asked { at } if at + CLOSING_WINDOW <= now => {
                Closing::Unanswered { ask_again_at: now + options.tuning.report_interval }
            }
            Closing::Asked { .. } if nodes_answered => {
                let idle_for = now.since(self.idle_rule().last_use().any.unwrap_or(now));
                return self.stop(Cause::Idle(Duration::from_secs(idle_for.as_secs())));
            }
            Closing::Asked { .. } => closing,
            _ if self.confirm_stop_or_read() => Closing::Asked { at: now },
            _ => Closing::NotAsked,
        };
        match next {
            Closing::NotAsked => {}
            Closing::Asked { at } => self.decision.schedule(at + CLOSING_WINDOW),
            Closing::Unanswered { ask_again_at } => self.decision.schedule(ask_again_at),
        }
        self.set_closing(next);
    }

    /// Whether a fresh reading shows that the app runs, and is not in use on another domain.
    pub(super) fn confirm_stop_or_read(&mut self) -> bool {
        let is_confirmed = self.evidence() == Evidence::Runs && self.is_bypass_ruled_out();
        if !is_confirmed {
            self.read_before_stop();
        }
        is_confirmed
    }

    fn read_before_stop(&mut self) {
        let Situation { policy, options, .. } = *self.situation;
        let depth = if policy.ignores_bypass { ReadDepth::Full } else { ReadDepth::BeforeStop };
        let is_doubtful = self.evidence() == Evidence::Doubtful;
        let every = if is_doubtful { options.tuning.sweep_interval } else { FOLLOW_INTERVAL };
        self.ask_for_reading(depth, every);
    }

    /// A check that found something has made the app stay up before this is asked.
    fn is_bypass_ruled_out(&self) -> bool {
        self.situation.policy.ignores_bypass || self.inputs.bypass_check.is_some()
    }

    pub(super) fn set_closing(&mut self, closing: Closing) {
        if let Phase::Up(running) = &mut self.decision.record.phase {
            running.closing = closing;
        }
    }

    /// Whether nothing keeps the app up. If something does, arranges to notice its end.
    fn check_or_wait_for_idle(&mut self) -> bool {
        let rule = self.idle_rule();
        let reason = rule.stays_up();
        let is_idle = rule.promised_up().or(rule.in_use()).is_none();
        let ends = [rule.kept_up_until(), rule.in_range_until(), self.situation.no_stop_before];
        let last_end = ends.into_iter().flatten().fold(rule.idle_at(), Timestamp::max);
        let has_waited = self.decision.is_due_or_schedule(last_end);
        if let Some(reason) = reason {
            self.watch_for_end_of(reason, is_idle);
            if is_idle && reason != StaysUp::Deploying {
                self.decision.stop_withheld = Some(reason);
            }
        }
        reason.is_none() && has_waited
    }

    fn watch_for_end_of(&mut self, reason: StaysUp, is_idle: bool) {
        let sweep_interval = self.situation.options.tuning.sweep_interval;
        // A ready path can bring an app up just before the cloud calls its start finished.
        let has_just_come_up = self.situation.now < self.record().since + WATCH_INTERVAL;
        let has_finding = self.record().bypass.finding.is_some();
        match reason {
            StaysUp::Deploying if has_just_come_up => {
                self.ask_for_reading(ReadDepth::Deployments, FOLLOW_INTERVAL);
            }
            StaysUp::Deploying => self.ask_for_reading(ReadDepth::Full, self.watch_interval()),
            // Whatever else keeps this app up, its finding also keeps up the apps that it needs.
            StaysUp::BypassTraffic | StaysUp::DeployFailed if is_idle && has_finding => {
                self.ask_for_reading(ReadDepth::BeforeStop, self.bypass_pause())
            }
            StaysUp::DeployFailed if is_idle => {
                self.ask_for_reading(ReadDepth::Deployments, sweep_interval)
            }
            _ => {}
        }
    }

    fn stop(&mut self, cause: Cause) {
        self.decision.record.credit.note_stop(self.situation.usage.own.last);
        self.decision.enter(Phase::Stopping, cause);
        self.decision.record.stopped_by_reaper = true;
        self.decision.record_command(Action::Stop);
    }
}
