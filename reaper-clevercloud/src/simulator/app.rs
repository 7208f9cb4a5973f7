//! One simulated app. All that can be said of it follows from its deployments and the time.

use std::time::{Duration, Instant, UNIX_EPOCH};

use super::{Commands, Logged, Quirks};

/// What an app is like.
#[derive(Clone, Debug)]
pub struct App {
    /// Its name.
    pub name: String,
    /// Whether it runs when it is created.
    pub running: bool,
    /// Whether anything was ever pushed to it.
    pub deployed: bool,
    /// Whether the user owns it rather than the organisation.
    pub personal: bool,
    /// How long a start takes.
    pub boot_time: Duration,
    /// How long a stop takes.
    pub stop_time: Duration,
    /// Whether its starts fail.
    pub broken: bool,
    /// Whether a redeployment takes it down first.
    pub homogeneous: bool,
    /// Whether it is a run-once task.
    pub task: bool,
    /// Whether the API has stopped showing it.
    pub deleted: bool,
    /// A `state` to report whatever it does, such as `MODERATED`.
    pub forced_state: Option<&'static str>,
    /// Its domains besides the default one.
    pub domains: Vec<String>,
    /// Its smallest size: so many instances of this flavor.
    pub min: (u32, &'static str),
    /// Its largest.
    pub max: (u32, &'static str),
    /// Its tags.
    pub tags: Vec<String>,
    /// The names of its variables, each of which holds a secret.
    pub variables: Vec<&'static str>,
    /// The same, for those that an add-on gives it.
    pub addon_variables: Vec<&'static str>,
    /// Whether it has sticky sessions.
    pub sticky_sessions: bool,
    /// The ports of its TCP redirections.
    pub tcp_ports: Vec<u16>,
    /// The names of the apps that are linked to it.
    pub dependents: Vec<String>,
    /// Whether its log shows a cron.
    pub runs_crons: bool,
    /// The managed add-on that it runs, such as `keycloak`.
    pub managed_addon: Option<&'static str>,
}

impl App {
    /// A running XS app that starts in a second.
    pub fn named(name: &str) -> Self {
        Self {
            name: name.to_owned(),
            running: true,
            deployed: true,
            personal: false,
            boot_time: Duration::from_secs(1),
            stop_time: Duration::from_millis(300),
            broken: false,
            homogeneous: false,
            task: false,
            deleted: false,
            forced_state: None,
            domains: Vec::new(),
            min: (1, "XS"),
            max: (1, "XS"),
            tags: Vec::new(),
            variables: vec!["DATABASE_PASSWORD"],
            addon_variables: Vec::new(),
            sticky_sessions: false,
            tcp_ports: Vec::new(),
            dependents: Vec::new(),
            runs_crons: false,
            managed_addon: None,
        }
    }

    /// The same app, stopped.
    #[must_use]
    pub fn stopped(self) -> Self {
        Self { running: false, ..self }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Verb {
    Start,
    /// A start that names this commit.
    StartCommit(usize),
    /// A start on a new commit.
    Push,
    Stop,
}

pub(super) struct Entry {
    pub is_start: bool,
    pub date_ms: u128,
    pub commit: usize,
    /// `None` once it has left the list.
    listed: Option<Instant>,
    begins: Instant,
    ends: Instant,
    result: &'static str,
}

impl Entry {
    pub fn state(&self) -> &'static str {
        if Instant::now() < self.ends { "WIP" } else { self.result }
    }
}

pub(super) struct Hosted {
    pub app: App,
    pub commands: Commands,
    /// Oldest first.
    entries: Vec<Entry>,
    /// How many of the entries describe its life before the simulator began.
    past: usize,
    /// The commit that a plain start takes.
    pub commit: usize,
    bad_commit: Option<usize>,
    pub log: Vec<Logged>,
}

fn now_ms() -> u128 {
    UNIX_EPOCH.elapsed().unwrap_or_default().as_millis()
}

impl Hosted {
    pub fn new(app: App) -> Self {
        let now = Instant::now();
        let yesterday = |is_start| Entry {
            is_start,
            date_ms: now_ms() - 86_400_000,
            commit: 0,
            listed: Some(now),
            begins: now,
            ends: now,
            result: "OK",
        };
        let entries = match (app.deployed, app.running) {
            (false, _) => vec![],
            (true, true) => vec![yesterday(true)],
            (true, false) => vec![yesterday(true), yesterday(false)],
        };
        Self {
            app,
            commands: Commands::default(),
            past: entries.len(),
            entries,
            commit: 0,
            bad_commit: None,
            log: Vec::new(),
        }
    }

    /// Every command queues a deployment of its own, whatever the app is doing. Gives its number.
    pub fn queue(&mut self, verb: Verb, quirks: &Quirks) -> usize {
        if verb == Verb::Stop && quirks.stop_cancels {
            self.cancel();
        }
        let commit = match verb {
            Verb::Push => self.entries.len() + 1,
            Verb::StartCommit(commit) => commit,
            Verb::Start | Verb::Stop => self.commit,
        };
        if verb == Verb::Push {
            self.app.deployed = true;
            self.bad_commit = self.app.broken.then_some(commit);
        }
        if !self.app.broken || quirks.failed_commit_sticks {
            self.commit = commit;
        }
        let now = Instant::now();
        let is_start = verb != Verb::Stop;
        let begins = self.entries.last().map_or(now, |last| last.ends.max(now));
        self.entries.push(Entry {
            is_start,
            date_ms: now_ms(),
            commit,
            listed: Some(now + quirks.listing_lag),
            begins,
            ends: begins + if is_start { self.app.boot_time } else { self.app.stop_time },
            result: if is_start && (self.app.broken || self.bad_commit == Some(commit)) {
                "FAIL"
            } else {
                "OK"
            },
        });
        self.entries.len()
    }

    pub fn cancel(&mut self) {
        let now = Instant::now();
        for entry in self.entries.iter_mut().filter(|entry| entry.is_start && entry.ends > now) {
            entry.begins = entry.begins.min(now);
            entry.ends = now;
            entry.result = "CANCELLED";
        }
    }

    pub fn unlist_cancelled(&mut self) {
        for entry in self.entries.iter_mut().filter(|entry| entry.result == "CANCELLED") {
            entry.listed = None;
        }
    }

    /// The entries that the API shows, newest first, with their numbers.
    pub fn listed(&self) -> impl Iterator<Item = (usize, &Entry)> {
        let numbered =
            self.entries.iter().enumerate().rev().map(|(index, entry)| (index + 1, entry));
        numbered.filter(|(_, entry)| entry.listed.is_some_and(|at| at <= Instant::now()))
    }

    /// The index of the start from which an instance has been up without a break.
    fn up_since(&self) -> Option<usize> {
        let now = Instant::now();
        self.entries.iter().enumerate().filter(|(_, entry)| entry.begins <= now).fold(
            None,
            |up, (index, entry)| {
                let up = up.filter(|_| entry.is_start && !self.app.homogeneous);
                up.or((entry.is_start && entry.state() == "OK").then_some(index))
            },
        )
    }

    pub fn is_up(&self) -> bool {
        self.up_since().is_some()
    }

    pub fn answering_since(&self, quirks: &Quirks) -> Option<Instant> {
        let index = self.up_since()?;
        let lag = if index < self.past { Duration::ZERO } else { quirks.balancer_lag };
        Some(self.entries[index].ends + lag).filter(|&since| since <= Instant::now())
    }

    pub fn answers(&self, quirks: &Quirks) -> bool {
        self.answering_since(quirks).is_some()
    }

    /// The app's `state`, as it was a little while ago.
    pub fn state(&self, quirks: &Quirks) -> &'static str {
        let has_passed = |index: usize, moment: Instant| {
            index < self.past || moment + quirks.state_lag <= Instant::now()
        };
        let begun = self
            .entries
            .iter()
            .enumerate()
            .filter(|&(index, entry)| has_passed(index, entry.begins));
        let state = begun.fold("SHOULD_BE_DOWN", |state, (index, entry)| {
            match (entry.is_start, has_passed(index, entry.ends).then_some(entry.result)) {
                (false, None) => state,
                (false, Some(_)) => "SHOULD_BE_DOWN",
                (true, Some("OK")) => "SHOULD_BE_UP",
                (true, _) if state == "SHOULD_BE_UP" => state,
                (true, Some(_)) if quirks.failed_start_goes_down => "SHOULD_BE_DOWN",
                (true, _) => "WANTS_TO_BE_UP",
            }
        });
        self.app.forced_state.unwrap_or(state)
    }
}
