//! This leader among the other nodes: their reports, the lease, and the chores of its holder.

mod alerts;
mod fallback;
mod reports;
mod tidying;

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;

pub(crate) use self::tidying::ENDED_EDIT_SHOWN;
use self::{fallback::Fallback, tidying::Tidier};
use super::{
    announcer::Announcer,
    cloud::CloudCaller,
    engine::EngineHandle,
    replica::{CloudHealth, Key, Lease, QueuedAlert, Replica, Snapshot, Transaction},
};
use crate::{model::AppId, ports::store::StoreError};

const TICK: Duration = Duration::from_secs(1);
/// Running sleeps save money while no record changes, so gauges are also set this often.
const TICKS_PER_GAUGE: u64 = 10;

pub(crate) struct Cluster {
    replica: Arc<Replica>,
    cloud: Arc<CloudCaller>,
    engine: EngineHandle,
    announcer: Arc<Announcer>,
    /// The queued alerts that this leader has raised, but not yet deleted.
    raised_alerts: Mutex<Vec<(AppId, QueuedAlert)>>,
    /// While the store is out of reach.
    fallback: Mutex<Option<Arc<Fallback>>>,
}

impl Cluster {
    pub fn new(
        replica: Arc<Replica>,
        cloud: Arc<CloudCaller>,
        engine: EngineHandle,
        announcer: Arc<Announcer>,
    ) -> Self {
        Self {
            replica,
            cloud,
            engine,
            announcer,
            raised_alerts: Mutex::default(),
            fallback: Mutex::default(),
        }
    }

    pub async fn run(&self) {
        tokio::join!(biased; self.do_chores(), self.wake_apps_in_outages());
    }

    async fn do_chores(&self) {
        let mut tidier = Tidier::default();
        let mut gauged_at = None;
        for tick in 0_u64.. {
            self.keep_lease().await;
            self.retry_failed_writes().await;
            if self.engine.holds_lease() && self.replica.no_stop_before() < Some(self.replica.now())
            {
                _ = self.replica.transact(|tx| tidier.tidy(tx)).await;
            }
            self.raise_queued_alerts().await;
            self.cloud.forget_old_starts();
            for alert in [self.replica.take_alert(), self.cloud.take_alert()].into_iter().flatten()
            {
                self.announcer.alert(alert);
            }
            let moment =
                Some((self.replica.snapshot().last_app_revision(), tick / TICKS_PER_GAUGE));
            if std::mem::replace(&mut gauged_at, moment) != moment {
                self.announcer.set_gauges(&self.replica.snapshot(), self.replica.now());
            }
            self.replica.clock().sleep(TICK).await;
        }
    }

    /// A leader with nothing to write would otherwise never learn that writes work again.
    async fn retry_failed_writes(&self) {
        let write = |tx: &mut Transaction<'_>| {
            tx.change_roster();
            Ok::<_, StoreError>(())
        };
        if self.replica.error().is_some() && self.replica.read_error().is_none() {
            _ = self.replica.transact(write).await;
        }
    }

    async fn keep_lease(&self) {
        let claim = self.replica.transact(|tx| Ok::<_, StoreError>(self.claim_lease(tx))).await;
        if let Ok((holds, _)) = claim
            && holds != self.engine.holds_lease()
        {
            tracing::info!(node = %self.replica.node(), holds, "the lease has moved");
            self.engine.set_holds_lease(holds);
        }
    }

    /// Renews the lease or takes it over when that is due, and says whether this leader holds it.
    fn claim_lease(&self, tx: &mut Transaction<'_>) -> bool {
        let lease_time = tx.options.tuning.lease_time();
        let lease = tx.snapshot.lease.as_ref();
        let age = lease.map_or(Duration::MAX, |lease| tx.now.since(lease.written_at));
        let is_mine = tx.snapshot.lease_holder() == Some(tx.node);
        let is_due = age >= if is_mine { lease_time / 3 } else { lease_time };
        if is_due {
            tx.expect(Key::Lease);
            tx.put(Key::Lease, &Lease { holder: tx.node.clone(), cloud: self.cloud.health() });
        }
        is_mine || is_due
    }

    /// Raises the last alerts, and lets another leader take over at once.
    pub async fn leave(&self) {
        self.raise_queued_alerts().await;
        let resign = |tx: &mut Transaction<'_>| {
            if tx.snapshot.lease_holder() == Some(tx.node) {
                tx.expect(Key::Lease);
                tx.delete(Key::Lease);
            }
            Ok::<_, StoreError>(())
        };
        _ = self.replica.transact(resign).await;
    }

    /// What the holder of the lease knows of the cloud.
    pub fn cloud_health(&self, snapshot: &Snapshot) -> CloudHealth {
        match &snapshot.lease {
            Some(lease) if lease.value.holder != *self.replica.node() => lease.value.cloud.clone(),
            _ => self.cloud.health(),
        }
    }
}
