//! The stream of events, as an operator would follow it.
//!
//! Any leader may crash and miss events, so the judge listens to one of its own. That one can
//! neither write to the store nor reach the cloud, and so takes no part in the run.

use std::future::pending;

use async_trait::async_trait;
use reaper_core::{
    DeploymentId, Event, Reaper,
    admin::{Admin, Caller},
    cloud::{AppRef, Cloud, CloudError, Inspection, Listing},
    store::{Batch, Changes, Record, Revision, Store, StoreError},
};

use crate::{store::Database, world::Shared};

/// Starts the observer. What it hears goes to the judge.
pub fn start(world: &Shared, database: &Database) {
    let builder = Reaper::with_clock(world.lock().clock).id("observer".parse().expect("an id"));
    let (reaper, task) = builder.leader(NoCloud, ReadOnly(database.clone()));
    let admin = reaper.admin(Caller::host()).expect("a leader");
    tokio::spawn(task);
    tokio::spawn(follow_transitions(world.clone(), admin));
}

async fn follow_transitions(world: Shared, admin: Admin) {
    let mut events = admin.events().expect("the host may listen");
    while let Some(event) = events.next().await {
        if let Event::Transition(change) = event {
            let savings = admin.app_savings(&change.app.app_id);
            let has_price = savings.is_ok_and(|savings| savings.cost.is_some());
            world.lock().note_transition(&change.transition, has_price);
        }
    }
}

/// An alert comes from one leader only, so each is listened to for as long as it lives.
pub fn follow_alerts(world: Shared, admin: &Admin) -> impl Future<Output = ()> + use<> {
    let mut events = admin.events().expect("the host may listen").until_shutdown();
    async move {
        while let Some(event) = events.next().await {
            if let Event::Alert(alert) = event {
                world.lock().note_alert(&alert);
            }
        }
    }
}

struct ReadOnly(Database);

#[async_trait]
impl Store for ReadOnly {
    async fn commit(&self, _: &Batch) -> Result<Revision, StoreError> {
        pending().await
    }

    async fn changes(&self, since: Revision) -> Result<Changes, StoreError> {
        self.0.changes(since).await
    }

    async fn scan(&self, prefix: &str) -> Result<Vec<Record>, StoreError> {
        self.0.scan(prefix).await
    }

    async fn changed(&self) {
        self.0.changed().await;
    }
}

struct NoCloud;

#[async_trait]
impl Cloud for NoCloud {
    async fn survey(&self) -> Result<Vec<Listing>, CloudError> {
        pending().await
    }

    async fn inspect(&self, _: &AppRef) -> Result<Inspection, CloudError> {
        pending().await
    }

    async fn start(&self, _: &AppRef) -> Result<Option<DeploymentId>, CloudError> {
        pending().await
    }

    async fn stop(&self, _: &AppRef) -> Result<(), CloudError> {
        pending().await
    }
}
