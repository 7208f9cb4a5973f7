//! Storing a change of routes, together with the releases that it causes.

use std::{collections::BTreeMap, sync::Arc};

use super::{keys::Key, transaction::Transaction};
use crate::model::{
    AppId, Discovered, Edit, ExchangedRoute, Findings, Origin, Overrides, Route, RouteId, Timestamp,
};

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
        self.release_orphans(&overrides, &BTreeMap::new())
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
        self.release_orphans(&overrides, &BTreeMap::new())
    }

    /// `deleted` has the time since which each app that is gone has been missing.
    pub fn set_discovered(
        &mut self,
        findings: Findings,
        deleted: &BTreeMap<AppId, Timestamp>,
    ) -> Vec<AppId> {
        let snapshot = self.snapshot;
        self.put(Key::Discovered, &findings);
        let mut overrides = Overrides::clone(&snapshot.overrides);
        overrides.discovered = Arc::new(Discovered::from(findings));
        // An edit goes with its route, and never passes to another app of the same name.
        let app_of = |overrides: &Overrides, id| overrides.discovered.routes.get(id)?.app();
        for id in snapshot.overrides.edits.keys() {
            let route = snapshot.catalogue.routes.get(id);
            if route.is_some_and(|route| route.source == Origin::Discovered)
                && app_of(&snapshot.overrides, id) != app_of(&overrides, id)
            {
                self.delete(Key::Edit(id));
                overrides.edits.remove(id);
            }
        }
        self.release_orphans(&overrides, deleted)
    }

    /// An app that loses its last route in this way is released without the usual wait.
    fn release_orphans(
        &mut self,
        overrides: &Overrides,
        deleted: &BTreeMap<AppId, Timestamp>,
    ) -> Vec<AppId> {
        self.change_roster();
        let snapshot = self.snapshot;
        let after = snapshot.catalogue_with(overrides, self.options);
        let orphans =
            snapshot.catalogue.policies.keys().filter(|app| !after.policies.contains_key(*app));
        let release = |app: &AppId| {
            let mut decision = self.decision(app);
            if let Some(&since) = deleted.get(app) {
                decision.note_gone(since);
            }
            decision.release();
            self.record(&decision);
            app.clone()
        };
        orphans.map(release).collect()
    }
}
