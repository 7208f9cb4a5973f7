//! How one app is managed.

use std::{sync::Arc, time::Duration};

use crate::{
    model::{AppId, OwnerId, Route, Schedule, Settings, Target},
    ports::cloud::Probe,
};

/// How one app is managed, whatever the number of its routes.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Policy {
    /// The routes that manage it, by id. An app that is only needed has none.
    pub routes: Vec<Arc<Route>>,
    pub grace_period: Duration,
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
        let Settings { grace_period, fail_timeout, .. } = Settings::default();
        Self { grace_period, fail_timeout, ..Self::default() }
    }

    pub(super) fn settings(&self) -> impl Iterator<Item = &Settings> {
        self.routes.iter().filter_map(|route| Some(&route.reaper.as_ref()?.config))
    }

    pub fn owner_hint(&self) -> Option<OwnerId> {
        self.settings().find_map(|settings| settings.owner_id.clone())
    }

    fn first_target(&self) -> Option<(&Route, &Target)> {
        self.routes.iter().find_map(|route| Some((&**route, route.targets.first()?)))
    }

    fn ready_path(&self) -> Option<&str> {
        self.settings().find_map(|settings| settings.ready_path.as_deref())
    }

    pub fn probe(&self) -> Option<Probe> {
        let (route, target) = self.first_target()?;
        let domain =
            route.domains.iter().find(|domain| route.preserve_host && !domain.is_wildcard());
        Some(Probe {
            target: target.clone(),
            host: domain.map(|domain| domain.host().to_owned()),
            ready_path: self.ready_path().map(str::to_owned),
        })
    }

    pub fn has_target(&self) -> bool {
        self.first_target().is_some()
    }

    pub fn has_ready_path(&self) -> bool {
        self.has_target() && self.ready_path().is_some()
    }

    pub(super) fn lengthen(&mut self, grace_period: Duration, fail_timeout: Duration) {
        self.grace_period = self.grace_period.max(grace_period);
        self.fail_timeout = self.fail_timeout.max(fail_timeout);
    }
}
