//! A leader's copy of the live records, kept current by the store's feed of changes.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use super::keys::{HistoryRow, Item, Key, Lease, Traffic};
use crate::{
    AppId, NodeId, Options, Timestamp, admin::KillSwitch, catalogue::Catalogue, link::Presence,
    overrides::Overrides, record::AppRecord, route::Declaration, savings::Ledger, store::Revision,
};

#[derive(Clone, Debug)]
pub(crate) struct Stored<T> {
    pub revision: Revision,
    pub written_at: Timestamp,
    pub value: T,
}

#[derive(Debug, Default)]
pub(crate) struct Mirror {
    pub revision: Revision,
    pub apps: BTreeMap<AppId, Stored<Box<AppRecord>>>,
    pub traffic: BTreeMap<AppId, Stored<Traffic>>,
    pub ledgers: BTreeMap<AppId, Ledger>,
    pub nodes: BTreeMap<NodeId, Stored<Presence>>,
    pub declared: BTreeMap<NodeId, Stored<Declaration>>,
    pub overrides: Arc<Overrides>,
    pub kill_switch: Option<Stored<KillSwitch>>,
    pub lease: Option<Stored<Lease>>,
    pub roster: Revision,
    pub catalogue: Catalogue,
    /// When the routes last changed. A node that is behind this is told everything afresh.
    pub catalogue_revision: Revision,
    /// Each app, under the revision of its record.
    pub by_revision: BTreeMap<Revision, BTreeSet<AppId>>,
    closing: BTreeSet<AppId>,
}

/// What a run of changes calls for.
#[derive(Debug, Default)]
pub(crate) struct Effects {
    /// Every app needs a look, not just `apps`.
    pub everything: bool,
    pub apps: Vec<AppId>,
    pub history: Vec<HistoryRow>,
    routes_changed: bool,
}

fn put<K: Ord, V>(map: &mut BTreeMap<K, V>, key: K, value: Option<V>) -> Option<V> {
    match value {
        Some(value) => map.insert(key, value),
        None => map.remove(&key),
    }
}

impl Mirror {
    pub fn apply(
        &mut self,
        revision: Revision,
        items: Vec<Stored<Item>>,
        options: &Options,
    ) -> Effects {
        let mut effects =
            Effects { routes_changed: self.revision == Revision::NONE, ..Effects::default() };
        for item in items {
            self.absorb(item, options, &mut effects);
        }
        self.revision = revision;
        if effects.routes_changed {
            let mut declarations: Vec<_> = self.declared.values().collect();
            declarations.sort_by_key(|declared| std::cmp::Reverse(declared.revision));
            let served = declarations
                .into_iter()
                .flat_map(|declared| self.overrides.apply(&declared.value.0));
            self.catalogue = Catalogue::merge(served, options.timezone);
            self.catalogue_revision = revision;
            effects.everything = true;
        }
        effects.apps =
            effects.apps.iter().flat_map(|app| self.catalogue.with_needs(app)).cloned().collect();
        effects
    }

    fn absorb(&mut self, item: Stored<Item>, options: &Options, effects: &mut Effects) {
        let Stored { revision, written_at, value: item } = item;
        macro_rules! stored {
            ($value:expr) => {
                $value.map(|value| Stored { revision, written_at, value })
            };
        }
        match item {
            Item::App(app, record) => {
                self.set_app(&app, stored!(record));
                effects.apps.push(app);
            }
            Item::Traffic(app, traffic) => {
                effects.apps.push(app.clone());
                put(&mut self.traffic, app, stored!(traffic));
            }
            Item::Ledger(app, ledger) => _ = put(&mut self.ledgers, app, ledger),
            Item::History(row) => effects.history.extend(row),
            Item::Node(node, presence) => {
                let before = put(&mut self.nodes, node, stored!(presence));
                effects
                    .apps
                    .extend(before.into_iter().flat_map(|before| before.value.load.into_keys()));
                effects.apps.extend(self.closing.iter().cloned());
            }
            Item::Declared(node, routes) => _ = put(&mut self.declared, node, stored!(routes)),
            Item::Edit(route, edit) if options.edits => {
                put(&mut Arc::make_mut(&mut self.overrides).edits, route, edit.map(|edit| *edit));
            }
            Item::Stored(id, route) if options.stored_routes => {
                put(&mut Arc::make_mut(&mut self.overrides).stored, id, route);
            }
            Item::KillSwitch(switch) => {
                (self.kill_switch, effects.everything) = (stored!(switch), true)
            }
            Item::Lease(lease) => self.lease = stored!(lease),
            Item::Roster => (self.roster, effects.routes_changed) = (revision, true),
            Item::Edit(..) | Item::Stored(..) | Item::Foreign => {}
        }
    }

    fn set_app(&mut self, app: &AppId, record: Option<Stored<Box<AppRecord>>>) {
        if record.as_ref().is_some_and(|record| record.value.closing.is_some()) {
            self.closing.insert(app.clone());
        } else {
            self.closing.remove(app);
        }
        let revision = record.as_ref().map(|record| record.revision);
        if let Some(before) = put(&mut self.apps, app.clone(), record)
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

    /// The revision to expect of a record that guards against races.
    pub fn revision_of(&self, key: Key<'_>) -> Revision {
        fn of<T>(stored: Option<&Stored<T>>) -> Revision {
            stored.map_or(Revision::NONE, |stored| stored.revision)
        }
        match key {
            Key::App(app) | Key::Ledger(app) | Key::History(app, _) => of(self.apps.get(app)),
            Key::Traffic(app) => of(self.traffic.get(app)),
            Key::Node(node) => of(self.nodes.get(node)),
            Key::KillSwitch => of(self.kill_switch.as_ref()),
            Key::Lease => of(self.lease.as_ref()),
            Key::Roster | Key::Declared(_) | Key::Edit(_) | Key::Stored(_) => self.roster,
        }
    }
}
