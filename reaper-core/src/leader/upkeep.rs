//! Chores by the second: the lease, silent nodes, lapsed edits, alarms and gauges.

use std::{collections::BTreeSet, time::Duration};

use super::{
    Leader, Prompt, Transaction,
    keys::{Key, Lease},
};
use crate::{Alert, Timestamp, catalogue::Versions, overrides::Origin, store::StoreError};

const TICK: Duration = Duration::from_secs(1);
const LONGEST_LEASE: Duration = Duration::from_secs(10);

impl Leader {
    /// How long the lease outlives its last renewal. It only saves duplicate work: two leaders
    /// that both think they hold it are kept apart by compare-and-swap.
    pub(super) fn lease_time(&self) -> Duration {
        self.options.tuning.node_timeout.clamp(3 * TICK, LONGEST_LEASE)
    }

    /// Until when nothing may be stopped, and no node taken for dead, because the other nodes
    /// may not have been able to report.
    pub(super) fn embargo(&self) -> Option<Timestamp> {
        Some(self.health.lock().store_lost_until(self.now())? + self.options.tuning.node_timeout)
    }

    pub(super) async fn keep_house(&self) {
        let mut gauged = None;
        for tick in 0_u64.. {
            let holds = self.transact(|tx| Ok::<_, StoreError>(self.claim_lease(tx))).await;
            if let Ok((holds, _)) = holds
                && holds != self.holds_lease.get()
            {
                tracing::info!(node = %self.id, holds, "the lease has moved");
                self.holds_lease.set(holds);
                self.prompt(Prompt::Everything);
            }
            if self.holds_lease.get() && self.embargo() < Some(self.now()) {
                _ = self.transact(|tx| tx.tidy()).await;
            }
            self.raise_alarms();
            // Running sleeps save money while no record changes.
            let state =
                Some((self.mirror.read().by_revision.keys().next_back().copied(), tick / 10));
            if std::mem::replace(&mut gauged, state) != state {
                self.record_gauges();
            }
            self.clock.sleep(TICK).await;
        }
    }

    fn claim_lease(&self, tx: &mut Transaction<'_>) -> bool {
        let lease = tx.mirror.lease.as_ref();
        let age = lease.map_or(Duration::MAX, |lease| tx.now.since(lease.written_at));
        let is_mine = lease.is_some_and(|lease| lease.value.holder == self.id);
        let due = age >= if is_mine { self.lease_time() / 3 } else { self.lease_time() };
        if due {
            tx.expect(Key::Lease);
            tx.put(
                Key::Lease,
                &Lease { holder: self.id.clone(), cloud: self.health.lock().cloud.clone() },
            );
        }
        is_mine || due
    }

    /// Lets the commands that are recorded be sent, so that none is left to the slow recovery.
    pub async fn finish_commands(&self) {
        let (finish, finished) = tokio::sync::oneshot::channel();
        self.prompt(Prompt::Finish(finish));
        self.clock.within(3 * TICK, finished).await;
    }

    /// Lets another leader take over at once.
    pub async fn resign(&self) {
        let resign = |tx: &mut Transaction<'_>| {
            if tx.mirror.lease.as_ref().is_some_and(|lease| lease.value.holder == self.id) {
                tx.expect(Key::Lease);
                tx.delete(Key::Lease);
            }
            Ok::<_, StoreError>(())
        };
        _ = self.transact(resign).await;
    }

    fn raise_alarms(&self) {
        let health = &mut *self.health.lock();
        if let Some(error) = health.store_reads.take_alert().or(health.store_writes.take_alert()) {
            self.alert(Alert::StoreUnreachable(error));
        }
        if let Some(error) = health.cloud_calls.take_alert() {
            self.alert(Alert::CloudUnreachable(error));
        }
    }
}

impl Transaction<'_> {
    fn tidy(&mut self) -> Result<(), StoreError> {
        if self.bury_silent_nodes() | self.drop_lapsed_edits() {
            self.change_roster();
        }
        Ok(())
    }

    /// A node that fell silent counts as one last request on each of its apps.
    fn bury_silent_nodes(&mut self) -> bool {
        let (mirror, mut apps, mut buried) = (self.mirror, BTreeSet::new(), false);
        for (node, presence) in &mirror.nodes {
            if node != self.node
                && presence.written_at + self.options.tuning.node_timeout <= self.now
            {
                tracing::warn!(%node, "a node has fallen silent, and is taken for dead");
                let declared = mirror.declared.get(node).map_or(&[][..], |routes| &routes.value.0);
                apps.extend(mirror.apps_served_with(declared));
                apps.extend(presence.value.load.keys().cloned());
                self.remove_node(node);
                buried = true;
            }
        }
        let now = self.now;
        self.note_accesses(apps.iter().map(|app| (app, now, None)));
        buried
    }

    fn drop_lapsed_edits(&mut self) -> bool {
        let (mirror, mut dropped) = (self.mirror, false);
        let everyone_has_spoken = mirror.nodes.values().all(|node| node.value.has_declared);
        let has_lapsed = |route: &Versions| route.origin != Origin::Stored && !route.edited;
        for (id, edit) in &mirror.overrides.edits {
            if everyone_has_spoken && mirror.catalogue.routes.get(id).is_some_and(has_lapsed) {
                tracing::warn!(route = %id, by = edit.by, "an edit lapses: the declared settings have changed");
                self.delete(Key::Edit(id));
                dropped = true;
            }
        }
        dropped
    }
}
