//! The deciding side: a mirror of the store, the engine, and the chores of the lease holder.

mod budget;
mod calls;
mod engine;
mod facts;
mod health;
pub(crate) mod keys;
mod mirror;
mod reports;
mod rerouting;
mod slot;
mod sweep;
mod transaction;
mod upkeep;

use std::{
    sync::{
        Arc,
        atomic::{AtomicI64, Ordering::Relaxed},
    },
    time::Duration,
};

use parking_lot::{Mutex, RwLock};
use tokio::sync::{Notify, broadcast, mpsc};

use self::{budget::Budget, engine::Engine, health::Health, keys::Item, mirror::Stored};
pub(crate) use self::{
    engine::Prompt, health::CloudHealth, mirror::Mirror, sweep::none_if_refused,
    transaction::Transaction,
};
use crate::{
    Clock, Event, NodeId, Options, Settings, Timestamp,
    cloud::Cloud,
    signal::Signal,
    store::{Batch, Revision, Store, StoreError},
};

const STORE_TIMEOUT: Duration = Duration::from_secs(20);
/// The poll behind the store's push.
const POLL_INTERVAL: Duration = Duration::from_secs(1);
/// A store that was not read for this long may have been restored from a backup, and been
/// written to until it no longer shows.
const LONGEST_GAP: Duration = Duration::from_secs(3);
const MAX_CONFLICTS: usize = 50;
const EVENT_BACKLOG: usize = 16 * 1024;

pub(crate) struct Leader {
    pub id: NodeId,
    pub options: Options,
    pub clock: Arc<dyn Clock>,
    pub store: Arc<dyn Store>,
    pub cloud: Arc<dyn Cloud>,
    pub mirror: RwLock<Mirror>,
    /// The mirror's revision, once it is loaded.
    pub revision: Signal<Option<Revision>>,
    pub health: Mutex<Health>,
    pub events: broadcast::Sender<Arc<Event>>,
    /// The host is shutting down, so streams of events end.
    pub closed: Signal<bool>,
    pub defaults: Mutex<Settings>,
    prompts: mpsc::UnboundedSender<Prompt>,
    budget: Mutex<Budget>,
    holds_lease: Signal<bool>,
    sweep_now: Notify,
    /// When the store last answered a read. Whoever holds this is the one that reads.
    syncing: tokio::sync::Mutex<Option<Timestamp>>,
    /// The latest revision that this leader has committed.
    committed: AtomicI64,
    /// The store's clock less this machine's, in milliseconds.
    skew: AtomicI64,
}

impl Leader {
    /// A leader, and the future that does its work.
    pub fn new(
        id: NodeId,
        options: Options,
        clock: Arc<dyn Clock>,
        store: Arc<dyn Store>,
        cloud: Arc<dyn Cloud>,
    ) -> (Arc<Self>, impl Future<Output = ()> + Send + 'static) {
        let (prompts, inbox) = mpsc::unbounded_channel();
        let leader = Arc::new(Self {
            id,
            budget: Mutex::new(Budget::new(options.tuning.max_calls_per_second)),
            options,
            clock,
            store,
            cloud,
            mirror: RwLock::default(),
            revision: Signal::default(),
            health: Mutex::default(),
            events: broadcast::Sender::new(EVENT_BACKLOG),
            closed: Signal::default(),
            defaults: Mutex::default(),
            prompts,
            holds_lease: Signal::default(),
            sweep_now: Notify::new(),
            syncing: tokio::sync::Mutex::default(),
            committed: AtomicI64::new(0),
            skew: AtomicI64::new(0),
        });
        let this = leader.clone();
        let work = async move {
            let engine = Engine::run(this.clone(), inbox);
            tokio::join!(biased; this.follow_store(), this.keep_house(), this.sweep(), engine);
        };
        (leader, work)
    }

    /// The time on the store's clock, which is the one that all leaders keep.
    pub fn now(&self) -> Timestamp {
        Timestamp(self.clock.now().0.saturating_add(self.skew.load(Relaxed)))
    }

    pub fn prompt(&self, prompt: Prompt) {
        _ = self.prompts.send(prompt);
    }

    async fn follow_store(&self) {
        loop {
            _ = self.sync().await;
            self.clock.within(POLL_INTERVAL, self.store.changed()).await;
        }
    }

    /// Brings the mirror up to date.
    pub async fn sync(&self) -> Result<(), StoreError> {
        self.read_changes(&mut *self.syncing.lock().await).await
    }

