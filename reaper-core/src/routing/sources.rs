//! The routes that a node serves: those that it declares, then the stored ones, then the
//! discovered ones, each with its edit.

use std::{collections::BTreeSet, sync::Arc};

use super::claims::Claims;
use crate::model::{EditScope, Origin, Overrides, Route};

/// A route as a node serves it.
pub(crate) struct ServedRoute {
    pub route: Arc<Route>,
    /// Never `Edited`.
    pub source: Origin,
    /// How much of the route's edit applies. `Nothing` if it has none.
    pub edited: EditScope,
}

impl Overrides {
    /// The routes that a node serves if it declares `declared`.
    pub fn apply(&self, declared: &[Arc<Route>]) -> Vec<ServedRoute> {
        let mut routes = self.declared_and_stored(declared);
        if self.discovered.routes.is_empty() {
            return routes;
        }
        // The next sweep drops a discovered route that is in another's way. It gives way at once.
        let edited = routes.iter().map(|served| &served.route);
        let claims =
            Claims::of(edited.chain(declared).chain(self.stored.values()).map(|route| &**route));
        let discovered = self.discovered.routes.values();
        let free = discovered.filter(|route| claims.conflict_with(route, &[]).is_none());
        let discovered: Vec<_> =
            free.map(|route| self.with_edit(route, Origin::Discovered)).collect();
        routes.extend(discovered);
        routes
    }

    /// A declared id or domain wins.
    fn declared_and_stored(&self, declared: &[Arc<Route>]) -> Vec<ServedRoute> {
        let mut routes: Vec<_> =
            declared.iter().map(|route| self.with_edit(route, Origin::Declared)).collect();
        if self.stored.is_empty() {
            return routes;
        }
        let ids: BTreeSet<_> = declared.iter().map(|route| &route.id).collect();
        let taken: BTreeSet<_> = declared.iter().flat_map(|route| &route.domains).collect();
        for stored in self.stored.values().filter(|route| !ids.contains(&route.id)) {
            let mut served = self.with_edit(stored, Origin::Stored);
            if stored.domains.iter().any(|domain| taken.contains(domain)) {
                Arc::make_mut(&mut served.route).domains.retain(|domain| !taken.contains(domain));
            }
            // With no domain left, it would only keep its app asleep.
            if !served.route.domains.is_empty() {
                routes.push(served);
            }
        }
        routes
    }

    fn with_edit(&self, original: &Arc<Route>, source: Origin) -> ServedRoute {
        let mut route = original.clone();
        let Some(edit) = self.edits.get(&route.id) else {
            return ServedRoute { route, source, edited: EditScope::Nothing };
        };
        let edited = edit.scope_on(original);
        match edited {
            EditScope::Nothing => {}
            EditScope::Switch => {
                if let Some(slot) = &mut Arc::make_mut(&mut route).reaper {
                    slot.enabled = edit.slot.0.enabled;
                }
            }
            EditScope::Everything => Arc::make_mut(&mut route).reaper = Some(edit.slot.0.clone()),
        }
        ServedRoute { route, source, edited }
    }
}
