//! The calls that list apps and prices, for sweeps and for admins.

use std::collections::BTreeSet;

use super::CloudCaller;
use crate::{
    model::{OwnerId, Timestamp},
    ports::cloud::{CloudError, Listing, Price, Profile},
};

impl CloudCaller {
    async fn survey(&self) -> Result<Vec<Listing>, CloudError> {
        self.wait_for_shared_turn().await?;
        self.call("survey", self.cloud.survey()).await
    }

    /// The state of every app. How it went is shown to admins.
    pub async fn sweep(&self) -> Result<Vec<Listing>, CloudError> {
        let listings = self.survey().await;
        let mut health = self.health.lock();
        health.sweep_error = listings.as_ref().err().map(ToString::to_string);
        if listings.is_ok() {
            health.swept_at = Some(self.replica.now());
        }
        listings
    }

    pub async fn profiles(&self, owner: &OwnerId) -> Result<Vec<Profile>, CloudError> {
        self.wait_for_shared_turn().await?;
        none_if_refused(self.call("profiles", self.cloud.profiles(owner)).await)
    }

    pub async fn prices(&self, zone: &str) -> Result<Vec<Price>, CloudError> {
        self.wait_for_shared_turn().await?;
        let currency = &self.replica.options().currency;
        none_if_refused(self.side_call("prices", self.cloud.prices(zone, currency)).await)
    }

    pub fn note_priced(&self, at: Timestamp) {
        self.health.lock().priced_at = Some(at);
    }

    /// Every app that the token sees, with its domains, read afresh.
    pub async fn directory(&self) -> Result<Vec<Profile>, CloudError> {
        let owners: BTreeSet<_> = self.survey().await?.into_iter().map(|app| app.owner).collect();
        let mut profiles = Vec::new();
        for owner in owners {
            profiles.extend(self.profiles(&owner).await?);
        }
        Ok(profiles)
    }
}

/// Asking again at each sweep would not change a refusal.
fn none_if_refused<T>(result: Result<Vec<T>, CloudError>) -> Result<Vec<T>, CloudError> {
    match result {
        Err(CloudError::NotFound | CloudError::Refused(_)) => Ok(Vec::new()),
        other => other,
    }
}
