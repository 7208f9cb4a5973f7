//! Building a batch on top of the mirror.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{
    keys::{HistoryRow, Key, Traffic},
    mirror::Mirror,
};
use crate::{
    AppId, NodeId, Options, Timestamp, Visitor,
    admin::Audience,
    cloud::Action,
    rules::Decision,
    store::{Batch, Write},
};

/// Writes that hold only if the mirror was current in what they rest on.
pub(crate) struct Transaction<'a> {
    pub mirror: &'a Mirror,
    pub now: Timestamp,
    pub options: &'a Options,
    pub(super) node: &'a NodeId,
    pub(super) batch: Batch,
}

impl Transaction<'_> {
    pub fn expect(&mut self, key: Key<'_>) {
        self.batch.expect.push((key.to_string(), self.mirror.revision_of(key)));
    }

    pub fn put(&mut self, key: Key<'_>, value: &impl Serialize) {
        let value = serde_json::to_string(value).expect("records have only text for keys");
        self.write(key, Some(value));
    }

    pub fn delete(&mut self, key: Key<'_>) {
        self.write(key, None);
    }

    fn write(&mut self, key: Key<'_>, value: Option<String>) {
        self.batch.writes.push(Write { key: key.to_string(), shelf: key.shelf(), value });
    }

    /// Goes with any change of nodes or routes.
    pub fn change_roster(&mut self) {
        self.expect(Key::Roster);
        self.put(Key::Roster, &());
    }

    /// Moves last accesses forward. Each also counts on the apps that are needed, which must
    /// remember it even if the node that declared the need goes away.
    pub fn note_accesses<'v>(
        &mut self,
        accesses: impl IntoIterator<Item = (&'v AppId, Timestamp, Option<&'v Visitor>)>,
    ) {
        let (mirror, mut latest) = (self.mirror, BTreeMap::new());
        for (app, at, visitor) in accesses {
            for each in
                mirror.catalogue.with_needs(app).filter(|each| mirror.last_access(each) < Some(at))
            {
                let known = latest.entry(each).or_insert((at, visitor));
                *known = (known.0.max(at), known.1.or(visitor));
            }
        }
        for (app, (at, visitor)) in latest {
            let visitor =
                visitor.or_else(|| mirror.traffic.get(app)?.value.visitor.as_ref()).cloned();
            self.expect(Key::Traffic(app));
            self.put(Key::Traffic(app), &Traffic { at, visitor });
        }
    }

    /// A decision to be made by hand rather than by the engine.
    pub fn decision(&self, app: &AppId) -> Decision {
        let mut decision = Decision::new(app, self.mirror.record(app), self.now);
        if self.mirror.catalogue.policies.contains_key(app) {
            decision.manage();
        }
        decision
    }

    /// Stores a record, its history and the sleep that it ends as one.
    pub fn record(&mut self, decision: &Decision) {
        let (mirror, app) = (self.mirror, &decision.app);
        let before = mirror.record(app);
        self.keep_ledger(decision);
        if decision.record == *before {
            return;
        }
        self.expect(Key::App(app));
        self.put(Key::App(app), &decision.record);
        let kept = u64::from(self.options.tuning.history_size);
        for (number, entry) in (before.transitions + 1..).zip(&decision.history) {
            if number + kept > decision.record.transitions {
                self.put(
                    Key::History(app, number),
                    &HistoryRow { entry: entry.clone(), by: self.node.clone() },
                );
            }
            if let Some(oldest) =
                number.checked_sub(kept).filter(|old| (1..=before.transitions).contains(old))
            {
                self.delete(Key::History(app, oldest));
            }
        }
        if decision.command == Some(Action::Stop) {
            self.expect(Key::KillSwitch);
            self.expect(Key::Roster);
            for user in mirror.catalogue.with_dependents(app) {
                self.expect(Key::App(user));
                self.expect(Key::Traffic(user));
            }
        }
        if before.is_managed() && !decision.record.is_managed() {
            self.expect(Key::Roster);
            self.delete(Key::Traffic(app));
        }
    }

    /// The ledger also remembers whose the app is, for when it has no route any more.
    fn keep_ledger(&mut self, decision: &Decision) {
        let (mirror, app) = (self.mirror, &decision.app);
        let (before, routes) = (mirror.ledgers.get(app), || mirror.catalogue.governing(app));
        let known = before
            .into_iter()
            .flat_map(|ledger| &ledger.audience)
            .map(|known| (&known.tenant, &known.teams));
        let changed_hands = routes().next().is_some()
            && !known.eq(routes().map(|route| (&route.tenant, &route.teams)));
        if !changed_hands && decision.ended_sleep.is_none() {
            return;
        }
        let mut ledger = before.cloned().unwrap_or_default();
        if changed_hands {
            ledger.audience = routes().map(|route| Audience::of(route)).collect();
        }
        if let Some(sleep) = &decision.ended_sleep {
            ledger.add(sleep, self.options.timezone);
        }
        self.expect(Key::App(app));
        self.put(Key::Ledger(app), &ledger);
    }
}
