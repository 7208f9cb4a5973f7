//! Taking in what the cloud says, in any state: tracing commands, and ending sleeps.

use std::time::Duration;

use super::{Look, Reading};
use crate::{
    Status, Timestamp,
    cloud::{Action, CloudError, Condition, Deployment, Listing, Progress},
    record::{Boot, Intent, LastDeploy, Retry},
    savings::{Rate, Sleep},
    time::backoff,
};

/// How far an app's state is taken to lag behind its deployments, at the most.
const LONGEST_LAG: Duration = Duration::from_secs(120);

/// A reading that is not out of date.
#[derive(Clone, Copy)]
pub(super) struct Sight<'a> {
    pub age: Duration,
    /// Absent when only the deployments were read.
    pub condition: Option<&'a Condition>,
    /// The newest start or stop.
    pub latest: Option<(Action, Progress)>,
    /// `latest` is someone else's, and was not there at the reading before.
    pub is_news: bool,
    /// `latest` is a start that succeeded so lately that the app's state may not show it yet.
    pub just_deployed: bool,
    /// A start has succeeded since the reading before.
    pub deploy_succeeded: bool,
}

impl Sight<'_> {
    pub fn says(&self, condition: &Condition) -> bool {
        self.condition == Some(condition)
    }

    /// The newest command stops the app, or has.
    pub fn ends_in_stop(&self) -> bool {
        matches!(self.latest, Some((Action::Stop, Progress::UnderWay | Progress::Succeeded)))
    }

    /// The app runs or is about to, so a start would only redeploy it.
    pub fn shows_life(&self) -> bool {
        match self.latest {
            Some((Action::Start, Progress::UnderWay)) => true,
            _ => self.just_deployed || self.says(&Condition::Running) && !self.ends_in_stop(),
        }
    }
}

/// What became of a stop.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Fate {
    Finished,
    Failed,
    /// The app was not stopped, for this reason.
    Void(String),
}

impl<'a> Look<'a> {
    pub(super) fn note_sweep(&mut self) {
        if let Some(Some(listing)) = &self.news.listed {
            self.note_listing(listing);
        }
        if let Some(profile) = &self.news.profile {
            self.out.record.domains.clone_from(&profile.domains);
            self.out.record.cost.clone_from(&profile.cost);
        }
        self.price_sleep();
    }

    fn note_listing(&mut self, listing: &Listing) {
        let record = &mut self.out.record;
        record.name = Some(listing.name.clone());
        record.owner = Some(listing.owner.clone());
        record.cloud_state = Some(listing.raw_state.clone());
    }

    /// A sleep keeps the first price that is known for it.
    pub(super) fn price_sleep(&mut self) {
        let cost = self.out.record.cost_in(self.facts.options);
        let rate =
            cost.map(|cost| Rate { currency: cost.currency.clone(), hourly: cost.hourly_min });
        if let Some(sleep) = self.out.record.sleep.as_mut().filter(|sleep| sleep.rate.is_none()) {
            sleep.rate = rate;
        }
    }

    pub(super) fn note_outcome(&mut self) {
        let (record, now) = (&mut self.out.record, self.facts.now);
        let Some(outcome) = &self.news.outcome else { return };
        let Some(intent) = record.intent.as_mut().filter(|intent| intent.at == outcome.intent_at)
        else {
            return;
        };
        intent.answered_at = Some(now);
        match (&outcome.result, intent.action) {
            (Ok(deployment), action) => {
                (intent.accepted, intent.deployment) = (true, deployment.clone());
                if action == Action::Start {
                    self.out.end_sleep(outcome.intent_at);
                }
            }
            // It may have landed: only the deployments can tell.
            (Err(CloudError::Unknown(_)), _) => {}
            (Err(refusal), Action::Stop) => {
                (record.intent, record.owes_start) = (None, false);
                self.fate = Some(Fate::Void(format!("the stop was refused: {refusal}")));
            }
            (Err(refusal), _) => {
                record.intent = None;
                let failures = record.retry.map_or(1, |retry| retry.failures + 1);
                record.retry = Some(Retry { at: now + backoff(failures), failures });
                record.epoch += 1;
                let is_final =
                    matches!(refusal, CloudError::NeverDeployed | CloudError::Refused(_));
                if is_final && record.status == Status::WaitingForUp {
                    self.out.enter(Status::Error, refusal.to_string());
                }
            }
        }
    }

    pub(super) fn note_reading(&mut self) {
        let Some(reading) = &self.news.reading else { return };
        let Reading::Found { asked_at, app, deployments } = reading else {
            return self.note_missing();
        };
        let condition = app.as_ref().map(|listing| &listing.condition);
        if let Some(listing) = app {
            self.note_listing(listing);
            self.out.record.missing = false;
        }
        self.sight = self.note_deployments(deployments, condition, *asked_at);
        if let Some(Condition::Barred(reason)) = condition {
            (self.sight, self.fate) = (None, None);
            if self.out.record.status != Status::Error {
                self.out.enter(Status::Error, reason);
            }
        }
    }

    fn note_missing(&mut self) {
        if !std::mem::replace(&mut self.out.record.missing, true) {
            self.out.end_sleep(self.facts.now);
            self.out.reset(CloudError::NotFound.to_string());
            self.out.record.wake = None;
            if let Some(entry) = self.out.history.last_mut() {
                entry.alert = self.out.record.owes_start;
            }
        }
    }

