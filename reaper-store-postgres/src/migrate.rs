//! Numbered migrations that keep to `reaper_` names, so that a host can run its own beside them.

use reaper_core::store::StoreError;
use sqlx::{PgConnection, PgPool};

use crate::{check_schema, unavailable};

const MIGRATIONS: [&str; 1] = [include_str!("../migrations/0001_records.sql")];
pub const SCHEMA_VERSION: i64 = MIGRATIONS.len() as i64;
/// "reaper" in ASCII.
const LOCK: i64 = 0x7265_6170_6572;

pub async fn run(pool: &PgPool) -> Result<(), StoreError> {
    check_schema(migrate(pool).await.map_err(unavailable)?)
}

/// Gives the version that it found.
async fn migrate(pool: &PgPool) -> sqlx::Result<i64> {
    let mut tx = pool.begin().await?;
    // Nodes that boot together take turns. The lock ends with the transaction, so it works through a pooler.
    sqlx::query("SELECT pg_advisory_xact_lock($1)").bind(LOCK).execute(&mut *tx).await?;
    let found = version(&mut tx).await?.unwrap_or(0);
    for (version, migration) in (1_i64..).zip(MIGRATIONS).filter(|&(version, _)| version > found) {
        sqlx::raw_sql(migration).execute(&mut *tx).await?;
        sqlx::query("UPDATE reaper_head SET schema_version = $1")
            .bind(version)
            .execute(&mut *tx)
            .await?;
    }
    tx.commit().await?;
    Ok(found)
}

/// `None` in a database that the reaper has not used yet.
pub async fn version(connection: &mut PgConnection) -> sqlx::Result<Option<i64>> {
    let exists = "SELECT EXISTS (SELECT FROM pg_tables WHERE tablename = 'reaper_head' AND schemaname = current_schema())";
    if sqlx::query_scalar(exists).fetch_one(&mut *connection).await? {
        sqlx::query_scalar("SELECT schema_version FROM reaper_head").fetch_one(connection).await
    } else {
        Ok(None)
    }
}
