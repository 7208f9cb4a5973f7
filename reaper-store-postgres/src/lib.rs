#![doc = include_str!("../README.md")]

mod migrate;

use std::{fmt, io, sync::LazyLock, time::Duration};

use async_trait::async_trait;
use reaper_core::{
    Timestamp,
    store::{Batch, Changes, Record, Revision, Shelf, Store, StoreError},
};
use sqlx::{
    ConnectOptions, Connection, PgPool,
    postgres::{PgConnectOptions, PgListener, PgPoolOptions},
};
use tokio::{
    sync::{Mutex, OnceCell},
    time::timeout,
};

use self::migrate::SCHEMA_VERSION;

/// One listens and one works, so two leaders fit a plan of five connections, with one to spare.
const CONNECTIONS: u32 = 2;
const PING_TIMEOUT: Duration = Duration::from_secs(2);
const RELISTEN_PAUSE: Duration = Duration::from_secs(2);
/// The SQLSTATEs of a prepared statement that exists already, is missing, or is another client's.
const STATEMENT_MIX_UPS: [&str; 3] = ["42P05", "26000", "08P01"];
const POOLER_ADVICE: &str = "Behind PgBouncer, set pool_mode = session, or from its version 1.21 \
    set max_prepared_statements = 100";

/// A store in a PostgreSQL database, which several leaders can share.
pub struct PostgresStore {
    /// Made on first use, because that takes a runtime.
    pool: LazyLock<PgPool, Box<dyn FnOnce() -> PgPool + Send>>,
    migrated: OnceCell<()>,
    /// `None` when `LISTEN` is turned off.
    listening: Option<Mutex<Option<PgListener>>>,
}

impl PostgresStore {
    /// A store in the database at `url`, which is reached and migrated when it is first used.
    pub fn new(url: &str) -> Result<Self, StoreError> {
        // The parser's own message could quote the password.
        let unreadable =
            |_| StoreError::Unavailable("the PostgreSQL address cannot be read".to_owned());
        let options: PgConnectOptions = url.parse().map_err(unreadable)?;
        // PgBouncer refuses a client that sets this, and the store has no floats.
        let options = options.extra_float_digits(None);
        Ok(Self::on(move || {
            PgPoolOptions::new()
                .max_connections(CONNECTIONS)
                .acquire_timeout(Duration::from_secs(4))
                // A proxy may drop a quiet connection without a word.
                .idle_timeout(Duration::from_secs(30))
                .after_release(|connection, _| {
                    // Left to itself, the pool would wait on a dead connection for as long as TCP does.
                    Box::pin(async {
                        timeout(PING_TIMEOUT, connection.ping())
                            .await
                            .map_err(io::Error::from)?
                            .map(|()| true)
                    })
                })
                .connect_lazy_with(options.application_name("reaper").disable_statement_logging())
        }))
    }

    /// A store on the host's own pool, of which it keeps one connection to listen on.
    pub fn with_pool(pool: PgPool) -> Self {
        Self::on(|| pool)
    }

    fn on(pool: impl FnOnce() -> PgPool + Send + 'static) -> Self {
        Self {
            pool: LazyLock::new(Box::new(pool)),
            migrated: OnceCell::new(),
            listening: Some(Mutex::default()),
        }
    }

    /// Does without `LISTEN` and its connection. Changes then take up to a second to arrive.
    #[must_use]
    pub fn without_listen(self) -> Self {
        Self { listening: None, ..self }
    }

    /// Connects and migrates now, so that a newer schema is refused at once.
    pub async fn open(&self) -> Result<(), StoreError> {
        self.migrated.get_or_try_init(|| migrate::run(&self.pool)).await.copied()
    }

    /// The database's schema, or `None` if the reaper has not used it yet. It migrates nothing.
    pub async fn schema(&self) -> Result<Option<i64>, StoreError> {
        let mut connection = self.pool.acquire().await.map_err(unavailable)?;
        let found = migrate::version(&mut connection).await.map_err(unavailable)?;
        check_schema(found.unwrap_or(0)).map(|()| found)
    }

    async fn next_notification(&self, listener: &mut Option<PgListener>) -> sqlx::Result<()> {
        if let Some(listener) = listener {
            // A lost connection also counts: something may have been missed.
            listener.try_recv().await?;
            while listener.next_buffered().is_some() {}
        } else {
            let mut fresh = PgListener::connect_with(&self.pool).await?;
            fresh.listen("reaper").await?;
            *listener = Some(fresh);
        }
        Ok(())
    }
}

