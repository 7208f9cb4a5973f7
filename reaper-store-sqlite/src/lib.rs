#![doc = include_str!("../README.md")]

use std::{
    path::{Path, PathBuf},
    sync::OnceLock,
    time::Duration,
};

use async_trait::async_trait;
use file_id::{FileId, get_file_id};
use reaper_core::{
    Clock, SystemClock, Timestamp,
    store::{Batch, Changes, Record, Revision, Shelf, Store, StoreError},
};
use sqlx::{
    ConnectOptions, Connection, QueryBuilder, Sqlite, SqlitePool, Transaction,
    sqlite::{SqliteConnectOptions, SqlitePoolOptions, SqliteSynchronous},
};
use tokio::sync::OnceCell;

const MIGRATIONS: [&str; 1] = [include_str!("../migrations/0001_records.sql")];
const ROWS_PER_INSERT: usize = 50;
const SQLITE_CORRUPT: u32 = 11;
const SQLITE_NOTADB: u32 = 26;

type Row = (String, i64, i64, Option<String>);

/// A store in one SQLite file. Each commit is synced to disk before it counts.
#[derive(Debug)]
pub struct SqliteStore {
    path: PathBuf,
    /// Made on first use, because that takes a runtime.
    pool: OnceLock<SqlitePool>,
    /// Which file was at the path when it was migrated.
    migrated: OnceCell<FileId>,
}

enum Failure {
    Sql(sqlx::Error),
    Store(StoreError),
}

impl From<sqlx::Error> for Failure {
    fn from(error: sqlx::Error) -> Self {
        Self::Sql(error)
    }
}

impl SqliteStore {
    /// A store in the file at `path`, which is created and migrated when it is first used.
    pub fn new(path: impl AsRef<Path>) -> Self {
        Self { path: path.as_ref().to_owned(), pool: OnceLock::new(), migrated: OnceCell::new() }
    }

    fn pool(&self) -> &SqlitePool {
        self.pool.get_or_init(|| {
            let options = SqliteConnectOptions::new()
                .filename(&self.path)
                .create_if_missing(true)
                .disable_statement_logging()
                // An intent that a power cut could undo would let a command be sent twice.
                .synchronous(SqliteSynchronous::Full)
                .busy_timeout(Duration::from_secs(2));
            SqlitePoolOptions::new()
                .max_connections(4)
                .test_before_acquire(false)
                .connect_lazy_with(options)
        })
    }

    /// Opens and migrates the file now, so that a damaged or newer one is refused at once.
    pub async fn open(&self) -> Result<(), StoreError> {
        // Not a check of the whole file, whose history can take many seconds to read.
        let read_live =
            "SELECT sum(length(value)) FROM reaper_records WHERE live AND value IS NOT NULL";
        self.run(async { Ok(sqlx::query(read_live).execute(self.pool()).await.map(drop)?) }).await
    }

    /// The file's schema, or `None` if the reaper has not used it yet. It creates and migrates nothing.
    pub async fn schema(&self) -> Result<Option<i64>, StoreError> {
        if !self.path.exists() {
            return Ok(None);
        }
        // Even a reader would leave a log file behind, unless it is told that there is none to read.
        let mut log = self.path.clone().into_os_string();
        log.push("-wal");
        let has_log = Path::new(&log).exists();
        let options =
            SqliteConnectOptions::new().filename(&self.path).read_only(true).immutable(!has_log);
        let read = async {
            let mut connection = options.disable_statement_logging().connect().await?;
            schema(&mut connection.begin().await?).await
        };
        read.await.map_err(|failure| self.explain(failure))
    }

    async fn run<T>(
        &self,
        work: impl Future<Output = Result<T, Failure>>,
    ) -> Result<T, StoreError> {
        let migrated = self.migrated.get_or_try_init(|| self.migrate()).await;
        let opened = *migrated.map_err(|failure| self.explain(failure))?;
        let result = work.await.map_err(|failure| self.explain(failure));
        // SQLite goes on writing to a file that was deleted, and all of that is lost at the restart.
        if self.file_id()? != opened {
            return Err(self.lost_file());
        }
        result
    }

    fn file_id(&self) -> Result<FileId, StoreError> {
        get_file_id(&self.path).map_err(|_| self.lost_file())
    }

    fn lost_file(&self) -> StoreError {
        let path = self.path.display();
        StoreError::Unavailable(format!("{path} was deleted or replaced: restart the program"))
    }

    async fn migrate(&self) -> Result<FileId, Failure> {
        let mut tx = self.write().await?;
        let version = schema(&mut tx).await?.unwrap_or(0);
        for (version, migration) in
            (1_i64..).zip(MIGRATIONS).filter(|&(number, _)| number > version)
        {
            sqlx::raw_sql(migration).execute(&mut *tx).await?;
            sqlx::query("UPDATE reaper_head SET schema_version = ?")
                .bind(version)
                .execute(&mut *tx)
                .await?;
        }
        tx.commit().await?;
        sqlx::query("PRAGMA journal_mode = WAL").execute(self.pool()).await?;
        self.file_id().map_err(Failure::Store)
    }

    async fn write(&self) -> sqlx::Result<Transaction<'static, Sqlite>> {
        self.pool().begin_with("BEGIN IMMEDIATE").await
    }

    fn explain(&self, failure: Failure) -> StoreError {
        let error = match failure {
            Failure::Store(error) => return error,
            Failure::Sql(error) => error,
        };
        let database = error.as_database_error();
        let code = database.and_then(|error| error.code()?.parse::<u32>().ok());
        let cause = database.map_or_else(|| error.to_string(), |error| error.message().to_owned());
        let message = format!("{}: {cause}", self.path.display());
        match code.map(|extended| extended & 0xff) {
            Some(SQLITE_CORRUPT | SQLITE_NOTADB) => StoreError::Corrupt(message),
            _ => StoreError::Unavailable(message),
        }
    }
}

