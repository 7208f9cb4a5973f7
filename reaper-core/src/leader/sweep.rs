//! Reading all apps at once: their states at each sweep, and their sizes and prices now and then.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use super::{Leader, Prompt};
use crate::{
    AppId, OwnerId, Timestamp,
    cloud::{CloudError, Condition, Listing, Price},
    rules::Profiled,
    savings::Cost,
    time::backoff,
};

const PRICES_LAST: Duration = Duration::from_secs(6 * 3600);

/// What has been read since the sizes and prices were last thrown away.
#[derive(Default)]
struct Pricing {
    since: Timestamp,
    profiled: BTreeSet<AppId>,
    prices: BTreeMap<String, Vec<Price>>,
}

impl Leader {
    pub(super) async fn sweep(&self) {
        let (mut pricing, mut failures) = (Pricing::default(), 0);
        loop {
            self.holds_lease.wait_for(|holds| holds).await;
            let surveyed = self.shared_call("survey", self.cloud.survey()).await;
            self.health.lock().cloud.sweep_error = surveyed.as_ref().err().map(ToString::to_string);
            failures = if surveyed.is_ok() { 0 } else { failures + 1 };
            if let Ok(listings) = surveyed {
                self.health.lock().cloud.swept_at = Some(self.now());
                let unprofiled = self.unprofiled(&listings, &mut pricing);
                self.prompt(Prompt::Swept(listings));
                for (owner, apps) in unprofiled {
                    if let Err(error) = self.profile(&owner, apps, &mut pricing).await {
                        tracing::warn!(%owner, %error, "sizes or prices could not be read");
                    }
                }
            }
            let (interval, least) = (self.options.tuning.sweep_interval, backoff(failures));
            self.clock.sleep(least.min(interval)).await;
            self.clock.within(interval.saturating_sub(least), self.sweep_now.notified()).await;
        }
    }

    fn unprofiled(
        &self,
        listings: &[Listing],
        pricing: &mut Pricing,
    ) -> BTreeMap<OwnerId, BTreeSet<AppId>> {
        if pricing.since + PRICES_LAST <= self.now() {
            *pricing = Pricing { since: self.now(), ..Pricing::default() };
        }
        let (mirror, mut by_owner) = (self.mirror.read(), BTreeMap::<_, BTreeSet<_>>::new());
        for listing in listings
            .iter()
            .filter(|app| !pricing.profiled.contains(&app.id) && mirror.knows(&app.id))
        {
            by_owner.entry(listing.owner.clone()).or_default().insert(listing.id.clone());
        }
        by_owner
    }

    async fn profile(
        &self,
        owner: &OwnerId,
        apps: BTreeSet<AppId>,
        pricing: &mut Pricing,
    ) -> Result<(), CloudError> {
        let currency = &self.options.currency;
        let profiles =
            none_if_refused(self.shared_call("profiles", self.cloud.profiles(owner)).await)?;
        for profile in profiles.into_iter().filter(|profile| apps.contains(&profile.app.id)) {
            let app = profile.app.id;
            if matches!(profile.app.condition, Condition::Barred(_)) {
                self.prompt(Prompt::Doubt(app.clone()));
            }
            let size = profile.size.filter(|_| self.options.savings);
            if let Some(size) =
                size.as_ref().filter(|size| !pricing.prices.contains_key(&size.zone))
            {
                let prices =
                    self.shared_call("prices", self.cloud.prices(&size.zone, currency)).await;
                pricing.prices.insert(size.zone.clone(), none_if_refused(prices)?);
            }
            let cost =
                size.and_then(|size| Cost::of(&size, pricing.prices.get(&size.zone)?, currency));
            let domains = profile.domains.iter().map(ToString::to_string).collect();
            self.prompt(Prompt::Profiled(app, Box::new(Profiled { domains, cost })));
        }
        pricing.profiled.extend(apps);
        self.health.lock().cloud.priced_at = Some(pricing.since);
        Ok(())
    }
}

/// Asking again at each sweep would not change a refusal.
pub(crate) fn none_if_refused<T>(result: Result<Vec<T>, CloudError>) -> Result<Vec<T>, CloudError> {
    match result {
        Err(CloudError::NotFound | CloudError::Refused(_)) => Ok(Vec::new()),
        other => other,
    }
}
