//! One run: a storm of traffic and faults, then a calm in which the reaper must have recovered.

use std::{sync::Arc, time::Duration};

use fastrand::Rng;
use http::{HeaderMap, HeaderValue, Method, Uri, header::ACCEPT};
use parking_lot::Mutex;
use reaper_core::{
    Options, Range, Reaper, Route, Settings, Status, Timestamp, Tuning, VirtualClock,
    admin::{Admin, Caller, StaysUp},
    cloud::Action,
    store::MemoryStore,
};
use tokio::{
    task::JoinSet,
    time::{sleep, timeout},
};

use super::{
    Shape,
    cloud::App,
    ports::Ports,
    world::{Life, NODE_TIMEOUT, ORIGIN, Odds, Shared, Tally, World, secs},
};

const STORM: Duration = secs(100);
const RECOVERY: Duration = secs(200);
/// The longest that a closed gate keeps a request from an awake app.
const LONGEST_CLOSING: Duration = secs(11);

/// A place for a node, which is filled again when its node dies.
struct Seat {
    is_leader: bool,
    life: usize,
    reaper: Reaper,
    /// The reaper's task and its requests, which all end with it.
    tasks: Arc<Mutex<JoinSet<()>>>,
}

struct Scenario {
    world: Shared,
    ports: Ports,
    routes: Vec<Route>,
    /// Which of the routes the hosts declare now.
    declared: Vec<bool>,
    seats: Vec<Seat>,
    is_calm: bool,
}

pub async fn play(shape: Shape, seed: u64, verbose: bool) -> (Tally, Option<String>) {
    let mut scenario = Scenario::new(shape, seed, verbose);
    scenario.storm().await;
    scenario.recover().await;
    scenario.ports.leaders.lock().clear();
    let mut world = scenario.world.lock();
    (world.tally, world.broken.take())
}

impl Scenario {
    fn new(shape: Shape, seed: u64, verbose: bool) -> Self {
        let (mut rng, clock) = (Rng::with_seed(seed), VirtualClock::starting_at(ORIGIN));
        let is_calm = rng.f64() < 0.15;
        let mut odds = |high: f64| if is_calm || rng.bool() { 0.0 } else { high * rng.f64() };
        let odds =
            Odds { crash: odds(0.004), store: odds(0.02), cloud: odds(0.2), lost_push: odds(1.0) };
        let mut world = World {
            clock,
            verbose,
            odds,
            grace: secs(rng.u64(5..16)),
            has_needs: rng.f64() < 0.3,
            rng,
            apps: Vec::new(),
            lives: Vec::new(),
            store_outage: ORIGIN..ORIGIN,
            cloud_down_until: ORIGIN,
            bans: Vec::new(),
            tally: Tally::default(),
            broken: None,
        };
        world.apps = (0..2).map(|index| App::new(index, &mut world)).collect();
        let routes: Vec<_> = (0..2).map(|index| route(index, &mut world)).collect();
        let (leaders, workers) = match shape {
            Shape::Single => (1, 0),
            Shape::Cluster => (world.rng.usize(2..=3), world.rng.usize(1..=2)),
        };
        let world = Arc::new(Mutex::new(world));
        let ports = Ports {
            world: world.clone(),
            life: 0,
            store: MemoryStore::with_clock(clock),
            leaders: Arc::default(),
        };
        let mut this = Self {
            world,
            ports,
            declared: vec![true; routes.len()],
            routes,
            seats: Vec::new(),
            is_calm,
        };
        this.seats = (0..leaders + workers).map(|seat| this.boot(seat < leaders)).collect();
        this
    }