    fn note_deployments(
        &mut self,
        deployments: &[Deployment],
        condition: Option<&'a Condition>,
        asked_at: Timestamp,
    ) -> Option<Sight<'a>> {
        let newest = deployments.first().map_or(0, |deployment| deployment.serial);
        let seen = self.out.record.seen;
        if seen.is_some_and(|seen| newest < seen) {
            return None;
        }
        let latest = deployments
            .iter()
            .find(|deployment| deployment.action != Action::Other && !is_void_stop(deployment));
        let own = match self.out.record.intent.clone() {
            Some(intent) => self.trace(&intent, deployments, asked_at)?,
            None => None,
        };
        let mut starts = deployments.iter().filter(|deployment| deployment.action == Action::Start);
        let deploy_succeeded = starts
            .clone()
            .next()
            .is_some_and(|start| self.note_deploy(start, own == Some(start.serial)));
        if let Some(stop) = self.out.record.sleep.as_ref().map(|sleep| sleep.after)
            && let Some(start) = starts.rfind(|start| start.serial > stop)
        {
            self.out.end_sleep(start.at);
        }
        let record = &mut self.out.record;
        record.seen = Some(newest);
        record.deploying =
            deployments.first().is_some_and(|newest| newest.progress == Progress::UnderWay);
        let is_news =
            latest.is_some_and(|latest| Some(latest.serial) > seen && Some(latest.serial) != own);
        let is_deployed = latest.is_some_and(|latest| {
            (latest.action, latest.progress) == (Action::Start, Progress::Succeeded)
        });
        let is_recent =
            record.last_deploy.is_some_and(|deploy| self.facts.now < deploy.at + LONGEST_LAG);
        Some(Sight {
            age: self.facts.now.since(asked_at),
            condition,
            latest: latest.map(|latest| (latest.action, latest.progress)),
            is_news,
            just_deployed: is_deployed && (is_news && seen.is_some() || is_recent),
            deploy_succeeded,
        })
    }

    /// Looks for the command's deployment, and gives its serial; `Some(None)` if the command is
    /// lost. While it may yet show, the reading says nothing.
    fn trace(
        &mut self,
        intent: &Intent,
        deployments: &[Deployment],
        asked_at: Timestamp,
    ) -> Option<Option<u64>> {
        let is_trace = |deployment: &&Deployment| match &intent.deployment {
            Some(id) => deployment.id == *id,
            None => deployment.action == intent.action && deployment.serial > intent.after,
        };
        let Some(trace) = deployments.iter().rfind(is_trace) else {
            let patience = intent.awaited_since() + self.facts.options.tuning.resend_after;
            if self.facts.sending || asked_at < patience {
                return None;
            }
            self.out.record.intent = None;
            self.out.record.epoch += 1;
            self.fate = (intent.action == Action::Stop)
                .then(|| Fate::Void("the stop left no trace".to_owned()));
            return Some(None);
        };
        if intent.action == Action::Start {
            self.out.record.intent = None;
            self.out.end_sleep(intent.at);
            if self.out.record.status == Status::WaitingForUp {
                self.out.record.boot = Some(Boot { own: true, deployed_at: None });
            }
        } else {
            self.follow_stop(trace, deployments);
        }
        Some(Some(trace.serial))
    }

    fn follow_stop(&mut self, trace: &Deployment, deployments: &[Deployment]) {
        // Someone else's start overtakes our stop; someone else's stop stands in for it,
        // unless that one came to nothing.
        let newer = |action| {
            deployments
                .iter()
                .filter(|newer| !is_void_stop(newer))
                .find(|newer| newer.action == action && newer.serial > trace.serial)
        };
        let stop = newer(Action::Start).or(newer(Action::Stop)).unwrap_or(trace);
        self.fate = match (stop.action, stop.progress) {
            (Action::Start, _) => Some(Fate::Finished),
            (_, Progress::UnderWay) => return,
            (_, Progress::Succeeded) => {
                self.out.record.sleep =
                    Some(Sleep { since: self.facts.now, after: stop.serial, rate: None });
                Some(Fate::Finished)
            }
            (_, Progress::Failed) => Some(Fate::Failed),
            (_, Progress::Cancelled) => Some(Fate::Void("the stop was cancelled".to_owned())),
        };
        self.out.record.intent = None;
    }

    /// Remembers the newest start, and says whether it has just succeeded.
    fn note_deploy(&mut self, start: &Deployment, is_own: bool) -> bool {
        let (before, now) = (self.out.record.last_deploy, self.facts.now);
        if before.is_some_and(|before| {
            (before.serial, before.progress) == (start.serial, start.progress)
        }) {
            return false;
        }
        // A deployment has no end date. One known to be under way ended just now, at the latest.
        let watched = is_own || before.is_some_and(|before| before.progress == Progress::UnderWay);
        let at = if watched { now } else { start.at.min(now) };
        self.out.record.last_deploy =
            Some(LastDeploy { serial: start.serial, progress: start.progress, at });
        start.progress == Progress::Succeeded
    }
}

/// A stop that failed or was cancelled leaves the app as it was.
fn is_void_stop(deployment: &Deployment) -> bool {
    deployment.action == Action::Stop
        && matches!(deployment.progress, Progress::Failed | Progress::Cancelled)
}