/// `None` in a file that the reaper has not used yet.
async fn schema(tx: &mut Transaction<'_, Sqlite>) -> Result<Option<i64>, Failure> {
    let exists = "SELECT count(*) FROM sqlite_schema WHERE name = 'reaper_head'";
    let is_new = sqlx::query_scalar::<_, i64>(exists).fetch_one(&mut **tx).await? == 0;
    Ok(if is_new { None } else { Some(head(tx).await?.0) })
}

/// The schema's version and the latest revision. A later program may migrate the file at any time.
async fn head(tx: &mut Transaction<'_, Sqlite>) -> Result<(i64, Revision), Failure> {
    let (found, revision) = sqlx::query_as("SELECT schema_version, revision FROM reaper_head")
        .fetch_one(&mut **tx)
        .await?;
    match MIGRATIONS.len() as i64 {
        supported if found > supported => {
            Err(Failure::Store(StoreError::Newer { found, supported }))
        }
        _ => Ok((found, Revision(revision))),
    }
}

fn records(rows: Vec<Row>) -> Vec<Record> {
    let record = |(key, revision, at, value)| Record {
        key,
        revision: Revision(revision),
        written_at: Timestamp(at),
        value,
    };
    rows.into_iter().map(record).collect()
}

#[async_trait]
impl Store for SqliteStore {
    async fn commit(&self, batch: &Batch) -> Result<Revision, StoreError> {
        const STALE: &str = "SELECT count(*) FROM json_each(?) AS e WHERE e.value ->> 1 != coalesce(
            (SELECT revision FROM reaper_records AS r WHERE r.key = e.value ->> 0 AND r.value IS NOT NULL), 0)";
        const ERASE: &str =
            "DELETE FROM reaper_records WHERE key IN (SELECT value FROM json_each(?))";
        fn list(items: &impl serde::Serialize) -> String {
            serde_json::to_string(items).unwrap_or_default()
        }
        let (erased, put): (Vec<_>, Vec<_>) = batch
            .writes
            .iter()
            .partition(|write| write.shelf == Shelf::Archive && write.value.is_none());
        self.run(async {
            let mut tx = self.write().await?;
            let revision = head(&mut tx).await?.1.0 + 1;
            if sqlx::query_scalar::<_, i64>(STALE)
                .bind(list(&batch.expect))
                .fetch_one(&mut *tx)
                .await?
                > 0
            {
                return Err(Failure::Store(StoreError::Conflict));
            }
            let now = SystemClock.now().0;
            for writes in put.chunks(ROWS_PER_INSERT) {
                let mut insert = QueryBuilder::new("INSERT OR REPLACE INTO reaper_records ");
                insert.push_values(writes, |mut row, write| {
                    row.push_bind(&write.key).push_bind(write.shelf == Shelf::Live);
                    row.push_bind(revision).push_bind(now).push_bind(&write.value);
                });
                insert.build().execute(&mut *tx).await?;
            }
            if !erased.is_empty() {
                let keys: Vec<_> = erased.iter().map(|write| &write.key).collect();
                sqlx::query(ERASE).bind(list(&keys)).execute(&mut *tx).await?;
            }
            sqlx::query("UPDATE reaper_head SET revision = ?")
                .bind(revision)
                .execute(&mut *tx)
                .await?;
            tx.commit().await?;
            Ok(Revision(revision))
        })
        .await
    }

    async fn changes(&self, since: Revision) -> Result<Changes, StoreError> {
        const PRESENT: &str = "SELECT key, revision, written_at, value FROM reaper_records
            WHERE revision > ? AND live AND value IS NOT NULL";
        const NEWER: &str = "SELECT key, revision, written_at, value FROM reaper_records
            WHERE revision > ?";
        self.run(async {
            let mut tx = self.pool().begin().await?;
            let (_, revision) = head(&mut tx).await?;
            let query =
                sqlx::query_as(if since == Revision::NONE { PRESENT } else { NEWER }).bind(since.0);
            let mut records = records(query.fetch_all(&mut *tx).await?);
            tx.commit().await?;
            // SQLite would copy each value several times to sort it, and one may have megabytes.
            records.sort_unstable_by(|a, b| (a.revision, &a.key).cmp(&(b.revision, &b.key)));
            Ok(Changes { revision, now: SystemClock.now(), records })
        })
        .await
    }

    async fn forget_deletions(&self, before: Timestamp) -> Result<(), StoreError> {
        const FIND: &str = "SELECT json_group_array(key) FROM reaper_records WHERE value IS NULL AND written_at < ?";
        const FORGET: &str = "DELETE FROM reaper_records
            WHERE key IN (SELECT e.value FROM json_each(?) AS e) AND value IS NULL AND written_at < ?";
        self.run(async {
            // Finding them reads the whole table, so it is done without the lock that writers need.
            let keys: String =
                sqlx::query_scalar(FIND).bind(before.0).fetch_one(self.pool()).await?;
            let mut tx = self.write().await?;
            head(&mut tx).await?;
            sqlx::query(FORGET).bind(keys).bind(before.0).execute(&mut *tx).await?;
            Ok(tx.commit().await?)
        })
        .await
    }

    async fn scan(&self, prefix: &str) -> Result<Vec<Record>, StoreError> {
        const UNDER: &str = "SELECT key, revision, written_at, value FROM reaper_records
            WHERE key >= ?1 AND key < ?1 || char(127) AND value IS NOT NULL ORDER BY key";
        self.run(async {
            Ok(records(sqlx::query_as(UNDER).bind(prefix).fetch_all(self.pool()).await?))
        })
        .await
    }
}
