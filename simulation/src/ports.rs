//! The ports of one node. Each call takes time, may fail before or after it takes effect, and may
//! be the last thing that the node does. The reaper awaits nothing else but timers.

use std::{ops::Range, sync::Arc, time::Duration};

use async_trait::async_trait;
use http::Method;
use parking_lot::Mutex;
use reaper_core::{
    Currency, DeploymentId, Domain, OwnerId, Reaper, Timestamp,
    admin::{Admin, AdminError, Caller},
    cloud::{
        Action, Answer, AppRef, Cloud, CloudError, Inspection, Listing, LoggedRequest, Price,
        Probe, Profile, Scale, Size,
    },
    link::{Link, LinkError, Receipt, Report, Update},
    store::{Batch, Changes, Record, Revision, Store, StoreError},
};
use tokio::time::{sleep, timeout};

use self::CloudFault::{
    LostAnswer, LostRequest, NoConnection, RateLimit, Shed, SlowAnswer, SlowRequest,
};
use crate::{
    Count, secs,
    store::Database,
    world::{Shared, World},
};

const OTHER_DOMAIN: &str = "other.test";
/// One unit of money for each second of sleep.
const HOURLY: f64 = 3600.0;
/// The longest that a call takes to reach the store.
pub const SLOWEST_COMMIT: Duration = secs(9);
/// As long as the real link waits for a silent leader.
const LINK_TIMEOUT: Duration = secs(8);

#[derive(Clone, Copy, PartialEq, Eq)]
enum CloudFault {
    RateLimit,
    NoConnection,
    LostRequest,
    LostAnswer,
    SlowAnswer,
    SlowRequest,
    Shed,
}

const OUTAGE_FAULTS: [CloudFault; 3] = [RateLimit, NoConnection, LostRequest];
const ALL_FAULTS: [CloudFault; 7] =
    [RateLimit, NoConnection, LostRequest, LostAnswer, SlowAnswer, SlowRequest, Shed];

/// The leaders that have ever run, for workers to call.
pub type Leaders = Arc<Mutex<Vec<(usize, Reaper)>>>;

#[derive(Clone)]
pub struct Ports {
    pub world: Shared,
    pub life: usize,
    pub database: Database,
    pub leaders: Leaders,
}

impl Ports {
    async fn travel(&self, time: Duration) {
        if !time.is_zero() {
            sleep(time).await;
        }
        let is_dead = {
            let world = &mut *self.world.lock();
            if world.chance(world.odds.crash) {
                world.kill(self.life);
            }
            world.lives[self.life].dead
        };
        if is_dead {
            std::future::pending().await
        }
    }

    /// One way between the node and the store or a leader. Says whether it arrived.
    async fn reach_cluster(&self, usual: Duration, is_store: bool) -> bool {
        let (time, arrives) = {
            let world = &mut *self.world.lock();
            let now = world.now();
            let life = &world.lives[self.life];
            let is_cut =
                life.cut_off_until > now || (is_store && world.store_outage.contains(&now));
            let is_booting = now < life.born + secs(6);
            let fails = is_cut || world.chance(world.odds.store);
            let is_slow = world.chance(if is_cut { 0.2 } else { world.odds.store / 2.0 });
            let time =
                if is_slow { world.millis(1000..SLOWEST_COMMIT.as_millis() as u64) } else { usual };
            if fails || is_slow {
                world.tally.add(Count::Faults);
            }
            if is_cut || is_slow || fails && is_booting {
                world.trouble(self.life, time);
            }
            (time, !fails)
        };
        self.travel(time).await;
        arrives
    }

    async fn call_store<T>(
        &self,
        is_write: bool,
        call: impl Future<Output = Result<T, StoreError>>,
    ) -> Result<T, StoreError> {
        let lost = || StoreError::Unavailable("simulated".to_owned());
        let usual = || if is_write { self.world.lock().millis(0..30) } else { Duration::ZERO };
        self.reach_cluster(usual(), true).await.then_some(()).ok_or_else(lost)?;
        let result = call.await;
        self.reach_cluster(usual(), true).await.then_some(()).ok_or_else(lost)?;
        result
    }

    async fn call_cloud<T>(&self, call: impl FnOnce(&mut World) -> T) -> Result<T, CloudError> {
        let unknown = || CloudError::Unknown("simulated".to_owned());
        let (there, back, fault) = {
            let world = &mut *self.world.lock();
            let fault = if world.now() < world.cloud_down_until {
                world.rng.choice(OUTAGE_FAULTS)
            } else if world.chance(world.odds.cloud) {
                world.rng.choice(ALL_FAULTS)
            } else {
                None
            };
            if fault.is_some() {
                world.tally.add(Count::Faults);
            }
            let there = world.millis(if fault == Some(SlowRequest) { 0..2000 } else { 0..100 });
            let back = world.millis(if fault == Some(SlowAnswer) { 0..40_000 } else { 0..100 });
            (there, back, fault)
        };
        self.travel(there).await;
        let result = match fault {
            Some(RateLimit) => Err(CloudError::RateLimited),
            Some(NoConnection) => Err(CloudError::Unreachable("simulated".to_owned())),
            Some(Shed) => Err(CloudError::Shed),
            Some(LostRequest) => Err(unknown()),
            _ => Ok(call(&mut self.world.lock())),
        };
        self.travel(back).await;
        if fault == Some(LostAnswer) { Err(unknown()) } else { result }
    }

