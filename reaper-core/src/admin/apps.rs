//! Reading apps and their history.

use std::collections::BTreeSet;

use http::StatusCode;

use super::{Admin, AdminError, rights::Access};
use crate::{
    leader::Snapshot,
    model::{App, AppId, AppRecord, Failure, Phase, Transition},
};

impl Admin {
    /// Every app that the reaper manages, by id.
    pub fn apps(&self) -> Result<Vec<App>, AdminError> {
        let snapshot = self.snapshot()?;
        let known = snapshot.known_apps().into_iter();
        let readable = known.filter(|app| self.caller.reads_app(&snapshot, app));
        Ok(readable.map(|app| self.describe(&snapshot, app, snapshot.record(app))).collect())
    }

    /// One app.
    pub fn app(&self, id: &AppId) -> Result<App, AdminError> {
        let snapshot = self.snapshot()?;
        self.caller.require_app(Access::Read, &snapshot, id)?;
        Ok(self.describe(&snapshot, id, snapshot.record(id)))
    }

    /// The app that has this id or name, or that the route with this id leads to. It looks only at
    /// what the caller can read, so nothing else can make a name ambiguous.
    pub fn find_app(&self, name: &str) -> Result<AppId, AdminError> {
        let snapshot = self.snapshot()?;
        let is_readable = |app: &AppId| self.caller.require_past(&snapshot, app).is_ok();
        if let Some(id) = name.parse().ok().filter(is_readable) {
            return Ok(id);
        }
        let route = snapshot.catalogue.routes.get(name).map(|route| &route.newest);
        let behind_route =
            route.filter(|route| self.caller.may(Access::Read, route)).and_then(|route| {
                snapshot.catalogue.apps_behind.get(&route.id).cloned().or_else(|| route.app())
            });
        let named = snapshot
            .apps
            .iter()
            .filter(|(_, record)| record.value.cloud.name.as_deref() == Some(name));
        let mut found: BTreeSet<_> =
            named.map(|(app, _)| app.clone()).chain(behind_route).filter(is_readable).collect();
        // A review app that is made again has the name of one that was deleted.
        if found.iter().any(|app| snapshot.knows(app)) {
            found.retain(|app| snapshot.knows(app));
        }
        if found.len() > 1 {
            let ids: Vec<_> = found.iter().map(AppId::as_str).collect();
            return Err(AdminError::Conflict(format!(
                "several apps go by this name: use one of their ids, {}",
                ids.join(", ")
            )));
        }
        found.pop_first().ok_or(super::NO_SUCH_APP)
    }

    /// An app's transitions, latest first, also after its release.
    pub async fn history(&self, id: &AppId) -> Result<Vec<Transition>, AdminError> {
        self.caller.require_past(&*self.snapshot()?, id)?;
        let mut history = self.leader.replica.history(id).await?;
        let snapshot = self.snapshot()?;
        for transition in &mut history {
            self.caller.hide_foreign_visitor(&mut transition.woken_by, &snapshot);
        }
        Ok(history)
    }

    /// For an app that answers but is not ready: its ready path, and the status that this gives now.
    pub async fn ready_path_status(
        &self,
        id: &AppId,
    ) -> Result<Option<(String, StatusCode)>, AdminError> {
        let probe = {
            let snapshot = self.snapshot()?;
            self.caller.require_app(Access::Read, &snapshot, id)?;
            let phase = snapshot.record(id).phase;
            let answers = phase == Phase::Failed(Failure::NotReady)
                || phase.boot().is_some_and(|boot| boot.answers);
            snapshot.catalogue.policy(id).probe().filter(|_| answers)
        };
        let Some(probe) = probe else { return Ok(None) };
        let status = self.leader.cloud.probe_status(&probe).await;
        Ok(probe.ready_path.zip(status))
    }

    pub(super) fn describe(&self, snapshot: &Snapshot, id: &AppId, record: &AppRecord) -> App {
        let mut app = snapshot.describe(
            id,
            record,
            self.now(),
            self.options(),
            self.leader.replica.clock_jumped_at(),
        );
        self.caller.hide_foreign_routes(&mut app, snapshot);
        app
    }
}
