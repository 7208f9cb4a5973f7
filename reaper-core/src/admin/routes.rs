//! Reading routes, editing their settings, and storing new ones.

use std::{collections::BTreeSet, sync::Arc};

use serde::Serialize;
use serde_json::Value;

use super::{Access, Admin, AdminError, NO_SUCH_ROUTE, Origin, rights::require};
use crate::{
    AppId, Invalid, Route, RouteId, Settings, Slot, Timestamp,
    catalogue::Versions,
    leader::{Mirror, Transaction},
    overrides::Edit,
};

/// What [`RouteDetail`] adds to a route. A route that is read may be put back as it is.
const READ_ONLY_KEYS: [&str; 3] = ["origin", "app_id", "edit"];

/// A route, and where its settings come from.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct RouteDetail {
    /// The route, with any edit applied.
    #[serde(flatten)]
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
    pub(super) fn of(versions: &Versions, mirror: &Mirror) -> Self {
        let route = versions.newest.clone();
        let edit =
            mirror.overrides.edits.get(&route.id).filter(|_| versions.origin == Origin::Edited);
        let edit = edit.map(|edit| EditSummary { by: edit.by.clone(), at: edit.at });
        Self { origin: versions.origin, app_id: route.app(), edit, route }
    }
}

impl Admin {
    /// Every route, by id.
    pub fn routes(&self) -> Result<Vec<RouteDetail>, AdminError> {
        let mirror = self.mirror()?;
        Ok(self.readable_routes(&mirror).map(|route| RouteDetail::of(route, &mirror)).collect())
    }

    /// One route.
    pub fn route(&self, id: &RouteId) -> Result<RouteDetail, AdminError> {
        let mirror = self.mirror()?;
        Ok(RouteDetail::of(self.require_route(Access::Read, &mirror, id)?, &mirror))
    }

