//! Crashes, restarts, reloads, and a store that fails.

use std::{fs, time::Instant};

use crate::prelude::*;

#[tokio::test]
async fn a_kill_in_mid_wake_sends_no_second_start() {
    let (platform, site, mut gateway) =
        stage(App { boot_time: secs(4), ..shop().stopped() }, patient()).await;
    platform.set_fault(Some(Fault::CommandsSlow(secs(600))));
    gateway.act(&site, "_wake").await;
    platform.reaches(&site, (1, 0)).await;
    gateway.crash_and_restart().await;
    gateway.serves(&site).await;
    assert_eq!(platform.counts(&site), (1, 0));
}

#[tokio::test]
async fn a_kill_in_mid_stop_sends_no_second_stop() {
    let (platform, site, mut gateway) =
        stage(App { stop_time: secs(3), ..shop() }, json!({})).await;
    platform.set_fault(Some(Fault::CommandsSlow(secs(600))));
    platform.reaches(&site, (0, 1)).await;
    gateway.crash_and_restart().await;
    platform.set_fault(None);
    assert_ne!(gateway.status(&site).await, "Up");
    gateway.serves(&site).await;
    assert_eq!(platform.counts(&site), (1, 1));
}

#[tokio::test]
async fn a_kill_during_a_sleep_loses_nothing_and_counts_it_once() {
    let (platform, site, mut gateway) = stage(shop(), patient()).await;
    gateway.act(&site, "_reap").await;
    gateway.reaches(&site, "Down").await;
    let savings = format!("/apps/{}/savings", site.id);
    let history = format!("/apps/{}/history", site.id);
    let since = gateway.read(&savings).await["current"]["since"].clone();
    let before = gateway.read(&history).await;
    gateway.crash_and_restart().await;
    assert_eq!(
        (gateway.status(&site).await.as_str(), gateway.read(&history).await),
        ("Down", before)
    );
    gateway.serves(&site).await;
    gateway.crash_and_restart().await;
    let savings = gateway.read(&savings).await;
    assert_eq!(
        json!([savings["sleeps"], savings["current"], savings["last_sleep"]["from"]]),
        json!([1, null, since])
    );
    assert_eq!(platform.counts(&site), (1, 1));
}

#[tokio::test]
async fn a_kill_loses_no_traffic() {
    let (platform, site, mut gateway) = stage(shop(), json!({ "grace_period": 6 })).await;
    sleep(secs(4)).await;
    gateway.serves(&site).await;
    let last_request = Instant::now();
    gateway.crash_and_restart().await;
    platform.reaches(&site, (0, 1)).await;
    assert!(platform.commands(&site.id).stops[0] >= last_request + secs(6));
}

#[tokio::test]
async fn an_orderly_restart_finishes_requests_and_keeps_the_timer() {
    let (platform, site, mut gateway) = stage(shop(), patient()).await;
    let stream = gateway.get(&site, "/ticks/8").await;
    let (text, ()) = tokio::join!(stream.text(), gateway.terminate());
    assert_eq!(text.unwrap().matches("tick").count(), 8);
    let mut gateway = gateway.setup.start().await;
    let before = gateway.app(&site).await;
    assert_eq!(before["reap_at"], before["last_access"].as_i64().unwrap() + 3_600_000);
    gateway.terminate().await;
    let gateway = gateway.setup.start().await;
    assert_eq!(gateway.app(&site).await["reap_at"], before["reap_at"]);
    assert_eq!(
        (
            gateway.read("/overview").await["nodes"].as_array().unwrap().len(),
            platform.counts(&site)
        ),
        (1, (0, 0))
    );
}

