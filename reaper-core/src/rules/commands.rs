//! Finding out what became of the pending command: from its call, then from the deployments.

use std::time::Duration;

use super::{Evaluation, inputs::CommandResult, observation::is_start_or_stop};
use crate::{
    model::{
        Action, Backoff, Boot, Cause, Failure, PendingCommand, Phase, Progress, Sleep, StartStep,
        Timestamp, backoff,
    },
    ports::cloud::{CloudError, Deployment},
};

/// How long a start that the API shed has to show all the same.
const SHED_PATIENCE: Duration = Duration::from_secs(2);

/// How a stop has turned out.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum StopResult {
    Finished,
    Failed,
    /// The app still runs, and may be stopped again.
    CalledOff(Cause),
}

/// Where the pending command stands among the deployments.
pub(super) enum Trace {
    NothingPending,
    /// The list lags behind the command, so it says nothing about the app.
    NotListedYet,
    Listed {
        serial: u64,
    },
    /// It has not shown for `resend_after`, and is given up.
    Lost,
}

impl Evaluation<'_> {
    pub(super) fn take_in_command_result(&mut self) {
        let Some(CommandResult { decided_at, result }) = &self.inputs.command_result else {
            return;
        };
        let pending = self.decision.record.pending.as_mut();
        let Some(command) = pending.filter(|command| command.at == *decided_at) else { return };
        command.answered_at = Some(self.situation.now);
        match result {
            Ok(deployment) => {
                command.accepted = true;
                command.deployment.clone_from(deployment);
                if command.action == Action::Start {
                    self.decision.end_sleep(*decided_at);
                }
            }
            // It may have taken effect: only the deployments can tell.
            Err(CloudError::Unknown(_)) => {}
            Err(CloudError::Shed) => command.was_shed = true,
            Err(refusal) if command.action == Action::Stop => self.take_in_refused_stop(refusal),
            Err(refusal) => self.take_in_refused_start(refusal),
        }
    }

    fn take_in_refused_stop(&mut self, refusal: &CloudError) {
        self.decision.record.pending = None;
        self.decision.record.stopped_by_reaper = false;
        self.stop_result = Some(StopResult::CalledOff(Cause::StopRefused(refusal.to_string())));
    }

    fn take_in_refused_start(&mut self, refusal: &CloudError) {
        let record = &mut self.decision.record;
        record.pending = None;
        record.epoch += 1;
        let Phase::Starting(startup) = &mut record.phase else { return };
        let cause = Cause::CloudSays(refusal.to_string());
        if *refusal == CloudError::NeverDeployed {
            self.decision.enter(Phase::Failed(Failure::NeverDeployed), cause);
        } else if matches!(refusal, CloudError::Refused(_)) {
            self.count_failed_start();
            self.decision.enter(Phase::Failed(Failure::Start { timed_out: false }), cause);
        } else if let StartStep::NotListed { refusals } = &mut startup.step {
            let failures = refusals.map_or(1, |earlier| earlier.failures + 1);
            *refusals =
                Some(Backoff { next_try: self.situation.now + backoff(failures), failures });
        }
    }

    /// Looks for the pending command by its deployment, never by date: clocks may disagree.
    pub(super) fn settle_pending_command(
        &mut self,
        deployments: &[Deployment],
        asked_at: Timestamp,
    ) -> Trace {
        let Some(command) = self.record().pending.clone() else { return Trace::NothingPending };
        let is_the_command = |deployment: &&Deployment| {
            let could_be =
                deployment.action == command.action && deployment.serial > command.after_serial;
            match &command.deployment {
                // A cancellation can take the place of a deployment, under another id.
                Some(id) => {
                    deployment.id == *id || (could_be && deployment.progress == Progress::Cancelled)
                }
                None => could_be,
            }
        };
        let Some(listed) = deployments.iter().rfind(is_the_command) else {
            return self.give_up_if_overdue(&command, asked_at);
        };
        if command.action == Action::Start {
            self.decision.record.pending = None;
            self.decision.end_sleep(command.at.min(listed.at));
            if let Phase::Starting(startup) = &mut self.decision.record.phase {
                startup.step =
                    StartStep::Booting(Boot { by_reaper: true, deployed_at: None, answers: false });
            }
        } else {
            self.follow_stop(listed, deployments);
        }
        Trace::Listed { serial: listed.serial }
    }

    fn give_up_if_overdue(&mut self, command: &PendingCommand, asked_at: Timestamp) -> Trace {
        let resend_after = self.situation.options.tuning.resend_after;
        let early_resend = match &mut self.decision.record.phase {
            Phase::Starting(startup) if command.was_shed && !startup.has_resent => Some(startup),
            _ => None,
        };
        let patience =
            if early_resend.is_some() { SHED_PATIENCE.min(resend_after) } else { resend_after };
        if self.situation.is_sending || asked_at < command.awaited_since() + patience {
            return Trace::NotListedYet;
        }
        if let Some(startup) = early_resend {
            startup.has_resent = true;
        }
        self.decision.record.pending = None;
        self.decision.record.epoch += 1;
        if command.action == Action::Stop {
            self.stop_result = Some(StopResult::CalledOff(Cause::StopLost));
        }
        Trace::Lost
    }

    fn follow_stop(&mut self, own: &Deployment, deployments: &[Deployment]) {
        let is_later = |each: &&Deployment| each.serial > own.serial && is_start_or_stop(each);
        let later = || deployments.iter().filter(is_later);
        // Someone else's stop stands in for the reaper's.
        let stop = later().next().unwrap_or(own);
        self.stop_result = Some(match stop.progress {
            // Someone has started the app since, so there is no sleep to count.
            _ if later().any(|each| each.action == Action::Start) => StopResult::Finished,
            Progress::UnderWay => return,
            Progress::Succeeded => {
                let sleep =
                    Sleep { since: self.situation.now, stop_serial: stop.serial, rate: None };
                self.decision.record.sleep = Some(sleep);
                StopResult::Finished
            }
            Progress::Failed => StopResult::Failed,
            Progress::Cancelled => StopResult::CalledOff(Cause::StopCancelled),
        });
        self.decision.record.pending = None;
        self.decision.record.stopped_by_reaper &= self.stop_result == Some(StopResult::Finished);
    }
}
