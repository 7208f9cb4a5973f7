//! Traffic that the reaper cannot see: on an app's other domains, and on routes that do not manage it.

use std::time::Duration;

use crate::prelude::*;

const DOMAIN: &str = "www.shop.example";

fn with_domain() -> App {
    App { domains: vec![DOMAIN.to_owned()], ..shop() }
}

fn days(count: u64) -> Duration {
    secs(count * 86_400)
}

async fn stage_logged(
    log: Vec<Logged>,
    settings: Value,
    config: Value,
) -> (Platform, Site, Gateway) {
    let platform = Platform::new().await;
    let site = platform.site(with_domain()).await;
    platform.log(&site.id, log);
    let mut config = config;
    config["routes"] = json!([site.route(settings)]);
    let gateway = Gateway::start(&platform, config).await;
    (platform, site, gateway)
}

#[tokio::test]
async fn an_app_in_use_on_another_domain_stays_up_until_that_domain_goes() {
    let hook = Webhook::start().await;
    let log = vec![Logged::get(DOMAIN, "/orders", days(6))];
    let (platform, site, gateway) =
        stage_logged(log, json!({}), json!({ "alert_webhook": hook.url })).await;
    gateway.shows(&site, "stays_up_because", "bypass_traffic").await;
    sleep(secs(4)).await;
    let warning = gateway.read("/overview").await["warnings"][0]["message"].to_string();
    for text in [warning, hook.posts()[0]["text"].to_string()] {
        assert!(text.contains(DOMAIN) && text.contains("bypass_traffic"), "{text}");
    }
    assert_eq!((platform.counts(&site), platform.commands(&site.id).log_reads.len()), ((0, 0), 1));

    platform.change(&site.id, |app| app.domains.clear());
    platform.reaches(&site, (0, 1)).await;
    hook.gets(&["bypass_traffic", "recovered"]).await;
}

#[tokio::test]
async fn scanners_monitors_and_old_requests_keep_nothing_up_and_the_log_is_read_once() {
    let failed = Logged { status: 404, ..Logged::get(DOMAIN, "/admin", days(1)) };
    let paths = ["/", "/robots.txt", "/.git/config", "/health"]
        .map(|path| Logged::get(DOMAIN, path, days(1)));
    let others = [
        failed,
        Logged::get(DOMAIN, "/orders", days(8)),
        Logged::get("127.0.0.1", "/orders", days(1)),
    ];
    let filters = json!({ "monitoring_filters": [{ "source": "path", "regex": "^/health$" }] });
    let (platform, site, gateway) =
        stage_logged([&paths[..], &others].concat(), filters, json!({})).await;
    gateway.reaches(&site, "Down").await;
    gateway.serves(&site).await;
    platform.reaches(&site, (1, 2)).await;
    let reads = platform.commands(&site.id).log_reads;
    assert_eq!(reads[0].end.since(reads[0].start), days(7));
    assert_eq!(reads[1].start + secs(60), reads[0].end);
}

#[tokio::test]
async fn a_log_that_cannot_be_read_keeps_the_app_up_and_one_that_breaks_is_resumed() {
    let mut log = vec![Logged::get(DOMAIN, "/", days(2)); 10];
    log.push(Logged::get(DOMAIN, "/orders", days(1)));
    let (platform, site, gateway) =
        stage_logged(log, json!({ "grace_period": 3 }), json!({})).await;
    platform.set_fault(Some(Fault::LogsDown));
    let warns_of =
        async |text| gateway.read("/overview").await["warnings"].to_string().contains(text);
    until("it says why", async || warns_of("access log cannot be read").await).await;
    platform.set_fault(Some(Fault::LogsBreakAfter(3)));
    until("it finds the request", async || warns_of("gets requests on").await).await;
    assert_eq!(platform.counts(&site), (0, 0));

    gateway
        .ok(
            "PUT /routes/shop/reaper",
            json!({ "config": { "grace_period": 1, "bypass_traffic": "ignore" } }),
        )
        .await;
    platform.reaches(&site, (0, 1)).await;
}

