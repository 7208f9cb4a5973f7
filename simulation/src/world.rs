//! The truth of one run: what the cloud did, who is cut off, and which requests are open.

use std::{fmt, ops::Range, sync::Arc, time::Duration};

use fastrand::Rng;
use parking_lot::Mutex;
use reaper_core::{AppId, Clock, Timestamp, VirtualClock, store::Batch};
use tokio::sync::Notify;

use crate::{Count, Tally, cloud::App, judge::Judge, secs};

/// Monday 4 January 2027, a minute before midnight in Paris.
pub const ORIGIN: Timestamp = Timestamp(1_799_103_540_000);
pub const APPS: usize = 2;
pub const NODE_TIMEOUT: Duration = secs(12);

pub type Shared = Arc<Mutex<World>>;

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
    pub judge: Judge,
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

    /// For whoever replays a seed. No check reads it.
    pub fn log_commit(&self, life: usize, batch: &Batch) {
        for write in &batch.writes {
            let is_routine = write.key == "lease" || write.key.starts_with("node/");
            match &write.value {
                Some(_) if is_routine => {}
                Some(value) => self.log(format_args!("node {life} stores {} {value}", write.key)),
                None => self.log(format_args!("node {life} deletes {}", write.key)),
            }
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
            self.tally.add(Count::Crashes);
            self.lives[life].killed.notify_one();
        }
    }

    /// Notes that a node is out of touch for `span`, and for the moment that it takes to catch up.
    pub fn trouble(&mut self, life: usize, span: Duration) {
        let now = self.now();
        let life = &mut self.lives[life];
        if life.trouble.end < now {
            life.previous_trouble_end = life.trouble.end;
            life.trouble.start = now;
        }
        life.trouble.end = life.trouble.end.max(now + span + secs(2));
    }

    pub fn is_troubled(&self, life: usize) -> bool {
        self.lives[life].trouble.end > self.now()
    }
}