    fn boot(&self, is_leader: bool) -> Seat {
        let mut world = self.world.lock();
        let (life, born) = (world.lives.len(), world.now());
        world.lives.push(Life { born, ..Life::default() });
        world.log(format_args!(
            "node {life} boots as a {}",
            if is_leader { "leader" } else { "worker" }
        ));
        let skewed =
            VirtualClock::starting_at(Timestamp(born.0 + world.rng.i64(-3_600_000..3_600_000)));
        let tuning = Tuning {
            sweep_interval: secs(10),
            node_timeout: NODE_TIMEOUT,
            release_after: secs(8),
            resend_after: secs(15),
            history_size: 4,
            ..Tuning::default()
        };
        let id = format!("node-{life}").parse().expect("an id");
        let builder =
            Reaper::with_clock(skewed).id(id).options(Options { tuning, ..Options::default() });
        let ports = Ports { life, ..self.ports.clone() };
        let (reaper, task) =
            if is_leader { builder.leader(ports.clone(), ports) } else { builder.worker(ports) };
        self.ports.leaders.lock().extend(is_leader.then(|| (life, reaper.clone())));
        self.declare(&reaper);
        let (tasks, killed) =
            (Arc::new(Mutex::new(JoinSet::new())), world.lives[life].killed.clone());
        tasks.lock().spawn(task);
        let doomed = tasks.clone();
        tokio::spawn(async move {
            killed.notified().await;
            doomed.lock().abort_all();
        });
        Seat { is_leader, life, reaper, tasks }
    }

    fn declare(&self, reaper: &Reaper) {
        let routes = self.routes.iter().zip(&self.declared).filter(|(_, declared)| **declared);
        assert_eq!(reaper.declare(routes.map(|(route, _)| route.clone())), []);
    }

    fn refill_seats(&mut self, odds: f64) {
        for seat in 0..self.seats.len() {
            let Seat { life, is_leader, .. } = self.seats[seat];
            if self.draw(|world| world.lives[life].dead && world.chance(odds)) {
                self.seats[seat] = self.boot(is_leader);
            }
        }
    }

    fn draw<T>(&self, draw: impl FnOnce(&mut World) -> T) -> T {
        draw(&mut self.world.lock())
    }

    async fn storm(&mut self) {
        while self.draw(|world| world.now() < ORIGIN + STORM && world.broken.is_none()) {
            // Steps come in bunches, so that some fall inside a closing or a command.
            sleep(self.draw(|world| {
                if world.rng.bool() { world.millis(0..150) } else { world.millis(0..7000) }
            }))
            .await;
            self.refill_seats(0.5);
            let (seat, app, dice) = self.draw(|world| {
                (world.rng.usize(..self.seats.len()), world.rng.usize(..2), world.rng.u8(..100))
            });
            match dice {
                0..30 => self.request(seat, app, Duration::ZERO),
                30..55 => self.request_at_next_stop(seat, app),
                _ if !self.is_calm => self.mishap(seat, app, dice),
                _ => {}
            }
        }
    }

    fn mishap(&mut self, seat: usize, app: usize, dice: u8) {
        let Seat { life, ref reaper, ref tasks, .. } = self.seats[seat];
        let (shared, mut world) = (self.world.clone(), self.world.lock());
        let (now, span, id) = (world.now(), world.millis(1000..30_000), world.apps[app].id.clone());
        let admin = reaper.admin(Caller::host()).ok().filter(|_| !world.lives[life].dead);
        match (dice, admin) {
            (55..57, _) => world.kill(life),
            (57..59, _) => {
                world.log(format_args!("node {life} shuts down"));
                let reaper = reaper.clone();
                // The host has finished its requests, but the reaper's task must live on to say goodbye.
                world.trouble(life, secs(60));
                tasks.lock().spawn(async move {
                    reaper.shutdown().await;
                    shared.lock().kill(life);
                });
            }
            (59..61, _) => {
                world.log(format_args!("node {life} is cut off for {span:?}"));
                world.lives[life].cut_off_until = now + span;
                world.trouble(life, span);
            }
            (61, _) => {
                world.log(format_args!("the store is down for {span:?}"));
                world.store_outage = now..now + span;
                (0..world.lives.len()).for_each(|life| world.trouble(life, span));
            }
            (62, _) => world.cloud_down_until = now + span,
            (63..65, _) => _ = world.queue(app, Action::Start, false),
            (65, _) => _ = world.queue(app, Action::Stop, false),
            (66..68, _) => {
                world.log(format_args!("the route of app_{app} is toggled"));
                world.watch_reload(app);
                world.bans.retain(|(which, _)| which.is_none());
                drop(world);
                self.declared[app] ^= true;
                self.seats.iter().for_each(|seat| self.declare(&seat.reaper));
            }
            (68, Some(admin)) => _ = tasks.lock().spawn(async move { _ = admin.reset(&id).await }),
            (69, Some(admin)) if self.declared[app] && world.bans.is_empty() => {
                world.bans.push((Some(app), now..now));
                tasks.lock().spawn(async move {
                    if admin.keep_up(&id, span).await.is_ok() {
                        ban(&shared, Some(app), now, span);
                    }
                });
            }
            (70, Some(admin)) if world.bans.is_empty() => {
                world.bans.push((None, now..now));
                tasks.lock().spawn(async move {
                    if admin.set_kill_switch(true).await.is_ok() {
                        ban(&shared, None, now, span);
                    }
                    sleep(span).await;
                    _ = admin.set_kill_switch(false).await;
                });
            }
            _ => {}
        }
    }