    async fn call_leader<T>(
        &self,
        call: impl AsyncFnOnce(Admin) -> Result<T, AdminError>,
    ) -> Result<T, LinkError> {
        let lost = || LinkError("simulated".to_owned());
        self.reach_cluster(Duration::ZERO, false).await.then_some(()).ok_or_else(lost)?;
        let chosen = {
            let mut world = self.world.lock();
            let leaders = self.leaders.lock();
            let alive: Vec<_> =
                leaders.iter().filter(|(life, _)| !world.lives[*life].dead).collect();
            world.rng.choice(alive).cloned()
        };
        let asked_at = self.world.lock().now();
        let admin =
            chosen.as_ref().and_then(|(_, leader)| leader.admin(Caller::worker("worker")).ok());
        let answer = match admin {
            Some(admin) => {
                // The call may hang on a leader that dies or stalls. Until it returns, nothing is known.
                let watchdog = async {
                    loop {
                        sleep(Duration::from_millis(1200)).await;
                        self.world.lock().trouble(self.life, Duration::ZERO);
                    }
                };
                tokio::select! {
                    biased;
                    answer = timeout(LINK_TIMEOUT, call(admin)) => answer.ok().and_then(Result::ok),
                    () = watchdog => None,
                }
            }
            None => None,
        };
        {
            let mut world = self.world.lock();
            if answer.is_none()
                || chosen.is_some_and(|(life, _)| world.lives[life].trouble.end > asked_at)
            {
                world.trouble(self.life, Duration::ZERO);
            }
        }
        self.reach_cluster(Duration::ZERO, false).await.then_some(()).and(answer).ok_or_else(lost)
    }
}

#[async_trait]
impl Store for Ports {
    async fn commit(&self, batch: &Batch) -> Result<Revision, StoreError> {
        let commit = async {
            let revision = self.database.commit(batch).await?;
            let world = &mut *self.world.lock();
            world.log_commit(self.life, batch);
            for life in 0..world.lives.len() {
                if life != self.life
                    && !world.lives[life].dead
                    && !world.chance(world.odds.lost_push)
                {
                    world.lives[life].pushed.notify_one();
                }
            }
            Ok(revision)
        };
        self.call_store(true, commit).await
    }

    async fn changes(&self, since: Revision) -> Result<Changes, StoreError> {
        self.call_store(false, self.database.changes(since)).await
    }

    async fn scan(&self, prefix: &str) -> Result<Vec<Record>, StoreError> {
        self.call_store(false, self.database.scan(prefix)).await
    }

    async fn changed(&self) {
        let pushed = self.world.lock().lives[self.life].pushed.clone();
        pushed.notified().await;
    }
}

#[async_trait]
impl Link for Ports {
    async fn report(&self, report: &Report) -> Result<Receipt, LinkError> {
        self.call_leader(async |leader| leader.report(report).await).await
    }

    async fn follow(&self, since: Revision) -> Result<Update, LinkError> {
        self.call_leader(async |leader| leader.follow(since).await).await
    }
}

#[async_trait]
impl Cloud for Ports {
    async fn survey(&self) -> Result<Vec<Listing>, CloudError> {
        self.call_cloud(|world| {
            world.apps.iter().map(|app| app.listing(world.now(), false)).collect()
        })
        .await
    }

    async fn inspect(&self, app: &AppRef) -> Result<Inspection, CloudError> {
        self.call_cloud(|world| {
            let app = &world.apps[world.index_of(&app.id)];
            let now = world.now();
            Inspection { app: app.listing(now, true), deployments: app.deployments(now) }
        })
        .await
    }

    async fn start(&self, app: &AppRef) -> Result<Option<DeploymentId>, CloudError> {
        self.call_cloud(|world| {
            Some(world.receive(world.index_of(&app.id), Action::Start, self.life))
        })
        .await
    }

    async fn stop(&self, app: &AppRef) -> Result<(), CloudError> {
        self.call_cloud(|world| _ = world.receive(world.index_of(&app.id), Action::Stop, self.life))
            .await
    }

    async fn probe(&self, probe: &Probe) -> Answer {
        self.travel(Duration::ZERO).await;
        let world = self.world.lock();
        let app = probe.target.authority().host().parse().expect("an app's id");
        if world.apps[world.index_of(&app)].answers(world.now()) {
            Answer::Success
        } else {
            Answer::Silent
        }
    }

    async fn profiles(&self, _: &OwnerId) -> Result<Vec<Profile>, CloudError> {
        let scale = Scale { flavor: String::new(), price_id: String::new(), instances: 1 };
        let size = Size { zone: String::new(), min: scale.clone(), max: scale };
        let profile = |app| Profile { app, domains: Vec::new(), size: Some(size.clone()) };
        Ok(self.survey().await?.into_iter().map(profile).collect())
    }

    async fn domains(&self, _: &AppRef) -> Result<Vec<Domain>, CloudError> {
        self.call_cloud(|_| vec![OTHER_DOMAIN.parse().expect("a domain")]).await
    }

    /// Scanners try every domain, and only some apps have real users there.
    async fn access_log(
        &self,
        app: &AppRef,
        span: Range<Timestamp>,
        each: &mut (dyn FnMut(LoggedRequest) + Send),
    ) -> Result<(), CloudError> {
        let is_bypassed =
            self.call_cloud(|world| world.apps[world.index_of(&app.id)].is_bypassed).await?;
        let path = if is_bypassed { "/orders" } else { "/.env" };
        let host = OTHER_DOMAIN.to_owned();
        each(LoggedRequest {
            at: span.end,
            address: None,
            method: Method::GET,
            host,
            path: path.to_owned(),
            status: 200,
        });
        Ok(())
    }

    async fn prices(&self, _: &str, _: &Currency) -> Result<Vec<Price>, CloudError> {
        self.call_cloud(|_| vec![Price { id: String::new(), hourly: HOURLY }]).await
    }
}
