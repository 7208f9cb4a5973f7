//! What the holder of the lease puts in order: silent nodes, edits whose routes have changed, and
//! the teams of apps that are switched off.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use crate::{
    leader::{Key, Snapshot, Transaction},
    model::{Declaration, Edit, EditScope, NodeId, OwnDeclaration, RouteId, Timestamp},
    ports::store::StoreError,
};

/// How long admins are told that an edit has ended.
pub(crate) const ENDED_EDIT_SHOWN: Duration = Duration::from_hours(7 * 24);

#[derive(Default)]
pub(super) struct Tidier {
    /// The edited routes that no node serves. A node may only be restarting.
    absent_since: BTreeMap<RouteId, Timestamp>,
}

impl Tidier {
    pub fn tidy(&mut self, tx: &mut Transaction<'_>) -> Result<(), StoreError> {
        let snapshot = tx.snapshot;
        let removed_nodes = tx.remove_silent_nodes();
        let changed_edits = snapshot.has_all_routes(tx.node) && self.tidy_edits(tx);
        if removed_nodes || changed_edits {
            tx.change_roster();
        }
        // The engine does this for the apps that it manages.
        for app in &snapshot.catalogue.switched_off {
            if snapshot.ledgers.contains_key(app)
                && !snapshot.knows(app)
                && tx.has_changed_hands(app)
            {
                tx.update_ledger(app, |_| {});
            }
        }
        Ok(())
    }

    fn tidy_edits(&mut self, tx: &mut Transaction<'_>) -> bool {
        let Transaction { snapshot, now, options, .. } = *tx;
        let is_absent = |id: &RouteId| {
            !snapshot.catalogue.routes.contains_key(id)
                && !snapshot.overrides.stored.contains_key(id)
                && !snapshot.is_unreadable(&Key::Stored(id).to_string())
        };
        self.absent_since
            .retain(|id, _| is_absent(id) && snapshot.overrides.edits.contains_key(id));
        let mut has_changed = false;
        for (id, edit) in &snapshot.overrides.edits {
            let is_gone = is_absent(id)
                && *self.absent_since.entry(id.clone()).or_insert(now)
                    + options.tuning.release_after
                    <= now;
            let is_old_news =
                edit.scope == EditScope::Nothing && edit.ended_at < Some(now - ENDED_EDIT_SHOWN);
            if is_gone || is_old_news {
                tx.delete(Key::Edit(id));
                has_changed = true;
            } else if let Some(updated) = updated_edit(snapshot, id, edit, now) {
                tx.put(Key::Edit(id), &updated);
                has_changed = true;
            }
        }
        has_changed
    }
}

/// The edit as it must be stored now, if that differs: adopted, reduced to its switch, or ended.
fn updated_edit(snapshot: &Snapshot, id: &RouteId, edit: &Edit, now: Timestamp) -> Option<Edit> {
    let scope = snapshot.catalogue.routes.get(id)?.most_edited;
    if scope == edit.scope && edit.made_against.is_some() {
        return None;
    }
    if scope < edit.scope {
        tracing::warn!(route = %id, by = edit.by, "an edit has ended: the route's own declaration has changed");
    }
    Some(Edit {
        scope,
        made_against: Some(snapshot.originals(id).map(|route| OwnDeclaration::of(route)).collect()),
        ended_at: (scope < edit.scope).then_some(now).or(edit.ended_at),
        ..edit.clone()
    })
}

impl Transaction<'_> {
    /// An edit goes with its route, once the last node that declared it has taken it out.
    pub(super) fn delete_edits_of_removed_routes(&mut self, node: &NodeId, new: &Declaration) {
        let snapshot = self.snapshot;
        let Some(old) = snapshot.declared.get(node).filter(|_| new.unreadable.is_empty()) else {
            return;
        };
        let edited = old
            .value
            .routes
            .iter()
            .map(|route| &route.id)
            .filter(|id| snapshot.overrides.edits.contains_key(*id));
        for id in edited {
            let is_kept = new.routes.iter().any(|route| route.id == *id);
            if !is_kept && snapshot.originals(id).count() == 1 {
                self.delete(Key::Edit(id));
            }
        }
    }

    /// A node that fell silent counts as one last request on each of its apps.
    fn remove_silent_nodes(&mut self) -> bool {
        let Transaction { snapshot, now, options, .. } = *self;
        let readable = snapshot.nodes.iter().map(|(node, state)| (node.clone(), state.written_at));
        let unreadable = snapshot.flaws.iter().filter_map(|(key, flaw)| {
            Some((key.strip_prefix("node/")?.parse().ok()?, flaw.written_at))
        });
        let is_silent = |(node, reported_at): &(NodeId, Timestamp)| {
            node != self.node && *reported_at + options.tuning.node_timeout <= now
        };
        let silent: Vec<_> = readable.chain(unreadable).filter(is_silent).collect();
        let mut apps = BTreeSet::new();
        for (node, _) in &silent {
            tracing::warn!(%node, "a node has fallen silent, and is taken for dead");
            if let Some(declared) = snapshot.declared.get(node) {
                apps.extend(snapshot.apps_served_with(&declared.value.routes));
            }
            if let Some(state) = snapshot.nodes.get(node) {
                apps.extend(state.value.load.keys().cloned());
            }
            self.remove_node(node);
        }
        self.note_real_requests(apps.iter().map(|app| (app, now)));
        !silent.is_empty()
    }
}
