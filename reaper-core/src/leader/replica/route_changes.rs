//! Storing an admin's change of routes, together with the releases that it causes.

use std::sync::Arc;

use super::{keys::Key, transaction::Transaction};
use crate::model::{AppId, Edit, ExchangedRoute, Overrides, Route, RouteId};

/// Each of these gives the apps that the change releases.
impl Transaction<'_> {
    pub fn set_stored(&mut self, id: &RouteId, route: Option<Arc<Route>>) -> Vec<AppId> {
        let mut overrides = Overrides::clone(&self.snapshot.overrides);
        // An edit under this id is the declared route's, if there is one.
        if !self.snapshot.is_declared(id) && overrides.edits.remove(id).is_some() {
            self.delete(Key::Edit(id));
        }
        if let Some(route) = route {
            self.put(Key::Stored(id), &ExchangedRoute::Readable(route.clone()));
            overrides.stored.insert(id.clone(), route);
        } else {
            self.delete(Key::Stored(id));
            overrides.stored.remove(id);
        }
        self.release_orphans(&overrides)
    }

    pub fn set_edit(&mut self, id: &RouteId, edit: Option<Edit>) -> Vec<AppId> {
        let mut overrides = Overrides::clone(&self.snapshot.overrides);
        if let Some(edit) = edit {
            self.put(Key::Edit(id), &edit);
            overrides.edits.insert(id.clone(), edit);
        } else {
            self.delete(Key::Edit(id));
            overrides.edits.remove(id);
        }
        self.release_orphans(&overrides)
    }

    /// An app that loses its last route to an admin's change is released without the usual wait.
    fn release_orphans(&mut self, overrides: &Overrides) -> Vec<AppId> {
        self.change_roster();
        let snapshot = self.snapshot;
        let after = snapshot.catalogue_with(overrides, self.options);
        let orphans =
            snapshot.catalogue.policies.keys().filter(|app| !after.policies.contains_key(*app));
        let release = |app: &AppId| {
            let mut decision = self.decision(app);
            decision.release();
            self.record(&decision);
            app.clone()
        };
        orphans.map(release).collect()
    }
}
