//! The calls that list apps and prices, for sweeps and for admins.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use super::{CALL_TIMEOUT, CloudCaller};
use crate::{
    model::{Alert, OwnerId, Timestamp},
    ports::cloud::{CloudError, Price, Profile, Survey},
};

/// Admins' readings of the directory take at most one part in so many of the budget.
const SHARE_OF_BUDGET: u32 = 4;

/// The last reading of every app with its domains.
pub(super) struct Directory {
    began_at: Timestamp,
    /// The next reading waits until then.
    pause_until: Timestamp,
    apps: Result<Arc<[Profile]>, CloudError>,
}

impl CloudCaller {
    async fn survey(&self) -> Result<Survey, CloudError> {
        self.wait_for_shared_turn().await?;
        self.call("survey", self.cloud.survey_in_full()).await
    }

    /// The state of every app. How it went is shown to admins.
    pub async fn sweep(&self) -> Result<Survey, CloudError> {
        let survey = self.survey().await;
        let mut health = self.health.lock();
        health.sweep_error = survey.as_ref().err().map(ToString::to_string);
        if survey.is_ok() {
            health.swept_at = Some(self.replica.now());
        }
        survey
    }

    /// Alerts once for each owner whose apps are wanted, but whom the token does not see.
    pub fn note_owners_out_of_sight(&self, owners: BTreeSet<OwnerId>) {
        let mut known = self.owners_out_of_sight.lock();
        for owner in owners.difference(&known) {
            self.announcer.alert(Alert::OwnerOutOfSight(owner.clone()));
        }
        for owner in known.difference(&owners) {
            self.announcer.alert(Alert::Recovered(Box::new(Alert::OwnerOutOfSight(owner.clone()))));
        }
        *known = owners;
    }

    pub async fn profiles(&self, owner: &OwnerId) -> Result<Vec<Profile>, CloudError> {
        self.wait_for_shared_turn().await?;
        none_if_refused(self.call("profiles", self.cloud.profiles(owner)).await)
    }

    pub async fn prices(&self, zone: &str) -> Result<Vec<Price>, CloudError> {
        self.wait_for_shared_turn().await?;
        let currency = &self.replica.options().currency;
        none_if_refused(
            self.side_call("prices", CALL_TIMEOUT, self.cloud.prices(zone, currency)).await,
        )
    }

    pub fn note_priced(&self, at: Timestamp) {
        self.health.lock().priced_at = Some(at);
    }

    /// Every app that the token sees, as of some moment after this call. Callers who wait
    /// together share one reading, so no number of them can starve the engine.
    pub async fn directory(&self) -> Result<Arc<[Profile]>, CloudError> {
        let asked_at = self.clock().steady();
        let mut last = self.directory.lock().await;
        if let Some(last) = &*last {
            if last.began_at > asked_at {
                return last.apps.clone();
            }
            self.clock().sleep(last.pause_until.since(self.clock().steady())).await;
        }
        let began_at = self.clock().steady();
        let pause = |calls: usize| {
            let rate = self.replica.options().tuning.max_calls_per_second.max(1);
            Duration::from_secs(calls as u64) * SHARE_OF_BUDGET / rate
        };
        // Set first, since a caller who leaves drops this future half-way.
        let left = Err(CloudError::RateLimited);
        *last = Some(Directory {
            began_at: Timestamp(i64::MIN),
            pause_until: began_at + pause(2),
            apps: left,
        });
        let owners = self
            .survey()
            .await
            .map(|survey| survey.apps.into_iter().map(|app| app.owner).collect::<BTreeSet<_>>());
        let calls = 1 + owners.as_ref().map_or(0, BTreeSet::len);
        let apps = async {
            let mut profiles = Vec::new();
            for owner in owners? {
                profiles.extend(self.profiles(&owner).await?);
            }
            Ok(profiles.into())
        };
        let apps = apps.await;
        *last = Some(Directory {
            began_at,
            pause_until: self.clock().steady() + pause(calls),
            apps: apps.clone(),
        });
        apps
    }
}

/// Asking again at each sweep would not change a refusal.
fn none_if_refused<T>(result: Result<Vec<T>, CloudError>) -> Result<Vec<T>, CloudError> {
    match result {
        Err(CloudError::NotFound | CloudError::Refused(_)) => Ok(Vec::new()),
        other => other,
    }
}
