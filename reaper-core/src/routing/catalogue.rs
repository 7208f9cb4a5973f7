//! Merging the routes of all nodes into one policy for each app.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use chrono_tz::Tz;

use super::policy::Policy;
use crate::model::{AppId, Origin, Route, RouteId};

/// A route as the nodes serve it: in more than one version during a roll-out.
#[derive(Clone, Debug)]
pub(crate) struct Versions {
    pub newest: Arc<Route>,
    pub others: Vec<Arc<Route>>,
    /// That of the newest version.
    pub origin: Origin,
    /// An edit applies to some version.
    pub edited: bool,
}

impl Versions {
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
}

impl Catalogue {
    /// `served` has the most recent declaration first.
    pub fn merge(served: impl IntoIterator<Item = (Arc<Route>, Origin)>, default_zone: Tz) -> Self {
        let mut this = Self::default();
        for (route, origin) in served {
            let first =
                || Versions { newest: route.clone(), others: Vec::new(), origin, edited: false };
            let versions = this.routes.entry(route.id.clone()).or_insert_with(first);
            versions.edited |= origin == Origin::Edited;
            if !versions.all().any(|known| Arc::ptr_eq(known, &route) || *known == route) {
                versions.others.push(route);
            }
        }
        for route in this.routes.values().flat_map(Versions::all) {
            let Some((app, settings)) = route.managed_app() else {
                this.switched_off.extend(route.reaper.as_ref().and_then(|_| route.app()));
                continue;
            };
            let policy = this.policies.entry(app).or_default();
            policy.routes.reserve_exact(1);
            policy.routes.push(route.clone());
            policy.lengthen(settings.grace_period, settings.fail_timeout);
            for &range in &settings.must_be_up_at {
                policy.schedule.add(range, settings.timezone.unwrap_or(default_zone));
            }
        }
        this.link_needs();
        this
    }

    fn link_needs(&mut self) {
        let closures = self.policies.keys().map(|app| (app, self.needs_of(app)));
        let closures: Vec<_> = closures
            .filter(|(_, needs)| !needs.is_empty())
            .map(|(app, needs)| (app.clone(), needs))
            .collect();
        for (app, needs) in closures {
            let Some(dependent) = self.policies.get_mut(&app) else { continue };
            dependent.needs.clone_from(&needs);
            let Policy { grace_period, fail_timeout, .. } = *dependent;
            let schedule = dependent.schedule.clone();
            for needed in needs {
                let policy = self.policies.entry(needed).or_default();
                policy.dependents.push(app.clone());
                policy.schedule.absorb(&schedule);
                if policy.routes.is_empty() {
                    policy.lengthen(grace_period, fail_timeout);
                }
            }
        }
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

    /// The routes that give rights over `app`: its own, or its dependents' if it has none.
    pub fn governing<'a>(&'a self, app: &'a AppId) -> impl Iterator<Item = &'a Arc<Route>> {
        let has_own = self.policies.get(app).is_some_and(|policy| !policy.routes.is_empty());
        let apps = self.with_dependents(app).take(if has_own { 1 } else { usize::MAX });
        apps.filter_map(|app| self.policies.get(app)).flat_map(|policy| &policy.routes)
    }
}

#[cfg(test)]
mod tests;
