//! Faults that pass, and how the reaper gets over them with nobody's help.

use std::time::Instant;

use futures_util::future::join_all;
use reaper_store_sqlite::SqliteStore;
use reaper_tests::postgres::Postgres;

use crate::prelude::*;

/// The reaper has stopped the app, and would now leave it up for an hour.
async fn asleep(app: App, quirks: Quirks, mut config: Value) -> (Platform, Site, Gateway, Webhook) {
    let hook = Webhook::start().await;
    let platform = Platform::with(quirks).await;
    let site = platform.site(app).await;
    config["alert_webhook"] = json!(hook.url);
    config["routes"] = json!([site.route(patient())]);
    let gateway = Gateway::start(&platform, config).await;
    gateway.shows(&site, "status", "Up").await;
    assert_eq!(gateway.act(&site, "_reap").await.0, 200);
    gateway.reaches(&site, "Down").await;
    (platform, site, gateway, hook)
}

fn quick_retries() -> Value {
    json!({ "tuning": { "retry_after": 2 } })
}

fn broken() -> App {
    App { broken: true, ..shop() }
}

fn slow_balancer() -> Quirks {
    Quirks { balancer_lag: secs(4), ..Quirks::default() }
}

#[tokio::test]
async fn a_failed_wake_is_tried_again_and_callers_get_the_reapers_answers_meanwhile() {
    let config = json!({ "tuning": { "retry_after": 4 } });
    let (platform, site, gateway, hook) = asleep(broken(), Quirks::default(), config).await;
    assert_eq!(gateway.get(&site, "/").await.status(), 503);
    for header in [("accept", "text/html"), ("accept", "*/*"), ("x-clevercloud-monitoring", "1")] {
        let response = gateway.get_with(&site, "/", header).await;
        assert_eq!(response.status(), 503);
        assert_eq!(response.headers()["clevercloud-reaper-status"], "Error");
    }
    platform.change(&site.id, |app| app.broken = false);
    gateway.reaches(&site, "Up").await;
    gateway.serves(&site).await;
    hook.gets(&["app_error", "recovered"]).await;
    let alert = &hook.posts()[0];
    assert_eq!(
        json!([alert["app_name"], alert["cause"], alert["routes"]]),
        json!(["shop", "its deployment failed", ["shop"]])
    );
    let starts = platform.commands(&site.id).starts;
    assert!(starts.len() == 2 && starts[1] >= starts[0] + secs(5), "{starts:?}");
}

#[tokio::test]
async fn an_outage_longer_than_the_fail_timeout_does_not_strand_the_app() {
    let (platform, site, gateway) =
        stage(shop().stopped(), json!({ "grace_period": 3600, "fail_timeout": 6 })).await;
    platform.set_fault(Some(Fault::Shedding));
    assert_eq!(gateway.get(&site, "/").await.status(), 504);
    gateway.shows(&site, "status", "Error").await;
    platform.set_fault(None);
    until("it is served", async || gateway.get(&site, "/").await.status() == 200).await;
    assert_eq!(platform.counts(&site), (1, 0));
}

#[tokio::test]
async fn after_a_failed_push_to_a_sleeping_app_the_next_visitor_wakes_what_worked() {
    let (platform, site, gateway, _hook) = asleep(shop(), Quirks::contrary(), json!({})).await;
    platform.change(&site.id, |app| {
        app.broken = true;
        app.boot_time = secs(4);
    });
    platform.deploy(&site.id);
    gateway.shows(&site, "cause", "its deployment did not succeed, and the app does not run").await;
    platform.change(&site.id, |app| app.broken = false);
    gateway.serves(&site).await;
    assert_eq!(platform.commands(&site.id).commits, [Some("0".repeat(40))]);
}

#[tokio::test]
async fn a_start_that_the_api_shed_is_sent_again_at_once_but_only_once() {
    let (platform, site, gateway) = stage(shop().stopped(), patient()).await;
    platform.set_fault(Some(Fault::CommandsShed(1)));
    tokio::time::timeout(secs(30), gateway.serves(&site)).await.unwrap();

    gateway.act(&site, "_reap").await;
    gateway.reaches(&site, "Down").await;
    platform.set_fault(Some(Fault::CommandsShed(2)));
    gateway.act(&site, "_wake").await;
    sleep(secs(10)).await;
    assert_eq!(platform.counts(&site), (1, 1));
}

#[tokio::test]
async fn a_slow_cloud_delays_a_start_by_one_reading() {
    let (platform, site, gateway) = stage(shop().stopped(), patient()).await;
    platform.set_fault(Some(Fault::Slow(secs(11))));
    gateway.act(&site, "_wake").await;
    platform.reaches(&site, (1, 0)).await;
}

