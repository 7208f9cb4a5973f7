//! A month of past for the charts, lived by the real engine on a virtual clock.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, OnceLock},
    time::Duration,
};

use anyhow::Context;
use chrono::{Datelike, Timelike};
use reaper_core::{
    AppId, Clock, Currency, DeploymentId, Options, OwnerId, Reaper, Route, SystemClock, Timestamp,
    Tuning, VirtualClock,
    admin::Caller,
    async_trait,
    cloud::{
        Action, AppRef, Cloud, CloudError, Condition, Deployment, Inspection, Listing, Price,
        Profile, Progress,
    },
    store::MemoryStore,
};

const MONTH: Duration = Duration::from_secs(30 * 24 * 3600);
/// Nothing in the past happens sooner than this after anything else, so it takes few steps.
const STEP: Duration = Duration::from_secs(20 * 60);

/// Virtual until the past is over, and the machine's clock from then on.
#[derive(Clone)]
struct Timeline {
    past: VirtualClock,
    is_over: Arc<OnceLock<()>>,
}

#[async_trait]
impl Clock for Timeline {
    fn now(&self) -> Timestamp {
        if self.is_over.get().is_some() { SystemClock.now() } else { self.past.now() }
    }

    async fn sleep(&self, span: Duration) {
        self.past.sleep(span.max(STEP)).await;
    }
}

/// The simulator's apps and prices, in a cloud where commands take no time.
struct PastCloud {
    clock: Timeline,
    profiles: Vec<Profile>,
    prices: Vec<Price>,
    latest: Mutex<BTreeMap<AppId, Deployment>>,
}

impl PastCloud {
    fn look(&self, profile: &Profile) -> Inspection {
        let latest =
            self.latest.lock().ok().and_then(|latest| latest.get(&profile.app.id).cloned());
        let is_stopped = latest.as_ref().is_some_and(|latest| latest.action == Action::Stop);
        let condition = if is_stopped { Condition::Stopped } else { Condition::Running };
        Inspection {
            app: Listing { condition, ..profile.app.clone() },
            deployments: latest.into_iter().collect(),
        }
    }

    fn carry_out(&self, app: &AppRef, action: Action) -> Result<Option<DeploymentId>, CloudError> {
        let mut latest =
            self.latest.lock().map_err(|error| CloudError::Unknown(error.to_string()))?;
        let serial = latest.get(&app.id).map_or(1, |latest| latest.serial + 1);
        let at = self.clock.now();
        latest.insert(
            app.id.clone(),
            Deployment { id: serial.into(), serial, action, progress: Progress::Succeeded, at },
        );
        Ok(None)
    }
}

#[async_trait]
impl Cloud for PastCloud {
    async fn survey(&self) -> Result<Vec<Listing>, CloudError> {
        Ok(self.profiles.iter().map(|profile| self.look(profile).app).collect())
    }

    async fn inspect(&self, app: &AppRef) -> Result<Inspection, CloudError> {
        let profile = self.profiles.iter().find(|profile| profile.app.id == app.id);
        profile.map(|profile| self.look(profile)).ok_or(CloudError::NotFound)
    }

    async fn start(&self, app: &AppRef) -> Result<Option<DeploymentId>, CloudError> {
        self.carry_out(app, Action::Start)
    }

    async fn stop(&self, app: &AppRef) -> Result<(), CloudError> {
        self.carry_out(app, Action::Stop).map(drop)
    }

    async fn profiles(&self, _: &OwnerId) -> Result<Vec<Profile>, CloudError> {
        Ok(self.profiles.clone())
    }

    async fn prices(&self, _: &str, _: &Currency) -> Result<Vec<Price>, CloudError> {
        Ok(self.prices.clone())
    }
}

/// Gives a store with the month in it. Each route comes with its visits on a working day.
#[tokio::main(flavor = "current_thread", start_paused = true)]
pub async fn live(
    mut routes: Vec<(Route, u32)>,
    profiles: Vec<Profile>,
    prices: Vec<Price>,
) -> anyhow::Result<MemoryStore> {
    let end = SystemClock.now() - 3 * STEP;
    let clock = Timeline { past: VirtualClock::starting_at(end - MONTH), is_over: Arc::default() };
    let store = MemoryStore::with_clock(clock.clone());
    let tuning = Tuning {
        max_calls_per_second: 1000,
        report_interval: Duration::from_secs(1),
        ..Tuning::default()
    };
    let options = Options { tuning, ..Options::default() };
    let cloud = PastCloud { clock: clock.clone(), profiles, prices, latest: Mutex::default() };
    let (reaper, task) =
        Reaper::with_clock(clock.clone()).options(options.clone()).leader(cloud, store.clone());
    tokio::spawn(task);
    for (route, _) in &mut routes {
        route.targets.clear();
        route.reaper.iter_mut().for_each(|slot| slot.config.grace_period = 6 * STEP);
    }
    anyhow::ensure!(reaper.declare(routes.iter().map(|(route, _)| route.clone())).is_empty());

    let mut dice = fastrand::Rng::with_seed(7);
    while clock.now() < end {
        clock.sleep(STEP).await;
        let time = clock.now().local(options.timezone);
        // There are 30 steps in a working day.
        let steps_per_visit = if time.weekday().number_from_monday() <= 5 { 30 } else { 200 };
        for (route, visits) in routes.iter().filter(|_| (9..19).contains(&time.hour())) {
            if dice.u32(..steps_per_visit) < *visits {
                let route =
                    reaper.routes().get(route.id.as_str()).cloned().context("a declared route")?;
                drop(route.connect().await);
            }
        }
    }

    // The present begins with every app running.
    let admin = reaper.admin(Caller::super_admin("the demo"))?;
    admin.set_kill_switch(true).await?;
    admin.wake_all().await?;
    clock.sleep(STEP).await;
    reaper.shutdown().await;
    _ = clock.is_over.set(());
    Ok(store)
}
