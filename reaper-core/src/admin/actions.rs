//! Waking, stopping and resetting apps by hand.

use std::{collections::BTreeMap, time::Duration};

use tokio::sync::oneshot;

use super::{Admin, AdminError, rights::Access};
use crate::{
    leader::{EngineEvent, Key, Shutdown, Transaction},
    model::{App, AppId, Cause, Status, TrafficClass, WakeRequest, WakeSource},
    ports::link::WakeFailure,
    rules::Decision,
};

/// Longer than a reading and a commit together may take.
const REAP_PATIENCE: Duration = Duration::from_secs(60);

/// How a wait for an app ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Readiness {
    /// It is up, and so is all that it needs.
    Up,
    /// It is in `Error`, or the cloud does not show it.
    Failed,
    /// Its fail timeout has passed, or `max_hold`.
    Late,
}

type Decisions = BTreeMap<AppId, Decision>;

impl Admin {
    /// Starts the app, and those that it needs, if they sleep. One that only unproven traffic
    /// keeps up gets a grace period.
    pub async fn wake(&self, id: &AppId) -> Result<App, AdminError> {
        self.act_on(id, |tx, decisions| {
            let app = self.describe(tx.snapshot, id, tx.snapshot.record(id));
            if app.kept_up_by == Some(TrafficClass::Unproven) {
                tx.note_real_requests([(id, tx.now)]);
            }
            tx.wake(id, &self.wake_cause(), decisions);
        })
        .await
    }

    /// Wakes the app and forbids a stop for `span`. Zero ends a keep-up, and wakes nothing.
    pub async fn keep_up(&self, id: &AppId, span: Duration) -> Result<App, AdminError> {
        self.act_on(id, |tx, decisions| {
            let mut decision = tx.decision(id);
            decision.keep_up((!span.is_zero()).then(|| tx.now + span));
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
            decision.reset(Cause::ResetBy(self.caller.name().to_owned()));
            tx.delete_unreadable(&Key::SetAside(&Key::App(id).to_string()).to_string());
            decisions.insert(id.clone(), decision);
        })
        .await
    }

    /// Starts every app that the reaper has stopped, and returns them. With the kill switch, this is the way out.
    pub async fn wake_all(&self) -> Result<Vec<App>, AdminError> {
        self.caller.require_super_admin()?;
        let wake_all = |tx: &mut Transaction<'_>| {
            let snapshot = tx.snapshot;
            let mut decisions = Decisions::new();
            for app in snapshot.known_apps() {
                let record = snapshot.record(app);
                if record.stopped_by_reaper && record.holds_requests() {
                    let mut decision = tx.decision(app);
                    decision.wake(&self.wake_cause(), snapshot.is_dry_run_for(app, tx.options));
                    decisions.insert(app.clone(), decision);
                }
            }
            decisions.values().for_each(|decision| tx.record(decision));
            Ok(decisions.into_keys().collect::<Vec<_>>())
        };
        let woken = self.change(wake_all).await?;
        let apps = woken.iter().filter_map(|app| self.app(app).ok()).collect();
        self.carry_out_here(woken);
        Ok(apps)
    }

    /// Stops the app now, whatever its traffic. Whatever forbids any stop also forbids this one.
    pub async fn reap(&self, id: &AppId) -> Result<App, AdminError> {
        self.change(|tx| self.caller.require_app(Access::Write, tx.snapshot, id)).await?;
        let (reply, verdict) = oneshot::channel();
        let admin = self.caller.name().to_owned();
        self.leader.engine.send(EngineEvent::StopByHand { app: id.clone(), admin, reply });
        match self.leader.replica.clock().within(REAP_PATIENCE, verdict).await {
            Some(Ok(verdict)) => verdict.map_err(AdminError::from).and_then(|()| self.app(id)),
            _ => Err(AdminError::Conflict("the app is busy with another operation".to_owned())),
        }
    }

    /// Waits until the app is up, or will not be. It does not wake it.
    pub async fn readiness(&self, id: &AppId) -> Result<Readiness, AdminError> {
        let leader = &self.leader;
        let app = self.app(id)?;
        let was_in_error = app.status == Status::Error;
        let settled = async {
            loop {
                let revision = leader.replica.revision();
                let (view, gone) = {
                    let snapshot = leader.replica.snapshot();
                    (
                        snapshot.gate_view(id, self.options()),
                        snapshot.record(id).is_missing() || !snapshot.knows(id),
                    )
                };
                match view.failure {
                    Some(WakeFailure::TimedOut) if !was_in_error => return Readiness::Late,
                    Some(_) => return Readiness::Failed,
                    None if gone || view.status == Status::Error => return Readiness::Failed,
                    None if view.status == Status::Up && !view.asleep => return Readiness::Up,
                    None => {}
                }
                tokio::select! {
                    biased;
                    () = leader.announcer.reached(Shutdown::Draining) => return Readiness::Late,
                    () = leader.replica.moved_from(revision) => {}
                }
            }
        };
        let max_hold = self.options().tuning.max_hold.unwrap_or(Duration::MAX);
        let limit = Duration::from_millis(app.fail_timeout).min(max_hold);
        Ok(leader.replica.clock().within(limit, settled).await.unwrap_or(Readiness::Late))
    }

    fn wake_cause(&self) -> WakeRequest {
        WakeRequest {
            cause: Cause::WokenBy(self.caller.name().to_owned()),
            visitor: None,
            source: WakeSource::Admin,
        }
    }

    /// Stores what `act` decides, and gives the app as that left it.
    async fn act_on(
        &self,
        id: &AppId,
        act: impl Fn(&mut Transaction<'_>, &mut Decisions),
    ) -> Result<App, AdminError> {
        let plan = |tx: &mut Transaction<'_>| {
            self.caller.require_app(Access::Write, tx.snapshot, id)?;
            let mut decisions = Decisions::new();
            act(tx, &mut decisions);
            decisions.values().for_each(|decision| tx.record(decision));
            let record = decisions.get(id).map_or(tx.snapshot.record(id), Decision::record);
            Ok((self.describe(tx.snapshot, id, record), decisions.into_keys()))
        };
        let (app, touched) = self.change(plan).await?;
        self.carry_out_here(touched);
        Ok(app)
    }
}
