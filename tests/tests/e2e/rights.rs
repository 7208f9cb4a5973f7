//! Every endpoint, for every kind of caller.

use reaper_tests::gateway::{ADMIN, WORKER};

use crate::prelude::*;

async fn two_teams() -> (Platform, [Site; 2], Gateway) {
    let platform = Platform::new().await;
    let sites = [platform.site(shop()).await, platform.site(App::named("bank")).await];
    let mut setup = Setup::new(&platform, json!({}));
    let route = |site: &Site| {
        let mut route = site.route(patient());
        route["teams"] = json!([site.name]);
        route
    };
    setup.config["routes"] = sites.iter().map(route).collect();
    let keys = [
        ("reader", "default", "shop", "read"),
        ("writer", "*", "shop", "write"),
        ("bank", "default", "bank", "write"),
        ("alien", "other", "*", "write"),
    ];
    for (id, tenant, team, access) in keys {
        let key = json!({ "id": id, "secret": "s", "rights": [{ "tenant": tenant, "teams": [team], "access": access }] });
        setup.config["admin"]["keys"].as_array_mut().unwrap().push(key);
    }
    setup.write();
    platform.change(&sites[0].id, |app| app.domains = vec!["shop.test".into()]);
    let gateway = setup.start().await;
    gateway.shows(&sites[0], "status", "Up").await;
    (platform, sites, gateway)
}

fn as_key(
    gateway: &Gateway,
    (id, secret): (&str, &str),
    call: &str,
    body: &str,
) -> reqwest::RequestBuilder {
    let (method, path) = call.split_once(' ').unwrap();
    let request = gateway
        .client
        .request(method.parse().unwrap(), gateway.admin_url(path))
        .body(body.to_owned());
    if id.is_empty() { request } else { request.basic_auth(id, Some(secret)) }
}

