//! Questions that a snapshot answers, and above all what the rules need to know of an app.

use std::{
    collections::BTreeSet,
    sync::{Arc, LazyLock},
};

use super::{keys::Key, snapshot::Snapshot};
use crate::{
    model::{
        AppId, AppRecord, Currency, LastUse, NodeId, Options, Origin, Overrides, Phase, Route,
        RouteId, Status, StaysUp, Timestamp,
    },
    ports::{
        cloud::AppRef,
        link::{Load, Report},
    },
    routing::{Claims, ServedRoute},
    rules::{AppUse, Situation, Usage},
};

static NO_RECORD: LazyLock<AppRecord> = LazyLock::new(AppRecord::default);

impl Snapshot {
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

    /// The app, with its owner as far as that is known.
    pub fn locate(&self, app: &AppId) -> AppRef {
        let hint = || self.catalogue.policy(app).owner_hint();
        AppRef { id: app.clone(), owner: self.record(app).cloud.owner.clone().or_else(hint) }
    }

    pub fn is_declared(&self, id: &RouteId) -> bool {
        self.declarations(id).next().is_some()
    }

    /// The versions of a route without its edit: those that are declared, else the one that is stored
    /// or discovered.
    pub fn originals<'a>(&'a self, id: &'a RouteId) -> impl Iterator<Item = &'a Arc<Route>> {
        let Overrides { stored, discovered, .. } = &*self.overrides;
        let added = stored.get(id).or(discovered.routes.get(id));
        self.declarations(id).chain(added.filter(|_| !self.is_declared(id)))
    }

    fn declarations<'a>(&'a self, id: &'a RouteId) -> impl Iterator<Item = &'a Arc<Route>> {
        self.declared
            .values()
            .filter_map(move |routes| routes.value.routes.iter().find(|route| route.id == *id))
    }

