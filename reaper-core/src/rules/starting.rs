//! `Starting`: sending the start, following its deployment, and telling when the app is ready.

use std::time::Duration;

use super::{Evaluation, FOLLOW_INTERVAL, decision::ReadDepth, up::FRESH_ENOUGH};
use crate::{
    model::{
        Action, Awaited, Backoff, Boot, Cause, Closing, Failure, Phase, Progress, Running,
        StartStep, Startup, Status, Timestamp, Trouble, millis,
    },
    ports::cloud::{Answer, Condition},
};

/// After this long of failing probes, the cloud's word is enough.
pub(super) const PROBE_PATIENCE: Duration = Duration::from_secs(60);

const OUTSIDE_BOOT: StartStep =
    StartStep::Booting(Boot { by_reaper: false, deployed_at: None, answers: false });

impl Evaluation<'_> {
    pub(super) fn follow_outside_start(&mut self, cause: Cause) {
        self.decision.enter_starting(OUTSIDE_BOOT, cause);
    }

    pub(super) fn while_starting(&mut self) {
        self.follow_boot();
        if self.record().status() != Status::WaitingForUp || self.come_up_if_ready() {
            return;
        }
        match self.startup_mut().map(|startup| startup.step) {
            Some(StartStep::NotListed { refusals }) if self.record().pending.is_none() => {
                self.send_start_when_safe(refusals);
            }
            // Also after its deployment has succeeded: someone may stop it before it answers.
            _ => self.ask_for_reading(ReadDepth::Deployments, FOLLOW_INTERVAL),
        }
        self.fail_if_late();
    }

    fn startup_mut(&mut self) -> Option<&mut Startup> {
        if let Phase::Starting(startup) = &mut self.decision.record.phase {
            Some(startup)
        } else {
            None
        }
    }

    fn boot_mut(&mut self) -> Option<&mut Boot> {
        if let StartStep::Booting(boot) = &mut self.startup_mut()?.step { Some(boot) } else { None }
    }

    fn follow_boot(&mut self) {
        let Some(seen) = self.observation else { return };
        let now = self.situation.now;
        if self.record().phase.boot().is_none()
            && seen.is_running_or_starting()
            && let Some(startup) = self.startup_mut()
        {
            startup.step = OUTSIDE_BOOT;
        }
        let Some(boot) = self.boot_mut() else { return };
        let by_reaper = boot.by_reaper;
        match seen.newest_command {
            Some((Action::Stop, _)) => self.end_boot(Phase::Down, Cause::StoppedOutside),
            Some((_, Progress::UnderWay)) => boot.deployed_at = None,
            // An earlier version may still run, which only a full reading tells.
            Some((_, progress)) if progress.came_to_nothing() && seen.condition.is_none() => {
                self.ask_for_reading(ReadDepth::Full, Duration::ZERO);
            }
            Some((_, progress)) if progress.came_to_nothing() && !seen.is(&Condition::Running) => {
                self.give_up_boot(progress, by_reaper);
            }
            _ => _ = boot.deployed_at.get_or_insert(now),
        }
    }

    fn give_up_boot(&mut self, progress: Progress, by_reaper: bool) {
        if !by_reaper {
            // Someone's push has failed. The version that worked can still be woken.
            return self.end_boot(Phase::Down, Cause::DownAfterDeployment);
        }
        let is_first_failure = self.record().failed_starts.is_none();
        let failed = Phase::Failed(Failure::Start { timed_out: false });
        self.count_failed_start();
        match progress {
            // One cancellation says nothing against the app, so requests wait for the next try.
            Progress::Cancelled if is_first_failure => {
                self.end_boot(Phase::Down, Cause::DeploymentCancelled);
                self.decision.set_trouble(Some(Trouble::CannotStart));
            }
            Progress::Cancelled => self.end_boot(failed, Cause::DeploymentCancelled),
            _ => self.end_boot(failed, Cause::DeploymentFailed),
        }
    }

    fn end_boot(&mut self, phase: Phase, cause: Cause) {
        // Whoever still waits will ask again.
        self.decision.record.wake = None;
        self.decision.enter(phase, cause);
    }

    /// A start redeploys a running app, so it is sent only on a full reading of a stopped one.
    fn send_start_when_safe(&mut self, refusals: Option<Backoff>) {
        let now = self.situation.now;
        if !self.is_ours_to_start() {
            return self.end_boot(Phase::Down, Cause::NotOursToStart);
        }
        let first_command_at = self.startup_mut().and_then(|startup| startup.first_command_at);
        let is_late =
            first_command_at.is_some_and(|at| at + self.situation.policy.fail_timeout <= now);
        if is_late
            || refusals.is_some_and(|refusals| !self.decision.is_due_or_schedule(refusals.next_try))
        {
            return;
        }
        // A reading that has waited out a store's outage may not show a start sent meanwhile.
        let oldest = self.situation.options.tuning.resend_after.max(FRESH_ENOUGH);
        let was_read_in_full =
            self.observation.is_some_and(|seen| seen.condition.is_some() && seen.age <= oldest);
        if !was_read_in_full || self.record().cloud.is_deploying {
            return self.ask_for_reading(ReadDepth::Full, FOLLOW_INTERVAL);
        }
        if let Some(startup) = self.startup_mut() {
            startup.first_command_at.get_or_insert(now);
        }
        self.decision.record_command(Action::Start);
    }

    fn fail_if_late(&mut self) {
        let Phase::Starting(startup) = self.record().phase else { return };
        if !self.is_late_or_schedule(startup.first_command_at.unwrap_or(self.record().since)) {
            return;
        }
        if self.record().phase.boot().is_some_and(|boot| boot.answers) {
            return self.time_out(Awaited::ReadyPath, Failure::NotReady);
        }
        // With the cloud out of reach, no start was sent. Then the next need not wait long.
        if startup.first_command_at.is_some() || self.record().phase.boot().is_some() {
            self.count_failed_start();
        }
        self.time_out(Awaited::Start, Failure::Start { timed_out: true });
    }

    /// Goes `Up` if the app is ready, and says whether it did. If not, asks for the probes that tell.
    fn come_up_if_ready(&mut self) -> bool {
        let policy = self.situation.policy;
        let boot = self.record().phase.boot();
        let is_pending = self.record().pending(Action::Start).is_some();
        let by_reaper = boot.map_or(is_pending, |boot| boot.by_reaper);
        let deployed_at = boot.and_then(|boot| boot.deployed_at);
        let answer = self.probe_answer();
        let is_ready = match (policy.has_ready_path(), deployed_at) {
            (true, Some(_)) => answer == Some(Answer::Success),
            (true, None) if by_reaper => answer == Some(Answer::Success),
            (false, Some(at)) => {
                !policy.has_target()
                    || answer > Some(Answer::Silent)
                    || self.decision.is_due_or_schedule(at + PROBE_PATIENCE)
            }
            // Until the cloud calls the start finished, an old instance might answer.
            (_, None) => return self.come_up_if_app_answers(),
        };
        if let Some(boot) = self.boot_mut().filter(|_| answer > Some(Answer::Silent)) {
            boot.answers = true;
        }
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
        // After an unclear answer, only a reading can tell when the start began.
        if start.is_none_or(|start| start.accepted || start.answered_at.is_none()) {
            self.decision.end_sleep(start.map_or(self.situation.now, |start| start.at));
        }
        self.decision.record.stopped_by_reaper = false;
        let running = Running { closing: Closing::NotAsked, ready_delay_from };
        self.decision.enter(Phase::Up(running), Cause::Ready);
    }
}
