//! What the tests and the benchmarks share. It panics wherever a test should fail.

#![allow(clippy::unwrap_used, missing_docs, reason = "test support")]

pub mod browser;
pub mod cases;
pub mod gateway;
pub mod one_app;
pub mod postgres;
pub mod process;
pub mod site;
pub mod webhook;

use std::time::{Duration, Instant};

/// The Rust in the manual is compiled and run.
#[cfg(doctest)]
#[doc = include_str!("../../docs/embedding.md")]
struct Embedding;

/// Generous, since it only matters when a test fails.
const PATIENCE: Duration = Duration::from_secs(45);

pub const fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

/// Waits until `holds`.
pub async fn until(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !holds().await {
        assert!(Instant::now() < deadline, "timed out waiting until {what}");
        tokio::time::sleep(Duration::from_millis(40)).await;
    }
}

/// Lays `patch` over `base`, table by table. A `null` removes a key.
pub fn merge(base: &mut serde_json::Value, patch: serde_json::Value) {
    match (base.as_object_mut(), patch) {
        (Some(base), serde_json::Value::Object(patch)) => {
            for (key, value) in patch {
                if value.is_null() {
                    base.remove(&key);
                } else {
                    merge(base.entry(key).or_insert(serde_json::Value::Null), value);
                }
            }
        }
        (_, patch) => *base = patch,
    }
}

/// Whether a benchmark's command line asks for this section, or for all by naming none.
pub fn is_selected(section: &str) -> bool {
    let named: Vec<_> =
        std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    named.is_empty() || named.iter().any(|name| name == section)
}

pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values: Vec<_> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}
