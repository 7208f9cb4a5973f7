//! The live records of the store at one revision, kept current by its feed of changes.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use super::{
    keys::{Contents, DecodedRecord, HistoryRow, Key, Lease, QueuedAlert, Versioned},
    traffic::LastAccess,
    unreadable::Flaw,
};
use crate::{
    model::{AppId, AppRecord, Declaration, KillSwitch, NodeId, Options, Overrides},
    ports::{link::NodeState, store::Revision},
    routing::Catalogue,
    savings::Ledger,
};

#[derive(Debug, Default)]
pub(crate) struct Snapshot {
    pub revision: Revision,
    pub apps: BTreeMap<AppId, Versioned<Box<AppRecord>>>,
    pub traffic: BTreeMap<AppId, Versioned<LastAccess>>,
    pub ledgers: BTreeMap<AppId, Ledger>,
    pub alerts: BTreeMap<AppId, Versioned<Vec<QueuedAlert>>>,
    pub nodes: BTreeMap<NodeId, Versioned<NodeState>>,
    pub declared: BTreeMap<NodeId, Versioned<Declaration>>,
    pub overrides: Arc<Overrides>,
    pub kill_switch: Option<Versioned<KillSwitch>>,
    pub lease: Option<Versioned<Lease>>,
    /// By the key of the record that has the flaw.
    pub flaws: BTreeMap<String, Versioned<Flaw>>,
    pub catalogue: Catalogue,
    roster_revision: Revision,
    /// When the routes last changed. A node that is behind this is told everything afresh.
    pub(super) catalogue_revision: Revision,
    /// Each app, under the revision of its record.
    pub(super) by_revision: BTreeMap<Revision, BTreeSet<AppId>>,
    /// The apps whose gates are closing, which wait for the nodes' reports.
    closing: BTreeSet<AppId>,
}

/// What a run of changes means for the rest of the leader.
#[derive(Debug)]
pub(crate) struct SnapshotChange {
    pub affected: AffectedApps,
    pub history: Vec<HistoryRow>,
}

/// The apps that need a new decision.
#[derive(Debug)]
pub(crate) enum AffectedApps {
    All,
    Only(Vec<AppId>),
}

#[derive(Default)]
struct Effects {
    routes_changed: bool,
    affects_all: bool,
    apps: Vec<AppId>,
    history: Vec<HistoryRow>,
}

/// Inserts or removes, and gives what was there.
fn replace<K: Ord, V>(map: &mut BTreeMap<K, V>, key: K, value: Option<V>) -> Option<V> {
    match value {
        Some(value) => map.insert(key, value),
        None => map.remove(&key),
    }
}

impl Snapshot {
    pub(super) fn apply(
        &mut self,
        revision: Revision,
        records: Vec<Versioned<DecodedRecord>>,
        options: &Options,
    ) -> SnapshotChange {
        let mut effects =
            Effects { routes_changed: self.revision == Revision::NONE, ..Effects::default() };
        for record in records {
            self.absorb(record, options, &mut effects);
        }
        self.revision = revision;
        if effects.routes_changed {
            self.catalogue = self.catalogue_with(&self.overrides, options);
            self.catalogue_revision = revision;
        }
        let affected = if effects.routes_changed || effects.affects_all {
            AffectedApps::All
        } else {
            let with_needs = effects.apps.iter().flat_map(|app| self.catalogue.with_needs(app));
            AffectedApps::Only(with_needs.cloned().collect())
        };
        SnapshotChange { affected, history: effects.history }
    }

    pub(super) fn catalogue_with(&self, overrides: &Overrides, options: &Options) -> Catalogue {
        let mut declarations: Vec<_> = self.declared.values().collect();
        declarations.sort_by_key(|declared| std::cmp::Reverse(declared.revision));
        let served =
            declarations.iter().flat_map(|declared| overrides.apply(&declared.value.routes));
        Catalogue::merge(served, options.timezone)
    }