fn unavailable(error: sqlx::Error) -> StoreError {
    StoreError::Unavailable(match error {
        sqlx::Error::PoolTimedOut => {
            "PostgreSQL refuses connections, or does not answer".to_owned()
        }
        sqlx::Error::Database(error)
            if error.code().is_some_and(|code| STATEMENT_MIX_UPS.contains(&&*code)) =>
        {
            format!("PostgreSQL: {error}. {POOLER_ADVICE}")
        }
        error => format!("PostgreSQL: {error}"),
    })
}

fn check_schema(found: i64) -> Result<(), StoreError> {
    if found > SCHEMA_VERSION {
        Err(StoreError::Newer { found, supported: SCHEMA_VERSION })
    } else {
        Ok(())
    }
}

fn record((key, revision, written_at, value): (String, i64, i64, Option<String>)) -> Record {
    Record { key, revision: Revision(revision), written_at: Timestamp(written_at), value }
}

#[async_trait]
impl Store for PostgresStore {
    async fn commit(&self, batch: &Batch) -> Result<Revision, StoreError> {
        self.open().await?;
        let (schema, revision): (i64, Option<i64>) =
            sqlx::query_as("SELECT * FROM reaper_commit($1, $2, $3, $4, $5, $6)")
                .bind(SCHEMA_VERSION)
                .bind(batch.expect.iter().map(|(key, _)| key.as_str()).collect::<Vec<_>>())
                .bind(batch.expect.iter().map(|(_, revision)| revision.0).collect::<Vec<_>>())
                .bind(batch.writes.iter().map(|write| write.key.as_str()).collect::<Vec<_>>())
                .bind(
                    batch.writes.iter().map(|write| write.shelf == Shelf::Live).collect::<Vec<_>>(),
                )
                .bind(batch.writes.iter().map(|write| write.value.as_deref()).collect::<Vec<_>>())
                .fetch_one(&*self.pool)
                .await
                .map_err(unavailable)?;
        check_schema(schema)?;
        revision.map(Revision).ok_or(StoreError::Conflict)
    }

    async fn changes(&self, since: Revision) -> Result<Changes, StoreError> {
        // One statement is one snapshot. The head comes first, dressed as a record with no key.
        const CHANGES: &str = r#"
            SELECT '' COLLATE "C" AS key, revision, reaper_now(), schema_version::text, 0 AS rank FROM reaper_head
            UNION ALL
            SELECT key, revision, written_at, value, 1 FROM reaper_records
            WHERE revision > $1 AND ($1 > 0 OR live AND value IS NOT NULL)
            ORDER BY rank, revision, key"#;
        self.open().await?;
        let rows = sqlx::query_as(CHANGES)
            .bind(since.0)
            .fetch_all(&*self.pool)
            .await
            .map_err(unavailable)?;
        let mut records = rows.into_iter().map(record);
        let head = records.next().filter(|head| head.key.is_empty());
        let head =
            head.ok_or_else(|| StoreError::Corrupt("the table reaper_head is empty".to_owned()))?;
        check_schema(head.value.and_then(|version| version.parse().ok()).unwrap_or(i64::MAX))?;
        Ok(Changes { revision: head.revision, now: head.written_at, records: records.collect() })
    }

    async fn scan(&self, prefix: &str) -> Result<Vec<Record>, StoreError> {
        const UNDER: &str = "SELECT key, revision, written_at, value FROM reaper_records
            WHERE key >= $1 AND key < $1 || chr(127) AND value IS NOT NULL ORDER BY key";
        self.open().await?;
        let rows =
            sqlx::query_as(UNDER).bind(prefix).fetch_all(&*self.pool).await.map_err(unavailable)?;
        Ok(rows.into_iter().map(record).collect())
    }

    async fn forget_deletions(&self, before: Timestamp) -> Result<(), StoreError> {
        const FORGET: &str = "DELETE FROM reaper_records WHERE value IS NULL AND written_at < $1
            AND (SELECT schema_version FROM reaper_head) = $2";
        self.open().await?;
        let query = sqlx::query(FORGET).bind(before.0).bind(SCHEMA_VERSION);
        query.execute(&*self.pool).await.map(drop).map_err(unavailable)
    }

    async fn changed(&self) {
        let Some(listening) = &self.listening else { return std::future::pending().await };
        let mut listener = listening.lock().await;
        if let Err(error) = self.next_notification(&mut listener).await {
            tracing::debug!(%error, "LISTEN fails; changes are found by polling");
            *listener = None;
            tokio::time::sleep(RELISTEN_PAUSE).await;
        }
    }
}

impl fmt::Debug for PostgresStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PostgresStore").finish_non_exhaustive()
    }
}
