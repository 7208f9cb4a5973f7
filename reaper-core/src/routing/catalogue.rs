//! Merging the routes of all nodes into one policy for each app.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::{Arc, LazyLock},
};

use chrono_tz::Tz;

use super::{policy::Policy, sources::ServedRoute};
use crate::model::{AppId, EditScope, Origin, Route, RouteId, Schedule, Target};

/// A route as the nodes serve it: in more than one version during a roll-out.
#[derive(Clone, Debug)]
pub(crate) struct Versions {
    pub newest: Arc<Route>,
    pub others: Vec<Arc<Route>>,
    /// Of the newest version. Never `Edited`.
    pub source: Origin,
    /// How much of the route's edit applies to the newest version.
    pub edited: EditScope,
    /// The most that applies to any version.
    pub most_edited: EditScope,
}

impl Versions {
    pub fn origin(&self) -> Origin {
        match self.source {
            Origin::Declared if self.edited != EditScope::Nothing => Origin::Edited,
            source => source,
        }
    }

    pub fn all(&self) -> impl Iterator<Item = &Arc<Route>> {
        std::iter::once(&self.newest).chain(&self.others)
    }
}

/// Every route of the cluster, and every app that they manage.
#[derive(Debug, Default)]
pub(crate) struct Catalogue {
    pub routes: BTreeMap<RouteId, Versions>,
    pub policies: BTreeMap<AppId, Policy>,
    /// The apps of routes whose settings say `enabled = false`.
    pub switched_off: BTreeSet<AppId>,
    /// The app behind each route that leads to one without managing it.
    pub apps_behind: BTreeMap<RouteId, AppId>,
    /// For the apps that only such routes lead to, in case they are being released.
    unwanted: BTreeMap<AppId, Policy>,
}

impl Catalogue {
    /// `served` has the most recent declaration first.
    pub fn merge(served: impl IntoIterator<Item = ServedRoute>, default_zone: Tz) -> Self {
        let mut this = Self::default();
        for served in served {
            this.add_version(served);
        }
        let mut not_managing = Vec::new();
        let with_source = this
            .routes
            .values()
            .flat_map(|versions| versions.all().map(|route| (route, versions.source)));
        for (route, source) in with_source {
            let Some((app, settings)) = route.managed_app() else {
                this.switched_off.extend(route.reaper.as_ref().and_then(|_| route.app()));
                not_managing.push(route.clone());
                continue;
            };
            let policy = this.policies.entry(app).or_default();
            policy.has_declared_route |= source == Origin::Declared;
            policy.is_discovered =
                source == Origin::Discovered && (policy.is_discovered || policy.routes.is_empty());
            policy.routes.reserve_exact(1);
            policy.routes.push(route.clone());
            policy.schedule.absorb(&Schedule::of(settings, default_zone));
        }
        this.link_needs();
        this.merge_settings();
        this.link_other_routes(not_managing);
        this
    }

    fn add_version(&mut self, ServedRoute { route, source, edited }: ServedRoute) {
        let versions = self.routes.entry(route.id.clone()).or_insert_with(|| Versions {
            newest: route.clone(),
            others: Vec::new(),
            source,
            edited,
            most_edited: edited,
        });
        versions.most_edited = versions.most_edited.max(edited);
        if !versions.all().any(|known| Arc::ptr_eq(known, &route) || *known == route) {
            versions.others.push(route);
        }
    }

    fn link_needs(&mut self) {
        let with_needs = self.policies.keys().map(|app| (app, self.needs_of(app)));
        let with_needs = with_needs.filter(|(_, needs)| !needs.is_empty());
        let with_needs: Vec<_> = with_needs.map(|(app, needs)| (app.clone(), needs)).collect();
        for (app, needs) in with_needs {
            let Some(dependent) = self.policies.get_mut(&app) else { continue };
            dependent.needs.clone_from(&needs);
            let schedule = dependent.schedule.clone();
            for needed in needs {
                let policy = self.policies.entry(needed).or_default();
                policy.dependents.push(app.clone());
                policy.schedule.absorb(&schedule);
            }
        }
    }

