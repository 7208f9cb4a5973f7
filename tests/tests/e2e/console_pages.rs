//! What the console shows: the true reason, figures that agree, and data that is fresh or says that it is not.

use axum::{response::Redirect, routing::get};
use reaper_tests::{browser::Browser, gateway::ADMIN, site};

use crate::prelude::*;

const PAGE: &str = "/routes/shop";

async fn shows(gateway: &Gateway, path: &str, text: &str) {
    until(&format!("{path} shows {text:?}"), async || gateway.page(path).await.contains(text))
        .await;
}

/// A second route to the same app.
fn alias(site: &Site, id: &str, settings: Value) -> Value {
    Site { name: id.to_owned(), ..site.clone() }.route(settings)
}

#[tokio::test]
async fn a_routes_page_gives_the_true_reason_and_the_settings_in_force() {
    let platform = Platform::new().await;
    let site = platform.site(shop()).await;
    let routes = json!([
        site.route(json!({ "grace_period": "10m" })),
        alias(&site, "admin", json!({ "grace_period": "3h" }))
    ]);
    let gateway = Gateway::start(&platform, json!({ "routes": routes })).await;
    gateway.shows(&site, "stays_up_because", "traffic").await;
    let page = gateway.page(PAGE).await;
    let link = format!("https://console.clever-cloud.com/goto/{}", site.id);
    for text in [
        "3h without traffic",
        "Not in force: another route of this app has 3h",
        "SHOULD_BE_UP",
        &link,
    ] {
        assert!(page.contains(text), "{text}");
    }
    gateway.ok("PUT /kill-switch", json!({ "enabled": true })).await;
    shows(&gateway, PAGE, "It stays up because the kill switch is on").await;
    gateway.ok("PUT /routes/admin/reaper", json!({ "config": { "dry_run": true } })).await;
    shows(&gateway, PAGE, "It stays up because the reaper is in dry-run").await;
}

#[tokio::test]
async fn a_wake_that_is_stuck_says_why() {
    let platform = Platform::new().await;
    let router = site::router().route("/ready", get(Redirect::to("/login")));
    let site = platform.site_serving(shop().stopped(), router).await;
    let settings = json!({ "grace_period": 3600, "ready_path": "/ready", "fail_timeout": 12 });
    let gateway = Gateway::before(&platform, &site, settings).await;
    gateway.reaches(&site, "Down").await;
    assert!(gateway.app(&site).await["asleep_since"].is_number());
    platform.set_fault(Some(Fault::Down));
    gateway.act(&site, "_wake").await;
    shows(&gateway, PAGE, "The cloud is out of reach").await;
    platform.set_fault(None);
    shows(&gateway, PAGE, "<code>/ready</code> gives 303 See Other").await;
    shows(&gateway, PAGE, "did not answer its ready path with a 2xx within 12s").await;
}

#[tokio::test]
async fn what_is_shown_is_fresh_or_marked_as_old() {
    let browser = Browser::open(true).await;
    let (_platform, site, gateway) = stage(shop(), patient()).await;
    for _ in 0..7 {
        gateway.act(&site, "_reset").await;
        gateway.shows(&site, "status", "Up").await;
    }
    browser.sign_in(&gateway, ADMIN, PAGE).await;
    browser.click("#earlier summary").await;
    browser.eval("getSelection().selectAllChildren(document.querySelector('#state h2'))").await;
    gateway.act(&site, "_reap").await;
    browser.sees("#history", "put to sleep by").await;
    assert_eq!(browser.eval("document.querySelector('#earlier').open").await, true);
    let old_parts = "[...document.querySelectorAll('[data-age]')].map(part => part.id)";
    browser.finds(old_parts, json!(["state"])).await;
    browser.eval("getSelection().empty()").await;
    browser.sees("#state h2", "Asleep for").await;

    gateway.process.signal("STOP");
    browser.sees("#offline", "The gateway does not answer").await;
    browser
        .finds(
            "document.querySelector('#state').dataset.age?.startsWith('Not updated for')",
            json!(true),
        )
        .await;
    gateway.process.signal("CONT");
    browser.finds(old_parts, json!([])).await;
}

