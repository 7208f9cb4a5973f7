//! The leader's end of the link.

use std::{collections::BTreeMap, time::Duration};

use async_trait::async_trait;

use super::Cluster;
use crate::{
    leader::{EngineEvent, Key, Transaction},
    model::{AppId, Cause, NodeId, WakeRequest},
    ports::{
        link::{Link, LinkError, Receipt, Report, Update},
        store::{Revision, StoreError},
    },
    rules::Decision,
};

const LONG_POLL: Duration = Duration::from_secs(1);

impl From<StoreError> for LinkError {
    fn from(error: StoreError) -> Self {
        Self(error.to_string())
    }
}

#[async_trait]
impl Link for Cluster {
    async fn report(&self, report: &Report) -> Result<Receipt, LinkError> {
        if self.replica.snapshot().lacks_reports_of(report) {
            // It may have reported to another leader a moment ago.
            self.replica.sync().await?;
        }
        let (woken, revision) =
            self.replica.transact(|tx| Ok::<_, StoreError>(tx.take_report(report))).await?;
        let stored_at = woken.is_some().then_some(revision);
        woken
            .into_iter()
            .flatten()
            .for_each(|app| self.engine.send(EngineEvent::LocalRequest(app)));
        report.rechecks.iter().for_each(|app| self.engine.send(EngineEvent::Recheck(app.clone())));
        Ok(Receipt { stored_at })
    }

    async fn follow(&self, since: Revision) -> Result<Update, LinkError> {
        if self.replica.revision() < Some(since) {
            self.replica.sync().await?;
        }
        self.replica.clock().within(LONG_POLL, self.replica.moved_from(Some(since))).await;
        // A leader that has lost the store would pass off its stale copy as news.
        if let Some(error) = self.replica.read_error() {
            return Err(LinkError(error));
        }
        Ok(self.replica.snapshot().update(since, self.replica.now()))
    }
}

impl Transaction<'_> {
    /// Gives the apps that were woken, or `None` if the node must send its routes first.
    fn take_report(&mut self, report: &Report) -> Option<Vec<AppId>> {
        let snapshot = self.snapshot;
        let node = &report.node;
        let known = snapshot.nodes.get(node);
        if known.is_some_and(|known| known.value.sequence >= report.node_state.sequence) {
            return Some(Vec::new());
        }
        let was_forgotten = snapshot.lacks_reports_of(report);
        if was_forgotten && report.routes.is_none() {
            return None;
        }
        if report.goodbye {
            self.remove_node(node);
            self.change_roster();
        } else {
            if let Some(routes) = &report.routes {
                self.put(Key::Declared(node), routes);
                self.change_roster();
            } else if known.is_none() {
                return None;
            }
            self.expect(Key::Node(node));
            self.put(Key::Node(node), &report.node_state);
        }
        let now = self.now;
        let accesses = report.accesses.iter();
        let accesses = accesses.map(|(app, seen)| {
            (app, now - Duration::from_millis(seen.age_ms), seen.visitor.as_ref())
        });
        // Whatever traffic the store has lost counts as one request, now, on each of its apps.
        let routes = report.routes.as_ref().filter(|_| was_forgotten);
        let lost =
            routes.map(|routes| snapshot.apps_served_with(&routes.routes)).unwrap_or_default();
        self.note_accesses(accesses.chain(lost.iter().map(|app| (app, now, None))));
        let mut decisions = BTreeMap::new();
        for (app, visitor) in &report.wakes {
            self.wake(
                app,
                &WakeRequest { cause: Cause::Request, visitor: visitor.clone() },
                &mut decisions,
            );
        }
        decisions.values().for_each(|decision| self.record(decision));
        Some(decisions.into_keys().collect())
    }

    /// Adds to `decisions` the waking of `app` and of all that it needs.
    pub fn wake(
        &mut self,
        app: &AppId,
        wake: &WakeRequest,
        decisions: &mut BTreeMap<AppId, Decision>,
    ) {
        let for_dependent = WakeRequest { cause: Cause::NeededBy(app.clone()), ..wake.clone() };
        for each in self.snapshot.catalogue.with_needs(app) {
            // Also where nothing changes: the snapshot may not yet show that the app has fallen asleep.
            self.expect(Key::App(each));
            let decision = decisions.entry(each.clone()).or_insert_with(|| self.decision(each));
            decision.wake(if each == app { wake } else { &for_dependent });
        }
    }

    pub(super) fn remove_node(&mut self, node: &NodeId) {
        self.expect(Key::Node(node));
        self.delete(Key::Node(node));
        self.delete(Key::Declared(node));
    }
}
