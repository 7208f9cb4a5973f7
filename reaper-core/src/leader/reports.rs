//! The leader's end of the link.

use std::{collections::BTreeMap, time::Duration};

use async_trait::async_trait;

use super::{Leader, Prompt, Transaction, keys::Key};
use crate::{
    AppId, NodeId,
    link::{Link, LinkError, Receipt, Report, Update},
    record::Wake,
    rules::{Decision, cause},
    store::{Revision, StoreError},
};

const LONG_POLL: Duration = Duration::from_secs(1);

impl From<StoreError> for LinkError {
    fn from(error: StoreError) -> Self {
        Self(error.to_string())
    }
}

#[async_trait]
impl Link for Leader {
    async fn report(&self, report: &Report) -> Result<Receipt, LinkError> {
        if self.mirror.read().lacks_reports_of(report) {
            // It may have reported to another leader a moment ago.
            self.sync().await?;
        }
        let (woken, revision) =
            self.transact(|tx| Ok::<_, StoreError>(tx.take_report(report))).await?;
        let stored_at = woken.is_some().then_some(revision);
        woken.into_iter().flatten().for_each(|app| self.prompt(Prompt::Errand(app)));
        report.doubts.iter().for_each(|app| self.prompt(Prompt::Doubt(app.clone())));
        Ok(Receipt { stored_at })
    }

    async fn follow(&self, since: Revision) -> Result<Update, LinkError> {
        if self.revision.get() < Some(since) {
            self.sync().await?;
        }
        let moved = self.revision.wait_for(|revision| revision != Some(since));
        self.clock.within(LONG_POLL, moved).await;
        // A leader that has lost the store would pass off its stale copy as news.
        if let Some(error) = self.health.lock().store_reads.error() {
            return Err(LinkError(error.to_owned()));
        }
        Ok(self.mirror.read().update(since, self.now()))
    }
}

impl Transaction<'_> {
    /// Gives the apps that were woken, or `None` if the node must send its routes first.
    fn take_report(&mut self, report: &Report) -> Option<Vec<AppId>> {
        let (mirror, node) = (self.mirror, &report.node);
        let known = mirror.nodes.get(node);
        if known.is_some_and(|known| known.value.sequence >= report.presence.sequence) {
            return Some(Vec::new());
        }
        let was_forgotten = mirror.lacks_reports_of(report);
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
            self.put(Key::Node(node), &report.presence);
        }
        let (now, accesses) = (self.now, report.accesses.iter());
        let accesses = accesses.map(|(app, seen)| {
            (app, now - Duration::from_millis(seen.age_ms), seen.visitor.as_ref())
        });
        // Whatever traffic the store has lost counts as one request, now, on each of its apps.
        let routes = report.routes.as_ref().filter(|_| was_forgotten);
        let lost = routes.map(|routes| mirror.apps_served_with(&routes.0)).unwrap_or_default();
        self.note_accesses(accesses.chain(lost.iter().map(|app| (app, now, None))));
        let mut decisions = BTreeMap::new();
        for (app, visitor) in &report.wakes {
            self.wake(
                app,
                &Wake { cause: cause::REQUEST.to_owned(), visitor: visitor.clone() },
                &mut decisions,
            );
        }
        decisions.values().for_each(|decision| self.record(decision));
        Some(decisions.into_keys().collect())
    }

    /// Adds to `decisions` the waking of `app` and of all that it needs.
    pub fn wake(&mut self, app: &AppId, wake: &Wake, decisions: &mut BTreeMap<AppId, Decision>) {
        let for_dependent = Wake { cause: format!("{app} needs the app"), ..wake.clone() };
        for each in self.mirror.catalogue.with_needs(app) {
            // Also where nothing changes: the mirror may not yet show that the app has fallen asleep.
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
