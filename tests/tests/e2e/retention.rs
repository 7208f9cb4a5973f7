//! The store stays flat while apps come and go, on a virtual clock.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use reaper_core::{
    AppId, Currency, DeploymentId, DiscoveryRule, OwnerId, Reaper, Settings, Timestamp,
    VirtualClock,
    admin::{Access, Admin, Caller, Right},
    async_trait,
    cloud::{AppRef, Cloud, CloudError, Condition, Inspection, Listing, Price, Profile},
    store::{MemoryStore, Revision, Store},
};
use reaper_tests::one_app::OneApp;

use crate::prelude::*;

const DAY: Duration = Duration::from_hours(24);

/// Each app behaves as a `OneApp`.
#[derive(Clone, Default)]
struct Fleet(Arc<Mutex<BTreeMap<AppId, OneApp>>>);

impl Fleet {
    fn app(&self, app: &AppRef) -> Result<OneApp, CloudError> {
        self.0.lock().get(&app.id).cloned().ok_or(CloudError::NotFound)
    }

    fn all(&self) -> Vec<(AppId, OneApp)> {
        self.0.lock().clone().into_iter().collect()
    }
}

fn as_app(id: &AppId, listing: Listing) -> Listing {
    Listing { id: id.clone(), name: id.to_string(), ..listing }
}

#[async_trait]
impl Cloud for Fleet {
    async fn survey(&self) -> Result<Vec<Listing>, CloudError> {
        Ok(self
            .profiles(&"orga_1".parse().unwrap())
            .await?
            .into_iter()
            .map(|profile| profile.app)
            .collect())
    }

    async fn inspect(&self, app: &AppRef) -> Result<Inspection, CloudError> {
        let inspection = self.app(app)?.inspect(app).await?;
        Ok(Inspection { app: as_app(&app.id, inspection.app), ..inspection })
    }

    async fn start(&self, _: &AppRef) -> Result<Option<DeploymentId>, CloudError> {
        panic!("nobody needs any of these apps")
    }

    async fn stop(&self, app: &AppRef) -> Result<(), CloudError> {
        self.app(app)?.stop(app).await
    }

    async fn profiles(&self, owner: &OwnerId) -> Result<Vec<Profile>, CloudError> {
        let mut profiles = Vec::new();
        for (id, app) in self.all() {
            let profile = app.profiles(owner).await?.remove(0);
            profiles.push(Profile { app: as_app(&id, profile.app), ..profile });
        }
        Ok(profiles)
    }

    async fn prices(&self, zone: &str, currency: &Currency) -> Result<Vec<Price>, CloudError> {
        self.all()[0].1.prices(zone, currency).await
    }
}

struct World {
    clock: VirtualClock,
    fleet: Fleet,
    store: MemoryStore,
}

impl World {
    /// Runs a leader for as long as `work` takes.
    async fn run<T>(&self, work: impl AsyncFnOnce(&Reaper, Admin) -> T) -> T {
        let (reaper, task) =
            Reaper::with_clock(self.clock).leader(self.fleet.clone(), self.store.clone());
        let task = tokio::spawn(task);
        let rule = |pattern, team, grace| {
            let rule = json!({ "match": pattern, "domain": "{name}.test", "teams": [team], "reaper": { "grace_period": grace } });
            DiscoveryRule::from_json(&rule, &Settings::default()).unwrap()
        };
        reaper
            .discover([rule("*_?", "shop", 30), rule("*_1?", "docs", 30), rule("*", "shop", 3600)])
            .unwrap();
        assert_eq!(reaper.declare([]), []);
        reaper.ready().await;
        let result = work(&reaper, reaper.admin(Caller::host()).unwrap()).await;
        reaper.shutdown().await;
        task.await.unwrap();
        result
    }

    /// Twenty of them sleep before they are deleted.
    async fn make_and_delete(&self, round: &str, count: usize) -> f64 {
        let app =
            |number| (format!("app_{round}_{number}").parse().unwrap(), OneApp::new(self.clock));
        self.fleet.0.lock().extend((0..count).map(app));
        self.run(async |reaper, admin| {
            sleep(secs(100)).await;
            assert_eq!(
                (reaper.routes().iter().count(), admin.savings().unwrap().asleep),
                (count, 20)
            );
            let surveyed = self.fleet.survey().await.unwrap();
            assert_eq!(
                surveyed.iter().filter(|app| app.condition == Condition::Stopped).count(),
                20
            );
            self.fleet.0.lock().clear();
            sleep(secs(130)).await;
            assert_eq!((reaper.routes().iter().count(), admin.apps().unwrap().len()), (0, 0));
            admin.savings().unwrap().total
        })
        .await
    }

    /// The rows in the store, traces of deletions included, after the reaper has rested and run again.
    async fn rows_after(&self, days: u32, running: Duration) -> usize {
        sleep(DAY * days).await;
        self.run(async |_, _| sleep(running).await).await;
        self.store.changes(Revision(1)).await.unwrap().records.len()
    }
}

#[tokio::test(start_paused = true)]
async fn ten_thousand_deleted_apps_leave_only_their_savings_after_ninety_days() {
    let clock = VirtualClock::starting_at(Timestamp(1_800_000_000_000));
    let world = World { clock, fleet: Fleet::default(), store: MemoryStore::with_clock(clock) };
    let saved = world.make_and_delete("a", 10_000).await;
    assert!(world.rows_after(89, secs(100)).await > 30_000);
    world.rows_after(2, secs(100)).await;
    let rows = world.rows_after(2, secs(700)).await;
    assert!(rows < 12, "{rows}");

    world
        .run(async |reaper, admin| {
            assert!(saved > 0.05);
            assert_eq!(admin.savings().unwrap().total, saved);
            let right = Right {
                tenant: "default".into(),
                teams: vec!["docs".into()],
                access: Access::Read,
            };
            let own =
                reaper.admin(Caller::member("docs", [right])).unwrap().monthly_savings().unwrap();
            assert_eq!((own.len(), admin.monthly_savings().unwrap().len()), (1, 2));
            assert_eq!((own[0].name.as_deref(), own[0].wakes), (Some("deleted apps"), Some(10)));
        })
        .await;

    let saved = world.make_and_delete("b", 100).await;
    world.rows_after(89, secs(100)).await;
    world.rows_after(2, secs(100)).await;
    assert_eq!(world.rows_after(2, secs(700)).await, rows);
    assert_eq!(world.run(async |_, admin| admin.savings().unwrap().total).await, saved);
}
