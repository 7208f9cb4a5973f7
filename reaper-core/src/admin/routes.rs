//! Reading routes, and storing new ones.

use std::sync::Arc;

use serde::Serialize;
use serde_json::Value;

use super::{
    Admin, AdminError,
    rights::{Access, require},
};
use crate::{
    leader::{Key, Snapshot, Transaction},
    model::{AppId, EditScope, Invalid, Origin, Route, RouteId, Settings, Timestamp},
    routing::Versions,
};

/// What [`RouteDetail`] adds to a route. A route that is read may be put back as it is.
const READ_ONLY_KEYS: [&str; 3] = ["origin", "app_id", "edit"];

/// A route, and where its settings come from.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct RouteDetail {
    /// The route, with any edit applied.
    #[serde(flatten)]
    #[cfg_attr(feature = "openapi", schema(value_type = Route))]
    pub route: Arc<Route>,
    /// Where its settings come from.
    pub origin: Origin,
    /// The app that it names or leads to, whether or not the reaper is on.
    pub app_id: Option<AppId>,
    /// The edit that overrides its declaration.
    pub edit: Option<EditSummary>,
}

/// Who overrode a declaration, and when.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct EditSummary {
    /// The caller's name.
    pub by: String,
    /// When.
    pub at: Timestamp,
}

impl RouteDetail {
    pub(super) fn of(versions: &Versions, snapshot: &Snapshot) -> Self {
        let route = versions.newest.clone();
        let edit = snapshot
            .overrides
            .edits
            .get(&route.id)
            .filter(|_| versions.edited != EditScope::Nothing);
        let edit = edit.map(|edit| EditSummary { by: edit.by.clone(), at: edit.at });
        Self { origin: versions.origin(), app_id: route.app(), edit, route }
    }
}

impl Admin {
    /// Every route, by id.
    pub fn routes(&self) -> Result<Vec<RouteDetail>, AdminError> {
        let snapshot = self.snapshot()?;
        Ok(self.readable_routes(&snapshot).map(|route| RouteDetail::of(route, &snapshot)).collect())
    }

    /// One route.
    pub fn route(&self, id: &RouteId) -> Result<RouteDetail, AdminError> {
        let snapshot = self.snapshot()?;
        Ok(RouteDetail::of(self.require_route(Access::Read, &snapshot, id)?, &snapshot))
    }

    /// What the settings given to [`put_route`](Self::put_route) and [`edit`](Self::edit) should start from.
    pub fn defaults(&self) -> Settings {
        self.defaults.lock().clone()
    }

    /// Reads a route to be stored under `id`, which the JSON need not repeat.
    pub fn read_route(&self, id: &RouteId, mut json: Value) -> Result<Route, Invalid> {
        if let Some(fields) = json.as_object_mut() {
            // Anywhere else, a stray `app_id` is a setting in the wrong place, and is refused.
            if fields.contains_key("origin") {
                fields.retain(|key, _| !READ_ONLY_KEYS.contains(&key.as_str()));
            }
            if *fields.entry("id").or_insert(id.as_str().into()) != id.as_str() {
                return Err(Invalid::new(format!("differs from the id in the address, `{id}`"))
                    .within("id"));
            }
        }
        Route::from_json(&json, &self.defaults())
    }

    /// Creates or replaces a stored route, on every node.
    pub async fn put_route(&self, route: &Route) -> Result<RouteDetail, AdminError> {
        self.may_store_routes()?;
        let route = Arc::new(route.checked()?);
        let put = |tx: &mut Transaction<'_>| {
            if tx.snapshot.is_declared(&route.id) {
                return Err(declared(&route.id));
            }
            let others = tx
                .snapshot
                .catalogue
                .routes
                .values()
                .filter(|other| other.source != Origin::Discovered)
                .flat_map(Versions::all)
                .filter(|other| other.id != route.id);
            for other in others {
                if let Some(domain) =
                    other.domains.iter().find(|domain| route.domains.contains(domain))
                {
                    return Err(AdminError::Conflict(format!(
                        "route `{}` has the domain {domain}",
                        other.id
                    )));
                }
            }
            route.check_reachable()?;
            Ok(tx.set_stored(&route.id, Some(route.clone())))
        };
        self.carry_out_here(self.change(put).await?);
        self.route(&route.id)
    }

    /// Deletes a stored route, and returns it. Its app is released at once unless another route has it.
    pub async fn delete_route(&self, id: &RouteId) -> Result<RouteDetail, AdminError> {
        let delete = |tx: &mut Transaction<'_>| {
            // Looked up here and not among the routes served, since a declaration may have come to hide it.
            let is_unreadable = tx.snapshot.is_unreadable(&Key::Stored(id).to_string());
            let blank = is_unreadable.then(|| Arc::new(Route::new(id.clone())));
            let stored = tx.snapshot.overrides.stored.get(id).or(blank.as_ref());
            let Some(route) = stored.filter(|route| self.caller.may(Access::Read, route)) else {
                let source = self.require_route(Access::Read, tx.snapshot, id)?.source;
                self.may_store_routes()?;
                return Err(if source == Origin::Discovered {
                    discovered(id)
                } else {
                    declared(id)
                });
            };
            self.may_store_routes()?;
            let detail = RouteDetail {
                route: route.clone(),
                origin: Origin::Stored,
                app_id: route.app(),
                edit: None,
            };
            Ok((detail, tx.set_stored(id, None)))
        };
        let (detail, released) = self.change(delete).await?;
        self.carry_out_here(released);
        Ok(detail)
    }

    pub(super) fn readable_routes<'a>(
        &'a self,
        snapshot: &'a Snapshot,
    ) -> impl Iterator<Item = &'a Versions> {
        snapshot
            .catalogue
            .routes
            .values()
            .filter(|route| self.caller.may(Access::Read, &route.newest))
    }

    pub(super) fn require_route<'a>(
        &self,
        access: Access,
        snapshot: &'a Snapshot,
        id: &RouteId,
    ) -> Result<&'a Versions, AdminError> {
        let route = snapshot
            .catalogue
            .routes
            .get(id)
            .filter(|route| self.caller.may(Access::Read, &route.newest));
        let route = route.ok_or(super::NO_SUCH_ROUTE)?;
        require(self.caller.may(access, &route.newest), "this needs the right to write the route")?;
        Ok(route)
    }

    fn may_store_routes(&self) -> Result<(), AdminError> {
        self.caller.require_super_admin()?;
        require(self.options().stored_routes, "the host does not allow stored routes")
    }
}

fn declared(id: &RouteId) -> AdminError {
    AdminError::Conflict(format!("route `{id}` is declared by the host program"))
}

fn discovered(id: &RouteId) -> AdminError {
    AdminError::Conflict(format!(
        "route `{id}` was discovered, and goes with its app: disable it instead"
    ))
}
