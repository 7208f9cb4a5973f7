//! The PostgreSQL store, on a real server.

use futures_util::future::join_all;
use reaper_core::store::{Revision, Store, StoreError, contract};
use reaper_store_postgres::PostgresStore;
use reaper_tests::postgres::Postgres;

use crate::prelude::*;

fn fresh() -> (PostgresStore, Postgres) {
    let server = Postgres::start();
    (PostgresStore::new(&server.url()).unwrap(), server)
}

reaper_core::store_contract!(fresh());
reaper_core::store_contract!(fresh(); only_old_deletions_are_forgotten);

#[tokio::test]
async fn nodes_migrate_at_once_beside_the_hosts_own_tables() {
    let server = Postgres::start();
    server.sql("CREATE TABLE _sqlx_migrations AS SELECT 7 AS version; CREATE TABLE records AS SELECT 'kept' AS key");
    let stores = [(); 4].map(|()| PostgresStore::new(&server.url()).unwrap());
    assert_eq!(
        join_all(stores.iter().map(PostgresStore::open)).await,
        [Ok(()), Ok(()), Ok(()), Ok(())]
    );
    assert_eq!(server.sql("SELECT * FROM _sqlx_migrations, records"), "7|kept");
}

#[tokio::test]
async fn a_newer_schema_is_refused_even_by_a_store_that_is_open() {
    let (store, server) = fresh();
    store.open().await.unwrap();
    server.sql("UPDATE reaper_head SET schema_version = 99");
    let newer = StoreError::Newer { found: 99, supported: 1 };
    assert_eq!(store.commit(&Default::default()).await, Err(newer.clone()));
    assert_eq!(store.changes(Revision::NONE).await, Err(newer.clone()));
    assert_eq!(PostgresStore::new(&server.url()).unwrap().open().await, Err(newer));
    assert_eq!(server.sql("SELECT revision FROM reaper_head"), "0");
}

#[tokio::test]
async fn it_works_over_tls_and_without_listen() {
    let server = Postgres::start();
    server.require_tls();
    let store =
        PostgresStore::new(&format!("{}?sslmode=require", server.url())).unwrap().without_listen();
    contract::a_follower_misses_nothing(&store).await;
    let plain = PostgresStore::new(&format!("{}?sslmode=disable", server.url()))
        .unwrap()
        .open()
        .await
        .unwrap_err();
    assert!(matches!(plain, StoreError::Unavailable(_)) && !plain.to_string().contains("5ecret"));
}

#[tokio::test]
async fn a_commit_is_pushed_also_after_the_listener_was_cut() {
    let (listener, server) = fresh();
    let writer = PostgresStore::new(&server.url()).unwrap();
    let hears = async || tokio::time::timeout(secs(3), listener.changed()).await.is_ok();
    for _ in 0..2 {
        while hears().await {}
        writer.commit(&Default::default()).await.unwrap();
        assert!(hears().await);
        server.sql("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = 'reaper'");
    }
}

#[tokio::test]
async fn it_works_behind_pgbouncer_or_says_what_to_set() {
    let server = Postgres::start();
    let (pooler, url) = server.pooler("session").await;
    contract::a_follower_misses_nothing(&PostgresStore::new(&url).unwrap()).await;
    drop(pooler);

    server.sql("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = 'reaper' AND pid <> pg_backend_pid()");
    let (_pooler, url) = server.pooler("transaction").await;
    // The second store gets the server connection on which the first has prepared its statements.
    for store in [(); 2].map(|()| PostgresStore::new(&url).unwrap()) {
        match store.commit(&Default::default()).await {
            Ok(revision) => assert!(revision > Revision::NONE),
            Err(error) => assert!(error.to_string().contains("pool_mode = session"), "{error}"),
        }
    }
}

#[tokio::test]
async fn it_works_on_the_hosts_own_pool() {
    let server = Postgres::start();
    let pool = sqlx::PgPool::connect(&server.url()).await.unwrap();
    let revision = PostgresStore::with_pool(pool).commit(&Default::default()).await.unwrap();
    assert_eq!(server.sql("SELECT revision FROM reaper_head"), revision.0.to_string());
}
