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
        self.require_own_apps(&current, &slot.config).await?;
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
        let mut own = BTreeSet::new();
        let mut needed = BTreeSet::new();
        for route in self.snapshot()?.originals(&current.id).map(|route| &**route).chain([current])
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