#[tokio::test]
async fn starts_that_keep_being_cancelled_back_off_and_raise_one_alert() {
    join_all([Quirks::default(), Quirks::contrary()].map(async |quirks| {
        let hook = Webhook::start().await;
        let platform = Platform::with(quirks).await;
        let site = platform.site(App { boot_time: secs(600), ..shop().stopped() }).await;
        let route = site.route(json!({ "must_be_up_at": [{ "start": "0:00", "end": "24:00" }] }));
        let config =
            json!({ "routes": [route], "alert_webhook": hook.url, "tuning": { "retry_after": 3 } });
        let _gateway = Gateway::start(&platform, config).await;
        until("three starts", async || {
            platform.cancel(&site.id);
            platform.counts(&site).0 == 3
        })
        .await;
        let starts = platform.commands(&site.id).starts;
        assert!(starts[1] >= starts[0] + secs(3) && starts[2] >= starts[1] + secs(6));
        assert_eq!(hook.kinds(), ["app_error"]);
    }))
    .await;
}

#[tokio::test]
async fn a_request_that_meets_an_app_just_stopped_by_hand_wakes_it_and_only_a_get_is_repeated() {
    let config = json!({ "tuning": { "sweep_interval": 3600 } });
    let (platform, site, gateway) = stage_with(shop(), patient(), config).await;
    // Past the sweeps that a new route brings forward.
    sleep(secs(3)).await;
    platform.undeploy(&site.id);
    sleep(secs(1)).await;
    gateway.serves(&site).await;
    assert_eq!(gateway.read(&format!("/apps/{}/savings", site.id)).await["sleeps"], 0);

    platform.undeploy(&site.id);
    sleep(secs(1)).await;
    let post = gateway.request(Method::POST, &site, "/orders").body("once").send().await.unwrap();
    assert_eq!(post.status(), 404);
    platform.reaches(&site, (2, 0)).await;
}

#[tokio::test]
async fn a_refusal_that_the_app_only_passes_on_closes_no_gate() {
    let platform = Platform::new().await;
    let refusal = async || (axum::http::StatusCode::NOT_FOUND, [("x-clevercloudupgrade", "true")]);
    let router = reaper_tests::site::router().route("/other-app", axum::routing::get(refusal));
    let site = platform.site_serving(shop(), router).await;
    let gateway = Gateway::before(&platform, &site, patient()).await;
    gateway.shows(&site, "status", "Up").await;
    assert_eq!(gateway.get(&site, "/other-app").await.status(), 404);
    assert_eq!(
        gateway.read(&format!("/apps/{}/history", site.id)).await.as_array().unwrap().len(),
        1
    );
}

#[tokio::test]
async fn an_app_stopped_between_its_deployment_and_its_first_answer_is_started_again() {
    let (platform, site, gateway, _hook) = asleep(shop(), slow_balancer(), json!({})).await;
    let stop_it = async {
        platform.reaches(&site, (1, 1)).await;
        sleep(secs(3)).await;
        platform.undeploy(&site.id);
    };
    tokio::join!(gateway.serves(&site), stop_it);
    assert_eq!(platform.counts(&site), (2, 1));
}

#[tokio::test]
async fn however_an_error_ends_nobody_passes_before_the_app_answers() {
    join_all(["deployment", "reset", "disable"].map(async |way| {
        let config = json!({ "tuning": { "retry_after": 3 } });
        let (platform, site, gateway, _hook) = asleep(broken(), slow_balancer(), config).await;
        assert_eq!(gateway.get(&site, "/").await.status(), 503);
        platform.change(&site.id, |app| app.broken = false);
        match way {
            "disable" => {
                _ = gateway.ok("PUT /routes/shop/reaper", json!({ "enabled": false })).await
            }
            _ => platform.deploy(&site.id),
        }
        if way == "reset" {
            sleep(secs(2)).await;
            gateway.act(&site, "_reset").await;
        }
        until("it is served", async || {
            let status = gateway.get(&site, "/").await.status();
            assert_ne!(status, 404, "after a {way}");
            status == 200
        })
        .await;
    }))
    .await;
}

#[tokio::test]
async fn with_postgres_down_an_app_is_woken_once_and_its_record_catches_up() {
    let server = Postgres::start();
    let (platform, site, gateway, _hook) =
        asleep(shop(), Quirks::default(), json!({ "store": server.url() })).await;
    server.stop();
    gateway.serves(&site).await;
    server.resume();
    gateway.shows(&site, "status", "Up").await;
    gateway.serves(&site).await;
    assert_eq!(platform.counts(&site), (1, 1));
    assert!(gateway.read(&format!("/apps/{}/savings", site.id)).await["current"].is_null());
}

#[tokio::test]
async fn with_sqlite_locked_an_app_that_is_started_by_hand_is_served() {
    use sqlx::{Connection, SqliteConnection};
    let (platform, site, gateway, _hook) = asleep(shop(), Quirks::default(), json!({})).await;
    let file = gateway.setup.folder.path().join("reaper.db");
    SqliteStore::new(&file).open().await.unwrap();
    let mut other =
        SqliteConnection::connect(&format!("sqlite://{}", file.display())).await.unwrap();
    let _lock = other.begin_with("BEGIN IMMEDIATE").await.unwrap();
    platform.deploy(&site.id);
    gateway.serves(&site).await;
    assert_eq!(platform.counts(&site), (0, 1));
}

