//! What a leader tells the outside: events, alerts, logs and gauges.

use std::{collections::BTreeMap, sync::Arc};

use tokio::sync::broadcast;

use super::replica::{HistoryRow, Snapshot};
use crate::{
    model::{
        Alert, Change, EndedSleep, Event, HistoryEntry, NodeId, Options, Status, Timestamp,
        Transition,
    },
    sync::Signal,
};

const EVENT_BACKLOG: usize = 16 * 1024;

/// How far the host is in shutting down. Each stream of events ends at one of these.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Shutdown {
    #[default]
    NotBegun,
    Draining,
    Finished,
}

pub(crate) struct Announcer {
    node: NodeId,
    options: Options,
    events: broadcast::Sender<Arc<Event>>,
    shutdown: Signal<Shutdown>,
}

impl Announcer {
    pub fn new(node: NodeId, options: Options) -> Self {
        let events = broadcast::Sender::new(EVENT_BACKLOG);
        Self { node, options, events, shutdown: Signal::default() }
    }

    pub fn subscribe(&self) -> broadcast::Receiver<Arc<Event>> {
        self.events.subscribe()
    }

    pub fn enter(&self, stage: Shutdown) {
        self.shutdown.set(self.shutdown.get().max(stage));
    }

    pub async fn reached(&self, stage: Shutdown) {
        self.shutdown.wait_for(|current| current >= stage).await;
    }

    pub fn alert(&self, alert: Alert) {
        match alert {
            Alert::Recovered(_) => tracing::info!(kind = alert.kind(), "{alert}"),
            _ => tracing::error!(kind = alert.kind(), "{alert}"),
        }
        _ = self.events.send(Arc::new(Event::Alert(alert)));
    }

    /// Tells of transitions as they come back from the store, so only of those that took place.
    pub fn transitions(&self, snapshot: &Snapshot, history: Vec<HistoryRow>, now: Timestamp) {
        for HistoryRow { entry, by } in history {
            let is_local = by == self.node;
            let id = &entry.transition.app_id;
            let record = snapshot.record(id);
            if is_local {
                log_transition(&entry);
            }
            if self.events.receiver_count() > 0 {
                let currency = &self.options.currency;
                let change = Change {
                    transition: entry.transition.clone(),
                    app: snapshot.describe(id, record, now, &self.options, None),
                    sleep: entry.sleep.as_ref().map(|sleep| EndedSleep::of(sleep, currency)),
                    is_local,
                };
                _ = self.events.send(Arc::new(Event::Transition(Box::new(change))));
            }
        }
    }

    pub fn set_gauges(&self, snapshot: &Snapshot, now: Timestamp) {
        let currency = &self.options.currency;
        let mut counts = BTreeMap::from(Status::ALL.map(|status| (status, 0_u32)));
        for stored in snapshot.apps.values() {
            *counts.entry(stored.value.status()).or_default() +=
                u32::from(stored.value.is_managed());
        }
        let saved: f64 = snapshot.savers().map(|app| snapshot.saved(app, now, currency)).sum();
        for (status, count) in counts {
            metrics::gauge!("reaper_apps", "status" => status.as_str()).set(count);
        }
        metrics::gauge!("reaper_saved", "currency" => currency.to_string()).set(saved);
    }
}

fn log_transition(entry: &HistoryEntry) {
    let Transition { app_id: app, from, to, cause, .. } = &entry.transition;
    tracing::info!(%app, %from, %to, %cause, "transition");
    metrics::counter!("reaper_transitions_total", "to" => to.as_str()).increment(1);
    if let Some(class) = entry.transition.woken_by.as_ref().and_then(|visitor| visitor.class) {
        metrics::counter!("reaper_wakes_total", "class" => class.as_str()).increment(1);
    }
    if *from == Status::WaitingForUp && *to == Status::Up {
        metrics::histogram!("reaper_wake_duration_seconds").record(entry.lasted_ms as f64 / 1000.0);
    }
}
