//! Sleeping and waking, and what each kind of request gets meanwhile.

use std::time::Instant;

use axum::{Router, http::StatusCode, routing::get};
use futures_util::{future::join_all, stream};
use reaper_tests::{cases::Front, site::checksum};

use crate::prelude::*;

async fn start(platform: &Platform, site: &Site) -> (Front, Gateway) {
    let gateway = Gateway::before(platform, site, json!({})).await;
    (gateway.clone(), gateway)
}

reaper_tests::proxy_cases!(start);

#[tokio::test]
async fn the_first_request_waits_out_a_balancer_that_still_refuses() {
    let marked_503 = Quirks { refuses_with_404: false, ..Quirks::default() };
    let unmarked_404 = Quirks { refuses_with_404: true, ..Quirks::contrary() };
    // An unmarked 404 cannot be told from the app's own, so it takes a delay or a ready path.
    let cases = [
        (Quirks::default(), json!({})),
        (Quirks::contrary(), json!({})),
        (marked_503, json!({})),
        (unmarked_404, json!({ "ready_delay": 4 })),
        (unmarked_404, json!({ "ready_path": "/" })),
    ];
    join_all(cases.map(async |(quirks, settings)| {
        let platform = Platform::with(Quirks { balancer_lag: secs(3), ..quirks }).await;
        let site = platform.site(shop()).await;
        let gateway = Gateway::before(&platform, &site, settings).await;
        gateway.reaches(&site, "Down").await;
        gateway.serves(&site).await;
        assert_eq!(platform.counts(&site), (1, 1));
    }))
    .await;
}

#[tokio::test]
async fn an_app_whose_root_is_not_a_200_counts_as_ready() {
    let platform = Platform::new().await;
    let mut sites = Vec::new();
    for code in [302, 401, 404, 405] {
        let router = Router::new().fallback(get(async move || StatusCode::from_u16(code).unwrap()));
        sites.push((
            code,
            platform.site_serving(App::named(&format!("app-{code}")).stopped(), router).await,
        ));
    }
    let routes: Vec<_> =
        sites.iter().map(|(_, site)| site.route(json!({ "fail_timeout": 30 }))).collect();
    let gateway = Gateway::start(&platform, json!({ "routes": routes })).await;
    join_all(sites.iter().map(async |(code, site)| {
        gateway.reaches(site, "Down").await;
        assert_eq!(gateway.get(site, "/").await.status(), *code);
    }))
    .await;
}

#[tokio::test]
async fn the_idle_clock_does_not_run_during_a_boot() {
    let (platform, site, gateway) =
        stage(App { boot_time: secs(5), ..shop().stopped() }, json!({})).await;
    assert_eq!(gateway.get_with(&site, "/", ("accept", "text/html")).await.status(), 503);
    until("it answers", async || platform.answering_since(&site.id).is_some()).await;
    let up = platform.answering_since(&site.id).unwrap();
    platform.reaches(&site, (1, 1)).await;
    assert!(platform.commands(&site.id).stops[0] >= up + secs(2));
}

#[tokio::test]
async fn large_posts_arrive_whole_after_a_wake() {
    let (platform, site, gateway) = stage(shop().stopped(), patient()).await;
    let mut dice = fastrand::Rng::with_seed(1);
    let body: bytes::Bytes = (0..5_000_000).map(|_| dice.alphanumeric() as u8).collect();
    let post = || gateway.request(Method::POST, &site, "/upload");
    let chunks: Vec<_> =
        body.chunks(70_000).map(|chunk| Ok::<_, std::io::Error>(chunk.to_vec())).collect();
    let requests = [
        post().body(body.clone()),
        post().body(reqwest::Body::wrap_stream(stream::iter(chunks))),
        post()
            .header("accept", "text/html")
            .header("content-type", "application/x-www-form-urlencoded")
            .body(body.clone()),
    ];
    for response in join_all(requests.map(reqwest::RequestBuilder::send)).await {
        let (status, echo) = status_and_json(response.unwrap()).await;
        assert_eq!(
            (status, &echo["method"], &echo["length"], &echo["sum"]),
            (200, &json!("POST"), &json!(body.len()), &json!(checksum(&body)))
        );
    }
    assert_eq!(platform.counts(&site), (1, 0));
}

