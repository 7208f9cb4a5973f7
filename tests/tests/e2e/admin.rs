//! The admin API, webhooks and metrics.

use std::sync::Arc;

use axum::{Json, Router, http::StatusCode, routing::post};
use futures_util::StreamExt;
use parking_lot::Mutex;
use reaper_clevercloud::simulator::ORGANISATION;
use reaper_tests::gateway::ADMIN;

use crate::prelude::*;

/// Runs a script as a shell would, with `$REAPER`, `$AUTH` and these variables.
async fn shell(
    gateway: &Gateway,
    prefix: &str,
    variables: &[(&str, &str)],
    script: &str,
) -> String {
    let mut shell = tokio::process::Command::new("sh");
    shell.args(["-ec", script]).envs(variables.iter().copied()).env("no_proxy", "*");
    let output = shell
        .env("REAPER", gateway.admin_url(prefix))
        .env("AUTH", format!("{}:{}", ADMIN.0, ADMIN.1))
        .output()
        .await
        .unwrap();
    assert!(output.status.success(), "{script}: {output:?}");
    String::from_utf8(output.stdout).unwrap()
}

/// Checks that each of `fields` has the type, and that there is such a field.
fn typed(object: &Value, is: fn(&Value) -> bool, fields: &str) {
    for field in fields.split(' ') {
        assert!(object.get(field).is_some_and(is), "{field} in {object}");
    }
}