    /// Brings the mirror up to this leader's own last commit, at least.
    pub async fn catch_up(&self) -> Result<(), StoreError> {
        let is_behind = || self.revision.get() < Some(Revision(self.committed.load(Relaxed)));
        if is_behind() {
            let mut read_at = self.syncing.lock().await;
            if is_behind() {
                return self.read_changes(&mut read_at).await;
            }
        }
        Ok(())
    }

    async fn read_changes(&self, read_at: &mut Option<Timestamp>) -> Result<(), StoreError> {
        let result = self.try_read_changes(*read_at).await;
        if result.is_ok() {
            *read_at = Some(self.clock.now());
        }
        let error = result.as_ref().err().map(ToString::to_string);
        self.health.lock().store_reads.note("reads of the store", error, self.now());
        result
    }

    async fn try_read_changes(&self, read_at: Option<Timestamp>) -> Result<(), StoreError> {
        let (since, asked_at) = (self.revision.get().unwrap_or(Revision::NONE), self.clock.now());
        let mut changes = self.in_time(self.store.changes(since)).await?;
        // The store read its clock between the question and the answer. Moving the estimate no
        // further than that requires keeps a slow answer from shifting it.
        let (most, least) = (changes.now.0 - asked_at.0, changes.now.0 - self.clock.now().0);
        self.skew.store(self.skew.load(Relaxed).min(most).max(least), Relaxed);
        let has_gap = read_at.is_none_or(|at| at + LONGEST_GAP < self.clock.now());
        let restored = since > Revision::NONE && (changes.revision < since || has_gap);
        if restored {
            let history =
                changes.records.into_iter().filter(|record| record.key.starts_with("history/"));
            changes = self.in_time(self.store.changes(Revision::NONE)).await?;
            changes.records.extend(history);
            self.committed.store(changes.revision.0, Relaxed);
            self.health.lock().reread_at = Some(self.now());
        }
        if changes.revision != since || restored {
            let decode = |record: crate::store::Record| {
                Ok(Stored {
                    revision: record.revision,
                    written_at: record.written_at,
                    value: Item::decode(&record)?,
                })
            };
            let items =
                changes.records.into_iter().map(decode).collect::<Result<_, StoreError>>()?;
            let mut mirror = self.mirror.write();
            if restored {
                *mirror = Mirror::default();
            }
            let effects = mirror.apply(changes.revision, items, &self.options);
            self.announce(&mirror, effects.history);
            self.prompt(if effects.everything {
                Prompt::Everything
            } else {
                Prompt::Changed(effects.apps)
            });
        }
        self.revision.set(Some(changes.revision));
        Ok(())
    }

    /// Commits what `plan` writes, planning again whenever someone else got there first.
    /// The mirror has the result afterwards, unless the store was lost just then.
    pub async fn transact<T, E: From<StoreError>>(
        &self,
        mut plan: impl FnMut(&mut Transaction<'_>) -> Result<T, E>,
    ) -> Result<(T, Revision), E> {
        self.catch_up().await?;
        for _ in 0..MAX_CONFLICTS {
            let (planned, batch, revision) = {
                let (mirror, options) = (&*self.mirror.read(), &self.options);
                let mut tx = Transaction {
                    mirror,
                    now: self.now(),
                    options,
                    node: &self.id,
                    batch: Batch::default(),
                };
                (plan(&mut tx)?, tx.batch, mirror.revision)
            };
            if batch.writes.is_empty() {
                return Ok((planned, revision));
            }
            let result = self.in_time(self.store.commit(&batch)).await;

            let error = result.as_ref().err().filter(|&error| *error != StoreError::Conflict);
            self.health.lock().store_writes.note(
                "writes to the store",
                error.map(ToString::to_string),
                self.now(),
            );
            match result {
                Ok(revision) => {
                    self.committed.fetch_max(revision.0, Relaxed);
                    _ = self.catch_up().await;
                    return Ok((planned, revision));
                }
                Err(StoreError::Conflict) => {
                    self.sync().await?;
                    if self.revision.get() == Some(revision) {
                        // Nothing has changed, so the mirror itself is wrong.
                        let mut read_at = self.syncing.lock().await;
                        *read_at = None;
                        self.read_changes(&mut read_at).await?;
                    }
                }
                Err(error) => return Err(error.into()),
            }
        }
        Err(StoreError::Conflict.into())
    }

    pub async fn in_time<T>(
        &self,
        call: impl Future<Output = Result<T, StoreError>>,
    ) -> Result<T, StoreError> {
        let timed_out = || Err(StoreError::Unavailable("it did not answer in time".to_owned()));
        self.clock.within(STORE_TIMEOUT, call).await.unwrap_or_else(timed_out)
    }
}
