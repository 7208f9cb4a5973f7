//! `Up` and `WaitingForShutdown`: when an app may be stopped, and the two steps of a stop.

use std::{fmt, time::Duration};

use serde::Serialize;

use super::{Brake, Depth, FOLLOW_INTERVAL, FRESH_ENOUGH, Facts, Fate, Look, cause};
use crate::{
    Status, Timestamp,
    cloud::{Action, Condition, Progress},
    record::{AppRecord, Retry},
};

/// How long the nodes have to answer a closing.
const CLOSING_WINDOW: Duration = Duration::from_secs(5);
/// How long after its decision a command may still be sent. With the closing window, it must
/// not exceed the time for which a gate stays closed without a verdict.
pub(crate) const SEND_WINDOW: Duration = Duration::from_secs(5);

/// Why an app that is up is not being stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
pub enum StaysUp {
    /// Its grace period has not run out.
    Traffic,
    /// A request, a body or an upgraded connection is open.
    OpenRequests,
    /// A range is open.
    MustBeUp,
    /// Someone asked to keep it up.
    KeepUp,
    /// An app that needs it is in use.
    Needed,
    /// A deployment is under way.
    Deploying,
    /// Its last deployment failed or was cancelled.
    DeployFailed,
    /// A leader is in dry-run.
    DryRun,
    /// The kill switch is on.
    KillSwitch,
}

impl fmt::Display for StaysUp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Traffic => "its grace period has not run out",
            Self::OpenRequests => "requests are open",
            Self::MustBeUp => "a must-be-up range is open",
            Self::KeepUp => "it is being kept up",
            Self::Needed => "an app that needs it is in use",
            Self::Deploying => "a deployment is under way",
            Self::DeployFailed => {
                "its last deployment did not succeed, so it might not start again"
            }
            Self::DryRun => "the reaper is in dry-run",
            Self::KillSwitch => "the kill switch is on",
        })
    }
}

/// What stands between an app that is up and its next sleep.
pub(crate) struct Outlook<'a> {
    pub record: &'a AppRecord,
    pub facts: &'a Facts<'a>,
}

impl Outlook<'_> {
    /// The first reason that applies.
    pub fn stays_up(&self) -> Option<StaysUp> {
        self.deployment().or(self.promise()).or(self.in_use()).or(self.brake())
    }

    /// When the app will be stopped if nothing happens.
    pub fn reap_at(&self) -> Option<Timestamp> {
        let Facts { now, usage, policy, managed, .. } = *self.facts;
        if !managed || self.deployment().or(self.brake()).is_some() {
            return None;
        }
        let ongoing = usage.own.ongoing || usage.dependents.ongoing;
        let idle_at = if ongoing { now + policy.grace_period } else { self.idle_at() };
        let earliest = idle_at.max(self.kept_up_until().unwrap_or_default());
        let gap = policy.schedule.first_gap(earliest.max(now))?;
        Some(if gap > now { gap } else { earliest })
    }

    pub fn kept_up_until(&self) -> Option<Timestamp> {
        self.record.keep_up_until.max(self.facts.usage.dependents_kept_up_until)
    }

    fn own_idle_since(&self) -> Timestamp {
        let record = self.record;
        let deployed_at = record.last_deploy.map(|deploy| deploy.at);
        let times =
            [self.facts.usage.own.last, record.last_up_at, deployed_at, record.managed_since];
        times.into_iter().flatten().max().unwrap_or(self.facts.now)
    }

    fn idle_since(&self) -> Timestamp {
        self.own_idle_since().max(self.facts.usage.dependents.last.unwrap_or_default())
    }

    fn idle_at(&self) -> Timestamp {
        self.idle_since() + self.facts.policy.grace_period
    }

    fn deployment(&self) -> Option<StaysUp> {
        match self.record.last_deploy.map(|deploy| deploy.progress) {
            _ if self.record.deploying || self.record.intent.is_some() => Some(StaysUp::Deploying),
            Some(Progress::UnderWay) => Some(StaysUp::Deploying),
            Some(Progress::Failed | Progress::Cancelled) => Some(StaysUp::DeployFailed),
            Some(Progress::Succeeded) | None => None,
        }
    }

    fn promise(&self) -> Option<StaysUp> {
        let Facts { now, policy, .. } = *self.facts;
        if self.kept_up_until() > Some(now) {
            Some(StaysUp::KeepUp)
        } else {
            policy.schedule.open_until(now).map(|_| StaysUp::MustBeUp)
        }
    }

    fn in_use(&self) -> Option<StaysUp> {
        let Facts { now, usage, .. } = *self.facts;
        let needed = usage.dependents.ongoing
            || self.idle_at() > now && usage.dependents.last >= Some(self.own_idle_since());
        if usage.own.ongoing {
            Some(StaysUp::OpenRequests)
        } else if needed {
            Some(StaysUp::Needed)
        } else {
            (self.idle_at() > now).then_some(StaysUp::Traffic)
        }
    }

    fn brake(&self) -> Option<StaysUp> {
        self.facts.brake.map(|brake| match brake {
            Brake::DryRun => StaysUp::DryRun,
            Brake::KillSwitch => StaysUp::KillSwitch,
        })
    }
}

