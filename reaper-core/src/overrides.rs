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

/// Settings that replace a declared route's own.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Edit {
    pub slot: Slot,
    /// What the nodes declared when it was made. It applies to nothing else: the last change wins.
    pub against: Vec<Option<Slot>>,
    pub by: String,
    pub at: Timestamp,
}

impl Edit {
    pub fn applies_to(&self, declared: &Route) -> bool {
        self.against.contains(&declared.reaper)
    }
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
    /// The route was created through the admin API.
    Stored,
}

impl Overrides {
    /// The routes that a node serves if it declares `declared`. A declared id or domain wins.
    pub fn apply(&self, declared: &[Arc<Route>]) -> Vec<(Arc<Route>, Origin)> {
        let edited = |route: &Arc<Route>| match self.edits.get(&route.id) {
            Some(edit) if edit.applies_to(route) => {
                let reaper = Some(edit.slot.clone());
                (Arc::new(Route { reaper, ..Route::clone(route) }), Origin::Edited)
            }
            _ => (route.clone(), Origin::Declared),
        };
        let mut routes: Vec<_> = declared.iter().map(edited).collect();
        if !self.stored.is_empty() {
            let ids: BTreeSet<_> = declared.iter().map(|route| &route.id).collect();
            let domains: BTreeSet<_> = declared.iter().flat_map(|route| &route.domains).collect();
            let is_free = |route: &&Arc<Route>| {
                !ids.contains(&route.id)
                    && !route.domains.iter().any(|domain| domains.contains(domain))
            };
            routes.extend(
                self.stored.values().filter(is_free).map(|route| (route.clone(), Origin::Stored)),
            );
        }
        routes
    }
}