    /// What the settings given to [`put_route`](Self::put_route) and [`edit`](Self::edit) should start from.
    pub fn defaults(&self) -> Settings {
        self.leader.defaults.lock().clone()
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
            if declarations(tx.mirror, &route.id).next().is_some() {
                return Err(declared(&route.id));
            }
            let others = tx
                .mirror
                .catalogue
                .routes
                .values()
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
            // Without them no request could reach the app, which would then sleep for good.
            for (field, is_empty) in
                [("domains", route.domains.is_empty()), ("targets", route.targets.is_empty())]
            {
                if is_empty {
                    return Err(Invalid::new("at least one is needed")
                        .within(field)
                        .in_route(&route.id)
                        .into());
                }
            }
            Ok(tx.set_stored(&route.id, Some(route.clone())))
        };
        self.see_through(self.change(put).await?);
        self.route(&route.id)
    }

    /// Deletes a stored route, and returns it. Its app is released at once unless another route has it.
    pub async fn delete_route(&self, id: &RouteId) -> Result<RouteDetail, AdminError> {
        let delete = |tx: &mut Transaction<'_>| {
            // Looked up here and not among the routes served, since a declaration may have come to hide it.
            let Some(route) = tx
                .mirror
                .overrides
                .stored
                .get(id)
                .filter(|route| self.caller.may(Access::Read, route))
            else {
                self.require_route(Access::Read, tx.mirror, id)?;
                self.may_store_routes()?;
                return Err(declared(id));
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
        self.see_through(released);
        Ok(detail)
    }

    /// Turns the reaper on or off on a route. Without `config`, its settings are kept.
    ///
    /// With no app named and none in its targets, it takes the declared app, else Detect's, else
    /// the one that it had.
    pub async fn edit(
        &self,
        id: &RouteId,
        enabled: bool,
        config: Option<Settings>,
    ) -> Result<RouteDetail, AdminError> {
        let current = self
            .change(|tx| Ok(self.require_route(Access::Write, tx.mirror, id)?.newest.clone()))
            .await?;
        let kept =
            || current.reaper.as_ref().map_or_else(|| self.defaults(), |slot| slot.config.clone());
        let mut slot = Slot { enabled, config: config.unwrap_or_else(kept) };
        let with =
            |slot: &Slot| Route { reaper: Some(slot.clone()), ..Route::clone(&current) }.checked();
        if with(&slot)?.app().is_none() {
            let declared = declarations(&*self.mirror()?, id).find_map(|route| route.app());
            slot.config.app_id = match declared {
                None if enabled => {
                    Some(self.guess_app(id).await.or_else(|error| current.app().ok_or(error))?)
                }
                declared => declared.or(current.app()),
            };
        }
        self.require_own_apps(&current, &slot.config).await?;
        let edited = Arc::new(with(&slot)?);
        let edit = |tx: &mut Transaction<'_>| {
            let versions = self.require_route(Access::Write, tx.mirror, id)?;
            if versions.newest != current {
                return Err(AdminError::Conflict(
                    "the route has changed meanwhile: look at it again".to_owned(),
                ));
            }
            if versions.origin == Origin::Stored {
                return Ok(tx.set_stored(id, Some(edited.clone())));
            }
            require(tx.options.edits, "the host does not allow edits of its routes")?;
            let against: Vec<_> =
                declarations(tx.mirror, id).map(|route| route.reaper.clone()).collect();
            let differs = against.iter().any(|declared| declared.as_ref() != Some(&slot));
            let edit =
                Edit { slot: slot.clone(), against, by: self.caller.name().to_owned(), at: tx.now };
            Ok(tx.set_edit(id, differs.then_some(edit)))
        };
        self.see_through(self.change(edit).await?);
        self.route(id)
    }

    /// Drops the edit of a route, which goes back to what its host declares.
    pub async fn revert(&self, id: &RouteId) -> Result<RouteDetail, AdminError> {
        self.see_through(
            self.change(|tx| {
                self.require_route(Access::Write, tx.mirror, id).map(|_| tx.set_edit(id, None))
            })
            .await?,
        );
        self.route(id)
    }

    pub(super) fn readable_routes<'a>(
        &'a self,
        mirror: &'a Mirror,
    ) -> impl Iterator<Item = &'a Versions> {
        mirror
            .catalogue
            .routes
            .values()
            .filter(|route| self.caller.may(Access::Read, &route.newest))
    }

    pub(super) fn require_route<'a>(
        &self,
        access: Access,
        mirror: &'a Mirror,
        id: &RouteId,
    ) -> Result<&'a Versions, AdminError> {
        let route = mirror
            .catalogue
            .routes
            .get(id)
            .filter(|route| self.caller.may(Access::Read, &route.newest));
        let route = route.ok_or(NO_SUCH_ROUTE)?;
        require(self.caller.may(access, &route.newest), "this needs the right to write the route")?;
        Ok(route)
    }

    fn may_store_routes(&self) -> Result<(), AdminError> {
        self.caller.require_super_admin()?;
        require(self.options().stored_routes, "the host does not allow stored routes")
    }

    async fn guess_app(&self, id: &RouteId) -> Result<AppId, AdminError> {
        match self.detect(id).await {
            Ok(detected) => Ok(detected.app_id),
            Err(error @ (AdminError::NotFound(_) | AdminError::Conflict(_))) => {
                Err(Invalid::new(format!("is needed, since {error}"))
                    .within("config.app_id")
                    .into())
            }
            Err(error) => Err(error),
        }
    }

    /// Editing one route must not give power over another team's app.
    async fn require_own_apps(
        &self,
        current: &Route,
        settings: &Settings,
    ) -> Result<(), AdminError> {
        if self.caller.is_super_admin() {
            return Ok(());
        }
        let (mut own, mut needed) = (BTreeSet::new(), BTreeSet::new());
        for route in
            declarations(&*self.mirror()?, &current.id).map(|route| &**route).chain([current])
        {
            own.extend(route.app());
            needed.extend(route.reaper.iter().flat_map(|slot| slot.config.needs.clone()));
        }
        // Needing an app gives less than owning it, so what was only needed cannot become the route's app.
        let named = settings
            .app_id
            .iter()
            .chain(settings.needs.iter().filter(|app| !needed.contains(*app)));
        let foreign: Vec<_> = named.filter(|app| !own.contains(*app)).collect();
        let Some(first) = foreign.first() else { return Ok(()) };
        let detected = self.detect(&current.id).await.ok().map(|detected| detected.app_id);
        let refusal = format!(
            "only a super admin may name an app that is not this route's own, such as {first}"
        );
        require(foreign.iter().all(|&app| Some(app) == detected.as_ref()), &refusal)
    }
}

fn declarations<'a>(mirror: &'a Mirror, id: &'a RouteId) -> impl Iterator<Item = &'a Arc<Route>> {
    mirror
        .declared
        .values()
        .filter_map(move |routes| routes.value.iter().find(|route| route.id == *id))
}

fn declared(id: &RouteId) -> AdminError {
    AdminError::Conflict(format!("route `{id}` is declared by the host program"))
}
