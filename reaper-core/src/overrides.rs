//! What admins have changed on top of the routes that hosts declare.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use serde::{Deserialize, Serialize};

use crate::{Route, RouteId, Slot, Timestamp};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Overrides {
    pub stored: BTreeMap<RouteId, Arc<Route>>,
    pub edits: BTreeMap<RouteId, Edit>,
}

/// Settings that replace a route's own.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Edit {
    pub slot: Slot,
    /// What was declared or stored when it was made. It applies to nothing else: the last change wins.
    pub against: Vec<Option<Slot>>,
    pub by: String,
    pub at: Timestamp,
}

/// Where a route's current settings come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    /// The host program.
    Declared,
    /// An edit that overrides the host program's.
    Edited,
    /// The route was created through the admin API, and may have been edited since.
    Stored,
}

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
        let edit = self.edits.get(&route.id).filter(|edit| edit.against.contains(&route.reaper))?;
        Some(Arc::new(Route { reaper: Some(edit.slot.clone()), ..route.clone() }))
    }
}
