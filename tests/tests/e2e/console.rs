//! The console, in a real browser.

use reaper_tests::{browser::Browser, gateway::ADMIN};

use crate::prelude::*;

const MARKUP: &str = "<img src=x id=injected>\"'";

#[tokio::test]
async fn an_admin_enables_a_route_puts_it_to_sleep_and_disables_it() {
    let browser = Browser::open(true).await;
    let platform = Platform::new().await;
    let site = platform.site(App { domains: vec!["shop.test".into()], ..shop() }).await;
    let routes = json!([{ "id": "shop", "domains": ["shop.test"], "targets": [site.url] }]);
    let gateway = Gateway::start(&platform, json!({ "routes": routes })).await;
    browser.sign_in(&gateway, ADMIN, "/").await;
    browser.click("#kill-switch").await;
    browser.sees("#head .banner", "The kill switch is on").await;
    browser.click(".confirm:has(#kill-switch) summary").await;
    assert_eq!(gateway.read("/kill-switch").await["enabled"], true);
    browser.click("#kill-switch").await;
    browser.sees("#kill-switch", "Pause all stops").await;

    browser.click("tbody a").await;
    browser.click("#detect").await;
    browser.sees(".found", "Found shop").await;
    browser.click("#add-must_be_up_at").await;
    browser.fill("[name=days]", "sun").await;
    browser.fill("[name=start]", "25:00").await;
    browser.fill("#grace_period", "45m").await;
    browser.click("#save").await;
    browser.sees(".row .problem", "Expected a 24-hour time").await;
    assert_eq!(gateway.read("/apps").await, json!([]));
    browser.click("[data-remove]").await;
    browser.click("#save").await;
    browser.sees("#state h2", "sleeps in 45 min").await;
    let saved = &gateway.read("/routes/shop").await["reaper"]["config"];
    assert_eq!(saved["deliver_late"][0]["name"], "X-GitHub-Event");

    browser.sees("#outcome", "saved").await;
    browser.fill("#ready_path", "/half-typ").await;
    gateway.get_with(&site, "/", ("user-agent", "Probe (v1.0)")).await;
    browser.sees("#state", "Probe (v1.0)").await;
    assert_eq!(
        browser.eval("[document.activeElement.id, document.activeElement.value]").await,
        json!(["ready_path", "/half-typ"])
    );
    browser.click(".confirm:has(#ignore) summary").await;
    browser.click("#ignore").await;
    let filters = async || {
        gateway.read("/routes/shop").await["reaper"]["config"]["monitoring_filters"].clone()
    };
    until("it is a filter", async || {
        filters().await == json!([{ "source": "user_agent", "regex": r"^Probe \(v1\.0\)$" }])
    })
    .await;

    browser.click(".confirm summary").await;
    browser.sees(".confirm p", "Stop the app now?").await;
    assert_eq!(platform.counts(&site), (0, 0));
    browser.click("#reap").await;
    browser.sees("h1", "Asleep").await;
    browser.sees("#state", "Put to sleep by apikey ops").await;
    browser.click("#disable").await;
    browser.sees("h1", "Reaper off").await;
    platform.reaches(&site, (1, 1)).await;
}

#[tokio::test]
async fn a_reader_finds_no_action_and_markup_stays_text() {
    let browser = Browser::open(true).await;
    let platform = Platform::new().await;
    let site = platform.site(shop().stopped()).await;
    let odd = platform.site(App { forced_state: Some(MARKUP), ..App::named("odd") }).await;
    platform.change(&site.id, |app| (app.name, app.boot_time) = (MARKUP.to_owned(), secs(600)));
    let page = "<h1>{{route_name}} {{app_name}}</h1><script>top.ran = true; document.querySelector('h1').append(' ran')</script>";
    let mut setup = Setup::new(
        &platform,
        json!({ "routes": [site.route(json!({ "waiting_page": page })), odd.route(patient())] }),
    );
    setup.config["routes"][0]["name"] = json!(MARKUP);
    setup.config["admin"]["keys"][1] = json!({ "id": "reader", "secret": "s", "rights": [{ "tenant": "*", "teams": ["*"], "access": "read" }] });
    setup.write();
    let gateway = setup.start().await;
    gateway.reaches(&site, "Down").await;
    gateway.reaches(&odd, "Error").await;
    gateway
        .request(Method::GET, &site, "/")
        .header("sec-fetch-mode", "navigate")
        .header("user-agent", MARKUP)
        .send()
        .await
        .unwrap();
    gateway.reaches(&site, "WaitingForUp").await;

    for (path, times) in
        [("/", 3), ("/routes/shop", 3), ("/routes/odd", 2), ("/routes/shop/preview", 2)]
    {
        browser.sign_in(&gateway, ("reader", "s"), path).await;
        let text = browser.text("body").await.unwrap();
        assert!(text.matches(MARKUP).count() >= times && !text.ends_with(" ran"), "{path}: {text}");
        let found = "[document.querySelectorAll('#injected, form[method=post] button').length, window.ran ?? false]";
        assert_eq!(browser.eval(found).await, json!([0, false]), "{path}");
    }
    assert_eq!(browser.eval("origin").await, "null");
    browser.goto(&gateway.url(&site, "/")).await.unwrap();
    browser.sees("h1", &format!("{MARKUP} {MARKUP} ran")).await;
}
