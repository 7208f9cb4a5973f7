//! Raising the alerts that decisions have queued in the store.

use super::Cluster;
use crate::{
    leader::{Key, QueuedAlert, Transaction},
    model::{Alert, AppId, AppRecord},
    ports::store::StoreError,
};

impl Cluster {
    /// Raises this leader's own, and with the lease those of leaders that are gone. Then deletes
    /// them. Only a crash between the two raises one twice.
    pub(super) async fn raise_queued_alerts(&self) {
        {
            let snapshot = self.replica.snapshot();
            let mut raised = self.raised_alerts.lock();
            for (app, queue) in &snapshot.alerts {
                for queued in &queue.value {
                    let is_orphan =
                        !snapshot.nodes.contains_key(&queued.by) && self.engine.holds_lease();
                    let entry = (app.clone(), queued.clone());
                    if (queued.by == *self.replica.node() || is_orphan) && !raised.contains(&entry)
                    {
                        self.announcer.alert(alert_for(app, snapshot.record(app), queued));
                        raised.push(entry);
                    }
                }
            }
            if raised.is_empty() {
                return;
            }
        }
        let delete = |tx: &mut Transaction<'_>| {
            tx.delete_alerts(&self.raised_alerts.lock());
            Ok::<_, StoreError>(())
        };
        if self.replica.transact(delete).await.is_ok() {
            // One that the snapshot still shows must not be raised again.
            let snapshot = self.replica.snapshot();
            let is_queued = |(app, alert): &(AppId, QueuedAlert)| {
                snapshot.alerts.get(app).is_some_and(|queue| queue.value.contains(alert))
            };
            self.raised_alerts.lock().retain(is_queued);
        }
    }
}

impl Transaction<'_> {
    fn delete_alerts(&mut self, raised: &[(AppId, QueuedAlert)]) {
        for (app, queue) in &self.snapshot.alerts {
            let is_raised =
                |alert: &QueuedAlert| raised.iter().any(|each| each.0 == *app && each.1 == *alert);
            let left: Vec<_> = queue.value.iter().filter(|alert| !is_raised(alert)).collect();
            if left.len() == queue.value.len() {
                continue;
            }
            self.expect(Key::Alerts(app));
            if left.is_empty() {
                self.delete(Key::Alerts(app));
            } else {
                self.put(Key::Alerts(app), &left);
            }
        }
    }
}

fn alert_for(app: &AppId, record: &AppRecord, queued: &QueuedAlert) -> Alert {
    let id = app.clone();
    let name = record.cloud.name.clone();
    let cause = queued.alert.cause.clone();
    let routes = queued.routes.clone();
    let trouble = if queued.alert.is_about_bypass {
        Alert::BypassTraffic { id, name, cause, routes }
    } else {
        Alert::App { id, name, cause, routes }
    };
    if queued.alert.is_recovery { Alert::Recovered(Box::new(trouble)) } else { trouble }
}
