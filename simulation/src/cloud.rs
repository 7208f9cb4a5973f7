//! The simulated provider: commands queue, readings lag, and deployments fail.

use std::time::Duration;

use reaper_core::{
    AppId, DeploymentId, Timestamp,
    cloud::{Action, Condition, Deployment, Listing, Progress},
};

use crate::{
    Count, secs,
    world::{ORIGIN, World},
};

/// A start or a stop that the cloud has received.
pub struct Command {
    pub action: Action,
    pub by_reaper: bool,
    /// The leader that sent it, and whether that one may have been without the store.
    pub sender: Option<(usize, bool)>,
    pub date: Timestamp,
    listed: Timestamp,
    begins: Timestamp,
    pub ends: Timestamp,
    pub result: Progress,
}

pub struct App {
    pub id: AppId,
    pub commands: Vec<Command>,
    state_lag: Duration,
    balancer_lag: Duration,
    /// A redeployment takes it down first.
    pub homogeneous: bool,
    /// Every start of it fails.
    pub is_broken: bool,
    /// It is in use on a domain that the reaper does not watch.
    pub is_bypassed: bool,
}

impl App {
    pub fn new(index: usize, world: &mut World) -> Self {
        let long_ago = ORIGIN - secs(86_400);
        let past = |action| Command {
            action,
            by_reaper: false,
            sender: None,
            date: long_ago,
            listed: long_ago,
            begins: long_ago,
            ends: long_ago,
            result: Progress::Succeeded,
        };
        let stopped = world.chance(0.2).then(|| past(Action::Stop));
        Self {
            id: format!("app_{index}").parse().expect("an id"),
            commands: [past(Action::Start)].into_iter().chain(stopped).collect(),
            state_lag: world.millis(0..6000),
            balancer_lag: world.millis(0..4000),
            homogeneous: world.chance(0.2),
            is_broken: world.chance(0.01),
            is_bypassed: world.chance(0.03),
        }
    }

    pub fn last(&self) -> &Command {
        self.commands.last().expect("every app has a past")
    }

    /// Since when an instance has been up without a break.
    pub fn up_since(&self, now: Timestamp) -> Option<Timestamp> {
        let mut up_since = None;
        for command in self.commands.iter().filter(|command| command.begins <= now) {
            let works = command.result == Progress::Succeeded;
            if command.action == Action::Stop {
                up_since = up_since.filter(|_| !works);
                continue;
            }
            if self.homogeneous {
                up_since = None;
            }
            if works && command.ends <= now {
                up_since.get_or_insert(command.ends);
            }
        }
        up_since
    }

    pub fn answers(&self, now: Timestamp) -> bool {
        self.up_since(now).is_some_and(|since| since + self.balancer_lag <= now)
    }

    pub fn deployments(&self, now: Timestamp) -> Vec<Deployment> {
        let listed =
            self.commands.iter().enumerate().rev().filter(|(_, command)| command.listed <= now);
        let deployment = |(index, command): (usize, &Command)| Deployment {
            id: (index as u64).into(),
            serial: index as u64 + 1,
            action: command.action,
            progress: if command.ends <= now { command.result } else { Progress::UnderWay },
            at: command.date,
        };
        listed.take(10).map(deployment).collect()
    }

    /// The state lags; a close look also sees the instances, which do not.
    pub fn listing(&self, now: Timestamp, closely: bool) -> Listing {
        let then = now - self.state_lag;
        let is_starting = |at| {
            self.commands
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
        let owner = "orga_1".parse().expect("an id");
        let raw_state = String::new();
        Listing { id: self.id.clone(), owner, name: String::new(), condition, raw_state }
    }
}

impl World {
    /// Every command queues a deployment of its own, whatever the app is doing.
    pub fn queue(&mut self, app: usize, action: Action, life: Option<usize>) -> DeploymentId {
        let by_reaper = life.is_some();
        let sender = life.map(|life| (life, self.is_troubled(life)));
        let now = self.now();
        let by = life.map_or("someone else".to_owned(), |life| format!("node {life}"));
        self.log(format_args!("cloud: {action:?} app_{app} by {by}"));
        let lag = self.millis(0..3000);
        let length = self.millis(if action == Action::Start { 1000..14_000 } else { 200..4000 });
        let result = match self.chance(self.odds.cloud * 2.0) {
            _ if action == Action::Start && self.apps[app].is_broken => Progress::Failed,
            true if self.rng.bool() => Progress::Failed,
            true => Progress::Cancelled,
            false => Progress::Succeeded,
        };
        if action == Action::Stop && result != Progress::Succeeded {
            self.tally.add(Count::FailedStops);
        }
        self.log(format_args!("cloud: it will take {length:?}, and end as {result:?}"));
        let app = &mut self.apps[app];
        let begins = app.last().ends.max(now);
        let listed = app.last().listed.max(now + lag);
        app.commands.push(Command {
            action,
            by_reaper,
            sender,
            date: now,
            listed,
            begins,
            ends: begins + length,
            result,
        });
        (app.commands.len() as u64 - 1).into()
    }
}
