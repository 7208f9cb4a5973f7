//! The store that lives in memory.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use async_trait::async_trait;
use parking_lot::Mutex;

use super::{Batch, Changes, Record, Revision, Shelf, Store, StoreError};
use crate::{model::Timestamp, ports::Clock};

/// A store that ends with the process, for tests and demos. Clones share their records.
///
/// After a restart the reaper no longer knows which apps it stopped: it still wakes those that
/// have a route, but cannot release one whose route has gone.
#[derive(Clone)]
pub struct MemoryStore {
    clock: Arc<dyn Clock>,
    contents: Arc<Mutex<Contents>>,
}

#[derive(Default)]
struct Contents {
    revision: Revision,
    records: BTreeMap<String, (Shelf, Record)>,
    by_revision: BTreeSet<(Revision, String)>,
}

impl MemoryStore {
    /// An empty store that keeps time by `clock`.
    pub fn with_clock(clock: impl Clock) -> Self {
        Self { clock: Arc::new(clock), contents: Arc::default() }
    }
}

#[cfg(feature = "system-clock")]
impl Default for MemoryStore {
    fn default() -> Self {
        Self::with_clock(crate::ports::SystemClock)
    }
}

impl Contents {
    fn revision_of(&self, key: &str) -> Revision {
        let existing = self.records.get(key).filter(|(_, record)| record.value.is_some());
        existing.map_or(Revision::NONE, |(_, record)| record.revision)
    }
}

#[async_trait]
impl Store for MemoryStore {
    async fn commit(&self, batch: &Batch) -> Result<Revision, StoreError> {
        let mut contents = self.contents.lock();
        if batch.expect.iter().any(|(key, revision)| contents.revision_of(key) != *revision) {
            return Err(StoreError::Conflict);
        }
        contents.revision.0 += 1;
        let revision = contents.revision;
        let written_at = self.clock.now();
        for write in &batch.writes {
            if let Some((_, old)) = contents.records.remove(&write.key) {
                contents.by_revision.remove(&(old.revision, old.key));
            }
            if write.value.is_some() || write.shelf == Shelf::Live {
                let key = || write.key.clone();
                let record =
                    Record { key: key(), revision, written_at, value: write.value.clone() };
                contents.by_revision.insert((revision, key()));
                contents.records.insert(key(), (write.shelf, record));
            }
        }
        Ok(revision)
    }

    async fn changes(&self, since: Revision) -> Result<Changes, StoreError> {
        let contents = self.contents.lock();
        let newer = contents.by_revision.range((Revision(since.0 + 1), String::new())..);
        let records = newer
            .filter_map(|(_, key)| contents.records.get(key))
            .filter(|(shelf, record)| {
                since > Revision::NONE || *shelf == Shelf::Live && record.value.is_some()
            })
            .map(|(_, record)| record.clone())
            .collect();
        Ok(Changes { revision: contents.revision, now: self.clock.now(), records })
    }

    async fn forget_deletions(&self, before: Timestamp) -> Result<(), StoreError> {
        let Contents { records, by_revision, .. } = &mut *self.contents.lock();
        records.retain(|_, (_, record)| record.value.is_some() || record.written_at >= before);
        by_revision.retain(|(_, key)| records.contains_key(key));
        Ok(())
    }

    async fn scan(&self, prefix: &str) -> Result<Vec<Record>, StoreError> {
        let contents = self.contents.lock();
        let under = contents
            .records
            .range(prefix.to_owned()..)
            .take_while(|(key, _)| key.starts_with(prefix));
        Ok(under
            .map(|(_, (_, record))| record)
            .filter(|record| record.value.is_some())
            .cloned()
            .collect())
    }
}
