//! The store contract, and the ways in which a file can fail.

#![allow(clippy::unwrap_used, reason = "these are tests")]

use std::{fs, path::PathBuf};

use reaper_core::store::{Batch, Revision, Shelf, Store, StoreError, Write};
use reaper_store_sqlite::SqliteStore;
use sqlx::{Connection, SqliteConnection};
use tempfile::TempDir;

fn fresh() -> (SqliteStore, TempDir) {
    let folder = TempDir::new().unwrap();
    (SqliteStore::new(file(&folder)), folder)
}

fn file(folder: &TempDir) -> PathBuf {
    folder.path().join("reaper.db")
}

fn put(value: &str) -> Batch {
    Batch {
        expect: Vec::new(),
        writes: vec![Write { key: "key".into(), shelf: Shelf::Live, value: Some(value.into()) }],
    }
}

async fn meddle(folder: &TempDir, sql: &'static str) -> SqliteConnection {
    let mut other = SqliteConnection::connect(file(folder).to_str().unwrap()).await.unwrap();
    sqlx::raw_sql(sql).execute(&mut other).await.unwrap();
    other
}

async fn value(store: &SqliteStore) -> String {
    store.scan("key").await.unwrap().remove(0).value.unwrap()
}

reaper_core::store_contract!(fresh());
reaper_core::store_contract!(fresh(); only_old_deletions_are_forgotten);

#[tokio::test]
async fn a_locked_file_is_unavailable_until_it_is_unlocked() {
    let (store, folder) = fresh();
    store.commit(&put("before")).await.unwrap();
    let lock = meddle(&folder, "BEGIN EXCLUSIVE").await;
    let booting = SqliteStore::new(file(&folder));
    for error in
        [store.commit(&put("during")).await.unwrap_err(), booting.open().await.unwrap_err()]
    {
        assert!(
            matches!(&error, StoreError::Unavailable(cause) if cause.ends_with("reaper.db: database is locked")),
            "{error}"
        );
    }
    lock.close().await.unwrap();
    assert_eq!(
        (value(&booting).await.as_str(), store.commit(&put("after")).await),
        ("before", Ok(Revision(2)))
    );
}

#[tokio::test]
async fn a_newer_schema_is_refused_by_name_and_left_alone() {
    let (store, folder) = fresh();
    store.commit(&put("before")).await.unwrap();
    let _other = meddle(&folder, "UPDATE reaper_head SET schema_version = 99").await;
    let newer = StoreError::Newer { found: 99, supported: 1 };
    assert_eq!(store.commit(&put("after")).await, Err(newer.clone()));
    assert_eq!(SqliteStore::new(file(&folder)).open().await, Err(newer));
    assert_eq!(value(&store).await, "before");
}

#[tokio::test]
async fn a_file_with_damaged_pages_is_refused_and_left_alone() {
    let (store, folder) = fresh();
    store.commit(&put(&"x".repeat(100_000))).await.unwrap();
    let _other = meddle(&folder, "PRAGMA wal_checkpoint(TRUNCATE)").await;
    let copy = folder.path().join("copy.db");
    let mut bytes = fs::read(file(&folder)).unwrap();
    bytes[8192..40_000].fill(0xff);
    fs::write(&copy, &bytes).unwrap();
    assert!(matches!(SqliteStore::new(&copy).open().await, Err(StoreError::Corrupt(_))));
    assert!(fs::read(copy).unwrap() == bytes);
}
