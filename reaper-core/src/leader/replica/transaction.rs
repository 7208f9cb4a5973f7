//! Building a batch on top of the snapshot.

use std::collections::BTreeSet;

use serde::Serialize;

use super::{
    keys::{HistoryRow, Key, QueuedAlert},
    snapshot::Snapshot,
};
use crate::{
    model::{Action, AppId, Audience, ExchangedRoute, NodeId, Options, Timestamp},
    ports::store::{Batch, Revision, Shelf, Write},
    rules::Decision,
    savings::Ledger,
};

/// Writes that hold only if the snapshot was current in what they rest on.
pub(crate) struct Transaction<'a> {
    pub snapshot: &'a Snapshot,
    pub now: Timestamp,
    pub options: &'a Options,
    /// The leader that makes it.
    pub node: &'a NodeId,
    batch: Batch,
}

impl<'a> Transaction<'a> {
    pub(super) fn new(
        snapshot: &'a Snapshot,
        now: Timestamp,
        options: &'a Options,
        node: &'a NodeId,
    ) -> Self {
        Self { snapshot, now, options, node, batch: Batch::default() }
    }

    pub(super) fn into_batch(self) -> Batch {
        self.batch
    }

    /// Makes the commit fail if someone has changed this record since the snapshot.
    pub fn expect(&mut self, key: Key<'_>) {
        self.expect_revision(key.to_string(), self.snapshot.revision_of(key));
    }

    pub(super) fn expect_revision(&mut self, key: String, revision: Revision) {
        self.batch.expect.push((key, revision));
    }

    pub fn put(&mut self, key: Key<'_>, value: &impl Serialize) {
        if matches!(key, Key::App(_) | Key::Ledger(_)) {
            self.set_aside_if_unreadable(key);
        }
        let value = serde_json::to_string(value).expect("records have only text for keys");
        self.write(key.to_string(), key.shelf(), Some(value));
    }

    pub fn delete(&mut self, key: Key<'_>) {
        self.write(key.to_string(), key.shelf(), None);
    }

    pub(super) fn write(&mut self, key: String, shelf: Shelf, value: Option<String>) {
        self.batch.writes.push(Write { key, shelf, value });
    }

    /// Goes with any change of nodes or routes.
    pub fn change_roster(&mut self) {
        self.expect(Key::Roster);
        self.put(Key::Roster, &());
    }

    /// The decision to which a request or an admin adds an order.
    pub fn decision(&self, app: &AppId) -> Decision {
        let mut decision = Decision::unchanged(app, self.snapshot.record(app), self.now);
        if self.snapshot.catalogue.policies.contains_key(app) {
            decision.manage();
        }
        decision
    }

    /// Stores a record, its history and the sleep that it ends as one.
    pub fn record(&mut self, decision: &Decision) {
        let snapshot = self.snapshot;
        let app = &decision.app;
        let before = snapshot.record(app);
        self.keep_ledger(decision);
        if decision.record() == before {
            return;
        }
        self.expect(Key::App(app));
        self.put(Key::App(app), decision.record());
        self.keep_history(decision);
        self.queue_alerts(decision);
        if decision.command == Some(Action::Stop) {
            // A stop holds only if nothing that could forbid it has changed.
            self.expect(Key::KillSwitch);
            self.expect(Key::Roster);
            for user in snapshot.catalogue.with_dependents(app) {
                self.expect(Key::App(user));
                self.expect(Key::Traffic(user));
            }
        }
        if before.is_managed() && !decision.record().is_managed() {
            self.expect(Key::Roster);
            self.delete(Key::Traffic(app));
        }
    }

    fn queue_alerts(&mut self, decision: &Decision) {
        if decision.alerts.is_empty() {
            return;
        }
        let app = &decision.app;
        let catalogue = &self.snapshot.catalogue;
        let routes = catalogue.governing(app).chain(catalogue.policy(app).all_routes());
        let routes: BTreeSet<_> = routes.map(|route| route.id.clone()).collect();
        let mut queue =
            self.snapshot.alerts.get(app).map(|queue| queue.value.clone()).unwrap_or_default();
        queue.extend(decision.alerts.iter().map(|alert| QueuedAlert {
            alert: alert.clone(),
            routes: routes.iter().cloned().collect(),
            by: self.node.clone(),
            at: self.now,
        }));
        self.expect(Key::Alerts(app));
        self.put(Key::Alerts(app), &queue);
    }

    /// Writes what is needed to wake apps, for a store that begins empty.
    pub(super) fn copy_snapshot(&mut self) {
        let snapshot = self.snapshot;
        snapshot.apps.iter().for_each(|(app, record)| self.put(Key::App(app), &record.value));
        snapshot.nodes.iter().for_each(|(node, state)| self.put(Key::Node(node), &state.value));
        snapshot
            .declared
            .iter()
            .for_each(|(node, routes)| self.put(Key::Declared(node), &routes.value));
        snapshot.overrides.edits.iter().for_each(|(route, edit)| self.put(Key::Edit(route), edit));
        for (id, route) in &snapshot.overrides.stored {
            self.put(Key::Stored(id), &ExchangedRoute::Readable(route.clone()));
        }
        self.put(Key::Discovered, &snapshot.overrides.discovered.findings);
        self.put(Key::Roster, &());
    }

    /// Adds the new transitions, and deletes as many of the oldest.
    fn keep_history(&mut self, decision: &Decision) {
        let app = &decision.app;
        let before = self.snapshot.record(app);
        let kept = u64::from(self.options.tuning.history_size);
        for (number, entry) in (before.past.transitions + 1..).zip(&decision.history) {
            if number + kept > decision.record().past.transitions {
                self.put(
                    Key::History(app, number),
                    &HistoryRow { entry: entry.clone(), by: self.node.clone() },
                );
            }
            if let Some(oldest) =
                number.checked_sub(kept).filter(|old| (1..=before.past.transitions).contains(old))
            {
                self.delete(Key::History(app, oldest));
            }
        }
    }

    fn keep_ledger(&mut self, decision: &Decision) {
        let Decision { app, finished_sleep, finished_withheld_sleep, .. } = decision;
        let zone = self.options.timezone;
        let has_ended_sleep = finished_sleep.is_some() || finished_withheld_sleep.is_some();
        if has_ended_sleep || self.has_changed_hands(app) {
            self.update_ledger(app, |ledger| {
                finished_sleep.iter().for_each(|sleep| ledger.add(sleep, zone));
                finished_withheld_sleep.iter().for_each(|sleep| ledger.add_withheld(sleep));
            });
        }
    }

    /// The ledger remembers whose the app is, for when it has no route any more.
    pub fn has_changed_hands(&self, app: &AppId) -> bool {
        let remembered =
            self.snapshot.ledgers.get(app).into_iter().flat_map(|ledger| &ledger.audience);
        let mut routes = self.snapshot.catalogue.governing(app).peekable();
        routes.peek().is_some()
            && !remembered
                .map(|known| (&known.tenant, &known.teams))
                .eq(routes.map(|route| (&route.tenant, &route.teams)))
    }

    pub fn update_ledger(&mut self, app: &AppId, change: impl FnOnce(&mut Ledger)) {
        let mut ledger = self.snapshot.ledgers.get(app).cloned().unwrap_or_default();
        if self.has_changed_hands(app) {
            ledger.audience =
                self.snapshot.catalogue.governing(app).map(|route| Audience::of(route)).collect();
        }
        change(&mut ledger);
        self.expect(Key::App(app));
        self.put(Key::Ledger(app), &ledger);
    }
}
