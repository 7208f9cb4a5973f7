//! The waiting page, in a real browser.

use std::sync::{
    Arc,
    atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
};

use axum::{
    Router,
    body::Body,
    extract::Request,
    response::{Html, Response},
    routing::get,
};
use reaper_tests::{browser::Browser, site};

use crate::prelude::*;

const STATUS: &str = "#clevercloud-reaper-status";

fn booting_in(seconds: u64) -> App {
    App { boot_time: secs(seconds), ..shop().stopped() }
}

fn with_page(page: &str) -> Value {
    json!({ "grace_period": 3600, "waiting_page": page })
}

/// A proxy in front of the gateway that never answers the first poll, and may add a policy.
async fn proxy_in_front(gateway: &Gateway, policy: Option<&'static str>) -> String {
    let (client, port) = (gateway.client.clone(), gateway.port);
    let has_been_polled = Arc::new(AtomicBool::new(false));
    let forward = async move |request: Request| {
        if request.method() == Method::HEAD && !has_been_polled.swap(true, Relaxed) {
            std::future::pending::<()>().await;
        }
        let url = format!("http://127.0.0.1:{port}{}", request.uri());
        let sent = client.request(request.method().clone(), url).headers(request.headers().clone());
        let mut response = Response::from(sent.send().await.unwrap()).map(Body::new);
        if let Some(policy) = policy {
            response.headers_mut().insert("content-security-policy", policy.parse().unwrap());
        }
        response
    };
    format!("http://shop.test:{}/", site::serve(Router::new().fallback(forward)).await)
}

#[tokio::test]
async fn a_visitor_sees_the_page_and_lands_on_the_app() {
    for scripts in [true, false] {
        let browser = Browser::open(scripts).await;
        let (platform, site, gateway) = stage(booting_in(4), patient()).await;
        browser.goto(&gateway.url(&site, "/?token=1&b=%22#part")).await.unwrap();
        browser.sees("body", "shop is waking up").await;
        browser.sees(STATUS, "Waking").await;
        browser.sees("#app", "Hello from the app").await;
        let url = browser.current_url().await.unwrap();
        assert_eq!((url.query(), platform.counts(&site)), (Some("token=1&b=%22"), (1, 0)));
        assert_eq!(url.fragment(), scripts.then_some("part"));
    }
}

#[tokio::test]
async fn a_link_that_works_once_is_not_used_up_by_a_poll() {
    let browser = Browser::open(true).await;
    let uses = Arc::new(AtomicUsize::new(0));
    let invite = async move || Html(format!("<p id=uses>use {}", uses.fetch_add(1, Relaxed) + 1));
    let platform = Platform::new().await;
    let site = platform
        .site_serving(booting_in(2), site::router().route("/invite/abc", get(invite)))
        .await;
    let gateway = Gateway::before(&platform, &site, patient()).await;
    gateway.reaches(&site, "Down").await;
    browser.goto(&gateway.url(&site, "/invite/abc")).await.unwrap();
    browser.sees("#uses", "use 1").await;

    gateway.ok("PUT /routes/shop/reaper", json!({ "enabled": false })).await;
    let poll =
        gateway.request(Method::HEAD, &site, "/invite/abc").header("clevercloud-reaper", "wait");
    assert_eq!(poll.send().await.unwrap().headers()["clevercloud-reaper-status"], "Up");
}

#[tokio::test]
async fn a_visitor_is_told_when_the_start_fails_and_gets_in_once_the_app_runs() {
    let browser = Browser::open(true).await;
    let (platform, site, gateway) =
        stage(App { broken: true, ..shop().stopped() }, patient()).await;
    browser.goto(&gateway.url(&site, "/")).await.unwrap();
    for _ in ["as it fails", "after a reload"] {
        browser.sees("body.clevercloud-reaper-error", "shop could not be started").await;
        assert!(!browser.text("body").await.unwrap().contains("waking up"));
        browser.refresh().await.unwrap();
    }
    platform.change(&site.id, |app| app.broken = false);
    platform.deploy(&site.id);
    browser.sees("#app", "Hello from the app").await;
}

#[tokio::test]
async fn a_visitor_is_told_when_the_token_has_expired() {
    let browser = Browser::open(true).await;
    let (platform, site, gateway) = stage(shop().stopped(), patient()).await;
    platform.set_fault(Some(Fault::TokenExpired));
    browser.goto(&gateway.url(&site, "/")).await.unwrap();
    browser.sees("body", "It cannot be started right now").await;
    platform.set_fault(None);
    browser.sees("#app", "Hello from the app").await;
}

#[tokio::test]
async fn browsers_and_new_calls_wait_out_the_ready_delay() {
    let browser = Browser::open(true).await;
    let quirks = Quirks {
        balancer_lag: secs(5),
        refuses_with_404: true,
        marks_refusals: false,
        ..Quirks::default()
    };
    let platform = Platform::with(quirks).await;
    let site = platform.site(booting_in(1)).await;
    let gateway =
        Gateway::before(&platform, &site, json!({ "grace_period": 3600, "ready_delay": 8 })).await;
    gateway.reaches(&site, "Down").await;
    browser.goto(&gateway.url(&site, "/")).await.unwrap();
    gateway.shows(&site, "status", "Up").await;
    browser.refresh().await.unwrap();
    browser.sees(STATUS, "Waking").await;
    tokio::join!(browser.sees("#app", "Hello from the app"), gateway.serves(&site));
}

#[tokio::test]
async fn the_page_polls_on_after_a_poll_that_hangs() {
    let browser = Browser::open(true).await;
    let (_platform, _, gateway) = stage(booting_in(2), patient()).await;
    browser.goto(&proxy_in_front(&gateway, None).await).await.unwrap();
    browser.sees("#app", "Hello from the app").await;
}

#[tokio::test]
async fn under_a_security_policy_the_page_shows_one_message_and_moves_on() {
    let browser = Browser::open(true).await;
    let (_platform, _, gateway) = stage(booting_in(4), patient()).await;
    browser.goto(&proxy_in_front(&gateway, Some("default-src 'self'")).await).await.unwrap();
    let text = browser.text("body").await.unwrap();
    assert!(text.contains("is waking up") && !text.contains("could not"), "{text}");
    browser.sees("#app", "Hello from the app").await;
}

#[tokio::test]
async fn a_custom_page_works_however_it_is_written() {
    let browser = Browser::open(true).await;
    for (page, greeting) in [
        (
            "<link rel=stylesheet href=/style.css><BODY><h1>{{route_name}}: {{status}}</h1></BODY>",
            "shop: Asleep",
        ),
        ("<body><h1>Wait</h1></body></html><!-- </body> -->", "Wait"),
        ("<title>Wait</title>", ""),
    ] {
        let (_platform, site, gateway) = stage(booting_in(4), with_page(page)).await;
        browser.goto(&gateway.url(&site, "/#part")).await.unwrap();
        browser.sees("body", greeting).await;
        browser.sees("#app", "Hello from the app").await;
        // Only the script keeps it.
        assert_eq!(browser.current_url().await.unwrap().fragment(), Some("part"));
    }

    let page = "<h1></h1><script>fetch('/slow').then(reply => document.querySelector('h1').append(`got ${reply.status}`))</script>";
    let (_platform, site, gateway) =
        stage_with(booting_in(600), with_page(page), json!({ "tuning": { "max_hold": 5 } })).await;
    browser.goto(&gateway.url(&site, "/")).await.unwrap();
    browser.sees("h1", "got 504").await;
}
