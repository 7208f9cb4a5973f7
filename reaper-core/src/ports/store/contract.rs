//! What every [`Store`] must do. Each case takes an empty store and panics if it falls short.

#![allow(clippy::unwrap_used, reason = "these are tests")]

use futures_util::future::join_all;

use super::{Batch, Record, Revision, Shelf, Store, StoreError, Write};

/// Writes one `#[tokio::test]` for each case of the [contract](crate::store::contract).
///
/// The argument is evaluated in each test, and may `.await`. It gives an empty store, and
/// whatever must live as long as the store does.
///
/// ```
/// reaper_core::store_contract!((reaper_core::store::MemoryStore::default(), ()));
/// ```
#[macro_export]
macro_rules! store_contract {
    ($fresh:expr) => {
        $crate::store_contract!(
            $fresh;
            a_batch_is_all_or_nothing,
            changes_give_each_record_as_last_written,
            a_first_load_has_live_records_only,
            a_deleted_record_counts_as_absent,
            a_scan_takes_its_prefix_literally,
            values_come_back_unchanged,
            one_of_racing_writers_wins,
            a_follower_misses_nothing
        );
    };
    ($fresh:expr; $($case:ident),+) => {$(
        #[tokio::test]
        async fn $case() {
            let (store, _kept) = $fresh;
            $crate::store::contract::$case(&store).await;
        }
    )+};
}

fn write(key: &str, value: Option<&str>) -> Write {
    let shelf = if key.starts_with("archive") { Shelf::Archive } else { Shelf::Live };
    Write { key: key.to_owned(), shelf, value: value.map(str::to_owned) }
}

fn batch(expect: &[(&str, Revision)], writes: &[(&str, Option<&str>)]) -> Batch {
    Batch {
        expect: expect.iter().map(|&(key, revision)| (key.to_owned(), revision)).collect(),
        writes: writes.iter().map(|&(key, value)| write(key, value)).collect(),
    }
}

async fn put(store: &impl Store, writes: &[(&str, Option<&str>)]) -> Revision {
    store.commit(&batch(&[], writes)).await.unwrap()
}

fn pairs(records: &[Record]) -> Vec<(&str, Option<&str>)> {
    records.iter().map(|record| (record.key.as_str(), record.value.as_deref())).collect()
}

/// One stale expectation keeps every write of a batch out, and uses up no revision.
pub async fn a_batch_is_all_or_nothing(store: &impl Store) {
    let first = put(store, &[("a", Some("1")), ("b", Some("1"))]).await;
    let second = put(store, &[("b", Some("2"))]).await;
    let writes = [("a", Some("3")), ("c", Some("3"))];
    let stale = store.commit(&batch(&[("a", first), ("b", first)], &writes)).await;
    assert_eq!(stale, Err(StoreError::Conflict));
    let changes = store.changes(Revision::NONE).await.unwrap();
    assert_eq!(
        (changes.revision, pairs(&changes.records)),
        (second, vec![("a", Some("1")), ("b", Some("2"))])
    );
    store
        .commit(&batch(&[("a", first), ("b", second), ("c", Revision::NONE)], &writes))
        .await
        .unwrap();
}

/// Changes come in order, with deletions and archived records, stamped by the store's clock.
pub async fn changes_give_each_record_as_last_written(store: &impl Store) {
    let before = store.changes(Revision::NONE).await.unwrap().now;
    let since = put(store, &[("old", Some("1")), ("gone", Some("1"))]).await;
    put(store, &[("z", Some("1")), ("a", Some("1"))]).await;
    let last = put(store, &[("gone", None), ("archive/1", Some("1")), ("a", Some("2"))]).await;
    let changes = store.changes(since).await.unwrap();
    let expected = [("z", Some("1")), ("a", Some("2")), ("archive/1", Some("1")), ("gone", None)];
    assert_eq!((changes.revision, pairs(&changes.records)), (last, expected.to_vec()));
    assert!(
        changes.records.iter().all(|record| (before..=changes.now).contains(&record.written_at))
    );
    assert_eq!(store.changes(last).await.unwrap().records, []);
}

