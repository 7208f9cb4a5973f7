//! Reading apps and their history.

use super::{Admin, AdminError, rights::Access};
use crate::{
    leader::Snapshot,
    model::{App, AppId, AppRecord, Transition},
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

    /// An app's transitions, latest first, also after its release.
    pub async fn history(&self, id: &AppId) -> Result<Vec<Transition>, AdminError> {
        self.caller.require_past(&*self.snapshot()?, id)?;
        Ok(self.leader.replica.history(id).await?)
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
