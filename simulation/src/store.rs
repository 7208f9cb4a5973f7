//! The store behind every leader's port. It can be put back to an earlier state.

use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;
use reaper_core::{
    Clock, Timestamp, VirtualClock,
    store::{Batch, Changes, MemoryStore, Record, Revision, Store, StoreError},
};
use tokio::sync::Notify;

#[derive(Clone)]
pub struct Database {
    clock: VirtualClock,
    contents: Arc<Mutex<Contents>>,
    changed: Arc<Notify>,
}

struct Contents {
    store: MemoryStore,
    commits: Vec<(Timestamp, Batch)>,
}

/// Shows the time of each old commit while that is made again.
#[derive(Clone)]
struct ReplayClock {
    real: VirtualClock,
    replayed: Arc<Mutex<Option<Timestamp>>>,
}

#[async_trait]
impl Clock for ReplayClock {
    fn now(&self) -> Timestamp {
        self.replayed.lock().unwrap_or_else(|| self.real.now())
    }

    async fn sleep(&self, span: std::time::Duration) {
        self.real.sleep(span).await;
    }
}

impl Database {
    pub fn new(clock: VirtualClock) -> Self {
        let contents = Contents { store: MemoryStore::with_clock(clock), commits: Vec::new() };
        Self { clock, contents: Arc::new(Mutex::new(contents)), changed: Arc::default() }
    }

    /// Loses every commit after `backup_at`.
    pub async fn restore(&self, backup_at: Timestamp) {
        let mut commits = std::mem::take(&mut self.contents.lock().commits);
        commits.retain(|(at, _)| *at <= backup_at);
        let clock = ReplayClock { real: self.clock, replayed: Arc::default() };
        let store = MemoryStore::with_clock(clock.clone());
        for (at, batch) in &commits {
            *clock.replayed.lock() = Some(*at);
            store.commit(batch).await.expect("it was taken once");
        }
        *clock.replayed.lock() = None;
        *self.contents.lock() = Contents { store, commits };
        self.changed.notify_one();
    }

    fn store(&self) -> MemoryStore {
        self.contents.lock().store.clone()
    }
}

#[async_trait]
impl Store for Database {
    async fn commit(&self, batch: &Batch) -> Result<Revision, StoreError> {
        let revision = self.store().commit(batch).await?;
        self.contents.lock().commits.push((self.clock.now(), batch.clone()));
        self.changed.notify_one();
        Ok(revision)
    }

    async fn changes(&self, since: Revision) -> Result<Changes, StoreError> {
        self.store().changes(since).await
    }

    async fn scan(&self, prefix: &str) -> Result<Vec<Record>, StoreError> {
        self.store().scan(prefix).await
    }

    /// Only the observer waits here. The nodes' pushes can get lost, so their ports make those.
    async fn changed(&self) {
        self.changed.notified().await;
    }
}