#[tokio::test]
async fn monitors_neither_keep_an_app_up_nor_wake_it() {
    let filters = json!({ "monitoring_filters": [{ "source": "path", "regex": "^/health$" }] });
    let (platform, site, gateway) = stage(shop(), filters).await;
    assert_eq!(
        gateway.get(&site, "/health").await.json::<Value>().await.unwrap()["uri"],
        "/health"
    );
    until("it sleeps under the monitors", async || {
        gateway.get(&site, "/health").await;
        gateway.get_with(&site, "/", ("X-Clevercloud-Monitoring", "telegraf")).await;
        gateway.status(&site).await == "Down"
    })
    .await;
    assert_eq!(
        status_and_json(gateway.get(&site, "/health").await).await,
        (200, json!({ "monitoring": true, "status": "Down" }))
    );
    sleep(secs(1)).await;
    assert_eq!(platform.counts(&site), (0, 1));
}

#[tokio::test]
async fn no_answer_waits_for_a_slow_start_call() {
    let settings = json!({ "api_behavior": "Unavailable", "ready_delay": 3, "ready_path": null });
    let (platform, site, gateway) = stage(shop().stopped(), settings).await;
    platform.set_fault(Some(Fault::CommandsSlow(secs(600))));
    let refused = gateway.get(&site, "/").await;
    assert_eq!(refused.headers()["retry-after"], "30");
    assert_eq!(
        status_and_json(refused).await,
        (503, json!({ "error": "the application is waking up, retry later", "status": "Down" }))
    );
    platform.reaches(&site, (1, 0)).await;
    let poll = gateway.get_with(&site, "/", ("CleverCloud-Reaper", "POLL")).await;
    assert_eq!(
        status_and_json(poll).await,
        (503, json!({ "status": "WaitingForUp", "ready_delay_ms": 3000 }))
    );
    assert_eq!(gateway.get_with(&site, "/", ("accept", "text/html")).await.status(), 503);
}

#[tokio::test]
async fn a_ready_path_does_not_wait_for_the_api() {
    let (platform, site, gateway) =
        stage(shop().stopped(), json!({ "ready_path": "/", "ready_delay": 600 })).await;
    platform.set_fault(Some(Fault::CommandsSlow(secs(600))));
    tokio::time::timeout(secs(25), gateway.serves(&site)).await.unwrap();
}

#[tokio::test]
async fn a_failed_start_is_told_and_a_later_deployment_ends_it() {
    join_all([Quirks::default(), Quirks::contrary()].map(async |quirks| {
        let platform = Platform::with(quirks).await;
        let site = platform.site(App { broken: true, ..shop().stopped() }).await;
        let gateway = Gateway::before(&platform, &site, patient()).await;
        gateway.reaches(&site, "Down").await;
        let failed =
            (503, json!({ "error": "the application could not be started", "status": "Error" }));
        assert_eq!(status_and_json(gateway.get(&site, "/").await).await, failed);
        assert_eq!(
            gateway.get_with(&site, "/", ("CleverCloud-Reaper", "poll")).await.status(),
            503
        );

        gateway.act(&site, "_reset").await;
        gateway.reaches(&site, "Down").await;
        assert_eq!(status_and_json(gateway.get(&site, "/").await).await, failed);
        assert_eq!(platform.counts(&site), (2, 0));

        platform.change(&site.id, |app| app.broken = false);
        platform.deploy(&site.id);
        gateway.shows(&site, "status", "Up").await;
    }))
    .await;
}

#[tokio::test]
async fn requests_that_time_out_with_their_app_get_a_504() {
    let (_platform, site, gateway) =
        stage(App { boot_time: secs(8), ..shop().stopped() }, json!({ "fail_timeout": 3 })).await;
    for response in join_all((0..20).map(|_| gateway.get(&site, "/"))).await {
        let (status, body) = status_and_json(response).await;
        assert_eq!(
            (status, body["error"].as_str().unwrap()),
            (504, "the application did not wake up in time")
        );
    }
    gateway.shows(&site, "status", "Error").await;
    gateway.shows(&site, "status", "Up").await;
}

#[tokio::test]
async fn requests_around_a_stop_all_succeed() {
    let (platform, site, gateway) = stage(App { stop_time: secs(2), ..shop() }, json!({})).await;
    let due = Instant::now() + secs(2);
    // The monitor's are no traffic, so they straddle the closing without calling it off.
    while platform.counts(&site) == (0, 0) {
        assert_eq!(
            gateway.get_with(&site, "/", ("X-Clevercloud-Monitoring", "1")).await.status(),
            200
        );
        assert!(Instant::now() < due + secs(40));
    }
    join_all((0..12).map(async |step| {
        sleep(secs(step) / 2).await;
        gateway.serves(&site).await;
    }))
    .await;
    assert_eq!(platform.counts(&site), (1, 1));
}

