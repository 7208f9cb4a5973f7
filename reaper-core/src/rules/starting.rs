//! `Starting`: sending the start, following its deployment, and telling when the app is ready.

use std::time::Duration;

use super::{
    Evaluation, FOLLOW_INTERVAL, FRESH_ENOUGH, decision::ReadDepth, inputs::Situation,
    observation::CloudObservation,
};
use crate::{
    model::{
        Action, Awaited, Backoff, Boot, Cause, Closing, Phase, Progress, Running, StartStep,
        Startup, Timestamp, millis,
    },
    ports::cloud::{Answer, Condition},
};

/// After this long of failing probes, the cloud's word is enough.
const PROBE_PATIENCE: Duration = Duration::from_secs(60);

const OUTSIDE_BOOT: StartStep = StartStep::Booting(Boot { by_reaper: false, deployed_at: None });

impl Evaluation<'_> {
    pub(super) fn follow_outside_start(&mut self, cause: Cause) {
        self.decision.enter_starting(OUTSIDE_BOOT, cause);
    }

    pub(super) fn while_starting(&mut self, mut startup: Startup) {
        if let Some(seen) = self.observation {
            if self.record().phase.boot().is_none() && seen.is_running_or_starting() {
                startup.step = OUTSIDE_BOOT;
            }
            if let StartStep::Booting(boot) = &mut startup.step {
                if let Some((phase, cause)) = end_of_boot(seen) {
                    // Whoever still waits will ask again.
                    self.decision.record.wake = None;
                    return self.decision.enter(phase, cause);
                }
                let is_under_way = seen.newest_command == Some((Action::Start, Progress::UnderWay));
                let deployed_at = boot.deployed_at.unwrap_or(self.situation.now);
                boot.deployed_at = (!is_under_way).then_some(deployed_at);
            }
            self.decision.record.phase = Phase::Starting(startup);
        }
        if self.come_up_if_ready() {
            return;
        }
        match startup.step {
            StartStep::NotListed { refusals } if self.record().pending.is_none() => {
                if self.check_or_read_before_start(startup.first_command_at, refusals) {
                    startup.first_command_at.get_or_insert(self.situation.now);
                    self.decision.record.phase = Phase::Starting(startup);
                    self.decision.record_command(Action::Start);
                }
            }
            StartStep::Booting(Boot { deployed_at: Some(_), .. }) => {}
            _ => self.ask_for_reading(ReadDepth::Deployments, FOLLOW_INTERVAL),
        }
        self.fail_if_late(Awaited::Start, startup.first_command_at.unwrap_or(self.record().since));
    }

    /// A start redeploys a running app, so it is sent only on a fresh reading of a stopped one.
    /// Asks for that reading if there is none.
    fn check_or_read_before_start(
        &mut self,
        first_command_at: Option<Timestamp>,
        refusals: Option<Backoff>,
    ) -> bool {
        let Situation { now, policy, .. } = *self.situation;
        let is_late = first_command_at.is_some_and(|at| at + policy.fail_timeout <= now);
        if is_late
            || refusals.is_some_and(|refusals| !self.decision.is_due_or_schedule(refusals.next_try))
        {
            return false;
        }
        // With an API that is always slow, an old reading is in the end better than no start.
        let has_waited_long = now >= self.record().since + policy.fail_timeout / 2;
        let is_usable = |seen: CloudObservation<'_>| {
            seen.condition.is_some() && (seen.age <= FRESH_ENOUGH || has_waited_long)
        };
        let may_send = self.observation.is_some_and(is_usable) && !self.record().cloud.is_deploying;
        if !may_send {
            self.ask_for_reading(ReadDepth::Full, FOLLOW_INTERVAL);
        }
        may_send
    }

    /// Goes `Up` if the app is ready, and says whether it did. If not, asks for the probes that tell.
    fn come_up_if_ready(&mut self) -> bool {
        let policy = self.situation.policy;
        let boot = self.record().phase.boot();
        let is_pending = self.record().pending(Action::Start).is_some();
        let by_reaper = boot.map_or(is_pending, |boot| boot.by_reaper);
        let deployed_at = boot.and_then(|boot| boot.deployed_at);
        let is_ready = match deployed_at {
            // Until the cloud calls someone else's start finished, an old instance might answer.
            None if !(policy.has_ready_path() && by_reaper) => {
                return self.come_up_if_app_answers();
            }
            Some(at) if !policy.has_ready_path() => {
                !policy.has_target()
                    || self.probe_answer() > Some(Answer::Silent)
                    || self.decision.is_due_or_schedule(at + PROBE_PATIENCE)
            }
            _ => self.probe_answer() == Some(Answer::Success),
        };
        if is_ready {
            if by_reaper {
                self.learn_boot_time();
            }
            self.come_up(deployed_at.filter(|_| !policy.has_ready_path()));
        } else {
            self.decision.follow_up.probe = true;
        }
        is_ready
    }

    fn learn_boot_time(&mut self) {
        let now = self.situation.now;
        let record = &mut self.decision.record;
        let in_this_phase = |at: &Timestamp| (record.since..now).contains(at);
        if let Some(started_at) = record.past.last_command_at.filter(in_this_phase) {
            let took = millis(now.since(started_at));
            let usual = record.past.usual_boot_ms.unwrap_or(took);
            record.past.usual_boot_ms = Some(usual.midpoint(took));
        }
    }

    pub(super) fn come_up(&mut self, ready_delay_from: Option<Timestamp>) {
        // A ready path can answer before the call that started the app has returned.
        let start = self.record().pending(Action::Start);
        self.decision.end_sleep(start.map_or(self.situation.now, |start| start.at));
        self.decision.record.stopped_by_reaper = false;
        let running = Running { closing: Closing::NotAsked, ready_delay_from };
        self.decision.enter(Phase::Up(running), Cause::Ready);
    }
}

/// Where an app goes if its boot has ended without bringing it up.
fn end_of_boot(seen: CloudObservation<'_>) -> Option<(Phase, Cause)> {
    match seen.newest_command? {
        (Action::Stop, _) => Some((Phase::Down, Cause::StoppedOutside)),
        // An earlier version still runs.
        _ if seen.is(&Condition::Running) => None,
        (_, Progress::Failed) => {
            Some((Phase::Failed { timed_out: false }, Cause::DeploymentFailed))
        }
        (_, Progress::Cancelled) => Some((Phase::Down, Cause::DeploymentCancelled)),
        (_, Progress::UnderWay | Progress::Succeeded) => None,
    }
}