#[tokio::test]
async fn a_cancelled_push_keeps_the_app_up_until_it_leaves_the_list() {
    join_all([Quirks::default(), Quirks::contrary()].map(async |quirks| {
        let platform = Platform::with(quirks).await;
        let site = platform.site(App { boot_time: secs(600), ..shop() }).await;
        platform.deploy(&site.id);
        platform.cancel(&site.id);
        let gateway = Gateway::before(&platform, &site, json!({})).await;
        gateway.shows(&site, "stays_up_because", "deploy_failed").await;
        assert_eq!(platform.counts(&site), (0, 0));
        platform.forget_cancelled(&site.id);
        platform.reaches(&site, (0, 1)).await;
    }))
    .await;
}

#[tokio::test]
async fn an_app_counts_as_gone_only_once_it_has_been_missing_for_a_while() {
    let config = json!({ "tuning": { "resend_after": 8 } });
    let (platform, site, gateway, hook) = asleep(shop(), Quirks::default(), config).await;
    platform.change(&site.id, |app| app.deleted = true);
    sleep(secs(3)).await;
    platform.change(&site.id, |app| app.deleted = false);
    sleep(secs(8)).await;
    assert!(gateway.read(&format!("/apps/{}/savings", site.id)).await["current"].is_object());
    assert!(hook.posts().is_empty());

    platform.change(&site.id, |app| app.deleted = true);
    hook.gets(&["app_error"]).await;
    platform.change(&site.id, |app| app.deleted = false);
    hook.gets(&["app_error", "recovered"]).await;
}

#[tokio::test]
async fn a_start_that_fails_during_a_shutdown_is_alerted() {
    let (platform, site, mut gateway, hook) = asleep(broken(), Quirks::default(), json!({})).await;
    let other = platform.site(App::named("other")).await;
    gateway.ok("PUT /routes/other", other.route(patient())).await;
    let download = gateway.get(&other, "/ticks/32").await;
    gateway.act(&site, "_wake").await;
    tokio::join!(gateway.terminate(), async { download.bytes().await.unwrap() });
    assert_eq!(hook.kinds(), ["app_error"]);
}

#[tokio::test]
async fn the_start_after_a_disable_is_followed_alerted_and_tried_again() {
    let (platform, site, gateway, hook) =
        asleep(broken(), Quirks::default(), quick_retries()).await;
    gateway.ok("PUT /routes/shop/reaper", json!({ "enabled": false })).await;
    hook.gets(&["app_error"]).await;
    platform.change(&site.id, |app| app.broken = false);
    hook.gets(&["app_error", "recovered"]).await;
    until("it is released", async || gateway.read("/apps").await == json!([])).await;
}

#[tokio::test]
async fn a_moderated_app_waits_for_the_cloud_and_then_wakes() {
    let (platform, site, gateway, hook) = asleep(shop(), Quirks::default(), quick_retries()).await;
    platform.change(&site.id, |app| app.forced_state = Some("MODERATED"));
    gateway.reaches(&site, "Error").await;
    assert_eq!(gateway.get(&site, "/").await.status(), 503);
    platform.change(&site.id, |app| app.forced_state = None);
    hook.gets(&["app_error", "recovered"]).await;
    assert_eq!(platform.counts(&site), (0, 1));
    gateway.serves(&site).await;
}

#[tokio::test]
async fn a_403_on_every_call_is_a_refused_token() {
    let (platform, _site, _gateway, hook) = asleep(shop(), Quirks::default(), json!({})).await;
    platform.set_fault(Some(Fault::TokenForbidden));
    hook.gets(&["token_refused"]).await;
    platform.set_fault(None);
    hook.gets(&["token_refused", "recovered"]).await;
}

#[tokio::test]
async fn detect_in_a_loop_delays_no_stop() {
    let config = json!({ "tuning": { "max_calls_per_second": 5 } });
    let (platform, site, gateway) = stage_with(shop(), json!({ "grace_period": 4 }), config).await;
    let detect_for_ever = join_all((0..8).map(async |_| {
        loop {
            gateway.call("POST /routes/shop/_detect", Value::Null).await;
        }
    }));
    tokio::select! { _ = detect_for_ever => {} () = platform.reaches(&site, (0, 1)) => {} }
}

#[tokio::test]
async fn a_ready_delay_keeps_no_request_past_max_hold() {
    let settings = json!({ "grace_period": 3600, "ready_delay": 50 });
    let (_platform, site, gateway) =
        stage_with(shop().stopped(), settings, json!({ "tuning": { "max_hold": 8 } })).await;
    let asked_at = Instant::now();
    gateway.serves(&site).await;
    assert!(asked_at.elapsed() < secs(40));
}
