//! The console, in a real browser.

use reaper_tests::{browser::Browser, gateway::ADMIN};

use crate::prelude::*;

const MARKUP: &str = "<img src=x id=injected>\"'";

async fn sign_in(browser: &Browser, gateway: &Gateway, (id, secret): (&str, &str), path: &str) {
    browser
        .goto(&gateway.admin_url(path).replace("://", &format!("://{id}:{secret}@")))
        .await
        .unwrap();
}

#[tokio::test]
async fn an_admin_enables_a_route_puts_it_to_sleep_and_disables_it() {
    let browser = Browser::open(true).await;
    let platform = Platform::new().await;
    let site = platform.site(App { domains: vec!["shop.test".into()], ..shop() }).await;
    let routes = json!([{ "id": "shop", "domains": ["shop.test"], "targets": [site.url] }]);
    let gateway = Gateway::start(&platform, json!({ "routes": routes })).await;
    sign_in(&browser, &gateway, ADMIN, "/").await;
    browser.click("#kill-switch").await;
    browser.sees(".banner", "The kill switch is on").await;
    browser.click(".confirm:has(#kill-switch) summary").await;
    assert_eq!(gateway.read("/kill-switch").await["enabled"], true);
    browser.click("#kill-switch").await;
    browser.sees("#kill-switch", "Turn the kill switch on").await;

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

    browser.fill("#ready_path", "/half-typ").await;
    gateway.get_with(&site, "/", ("user-agent", "Probe (v1.0)")).await;
    browser.sees("#state", "Probe (v1.0)").await;
    assert_eq!(
        browser.eval("[document.activeElement.id, document.activeElement.value]").await,
        json!(["ready_path", "/half-typ"])
    );
    browser.click("[name=user_agent]").await;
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
        sign_in(&browser, &gateway, ("reader", "s"), path).await;
        let text = browser.text("body").await.unwrap();
        assert!(text.matches(MARKUP).count() >= times && !text.ends_with(" ran"), "{path}: {text}");
        let found = "[document.querySelectorAll('#injected, form[method=post] button').length, window.ran ?? false]";
        assert_eq!(browser.eval(found).await, json!([0, false]), "{path}");
    }
    assert_eq!(browser.eval("origin").await, "null");
    browser.goto(&gateway.url(&site, "/")).await.unwrap();
    browser.sees("h1", &format!("{MARKUP} {MARKUP} ran")).await;
}

#[tokio::test]
async fn no_single_slip_takes_a_site_down_and_a_repeat_is_no_failure() {
    let (platform, site, gateway) = stage(shop(), patient()).await;
    let page = async || {
        gateway.admin(Method::GET, "/routes/shop").send().await.unwrap().text().await.unwrap()
    };
    let post = async |path: &str, form: String| {
        let response = gateway
            .admin(Method::POST, &format!("/routes/shop/{path}"))
            .body(form)
            .send()
            .await
            .unwrap();
        (response.status().as_u16(), response.text().await.unwrap())
    };
    let id = site.id.as_str();
    for (form, problem) in [
        (format!("app_id={}", &id[..id.len() - 1]), r#"id="app_id-note">The token sees no app"#),
        (format!("app_id={id}&needs=app_typo"), r#"id="needs-note">The token sees no app"#),
        (format!("app_id={id}&source=path&name=&regex=/health|"), "This matches every request"),
    ] {
        let (status, page) = post("settings", form).await;
        assert!(status == 400 && page.contains(problem), "{status}: {problem}");
    }
    assert_eq!(gateway.read("/routes/shop").await["origin"], "declared");

    gateway.get_with(&site, "/", ("user-agent", "Mozilla/5.0 (X11) Firefox/140.0")).await;
    until("the visitor shows", async || page().await.contains("Firefox/140.0")).await;
    assert!(!page().await.contains("Treat as monitoring"));

    let drawn = page().await;
    let version =
        drawn.split(r#"name="version" value=""#).nth(1).unwrap().split('"').next().unwrap();
    for _ in 0..2 {
        assert_eq!(
            post("settings", format!("version={version}&app_id={id}&grace_period=2h")).await.0,
            303
        );
        assert_eq!(post("act", "do=reap".to_owned()).await.0, 303);
    }
    platform.reaches(&site, (0, 1)).await;
    assert!(page().await.contains("Yes, revert"));
}