    fn absorb(
        &mut self,
        record: Versioned<DecodedRecord>,
        options: &Options,
        effects: &mut Effects,
    ) {
        let Versioned { revision, written_at, value: DecodedRecord { key, contents, flaw } } =
            record;
        macro_rules! versioned {
            ($value:expr) => {
                $value.map(|value| Versioned { revision, written_at, value })
            };
        }
        if let Some(flaw) = flaw.as_ref().filter(|_| !self.flaws.contains_key(&key)) {
            tracing::warn!("{}", flaw.describe(&key));
        }
        effects.affects_all |= replace(&mut self.flaws, key, versioned!(flaw)).is_some();
        match contents {
            Contents::App(app, record) => {
                self.set_app(&app, versioned!(record));
                effects.apps.push(app);
            }
            Contents::Traffic(app, access) => {
                effects.apps.push(app.clone());
                replace(&mut self.traffic, app, versioned!(access));
            }
            Contents::Ledger(app, ledger) => _ = replace(&mut self.ledgers, app, ledger),
            Contents::Alerts(app, alerts) => _ = replace(&mut self.alerts, app, versioned!(alerts)),
            Contents::History(row) => effects.history.extend(row.map(|row| *row)),
            Contents::Node(node, state) => {
                if let Some(before) = replace(&mut self.nodes, node, versioned!(state)) {
                    effects.apps.extend(before.value.load.into_keys());
                }
                effects.apps.extend(self.closing.iter().cloned());
            }
            Contents::Declared(node, routes) => {
                _ = replace(&mut self.declared, node, versioned!(routes))
            }
            Contents::Edit(route, edit) if options.edits => {
                replace(
                    &mut Arc::make_mut(&mut self.overrides).edits,
                    route,
                    edit.map(|edit| *edit),
                );
            }
            Contents::Stored(id, route) if options.stored_routes => {
                replace(&mut Arc::make_mut(&mut self.overrides).stored, id, route);
            }
            Contents::Discovered(discovered) => {
                Arc::make_mut(&mut self.overrides).discovered = discovered.unwrap_or_default();
            }
            Contents::KillSwitch(switch) => {
                self.kill_switch = versioned!(switch);
                effects.affects_all = true;
            }
            Contents::Lease(lease) => self.lease = versioned!(lease),
            Contents::Roster => {
                self.roster_revision = revision;
                effects.routes_changed = true;
            }
            Contents::Edit(..) | Contents::Stored(..) | Contents::Other => {}
        }
    }

    fn set_app(&mut self, app: &AppId, record: Option<Versioned<Box<AppRecord>>>) {
        if record.as_ref().is_some_and(|record| record.value.phase.closing_since().is_some()) {
            self.closing.insert(app.clone());
        } else {
            self.closing.remove(app);
        }
        let revision = record.as_ref().map(|record| record.revision);
        if let Some(before) = replace(&mut self.apps, app.clone(), record)
            && let Some(apps) = self.by_revision.get_mut(&before.revision)
            && apps.remove(app)
            && apps.is_empty()
        {
            self.by_revision.remove(&before.revision);
        }
        if let Some(revision) = revision {
            self.by_revision.entry(revision).or_default().insert(app.clone());
        }
    }

    /// The revision of the app's record that changed last.
    pub fn last_app_revision(&self) -> Option<Revision> {
        self.by_revision.keys().next_back().copied()
    }

    /// The revision to expect of a record that guards against races.
    pub fn revision_of(&self, key: Key<'_>) -> Revision {
        fn of<T>(stored: Option<&Versioned<T>>) -> Option<Revision> {
            stored.map(|stored| stored.revision)
        }
        let readable = match key {
            Key::App(app) => of(self.apps.get(app)),
            Key::Traffic(app) => of(self.traffic.get(app)),
            Key::Alerts(app) => of(self.alerts.get(app)),
            Key::Node(node) => of(self.nodes.get(node)),
            Key::KillSwitch => of(self.kill_switch.as_ref()),
            Key::Lease => of(self.lease.as_ref()),
            Key::Roster => Some(self.roster_revision),
            // The app's record or the roster guards each of the others.
            _ => None,
        };
        readable.or_else(|| of(self.flaws.get(&key.to_string()))).unwrap_or(Revision::NONE)
    }
}
