//! The simulated provider: commands queue, readings lag, and deployments fail.

use std::time::Duration;

use reaper_core::{
    AppId, DeploymentId, Timestamp,
    cloud::{Action, Condition, Deployment, Listing, Progress},
};

use super::{
    promises::Watch,
    world::{ORIGIN, World, secs},
};

pub struct Entry {
    pub action: Action,
    pub by_reaper: bool,
    pub date: Timestamp,
    listed: Timestamp,
    begins: Timestamp,
    pub ends: Timestamp,
    pub result: Progress,
}

pub struct App {
    pub id: AppId,
    pub entries: Vec<Entry>,
    state_lag: Duration,
    balancer_lag: Duration,
    /// A redeployment takes it down first.
    pub homogeneous: bool,
    pub watch: Watch,
}

impl App {
    pub fn new(index: usize, world: &mut World) -> Self {
        let long_ago = ORIGIN - secs(86_400);
        let past = |action| Entry {
            action,
            by_reaper: false,
            date: long_ago,
            listed: long_ago,
            begins: long_ago,
            ends: long_ago,
            result: Progress::Succeeded,
        };
        let stopped = world.chance(0.2).then(|| past(Action::Stop));
        Self {
            id: format!("app_{index}").parse().expect("an id"),
            entries: [past(Action::Start)].into_iter().chain(stopped).collect(),
            state_lag: world.millis(0..6000),
            balancer_lag: world.millis(0..4000),
            homogeneous: world.chance(0.2),
            watch: Watch::default(),
        }
    }

    pub fn last(&self) -> &Entry {
        self.entries.last().expect("every app has a past")
    }

    /// Since when an instance has been up without a break.
    pub fn up_since(&self, now: Timestamp) -> Option<Timestamp> {
        self.entries.iter().filter(|entry| entry.begins <= now).fold(None, |up, entry| {
            let is_start = entry.action == Action::Start;
            let succeeded = is_start && entry.ends <= now && entry.result == Progress::Succeeded;
            up.filter(|_| is_start && !self.homogeneous).or(succeeded.then_some(entry.ends))
        })
    }

    pub fn answers(&self, now: Timestamp) -> bool {
        self.up_since(now).is_some_and(|since| since + self.balancer_lag <= now)
    }

    pub fn deployments(&self, now: Timestamp) -> Vec<Deployment> {
        let listed = self.entries.iter().enumerate().rev().filter(|(_, entry)| entry.listed <= now);
        let deployment = |(index, entry): (usize, &Entry)| Deployment {
            id: (index as u64).into(),
            serial: index as u64 + 1,
            action: entry.action,
            progress: if entry.ends <= now { entry.result } else { Progress::UnderWay },
            at: entry.date,
        };
        listed.take(10).map(deployment).collect()
    }

    /// The state lags; a close look also sees the instances, which do not.
    pub fn listing(&self, now: Timestamp, closely: bool) -> Listing {
        let then = now - self.state_lag;
        let is_starting = |at| {
            self.entries
                .iter()
                .any(|e| e.action == Action::Start && (e.begins..e.ends).contains(&at))
        };
        let condition = match self.up_since(then) {
            Some(_) if !closely || self.up_since(now).is_some() => Condition::Running,
            Some(_) if is_starting(now) && self.homogeneous => Condition::Starting,
            Some(_) => Condition::Unclear,
            None if !is_starting(then) => Condition::Stopped,
            None if !closely || is_starting(now) => Condition::Starting,
            None => Condition::Unclear,
        };
        let (owner, raw_state) = ("orga_1".parse().expect("an id"), String::new());
        Listing { id: self.id.clone(), owner, name: String::new(), condition, raw_state }
    }
}

impl World {
    /// Every command queues a deployment of its own, whatever the app is doing.
    pub fn queue(&mut self, app: usize, action: Action, by_reaper: bool) -> DeploymentId {
        let now = self.now();
        self.log(format_args!(
            "cloud: {action:?} app_{app} by {}",
            if by_reaper { "the reaper" } else { "someone else" }
        ));
        let (lag, length) = (
            self.millis(0..3000),
            self.millis(if action == Action::Start { 1000..14_000 } else { 200..4000 }),
        );
        let result = match self.chance(self.odds.cloud * 2.0) {
            true if action == Action::Start && self.rng.bool() => Progress::Failed,
            true if action == Action::Start => Progress::Cancelled,
            _ => Progress::Succeeded,
        };
        let app = &mut self.apps[app];
        let (begins, listed) = (app.last().ends.max(now), app.last().listed.max(now + lag));
        app.entries.push(Entry {
            action,
            by_reaper,
            date: now,
            listed,
            begins,
            ends: begins + length,
            result,
        });
        (app.entries.len() as u64 - 1).into()
    }
}