    /// An app without a route takes after the apps that need it.
    fn merge_settings(&mut self) {
        let governing = self.policies.keys().map(|app| self.governing(app).cloned().collect());
        let governing: Vec<Vec<Arc<Route>>> = governing.collect();
        for (policy, routes) in self.policies.values_mut().zip(governing) {
            policy.take_safest(
                routes.iter().filter_map(|route| Some(&route.reaper.as_ref()?.config)),
            );
        }
    }

    /// A route leads to the app that it names, whose default domain is its target, or that a
    /// managed route has on the same target. A managed app goes before any other.
    fn link_other_routes(&mut self, routes: Vec<Arc<Route>>) {
        let targets = routes.iter().flat_map(|route| &route.targets);
        let mut by_target: HashMap<&Target, Option<AppId>> =
            targets.map(|target| (target, None)).collect();
        for (app, policy) in &self.policies {
            for target in policy.routes.iter().flat_map(|route| &route.targets) {
                if let Some(behind) = by_target.get_mut(target) {
                    *behind = Some(app.clone());
                }
            }
        }
        for route in &routes {
            let by_domain = route.targets.iter().filter_map(Target::default_app);
            let shared = route.targets.iter().filter_map(|target| by_target[target].clone());
            let mut candidates = route.app().into_iter().chain(by_domain).chain(shared);
            let managed = candidates.find(|app| self.policies.contains_key(app));
            let Some(app) = managed.or_else(|| route.app()) else { continue };
            let policy = match self.policies.get_mut(&app) {
                Some(policy) => policy,
                None => self.unwanted.entry(app.clone()).or_insert_with(Policy::unmanaged),
            };
            policy.other_routes.push(route.clone());
            self.apps_behind.insert(route.id.clone(), app);
        }
    }

    /// The app's policy, also if no route manages it any more.
    pub fn policy(&self, app: &AppId) -> &Policy {
        static NO_ROUTE: LazyLock<Policy> = LazyLock::new(Policy::unmanaged);
        self.policies.get(app).or_else(|| self.unwanted.get(app)).unwrap_or(&NO_ROUTE)
    }

    fn needs_of(&self, app: &AppId) -> Vec<AppId> {
        let direct = |app| {
            self.policies.get(app).into_iter().flat_map(Policy::settings).flat_map(|s| &s.needs)
        };
        let mut found = BTreeSet::new();
        let mut next: Vec<&AppId> = direct(app).collect();
        while let Some(needed) = next.pop() {
            let left_alone =
                self.switched_off.contains(needed) && !self.policies.contains_key(needed);
            if needed != app && !left_alone && found.insert(needed) {
                next.extend(direct(needed));
            }
        }
        found.into_iter().cloned().collect()
    }

    /// `app` and the apps that it needs.
    pub fn with_needs<'a>(&'a self, app: &'a AppId) -> impl Iterator<Item = &'a AppId> {
        std::iter::once(app)
            .chain(self.policies.get(app).into_iter().flat_map(|policy| &policy.needs))
    }

    /// `app` and the apps that need it.
    pub fn with_dependents<'a>(&'a self, app: &'a AppId) -> impl Iterator<Item = &'a AppId> {
        std::iter::once(app)
            .chain(self.policies.get(app).into_iter().flat_map(|policy| &policy.dependents))
    }

    /// The routes that give rights over `app`: its own, or its dependents' if it has none, or if
    /// it is not managed those that are switched off.
    pub fn governing<'a>(&'a self, app: &'a AppId) -> impl Iterator<Item = &'a Arc<Route>> {
        let has_own = self.policies.get(app).is_some_and(|policy| !policy.routes.is_empty());
        let apps = self.with_dependents(app).take(if has_own { 1 } else { usize::MAX });
        let managing =
            apps.filter_map(|app| self.policies.get(app)).flat_map(|policy| &policy.routes);
        let others = self.unwanted.get(app).into_iter().flat_map(|policy| &policy.other_routes);
        managing.chain(others.filter(|route| route.reaper.is_some()))
    }
}

#[cfg(test)]
mod tests;
