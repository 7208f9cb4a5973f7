//! How one app is managed.

use std::{sync::Arc, time::Duration};

use chrono_tz::Tz;

use super::bypass::unwatched_domains;
use crate::{
    model::{
        AfterFailedDeploy, AppId, BypassTraffic, Domain, OwnerId, Route, Schedule, Settings, Target,
    },
    ports::cloud::Probe,
};

/// How one app is managed, whatever the number of its routes.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Policy {
    /// The routes that manage it, by id. An app that is only needed has none.
    pub routes: Vec<Arc<Route>>,
    /// The routes that lead to it without managing it. They give no settings and no rights.
    pub other_routes: Vec<Arc<Route>>,
    pub has_declared_route: bool,
    /// Only discovered routes manage it.
    pub is_discovered: bool,
    pub is_dry_run: bool,
    pub ignores_bypass: bool,
    pub sleeps_after_failed_deploy: bool,
    pub grace_period: Duration,
    pub brief_period: Duration,
    pub fail_timeout: Duration,
    /// Its own ranges and those of its dependents.
    pub schedule: Schedule,
    /// The apps that it needs, transitively.
    pub needs: Vec<AppId>,
    /// The apps that need it, transitively.
    pub dependents: Vec<AppId>,
}

impl Policy {
    /// For an app that has lost its routes, whose commands are still followed.
    pub fn unmanaged() -> Self {
        let Settings { grace_period, brief_period, fail_timeout, .. } = Settings::default();
        Self { grace_period, brief_period, fail_timeout, ..Self::default() }
    }

    pub fn settings(&self) -> impl Iterator<Item = &Settings> {
        self.routes.iter().filter_map(|route| Some(&route.reaper.as_ref()?.config))
    }

    pub fn all_routes(&self) -> impl Iterator<Item = &Arc<Route>> + Clone {
        self.routes.iter().chain(&self.other_routes)
    }

    pub fn unwatched_domains(&self, app: &AppId, domains: Vec<Domain>) -> Vec<Domain> {
        let routes = self.all_routes().map(Arc::as_ref);
        unwatched_domains(app, domains, routes, !self.dependents.is_empty())
    }

    /// Apps with stored or discovered routes come and go. The loss of another is worth an alert.
    pub fn is_meant_to_last(&self) -> bool {
        self.has_declared_route || !self.dependents.is_empty()
    }

    pub fn owner_hint(&self) -> Option<OwnerId> {
        self.settings().find_map(|settings| settings.owner_id.clone())
    }

    /// The zone that one of its routes names.
    pub fn own_zone(&self) -> Option<Tz> {
        self.settings().find_map(|settings| settings.timezone)
    }

    fn first_target(&self) -> Option<(&Route, &Target)> {
        self.all_routes().find_map(|route| Some((&**route, route.targets.first()?)))
    }

    fn ready_path(&self) -> Option<&str> {
        // An app that is being released is still probed as its disabled route says.
        let routes = if self.routes.is_empty() { &self.other_routes } else { &self.routes };
        routes.iter().find_map(|route| route.reaper.as_ref()?.config.ready_path.as_deref())
    }

    pub fn probe(&self) -> Option<Probe> {
        let (route, target) = self.first_target()?;
        Some(Probe {
            ready_path: self.ready_path().map(str::to_owned),
            ..Probe::new(route, target)
        })
    }

    pub fn has_target(&self) -> bool {
        self.first_target().is_some()
    }

    pub fn has_ready_path(&self) -> bool {
        self.has_target() && self.ready_path().is_some()
    }

    /// Takes from each of `all` whatever keeps the app up the longest.
    pub(super) fn take_safest<'a>(&mut self, all: impl IntoIterator<Item = &'a Settings>) {
        self.ignores_bypass = true;
        self.sleeps_after_failed_deploy = true;
        for settings in all {
            self.grace_period = self.grace_period.max(settings.grace_period);
            self.brief_period = self.brief_period.max(settings.brief_period_in_force());
            self.fail_timeout = self.fail_timeout.max(settings.fail_timeout);
            self.is_dry_run |= settings.dry_run;
            self.ignores_bypass &= settings.bypass_traffic == BypassTraffic::Ignore;
            self.sleeps_after_failed_deploy &=
                settings.after_failed_deploy == AfterFailedDeploy::Sleep;
        }
    }
}
