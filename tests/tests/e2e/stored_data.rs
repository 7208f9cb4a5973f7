//! Records that cannot be read, a store that is restored, and a file that is deleted.

use reaper_core::store::{Batch, Shelf, Store, Write};
use reaper_store_sqlite::SqliteStore;
use reaper_tests::postgres::Postgres;

use crate::prelude::*;

fn store_of(gateway: &Gateway) -> SqliteStore {
    SqliteStore::new(gateway.setup.folder.path().join("reaper.db"))
}

/// Changes a record behind the gateway's back, and starts the gateway again.
async fn rewrite(gateway: &mut Gateway, key: &str, change: impl FnOnce(Value) -> String) {
    gateway.terminate().await;
    let store = store_of(gateway);
    let record = store.scan(key).await.unwrap().pop();
    let value =
        record.map_or(Value::Null, |record| serde_json::from_str(&record.value.unwrap()).unwrap());
    let write = Write { key: key.to_owned(), shelf: Shelf::Live, value: Some(change(value)) };
    store.commit(&Batch { expect: Vec::new(), writes: vec![write] }).await.unwrap();
    gateway.process = gateway.setup.spawn();
    gateway.serving().await;
}

async fn warnings(gateway: &Gateway) -> String {
    gateway.read("/overview").await["warnings"].to_string()
}

/// A declared route that sleeps soon, and a stored route, `other`, that does not.
async fn with_stored_route() -> (Platform, Site, Site, Gateway) {
    let (platform, site, gateway) = stage(shop(), json!({})).await;
    let other = platform.site(App::named("other")).await;
    gateway.ok("PUT /routes/other", other.route(patient())).await;
    (platform, site, other, gateway)
}

#[tokio::test]
async fn an_unknown_field_is_ignored_and_named() {
    let (_platform, site, other, mut gateway) = with_stored_route().await;
    gateway.reaches(&site, "Down").await;
    rewrite(&mut gateway, "route/other", |mut route| {
        route["x"] = json!(1);
        route["reaper"]["config"]["y"] = json!(2);
        route.to_string()
    })
    .await;
    gateway.serves(&site).await;
    gateway.serves(&other).await;
    assert!(warnings(&gateway).await.contains("`route/other`"));
    gateway.ok("DELETE /routes/other", Value::Null).await;
    assert_eq!(warnings(&gateway).await, "[]");
}

#[tokio::test]
async fn an_unreadable_route_keeps_only_the_apps_that_it_names_up_until_it_is_deleted() {
    let (platform, site, other, mut gateway) = with_stored_route().await;
    let mut second = other.route(json!({}));
    second["id"] = json!("second");
    second["domains"] = json!(["second.test"]);
    gateway.setup.config["routes"] = json!([site.route(json!({})), second]);
    gateway.setup.write();
    rewrite(&mut gateway, "route/other", |mut route| {
        route["reaper"]["config"]["api_behavior"] = json!("teleport");
        route.to_string()
    })
    .await;
    gateway.process.says("`route/other` cannot be read").await;
    gateway.reaches(&site, "Down").await;
    gateway.shows(&other, "stays_up_because", "unreadable_record").await;
    assert_eq!(platform.counts(&other), (0, 0));
    gateway.ok("DELETE /routes/other", Value::Null).await;
    platform.reaches(&other, (0, 1)).await;
}

#[tokio::test]
async fn an_app_whose_record_is_unreadable_wakes_and_stays_up_until_it_is_reset() {
    let (platform, site, mut gateway) = stage(shop(), json!({})).await;
    gateway.reaches(&site, "Down").await;
    let key = format!("app/{}", site.id);
    rewrite(&mut gateway, &key, |_| r#"{"status":"Dreaming"}"#.to_owned()).await;
    gateway.reaches(&site, "Down").await;
    gateway.serves(&site).await;
    gateway.shows(&site, "stays_up_because", "unreadable_record").await;
    assert!(warnings(&gateway).await.contains(&key));
    let copy = store_of(&gateway).scan("set-aside/").await.unwrap();
    assert_eq!(copy[0].value.as_deref(), Some(r#"{"status":"Dreaming"}"#));
    gateway.act(&site, "_reset").await;
    platform.reaches(&site, (1, 2)).await;
}

#[tokio::test]
async fn an_unreadable_kill_switch_stops_nothing_until_it_is_deleted() {
    let (platform, site, mut gateway) = stage(shop(), patient()).await;
    gateway.setup.config["routes"] = json!([site.route(json!({}))]);
    gateway.setup.write();
    rewrite(&mut gateway, "kill-switch", |_| "{\"enab".to_owned()).await;
    gateway.shows(&site, "stays_up_because", "unreadable_record").await;
    assert_eq!(gateway.call("DELETE /unreadable-records?key=lease", Value::Null).await.0, 404);
    gateway.ok("DELETE /unreadable-records?key=kill-switch", Value::Null).await;
    gateway.reaches(&site, "Down").await;
    assert_eq!(platform.counts(&site), (0, 1));
}

#[tokio::test]
async fn a_leader_that_was_paused_through_a_restore_reads_everything_again() {
    let server = Postgres::start();
    let (_platform, _site, gateway) =
        stage_with(shop(), patient(), json!({ "store": server.url() })).await;
    server.sql("CREATE TABLE backup AS SELECT * FROM reaper_records");
    gateway.ok("PUT /kill-switch", json!({ "enabled": true })).await;
    gateway.process.signal("STOP");
    // Other leaders have written so much since that the revision has not gone back.
    server.sql(
        "DELETE FROM reaper_records; INSERT INTO reaper_records SELECT * FROM backup;
         UPDATE reaper_head SET revision = revision + 100",
    );
    sleep(secs(4)).await;
    gateway.process.signal("CONT");
    until("the switch is off", async || gateway.read("/kill-switch").await["enabled"] == false)
        .await;
}

#[tokio::test]
async fn a_store_whose_file_was_deleted_counts_as_failed() {
    let (_platform, site, gateway) = stage(shop(), patient()).await;
    std::fs::remove_file(gateway.setup.folder.path().join("reaper.db")).unwrap();
    let (status, answer) = gateway.call("PUT /kill-switch", json!({ "enabled": true })).await;
    assert_eq!(status, 503, "{answer}");
    assert!(warnings(&gateway).await.contains("was deleted or replaced"));
    gateway.serves(&site).await;
}
