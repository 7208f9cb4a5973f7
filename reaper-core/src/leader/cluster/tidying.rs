//! What the holder of the lease removes: nodes that have fallen silent, and edits that have ended.

use std::collections::BTreeSet;

use crate::{
    leader::{Key, Transaction},
    model::{NodeId, Origin, Timestamp},
    ports::store::StoreError,
    routing::Versions,
};

impl Transaction<'_> {
    pub(super) fn tidy(&mut self) -> Result<(), StoreError> {
        let removed_nodes = self.remove_silent_nodes();
        let removed_edits = self.remove_ended_edits();
        if removed_nodes || removed_edits {
            self.change_roster();
        }
        Ok(())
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
        self.note_accesses(apps.iter().map(|app| (app, now, None)));
        !silent.is_empty()
    }

    fn remove_ended_edits(&mut self) -> bool {
        let snapshot = self.snapshot;
        let has_ended = |route: &Versions| route.origin != Origin::Stored && !route.edited;
        let mut removed = false;
        for (id, edit) in &snapshot.overrides.edits {
            if snapshot.every_host_has_declared()
                && snapshot.catalogue.routes.get(id).is_some_and(has_ended)
            {
                tracing::warn!(route = %id, by = edit.by, "an edit lapses: the declared settings have changed");
                self.delete(Key::Edit(id));
                removed = true;
            }
        }
        removed
    }
}