#[tokio::test]
async fn turning_the_reaper_on_cuts_nothing_that_is_already_open() {
    let platform = Platform::new().await;
    let site = platform.site(shop()).await;
    let mut route = site.route(json!({}));
    let settings = route["reaper"].take();
    let gateway = Gateway::start(&platform, json!({ "routes": [route] })).await;
    let enable = async {
        sleep(secs(1)).await;
        gateway.ok("PUT /routes/shop/reaper", json!({ "config": settings })).await;
    };
    tokio::join!(
        reaper_tests::cases::a_quiet_websocket_is_not_cut(&gateway, &platform, &site),
        enable
    );
}

#[tokio::test]
async fn a_burst_on_one_app_is_bounded_and_starves_no_other() {
    let platform = Platform::new().await;
    let slow = platform.site(App { boot_time: secs(600), ..App::named("slow").stopped() }).await;
    let other = platform.site(shop().stopped()).await;
    let routes = [slow.route(patient()), other.route(patient())];
    let gateway =
        Gateway::start(&platform, json!({ "routes": routes, "tuning": { "max_held": 20 } })).await;
    gateway.reaches(&slow, "Down").await;
    let mut callers = Vec::new();
    for _ in 0..20 {
        let mut caller = gateway.connect().await;
        caller
            .write_all(b"POST / HTTP/1.1\r\nhost: slow.test\r\ncontent-length: 1000000\r\n\r\nsome")
            .await
            .unwrap();
        callers.push(caller);
    }
    gateway.shows(&slow, "held", 20).await;
    assert_eq!(gateway.get(&slow, "/").await.status(), 503);
    gateway.serves(&other).await;

    gateway.process.signal("TERM");
    for mut caller in callers {
        let mut answer = [0; 12];
        caller.read_exact(&mut answer).await.unwrap();
        assert_eq!(&answer, b"HTTP/1.1 503");
    }
}

#[tokio::test]
async fn a_wake_survives_its_caller_whose_place_is_freed() {
    let (platform, site, gateway) =
        stage(App { boot_time: secs(5), ..shop().stopped() }, patient()).await;
    let caller = gateway.request(Method::GET, &site, "/").send();
    tokio::select! { _ = caller => panic!("it is still booting"), () = gateway.shows(&site, "held", 1) => {} }
    gateway.shows(&site, "held", 0).await;
    gateway.reaches(&site, "Up").await;
    assert_eq!(platform.counts(&site), (1, 0));
}

#[tokio::test]
async fn needed_apps_wake_and_stay_up_with_their_dependent() {
    let platform = Platform::new().await;
    let web = platform.site(App::named("web")).await;
    let api = platform.site(App::named("api")).await;
    let database = platform.site(App { boot_time: secs(3), ..App::named("database") }).await;
    let routes =
        [web.route(json!({ "needs": [api.id] })), api.route(json!({ "needs": [database.id] }))];
    let gateway = Gateway::start(&platform, json!({ "routes": routes })).await;
    let all = [&web, &api, &database];
    join_all(all.map(|site| gateway.shows(site, "status", "Down"))).await;
    let socket = gateway.websocket(&web).await;
    assert_eq!(gateway.app(&database).await["status"], "Up");
    sleep(secs(5)).await;
    assert_eq!(all.map(|site| platform.counts(site)), [(1, 1); 3]);
    assert_eq!(gateway.app(&database).await["stays_up_because"], "needed");
    drop(socket);
    join_all(all.map(|site| platform.reaches(site, (1, 2)))).await;
}

#[tokio::test]
async fn an_open_range_starts_the_app_and_keeps_it_up() {
    let always = json!({ "must_be_up_at": [{ "start": "0:00", "end": "24:00" }] });
    let (platform, site, gateway) = stage(shop().stopped(), always).await;
    gateway.shows(&site, "stays_up_because", "must_be_up").await;
    sleep(secs(4)).await;
    assert_eq!(
        gateway.act(&site, "_reap").await,
        (409, json!({ "error": "a must-be-up range is open" }))
    );
    assert_eq!(platform.counts(&site), (1, 0));
}

#[tokio::test]
async fn a_dry_run_stops_nothing_and_says_so_once() {
    let (platform, site, gateway) = stage_with(shop(), json!({}), json!({ "dry_run": true })).await;
    gateway.shows(&site, "stays_up_because", "dry_run").await;
    sleep(secs(3)).await;
    assert_eq!(gateway.act(&site, "_reap").await.0, 409);
    assert_eq!(gateway.process.log().matches("is not being stopped").count(), 1);
    assert_eq!(platform.counts(&site), (0, 0));
}