#[tokio::test]
async fn scripts_written_for_the_otoroshi_plugin_work() {
    let settings = json!({ "grace_period": 3600, "fail_timeout": 900 });
    let (_platform, site, gateway) =
        stage(App { min: (2, "M"), max: (4, "L"), ..shop() }, settings).await;
    let curl = async |arguments: &str| -> Value {
        let prefix = "/api/extensions/cloud-apim/extensions/clevercloud-reaper";
        let output = shell(
            &gateway,
            prefix,
            &[("APP", site.id.as_str())],
            &format!("curl -u $AUTH {arguments}"),
        )
        .await;
        serde_json::from_str(&output).unwrap()
    };
    let reaped = curl("-X POST $REAPER/apps/$APP/_reap").await;
    assert_eq!(
        json!([reaped["status"], reaped["cause"]]),
        json!(["WaitingForShutdown", "put to sleep by apikey ops"])
    );
    assert_eq!(gateway.act(&site, "_reap").await.0, 409);
    gateway.reaches(&site, "Down").await;
    typed(&curl("$REAPER/apps/$APP/savings").await["current"], Value::is_number, "since saved");
    let savings = curl("$REAPER/savings").await;
    typed(&savings, Value::is_f64, "total today this_month this_year");
    let counted = ["enabled", "currency", "asleep", "saving_per_hour", "apps_with_cost"]
        .map(|field| &savings[field]);
    assert_eq!(json!(counted), json!([true, "EUR", 1, 0.2111, 1]));
    for (series, label, length, label_length) in
        [("last_30_days", "date", 30, 10), ("last_12_months", "month", 12, 7)]
    {
        let labels: Vec<_> = savings[series]
            .as_array()
            .unwrap()
            .iter()
            .map(|item| item[label].as_str().unwrap())
            .collect();
        assert!(
            labels.len() == length && labels.is_sorted() && labels[0].len() == label_length,
            "{labels:?}"
        );
        typed(&savings[series][0], Value::is_f64, "saved");
    }

    assert_eq!(curl("-X POST $REAPER/apps/$APP/_wake").await["status"], "WaitingForUp");
    gateway.serves(&site).await;
    until("the access is reported", async || gateway.app(&site).await["last_access"].is_i64())
        .await;
    assert_eq!(curl("-X POST $REAPER/apps/$APP/_wake").await["status"], "Up");
    for app in [curl("$REAPER/apps").await[0].clone(), curl("$REAPER/apps/$APP").await] {
        typed(
            &app,
            Value::is_i64,
            "last_status_update last_up_at last_down_at action_at last_check_at last_access reap_at",
        );
        typed(&app, Value::is_string, "clever_state");
        typed(&app, Value::is_null, "error_cause");
        let fixed = [
            "app_id",
            "status",
            "owner_id",
            "name",
            "cause",
            "routes",
            "grace_period",
            "fail_timeout",
        ]
        .map(|field| &app[field]);
        assert_eq!(
            json!(fixed),
            json!([
                site.id,
                "Up",
                ORGANISATION,
                "shop",
                "the app is up",
                ["shop"],
                3_600_000,
                900_000
            ])
        );
    }
    let history = curl(r#""$REAPER/apps/$APP/history?page=1&page_size=20""#).await;
    let latest = json!({ "app_id": site.id, "from": "WaitingForUp", "to": "Up", "cause": "the app is up", "at": history[0]["at"].as_i64() });
    assert_eq!((&history[0], history.as_array().unwrap().len()), (&latest, 5));
    assert_eq!(
        curl(r#""$REAPER/apps/$APP/history?page=3&page_size=2""#).await,
        json!([history[4]])
    );

    let mut savings = curl("$REAPER/apps/$APP/savings").await;
    assert!(savings["cost"].as_object_mut().unwrap().remove("refreshed_at").unwrap().is_i64());
    let cost = json!({
        "zone": "par", "min_flavor": "M", "min_instances": 2, "hourly_min": 0.2111,
        "max_flavor": "L", "max_instances": 4, "hourly_max": 0.8444,
    });
    let fixed =
        ["enabled", "app_id", "currency", "cost", "sleeps", "current"].map(|field| &savings[field]);
    assert_eq!(json!(fixed), json!([true, site.id, "EUR", cost, 1, null]));
    typed(&savings, Value::is_f64, "total slept_hours today this_month this_year");
    typed(&savings["last_sleep"], Value::is_i64, "from to");
    typed(&savings["last_sleep"], Value::is_f64, "hours hourly saved");
    typed(&savings["last_30_days"][29], Value::is_string, "date");

    curl(r#"-X PUT $REAPER/cluster/access -d "{\"$APP\": 99999999999999}""#).await;
    let app = gateway.app(&site).await;
    assert!(app["last_access"].as_i64().unwrap() < app["last_check_at"].as_i64().unwrap() + 60_000);
    assert_eq!(curl("-X POST $REAPER/apps/$APP/_reset").await["status"], "WaitingForInit");
    let by_headers =
        gateway.client.get(gateway.admin_url("/api/apps")).header("Otoroshi-Client-Id", ADMIN.0);
    assert_eq!(
        by_headers.header("Otoroshi-Client-Secret", ADMIN.1).send().await.unwrap().status(),
        200
    );
}

#[tokio::test]
async fn the_review_app_recipe_in_the_docs_works() {
    let docs = include_str!("../../../docs/admin-api.md");
    let recipe = docs
        .split("```sh\n")
        .find_map(|block| block.strip_prefix("# Review app"))
        .unwrap()
        .split("```")
        .next()
        .unwrap();
    let steps: Vec<_> = recipe.split("\ncurl").skip(1).map(|step| format!("curl{step}")).collect();
    let platform = Platform::new().await;
    let site = platform.site(App::named("pr-42").stopped()).await;
    let gateway = Gateway::start(&platform, json!({ "defaults": { "grace_period": "2h" } })).await;
    let variables = [("APP", site.id.as_str()), ("TARGET", &site.url), ("DOMAIN", "pr-42.test")];
    shell(&gateway, "/api", &variables, &steps[..2].join("\n")).await;
    assert!(platform.answering_since(&site.id).is_some());
    gateway.serves(&site).await;
    assert_eq!(gateway.app(&site).await["grace_period"], 7_200_000);
    shell(&gateway, "/api", &variables, &steps[2..].join("\n")).await;
    assert_eq!((steps.len(), gateway.get(&site, "/").await.status().as_u16()), (3, 404));
    until("it is forgotten", async || gateway.read("/apps").await == json!([])).await;
}

#[tokio::test]
async fn bad_input_gets_a_clear_4xx_and_changes_nothing() {
    let (_platform, site, gateway) = stage(shop(), patient()).await;
    let before = gateway.read("/routes").await;
    let app = format!("/apps/{}", site.id);
    let huge = format!("\"{}\"", "x".repeat(1 << 20));
    for (method, path, body, status, complaint) in [
        ("PUT", "/routes/shop/reaper", "{", 400, "cannot be read"),
        (
            "PUT",
            "/routes/shop/reaper",
            r#"{"grace_period":5}"#,
            400,
            "unknown field `grace_period`",
        ),
        (
            "PUT",
            "/routes/shop/reaper",
            r#"{"config":{"timezone":"Mars"}}"#,
            400,
            "route `shop`: config.timezone",
        ),
        ("PUT", "/routes/shop/reaper", &huge, 413, "1 MiB"),
        ("PUT", "/routes/new", r#"{"id":"other"}"#, 400, "differs"),
        ("PUT", "/routes/new", r#"{"app_id":"app_1"}"#, 400, "unknown key"),
        ("PUT", "/routes/new", r#"{"domains":["new.test"]}"#, 400, "targets: at least one"),
        ("PUT", "/routes/shop/reaper", r#"{"config":{},"include":["/a"]}"#, 400, "must be empty"),
        ("PUT", "/routes/a%20b", "{}", 400, "an id"),
        ("PUT", "/routes/shop", "{}", 409, "declared"),
        ("PUT", "/routes/new", r#"{"domains":["SHOP.test"]}"#, 409, "has the domain"),
        ("DELETE", "/routes/shop", "", 409, "declared"),
        ("DELETE", "/routes/none", "", 404, "no such route"),
        ("PUT", "/kill-switch", r#"{"enabled":"yes"}"#, 400, "boolean"),
        ("PUT", "/cluster/access", "[1]", 400, "cannot be read"),
        ("GET", &format!("{app}/history?page=0"), "", 400, "page"),
        ("GET", &format!("{app}/history?page=99999999999999999999"), "", 400, "page"),
        ("GET", &format!("{app}/history?page_size=501"), "", 400, "500"),
        ("POST", &format!("{app}/_wake?for=soon"), "", 400, "for"),
        ("GET", &format!("{app}/_reap"), "", 405, "not allowed"),
        ("POST", "/apps/app_none/_wake", "", 404, "does not manage"),
        ("GET", "/apps/%00", "", 404, "does not manage"),
        ("GET", "/nothing", "", 404, "no such endpoint"),
    ] {
        let request =
            gateway.admin(method.parse().unwrap(), &format!("/api{path}")).body(body.to_owned());
        let (got, answer) = status_and_json(request.send().await.unwrap()).await;
        assert!(
            got == status && answer["error"].as_str().unwrap().contains(complaint),
            "{method} {path}: {got} {answer}"
        );
    }
    assert_eq!(
        (gateway.read("/routes").await, &gateway.app(&site).await["status"]),
        (before, &json!("Up"))
    );
}

#[tokio::test]
async fn an_edit_overrides_its_declaration_until_that_changes() {
    let (platform, site, mut gateway) = stage(shop(), patient()).await;
    let edited =
        gateway.ok("PUT /routes/shop/reaper", json!({ "config": { "grace_period": 1 } })).await;
    assert_eq!(
        json!([edited["origin"], edited["app_id"], edited["edit"]["by"]]),
        json!(["edited", site.id, "apikey ops"])
    );
    gateway.reaches(&site, "Down").await;
    let disabled = gateway.ok("PUT /routes/shop/reaper", json!({ "enabled": false })).await;
    assert_eq!(disabled["reaper"]["config"]["grace_period"], 1);
    platform.reaches(&site, (1, 1)).await;
    assert_eq!(gateway.ok("DELETE /routes/shop/reaper", Value::Null).await["origin"], "declared");

    gateway.ok("PUT /routes/shop/reaper", json!({ "config": { "grace_period": 70 } })).await;
    gateway.crash_and_restart().await;
    gateway.shows(&site, "grace_period", 70_000).await;
    for (declared, in_force) in [(80, 80_000), (3600, 3_600_000)] {
        gateway.setup.config["routes"][0]["reaper"]["grace_period"] = json!(declared);
        gateway.setup.write();
        gateway.shows(&site, "grace_period", in_force).await;
        until("one node is left", async || gateway.read("/overview").await["nodes"][1].is_null())
            .await;
        sleep(secs(2)).await;
    }
}

#[tokio::test]
async fn an_edit_of_a_stored_route_lasts_until_it_is_reverted_or_the_route_is_put_again() {
    let (_platform, site, gateway) = stage(shop(), patient()).await;
    let route = json!({ "domains": ["pr.test"], "targets": [site.url], "reaper": { "app_id": site.id, "grace_period": 70 } });
    let shown =
        |route: Value| json!([route["reaper"]["config"]["grace_period"], route["edit"]["by"]]);
    gateway.ok("PUT /routes/pr", route.clone()).await;
    for (undo, body) in [("DELETE /routes/pr/reaper", Value::Null), ("PUT /routes/pr", route)] {
        gateway.ok("PUT /routes/pr/reaper", json!({ "config": { "grace_period": 80 } })).await;
        // Long enough for a lapsed edit to be dropped.
        sleep(secs(2)).await;
        assert_eq!(shown(gateway.read("/routes/pr").await), json!([80, "apikey ops"]));
        assert_eq!(shown(gateway.ok(undo, body).await), json!([70, null]));
    }
}

#[tokio::test]
async fn a_stale_form_overwrites_nothing_and_a_hidden_route_can_be_deleted() {
    let (_platform, site, mut gateway) = stage(shop(), patient()).await;
    let page = gateway.post_form("/routes/shop/settings", "do=save&version=1").await;
    assert!(page.contains("Nothing was done. The settings have changed"));
    assert_eq!(gateway.read("/routes/shop").await["origin"], "declared");

    gateway
        .ok("PUT /routes/stored", json!({ "domains": ["a.test", "b.test"], "targets": [site.url] }))
        .await;
    gateway.setup.config["routes"][0]["domains"] = json!(["a.test"]);
    gateway.setup.write();
    until("it keeps its other domain", async || {
        gateway.read("/routes/stored").await["domains"] == json!(["b.test"])
    })
    .await;
    gateway.setup.config["routes"][0]["domains"] = json!(["a.test", "b.test"]);
    gateway.setup.write();
    until("the declaration hides it", async || {
        gateway.call("GET /routes/stored", Value::Null).await.0 == 404
    })
    .await;
    assert_eq!(gateway.ok("DELETE /routes/stored", Value::Null).await["origin"], "stored");
}

#[tokio::test]
async fn keep_up_and_the_kill_switch_forbid_stops() {
    let (platform, site, gateway) = stage(shop().stopped(), json!({})).await;
    let (status, app) = gateway.act(&site, "_wake?for=2h&wait=true").await;
    assert_eq!(
        json!([status, app["status"], app["stays_up_because"], app["reap_at"]]),
        json!([200, "Up", "keep_up", app["keep_up_until"]])
    );
    gateway.ok("PUT /kill-switch", json!({ "enabled": true })).await;
    assert_eq!(gateway.act(&site, "_wake?for=0").await.1["keep_up_until"], Value::Null);
    gateway.shows(&site, "stays_up_because", "kill_switch").await;
    sleep(secs(2)).await;
    assert_eq!((gateway.act(&site, "_reap").await.0, platform.counts(&site)), (409, (1, 0)));
    gateway.ok("PUT /kill-switch", json!({ "enabled": false })).await;
    gateway.reaches(&site, "Down").await;
    gateway.ok("PUT /kill-switch", json!({ "enabled": true })).await;
    assert_eq!(gateway.ok("POST /_wake_all", Value::Null).await[0]["app_id"], json!(site.id));
    platform.reaches(&site, (2, 1)).await;
}

#[tokio::test]
async fn transitions_and_alerts_reach_the_stream_the_webhooks_and_the_metrics() {
    let posts = Arc::new(Mutex::new(Vec::new()));
    let received = posts.clone();
    let hook = async move |Json(body): Json<Value>| {
        received.lock().push(body);
        if received.lock().len() == 1 { StatusCode::BAD_GATEWAY } else { StatusCode::OK }
    };
    let hooks = Platform::new().await;
    let url =
        hooks.site_serving(App::named("hooks"), Router::new().route("/", post(hook))).await.url;
    let config = json!({ "alert_webhook": url, "event_webhook": url });
    let (platform, site, gateway) =
        stage_with(App { broken: true, ..shop() }, patient(), config).await;
    let mut events = gateway.admin(Method::GET, "/api/events").send().await.unwrap().bytes_stream();
    gateway.act(&site, "_reap").await;
    gateway.reaches(&site, "Down").await;
    assert_eq!(gateway.act(&site, "_wake?wait=true").await.0, 503);
    let mut text = String::new();
    while !text.contains("event: alert") {
        text += std::str::from_utf8(&events.next().await.unwrap().unwrap()).unwrap();
    }
    let data = text
        .lines()
        .filter_map(|line| serde_json::from_str::<Value>(line.strip_prefix("data: ")?).ok());
    let told: Vec<_> = data
        .take(4)
        .map(|event| {
            json!([event["transition"]["to"], event["app"]["app_id"], event["sleep"].is_object()])
        })
        .collect();
    let expected =
        [("WaitingForShutdown", false), ("Down", false), ("WaitingForUp", false), ("Error", true)];
    assert_eq!(told, expected.map(|(status, has_sleep)| json!([status, site.id, has_sleep])));

    platform.set_fault(Some(Fault::TokenExpired));
    until("all is posted, and the first one twice", async || posts.lock().len() == 8).await;
    let alerts: Vec<_> = posts
        .lock()
        .iter()
        .filter(|post| post["text"].is_string())
        .map(|post| post["kind"].clone())
        .collect();
    assert_eq!(alerts, ["app_error", "token_refused"]);
    until("the metrics show it", async || {
        let metrics =
            gateway.admin(Method::GET, "/metrics").send().await.unwrap().text().await.unwrap();
        [
            r#"reaper_apps{status="Error"} 1"#,
            r#"reaper_cloud_calls_total{call="start",outcome="ok"} 1"#,
            "reaper_saved{",
        ]
        .iter()
        .all(|line| metrics.contains(line))
    })
    .await;
    let csv =
        gateway.admin(Method::GET, "/api/savings.csv").send().await.unwrap().bytes().await.unwrap();
    let row = csv::Reader::from_reader(&csv[..]).records().next().unwrap().unwrap();
    assert_eq!(
        row.iter().skip(1).take(5).collect::<Vec<_>>(),
        [site.id.as_str(), "shop", "default", "default", "EUR"]
    );
    let mut reader = csv::Reader::from_reader(&csv[..]);
    assert_eq!(
        reader.headers().unwrap().iter().skip(7).collect::<Vec<_>>(),
        ["hours_asleep", "wakes"]
    );
    assert_eq!(&row[8], "1");
}

#[tokio::test]
async fn with_savings_off_or_no_price_there_are_hours_but_no_amount() {
    for (config, enabled) in
        [(json!({ "savings": false }), false), (json!({ "currency": "chf" }), true)]
    {
        let (_platform, site, gateway) = stage_with(shop(), json!({}), config).await;
        gateway.reaches(&site, "Down").await;
        let all = gateway.read("/savings").await;
        let one = gateway.read(&format!("/apps/{}/savings", site.id)).await;
        let figures = json!([
            all["enabled"],
            all["asleep"],
            all["total"],
            one["cost"],
            one["current"]["saved"],
            one["sleeps"]
        ]);
        assert_eq!(figures, json!([enabled, 1, 0.0, null, null, 1]));
    }
}

#[tokio::test]
async fn the_admin_can_live_on_a_domain_of_the_main_port() {
    let gateway = Gateway::start(
        &Platform::new().await,
        json!({ "admin": { "listen": null, "domain": "reaper.test" } }),
    )
    .await;
    let get = |path| {
        gateway
            .client
            .get(format!("http://127.0.0.1:{}{path}", gateway.port))
            .header("host", "reaper.test")
    };
    for (request, status) in [
        (get("/healthz"), 200),
        (get("/"), 401),
        (get("/api/apps").basic_auth(ADMIN.0, Some(ADMIN.1)), 200),
    ] {
        assert_eq!(request.send().await.unwrap().status(), status);
    }
}
