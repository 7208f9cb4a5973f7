//! The checks on each route and its app. They only read.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use reaper_clevercloud::{CleverCloud, InventoryEntry};
use reaper_core::{
    AppId, Options, Route,
    cloud::{AppRef, Cloud, CloudError, Condition, Price, Probe, Profile},
    replay::HOURS_A_MONTH,
    unwatched_domains,
};

use super::{reply::ProbeReply, report::Report};
use crate::{config::oddities, selection::last_week};

/// Enough to show that the log can be read.
const LOG_SPAN: Duration = Duration::from_mins(10);

pub struct AppChecks<'a> {
    cloud: &'a CleverCloud,
    options: &'a Options,
    apps: BTreeMap<&'a AppId, &'a InventoryEntry>,
    routes: &'a [Route],
    prices_by_zone: BTreeMap<String, Result<Vec<Price>, CloudError>>,
}

impl<'a> AppChecks<'a> {
    pub fn new(
        cloud: &'a CleverCloud,
        options: &'a Options,
        apps: &'a [InventoryEntry],
        routes: &'a [Route],
    ) -> Self {
        let apps = apps.iter().map(|entry| (&entry.profile.app.id, entry)).collect();
        Self { cloud, options, apps, routes, prices_by_zone: BTreeMap::new() }
    }

    pub async fn check(&mut self, route: &Route, report: &mut Report) {
        report.heading(format_args!("Route {}", route.id));
        oddities(route).iter().for_each(|oddity| report.warn(oddity));
        let Some((id, settings)) = route.managed_app() else {
            return report.ok("the reaper leaves it alone");
        };
        for missing in settings.needs.iter().filter(|needed| !self.apps.contains_key(needed)) {
            report.fail(format_args!("needs: the token does not see {missing}"));
        }
        self.check_app(&id, Some(route), report).await;
    }

    /// The reaper stops these too, although no route leads to them.
    pub async fn check_needed_apps(&mut self, report: &mut Report) {
        let is_unchecked =
            |id: &&AppId| self.apps.contains_key(id) && self.routes_to(id).next().is_none();
        let needed: BTreeSet<_> = self.needed_apps().filter(is_unchecked).collect();
        for id in needed {
            report.heading("An app that another needs");
            self.check_app(id, None, report).await;
        }
    }

    fn needed_apps(&self) -> impl Iterator<Item = &'a AppId> + use<'a> {
        self.routes.iter().filter_map(Route::managed_app).flat_map(|(_, settings)| &settings.needs)
    }

    fn routes_to(&self, app: &AppId) -> impl Iterator<Item = &Route> + Clone {
        self.routes.iter().filter(move |route| route.app().as_ref() == Some(app))
    }

    async fn check_app(&mut self, id: &AppId, route: Option<&Route>, report: &mut Report) {
        let Some(&entry) = self.apps.get(id) else {
            return report.fail(format_args!("app: the token does not see {id}"));
        };
        let profile = &entry.profile;
        let name = &profile.app.name;
        match &profile.app.condition {
            Condition::Barred(reason) => {
                report.fail(format_args!("app: {name} ({id}) cannot be managed: {reason}"))
            }
            Condition::Running => report.ok(format_args!("app: {name} ({id}) is running")),
            _ => report.ok(format_args!("app: {name} ({id}) is not running now")),
        }
        if let Some(route) = route {
            self.check_targets(route, profile, report).await;
        }
        self.check_price(profile, report).await;
        self.check_log(profile, report).await;
        self.check_domains(profile, report);
        for caution in self.cloud.cautions(entry, last_week()).await {
            report.warn(caution);
        }
    }

    async fn check_targets(&self, route: &Route, profile: &Profile, report: &mut Report) {
        for target in &route.targets {
            let is_its_domain =
                profile.domains.iter().any(|domain| domain.host() == target.authority().host());
            if target.is_on_platform() && !is_its_domain {
                report.fail(format_args!("target: {target} is not one of the app's domains"));
                continue;
            }
            let reply = ProbeReply::to(&Probe::new(route, target), self.cloud).await;
            let said = format!("target: {target} answers {reply}");
            let has_answered = matches!(reply, ProbeReply::Response { .. });
            match profile.app.condition {
                Condition::Running if !reply.shows_ready() => {
                    report.fail(format_args!("{said}, although the app runs"))
                }
                Condition::Running => report.ok(said),
                _ if has_answered => {
                    report.ok(format_args!("{said}, while the app is not running"))
                }
                _ => report.warn(said),
            }
        }
    }

    async fn check_price(&mut self, profile: &Profile, report: &mut Report) {
        let currency = &self.options.currency;
        let Some(size) = profile.size.as_ref().filter(|_| self.options.savings) else { return };
        if !self.prices_by_zone.contains_key(&size.zone) {
            self.prices_by_zone
                .insert(size.zone.clone(), self.cloud.prices(&size.zone, currency).await);
        }
        let scale = format!("{} × {}", size.min.instances, size.min.flavor);
        match self.prices_by_zone[&size.zone].as_ref().map(|prices| size.min.hourly(prices)) {
            Ok(Some(hourly)) => report.ok(format_args!(
                "price: {scale}, {} a month",
                currency.show(hourly * HOURS_A_MONTH)
            )),
            Ok(None) => report.warn(format_args!(
                "price: there is none for {scale}, so only its hours asleep are counted"
            )),
            Err(error) => report.warn(format_args!("price: {error}")),
        }
    }

    async fn check_log(&self, Profile { app, .. }: &Profile, report: &mut Report) {
        let reference = AppRef::from(app);
        let now = last_week().end;
        match self.cloud.access_log(&reference, now - LOG_SPAN..now, &mut drop).await {
            Ok(()) => report.ok("access log: it can be read"),
            Err(error) => report.fail(format_args!(
                "access log: {error}. Without it, an app that has other domains is never stopped"
            )),
        }
    }

    fn check_domains(&self, Profile { app, domains, .. }: &Profile, report: &mut Report) {
        let is_needed = self.needed_apps().any(|needed| *needed == app.id);
        let others =
            unwatched_domains(&app.id, domains.clone(), self.routes_to(&app.id), is_needed);
        let others: Vec<_> = others.iter().map(ToString::to_string).collect();
        if others.is_empty() {
            report.ok("domains: none bypasses the gateway");
        } else {
            report.warn(format_args!(
                "domains: the app itself still has {}. Requests there bypass the gateway, and keep the app from sleeping: move each to the gateway, or remove it",
                others.join(", ")
            ));
        }
    }
}