#[tokio::test]
async fn a_bad_reload_changes_nothing_and_a_removed_route_is_released() {
    let (platform, site, mut gateway) =
        stage_with(shop(), json!({}), json!({ "tuning": { "release_after": 2 } })).await;
    gateway.reaches(&site, "Down").await;
    gateway.setup.config["routes"][0]["reaper"]["grace_period"] = json!(-1);
    gateway.setup.write();
    gateway.process.says("route `shop`: reaper.grace_period: expected whole seconds").await;
    gateway.process.signal("HUP");
    until("SIGHUP is heard", async || {
        gateway.process.log().matches("stay as they were").count() == 2
    })
    .await;
    assert_eq!(gateway.status(&site).await, "Down");

    gateway.setup.config["routes"] = json!([]);
    let removed = Instant::now();
    gateway.setup.write();
    until("it is forgotten", async || gateway.read("/apps").await == json!([])).await;
    assert_eq!(
        (platform.counts(&site), gateway.get(&site, "/").await.status().as_u16()),
        ((1, 1), 404)
    );
    assert!(platform.commands(&site.id).starts[0] >= removed + secs(2));
    assert_eq!(gateway.read(&format!("/apps/{}/savings", site.id)).await["sleeps"], 1);
}

#[tokio::test]
async fn a_route_that_is_switched_off_in_the_file_starts_its_app_at_once() {
    let (platform, site, mut gateway) =
        stage_with(shop(), json!({}), json!({ "tuning": { "release_after": 3600 } })).await;
    gateway.reaches(&site, "Down").await;
    gateway.setup.config["routes"][0]["reaper"]["enabled"] = json!(false);
    gateway.setup.write();
    platform.reaches(&site, (1, 1)).await;
}

#[tokio::test]
async fn a_damaged_store_is_refused_and_left_as_it_is() {
    let setup = Setup::new(&Platform::new().await, json!({}));
    let file = setup.folder.path().join("reaper.db");
    let garbage = "not a database, but someone's notes\n".repeat(200);
    fs::write(&file, &garbage).unwrap();
    let mut process = setup.spawn();
    assert!(!process.exit().await.success());
    assert!(process.log().contains("the store is damaged") && process.log().contains("reaper.db"));
    assert_eq!(fs::read_to_string(file).unwrap(), garbage);
}

/// A limit on the size of files fails writes as a full disk does, and needs no privilege.
#[tokio::test]
async fn with_no_room_to_write_awake_apps_are_served_and_nothing_is_lost() {
    let (platform, site, mut gateway) = stage(shop(), patient()).await;
    gateway.ok("PUT /kill-switch", json!({ "enabled": false })).await;
    gateway.terminate().await;
    let mut setup = gateway.setup;
    setup.config["routes"][0]["reaper"] =
        json!({ "app_id": site.id, "grace_period": 1, "waiting_page": "x".repeat(250_000) });
    setup.write();
    let process =
        setup.spawn_under(&["sh", "-c", r#"trap "" XFSZ; ulimit -f 200; exec "$0" "$@""#]);
    let mut gateway = Gateway { process, setup };
    gateway.serving().await;
    gateway.process.says("writes to the store fail").await;
    sleep(secs(3)).await;
    gateway.serves(&site).await;
    assert_eq!(platform.counts(&site), (0, 0));

    gateway.crash_and_restart().await;
    assert_eq!(gateway.read("/kill-switch").await["by"], "apikey ops");
    platform.reaches(&site, (0, 1)).await;
}

#[tokio::test]
async fn on_clever_cloud_it_refuses_to_start_without_a_lasting_store_and_anywhere_without_a_token()
{
    let platform = Platform::new().await;
    for (variable, value, complaint) in [
        ("CC_DEPLOYMENT_ID", "1", "POSTGRESQL_ADDON_URI"),
        ("CLEVER_CLOUD_API_TOKEN", "", "is not set"),
    ] {
        let mut setup = Setup::new(&platform, json!({}));
        setup.env.push((variable, value.to_owned()));
        let mut process = setup.spawn();
        assert!(
            !process.exit().await.success() && process.log().contains(complaint),
            "{}",
            process.log()
        );
    }
}
