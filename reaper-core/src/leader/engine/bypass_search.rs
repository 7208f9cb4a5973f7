//! Looking for traffic that bypasses the reaper, before an idle app is stopped.

use crate::{
    leader::{CloudCaller, Snapshot},
    model::{AppId, BypassCheck, Status},
    ports::cloud::{AppRef, CloudError},
    routing::Policy,
};

/// The apps that need an app are looked at first: if one is in use unseen, so is the app.
pub(super) struct BypassSearch {
    dependents: Vec<Subject>,
    own: Subject,
}

struct Subject {
    app: AppRef,
    policy: Policy,
    last: BypassCheck,
}

impl BypassSearch {
    pub fn before_stop_of(app: &AppId, snapshot: &Snapshot) -> Self {
        let subject = |app| Subject {
            app: snapshot.locate(app),
            policy: snapshot.catalogue.policy(app).clone(),
            last: snapshot.record(app).bypass.clone(),
        };
        let may_be_in_use = |app: &&AppId| {
            let record = snapshot.record(app);
            let is_known_to_be = record.bypass.finding.is_some();
            record.status() == Status::Up
                && !is_known_to_be
                && !snapshot.catalogue.policy(app).ignores_bypass
        };
        let dependents = snapshot.catalogue.policy(app).dependents.iter().filter(may_be_in_use);
        Self { dependents: dependents.map(subject).collect(), own: subject(app) }
    }

    /// The check of the first dependent that is found to be in use, or else the app's own.
    pub async fn run(
        self,
        cloud: &CloudCaller,
    ) -> Result<Option<(AppId, Box<BypassCheck>)>, CloudError> {
        for dependent in self.dependents {
            let checked = dependent.check(cloud).await?;
            if checked.as_ref().is_some_and(|(_, check)| check.finding.is_some()) {
                return Ok(checked);
            }
        }
        self.own.check(cloud).await
    }
}

impl Subject {
    async fn check(
        self,
        cloud: &CloudCaller,
    ) -> Result<Option<(AppId, Box<BypassCheck>)>, CloudError> {
        match cloud.check_bypass(&self.app, &self.policy, &self.last).await {
            Err(CloudError::NotFound | CloudError::Refused(_)) => Ok(None),
            check => Ok(Some((self.app.id, Box::new(check?)))),
        }
    }
}
