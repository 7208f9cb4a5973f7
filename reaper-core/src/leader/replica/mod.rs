//! A leader's copy of the store, and its way to change the store.

mod describe;
mod keys;
mod queries;
mod route_changes;
mod snapshot;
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

use self::keys::{decode, history_prefix, is_history};
pub(crate) use self::{
    keys::{CloudHealth, HistoryRow, Key, Lease},
    snapshot::{AffectedApps, Snapshot, SnapshotChange},
    transaction::Transaction,
};
use super::outage::Outage;
use crate::{
    model::{Alert, AppId, NodeId, Options, Timestamp, Transition},
    ports::{
        Clock,
        store::{Batch, Changes, Record, Revision, Store, StoreError},
    },
    sync::Signal,
};

const STORE_TIMEOUT: Duration = Duration::from_secs(20);
/// The poll behind the store's push.
const POLL_INTERVAL: Duration = Duration::from_secs(1);
/// A store that was not read for this long may have been restored from a backup, and been
/// written to until that no longer shows.
const LONGEST_GAP: Duration = Duration::from_secs(3);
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
    /// The store's clock less this machine's, in milliseconds.
    skew: AtomicI64,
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
            skew: AtomicI64::new(0),
            health: Mutex::default(),
            restored_at: Mutex::default(),
        }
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
        Timestamp(self.clock.now().0.saturating_add(self.skew.load(Relaxed)))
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
        Some(lost_until.max(*self.restored_at.lock())? + self.options.tuning.node_timeout)
    }

    pub fn take_alert(&self) -> Option<Alert> {
        let health = &mut *self.health.lock();
        health.reads.take_alert().or(health.writes.take_alert()).map(Alert::StoreUnreachable)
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
        let result = self.apply_changes(*verified_at).await;
        let error = result.as_ref().err().map(ToString::to_string);
        self.health.lock().reads.note("reads of the store", error, self.now());
        result?;
        *verified_at = Some(self.clock.now());
        Ok(())
    }

    async fn apply_changes(&self, verified_at: Option<Timestamp>) -> Result<(), StoreError> {
        let since = self.revision().unwrap_or(Revision::NONE);
        let mut changes = self.read_changes(since).await?;
        let has_gap = verified_at.is_none_or(|at| at + LONGEST_GAP < self.clock.now());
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
        let asked_at = self.clock.now();
        let changes = self.in_time(self.store.changes(since)).await?;
        // The store read its clock between the question and the answer. Moving the estimate no
        // further than that requires keeps a slow answer from shifting it.
        let most = changes.now.0 - asked_at.0;
        let least = changes.now.0 - self.clock.now().0;
        self.skew.store(self.skew.load(Relaxed).min(most).max(least), Relaxed);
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
        let result = self.in_time(self.store.commit(&batch)).await;
        let error = result.as_ref().err().filter(|&error| *error != StoreError::Conflict);
        self.health.lock().writes.note(
            "writes to the store",
            error.map(ToString::to_string),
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
        let records = self.in_time(self.store.scan(&history_prefix(app))).await?;
        let kept = records.iter().rev().take(self.options.tuning.history_size as usize);
        let read =
            |record: &Record| serde_json::from_str::<HistoryRow>(record.value.as_ref()?).ok();
        Ok(kept.filter_map(read).map(|row| row.entry.transition).collect())
    }

    async fn in_time<T>(
        &self,
        call: impl Future<Output = Result<T, StoreError>>,
    ) -> Result<T, StoreError> {
        let timed_out = || Err(StoreError::Unavailable("it did not answer in time".to_owned()));
        self.clock.within(STORE_TIMEOUT, call).await.unwrap_or_else(timed_out)
    }
}
