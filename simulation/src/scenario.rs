//! One run: a storm of traffic and faults, then a calm in which the reaper must have recovered.

use std::{sync::Arc, time::Duration};

use fastrand::Rng;
use parking_lot::Mutex;
use reaper_core::{
    Options, Range, Reaper, Route, Settings, Timestamp, Tuning, VirtualClock,
    admin::{Admin, Caller},
};
use tokio::{task::JoinSet, time::sleep};

use crate::{
    Shape, Tally,
    cloud::App,
    judge::Judge,
    observer,
    ports::Ports,
    secs,
    store::Database,
    visitors::Visitor,
    world::{APPS, Life, NODE_TIMEOUT, ORIGIN, Odds, Shared, World},
};

const STORM: Duration = secs(100);

/// A place for a node, which is filled again when its node dies.
pub struct Seat {
    is_leader: bool,
    pub life: usize,
    pub reaper: Reaper,
    /// The reaper's task and its requests, which all end with it.
    tasks: Arc<Mutex<JoinSet<()>>>,
}

impl Seat {
    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.tasks.lock().spawn(task);
    }
}

pub struct Scenario {
    pub world: Shared,
    pub ports: Ports,
    pub routes: Vec<Route>,
    /// Which of the routes the hosts declare now. An admin may store one that they do not.
    pub declared: [bool; APPS],
    pub seats: Vec<Seat>,
    /// Nothing but requests happens.
    pub is_calm: bool,
    pub has_given_exclusive_order: bool,
}

pub async fn play(shape: Shape, seed: u64, verbose: bool) -> (Tally, Option<String>) {
    let mut scenario = Scenario::new(shape, seed, verbose);
    scenario.storm().await;
    scenario.recover().await;
    scenario.ports.leaders.lock().clear();
    let mut world = scenario.world.lock();
    (world.tally.clone(), world.broken.take())
}

