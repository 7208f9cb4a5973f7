//! The truth of one run: what the cloud did, who is cut off, and which requests are open.

use std::{fmt, ops::Range, sync::Arc, time::Duration};

use fastrand::Rng;
use parking_lot::Mutex;
use reaper_core::{AppId, Clock, Timestamp, VirtualClock};
use tokio::sync::Notify;

use super::cloud::App;
pub use crate::secs;

/// Monday 4 January 2027, a minute before midnight in Paris.
pub const ORIGIN: Timestamp = Timestamp(1_799_103_540_000);
pub const NODE_TIMEOUT: Duration = secs(12);

pub type Shared = Arc<Mutex<World>>;

/// What a run has exercised.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    /// Requests that were let through.
    pub requests: u64,
    /// Those among them that had waited for a wake.
    pub held: u64,
    /// Starts that the cloud received.
    pub starts: u64,
    /// Stops that it received.
    pub stops: u64,
    /// Nodes killed.
    pub crashes: u64,
    /// Calls that were made to fail.
    pub faults: u64,
}

impl std::ops::AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.requests += other.requests;
        self.held += other.held;
        self.starts += other.starts;
        self.stops += other.stops;
        self.crashes += other.crashes;
        self.faults += other.faults;
    }
}

/// The chance of each fault, for each call through a port.
#[derive(Clone, Copy, Default)]
pub struct Odds {
    pub crash: f64,
    pub store: f64,
    pub cloud: f64,
    pub lost_push: f64,
}

/// One run of one node.
#[derive(Default)]
pub struct Life {
    pub born: Timestamp,
    pub dead: bool,
    pub killed: Arc<Notify>,
    pub pushed: Arc<Notify>,
    pub cut_off_until: Timestamp,
    /// The latest stretch during which it may not have been in touch with the cluster.
    pub trouble: Range<Timestamp>,
    pub previous_trouble_end: Timestamp,
}

pub struct World {
    pub clock: VirtualClock,
    pub rng: Rng,
    pub verbose: bool,
    pub odds: Odds,
    pub grace: Duration,
    pub apps: Vec<App>,
    /// The first app needs the second.
    pub has_needs: bool,
    pub lives: Vec<Life>,
    pub store_outage: Range<Timestamp>,
    pub cloud_down_until: Timestamp,
    /// When the kill switch was surely on, a range open, or a keep-up running; and for which app.
    pub bans: Vec<(Option<usize>, Range<Timestamp>)>,
    pub tally: Tally,
    pub broken: Option<String>,
}

impl World {
    pub fn now(&self) -> Timestamp {
        self.clock.now()
    }

    pub fn chance(&mut self, odds: f64) -> bool {
        self.rng.f64() < odds
    }

    pub fn millis(&mut self, range: Range<u64>) -> Duration {
        Duration::from_millis(self.rng.u64(range))
    }

    pub fn index_of(&self, app: &AppId) -> usize {
        self.apps.iter().position(|known| known.id == *app).expect("a simulated app")
    }

    pub fn log(&self, what: fmt::Arguments<'_>) {
        if self.verbose {
            println!("{:8.3} {what}", self.now().since(ORIGIN).as_secs_f64());
        }
    }

    pub fn require(&mut self, kept: bool, what: fmt::Arguments<'_>) {
        if !kept && self.broken.is_none() {
            self.log(format_args!("BROKEN: {what}"));
            self.broken =
                Some(format!("at {:.3} s, {what}", self.now().since(ORIGIN).as_secs_f64()));
        }
    }

    pub fn kill(&mut self, life: usize) {
        if !std::mem::replace(&mut self.lives[life].dead, true) {
            self.log(format_args!("node {life} is killed"));
            self.tally.crashes += 1;
            self.lives[life].killed.notify_one();
        }
    }

    /// Notes that a node is out of touch for `span`, and for the moment that it takes to catch up.
    pub fn trouble(&mut self, life: usize, span: Duration) {
        let (now, life) = (self.now(), &mut self.lives[life]);
        if life.trouble.end < now {
            (life.previous_trouble_end, life.trouble.start) = (life.trouble.end, now);
        }
        life.trouble.end = life.trouble.end.max(now + span + secs(2));
    }

    pub fn is_troubled(&self, life: usize) -> bool {
        self.lives[life].trouble.end > self.now()
    }
}