#[tokio::test]
async fn every_endpoint_answers_each_caller_as_its_rights_say() {
    let (_platform, [shop, _], gateway) = two_teams().await;
    let callers = [
        ("", ""),
        (ADMIN.0, "wrong"),
        ("reader", "s"),
        ("writer", "s"),
        ("bank", "s"),
        ("alien", "s"),
        WORKER,
        ADMIN,
    ];
    let anyone = [401, 401, 200, 200, 200, 200, 403, 200];
    let readers = [401, 401, 200, 200, 404, 404, 403, 200];
    let writers = [401, 401, 403, 200, 404, 404, 403, 200];
    let super_admin = [401, 401, 403, 403, 403, 403, 403, 200];
    let nodes = [401, 401, 403, 403, 403, 403, 200, 200];
    let table = [
        ("GET /api/apps", "", anyone),
        ("GET /api/routes", "", anyone),
        ("GET /api/savings", "", anyone),
        ("GET /api/savings.csv", "", anyone),
        ("GET /api/overview", "", anyone),
        ("GET /api/events", "", anyone),
        ("GET /api/openapi.json", "", anyone),
        ("GET /api/apps/{id}", "", readers),
        ("GET /api/apps/{id}/history", "", readers),
        ("GET /api/apps/{id}/savings", "", readers),
        ("GET /api/apps/{id}/advice", "", readers),
        ("GET /api/routes/{id}", "", readers),
        ("POST /api/routes/{id}/_detect", "", writers),
        ("PUT /api/routes/{id}/reaper", "{}", writers),
        ("DELETE /api/routes/{id}/reaper", "", writers),
        ("POST /api/apps/{id}/_wake", "", writers),
        ("POST /api/apps/{id}/_reap", "", [401, 401, 403, 200, 404, 404, 403, 409]),
        ("POST /api/apps/{id}/_reset", "", writers),
        ("PUT /api/routes/{id}", "{}", [401, 401, 403, 403, 403, 403, 403, 409]),
        ("DELETE /api/routes/{id}", "", [401, 401, 403, 403, 404, 404, 403, 409]),
        ("POST /api/_wake_all", "", super_admin),
        ("DELETE /api/unreadable-records?key=lease", "", [401, 401, 403, 403, 403, 403, 403, 404]),
        ("GET /api/cloud/apps", "", super_admin),
        ("GET /api/kill-switch", "", super_admin),
        ("PUT /api/kill-switch", r#"{"enabled":false}"#, super_admin),
        ("PUT /api/cluster/access", "{}", nodes),
        ("GET /api/cluster/changes?since=0", "", nodes),
        ("POST /api/cluster/report", "{}", [401, 401, 403, 403, 403, 403, 400, 400]),
        ("GET /metrics", "", super_admin),
        ("GET /healthz", "", [200; 8]),
        ("GET /", "", anyone),
        ("GET /routes/{id}", "", readers),
        ("GET /routes/{id}/preview", "", readers),
        (
            "POST /routes/{id}/act",
            "do=wake",
            writers.map(|status| if status == 200 { 303 } else { status }),
        ),
        (
            "POST /routes/{id}/settings",
            "do=save",
            writers.map(|status| if status == 200 { 303 } else { status }),
        ),
        ("POST /kill-switch", "enabled=false", [401, 401, 403, 403, 403, 403, 403, 303]),
        ("POST /wake-all", "", [401, 401, 403, 403, 403, 403, 403, 303]),
    ];
    for (call, body, expected) in table {
        let call =
            call.replace("{id}", if call.contains("/apps/") { shop.id.as_str() } else { "shop" });
        for (key, expected) in callers.into_iter().zip(expected) {
            let status = as_key(&gateway, key, &call, body).send().await.unwrap().status();
            let is_past_wrong_tries = expected == 401 && status == 429;
            assert!(status == expected || is_past_wrong_tries, "{call} as {key:?}: {status}");
        }
    }
    for (path, methods) in gateway.read("/openapi.json").await["paths"].as_object().unwrap() {
        for method in methods.as_object().unwrap().keys().filter(|&key| key != "parameters") {
            let call = format!("{} /api{path}", method.to_uppercase());
            assert!(
                table.iter().any(|row| row.0.split('?').next() == Some(&call)),
                "{call} is not in the table"
            );
        }
    }
}

#[tokio::test]
async fn another_teams_app_is_out_of_sight_and_out_of_reach() {
    let (_platform, [shop, bank], gateway) = two_teams().await;
    let writer = async |call: &str, body: Value| {
        as_key(&gateway, ("writer", "s"), call, &body.to_string()).send().await.unwrap()
    };
    let mut events = writer("GET /api/events", json!({})).await;
    gateway.act(&bank, "_reap").await;
    gateway.reaches(&bank, "Down").await;
    for path in ["/api/apps", "/api/routes", "/api/savings.csv", "/"] {
        let text = writer(&format!("GET {path}"), json!({})).await.text().await.unwrap();
        assert!(!text.contains("bank") && !text.contains(bank.id.as_str()), "{path}");
    }
    assert_eq!(
        writer("GET /api/savings", json!({})).await.json::<Value>().await.unwrap()["asleep"],
        0
    );
    assert_eq!(
        writer("GET /api/overview", json!({})).await.json::<Value>().await.unwrap()["counts"]["Down"],
        0
    );

    let edit = async |config: Value| {
        writer("PUT /api/routes/shop/reaper", json!({ "config": config })).await.status()
    };
    assert_eq!(edit(json!({ "app_id": bank.id })).await, 403);
    assert_eq!(edit(json!({ "app_id": shop.id, "needs": [bank.id] })).await, 403);
    // What a super admin has it need, it may keep needing, but not take over.
    gateway.ok("PUT /routes/shop/reaper", json!({ "config": { "needs": [bank.id] } })).await;
    assert_eq!(edit(json!({ "needs": [bank.id], "grace_period": 99 })).await, 200);
    assert_eq!(edit(json!({ "app_id": bank.id })).await, 403);
    assert_eq!(writer(&format!("POST /api/apps/{}/_reap", bank.id), json!({})).await.status(), 404);

    gateway.serves(&shop).await;
    let seen_by_bank = as_key(&gateway, ("bank", "s"), &format!("GET /api/apps/{}", bank.id), "")
        .send()
        .await
        .unwrap();
    assert_eq!(gateway.app(&bank).await["woken_by"]["route"], "shop");
    assert_eq!(seen_by_bank.json::<Value>().await.unwrap()["woken_by"], Value::Null);

    assert_eq!(
        writer("PUT /api/routes/shop/reaper", json!({ "enabled": false })).await.status(),
        200
    );
    assert_eq!(
        writer(&format!("GET /api/apps/{}/history", shop.id), json!({})).await.status(),
        200
    );
    assert_eq!(writer("DELETE /api/routes/shop/reaper", json!({})).await.status(), 200);
    gateway.act(&shop, "_reset").await;
    let mut heard = String::new();
    while !heard.contains(shop.id.as_str()) {
        heard += std::str::from_utf8(&events.chunk().await.unwrap().unwrap()).unwrap();
    }
    assert!(!heard.contains(bank.id.as_str()));
}

#[tokio::test]
async fn a_page_on_another_site_cannot_trigger_an_action() {
    let (platform, site, gateway) = stage(shop(), patient()).await;
    for call in [format!("POST /api/apps/{}/_reap", site.id), "POST /routes/shop/act".to_owned()] {
        for (name, value) in [
            ("origin", "https://other.test"),
            ("origin", "null"),
            ("sec-fetch-site", "cross-site"),
            ("sec-fetch-site", "same-site"),
        ] {
            let response =
                as_key(&gateway, ADMIN, &call, "do=reap").header(name, value).send().await.unwrap();
            assert_eq!(response.status(), 403, "{call} with {name}: {value}");
        }
    }
    assert_eq!(platform.counts(&site), (0, 0));
}
