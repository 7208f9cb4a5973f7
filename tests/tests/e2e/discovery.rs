//! Routes that come and go with their apps.

use reaper_tests::gateway::WORKER;

use crate::prelude::*;

/// An app that is served already, but that the API shows only once it is `created`.
async fn review_app(platform: &Platform, app: App) -> Site {
    let mut site = platform.site(App { deleted: true, ..app }).await;
    site.name = site.name.to_lowercase();
    site
}

fn create(platform: &Platform, site: &Site) {
    platform.change(&site.id, |app| app.deleted = false);
}

async fn discovering(
    platform: &Platform,
    site: &Site,
    mut rule: Value,
    mut config: Value,
) -> (Gateway, Webhook) {
    let hook = Webhook::start().await;
    let usual = json!({ "domain": "{name}.test", "target": site.url, "reaper": { "grace_period": 2, "ready_delay": 0 } });
    let patch = std::mem::replace(&mut rule, usual);
    reaper_tests::merge(&mut rule, patch);
    let shared =
        json!({ "discover": [rule], "alert_webhook": hook.url, "tuning": { "resend_after": 3 } });
    reaper_tests::merge(&mut config, shared);
    (Gateway::start(platform, config).await, hook)
}

async fn has_routes(gateway: &Gateway, expected: &[&str]) {
    until(&format!("the routes are {expected:?}"), async || {
        let routes = gateway.read("/routes").await;
        routes.as_array().unwrap().iter().map(|route| &route["id"]).eq(expected)
    })
    .await;
}

#[tokio::test]
async fn a_review_app_is_created_used_and_deleted_with_no_call_to_the_reaper() {
    let platform = Platform::new().await;
    let site = review_app(&platform, App::named("shop-PR-7")).await;
    platform.add(shop());
    let (leader, hook) = discovering(
        &platform,
        &site,
        json!({ "match": "shop-PR-*", "teams": ["shop"] }),
        json!({}),
    )
    .await;
    let link = json!({ "leaders": [leader.admin_url("/api")], "id": WORKER.0, "secret": WORKER.1 });
    let worker = Gateway::start(&platform, json!({ "worker": link })).await;
    assert_eq!(worker.get(&site, "/").await.status(), 404);

    create(&platform, &site);
    worker.reaches(&site, "Down").await;
    worker.serves(&site).await;
    leader.serves(&site).await;
    let route = &leader.read("/routes").await[0];
    assert_eq!(
        json!([route["id"], route["origin"], route["teams"]]),
        json!(["shop-pr-7", "discovered", ["shop"]])
    );
    platform.reaches(&site, (1, 2)).await;
    worker.reaches(&site, "Down").await;

    platform.change(&site.id, |app| app.deleted = true);
    until("its route has gone", async || {
        worker.get_with(&site, "/", ("clevercloud-reaper", "status")).await.status() == 404
    })
    .await;
    until("it is forgotten", async || leader.read("/apps").await == json!([])).await;
    sleep(secs(3)).await;
    assert_eq!((hook.posts(), platform.counts(&site)), (vec![], (1, 2)));
    assert_eq!(leader.read("/apps/shop-PR-7/savings").await["sleeps"], 2);
}

#[tokio::test]
async fn an_app_that_loses_its_tag_is_released_and_one_can_be_edited_or_disabled() {
    let platform = Platform::new().await;
    let site = platform.site(App { tags: vec!["reaper".into()], ..shop() }).await;
    let (gateway, _hook) =
        discovering(&platform, &site, json!({ "tag": "reaper" }), json!({})).await;
    gateway.reaches(&site, "Down").await;
    assert_eq!(gateway.call("DELETE /routes/shop", Value::Null).await.0, 409);
    gateway.ok("PUT /routes/shop/reaper", json!({ "enabled": false })).await;
    platform.reaches(&site, (1, 1)).await;
    sleep(secs(3)).await;
    gateway.serves(&site).await;

    let edit = json!({ "enabled": true, "config": { "grace_period": 1 } });
    let route = gateway.ok("PUT /routes/shop/reaper", edit).await;
    assert_eq!(json!([route["origin"], route["app_id"]]), json!(["discovered", site.id]));
    gateway.reaches(&site, "Down").await;
    assert_eq!(gateway.app(&site).await["grace_period"], 1000);
    platform.change(&site.id, |app| app.tags.clear());
    platform.reaches(&site, (2, 2)).await;
    has_routes(&gateway, &[]).await;
}

