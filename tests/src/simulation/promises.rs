//! The six promises, as checks on the world, each with the limits that the docs give it.

use std::time::Duration;

use reaper_core::{
    DeploymentId, Timestamp,
    admin::AppSavings,
    cloud::{Action, Progress},
    store::Batch,
};

use super::{
    cloud::Entry,
    world::{NODE_TIMEOUT, ORIGIN, World, secs},
};

/// From the decision on a stop to the cloud receiving it, at the very most.
const STOP_IN_FLIGHT: Duration = secs(7);
/// How far the leaders' idea of the store's clock may be off.
const CLOCK_ERROR: Duration = Duration::from_millis(100);
/// How long a change may take to reach a node that is in touch, when pushes and polls get lost.
const PROPAGATION: Duration = secs(4);

/// What the checks remember of an app.
#[derive(Default)]
pub struct Watch {
    visits: Vec<Visit>,
    /// The stored state is `Up`, since this time.
    up_since: Option<Timestamp>,
    /// The stored state is one in which requests go through whether or not the app runs.
    unsettled: bool,
    settled_at: Timestamp,
    has_record: bool,
    /// Without a route it has no target to probe, and the cloud's word is enough.
    lost_route: bool,
    /// It was released after an alert.
    given_up: bool,
}

struct Visit {
    life: usize,
    began: Timestamp,
    ended: Option<Timestamp>,
    /// Its node was cut off for longer than the cluster waits.
    forfeit: bool,
}

