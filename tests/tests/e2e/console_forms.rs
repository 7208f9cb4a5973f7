//! The console's actions and its form: each does what it says, once, and loses no typing.

use reaper_tests::{browser::Browser, gateway::ADMIN};

use crate::prelude::*;

const PAGE: &str = "/routes/shop";
const FORM: &str = "/routes/shop/settings";

async fn saved(gateway: &Gateway) -> Value {
    gateway.read(PAGE).await["reaper"]["config"].take()
}

#[tokio::test]
async fn a_double_click_is_one_action_that_is_truly_reported() {
    for scripts in [true, false] {
        let browser = Browser::open(scripts).await;
        let (platform, site, gateway) = stage(shop(), patient()).await;
        browser.sign_in(&gateway, ADMIN, PAGE).await;
        browser.fill("#grace_period", "45d").await;
        browser.double_click("#save").await;
        browser.sees("#outcome", "The settings are saved").await;
        assert!(gateway.page(PAGE).await.contains(r#"name="grace_period" value="45d""#));
        browser.click(".confirm:has(#reap) summary").await;
        browser.double_click("#reap").await;
        browser.sees("#outcome", "The app is asked to stop").await;
        platform.reaches(&site, (0, 1)).await;

        browser.sign_in(&gateway, ADMIN, "/?sort=saved&desc=1").await;
        browser.double_click("#kill-switch").await;
        browser.sees("#head .banner", "The kill switch is on").await;
        sleep(secs(1)).await;
        assert_eq!(gateway.read("/kill-switch").await["enabled"], true);
        browser.sees("[aria-sort=descending]", "Saved").await;
    }
}

#[tokio::test]
async fn a_reload_after_a_refusal_repeats_nothing() {
    let browser = Browser::open(false).await;
    let (platform, site, gateway) = stage(shop(), patient()).await;
    gateway.act(&site, "_wake?for=1h").await;
    browser.sign_in(&gateway, ADMIN, PAGE).await;
    browser.click(".confirm:has(#reap) summary").await;
    browser.click("#reap").await;
    browser.sees("#outcome", "Nothing was done").await;
    gateway.act(&site, "_wake?for=0").await;
    browser.refresh().await.unwrap();
    assert_eq!(browser.text("#outcome").await.unwrap(), "");
    for path in [FORM, "/routes/shop/act"] {
        browser.sign_in(&gateway, ADMIN, path).await;
        browser.sees("#state h2", "Up for").await;
    }
    assert_eq!(platform.counts(&site), (0, 0));
    assert!(
        gateway.page("/routes/shop?result=elsewhere").await.contains("This may not have been done")
    );
}

#[tokio::test]
async fn typing_outlasts_an_action_a_page_that_is_too_large_and_a_restart() {
    let browser = Browser::open(true).await;
    let (_platform, _, mut gateway) = stage(shop(), patient()).await;
    let typed = "document.querySelector('#ready_path').value";
    let paste = async |size: usize| {
        browser.eval(&format!("document.querySelector('#waiting_page').value = ('<p>' + 'x'.repeat(96) + '\\n').repeat({size} / 100), 0")).await;
        browser.click("#save").await;
    };
    browser.sign_in(&gateway, ADMIN, PAGE).await;
    browser.fill("#ready_path", "/typed").await;
    for (button, report) in
        [("#reset", "read from the cloud again"), ("#disable", "still in the form")]
    {
        browser.click(button).await;
        browser.sees("#outcome", report).await;
        assert_eq!(browser.eval(typed).await, "/typed");
    }
    paste(1_100_000).await;
    browser.sees("#waiting_page-note", "At most 256 KiB").await;
    assert_eq!(browser.eval("document.activeElement.value.length").await, 1_100_000);

    gateway.process.kill();
    paste(0).await;
    browser.sees("#outcome", "The gateway does not answer").await;
    gateway.crash_and_restart().await;
    browser.click("#save").await;
    browser.sees("#outcome", "The settings are saved").await;
    assert_eq!(saved(&gateway).await["ready_path"], "/typed");
}

#[tokio::test]
async fn each_wrong_field_is_marked_and_the_first_has_the_focus() {
    let browser = Browser::open(true).await;
    let (_platform, site, gateway) = stage(shop(), patient()).await;
    let id = site.id.as_str();
    browser.sign_in(&gateway, ADMIN, PAGE).await;
    for (field, text) in [
        ("#app_id", &id[..id.len() - 1]),
        ("#needs", "app_typo"),
        ("#grace_period", "soon"),
        ("#timezone", "Mars"),
    ] {
        browser.fill(field, text).await;
    }
    for (row, regex) in [(1, "/health|"), (2, "^/fine$")] {
        browser.click("#add-monitoring_filters").await;
        browser
            .fill(&format!(".row.monitoring_filters:nth-of-type({row}) [name=regex]"), regex)
            .await;
    }
    for (row, time) in [(1, "25:00"), (2, "noon")] {
        browser.click("#add-must_be_up_at").await;
        browser.fill(&format!(".row.must_be_up_at:nth-of-type({row}) [name=end]"), time).await;
    }
    browser.click("#save").await;
    browser.sees("#outcome", "7 fields need a change").await;
    let marked = "[...document.querySelectorAll('[aria-invalid]')].map(field => field.name)";
    assert_eq!(
        browser.eval(marked).await,
        json!(["app_id", "needs", "grace_period", "timezone", "end", "end", "regex"])
    );
    assert_eq!(browser.eval("document.activeElement.id").await, "app_id");
    browser.finds("document.querySelector('#cloud-apps option')?.text", json!("shop")).await;
    assert_eq!(gateway.read(PAGE).await["origin"], "declared");
}

#[tokio::test]
async fn another_teams_app_and_too_many_filters_are_refused_beside_their_fields() {
    let rights = json!([{ "tenant": "*", "teams": ["*"], "access": "write" }]);
    let keys = json!([{ "id": ADMIN.0, "secret": ADMIN.1, "rights": rights }]);
    let (platform, site, gateway) =
        stage_with(shop(), patient(), json!({ "admin": { "keys": keys } })).await;
    let other = platform.add(App::named("bank"));
    let filters = "&source=path&name=&regex=a".repeat(101);
    let page = gateway.post_form(FORM, &format!("app_id={}&needs={other}{filters}", site.id)).await;
    assert!(page.contains(r#"id="needs-note">Only a super admin may name"#));
    assert!(page.contains(r#"<p class="problem" tabindex="-1" autofocus>At most 100 filters"#));
    assert_eq!(page.matches(r#"name="regex" value="a""#).count(), 101);
}

#[tokio::test]
async fn an_inherited_value_shows_as_such_and_can_be_taken_away() {
    let browser = Browser::open(true).await;
    let defaults = json!({ "defaults": { "ready_path": "/", "fail_timeout": "20m" } });
    let (_platform, _, gateway) = stage_with(shop(), patient(), defaults).await;
    browser.sign_in(&gateway, ADMIN, PAGE).await;
    let inherited =
        "[...document.querySelectorAll('label:has(.inherited)')].map(label => label.htmlFor)";
    assert_eq!(browser.eval(inherited).await, json!(["fail_timeout", "ready_path"]));
    browser.fill("#ready_path", "").await;
    browser.fill("#fail_timeout", "").await;
    assert_eq!(browser.eval("document.querySelector('#fail_timeout').placeholder").await, "20m");
    browser.click("#save").await;
    browser.sees("#outcome", "saved").await;
    let saved = saved(&gateway).await;
    assert_eq!(json!([saved["ready_path"], saved["fail_timeout"]]), json!([null, 1200]));
}

#[tokio::test]
async fn revert_and_replacing_a_keep_up_ask_first() {
    let browser = Browser::open(true).await;
    let (_platform, site, gateway) = stage(shop(), patient()).await;
    gateway.ok("PUT /routes/shop/reaper", json!({ "config": { "grace_period": "2h" } })).await;
    let until = gateway.act(&site, "_wake?for=7d").await.1["keep_up_until"].take();
    browser.sign_in(&gateway, ADMIN, PAGE).await;
    browser.click(".confirm:has(#keep-up) summary").await;
    browser.sees(".confirm[open]", "that ends in 7 days").await;
    browser.click(".confirm:has(#revert) summary").await;
    browser.sees(".confirm[open]", "Drop this edit").await;
    assert_eq!(
        (&saved(&gateway).await["grace_period"], &gateway.app(&site).await["keep_up_until"]),
        (&json!(7200), &until)
    );
    browser.click("#revert").await;
    browser.finds("document.querySelector('#grace_period').value", json!("1h")).await;
}

#[tokio::test]
async fn a_browsers_user_agent_is_not_offered_as_a_filter() {
    let (_platform, site, gateway) = stage(shop(), patient()).await;
    gateway.get_with(&site, "/", ("user-agent", "Mozilla/5.0 (X11) Firefox/140.0")).await;
    until("the visitor shows", async || gateway.page(PAGE).await.contains("Firefox/140.0")).await;
    assert!(!gateway.page(PAGE).await.contains("Treat as monitoring"));
}

#[tokio::test]
async fn a_monitor_becomes_a_filter_only_once_that_is_confirmed() {
    let browser = Browser::open(true).await;
    let (_platform, site, gateway) = stage(shop(), patient()).await;
    gateway.get_with(&site, "/cart", ("user-agent", "our-check/1")).await;
    browser.sign_in(&gateway, ADMIN, PAGE).await;
    browser.sees("#state", "Treat as monitoring").await;
    browser.click(".confirm:has(#ignore) summary").await;
    browser.sees(".confirm[open]", "Add a filter for our-check/1?").await;
    assert_eq!(saved(&gateway).await["monitoring_filters"], json!([]));
    browser.click("#ignore").await;
    browser.sees("#outcome", "is now a filter").await;
    assert_eq!(saved(&gateway).await["monitoring_filters"][0]["source"], "user_agent");
}

#[tokio::test]
async fn a_filter_that_fits_every_visitor_is_refused_however_it_is_written() {
    let (_platform, site, gateway) = stage(shop(), patient()).await;
    for (source, regex, is_refused) in [
        ("path", ".", true),
        ("path", "%5E/", true),
        ("user_agent", "Mozilla", true),
        ("method", "GET", true),
        ("path", "%5E/$", false),
        ("method", "HEAD", false),
    ] {
        let form = format!("app_id={}&source={source}&name=&regex={regex}", site.id);
        let page = gateway.post_form(FORM, &form).await;
        assert_eq!(page.contains("matches every visitor"), is_refused, "{source} {regex}");
    }
}

#[tokio::test]
async fn enabling_a_route_that_names_no_app_finds_it_although_nothing_was_typed() {
    let browser = Browser::open(true).await;
    let platform = Platform::new().await;
    let site = platform.site(App { domains: vec!["shop.test".to_owned()], ..shop() }).await;
    let route = site.route(json!({ "app_id": "", "grace_period": 3600 }));
    let gateway = Gateway::start(&platform, json!({ "routes": [route] })).await;
    browser.sign_in(&gateway, ADMIN, PAGE).await;
    browser.sees("#save", "Enable").await;
    browser.click("#save").await;
    browser.sees("#outcome", "saved").await;
    assert_eq!(saved(&gateway).await["app_id"], json!(site.id));
}
