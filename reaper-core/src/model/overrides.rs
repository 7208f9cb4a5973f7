//! What admins and discovery have added on top of the routes that hosts declare.

use std::{collections::BTreeMap, sync::Arc};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    id::RouteId,
    route::{Audience, Discovered, ExchangedRoute, Route, Slot, Tolerant},
    time::Timestamp,
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "ExchangedOverrides", into = "ExchangedOverrides")]
pub(crate) struct Overrides {
    pub stored: BTreeMap<RouteId, Arc<Route>>,
    pub edits: BTreeMap<RouteId, Edit>,
    pub discovered: Arc<Discovered>,
}

/// A worker leaves out what only a newer node can read, and serves the rest.
#[derive(Serialize, Deserialize)]
struct ExchangedOverrides {
    stored: BTreeMap<RouteId, ExchangedRoute>,
    edits: BTreeMap<RouteId, Value>,
    #[serde(default)]
    discovered: Value,
}

impl From<ExchangedOverrides> for Overrides {
    fn from(received: ExchangedOverrides) -> Self {
        let stored = received.stored.into_iter().filter_map(|(id, route)| match route {
            ExchangedRoute::Readable(route) => Some((id, route)),
            ExchangedRoute::Unreadable(_) => None,
        });
        let edits = received.edits.into_iter();
        let edits = edits.filter_map(|(id, edit)| Some((id, Edit::deserialize(edit).ok()?)));
        let discovered = Arc::new(Discovered::deserialize(received.discovered).unwrap_or_default());
        Self { stored: stored.collect(), edits: edits.collect(), discovered }
    }
}

impl From<Overrides> for ExchangedOverrides {
    fn from(overrides: Overrides) -> Self {
        let stored =
            overrides.stored.into_iter().map(|(id, route)| (id, ExchangedRoute::Readable(route)));
        let edits = overrides.edits.into_iter().map(|(id, edit)| (id, json!(edit)));
        let discovered = json!(overrides.discovered.findings);
        Self { stored: stored.collect(), edits: edits.collect(), discovered }
    }
}

/// What an admin has set in place of a route's own `reaper` table.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Edit {
    pub slot: Tolerant<Slot>,
    #[serde(default)]
    pub scope: EditScope,
    /// The route's own declarations when it was made: several, if nodes disagreed. An edit from
    /// version 0.1 has none, and takes the first that is seen.
    pub made_against: Option<Vec<OwnDeclaration>>,
    /// When a change of the route's own declaration ended it, or all of it but its switch.
    pub ended_at: Option<Timestamp>,
    pub by: String,
    pub at: Timestamp,
}

/// How much of an edit's slot is in force.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum EditScope {
    /// It has ended, and is kept for a while so that admins can be told.
    Nothing,
    /// Only `enabled`. The settings are the route's own.
    Switch,
    #[default]
    Everything,
}

/// The parts of a route whose change ends an edit. What it inherits is not among them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct OwnDeclaration {
    enabled: Option<bool>,
    settings: Option<Value>,
    targets: Vec<String>,
    audience: Audience,
}

impl OwnDeclaration {
    pub fn of(route: &Route) -> Self {
        Self {
            enabled: route.reaper.as_ref().map(|slot| slot.enabled),
            settings: route.reaper.as_ref().map(Slot::own_settings),
            targets: route.targets.iter().map(ToString::to_string).collect(),
            audience: Audience::of(route),
        }
    }
}

impl Edit {
    /// How much of it applies to a route that is now declared as `original`.
    pub fn scope_on(&self, original: &Route) -> EditScope {
        let Some(made_against) = &self.made_against else { return self.scope };
        let now = OwnDeclaration::of(original);
        // Whoever disabled a route must not find its app stopped because something else changed.
        let stays_off =
            !self.slot.0.enabled && made_against.iter().any(|then| then.enabled == now.enabled);
        if made_against.contains(&now) {
            self.scope
        } else if stays_off {
            self.scope.min(EditScope::Switch)
        } else {
            EditScope::Nothing
        }
    }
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
    /// A discovery rule gave the route, which may have been edited since.
    Discovered,
}
