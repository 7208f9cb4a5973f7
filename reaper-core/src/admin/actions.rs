//! Waking, stopping and resetting apps by hand.

use std::{collections::BTreeMap, time::Duration};

use tokio::sync::oneshot;

use super::{Access, Admin, AdminError, App};
use crate::{
    AppId, Status,
    leader::{Prompt, Transaction},
    link::Failure,
    record::Wake,
    rules::Decision,
};

/// Longer than a reading and a commit together may take.
const REAP_PATIENCE: Duration = Duration::from_secs(60);

/// How a wait for an app ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Readiness {
    /// It is up, and so is all that it needs.
    Up,
    /// It is in `Error`, or the cloud does not show it.
    Failed,
    /// Its fail timeout has passed.
    Late,
}

type Decisions = BTreeMap<AppId, Decision>;

impl Admin {
    /// Starts the app, and those that it needs, if they sleep.
    pub async fn wake(&self, id: &AppId) -> Result<App, AdminError> {
        self.act_on(id, |tx, decisions| tx.wake(id, &self.wake_cause(), decisions)).await
    }

    /// Wakes the app and forbids a stop for `span`. Zero ends a keep-up, and wakes nothing.
    pub async fn keep_up(&self, id: &AppId, span: Duration) -> Result<App, AdminError> {
        self.act_on(id, |tx, decisions| {
            let mut decision = tx.decision(id);
            decision.record.keep_up_until = (!span.is_zero()).then(|| tx.now + span);
            decisions.insert(id.clone(), decision);
            if !span.is_zero() {
                tx.wake(id, &self.wake_cause(), decisions);
            }
        })
        .await
    }

    /// Puts the app back in `WaitingForInit`, to be read from the cloud again.
    pub async fn reset(&self, id: &AppId) -> Result<App, AdminError> {
        self.act_on(id, |tx, decisions| {
            let mut decision = tx.decision(id);
            decision.record.missing = false;
            decision.reset(format!("reset by {}", self.caller.name()));
            decisions.insert(id.clone(), decision);
        })
        .await
    }

    /// Starts every app that sleeps, and returns them. With the kill switch, this is the way out.
    pub async fn wake_all(&self) -> Result<Vec<App>, AdminError> {
        self.caller.require_super_admin()?;
        let wake_all = |tx: &mut Transaction<'_>| {
            let (mirror, mut decisions) = (tx.mirror, Decisions::new());
            for app in mirror.known_apps().into_iter().filter(|app| mirror.record(app).is_asleep())
            {
                tx.wake(app, &self.wake_cause(), &mut decisions);
            }
            decisions.values().for_each(|decision| tx.record(decision));
            Ok(decisions.into_keys().collect::<Vec<_>>())
        };
        let woken = self.change(wake_all).await?;
        let apps = woken.iter().filter_map(|app| self.app(app).ok()).collect();
        self.see_through(woken);
        Ok(apps)
    }

    /// Stops the app now, whatever its traffic. Whatever forbids any stop also forbids this one.
    pub async fn reap(&self, id: &AppId) -> Result<App, AdminError> {
        self.change(|tx| self.caller.require_app(Access::Write, tx.mirror, id)).await?;
        let (reply, verdict) = oneshot::channel();
        self.leader.prompt(Prompt::Reap(id.clone(), self.caller.name().to_owned(), reply));
        match self.leader.clock.within(REAP_PATIENCE, verdict).await {
            Some(Ok(verdict)) => verdict.and_then(|()| self.app(id)),
            _ => Err(AdminError::Conflict("the app is busy with another operation".to_owned())),
        }
    }

    /// Waits until the app is up, or will not be. It does not wake it.
    pub async fn readiness(&self, id: &AppId) -> Result<Readiness, AdminError> {
        let (leader, app) = (&self.leader, self.app(id)?);
        let was_in_error = app.status == Status::Error;
        let settled = async {
            loop {
                let revision = leader.revision.get();
                let (view, gone) = {
                    let mirror = leader.mirror.read();
                    (mirror.view(id), mirror.record(id).missing || !mirror.knows(id))
                };
                match view.failure {
                    Some(Failure::TimedOut) if !was_in_error => return Readiness::Late,
                    Some(_) => return Readiness::Failed,
                    None if gone => return Readiness::Failed,
                    None if view.status == Status::Up && !view.asleep => return Readiness::Up,
                    None => {}
                }
                tokio::select! {
                    biased;
                    _ = leader.closed.wait_for(|closed| closed) => return Readiness::Late,
                    _ = leader.revision.wait_for(|current| current != revision) => {}
                }
            }
        };
        Ok(leader
            .clock
            .within(Duration::from_millis(app.fail_timeout), settled)
            .await
            .unwrap_or(Readiness::Late))
    }

    fn wake_cause(&self) -> Wake {
        Wake { cause: format!("woken by {}", self.caller.name()), visitor: None }
    }

    /// Stores what `act` decides, and gives the app as that left it.
    async fn act_on(
        &self,
        id: &AppId,
        act: impl Fn(&mut Transaction<'_>, &mut Decisions),
    ) -> Result<App, AdminError> {
        let plan = |tx: &mut Transaction<'_>| {
            self.caller.require_app(Access::Write, tx.mirror, id)?;
            let mut decisions = Decisions::new();
            act(tx, &mut decisions);
            decisions.values().for_each(|decision| tx.record(decision));
            let record =
                decisions.get(id).map_or(tx.mirror.record(id), |decision| &decision.record);
            Ok((App::of(record, &self.leader, tx.mirror, &self.caller, id), decisions.into_keys()))
        };
        let (app, touched) = self.change(plan).await?;
        self.see_through(touched);
        Ok(app)
    }
}
