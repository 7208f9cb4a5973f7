//! A replay against the real layer and engine, on a virtual clock.

use std::{convert::Infallible, sync::Arc, time::Duration};

use http::{Request, Response, StatusCode};
use parking_lot::Mutex;
use reaper_core::{
    Clock, DeploymentId, Options, Reaper, Route, Settings, Timestamp, Tuning, Tz, VirtualClock,
    async_trait,
    cloud::{
        Action, AppRef, Cloud, CloudError, Condition, Deployment, Inspection, Listing, Progress,
    },
    replay::{Fate, PastRequest, Replay},
    store::MemoryStore,
};
use reaper_tower::{Outcome, ReaperLayer};
use tower::{Layer, ServiceExt, service_fn};

use crate::prelude::*;

const BOOT: Duration = secs(40);
/// Requests are whole steps apart, and no period ends near a step.
const STEP: Duration = secs(120);
const BROWSER: &str = "Mozilla/5.0 (X11; Linux x86_64) Firefox/140.0";
/// A method, a path, a user agent, and the app's answer.
const REQUESTS: [(&str, &str, &str, u16); 9] = [
    ("GET", "/", "curl/8", 200),
    ("GET", "/", "curl/8", 200),
    ("GET", "/", "WhatsApp/2", 200),
    ("GET", "/missing", "curl/8", 404),
    ("GET", "/", BROWSER, 200),
    ("GET", "/.env", "curl/8", 200),
    ("GET", "/post", "Googlebot/2.1", 200),
    ("HEAD", "/", "UptimeRobot/2.0", 200),
    ("POST", "/hook", "curl/8", 200),
];

/// One app, whose starts take `BOOT`.
#[derive(Clone)]
struct OneApp {
    clock: VirtualClock,
    commands: Arc<Mutex<Vec<(Action, Timestamp)>>>,
}

impl OneApp {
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
            id: "app_1".parse().unwrap(),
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

    async fn stop(&self, _: &AppRef) -> Result<(), CloudError> {
        self.commands.lock().push((Action::Stop, self.clock.now()));
        Ok(())
    }
}

#[tokio::test(start_paused = true)]
async fn a_replay_agrees_with_the_layer_and_the_engine_on_every_request() {
    let clock = VirtualClock::starting_at(Timestamp(1_800_000_000_000));
    let start = clock.now();
    let table =
        json!({ "app_id": "app_1", "grace_period": 900, "brief_period": 140, "ready_delay": 0 });
    let settings = Settings::from_json(&table, &Settings::default()).unwrap();
    let mut replay = Replay::new(settings.clone(), Tz::UTC, BOOT, start);
    let cloud = OneApp { clock, commands: Arc::default() };
    let tuning = Tuning { sweep_interval: secs(600), ..Tuning::default() };
    let (reaper, task) = Reaper::with_clock(clock)
        .options(Options { tuning, ..Options::default() })
        .leader(cloud.clone(), MemoryStore::with_clock(clock));
    tokio::spawn(task);
    assert_eq!(reaper.declare([Route::new("shop".parse().unwrap()).managed(settings)]), []);
    let app = service_fn(async |request: Request<StatusCode>| {
        Ok::<_, Infallible>(Response::builder().status(request.body()).body(()).unwrap())
    });
    let layer = ReaperLayer::for_route(&reaper, "shop".parse().unwrap()).layer(app);

    let mut dice = fastrand::Rng::with_seed(13);
    let mut at = start;
    for _ in 0..250 {
        at = at + STEP * dice.u32(1..4);
        clock.sleep(at.since(clock.now())).await;
        let (method, path, agent, status) = REQUESTS[dice.usize(..REQUESTS.len())];
        let status = StatusCode::from_u16(status).unwrap();
        let accept = if agent == BROWSER { "text/html" } else { "*/*" };
        let request = Request::builder().method(method).uri(path).header("user-agent", agent);
        let request = request.header("accept", accept).body(status).unwrap();
        let head = (&request).into();
        let expected = replay.take(PastRequest { at, head, status, runs_page: false });
        let response = layer.clone().oneshot(request).await.unwrap();
        let fate = match response.extensions().get::<Outcome>() {
            None => Fate::Passed,
            Some(outcome) if outcome.answer.is_none() => Fate::Waited,
            Some(_) => Fate::TurnedAway,
        };
        assert_eq!(fate, expected, "{method} {path} from {agent}, after {:?}", at.since(start));
    }

    let end = clock.now();
    let totals = replay.finish(end);
    let commands = cloud.commands.lock();
    let sleeps =
        commands.chunks(2).map(|pair| pair.get(1).map_or(end, |start| start.1).since(pair[0].1));
    let asleep: Duration = sleeps.sum();
    assert_eq!(totals.wakes, commands.len() as u64 / 2);
    assert!(totals.wakes > 20, "{totals:?}");
    assert!(
        asleep.abs_diff(totals.asleep) < secs(5) * commands.len() as u32,
        "{asleep:?} {totals:?}"
    );
}