    /// What the routes that were not discovered have, with and without their edits.
    pub fn claims(&self) -> Claims<'_> {
        let served =
            self.catalogue.routes.values().filter(|route| route.source != Origin::Discovered);
        let declared = self.declared.values().flat_map(|declared| &declared.value.routes);
        let routes = served.flat_map(|route| route.all()).chain(declared);
        Claims::of(routes.chain(self.overrides.stored.values()).map(|route| &**route))
    }

    /// Whether this leader has joined, and every node's host has said which routes it serves.
    pub fn has_all_routes(&self, leader: &NodeId) -> bool {
        self.nodes.contains_key(leader) && self.every_host_has_declared()
    }

    /// Every app that may have savings, and each team's sum for those that were deleted.
    pub fn savers(&self) -> impl Iterator<Item = &AppId> {
        self.apps.keys().chain(self.ledgers.keys().filter(|id| id.stands_for_deleted_apps()))
    }

    /// Whether the node was taken for dead, or the store restored, since its last report.
    pub fn lacks_reports_of(&self, report: &Report) -> bool {
        self.last_report_of(&report.node) < report.last_stored
    }

    /// Whether some node is missing here, or has an earlier report than in `other`.
    pub(super) fn lacks_reports_in(&self, other: &Self) -> bool {
        other.nodes.iter().any(|(node, state)| self.last_report_of(node) < state.value.sequence)
    }

    fn last_report_of(&self, node: &NodeId) -> u64 {
        self.nodes.get(node).map_or(0, |state| state.value.sequence)
    }

    /// The apps that a node with these routes of its own lets requests through to.
    pub fn apps_served_with(&self, declared: &[Arc<Route>]) -> Vec<AppId> {
        let routes = self.overrides.apply(declared);
        let app_behind = |ServedRoute { route, .. }: &ServedRoute| {
            let managed = route.managed_app().map(|(app, _)| app);
            managed.or_else(|| {
                self.catalogue.apps_behind.get(&route.id).filter(|app| self.knows(app)).cloned()
            })
        };
        routes.iter().filter_map(app_behind).collect()
    }

    pub fn last_request(&self, app: &AppId) -> LastUse {
        self.last_access(app).last_use()
    }

    /// The requests open and held on all nodes, at their last reports.
    pub fn load(&self, app: &AppId) -> Load {
        let loads = self.nodes.values().filter_map(|node| node.value.load.get(app));
        loads.fold(Load::default(), |sum, load| Load {
            in_flight: sum.in_flight.saturating_add(load.in_flight),
            held: sum.held.saturating_add(load.held),
        })
    }

    /// Until then, a route that is missing may only be late.
    pub fn every_host_has_declared(&self) -> bool {
        self.nodes.values().all(|node| node.value.has_declared)
    }

    pub fn lease_holder(&self) -> Option<&NodeId> {
        self.lease.as_ref().map(|lease| &lease.value.holder)
    }

    pub fn kill_switch_is_on(&self) -> bool {
        self.kill_switch.as_ref().is_some_and(|switch| switch.value.enabled)
    }

    pub fn is_dry_run(&self, options: &Options) -> bool {
        options.dry_run || self.nodes.values().any(|node| node.value.dry_run)
    }

    pub fn is_dry_run_for(&self, app: &AppId, options: &Options) -> bool {
        self.is_dry_run(options) || self.catalogue.policy(app).is_dry_run
    }

    /// Whether some app is in the middle of a start or a stop.
    pub(super) fn has_running_waits(&self) -> bool {
        self.apps.values().map(|stored| &stored.value).filter(|record| record.is_managed()).any(
            |record| {
                matches!(record.phase, Phase::Starting(_) | Phase::Stopping)
                    || record.phase.closing_since().is_some()
            },
        )
    }

    /// What the app's sleeps have saved in all, the running one included.
    pub fn saved(&self, app: &AppId, now: Timestamp, currency: &Currency) -> f64 {
        let ended = self.ledgers.get(app).map(|ledger| ledger.total(currency));
        let running = self.record(app).sleep.as_ref().and_then(|sleep| sleep.saved(now, currency));
        ended.unwrap_or(0.0) + running.unwrap_or(0.0)
    }

    /// What the sleeps that dry-run withheld would have saved, the running one included.
    pub fn would_have_saved(&self, app: &AppId, now: Timestamp, currency: &Currency) -> f64 {
        let ended = self.ledgers.get(app).and_then(|ledger| ledger.withheld.get(currency).copied());
        let sleep = self.record(app).withheld_sleep.as_ref();
        ended.unwrap_or(0.0) + sleep.and_then(|sleep| sleep.saved(now, currency)).unwrap_or(0.0)
    }

    /// The part of an app's situation that every leader agrees on. The engine adds its own.
    pub fn situation<'a>(
        &'a self,
        app: &AppId,
        now: Timestamp,
        options: &'a Options,
    ) -> Situation<'a> {
        let policy = self.catalogue.policies.get(app);
        let changed_at = self.revision_of(Key::App(app));
        Situation {
            now,
            options,
            policy: self.catalogue.policy(app),
            is_wanted: policy.is_some(),
            release_at: None,
            usage: self.usage(app, policy.map_or(&[], |policy| &policy.dependents)),
            is_dry_run: self.is_dry_run_for(app, options),
            stops_forbidden: self.stops_forbidden(app, options),
            no_stop_before: None,
            nodes_answered: self.nodes.values().all(|node| node.value.seen >= changed_at),
            is_sending: false,
            last_read_failed: false,
        }
    }

    fn stops_forbidden(&self, app: &AppId, options: &Options) -> Option<StaysUp> {
        if self.is_dry_run_for(app, options) {
            Some(StaysUp::DryRun)
        } else if self.kill_switch_is_on() {
            Some(StaysUp::KillSwitch)
        } else {
            self.has_unreadable_record_about(app).then_some(StaysUp::UnreadableRecord)
        }
    }

    fn usage(&self, app: &AppId, dependents: &[AppId]) -> Usage {
        let activity = |app| AppUse {
            last: self.last_request(app),
            is_ongoing: self.load(app) != Load::default(),
        };
        let mut usage = Usage { own: activity(app), ..Usage::default() };
        for dependent in dependents {
            let AppUse { last, is_ongoing } = activity(dependent);
            let record = self.record(dependent);
            // A dependent that boots, or has only just come up, is about to be used.
            let all = &mut usage.dependents;
            all.last = all.last.and(record.credit.last_use(last, record.past.last_up_at));
            all.is_ongoing |=
                is_ongoing || record.status() == Status::WaitingForUp && record.is_managed();
            usage.dependents_kept_up_until =
                usage.dependents_kept_up_until.max(record.keep_up_until);
            usage.has_bypassed_dependent |=
                record.status() == Status::Up && record.bypass.finding.is_some();
        }
        usage
    }
}
