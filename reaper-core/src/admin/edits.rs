//! Changing the reaper's settings on a route.

use std::collections::BTreeSet;

use super::{
    Admin, AdminError,
    rights::{Access, require},
    routes::RouteDetail,
};
use crate::{
    leader::Transaction,
    model::{
        AppId, Edit, EditScope, Invalid, OwnDeclaration, Route, RouteId, Settings, Slot, Tolerant,
    },
};

const NEEDS: &str = "needs";

impl Admin {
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
            .change(|tx| Ok(self.require_route(Access::Write, tx.snapshot, id)?.newest.clone()))
            .await?;
        let kept =
            || current.reaper.as_ref().map_or_else(|| self.defaults(), |slot| slot.config.clone());
        let mut slot = Slot::from(config.unwrap_or_else(kept));
        slot.enabled = enabled;
        let edited = Route { reaper: Some(slot.clone()), ..Route::clone(&current) }.checked()?;
        if edited.app().is_none() {
            let declared = self.snapshot()?.originals(id).find_map(|route| route.app());
            slot.config.app_id = match declared {
                None if enabled => {
                    Some(self.guess_app(id).await.or_else(|error| current.app().ok_or(error))?)
                }
                declared => declared.or(current.app()),
            };
        }
        if let Some(foreign) = self.foreign_apps(&current, &slot.config).await?.pop() {
            return Err(AdminError::Forbidden(foreign.problem));
        }
        let edit = |tx: &mut Transaction<'_>| {
            let versions = self.require_route(Access::Write, tx.snapshot, id)?;
            if versions.newest != current {
                return Err(AdminError::Conflict(
                    "the route has changed meanwhile: look at it again".to_owned(),
                ));
            }
            require(tx.options.edits, "the host does not allow edits of its routes")?;
            let originals: Vec<_> = tx.snapshot.originals(id).collect();
            let own_slots = || originals.iter().map(|route| route.reaper.as_ref());
            let differs = own_slots().any(|own| own != Some(&slot));
            let keeps_settings =
                own_slots().all(|own| own.is_some_and(|own| own.config == slot.config));
            let edit = Edit {
                slot: Tolerant(slot.clone()),
                scope: if keeps_settings { EditScope::Switch } else { EditScope::Everything },
                made_against: Some(
                    originals.iter().map(|route| OwnDeclaration::of(route)).collect(),
                ),
                ended_at: None,
                by: self.caller.name().to_owned(),
                at: tx.now,
            };
            Ok(tx.set_edit(id, differs.then_some(edit)))
        };
        self.carry_out_here(self.change(edit).await?);
        self.route(id)
    }

    /// Drops the edit of a route, which goes back to what was declared or stored.
    pub async fn revert(&self, id: &RouteId) -> Result<RouteDetail, AdminError> {
        let revert = |tx: &mut Transaction<'_>| {
            self.require_route(Access::Write, tx.snapshot, id)?;
            Ok(tx.set_edit(id, None))
        };
        self.carry_out_here(self.change(revert).await?);
        self.route(id)
    }

    /// The apps in `settings` that the caller may not name on this route, or that the token does not
    /// see, each under its field. A mistyped id would otherwise release the route's real app.
    pub async fn check_apps(
        &self,
        id: &RouteId,
        settings: &Settings,
    ) -> Result<Vec<Invalid>, AdminError> {
        let current = self.require_route(Access::Write, &*self.snapshot()?, id)?.newest.clone();
        if !self.caller.is_super_admin() {
            return self.foreign_apps(&current, settings).await;
        }
        let known: Vec<_> =
            current.reaper.iter().flat_map(|slot| named_apps(&slot.config)).collect();
        let mut new: Vec<_> = named_apps(settings).filter(|named| !known.contains(named)).collect();
        if !new.is_empty() {
            let apps = self.leader.cloud.directory().await?;
            new.retain(|(_, id)| apps.iter().all(|profile| profile.app.id != **id));
        }
        let unseen = |(field, id)| {
            Invalid::new(format!("the token sees no app with the id {id}")).within(field)
        };
        Ok(new.into_iter().map(unseen).collect())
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
    async fn foreign_apps(
        &self,
        current: &Route,
        settings: &Settings,
    ) -> Result<Vec<Invalid>, AdminError> {
        if self.caller.is_super_admin() {
            return Ok(Vec::new());
        }
        let mut own = BTreeSet::new();
        let mut needed = BTreeSet::new();
        for route in self.snapshot()?.originals(&current.id).map(|route| &**route).chain([current])
        {
            own.extend(route.app());
            needed.extend(route.reaper.iter().flat_map(|slot| slot.config.needs.clone()));
        }
        // Needing an app gives less than owning it, so what was only needed cannot become the route's app.
        let is_allowed = |(field, app): &(&str, &AppId)| {
            own.contains(*app) || (*field == NEEDS && needed.contains(*app))
        };
        let mut foreign: Vec<_> = named_apps(settings).filter(|named| !is_allowed(named)).collect();
        if !foreign.is_empty()
            && let Ok(detected) = self.detect(&current.id).await
        {
            foreign.retain(|(_, app)| **app != detected.app_id);
        }
        let refusal = |(field, app)| {
            Invalid::new(format!(
                "only a super admin may name an app that is not this route's own, such as {app}"
            ))
            .within(field)
        };
        Ok(foreign.into_iter().map(refusal).collect())
    }
}

/// Each with the name of its field.
fn named_apps(settings: &Settings) -> impl Iterator<Item = (&'static str, &AppId)> {
    let needs = settings.needs.iter().map(|app| (NEEDS, app));
    settings.app_id.iter().map(|app| ("app_id", app)).chain(needs)
}