/// A leader that boots reads neither the archive nor what was deleted.
pub async fn a_first_load_has_live_records_only(store: &impl Store) {
    assert_eq!(store.changes(Revision::NONE).await.unwrap().revision, Revision::NONE);
    put(store, &[("kept", Some("1")), ("gone", Some("1")), ("archive/1", Some("1"))]).await;
    put(store, &[("gone", None)]).await;
    assert_eq!(pairs(&store.changes(Revision::NONE).await.unwrap().records), [("kept", Some("1"))]);
}

/// For a store that implements [`Store::forget_deletions`], so `store_contract!` does not run it.
pub async fn only_old_deletions_are_forgotten(store: &impl Store) {
    let since = put(store, &[("gone", Some("1"))]).await;
    put(store, &[("kept", Some("1")), ("gone", None)]).await;
    let deleted_at = store.changes(since).await.unwrap().records[0].written_at;
    store.forget_deletions(deleted_at).await.unwrap();
    assert_eq!(store.changes(since).await.unwrap().records.len(), 2);
    store.forget_deletions(deleted_at + std::time::Duration::from_secs(1)).await.unwrap();
    assert_eq!(pairs(&store.changes(since).await.unwrap().records), [("kept", Some("1"))]);
}

/// A deleted record has no revision to expect, and an archived one leaves no trace.
pub async fn a_deleted_record_counts_as_absent(store: &impl Store) {
    let written = put(store, &[("a", Some("1")), ("archive/1", Some("1"))]).await;
    let deleted = put(store, &[("a", None), ("archive/1", None), ("archive/never", None)]).await;
    assert_eq!(pairs(&store.changes(written).await.unwrap().records), [("a", None)]);
    assert_eq!(store.scan("a").await.unwrap(), []);
    for stale in [written, deleted] {
        let result = store.commit(&batch(&[("a", stale)], &[("a", Some("2"))])).await;
        assert_eq!(result, Err(StoreError::Conflict));
    }
    store.commit(&batch(&[("a", Revision::NONE)], &[("a", Some("2"))])).await.unwrap();
}

/// Neither `_`, case nor a language's collation changes what a prefix covers, or its order.
pub async fn a_scan_takes_its_prefix_literally(store: &impl Store) {
    let keys = ["archive/a_b/a", "archive/a_b/B", "archive/axb/1", "archive/A_b/1", "archive/a_b0"];
    put(store, &keys.map(|key| (key, Some("")))).await;
    let found = store.scan("archive/a_b/").await.unwrap();
    assert_eq!(pairs(&found), [("archive/a_b/B", Some("")), ("archive/a_b/a", Some(""))]);
}

/// A value is opaque text of any size.
pub async fn values_come_back_unchanged(store: &impl Store) {
    let large = "é".repeat(1 << 20);
    let writes = [
        ("a", Some(r#"{ "b": 1.0, "a": "'; --\u0000 🌙" }"#)),
        ("b", Some(large.as_str())),
        ("c", Some("null")),
    ];
    put(store, &writes).await;
    assert!(pairs(&store.changes(Revision::NONE).await.unwrap().records) == writes);
}

/// Of writers that expect the same revision exactly one wins, to create and to replace.
pub async fn one_of_racing_writers_wins(store: &impl Store) {
    let mut revision = Revision::NONE;
    for _ in 0..5 {
        let claim = batch(&[("lease", revision)], &[("lease", Some("mine"))]);
        let results = join_all((0..8).map(|_| store.commit(&claim))).await;
        assert_eq!(
            results.iter().filter(|&result| *result == Err(StoreError::Conflict)).count(),
            7
        );
        revision = results.into_iter().flatten().next().unwrap();
    }
}

/// A reader that follows the changes while others write sees every record.
pub async fn a_follower_misses_nothing(store: &impl Store) {
    let writer = async |writer: usize| {
        for turn in 0..20 {
            put(store, &[(&format!("{writer}/{turn}"), Some(""))]).await;
        }
    };
    let follower = async {
        let mut since = Revision::NONE;
        let mut seen = 0;
        while since < Revision(80) {
            let changes = store.changes(since).await.unwrap();
            since = changes.revision;
            seen += changes.records.len();
        }
        seen
    };
    let (_, seen) = tokio::join!(biased; join_all((0..4).map(writer)), follower);
    assert_eq!(seen, 80);
}
