//! Which apps the engine decides on next, and which readings wait for the budget.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    model::{AppId, Timestamp},
    rules::{ReadDepth, ReadRequest, Urgency},
};

/// Apps in the order of a key. Each is in it at most once.
pub(super) struct AppQueue<K> {
    in_order: BTreeSet<(K, AppId)>,
    keys: BTreeMap<AppId, K>,
}

impl<K> Default for AppQueue<K> {
    fn default() -> Self {
        Self { in_order: BTreeSet::new(), keys: BTreeMap::new() }
    }
}

impl<K: Copy + Ord> AppQueue<K> {
    pub fn first(&self) -> Option<(K, AppId)> {
        self.in_order.first().cloned()
    }

    pub fn key_of(&self, app: &AppId) -> Option<K> {
        self.keys.get(app).copied()
    }

    /// Moves the app to `key`, or with `None` takes it out.
    pub fn set(&mut self, app: &AppId, key: Option<K>) {
        if let Some(old) = self.keys.remove(app) {
            self.in_order.remove(&(old, app.clone()));
        }
        if let Some(key) = key {
            self.keys.insert(app.clone(), key);
            self.in_order.insert((key, app.clone()));
        }
    }
}

/// A reading that waits for the budget: by urgency, then in order of arrival.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct QueuedReading {
    pub urgency: Urgency,
    arrival: u64,
    pub depth: ReadDepth,
}

#[derive(Default)]
pub(super) struct Agenda {
    /// These go before `due`, so that a wake does not wait for a whole sweep to be worked off.
    pub urgent: BTreeSet<AppId>,
    pub due: BTreeSet<AppId>,
    pub deadlines: AppQueue<Timestamp>,
    pub readings: AppQueue<QueuedReading>,
    arrivals: u64,
}

impl Agenda {
    pub fn has_work(&self) -> bool {
        !(self.urgent.is_empty() && self.due.is_empty())
    }

    /// Takes up to `limit` apps that are to be decided on by `now`.
    pub fn take_batch(&mut self, now: Timestamp, limit: usize) -> Vec<AppId> {
        while let Some((_, app)) = self.deadlines.first().filter(|(deadline, _)| *deadline <= now) {
            self.deadlines.set(&app, None);
            self.due.insert(app);
        }
        let apps = if self.urgent.is_empty() { &mut self.due } else { &mut self.urgent };
        std::iter::from_fn(|| apps.pop_first()).take(limit).collect()
    }

    /// An app that already waits keeps its rank within its new urgency.
    pub fn queue_reading(&mut self, app: &AppId, request: Option<ReadRequest>) {
        self.arrivals += 1;
        let arrival = self.readings.key_of(app).map_or(self.arrivals, |queued| queued.arrival);
        let queued = request.map(|ReadRequest { urgency, depth, .. }| QueuedReading {
            urgency,
            arrival,
            depth,
        });
        self.readings.set(app, queued);
    }
}
