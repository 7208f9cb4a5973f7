//! The leader's end of the link.

use std::{collections::BTreeMap, time::Duration};

use async_trait::async_trait;

use super::Cluster;
use crate::{
    leader::{EngineEvent, EngineHandle, Key, NewTraffic, Replica, Transaction},
    model::{AppId, Cause, LastUse, NodeId, TrafficClass, WakeRequest, WakeSource},
    ports::{
        link::{Link, LinkError, Receipt, Report, Update},
        store::{Revision, StoreError},
    },
    rules::Decision,
};

const LONG_POLL: Duration = Duration::from_secs(1);
/// How long a report with a wake waits for a store that is known to be failing.
const OUTAGE_PATIENCE: Duration = Duration::from_secs(3);

impl From<StoreError> for LinkError {
    fn from(error: StoreError) -> Self {
        Self(error.to_string())
    }
}

#[async_trait]
impl Link for Cluster {
    async fn report(&self, report: &Report) -> Result<Receipt, LinkError> {
        let store = store_report(&self.replica, &self.engine, report);
        let wants_wake = !(report.wakes.is_empty() && report.refusals.is_empty());
        // A node that knows more than this leader must not be told anything older.
        let is_behind = self.replica.snapshot().revision < report.node_state.seen;
        let fallback = self.fallback.lock().clone().filter(|_| wants_wake && !is_behind);
        let Some(fallback) = fallback else { return Ok(store.await?) };
        let receipt = fallback.take(report).await?;
        if receipt.stored_at.is_none() {
            // The copy lacks the node's routes, so it is asked for them.
            return Ok(receipt);
        }
        if let Some(Ok(receipt)) = self.replica.clock().within(OUTAGE_PATIENCE, store).await {
            fallback.store_has_answered.notify_one();
            return Ok(receipt);
        }
        let update = fallback.update(&self.replica.snapshot(), self.replica.options());
        Ok(Receipt { stored_at: None, unstored: Some(update) })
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
        let snapshot = self.replica.snapshot();
        let update = snapshot.update(since, self.replica.now(), self.replica.options());
        Ok(Update { is_token_refused: self.cloud_health(&snapshot).token_refused, ..update })
    }
}

pub(super) async fn store_report(
    replica: &Replica,
    engine: &EngineHandle,
    report: &Report,
) -> Result<Receipt, StoreError> {
    if replica.snapshot().lacks_reports_of(report) {
        // It may have reported to another leader a moment ago.
        replica.sync().await?;
    }
    let (woken, revision) =
        replica.transact(|tx| Ok::<_, StoreError>(tx.take_report(report))).await?;
    let stored_at = woken.is_some().then_some(revision);
    for app in woken.into_iter().flatten() {
        engine.send(EngineEvent::LocalRequest(app));
    }
    for app in &report.rechecks {
        engine.send(EngineEvent::Recheck(app.clone()));
    }
    for (app, visitor) in &report.refusals {
        engine.send(EngineEvent::Refused(app.clone(), visitor.clone()));
    }
    Ok(Receipt { stored_at, unstored: None })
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
                self.delete_edits_of_removed_routes(node, routes);
                self.change_roster();
            } else if known.is_none() {
                return None;
            }
            self.expect(Key::Node(node));
            self.put(Key::Node(node), &report.node_state);
        }
        self.take_traffic(report, was_forgotten);
        let mut decisions = BTreeMap::new();
        for (app, visitor) in &report.wakes {
            let source = report.wake_sources.get(app).copied().unwrap_or_default();
            let wake = WakeRequest { cause: Cause::Request, visitor: visitor.clone(), source };
            self.wake(app, &wake, &mut decisions);
        }
        decisions.values().for_each(|decision| self.record(decision));
        Some(decisions.into_keys().collect())
    }

    fn take_traffic(&mut self, report: &Report, was_forgotten: bool) {
        let Transaction { snapshot, now, .. } = *self;
        let mut traffic = NewTraffic::new(snapshot);
        let classes =
            [(TrafficClass::Real, &report.accesses), (TrafficClass::Unproven, &report.unproven)];
        for (class, accesses) in classes {
            for (app, seen) in accesses {
                let at = now - Duration::from_millis(seen.age_ms);
                traffic.note_access(app, LastUse::of(class, Some(at)), seen.visitor.as_ref());
            }
        }
        for (app, activity) in &report.activity {
            traffic.note_activity(app, activity, report.composed_at, now);
        }
        // Whatever traffic the store has lost counts as one request, now, on each of its apps.
        if let Some(routes) = report.routes.as_ref().filter(|_| was_forgotten) {
            for app in snapshot.apps_served_with(&routes.routes) {
                traffic.note_access(&app, LastUse::real(now), None);
            }
        }
        self.store_traffic(traffic);
    }

    /// Adds to `decisions` the waking of `app` and of all that it needs.
    pub fn wake(
        &mut self,
        app: &AppId,
        wake: &WakeRequest,
        decisions: &mut BTreeMap<AppId, Decision>,
    ) {
        let for_dependent = WakeRequest {
            cause: Cause::NeededBy(app.clone()),
            visitor: wake.visitor.clone(),
            source: wake.source.min(WakeSource::Request),
        };
        for each in self.snapshot.catalogue.with_needs(app) {
            // Also where nothing changes: the snapshot may not yet show that the app has fallen asleep.
            self.expect(Key::App(each));
            let decision = decisions.entry(each.clone()).or_insert_with(|| self.decision(each));
            decision.wake(
                if each == app { wake } else { &for_dependent },
                self.snapshot.is_dry_run_for(each, self.options),
            );
        }
    }

    pub(super) fn remove_node(&mut self, node: &NodeId) {
        self.expect(Key::Node(node));
        self.delete(Key::Node(node));
        self.delete(Key::Declared(node));
    }
}