    /// Aims a request at the moment when the app is about to be stopped.
    fn request_at_next_stop(&self, seat: usize, app: usize) {
        let id = self.draw(|world| world.apps[app].id.clone());
        if let Some(at) = self.admin().and_then(|admin| admin.app(&id).ok()?.reap_at) {
            self.request(
                seat,
                app,
                self.draw(|world| (at + world.millis(0..500)).since(world.now())).min(secs(20)),
            );
        }
    }

    fn request(&self, seat: usize, app: usize, delay: Duration) {
        let Seat { life, ref reaper, ref tasks, .. } = self.seats[seat];
        let (shared, reaper) = (self.world.clone(), reaper.clone());
        let (patience, length, is_browser) = self.draw(|world| {
            let length =
                if world.chance(0.2) { world.millis(0..40_000) } else { world.millis(0..200) };
            (
                if world.chance(0.2) { world.millis(0..5000) } else { secs(600) },
                length,
                world.chance(0.2),
            )
        });
        if self.draw(|world| world.lives[life].dead) {
            return;
        }
        tasks.lock().spawn(async move {
            sleep(delay).await;
            let Some(route) = reaper.routes().get(&app.to_string()).cloned() else { return };
            let headers: HeaderMap = is_browser.then(|| (ACCEPT, HeaderValue::from_static("text/html"))).into_iter().collect();
            let arrived = shared.lock().now();
            let Ok(result) = timeout(patience, route.admit(&Method::GET, &Uri::default(), &headers).wait()).await else { return };
            let open = {
                let mut world = shared.lock();
                let (waited, answer) = (world.now().since(arrived), result.as_ref().err().map(|reply| reply.kind));
                world.log(format_args!("node {life}: a request to app_{app} lasting {length:?} waited {waited:?}: {answer:?}"));
                let served = answer.is_none() && waited <= LONGEST_CLOSING * 2;
                let owed = world.was_awake(app, life, arrived);
                world.require(served || !owed, format_args!("node {life} kept a request from app_{app}, which is awake"));
                world.tally.held += u64::from(answer.is_none() && waited > secs(1));
                answer.is_none().then(|| Open { visits: world.admit(app, life), world: shared.clone() })
            };
            sleep(length).await;
            drop((open, result));
        });
    }

    fn admin(&self) -> Option<Admin> {
        let alive =
            self.seats.iter().filter(|seat| !self.draw(|world| world.lives[seat.life].dead));
        alive.filter_map(|seat| seat.reaper.admin(Caller::host()).ok()).next()
    }

