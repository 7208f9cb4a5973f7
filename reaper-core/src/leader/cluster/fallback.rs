//! Waking apps while the store is out of reach.
//!
//! A second engine then runs the same rules on a copy of the snapshot, in memory. It stops
//! nothing. When the store is back the copy is thrown away, and the records catch up from the cloud.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use tokio::sync::Notify;

use super::{Cluster, reports::store_report};
use crate::{
    leader::{EngineEvent, EngineHandle, Key, Replica, Snapshot, SnapshotChange, engine::Engine},
    model::Options,
    ports::{
        link::{Receipt, Report, Update},
        store::{Revision, StoreError},
    },
};

const CHECK_INTERVAL: Duration = Duration::from_millis(500);

pub(super) struct Fallback {
    replica: Arc<Replica>,
    engine: EngineHandle,
    /// The real snapshot's revision when it was copied.
    copied_at: Revision,
    /// The copy's first revision.
    first_revision: Revision,
    /// A commit has just succeeded. From then on the stored engines alone may send starts.
    pub store_has_answered: Notify,
}

impl Cluster {
    pub(super) async fn wake_apps_in_outages(&self) {
        loop {
            self.replica.clock().sleep(CHECK_INTERVAL).await;
            if self.replica.is_out_of_reach() {
                _ = self.run_fallback().await;
            }
        }
    }

    async fn run_fallback(&self) -> Result<(), StoreError> {
        let (handle, inbox) = EngineHandle::new();
        let listener = handle.clone();
        let on_change = move |_: &Snapshot, change: SnapshotChange, _| {
            listener.send(EngineEvent::StoreChanged(change.affected));
        };
        let copied_at = self.replica.snapshot().revision;
        let replica = Arc::new(self.replica.scratch_copy(Box::new(on_change)).await?);
        // Ranges open on time too, if they were this leader's job.
        handle.set_holds_lease(self.engine.holds_lease());
        let engine = Engine::new(replica.clone(), self.cloud.clone(), handle.clone());
        let first_revision = replica.snapshot().revision;
        let fallback = Arc::new(Fallback {
            replica,
            engine: handle,
            copied_at,
            first_revision,
            store_has_answered: Notify::new(),
        });
        *self.fallback.lock() = Some(fallback.clone());
        let store_is_back = async {
            while self.replica.error().is_some() {
                self.replica.clock().sleep(CHECK_INTERVAL).await;
            }
        };
        tokio::select! {
            biased;
            () = store_is_back => {}
            () = fallback.store_has_answered.notified() => {}
            () = engine.run_unstored(inbox) => {}
        }
        *self.fallback.lock() = None;
        for (app, _) in fallback.changed_apps().apps {
            self.engine.send(EngineEvent::Recheck(app));
        }
        Ok(())
    }
}

impl Fallback {
    pub async fn take(&self, report: &Report) -> Result<Receipt, StoreError> {
        store_report(&self.replica, &self.engine, report).await
    }

    fn changed_apps(&self) -> Update {
        let snapshot = self.replica.snapshot();
        let changed = snapshot.apps_changed_since(self.first_revision).into_iter();
        let options = self.replica.options();
        Update {
            revision: snapshot.revision,
            now: self.replica.now(),
            overrides: None,
            apps_behind: BTreeMap::new(),
            apps: changed.map(|app| (app.clone(), snapshot.gate_view(app, options))).collect(),
            is_token_refused: false,
        }
    }

    /// The gates that the copy has moved, but none about which the store has said more.
    pub fn update(&self, real: &Snapshot, options: &Options) -> Update {
        let mut update = self.changed_apps();
        update.apps.retain(|(app, _)| {
            let is_unchanged = |each| real.revision_of(Key::App(each)) <= self.copied_at;
            real.catalogue.with_needs(app).all(is_unchanged)
                && real.gate_view(app, options).closing.is_none()
        });
        // A node hears of these gates only in answer to a wake, so it must keep reporting its own.
        update.apps.iter_mut().for_each(|(_, view)| view.known_wake = None);
        update
    }
}
