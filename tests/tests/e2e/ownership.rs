//! The reaper starts only what it stopped, unless someone asks for it.

use crate::prelude::*;

#[tokio::test]
async fn in_dry_run_an_app_that_its_owner_stopped_is_started_only_by_an_admin() {
    for (config, own) in [(json!({ "dry_run": true }), json!(null)), (json!({}), json!(true))] {
        let platform = Platform::new().await;
        let visited = platform.site(App::named("visited").stopped()).await;
        let ranged = platform.site(App::named("ranged").stopped()).await;
        let deleted = platform.site(App::named("deleted").stopped()).await;
        let always =
            json!({ "must_be_up_at": [{ "start": "0:00", "end": "24:00" }], "dry_run": own });
        let mut config = config;
        config["routes"] = json!([visited.route(json!({ "dry_run": own })), ranged.route(always)]);
        let gateway = Gateway::start(&platform, config).await;
        gateway.ok("PUT /routes/deleted", deleted.route(json!({ "dry_run": own }))).await;
        for site in [&visited, &ranged, &deleted] {
            gateway.shows(site, "status", "Down").await;
        }
        assert_eq!(gateway.get(&visited, "/").await.status(), 404);
        gateway.ok("DELETE /routes/deleted", Value::Null).await;
        gateway.ok("POST /_wake_all", Value::Null).await;
        sleep(secs(3)).await;
        assert_eq!([&visited, &ranged, &deleted].map(|site| platform.counts(site)), [(0, 0); 3]);

        assert_eq!(gateway.act(&visited, "_wake?wait=true").await.0, 200);
        gateway.shows(&visited, "stays_up_because", "dry_run").await;
    }
}

#[tokio::test]
async fn a_release_and_wake_all_leave_alone_what_someone_else_stopped() {
    let (platform, site, gateway) = stage(shop().stopped(), patient()).await;
    assert_eq!(gateway.ok("POST /_wake_all", Value::Null).await, json!([]));
    gateway.ok("PUT /routes/shop/reaper", json!({ "enabled": false })).await;
    until("it is released", async || gateway.read("/apps").await == json!([])).await;
    assert_eq!(platform.counts(&site), (0, 0));
}

#[tokio::test]
async fn an_app_may_sleep_after_a_failed_push_and_wakes_on_the_commit_that_ran() {
    let platform = Platform::with(Quirks::contrary()).await;
    let site = platform.site(App { broken: true, ..shop() }).await;
    platform.deploy(&site.id);
    platform.change(&site.id, |app| app.broken = false);
    let gateway =
        Gateway::before(&platform, &site, json!({ "after_failed_deploy": "sleep" })).await;
    gateway.reaches(&site, "Down").await;
    gateway.serves(&site).await;
    assert_eq!(platform.commands(&site.id).commits, [Some("0".repeat(40))]);
}