#[tokio::test]
async fn the_figures_agree_with_the_rows_also_after_a_change_of_currency() {
    let platform = Platform::new().await;
    let site = platform.site(App { min: (40, "3XL"), ..shop() }).await;
    let off = json!({ "id": "off", "domains": ["off.test"], "targets": ["http://127.0.0.1:1"] });
    let routes = json!([
        site.route(json!({})),
        alias(&site, "b", json!({})),
        alias(&site, "c", json!({})),
        off
    ]);
    let mut gateway = Gateway::start(&platform, json!({ "routes": routes })).await;
    until("it has saved", async || gateway.read("/savings").await["total"].as_f64() > Some(0.02))
        .await;
    let page = gateway.page("/").await;
    for text in ["Asleep</span> 3", "All 4", "Reaper on 3", "Reaper off 1", "1 app put to sleep"] {
        assert!(page.contains(text), "{text}");
    }
    assert_eq!(
        (page.matches(r#"<td class="number">€"#).count(), page.matches(">shared app<").count()),
        (1, 2)
    );
    assert_eq!(gateway.page("/?status=off").await.matches(r#"<th scope="row">"#).count(), 1);

    gateway.setup.config["currency"] = json!("USD");
    gateway.setup.write();
    gateway.crash_and_restart().await;
    assert!(gateway.read("/savings").await["other_currencies"]["EUR"].as_f64() > Some(0.02));
    shows(&gateway, "/", "while prices were read in EUR").await;
    shows(&gateway, PAGE, "while prices were read in EUR").await;
}

#[tokio::test]
async fn a_search_finds_an_address_or_a_name_without_its_accent_and_keeps_the_order() {
    let route = |id, name, domain| json!({ "id": id, "name": name, "domains": [domain], "targets": [format!("https://{id}.cleverapps.io")] });
    let routes = json!([route("one", "Café", "a.test/menu"), route("two", "Reviews", "*.pr.test")]);
    let gateway = Gateway::start(&Platform::new().await, json!({ "routes": routes })).await;
    for (search, expected) in [
        ("cafe", "one"),
        ("https://A.test/menu/today?lang=fr", "one"),
        ("pr-7.pr.test/login", "two"),
        ("https://two.cleverapps.io/health", "two"),
    ] {
        let request = gateway.admin(Method::GET, "/").query(&[("q", search), ("sort", "saved")]);
        let page = request.send().await.unwrap().text().await.unwrap();
        assert!(
            page.contains("All 1") && page.contains(&format!("/routes/{expected}")),
            "{search}"
        );
        assert!(page.contains(r#"name="sort" value="saved""#));
    }
}

#[tokio::test]
async fn a_wrong_or_revoked_key_gets_a_page_and_one_can_sign_out() {
    let browser = Browser::open(true).await;
    let (_platform, _, mut gateway) = stage(shop(), patient()).await;
    let as_browser = async |path: &str, secret| {
        let request = gateway.client.get(gateway.admin_url(path)).basic_auth(ADMIN.0, Some(secret));
        let response = request.header("accept", "text/html").send().await.unwrap();
        let asks_for_key = response.headers().contains_key("www-authenticate");
        (response.status().as_u16(), asks_for_key, response.text().await.unwrap())
    };
    browser.sign_in(&gateway, ADMIN, "/").await;
    let sign_out = browser.eval("document.querySelector('#sign-out').getAttribute('href')").await;
    for (path, secret, heading) in [
        (PAGE, "wrong", "You are not signed in"),
        (sign_out.as_str().unwrap(), ADMIN.1, "You are signed out"),
    ] {
        let (status, asks_for_key, page) = as_browser(path, secret).await;
        assert!((status, asks_for_key) == (401, true) && page.contains(heading), "{page}");
    }
    assert_eq!(as_browser("/sign-out?as=someone+else", ADMIN.1).await.0, 303);

    gateway.setup.config["admin"]["keys"][0]["secret"] = json!("renewed");
    gateway.setup.write();
    gateway.crash_and_restart().await;
    browser.sees("#offline", "Your key is no longer accepted").await;
}

#[tokio::test]
async fn the_history_has_times_and_who_woke_the_app_and_pages_fit_a_narrow_phone() {
    let browser = Browser::open(true).await;
    let (_platform, site, gateway) = stage(shop().stopped(), patient()).await;
    gateway.get_with(&site, "/orders", ("user-agent", &"nightly-report/2".repeat(9))).await;
    let history = gateway.read("/apps/shop/history").await;
    assert_eq!(history[1]["woken_by"]["class"], "real");
    gateway.ok("PUT /routes/shop/reaper", json!({ "config": { "grace_period": "2h" } })).await;
    browser.sign_in(&gateway, ADMIN, PAGE).await;
    browser.sees("#history", "GET on shop from nightly-report/2").await;
    let first_time = "/^\\w{3} \\d+ \\w{3}, \\d\\d:\\d\\d:\\d\\d$/.test(document.querySelector('.history time').textContent)";
    assert_eq!(browser.eval(first_time).await, true);

    browser.narrow_to(320).await;
    for path in [PAGE, "/"] {
        browser.sign_in(&gateway, ADMIN, path).await;
        browser
            .eval("document.querySelectorAll('details').forEach(each => each.open = true)")
            .await;
        let spills = "[...document.querySelectorAll('body *:not(.skip)')].filter(each => each.getClientRects().length)
            .filter(each => each.getBoundingClientRect().right > 320 || each.getBoundingClientRect().left < 0)
            .map(each => each.outerHTML.slice(0, 60))";
        assert_eq!(browser.eval(spills).await, json!([]), "{path}");
    }
}

#[tokio::test]
async fn a_routes_page_stays_fresh_while_the_store_is_down() {
    let browser = Browser::open(true).await;
    let server = reaper_tests::postgres::Postgres::start();
    let (_platform, _, gateway) =
        stage_with(shop(), patient(), json!({ "store": server.url() })).await;
    browser.sign_in(&gateway, ADMIN, PAGE).await;
    server.stop();
    browser.sees("#warnings", "store").await;
    assert_eq!(browser.eval("document.querySelector('#offline').hidden").await, true);
}
