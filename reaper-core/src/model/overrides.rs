//! What admins have changed on top of the routes that hosts declare.

use std::{collections::BTreeMap, sync::Arc};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    id::RouteId,
    route::{ReceivedRoute, Route, Slot, Tolerant},
    time::Timestamp,
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "ReceivedOverrides")]
pub(crate) struct Overrides {
    pub stored: BTreeMap<RouteId, Arc<Route>>,
    pub edits: BTreeMap<RouteId, Edit>,
}

/// A worker leaves out what only a newer node can read, and serves the rest.
#[derive(Deserialize)]
struct ReceivedOverrides {
    stored: BTreeMap<RouteId, ReceivedRoute>,
    edits: BTreeMap<RouteId, Value>,
}

impl From<ReceivedOverrides> for Overrides {
    fn from(received: ReceivedOverrides) -> Self {
        let stored = received.stored.into_iter().filter_map(|(id, route)| match route {
            ReceivedRoute::Readable(route) => Some((id, route)),
            ReceivedRoute::Unreadable(_) => None,
        });
        let edits = received.edits.into_iter();
        let edits = edits.filter_map(|(id, edit)| Some((id, Edit::deserialize(edit).ok()?)));
        Self { stored: stored.collect(), edits: edits.collect() }
    }
}

/// Settings that replace a route's own.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Edit {
    pub slot: Tolerant<Slot>,
    /// What was declared or stored when it was made. It applies to nothing else: the last change wins.
    pub against: Vec<Option<Tolerant<Slot>>>,
    pub by: String,
    pub at: Timestamp,
}

/// Where a route's current settings come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Origin {
    /// The host program.
    Declared,
    /// An edit that overrides the host program's.
    Edited,
    /// The route was created through the admin API, and may have been edited since.
    Stored,
}
