//! The routes that a node serves: those that it declares, with their edits, then the stored ones.

use std::{collections::BTreeSet, sync::Arc};

use crate::model::{Origin, Overrides, Route, Tolerant};

impl Overrides {
    /// The routes that a node serves if it declares `declared`. A declared id or domain wins.
    pub fn apply(&self, declared: &[Arc<Route>]) -> Vec<(Arc<Route>, Origin)> {
        let serve = |route: &Arc<Route>| match self.edited(route) {
            Some(edited) => (edited, Origin::Edited),
            None => (route.clone(), Origin::Declared),
        };
        let mut routes: Vec<_> = declared.iter().map(serve).collect();
        if !self.stored.is_empty() {
            let ids: BTreeSet<_> = declared.iter().map(|route| &route.id).collect();
            let taken: BTreeSet<_> = declared.iter().flat_map(|route| &route.domains).collect();
            for stored in self.stored.values().filter(|route| !ids.contains(&route.id)) {
                let mut route = self.edited(stored).unwrap_or_else(|| stored.clone());
                if route.domains.iter().any(|domain| taken.contains(domain)) {
                    Arc::make_mut(&mut route).domains.retain(|domain| !taken.contains(domain));
                }
                // With no domain left, it would only keep its app asleep.
                routes.extend((!route.domains.is_empty()).then_some((route, Origin::Stored)));
            }
        }
        routes
    }

    fn edited(&self, route: &Route) -> Option<Arc<Route>> {
        let edit = self
            .edits
            .get(&route.id)
            .filter(|edit| edit.against.contains(&route.reaper.clone().map(Tolerant)))?;
        Some(Arc::new(Route { reaper: Some(edit.slot.0.clone()), ..route.clone() }))
    }
}