impl Scenario {
    fn new(shape: Shape, seed: u64, verbose: bool) -> Self {
        let mut rng = Rng::with_seed(seed);
        let clock = VirtualClock::starting_at(ORIGIN);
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
            judge: Judge::default(),
            tally: Tally::default(),
            broken: None,
        };
        world.apps = (0..APPS).map(|index| App::new(index, &mut world)).collect();
        let routes = (0..APPS).map(|index| route(index, &mut world)).collect();
        let (leaders, workers) = match shape {
            Shape::Single => (1, 0),
            Shape::Cluster => (world.rng.usize(2..=3), world.rng.usize(1..=2)),
        };
        let world = Arc::new(Mutex::new(world));
        let database = Database::new(clock);
        observer::start(&world, &database);
        let ports = Ports { world: world.clone(), life: 0, database, leaders: Arc::default() };
        let mut this = Self {
            world,
            ports,
            declared: [true; APPS],
            routes,
            seats: Vec::new(),
            is_calm,
            has_given_exclusive_order: false,
        };
        this.seats = (0..leaders + workers).map(|seat| this.boot(seat < leaders)).collect();
        this
    }

    fn boot(&self, is_leader: bool) -> Seat {
        let mut world = self.world.lock();
        let life = world.lives.len();
        let born = world.now();
        world.lives.push(Life { born, ..Life::default() });
        let role = if is_leader { "leader" } else { "worker" };
        world.log(format_args!("node {life} boots as a {role}"));
        let skew = world.rng.i64(-3_600_000..3_600_000);
        let tuning = Tuning {
            sweep_interval: secs(10),
            node_timeout: NODE_TIMEOUT,
            release_after: secs(8),
            resend_after: secs(15),
            retry_after: secs(1),
            history_size: 4,
            ..Tuning::default()
        };
        let builder = Reaper::with_clock(VirtualClock::starting_at(Timestamp(born.0 + skew)))
            .id(format!("node-{life}").parse().expect("an id"))
            .options(Options { tuning, ..Options::default() });
        let ports = Ports { life, ..self.ports.clone() };
        let (reaper, task) =
            if is_leader { builder.leader(ports.clone(), ports) } else { builder.worker(ports) };
        self.declare(&reaper);
        let seat = Seat { is_leader, life, reaper, tasks: Arc::default() };
        if let Ok(admin) = seat.reaper.admin(Caller::host()) {
            self.ports.leaders.lock().push((life, seat.reaper.clone()));
            seat.spawn(observer::follow_alerts(self.world.clone(), &admin));
        }
        seat.spawn(task);
        let killed = world.lives[life].killed.clone();
        let tasks = seat.tasks.clone();
        tokio::spawn(async move {
            killed.notified().await;
            tasks.lock().abort_all();
        });
        seat
    }

    fn declare(&self, reaper: &Reaper) {
        let routes = self.routes.iter().zip(self.declared).filter(|(_, declared)| *declared);
        assert_eq!(
            reaper.declare(
                routes.map(|(route, _)| route.clone()).chain(self.routes.iter().map(other_route))
            ),
            []
        );
    }

    /// Every host reloads its routes, with or without this one.
    pub fn toggle_declaration(&mut self, app: usize) {
        self.world.lock().begin_route_change(app);
        self.declared[app] ^= true;
        self.seats.iter().for_each(|seat| self.declare(&seat.reaper));
        self.world.lock().end_route_change(app);
    }

    pub fn refill_seats(&mut self, odds: f64) {
        for seat in 0..self.seats.len() {
            let Seat { life, is_leader, .. } = self.seats[seat];
            if self.draw(|world| world.lives[life].dead && world.chance(odds)) {
                self.seats[seat] = self.boot(is_leader);
            }
        }
    }

    pub fn draw<T>(&self, draw: impl FnOnce(&mut World) -> T) -> T {
        draw(&mut self.world.lock())
    }

    async fn storm(&mut self) {
        while self.draw(|world| world.now() < ORIGIN + STORM && world.broken.is_none()) {
            // Steps come in bunches, so that some fall inside a closing or a command.
            let longest_pause = if self.draw(|world| world.rng.bool()) { 150 } else { 7000 };
            sleep(self.draw(|world| world.millis(0..longest_pause))).await;
            self.refill_seats(0.5);
            let seat = self.draw(|world| world.rng.usize(..self.seats.len()));
            let app = self.draw(|world| world.rng.usize(..APPS));
            match self.draw(|world| world.rng.u8(..100)) {
                0..30 => self.request(seat, app, Duration::ZERO),
                30..55 => self.request_at_next_stop(seat, app),
                55..75 if !self.is_calm => self.mishap(seat, app).await,
                _ => {}
            }
        }
    }

    /// Aims a request at the moment when the app is about to be stopped.
    fn request_at_next_stop(&self, seat: usize, app: usize) {
        let id = self.draw(|world| world.apps[app].id.clone());
        if let Some(at) = self.admin().and_then(|admin| admin.app(&id).ok()?.reap_at) {
            let delay = self.draw(|world| (at + world.millis(0..500)).since(world.now()));
            self.request(seat, app, delay.min(secs(20)));
        }
    }

    fn request(&self, seat: usize, app: usize, delay: Duration) {
        let seat = &self.seats[seat];
        if self.draw(|world| world.lives[seat.life].dead) {
            return;
        }
        let visitor = self.draw(|world| Visitor::new(app, seat.life, world));
        let visit = visitor.visit(seat.reaper.clone(), self.world.clone());
        seat.spawn(async move {
            sleep(delay).await;
            visit.await;
        });
    }

    pub fn admin(&self) -> Option<Admin> {
        let is_alive = |seat: &&Seat| !self.draw(|world| world.lives[seat.life].dead);
        self.seats.iter().filter(is_alive).find_map(|seat| seat.reaper.admin(Caller::host()).ok())
    }
}

/// A route with no settings, on the same target as `route`.
fn other_route(route: &Route) -> Route {
    let mut other = Route::new(format!("other-{}", route.id).parse().expect("an id"));
    other.targets.clone_from(&route.targets);
    other
}

fn route(index: usize, world: &mut World) -> Route {
    let mut settings = Settings {
        app_id: Some(world.apps[index].id.clone()),
        grace_period: world.grace,
        fail_timeout: secs(world.rng.u64(15..50)),
        ready_delay: secs(world.rng.u64(0..3)),
        ready_path: world.chance(0.3).then(|| "/ready".to_owned()),
        ..Settings::default()
    };
    if world.has_needs && index == 0 {
        settings.needs.push(world.apps[1].id.clone());
    }
    if world.chance(0.15) {
        settings.must_be_up_at.push(Range::new("mon", "23:59:45", "00:00:15").expect("a range"));
        world.ban_stops(Some(index), ORIGIN + secs(45)..ORIGIN + secs(75));
    }
    let target = format!("http://app_{index}").parse().expect("a target");
    let mut route = Route::new(index.to_string().parse().expect("an id")).to(target);
    route.domains.push(format!("{index}.test").parse().expect("a domain"));
    route.managed(settings)
}
