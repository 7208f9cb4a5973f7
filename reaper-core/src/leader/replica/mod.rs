//! A leader's copy of the store, and its way to change the store.

mod describe;
mod keys;
mod queries;
mod retention;
mod route_changes;
mod snapshot;
mod store_clock;
mod traffic;
mod transaction;
mod unreadable;

use std::{
    sync::{
        Arc,
        atomic::{AtomicI64, Ordering::Relaxed},
    },
    time::Duration,
};

use parking_lot::{Mutex, RwLock, RwLockReadGuard};
use serde::de::DeserializeOwned;

pub(crate) use self::{
    keys::{CloudHealth, HistoryRow, Key, Lease, QueuedAlert},
    snapshot::{AffectedApps, Snapshot, SnapshotChange},
    traffic::{ACTIVITY_KEPT, NewTraffic},
    transaction::Transaction,
};
use self::{
    keys::{decode, history_prefix, is_history},
    store_clock::{SharedClock, StoreClock},
};
use super::outage::Outage;
use crate::{
    model::{Alert, AppId, NodeId, Options, Timestamp, Transition},
    ports::{
        Clock,
        store::{Batch, Changes, MemoryStore, Record, Revision, Store, StoreError},
    },
    sync::Signal,
};

const STORE_TIMEOUT: Duration = Duration::from_secs(20);
/// The poll behind the store's push.
const POLL_INTERVAL: Duration = Duration::from_secs(1);
/// A store that was not read for this long may have been restored from a backup, and been
/// written to until that no longer shows.
const LONGEST_GAP: Duration = Duration::from_secs(3);
const SHORTEST_OUTAGE: Duration = Duration::from_secs(1);
const MAX_CONFLICTS: usize = 50;

/// Is called with each change, and the time.
type ChangeListener = Box<dyn Fn(&Snapshot, SnapshotChange, Timestamp) + Send + Sync>;

pub(crate) struct Replica {
    node: NodeId,
    options: Options,
    clock: Arc<dyn Clock>,
    store: Arc<dyn Store>,
    on_change: ChangeListener,
    snapshot: RwLock<Snapshot>,
    /// The snapshot's revision, once it is loaded.
    revision: Signal<Option<Revision>>,
    /// When the snapshot was last known to be right. Whoever holds the lock reads the store.
    verified_at: tokio::sync::Mutex<Option<Timestamp>>,
    /// The latest revision that this leader has committed.
    committed: AtomicI64,
    store_clock: Mutex<StoreClock>,
    health: Mutex<StoreHealth>,
    /// When the store was last found to have lost what nodes had reported.
    restored_at: Mutex<Option<Timestamp>>,
}

#[derive(Default)]
struct StoreHealth {
    reads: Outage,
    /// Apart from reads, which go on working when a disk is full.
    writes: Outage,
}

impl Replica {
    pub fn new(
        node: NodeId,
        options: Options,
        clock: Arc<dyn Clock>,
        store: Arc<dyn Store>,
        on_change: ChangeListener,
    ) -> Self {
        Self {
            node,
            options,
            clock,
            store,
            on_change,
            snapshot: RwLock::default(),
            revision: Signal::default(),
            verified_at: tokio::sync::Mutex::default(),
            committed: AtomicI64::new(0),
            store_clock: Mutex::default(),
            health: Mutex::default(),
            restored_at: Mutex::default(),
        }
    }

    /// A replica of a store in memory that begins as a copy of what this one knows.
    pub async fn scratch_copy(&self, on_change: ChangeListener) -> Result<Self, StoreError> {
        let clock =
            SharedClock { clock: self.clock.clone(), offset: self.now().0 - self.clock.steady().0 };
        let store = Arc::new(MemoryStore::with_clock(clock));
        let batch = {
            let snapshot = self.snapshot();
            let mut tx = Transaction::new(&snapshot, self.now(), &self.options, &self.node);
            tx.copy_snapshot();
            tx.into_batch()
        };
        store.commit(&batch).await?;
        let copy = Self::new(
            self.node.clone(),
            self.options.clone(),
            self.clock.clone(),
            store,
            on_change,
        );
        copy.sync().await?;
        Ok(copy)
    }

    /// This leader's name.
    pub fn node(&self) -> &NodeId {
        &self.node
    }

