//! Reading the mirror: what the rules need to know of an app, and what its gates do.

use std::{
    collections::BTreeSet,
    ops::Bound,
    sync::{Arc, LazyLock},
};

use super::{keys::Key, mirror::Mirror};
use crate::{
    AppId, Options, Route, RouteId, Status, Timestamp,
    catalogue::Policy,
    link::{Failure, Load, Report, Update, View},
    record::AppRecord,
    rules::{Brake, Demand, Facts, Usage},
    store::Revision,
};

static NO_RECORD: LazyLock<AppRecord> = LazyLock::new(AppRecord::default);
static NO_POLICY: LazyLock<Policy> = LazyLock::new(Policy::unmanaged);

impl Mirror {
    pub fn record(&self, app: &AppId) -> &AppRecord {
        self.apps.get(app).map_or(&NO_RECORD, |stored| &stored.value)
    }

    /// Whether a route asks for `app`, or it has yet to be released.
    pub fn knows(&self, app: &AppId) -> bool {
        self.catalogue.policies.contains_key(app) || self.record(app).is_managed()
    }

    pub fn known_apps(&self) -> BTreeSet<&AppId> {
        let unreleased =
            self.apps.iter().filter(|(_, stored)| stored.value.is_managed()).map(|(app, _)| app);
        self.catalogue.policies.keys().chain(unreleased).collect()
    }

    pub fn is_declared(&self, id: &RouteId) -> bool {
        self.declarations(id).next().is_some()
    }

    /// The versions of a route without its edit: those that are declared, else the one that is stored.
    pub fn originals<'a>(&'a self, id: &'a RouteId) -> impl Iterator<Item = &'a Arc<Route>> {
        let stored = self.overrides.stored.get(id).filter(|_| !self.is_declared(id));
        self.declarations(id).chain(stored)
    }

    fn declarations<'a>(&'a self, id: &'a RouteId) -> impl Iterator<Item = &'a Arc<Route>> {
        self.declared
            .values()
            .filter_map(move |routes| routes.value.0.iter().find(|route| route.id == *id))
    }

    /// Whether the node was taken for dead, or the store restored, since its last report.
    pub fn lacks_reports_of(&self, report: &Report) -> bool {
        self.nodes.get(&report.node).map_or(0, |node| node.value.sequence) < report.last_stored
    }

    /// The apps that a node with these routes of its own lets requests through to.
    pub fn apps_served_with(&self, declared: &[Arc<Route>]) -> Vec<AppId> {
        let routes = self.overrides.apply(declared);
        routes.iter().filter_map(|(route, _)| Some(route.managed_app()?.0)).collect()
    }

    pub fn last_access(&self, app: &AppId) -> Option<Timestamp> {
        self.traffic.get(app).map(|traffic| traffic.value.at)
    }

    /// The requests open and held on all nodes, at their last reports.
    pub fn load(&self, app: &AppId) -> Load {
        let loads = self.nodes.values().filter_map(|node| node.value.load.get(app));
        loads.fold(Load::default(), |sum, load| Load {
            in_flight: sum.in_flight.saturating_add(load.in_flight),
            held: sum.held.saturating_add(load.held),
        })
    }

    pub fn kill_switch_is_on(&self) -> bool {
        self.kill_switch.as_ref().is_some_and(|switch| switch.value.enabled)
    }

    pub fn is_dry_run(&self, options: &Options) -> bool {
        options.dry_run || self.nodes.values().any(|node| node.value.dry_run)
    }

    /// The facts that every leader agrees on. The engine adds its own.
    pub fn facts<'a>(&'a self, app: &AppId, now: Timestamp, options: &'a Options) -> Facts<'a> {
        let policy = self.catalogue.policies.get(app);
        let closed_at = self.revision_of(Key::App(app));
        let brake = self.is_dry_run(options).then_some(Brake::DryRun);
        Facts {
            now,
            options,
            policy: policy.unwrap_or(&NO_POLICY),
            managed: policy.is_some(),
            release_at: None,
            usage: self.usage(app, policy.map_or(&[], |policy| &policy.dependents)),
            brake: brake.or(self.kill_switch_is_on().then_some(Brake::KillSwitch)),
            embargo: None,
            nodes_answered: self.nodes.values().all(|node| node.value.seen >= closed_at),
            sending: false,
            read_failed: false,
        }
    }

    fn usage(&self, app: &AppId, dependents: &[AppId]) -> Usage {
        let demand = |app| Demand {
            last: self.last_access(app),
            ongoing: self.load(app) != Load::default(),
        };
        let mut usage = Usage { own: demand(app), ..Usage::default() };
        for dependent in dependents {
            let (demand, record) = (demand(dependent), self.record(dependent));
            // A dependent that boots, or has only just come up, is about to be used.
            usage.dependents.last = usage.dependents.last.max(demand.last).max(record.last_up_at);
            usage.dependents.ongoing |= demand.ongoing || record.status == Status::WaitingForUp;
            usage.dependents_kept_up_until =
                usage.dependents_kept_up_until.max(record.keep_up_until);
        }
        usage
    }

    pub fn view(&self, app: &AppId) -> View {
        let own = self.record(app);
        if !own.is_managed() {
            return View::default();
        }
        let failure = if own.timed_out { Failure::TimedOut } else { Failure::Other };
        let mut view = View {
            status: own.status,
            awaited: true,
            failure: (own.status == Status::Error).then_some(failure),
            name: own.name.clone(),
            since: own.since,
            usual_boot_ms: own.usual_boot_ms,
            ..View::default()
        };
        // A needed app in error will not wake: waiting for it would only take its dependent down.
        let needed = self.catalogue.with_needs(app).skip(1).map(|needed| self.record(needed));
        for record in
            [own].into_iter().chain(needed.filter(|r| r.is_managed() && r.status != Status::Error))
        {
            if record.is_asleep() {
                view.awaited &= record.wake.is_some() || record.status == Status::Error;
                if !std::mem::replace(&mut view.asleep, true) {
                    (view.status, view.since, view.usual_boot_ms) =
                        (record.status, record.since, record.usual_boot_ms);
                }
            }
            view.closing = view.closing.max(record.closing);
            view.deployed_at = view.deployed_at.max(record.deployed_at);
        }
        view
    }

    /// What a node that has seen `since` needs to be told.
    pub fn update(&self, since: Revision, now: Timestamp) -> Update {
        let whole =
            since == Revision::NONE || !(self.catalogue_revision..=self.revision).contains(&since);
        let apps = if whole {
            self.known_apps()
        } else {
            let changed = self
                .by_revision
                .range((Bound::Excluded(since), Bound::Unbounded))
                .flat_map(|(_, apps)| apps);
            changed.flat_map(|app| self.catalogue.with_dependents(app)).collect()
        };
        Update {
            revision: self.revision,
            now,
            overrides: whole.then(|| self.overrides.clone()),
            apps: apps.into_iter().map(|app| (app.clone(), self.view(app))).collect(),
        }
    }
}
