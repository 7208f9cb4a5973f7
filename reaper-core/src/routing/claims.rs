//! What the declared and stored routes have, and so no discovered route may take.

use std::collections::{HashMap, HashSet};

use crate::model::{AppId, Domain, Route, RouteId, Target};

#[derive(Default)]
pub(crate) struct Claims<'a> {
    ids: HashSet<&'a RouteId>,
    domains_by_host: HashMap<&'a str, Vec<&'a Domain>>,
    /// Of the routes that name no app.
    targets: HashSet<&'a Target>,
    /// The hosts of the targets that do not tell which app they lead to.
    named_hosts: HashSet<&'a str>,
    apps: HashSet<AppId>,
}

/// What another route has already.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Taken {
    App,
    Id,
    Domain,
}

impl<'a> Claims<'a> {
    /// Whether they are enabled or not.
    pub fn of(routes: impl IntoIterator<Item = &'a Route>) -> Self {
        let mut claims = Self::default();
        for route in routes {
            claims.ids.insert(&route.id);
            for domain in &route.domains {
                claims.domains_by_host.entry(domain.host()).or_default().push(domain);
            }
            for target in &route.targets {
                match target.default_app() {
                    Some(app) => claims.apps.insert(app),
                    None => claims.named_hosts.insert(target.host()),
                };
            }
            match route.app() {
                Some(app) => _ = claims.apps.insert(app),
                None => claims.targets.extend(&route.targets),
            }
            claims.apps.extend(route.reaper.iter().flat_map(|slot| slot.config.needs.clone()));
        }
        claims
    }

    /// Whether it takes an app's domains to know that no route leads to it.
    pub fn need_domains(&self) -> bool {
        !self.named_hosts.is_empty()
    }

    /// `app_domains` are those on which the cloud serves the route's app, as far as they are known.
    pub fn conflict_with(&self, route: &Route, app_domains: &[Domain]) -> Option<Taken> {
        let overlaps = |domain: &Domain| {
            let mut on_same_host = self.domains_by_host.get(domain.host()).into_iter().flatten();
            on_same_host
                .any(|other| other.covers_path(domain.path()) || domain.covers_path(other.path()))
        };
        if route.app().is_some_and(|app| self.apps.contains(&app))
            || route.targets.iter().any(|target| self.targets.contains(target))
            || app_domains.iter().any(|domain| self.named_hosts.contains(domain.host()))
        {
            Some(Taken::App)
        } else if self.ids.contains(&route.id) {
            Some(Taken::Id)
        } else {
            route.domains.iter().any(overlaps).then_some(Taken::Domain)
        }
    }
}
