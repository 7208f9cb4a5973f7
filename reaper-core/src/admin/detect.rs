//! Finding the app behind a route from its addresses.

use std::collections::BTreeSet;

use serde::Serialize;

use super::{Admin, AdminError, rights::Access};
use crate::{
    model::{AppId, Domain, OwnerId, Route, RouteId},
    ports::cloud::{Condition, Profile},
};

const NO_MATCH: AdminError =
    AdminError::NotFound("no app has one of this route's targets or domains");

/// The app behind a route.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Detected {
    /// The app.
    pub app_id: AppId,
    /// Its owner, if the token sees the app.
    pub owner_id: Option<OwnerId>,
    /// Its name, likewise.
    pub name: Option<String>,
}

/// An app that the token sees, managed or not.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct CloudApp {
    /// The app.
    pub app_id: AppId,
    /// Its owner.
    pub owner_id: OwnerId,
    /// Its name.
    pub name: String,
    /// Its state, in the cloud's own words.
    pub clever_state: String,
    /// The domains on which the platform serves it.
    #[cfg_attr(feature = "openapi", schema(value_type = Vec<String>))]
    pub domains: Vec<Domain>,
}

impl Admin {
    /// Every app that the token sees, read afresh.
    pub async fn cloud_apps(&self) -> Result<Vec<CloudApp>, AdminError> {
        self.caller.require_super_admin()?;
        let app = |Profile { app, domains, .. }: Profile| CloudApp {
            app_id: app.id,
            owner_id: app.owner,
            name: app.name,
            clever_state: app.raw_state,
            domains,
        };
        Ok(self.leader.cloud.directory().await?.iter().cloned().map(app).collect())
    }

    /// The app whose domain is a target of the route, or else one of the route's own domains.
    pub async fn detect(&self, id: &RouteId) -> Result<Detected, AdminError> {
        let route = self.require_route(Access::Write, &*self.snapshot()?, id)?.newest.clone();
        // Always afresh: an old list could name an app that has since been replaced.
        match self.leader.cloud.directory().await {
            Ok(apps) => detect(&route, &apps),
            // A default domain names its app without any list.
            Err(error) => detect(&route, &[]).map_err(|_| error.into()),
        }
    }

    /// The domains on which the app can be reached without passing through any route, as last read.
    pub fn bypassing_domains(&self, id: &AppId) -> Result<Vec<Domain>, AdminError> {
        let snapshot = self.snapshot()?;
        self.caller.require_app(Access::Read, &snapshot, id)?;
        let domains = snapshot.record(id).cloud.domains.iter();
        let domains = domains.filter_map(|domain| domain.parse().ok()).collect();
        Ok(snapshot.catalogue.policy(id).unwatched_domains(id, domains))
    }
}

fn detect(route: &Route, apps: &[Profile]) -> Result<Detected, AdminError> {
    let by_default_domain = route.targets.iter().find_map(|target| target.default_app());
    let app_id = match by_default_domain {
        Some(app) => app,
        None => {
            match closest(route.targets.iter().map(|target| (target.host(), target.path())), apps)?
            {
                Some(app) => app,
                None => closest(
                    route.domains.iter().map(|domain| (domain.host(), domain.path())),
                    apps,
                )?
                .ok_or(NO_MATCH)?,
            }
        }
    };
    let listing = apps.iter().map(|profile| &profile.app).find(|listing| listing.id == app_id);
    Ok(Detected {
        owner_id: listing.map(|app| app.owner.clone()),
        name: listing.map(|app| app.name.clone()),
        app_id,
    })
}

/// The app with the domain that fits one of the addresses best, as the platform would route it.
fn closest<'a>(
    addresses: impl Iterator<Item = (&'a str, &'a str)>,
    apps: &[Profile],
) -> Result<Option<AppId>, AdminError> {
    let mut fits = Vec::new();
    for (host, path) in addresses {
        // The app that hosts this reaper has the route's public domains, and is barred.
        for profile in
            apps.iter().filter(|profile| !matches!(profile.app.condition, Condition::Barred(_)))
        {
            for domain in profile.domains.iter().filter(|domain| domain.covers_host(host)) {
                let prefix = domain.covers_path(path).then_some(domain.path().len());
                fits.push(((!domain.is_wildcard(), domain.host().len(), prefix), &profile.app.id));
            }
        }
    }
    let best = fits.iter().map(|(fit, _)| *fit).max();
    let tied: BTreeSet<_> =
        fits.iter().filter(|(fit, _)| Some(*fit) == best).map(|&(_, app)| app).collect();
    if tied.len() > 1 {
        let names: Vec<_> = tied.iter().map(|app| app.as_str()).collect();
        return Err(AdminError::Conflict(format!(
            "several apps fit equally well: {}",
            names.join(", ")
        )));
    }
    Ok(tied.first().copied().cloned())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::ports::cloud::Listing;

    fn profile(id: &str, domains: &[&str]) -> Profile {
        let condition =
            if id == "app_host" { Condition::Barred(String::new()) } else { Condition::Running };
        let id = id.parse().unwrap();
        let owner = "orga_1".parse().unwrap();
        let app = Listing { id, owner, name: String::new(), condition, raw_state: String::new() };
        Profile {
            app,
            domains: domains.iter().map(|domain| domain.parse().unwrap()).collect(),
            size: None,
        }
    }

    #[test]
    fn the_best_fitting_domain_wins_and_a_tie_is_reported() {
        let apps = [
            profile("app_site", &["example.com/", "*.example.com/"]),
            profile("app_api", &["example.com/api", "api.example.com"]),
            profile("app_host", &["public.test"]),
            profile("app_a", &["tie.test/a"]),
            profile("app_b", &["tie.test/b"]),
        ];
        let uuid = "0f4c2b0e-1a2b-4c3d-8e9f-0123456789ab";
        let default_domain = format!("https://APP-{uuid}.cleverapps.io");
        let default_app = format!("app_{uuid}");
        for (target, domain, expected) in [
            (default_domain.as_str(), "example.com", default_app.as_str()),
            ("https://API.example.com:8443/v1", "example.com", "app_api"),
            ("https://shop.example.com", "api.example.com", "app_site"),
            ("https://example.com/api/v2", "x.test", "app_api"),
            ("https://example.com/apiary", "x.test", "app_site"),
            ("http://10.0.0.1", "example.com/api", "app_api"),
            ("http://10.0.0.1", "public.test", "no app has one of this route's targets or domains"),
            ("https://tie.test", "x.test", "several apps fit equally well: app_a, app_b"),
        ] {
            let route =
                serde_json::from_value(json!({ "id": "r", "targets": target, "domains": domain }))
                    .unwrap();
            let found = detect(&route, &apps)
                .map_or_else(|error| error.to_string(), |app| app.app_id.to_string());
            assert_eq!(found, expected, "{target} {domain}");
        }
    }
}
