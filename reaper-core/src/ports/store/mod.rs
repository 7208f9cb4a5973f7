//! The port to durable state: versioned records, atomic batches and a feed of changes.
//!
//! A store knows no rules and never looks inside a value. To write one, implement [`Store`] and
//! run the `store_contract!` suite on it (feature `contract`).

#[cfg(feature = "contract")]
pub mod contract;
mod memory;

use std::fmt;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

pub use self::memory::MemoryStore;
use crate::model::Timestamp;

/// Where the reaper keeps what must outlive a process.
#[async_trait]
pub trait Store: Send + Sync + 'static {
    /// Applies all of `batch` or none of it, durably, under the next revision.
    ///
    /// Commits must become visible in the order of their revisions.
    async fn commit(&self, batch: &Batch) -> Result<Revision, StoreError>;

    /// The records written or deleted after `since`, as of one instant.
    ///
    /// From [`Revision::NONE`] it gives the [`Shelf::Live`] records that exist, and nothing else.
    async fn changes(&self, since: Revision) -> Result<Changes, StoreError>;

    /// The records that exist under keys that begin with `prefix`, in the keys' byte order.
    async fn scan(&self, prefix: &str) -> Result<Vec<Record>, StoreError>;

    /// Forgets the deletions made before `before`, which every leader has long since read. Without
    /// this, a store keeps a trace of each record that was ever deleted.
    async fn forget_deletions(&self, _before: Timestamp) -> Result<(), StoreError> {
        Ok(())
    }

    /// Resolves when another process may have committed since it last resolved. It is only a
    /// hint: the reaper also asks for changes every second.
    async fn changed(&self) {
        std::future::pending().await
    }
}

/// The rank of a commit among all the commits to a store, from 1.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Revision(pub i64);

impl Revision {
    /// Before the first commit; also the revision of a record that does not exist.
    pub const NONE: Self = Self(0);
}

impl fmt::Display for Revision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// How a record is read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shelf {
    /// Every leader keeps it in memory. Its deletion shows in the changes.
    Live,
    /// It is scanned when someone asks. Its deletion leaves no trace.
    Archive,
}

/// Writes that happen together, if nothing that they rest on has changed.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Batch {
    /// Keys, each with the revision that its record must still have.
    pub expect: Vec<(String, Revision)>,
    /// The writes. No key is written twice.
    pub writes: Vec<Write>,
}

/// A change to one record.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Write {
    /// The record's key, in ASCII.
    pub key: String,
    /// Its shelf, which never changes.
    pub shelf: Shelf,
    /// Its new value, or `None` to delete it.
    pub value: Option<String>,
}

/// A record as it was last written.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Record {
    /// Its key.
    pub key: String,
    /// The commit that wrote it.
    pub revision: Revision,
    /// When, on the store's clock.
    pub written_at: Timestamp,
    /// Its value, or `None` if it was deleted.
    pub value: Option<String>,
}

/// What happened after a revision.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Changes {
    /// The latest revision, up to which the records are complete.
    pub revision: Revision,
    /// The store's clock, by which all leaders keep time.
    pub now: Timestamp,
    /// The records, by revision and then by key.
    pub records: Vec<Record>,
}

/// Why a store could not do what was asked.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum StoreError {
    /// An expected revision did not match, and nothing was written.
    #[error("someone else changed the store first")]
    Conflict,
    /// It may pass: no connection, a lock, a full disk. A commit may or may not have happened.
    #[error("the store is unavailable: {0}")]
    Unavailable(String),
    /// The data cannot be read.
    #[error("the store is damaged: {0}")]
    Corrupt(String),
    /// A later version of the reaper has migrated the store.
    #[error(
        "the store has schema {found}, newer than this program's schema {supported}: upgrade the program"
    )]
    Newer {
        /// The store's schema.
        found: i64,
        /// The latest schema that this program knows.
        supported: i64,
    },
}

/// So that a host can choose its store at run time.
#[async_trait]
impl<S: Store + ?Sized> Store for std::sync::Arc<S> {
    async fn commit(&self, batch: &Batch) -> Result<Revision, StoreError> {
        (**self).commit(batch).await
    }

    async fn changes(&self, since: Revision) -> Result<Changes, StoreError> {
        (**self).changes(since).await
    }

    async fn scan(&self, prefix: &str) -> Result<Vec<Record>, StoreError> {
        (**self).scan(prefix).await
    }

    async fn forget_deletions(&self, before: Timestamp) -> Result<(), StoreError> {
        (**self).forget_deletions(before).await
    }

    async fn changed(&self) {
        (**self).changed().await;
    }
}
