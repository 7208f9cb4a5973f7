//! What ends an edit, and what does not.

use crate::prelude::*;

async fn reload(gateway: &mut Gateway, change: impl FnOnce(&mut Value)) {
    change(&mut gateway.setup.config);
    gateway.setup.write();
    gateway.process.signal("HUP");
    // Long enough for an edit that has ended to be marked so.
    sleep(secs(3)).await;
}

fn as_team(gateway: &Gateway, team: &str, method: Method, path: &str) -> reqwest::RequestBuilder {
    gateway
        .client
        .request(method, gateway.admin_url(&format!("/api{path}")))
        .basic_auth(team, Some("s"))
}

fn with_team_keys() -> Value {
    let key = |team| json!({ "id": team, "secret": "s", "rights": [{ "tenant": "default", "teams": [team], "access": "write" }] });
    let (id, secret) = reaper_tests::gateway::ADMIN;
    json!({ "admin": { "keys": [key("default"), key("bank"), { "id": id, "secret": secret, "super_admin": true }] } })
}

#[tokio::test]
async fn a_change_of_the_defaults_ends_no_edit() {
    let (_platform, site, mut gateway) = stage(shop(), patient()).await;
    gateway.ok("PUT /routes/shop/reaper", json!({ "config": { "grace_period": 70 } })).await;
    reload(&mut gateway, |config| config["defaults"] = json!({ "fail_timeout": 77 })).await;
    assert_eq!(gateway.app(&site).await["grace_period"], 70_000);
}

#[tokio::test]
async fn a_disable_outlasts_every_change_but_that_of_the_routes_own_switch() {
    let (_platform, _site, mut gateway) = stage(shop(), patient()).await;
    let in_force = async |gateway: &Gateway| {
        let reaper = gateway.read("/routes/shop").await["reaper"].take();
        json!([
            reaper["enabled"],
            reaper["config"]["grace_period"],
            reaper["config"]["fail_timeout"]
        ])
    };
    gateway.ok("PUT /routes/shop/reaper", json!({ "enabled": false })).await;
    reload(&mut gateway, |config| config["defaults"] = json!({ "fail_timeout": 77 })).await;
    assert_eq!(in_force(&gateway).await, json!([false, 3600, 77]));
    reload(&mut gateway, |config| config["routes"][0]["reaper"]["grace_period"] = json!(80)).await;
    assert_eq!(in_force(&gateway).await, json!([false, 80, 77]));
    for enabled in [false, true] {
        reload(&mut gateway, |config| config["routes"][0]["reaper"]["enabled"] = json!(enabled))
            .await;
    }
    assert_eq!(in_force(&gateway).await, json!([true, 80, 77]));
}

#[tokio::test]
async fn a_change_of_targets_ends_an_edit_with_a_warning() {
    let (platform, site, mut gateway) = stage(shop(), patient()).await;
    gateway
        .ok(
            "PUT /routes/shop/reaper",
            json!({ "config": { "app_id": site.id, "grace_period": 70 } }),
        )
        .await;
    let other = platform.site(App::named("other")).await;
    reload(&mut gateway, |config| config["routes"][0]["targets"] = json!([other.url])).await;
    assert_eq!(gateway.read("/routes/shop").await["origin"], "declared");
    assert_eq!(gateway.read("/overview").await["warnings"][0]["kind"], "edit_ended");
    let page = gateway.page("/routes/shop").await;
    assert!(page.contains("has ended"));
}

#[tokio::test]
async fn an_edit_goes_with_its_route_and_gives_the_next_owner_of_the_id_nothing() {
    let platform = Platform::new().await;
    let site = platform.site(shop()).await;
    let bare =
        |team| json!([{ "id": "r", "domains": "r.test", "targets": site.url, "teams": team }]);
    let mut config = with_team_keys();
    config["routes"] = bare("bank");
    let mut gateway = Gateway::start(&platform, config).await;
    for next_team in ["bank", "default"] {
        gateway.ok("PUT /routes/r/reaper", json!({ "config": { "app_id": site.id } })).await;
        reload(&mut gateway, |config| config["routes"] = json!([])).await;
        reload(&mut gateway, |config| config["routes"] = bare(next_team)).await;
        assert_eq!(gateway.read("/routes/r").await["origin"], "declared");
    }
    let stop = as_team(&gateway, "default", Method::POST, &format!("/apps/{}/_reap", site.id));
    assert_eq!(stop.send().await.unwrap().status(), 404);
}

#[tokio::test]
async fn the_savings_of_a_disabled_route_move_with_it_to_another_team() {
    let (_platform, site, mut gateway) = stage_with(shop(), json!({}), with_team_keys()).await;
    gateway.reaches(&site, "Down").await;
    gateway.ok("PUT /routes/shop/reaper", json!({ "enabled": false })).await;
    until("it is released", async || gateway.read("/apps").await == json!([])).await;
    let moved = |config: &mut Value| config["routes"][0]["teams"] = json!(["bank"]);
    let removed = |config: &mut Value| config["routes"] = json!([]);
    for change in [moved, removed] {
        reload(&mut gateway, change).await;
        for (team, status) in [("default", 404), ("bank", 200)] {
            let savings =
                as_team(&gateway, team, Method::GET, &format!("/apps/{}/savings", site.id));
            assert_eq!(savings.send().await.unwrap().status(), status, "{team}");
        }
    }
}
