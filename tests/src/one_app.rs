//! A cloud with one app, on a virtual clock, behind the real layer and engine.

use std::{convert::Infallible, sync::Arc, time::Duration};

use http::{Request, Response, StatusCode};
use parking_lot::Mutex;
use reaper_core::{
    AppId, Clock, Currency, DeploymentId, Options, OwnerId, Reaper, Route, Settings, Timestamp,
    VirtualClock, async_trait,
    cloud::{
        Action, AppRef, Cloud, CloudError, Condition, Deployment, Inspection, Listing, Price,
        Profile, Progress, Scale, Size,
    },
    store::Store,
};
use reaper_tower::{Outcome, ReaperLayer};
use tower::{Layer, ServiceExt, service_fn};

pub const BOOT: Duration = Duration::from_secs(40);
pub const HOURLY: f64 = 0.5;

/// One app, whose starts take `BOOT`.
#[derive(Clone)]
pub struct OneApp {
    pub clock: VirtualClock,
    pub commands: Arc<Mutex<Vec<(Action, Timestamp)>>>,
}

impl OneApp {
    pub fn new(clock: VirtualClock) -> Self {
        Self { clock, commands: Arc::default() }
    }

    pub fn id() -> AppId {
        "app_1".parse().unwrap()
    }

    /// Starts a leader with one route to the app.
    pub fn reaper(
        &self,
        clock: impl Clock,
        options: Options,
        settings: &Settings,
        store: impl Store,
    ) -> Reaper {
        let (reaper, task) = Reaper::with_clock(clock).options(options).leader(self.clone(), store);
        tokio::spawn(task);
        let route = Route::new("shop".parse().unwrap()).managed(settings.clone());
        assert_eq!(reaper.declare([route]), []);
        reaper
    }

    fn look(&self) -> Inspection {
        let commands = self.commands.lock();
        let deployment = |(&(action, at), serial): (&(Action, Timestamp), u64)| {
            let is_booting = action == Action::Start && self.clock.now() < at + BOOT;
            let progress = if is_booting { Progress::UnderWay } else { Progress::Succeeded };
            Deployment { id: serial.into(), serial, action, progress, at }
        };
        let mut deployments: Vec<_> = commands.iter().zip(1..).map(deployment).collect();
        deployments.reverse();
        let condition = match deployments.first().map(|newest| (newest.action, newest.progress)) {
            Some((Action::Stop, _)) => Condition::Stopped,
            Some((_, Progress::UnderWay)) => Condition::Starting,
            _ => Condition::Running,
        };
        let app = Listing {
            id: Self::id(),
            owner: "orga_1".parse().unwrap(),
            name: String::new(),
            raw_state: String::new(),
            condition,
        };
        Inspection { app, deployments }
    }
}

#[async_trait]
impl Cloud for OneApp {
    async fn survey(&self) -> Result<Vec<Listing>, CloudError> {
        Ok(vec![self.look().app])
    }

    async fn inspect(&self, _: &AppRef) -> Result<Inspection, CloudError> {
        Ok(self.look())
    }

    async fn start(&self, _: &AppRef) -> Result<Option<DeploymentId>, CloudError> {
        self.commands.lock().push((Action::Start, self.clock.now()));
        Ok(None)
    }

    async fn profiles(&self, _: &OwnerId) -> Result<Vec<Profile>, CloudError> {
        let scale = Scale { flavor: "XS".to_owned(), price_id: "xs".to_owned(), instances: 1 };
        let size = Size { zone: "par".to_owned(), min: scale.clone(), max: scale };
        Ok(vec![Profile { app: self.look().app, domains: Vec::new(), size: Some(size) }])
    }

    async fn prices(&self, _: &str, _: &Currency) -> Result<Vec<Price>, CloudError> {
        Ok(vec![Price { id: "xs".to_owned(), hourly: HOURLY }])
    }

    async fn stop(&self, _: &AppRef) -> Result<(), CloudError> {
        self.commands.lock().push((Action::Stop, self.clock.now()));
        Ok(())
    }
}

/// Sends a request whose body is the status that the app answers it with.
pub async fn send(reaper: &Reaper, request: Request<StatusCode>) -> Option<Outcome> {
    let app = service_fn(async |request: Request<StatusCode>| {
        Ok::<_, Infallible>(Response::builder().status(request.body()).body(()).unwrap())
    });
    let layer = ReaperLayer::for_route(reaper, "shop".parse().unwrap()).layer(app);
    layer.oneshot(request).await.unwrap().extensions_mut().remove()
}