#[tokio::test]
async fn a_needed_app_may_be_called_on_its_default_domain_but_on_no_other() {
    let platform = Platform::new().await;
    let web = platform.site(App::named("web")).await;
    let called = platform.site(App::named("called")).await;
    let public = platform.site(with_domain()).await;
    platform.log(&called.id, [Logged::get(&default_domain(&called), "/query", days(1))]);
    platform.log(&public.id, [Logged::get(DOMAIN, "/query", days(1))]);
    let routes = [web.route(json!({ "needs": [called.id, public.id] }))];
    let gateway = Gateway::start(&platform, json!({ "routes": routes })).await;
    gateway.shows(&called, "status", "Down").await;
    gateway.shows(&public, "stays_up_because", "bypass_traffic").await;
}

#[tokio::test]
async fn a_websocket_on_another_domain_is_use() {
    let socket = Logged { status: 101, ..Logged::get(DOMAIN, "/socket", days(1)) };
    let (platform, site, gateway) = stage_logged(vec![socket], json!({}), json!({})).await;
    gateway.shows(&site, "stays_up_because", "bypass_traffic").await;
    assert_eq!(platform.counts(&site), (0, 0));
}

#[tokio::test]
async fn what_an_app_needs_stays_up_while_that_app_is_in_use_on_another_domain() {
    let platform = Platform::new().await;
    let web = platform.site(with_domain()).await;
    let api = platform.site(App::named("api")).await;
    let worker = platform.site(App::named("worker")).await;
    platform.log(&web.id, [Logged::get(DOMAIN, "/orders", days(1))]);
    // The API is due first, before anything has been read about the app that needs it.
    let routes = [
        web.route(json!({ "grace_period": 6, "needs": [api.id, worker.id] })),
        api.route(json!({ "grace_period": 1 })),
    ];
    let gateway = Gateway::start(&platform, json!({ "routes": routes })).await;
    gateway.shows(&web, "stays_up_because", "bypass_traffic").await;
    sleep(secs(8)).await;
    for needed in [&api, &worker] {
        assert_eq!(platform.counts(needed), (0, 0));
        assert_eq!(gateway.app(needed).await["stays_up_because"], "needed");
    }

    platform.change(&web.id, |app| app.domains.clear());
    for site in [&web, &api, &worker] {
        platform.reaches(site, (0, 1)).await;
    }
}

fn default_domain(site: &Site) -> String {
    format!("{}.cleverapps.io", site.id.as_str().replacen('_', "-", 1))
}

#[tokio::test]
async fn a_route_that_is_disabled_or_has_no_settings_counts_and_wakes_like_the_others() {
    futures_util::future::join_all([json!({ "enabled": false }), Value::Null].map(
        async |settings| {
            let platform = Platform::new().await;
            let site = platform.site(shop()).await;
            let side = Site { name: "side".to_owned(), ..site.clone() };
            let mut route = side.route(settings.clone());
            route["teams"] = json!(["others"]);
            if settings.is_null() {
                route["reaper"] = Value::Null;
            }
            let gateway =
                Gateway::start(&platform, json!({ "routes": [site.route(json!({})), route] }))
                    .await;
            let ticks = gateway.get(&side, "/ticks/24").await.text().await.unwrap();
            assert_eq!((ticks.matches("tick").count(), platform.counts(&site)), (24, (0, 0)));
            gateway.reaches(&site, "Down").await;
            gateway.serves(&side).await;
            assert_eq!(gateway.app(&site).await["routes"], json!(["shop"]));
        },
    ))
    .await;
}

#[tokio::test]
async fn a_request_on_a_route_to_a_needed_apps_default_domain_keeps_it_up() {
    let platform = Platform::new().await;
    let web = platform.site(App::named("web")).await;
    let needed = platform.site(App::named("needed")).await;
    let (reaper, task) = reaper_core::Reaper::builder()
        .leader(platform.client().unwrap(), reaper_core::store::MemoryStore::default());
    tokio::spawn(task);
    // It is never called, so nothing goes to that domain.
    let side = json!({ "id": "side", "targets": [format!("https://{}", default_domain(&needed))] });
    let routes = [web.route(json!({ "needs": [needed.id] })), side];
    assert_eq!(reaper.declare(routes.map(|route| serde_json::from_value(route).unwrap())), []);
    let _download = reaper.routes().get("side").unwrap().connect().await.unwrap();
    platform.reaches(&web, (0, 1)).await;
    sleep(secs(3)).await;
    assert_eq!(platform.counts(&needed), (0, 0));
}
