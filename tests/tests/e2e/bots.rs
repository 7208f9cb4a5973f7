//! Real, unproven and noise, through the gateway.

use crate::prelude::*;

const BROWSER: &str = "Mozilla/5.0 (X11; Linux x86_64) Chrome/140.0";
const CRAWLER: &str = "Mozilla/5.0 (compatible; Googlebot/2.1)";

async fn visit(gateway: &Gateway, site: &Site, path: &str, agent: &str) -> reqwest::Response {
    let request = gateway.request(Method::GET, site, path);
    request.header("user-agent", agent).header("accept", "text/html").send().await.unwrap()
}

#[tokio::test]
async fn noise_wakes_nothing_and_is_counted_by_class() {
    let (platform, site, gateway) = stage(shop().stopped(), patient()).await;
    for (path, agent) in [("/", CRAWLER), ("/.env", "curl/8"), ("/", BROWSER)] {
        let response = visit(&gateway, &site, path, agent).await;
        assert_eq!(response.status(), 503);
        assert_eq!(response.headers()["x-robots-tag"], "noindex");
    }
    assert_eq!(visit(&gateway, &site, "/", "UptimeRobot/2.0").await.status(), 200);
    sleep(secs(2)).await;
    assert_eq!(platform.counts(&site), (0, 0));

    assert_eq!(gateway.get(&site, "/").await.status(), 200);
    gateway.shows(&site, "kept_up_by", "unproven").await;
    assert_eq!(gateway.app(&site).await["woken_by"]["class"], "unproven");
    assert_eq!(gateway.get(&site, "/cart").await.status(), 200);
    gateway.shows(&site, "kept_up_by", "real").await;

    let url = gateway.admin_url("/metrics").replace("/api/", "/");
    let mut request = gateway.admin(Method::GET, "/").build().unwrap();
    *request.url_mut() = url.parse().unwrap();
    let metrics = reqwest::Client::new().execute(request).await.unwrap().text().await.unwrap();
    assert!(metrics.contains(r#"reaper_turned_away_total{class="noise"} 3"#), "{metrics}");
    assert!(metrics.contains(r#"reaper_wakes_total{class="unproven"} 1"#), "{metrics}");
}

#[tokio::test]
async fn an_unproven_wake_is_brief_although_bots_keep_coming_and_an_admins_is_not() {
    let settings = json!({ "grace_period": 3600, "brief_period": 1 });
    let (platform, site, gateway) = stage(shop().stopped(), settings).await;
    assert_eq!(gateway.get(&site, "/").await.status(), 200);
    assert_eq!(visit(&gateway, &site, "/", CRAWLER).await.status(), 200);
    until("it sleeps", async || visit(&gateway, &site, "/", CRAWLER).await.status() == 503).await;
    gateway.shows(&site, "status", "Down").await;
    assert_eq!(gateway.act(&site, "_wake?wait=true").await.0, 200);
    gateway.shows(&site, "kept_up_by", "real").await;
    assert_eq!(platform.counts(&site), (2, 1));
}

#[tokio::test]
async fn an_admins_wake_gives_a_grace_period_to_an_app_that_is_only_briefly_up() {
    let (_platform, site, gateway) = stage(shop().stopped(), patient()).await;
    assert_eq!(gateway.get(&site, "/").await.status(), 200);
    gateway.shows(&site, "kept_up_by", "unproven").await;
    gateway.act(&site, "_wake").await;
    let app = gateway.app(&site).await;
    let time = |field: &str| app[field].as_i64().unwrap();
    assert_eq!(app["kept_up_by"], "real");
    assert!(time("reap_at") > time("last_up_at") + 3_600_000, "{app}");
}

#[tokio::test]
async fn a_crawlers_open_download_holds_off_the_stop() {
    let (platform, site, gateway) = stage(shop(), json!({ "grace_period": 3 })).await;
    let download = gateway.get_with(&site, "/endless", ("user-agent", CRAWLER)).await;
    sleep(secs(5)).await;
    assert_eq!(platform.counts(&site), (0, 0));
    drop(download);
    platform.reaches(&site, (0, 1)).await;
}

#[tokio::test]
async fn filters_on_the_method_and_the_address_come_first() {
    let filters = json!([
        { "source": "method", "regex": "^PUT$" },
        { "source": "address", "regex": "^192\\.0\\.2\\." },
    ]);
    let settings = json!({ "grace_period": 3600, "traffic": "all", "monitoring_filters": filters });
    let (platform, site, gateway) = stage(shop().stopped(), settings).await;
    let put = gateway.request(Method::PUT, &site, "/cart").send().await.unwrap();
    let listed = gateway.get_with(&site, "/cart", ("x-forwarded-for", "192.0.2.7")).await;
    for response in [put, listed] {
        assert_eq!(status_and_json(response).await.1["monitoring"], true);
    }
    assert_eq!(gateway.get_with(&site, "/.env", ("user-agent", CRAWLER)).await.status(), 200);
    assert_eq!(platform.counts(&site), (1, 0));
}

#[tokio::test]
async fn a_forgotten_tabs_socket_lets_the_app_sleep_and_does_not_wake_it() {
    let settings = json!({ "grace_period": 3, "forget_tabs_after": 3 });
    let (platform, site, gateway) = stage(shop(), settings).await;
    let open = async || {
        let request = gateway.request(Method::GET, &site, "/endless").header("user-agent", BROWSER);
        request.header("accept", "text/event-stream").send().await.unwrap()
    };
    let _socket = open().await;
    gateway.shows(&site, "in_flight", 1).await;
    gateway.shows(&site, "status", "Down").await;
    assert_eq!(open().await.status(), 503);
    assert_eq!(platform.counts(&site), (0, 1));
    visit(&gateway, &site, "/", BROWSER).await;
    assert_eq!(open().await.status(), 200);
}

#[tokio::test]
async fn the_first_browser_after_a_wake_is_not_shown_as_noise() {
    let (_platform, site, gateway) = stage(shop().stopped(), patient()).await;
    gateway.act(&site, "_wake?wait=true").await;
    until("it is let in", async || gateway.status(&site).await == "Up").await;
    assert_eq!(visit(&gateway, &site, "/", BROWSER).await.status(), 200);
    let class = async || gateway.app(&site).await["last_visitor"]["class"].take();
    until("it is reported", async || !class().await.is_null()).await;
    assert_eq!(class().await, "unproven");
}