    pub fn options(&self) -> &Options {
        &self.options
    }

    pub fn clock(&self) -> &dyn Clock {
        &*self.clock
    }

    /// The time on the store's clock, which is the one that all leaders keep.
    pub fn now(&self) -> Timestamp {
        self.store_clock.lock().time_at(self.clock.steady())
    }

    /// When that clock last jumped. Idle time counts from then at the earliest.
    pub fn clock_jumped_at(&self) -> Option<Timestamp> {
        self.store_clock.lock().jumped_at
    }

    pub fn snapshot(&self) -> RwLockReadGuard<'_, Snapshot> {
        self.snapshot.read()
    }

    /// `None` until the store has been read.
    pub fn revision(&self) -> Option<Revision> {
        self.revision.get()
    }

    pub async fn moved_from(&self, known: Option<Revision>) {
        self.revision.wait_for(|revision| revision != known).await;
    }

    pub fn read_error(&self) -> Option<String> {
        self.health.lock().reads.error().map(str::to_owned)
    }

    /// Why reads or writes fail, while they do.
    pub fn error(&self) -> Option<String> {
        self.read_error().or_else(|| self.health.lock().writes.error().map(str::to_owned))
    }

    /// Until when nothing may be stopped, and no node taken for dead, because the other nodes
    /// may not have been able to report.
    pub fn no_stop_before(&self) -> Option<Timestamp> {
        let health = self.health.lock();
        let now = self.now();
        let lost_until = health.reads.lasted_until(now).max(health.writes.lasted_until(now));
        Some(
            lost_until.max(*self.restored_at.lock()).max(self.clock_jumped_at())?
                + self.options.tuning.node_timeout,
        )
    }

    pub fn take_alert(&self) -> Option<Alert> {
        let health = &mut *self.health.lock();
        // Writes fail too when reads do, and one alert tells of both.
        let is_about_reads = health.reads.is_alerted()
            || (health.reads.error().is_some() && !health.writes.is_alerted());
        let outage = if is_about_reads { &mut health.reads } else { &mut health.writes };
        outage.take_alert(Alert::StoreUnreachable)
    }

    /// Whether the store has failed for more than a moment.
    pub fn is_out_of_reach(&self) -> bool {
        let health = self.health.lock();
        health.reads.has_lasted(SHORTEST_OUTAGE) || health.writes.has_lasted(SHORTEST_OUTAGE)
    }

    pub async fn follow_store(&self) {
        loop {
            _ = self.sync().await;
            self.clock.within(POLL_INTERVAL, self.store.changed()).await;
        }
    }

    /// Brings the snapshot up to date.
    pub async fn sync(&self) -> Result<(), StoreError> {
        self.read_store(&mut *self.verified_at.lock().await).await
    }

    /// Brings the snapshot up to this leader's own last commit, at least.
    async fn catch_up(&self) -> Result<(), StoreError> {
        let is_behind = || self.revision() < Some(Revision(self.committed.load(Relaxed)));
        if is_behind() {
            let mut verified_at = self.verified_at.lock().await;
            if is_behind() {
                return self.read_store(&mut verified_at).await;
            }
        }
        Ok(())
    }

    async fn read_store(&self, verified_at: &mut Option<Timestamp>) -> Result<(), StoreError> {
        let began = self.now();
        let result = self.apply_changes(*verified_at).await;
        let error = result.as_ref().err().map(ToString::to_string);
        self.health.lock().reads.note("reads of the store", error, began, self.now());
        result?;
        *verified_at = Some(self.clock.steady());
        Ok(())
    }

    async fn apply_changes(&self, verified_at: Option<Timestamp>) -> Result<(), StoreError> {
        let since = self.revision().unwrap_or(Revision::NONE);
        let mut changes = self.read_changes(since).await?;
        let has_gap = verified_at.is_none_or(|at| at + LONGEST_GAP < self.clock.steady());
        let must_reload = since > Revision::NONE && (has_gap || changes.revision < since);
        if must_reload {
            tracing::debug!("reading the whole store again, in case it was restored from a backup");
            let history = changes.records.into_iter().filter(|record| is_history(&record.key));
            changes = self.read_changes(Revision::NONE).await?;
            changes.records.extend(history);
            self.committed.store(changes.revision.0, Relaxed);
        }
        if changes.revision != since || must_reload {
            // Decoding takes long, so it is done before the lock is taken.
            let records = changes.records.into_iter().map(decode).collect();
            let mut snapshot = self.snapshot.write();
            let before = must_reload.then(|| std::mem::take(&mut *snapshot));
            let change = snapshot.apply(changes.revision, records, &self.options);
            if before.is_some_and(|before| snapshot.lacks_reports_in(&before)) {
                tracing::warn!("the store may have been restored, and was read again in full");
                *self.restored_at.lock() = Some(self.now());
            }
            (self.on_change)(&snapshot, change, self.now());
        }
        self.revision.set(Some(changes.revision));
        Ok(())
    }

    async fn read_changes(&self, since: Revision) -> Result<Changes, StoreError> {
        let asked_at = self.clock.steady();
        let mut changes = self.in_time(self.store.changes(since)).await?;
        let call = asked_at..self.clock.steady();
        let snapshot = self.snapshot();
        let ahead =
            self.store_clock.lock().follow(changes.now, call, || snapshot.has_running_waits());
        changes.records.iter_mut().for_each(|record| record.written_at.0 -= ahead);
        Ok(changes)
    }

    /// Commits what `plan` writes, planning again whenever someone else got there first.
    /// The snapshot has the result afterwards, unless the store was lost just then.
    pub async fn transact<T, E: From<StoreError>>(
        &self,
        mut plan: impl FnMut(&mut Transaction<'_>) -> Result<T, E>,
    ) -> Result<(T, Revision), E> {
        self.catch_up().await?;
        for _ in 0..MAX_CONFLICTS {
            let (planned, batch, planned_on) = {
                let snapshot = self.snapshot();
                let mut tx = Transaction::new(&snapshot, self.now(), &self.options, &self.node);
                (plan(&mut tx)?, tx.into_batch(), snapshot.revision)
            };
            if batch.writes.is_empty() {
                return Ok((planned, planned_on));
            }
            match self.commit(batch).await {
                Ok(revision) => {
                    _ = self.catch_up().await;
                    return Ok((planned, revision));
                }
                Err(StoreError::Conflict) => self.learn_of_conflict(planned_on).await?,
                Err(error) => return Err(error.into()),
            }
        }
        Err(StoreError::Conflict.into())
    }

    async fn commit(&self, batch: Batch) -> Result<Revision, StoreError> {
        let began = self.now();
        let result = self.in_time(self.store.commit(&batch)).await;
        let error = result.as_ref().err().filter(|&error| *error != StoreError::Conflict);
        self.health.lock().writes.note(
            "writes to the store",
            error.map(ToString::to_string),
            began,
            self.now(),
        );
        result.inspect(|revision| _ = self.committed.fetch_max(revision.0, Relaxed))
    }

    async fn learn_of_conflict(&self, planned_on: Revision) -> Result<(), StoreError> {
        let mut verified_at = self.verified_at.lock().await;
        self.read_store(&mut verified_at).await?;
        if self.revision() == Some(planned_on) {
            // No change explains the conflict, so the snapshot itself is wrong.
            *verified_at = None;
            self.read_store(&mut verified_at).await?;
        }
        Ok(())
    }

    /// An app's transitions, latest first. A row that cannot be read is left out.
    pub async fn history(&self, app: &AppId) -> Result<Vec<Transition>, StoreError> {
        let rows = self.archived::<HistoryRow>(&history_prefix(app)).await?;
        let kept = rows.into_iter().rev().take(self.options.tuning.history_size as usize);
        Ok(kept.map(|row| row.entry.transition).collect())
    }

    /// The rows under `prefix` that can be read, in the order of their keys.
    async fn archived<T: DeserializeOwned>(&self, prefix: &str) -> Result<Vec<T>, StoreError> {
        let records = self.in_time(self.store.scan(prefix)).await?;
        let read = |record: Record| serde_json::from_str(&record.value?).ok();
        Ok(records.into_iter().filter_map(read).collect())
    }

    async fn in_time<T>(
        &self,
        call: impl Future<Output = Result<T, StoreError>>,
    ) -> Result<T, StoreError> {
        let timed_out = || Err(StoreError::Unavailable("it did not answer in time".to_owned()));
        self.clock.within(STORE_TIMEOUT, call).await.unwrap_or_else(timed_out)
    }
}