impl World {
    /// Only to know which promises apply: in `Error`, for one, requests go through by design.
    pub fn watch_commit(&mut self, life: usize, batch: &Batch) {
        let now = self.now();
        for write in &batch.writes {
            if !write.key.starts_with(['l', 'n']) || write.value.is_none() {
                let value = write
                    .value
                    .as_deref()
                    .map_or("deleted", |value| &value[..value.len().min(700)]);
                self.log(format_args!("node {life} stores {} {value}", write.key));
            }
            let Some((app, value)) = write.key.strip_prefix("app/app_").zip(write.value.as_ref())
            else {
                continue;
            };
            let watch = &mut self.apps[app.parse::<usize>().expect("an index")].watch;
            let is = |status: &str| value[r#"{"status":""#.len()..].starts_with(status);
            let forgotten = value.contains(r#""managed_since":null"#);
            watch.up_since = is("Up").then(|| watch.up_since.unwrap_or(now));
            if std::mem::replace(
                &mut watch.unsettled,
                is("Error") || is("WaitingForInit") || forgotten,
            ) || !watch.has_record
            {
                watch.settled_at = now;
            }
            (watch.has_record, watch.given_up) = (true, forgotten && is("Error"));
        }
    }

    /// A route has come or gone, which the other nodes learn only a moment later.
    pub fn watch_reload(&mut self, app: usize) {
        let now = self.now();
        self.apps[app].watch.lost_route = true;
        self.apps.iter_mut().for_each(|app| app.watch.settled_at = now);
        if self.has_needs {
            self.apps[1].watch.visits.iter_mut().for_each(|visit| visit.forfeit = true);
        }
    }

    fn used_by(&self, app: usize) -> std::ops::RangeInclusive<usize> {
        app..=if self.has_needs && app == 0 { 1 } else { app }
    }

    fn is_settled(&self, app: usize) -> bool {
        let watch = &self.apps[app].watch;
        watch.has_record && !watch.unsettled && watch.settled_at + PROPAGATION < self.now()
    }

    /// Promises 1 and 2: what is let through meets an app that answers.
    pub fn admit(&mut self, app: usize, life: usize) -> Vec<(usize, usize)> {
        let now = self.now();
        self.tally.requests += 1;
        let (in_touch, used) = (!self.is_troubled(life), self.used_by(app));
        let admit = |used: usize| {
            let target = &self.apps[used];
            let mut recent = target.entries.iter().rev().take(3);
            let meddled = recent.any(|entry| {
                !entry.by_reaper && entry.date >= ORIGIN || entry.result != Progress::Succeeded
            });
            let is_needed = used == app || !self.apps[app].watch.lost_route;
            let owed =
                in_touch && self.is_settled(app) && self.is_settled(used) && !meddled && is_needed;
            let is_up =
                target.answers(now) || target.watch.lost_route && target.up_since(now).is_some();
            let kept = !owed || is_up && target.last().action == Action::Start;
            self.require(
                kept,
                format_args!(
                    "node {life} let a request through to app_{used}, which does not answer"
                ),
            );
            let forfeit = used != app && !self.is_settled(app) || !is_needed;
            let visits = &mut self.apps[used].watch.visits;
            visits.push(Visit { life, began: now, ended: None, forfeit });
            (used, visits.len() - 1)
        };
        used.map(admit).collect()
    }

    pub fn finish(&mut self, visits: &[(usize, usize)]) {
        for &(app, index) in visits {
            let forfeit = self.was_cut_off(&self.apps[app].watch.visits[index]);
            let (now, visit) = (self.now(), &mut self.apps[app].watch.visits[index]);
            (visit.ended, visit.forfeit) = (Some(now), forfeit);
        }
    }

    /// A node is safe for the time that the cluster waits for it, less the age of its last report.
    fn was_cut_off(&self, visit: &Visit) -> bool {
        let life = &self.lives[visit.life];
        let (trouble, never_in_touch) = (&life.trouble, life.trouble.start < life.born + secs(6));
        let long = trouble.end.since(trouble.start) >= NODE_TIMEOUT / 2;
        visit.forfeit || trouble.end > visit.began && (long || never_in_touch)
    }

    /// Whether promise 5 covers a request that arrived at `since` and is being answered now.
    pub fn was_awake(&self, app: usize, life: usize, since: Timestamp) -> bool {
        let trouble = &self.lives[life].trouble;
        let had_heard = |up: Timestamp| {
            up + PROPAGATION < since
                && (trouble.end < since
                    || up + PROPAGATION < trouble.start
                        && self.lives[life].previous_trouble_end < up)
        };
        self.used_by(app).all(|app| self.apps[app].watch.up_since.is_some_and(had_heard))
    }

    /// A command from the reaper reaches the cloud.
    pub fn receive(&mut self, app: usize, action: Action) -> DeploymentId {
        let last = self.apps[app].last();
        let repeats = last.by_reaper
            && last.action == action
            && (last.result == Progress::Succeeded || last.ends > self.now());
        self.require(!repeats, format_args!("app_{app} got a second {action:?}"));
        if action == Action::Start {
            self.tally.starts += 1;
        } else {
            self.tally.stops += 1;
            self.judge_stop(app);
        }
        self.queue(app, action, true)
    }

    fn judge_stop(&mut self, app: usize) {
        let (now, target) = (self.now(), &self.apps[app]);
        let idle_from = now + CLOCK_ERROR - self.grace;
        let mut covered = target.watch.visits.iter().filter(|visit| match visit.ended {
            Some(_) => !visit.forfeit,
            None => !self.was_cut_off(visit),
        });
        let in_use = covered
            .find(|visit| visit.ended.is_none_or(|end| end > idle_from))
            .map(|visit| (visit.life, visit.ended));
        let just_woken = target.last().by_reaper && target.last().ends > idle_from;
        let decided = now - STOP_IN_FLIGHT..now;
        let covers = |span: &std::ops::Range<Timestamp>| {
            span.start < decided.start && decided.end < span.end
        };
        let banned = self.bans.iter().any(|(which, span)| {
            which.is_none_or(|which| self.used_by(which).contains(&app)) && covers(span)
        });
        let in_doubt = covers(&self.store_outage);
        match in_use {
            Some((life, None)) => self.require(
                false,
                format_args!("app_{app} was stopped under a request open on node {life}"),
            ),
            Some((life, _)) => self.require(
                false,
                format_args!(
                    "app_{app} was stopped within the grace period of a request on node {life}"
                ),
            ),
            None => {}
        }
        self.require(
            !just_woken,
            format_args!("app_{app} was stopped within a grace period of coming up"),
        );
        self.require(
            !banned,
            format_args!("app_{app} was stopped in a range, in a keep-up or under the kill switch"),
        );
        self.require(!in_doubt, format_args!("app_{app} was stopped while the store was down"));
    }

    /// Promise 4, once every route is gone.
    pub fn is_stranded(&self, app: usize) -> bool {
        let app = &self.apps[app];
        app.last().by_reaper && app.last().action == Action::Stop && !app.watch.given_up
    }

    /// Promise 6. An amount is a number of seconds.
    pub fn judge_savings(&mut self, app: usize, savings: &AppSavings, was_calm: bool) {
        let entries = &self.apps[app].entries;
        // A stop has no id. Someone else's passes for the reaper's own if that one was lost.
        let may_count = |entry: &Entry| {
            entry.by_reaper || self.tally.faults + self.tally.crashes > 0 && entry.date >= ORIGIN
        };
        let stops = entries
            .iter()
            .enumerate()
            .filter(|(_, entry)| entry.action == Action::Stop && may_count(entry));
        let slept = |(index, stop): (usize, &Entry)| {
            let start = entries[index..].iter().find(|later| later.action == Action::Start);
            start.map_or(self.now(), |start| start.date).since(stop.ends).as_secs_f64()
        };
        let (count, truth) = (stops.clone().count() as f64, stops.map(slept).sum::<f64>());
        // A sleep begins when the stop is seen finished: after the listing's lag and one more reading.
        let least = if was_calm { truth - count * 6.0 } else { 0.0 };
        // Someone else's start can be missing from the reading on which the reaper sends its own.
        let unlisted =
            entries.iter().filter(|entry| !entry.by_reaper && entry.date >= ORIGIN).count() as f64
                * 35.0;
        let fits = savings.sleeps as f64 <= count
            && (least..=truth + count * 0.1 + unlisted).contains(&savings.total);
        self.require(
            fits,
            format_args!(
                "app_{app} slept {truth} s in {count} sleeps, not {} s in {}",
                savings.total, savings.sleeps
            ),
        );
    }
}