    /// Waits until `holds`, and counts it as a broken promise if it never does.
    async fn eventually(&mut self, what: &str, holds: impl Fn(&Admin, &World) -> bool) {
        let deadline = self.draw(|world| world.now() + RECOVERY);
        loop {
            self.refill_seats(1.0);
            sleep(secs(2)).await;
            let (admin, mut world) = (self.admin(), self.world.lock());
            let in_time = world.now() < deadline;
            world.require(in_time, format_args!("{what}"));
            if world.broken.is_some() || admin.is_some_and(|admin| holds(&admin, &world)) {
                return;
            }
        }
    }

    async fn recover(&mut self) {
        self.draw(|world| {
            world.log(format_args!("the storm is over"));
            let now = world.now();
            (world.odds, world.cloud_down_until) = (Odds::default(), now);
            world.store_outage.end = world.store_outage.end.min(now);
            world.lives.iter_mut().for_each(|life| life.cut_off_until = now);
            world.bans.clear();
        });
        self.refill_seats(1.0);
        if let Some(admin) =
            self.admin().filter(|admin| admin.kill_switch().is_ok_and(|switch| switch.enabled))
        {
            _ = timeout(secs(1), admin.set_kill_switch(false)).await;
        }
        self.eventually("an idle app was never stopped", |admin, _| {
            let has_excuse =
                |reason| matches!(reason, Some(StaysUp::DeployFailed | StaysUp::KillSwitch));
            let rests = |app: &reaper_core::admin::App| {
                matches!(app.status, Status::Down | Status::Error)
                    || has_excuse(app.stays_up_because)
            };
            admin.apps().is_ok_and(|apps| apps.iter().all(rests))
        })
        .await;

        self.draw(|world| (0..2).for_each(|app| world.watch_reload(app)));
        self.declared.fill(false);
        self.seats.iter().for_each(|seat| self.declare(&seat.reaper));
        self.eventually("an app was never released", |admin, _| {
            admin.apps().is_ok_and(|apps| apps.is_empty())
        })
        .await;
        self.eventually("an app was stranded", |_, world| {
            !(0..2).any(|app| world.is_stranded(app))
        })
        .await;
        let (admin, mut world) = (self.admin(), self.world.lock());
        for app in 0..2 {
            if let Some(savings) =
                admin.as_ref().and_then(|admin| admin.app_savings(&world.apps[app].id).ok())
            {
                world.judge_savings(app, &savings, self.is_calm);
            }
        }
    }
}

/// Stops are banned from when the order is known to be stored, until `span` after it was given.
fn ban(world: &Shared, app: Option<usize>, given_at: Timestamp, span: Duration) {
    let mut world = world.lock();
    let now = world.now();
    if let Some(ban) =
        world.bans.iter_mut().find(|(which, old)| *which == app && old.start == given_at)
    {
        ban.1 = now..given_at + span;
    }
}

fn route(index: usize, world: &mut World) -> Route {
    let has_range = world.chance(0.15);
    if has_range {
        world.bans.push((Some(index), ORIGIN + secs(45)..ORIGIN + secs(75)));
    }
    let settings = Settings {
        app_id: Some(world.apps[index].id.clone()),
        grace_period: world.grace,
        fail_timeout: secs(world.rng.u64(15..50)),
        ready_delay: secs(world.rng.u64(0..3)),
        ready_path: world.chance(0.3).then(|| "/ready".to_owned()),
        needs: (world.has_needs && index == 0)
            .then(|| world.apps[1].id.clone())
            .into_iter()
            .collect(),
        must_be_up_at: has_range
            .then(|| Range::new("mon", "23:59:45", "00:00:15").expect("a range"))
            .into_iter()
            .collect(),
        ..Settings::default()
    };
    let target = format!("http://app_{index}").parse().expect("a target");
    Route::new(index.to_string().parse().expect("an id")).to(target).managed(settings)
}

/// A request that has been let through, until it ends or its node dies.
struct Open {
    world: Shared,
    visits: Vec<(usize, usize)>,
}

impl Drop for Open {
    fn drop(&mut self) {
        self.world.lock().finish(&self.visits);
    }
}
