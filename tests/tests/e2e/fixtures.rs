//! Stores that earlier schemas wrote, each beside what the API then said of it. Never regenerate
//! them: every later version must open them whole.
//!
//! Each was left by a killed gateway, with an edit, a stored route, the kill switch, one sleep
//! that had ended and one still running.

use reaper_tests::postgres::Postgres;

use crate::prelude::*;

/// Later versions may add fields, and a range that opens meanwhile adds to the history.
fn contains(actual: &Value, expected: &Value) -> bool {
    match (actual, expected) {
        (_, Value::Object(fields)) => {
            fields.iter().all(|(key, value)| contains(&actual[key], value))
        }
        (Value::Array(all), Value::Array(items)) => {
            all.len() >= items.len()
                && all.iter().rev().zip(items.iter().rev()).all(|(a, b)| contains(a, b))
        }
        _ => actual == expected,
    }
}

async fn opens_whole(store: String, expected: &str) {
    let platform = Platform::new().await;
    let site = platform.site(shop()).await;
    // With the cloud out of reach, nothing changes while the store is read.
    platform.set_fault(Some(Fault::Down));
    let gateway =
        Gateway::start(&platform, json!({ "routes": [site.route(patient())], "store": store }))
            .await;
    for (path, expected) in serde_json::from_str::<serde_json::Map<_, _>>(expected).unwrap() {
        let actual = gateway.read(&path).await;
        assert!(contains(&actual, &expected), "{path}: {actual}");
    }
    gateway.ok("PUT /kill-switch", json!({ "enabled": false })).await;
}

#[tokio::test]
async fn sqlite_schema_1_opens_whole() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("reaper.db");
    std::fs::write(&file, include_bytes!("../../fixtures/sqlite-1.db")).unwrap();
    opens_whole(
        format!("sqlite://{}", file.display()),
        include_str!("../../fixtures/sqlite-1.json"),
    )
    .await;
}

#[tokio::test]
async fn postgres_schema_1_opens_whole() {
    let server = Postgres::start();
    server.sql(include_str!("../../fixtures/postgres-1.sql"));
    opens_whole(server.url(), include_str!("../../fixtures/postgres-1.json")).await;
}
