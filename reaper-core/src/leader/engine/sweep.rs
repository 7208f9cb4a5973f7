//! Reading all apps at once: their states at each sweep, and their sizes and prices now and then.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use tokio::sync::Notify;

use super::{
    Engine,
    fleet::Fleet,
    handle::{EngineEvent, EngineHandle},
};
use crate::{
    leader::{CloudCaller, Replica},
    model::{AppCost, AppId, OwnerId, Timestamp, backoff},
    ports::cloud::{CloudError, Condition, Listing, Price, Size},
    rules::AppDetails,
};

const DETAILS_LAST: Duration = Duration::from_hours(6);

pub(super) struct Sweeper {
    replica: Arc<Replica>,
    cloud: Arc<CloudCaller>,
    engine: EngineHandle,
    fleet: Fleet,
    sweep_now: Arc<Notify>,
    /// When the sizes and prices were last thrown away, to be read again.
    details_since: Timestamp,
    apps_with_details: BTreeSet<AppId>,
    prices_by_zone: BTreeMap<String, Vec<Price>>,
}

impl Sweeper {
    pub fn new(engine: &Engine) -> Self {
        Self {
            replica: engine.replica.clone(),
            cloud: engine.cloud.clone(),
            engine: engine.handle.clone(),
            fleet: Fleet::new(
                engine.replica.clone(),
                engine.cloud.clone(),
                engine.discovery_rules.clone(),
            ),
            sweep_now: engine.sweep_now.clone(),
            details_since: Timestamp::default(),
            apps_with_details: BTreeSet::new(),
            prices_by_zone: BTreeMap::new(),
        }
    }

    pub async fn run(mut self) {
        let interval = self.replica.options().tuning.sweep_interval;
        let mut failures = 0;
        loop {
            self.engine.lease_held().await;
            failures = if self.sweep().await.is_ok() { 0 } else { failures + 1 };
            let least = backoff(failures).min(interval);
            self.replica.clock().sleep(least).await;
            self.replica.clock().within(interval - least, self.sweep_now.notified()).await;
        }
    }

    async fn sweep(&mut self) -> Result<(), CloudError> {
        let survey = self.cloud.sweep().await?;
        // First, so that an app that has just got a route takes its state from this sweep.
        self.fleet.take_in(&survey).await;
        let lacking = self.apps_without_details(&survey.apps);
        self.engine.send(EngineEvent::Swept(survey.apps));
        for (owner, apps) in lacking {
            if let Err(error) = self.read_details(&owner, apps).await {
                tracing::warn!(%owner, %error, "sizes or prices could not be read");
            }
        }
        if let Err(error) = self.fleet.clean_store().await {
            tracing::warn!(%error, "old records could not be dropped");
        }
        Ok(())
    }

    fn apps_without_details(&mut self, listings: &[Listing]) -> BTreeMap<OwnerId, BTreeSet<AppId>> {
        if self.details_since + DETAILS_LAST <= self.replica.now() {
            self.details_since = self.replica.now();
            self.apps_with_details.clear();
            self.prices_by_zone.clear();
            self.fleet.forget_domains();
        }
        let snapshot = self.replica.snapshot();
        let mut by_owner = BTreeMap::<_, BTreeSet<_>>::new();
        for Listing { id, owner, .. } in listings {
            if !self.apps_with_details.contains(id) && snapshot.knows(id) {
                by_owner.entry(owner.clone()).or_default().insert(id.clone());
            }
        }
        by_owner
    }

    async fn read_details(
        &mut self,
        owner: &OwnerId,
        apps: BTreeSet<AppId>,
    ) -> Result<(), CloudError> {
        let profiles = self.cloud.profiles(owner).await?;
        for profile in profiles.into_iter().filter(|profile| apps.contains(&profile.app.id)) {
            // A profile can tell more than the sweep, such as that the app is a task.
            if matches!(profile.app.condition, Condition::Barred(_)) {
                self.engine.send(EngineEvent::Recheck(profile.app.id.clone()));
            }
            let cost = self.cost_of(profile.size).await?;
            let domains = profile.domains.iter().map(ToString::to_string).collect();
            self.engine
                .send(EngineEvent::Details(profile.app.id, Box::new(AppDetails { domains, cost })));
        }
        self.apps_with_details.extend(apps);
        self.cloud.note_priced(self.details_since);
        Ok(())
    }

    async fn cost_of(&mut self, size: Option<Size>) -> Result<Option<AppCost>, CloudError> {
        let options = self.replica.options();
        let Some(size) = size.filter(|_| options.savings) else { return Ok(None) };
        if !self.prices_by_zone.contains_key(&size.zone) {
            self.prices_by_zone.insert(size.zone.clone(), self.cloud.prices(&size.zone).await?);
        }
        Ok(AppCost::of(&size, &self.prices_by_zone[&size.zone], &options.currency))
    }
}