#[tokio::test]
async fn no_outage_restart_or_lost_organisation_removes_a_route() {
    let platform = Platform::new().await;
    let site = platform.site(shop()).await;
    let (mut gateway, hook) =
        discovering(&platform, &site, json!({ "match": "*" }), json!({})).await;
    gateway.reaches(&site, "Down").await;
    platform.set_fault(Some(Fault::Down));
    gateway.crash_and_restart().await;
    sleep(secs(5)).await;
    assert_eq!(gateway.status(&site).await, "Down");

    platform.set_fault(Some(Fault::OrganisationLeft));
    hook.gets(&["owner_out_of_sight"]).await;
    sleep(secs(8)).await;
    has_routes(&gateway, &["shop"]).await;
    platform.set_fault(None);
    hook.gets(&["owner_out_of_sight", "recovered"]).await;
    gateway.reaches(&site, "Down").await;
    gateway.serves(&site).await;
}

#[tokio::test]
async fn a_tag_gives_no_power_over_an_app_that_another_route_has() {
    let platform = Platform::new().await;
    let tagged = |name: &str| App {
        tags: vec!["reaper".into()],
        domains: vec![format!("{name}.cleverapps.io")],
        ..App::named(name)
    };
    let site = platform.site(tagged("free")).await;
    let [disabled, needed, _, own, _] =
        ["disabled", "needed", "by-name", "gateway", "twin"].map(|name| platform.add(tagged(name)));
    let routes = json!([
        { "id": "a", "domains": ["a.test"], "targets": ["http://127.0.0.1:1"], "reaper": { "enabled": false, "app_id": disabled, "needs": needed } },
        { "id": "twin", "domains": ["b.test"], "targets": ["https://by-name.cleverapps.io"] },
    ]);
    let rule = json!({ "tag": "reaper", "domain": "{name}.test", "target": site.url });
    let mut setup = Setup::new(&platform, json!({ "routes": routes, "discover": [rule] }));
    setup.env.push(("APP_ID", own.to_string()));
    let gateway = setup.start().await;
    has_routes(&gateway, &["a", "free", "twin"]).await;
    let warning = &gateway.read("/overview").await["warnings"][0];
    assert!(
        warning["message"].as_str().unwrap().contains("another route has the id `twin`"),
        "{warning}"
    );

    let stored =
        json!({ "domains": ["free.test"], "targets": [site.url], "reaper": { "app_id": site.id } });
    gateway.ok("PUT /routes/stored", stored).await;
    assert_eq!(gateway.app(&site).await["routes"], json!(["stored"]));
}

#[tokio::test]
async fn a_visit_that_bypassed_the_gateway_counts_for_one_grace_period() {
    let platform = Platform::new().await;
    let site = platform.site(App { domains: vec!["pr.cleverapps.io".into()], ..shop() }).await;
    let visit = Logged::get("pr.cleverapps.io", "/orders", secs(3600));
    platform.log(&site.id, [visit]);
    let (_gateway, hook) =
        discovering(&platform, &site, json!({ "match": "shop" }), json!({})).await;
    platform.reaches(&site, (0, 1)).await;
    assert!(hook.posts().is_empty());
}

#[tokio::test]
async fn deleting_a_sleeping_app_with_a_stored_route_is_no_alert() {
    let platform = Platform::new().await;
    let site = platform.site(shop()).await;
    let hook = Webhook::start().await;
    let gateway = Gateway::start(
        &platform,
        json!({ "alert_webhook": hook.url, "tuning": { "resend_after": 2 } }),
    )
    .await;
    gateway.ok("PUT /routes/shop", site.route(json!({}))).await;
    gateway.reaches(&site, "Down").await;
    platform.change(&site.id, |app| app.deleted = true);
    gateway.shows(&site, "status", "WaitingForInit").await;
    sleep(secs(3)).await;
    assert_eq!((hook.posts(), platform.counts(&site)), (vec![], (0, 1)));
}