impl Look<'_> {
    pub(super) fn outlook(&self) -> Outlook<'_> {
        Outlook { record: &self.out.record, facts: self.facts }
    }

    pub(super) fn up(&mut self) {
        if let Some(sight) = self.sight {
            let stopped = sight.says(&Condition::Stopped);
            match sight.latest {
                _ if sight.ends_in_stop() && (sight.is_news || stopped) => {
                    return self.out.enter(Status::Down, cause::STOPPED_OUTSIDE);
                }
                Some((Action::Start, Progress::Failed | Progress::Cancelled)) if stopped => {
                    return self.out.enter(
                        Status::Down,
                        "its deployment did not succeed, and the app does not run",
                    );
                }
                Some((Action::Start, Progress::UnderWay))
                    if sight.is_news && sight.says(&Condition::Starting) =>
                {
                    return self.follow_outside_start(cause::STARTING);
                }
                _ => {}
            }
        }
        if self.awaits_date_of_start() {
            self.read(Depth::Full, FRESH_ENOUGH);
        }
        if let Some(actor) = &self.news.reap {
            self.stop_by_hand(actor);
        }
        if self.news.reap.is_none() || matches!(self.out.reaped, Some(Err(_))) {
            self.stop_if_idle();
        }
    }

    /// Whether a reading has just shown a running app with nothing under way.
    fn seen_at_rest(&self) -> Option<bool> {
        let Some(sight) = self.sight else { return self.news.reading.as_ref().map(|_| false) };
        sight.condition?;
        Some(sight.says(&Condition::Running) && !sight.ends_in_stop() && sight.age <= FRESH_ENOUGH)
    }

    fn stop_by_hand(&mut self, actor: &str) {
        let outlook = self.outlook();
        let at_rest = self.seen_at_rest();
        let hindrance = outlook.brake().or(outlook.promise()).or(at_rest.and(outlook.deployment()));
        self.out.reaped = Some(match (hindrance, at_rest) {
            _ if !self.facts.managed => Err("no route manages the app any more".to_owned()),
            _ if self.facts.embargo > Some(self.facts.now) => {
                Err("the store was out of reach a moment ago".to_owned())
            }
            (Some(reason), _) => Err(reason.to_string()),
            (None, None) => return self.read(Depth::Full, Duration::ZERO),
            (None, Some(false)) => Err("the cloud does not show the app as running".to_owned()),
            (None, Some(true)) => {
                self.stop(format!("put to sleep by {actor}"));
                Ok(())
            }
        });
    }

    fn stop_if_idle(&mut self) {
        let closing = self.out.record.closing.take();
        if !self.facts.managed || !self.is_due() {
            return;
        }
        let Facts { now, options, .. } = *self.facts;
        match (closing, self.seen_at_rest()) {
            (_, Some(false)) => self.read(Depth::Full, options.tuning.sweep_interval),
            (None, None) => self.read(Depth::Full, FOLLOW_INTERVAL),
            (None, Some(true)) => {
                self.out.record.closing = Some(now);
                self.out.has_come(now + CLOSING_WINDOW);
            }
            (Some(since), _) if self.out.has_come(since + CLOSING_WINDOW) => {
                let at = now + options.tuning.report_interval;
                self.out.record.retry = Some(Retry { at, failures: 0 });
                self.out.has_come(at);
            }
            (Some(_), _) if self.facts.nodes_answered => {
                let idle = Duration::from_secs(now.since(self.outlook().idle_since()).as_secs());
                self.stop(format!("no traffic for {}", humantime::format_duration(idle)));
            }
            (Some(_), _) => self.out.record.closing = closing,
        }
    }

    /// Whether nothing keeps the app up. If something does, arranges to notice its end.
    fn is_due(&mut self) -> bool {
        let Facts { now, policy, options, embargo, .. } = *self.facts;
        let outlook = self.outlook();
        let (reason, idle_at) = (outlook.stays_up(), outlook.idle_at());
        let otherwise_due = outlook.promise().or(outlook.in_use()).is_none();
        let pause = self.out.record.retry.map(|retry| retry.at);
        let ends = [
            Some(idle_at),
            outlook.kept_up_until(),
            policy.schedule.open_until(now),
            embargo,
            pause,
        ];
        let waited = ends.into_iter().flatten().max().is_none_or(|end| self.out.has_come(end));
        let sweep_interval = options.tuning.sweep_interval;
        match reason {
            // A ready path can bring an app up just ahead of the cloud's word.
            Some(StaysUp::Deploying) if now < self.out.record.since + FRESH_ENOUGH => {
                self.read(Depth::Deployments, FOLLOW_INTERVAL)
            }
            Some(StaysUp::Deploying) => self.read(Depth::Full, sweep_interval.min(FRESH_ENOUGH)),
            Some(StaysUp::DeployFailed) if otherwise_due => {
                self.read(Depth::Deployments, sweep_interval)
            }
            _ => {}
        }
        self.out.withheld = reason.filter(|&reason| otherwise_due && reason != StaysUp::Deploying);
        reason.is_none() && waited
    }

    fn stop(&mut self, cause: String) {
        self.out.enter(Status::WaitingForShutdown, cause);
        self.out.record.owes_start = true;
        self.out.command(Action::Stop);
    }

    pub(super) fn waiting_for_shutdown(&mut self) {
        match self.fate.take() {
            Some(Fate::Finished) => self.out.enter(Status::Down, "the app is stopped"),
            Some(Fate::Failed) => self.out.enter(Status::Error, "the stop failed"),
            Some(Fate::Void(reason)) => self.out.enter(Status::Up, reason),
            None if self.outlives_stop() => {
                self.out.enter(Status::Up, "the app still answers, while the cloud cannot be read")
            }
            None => {
                self.read(Depth::Deployments, FOLLOW_INTERVAL);
                self.time_out("stop");
            }
        }
    }
}
