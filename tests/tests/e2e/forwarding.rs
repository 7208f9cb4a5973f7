//! What real apps need of the gateway: sound forwarded hosts, origins, base paths, gRPC and retries.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use axum::{
    Router,
    http::{HeaderMap, StatusCode},
    response::Redirect,
    routing::{get, post},
};
use bytes::Bytes;
use http::{Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::{body::Incoming, server::conn::http2, service::service_fn};
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::net::TcpListener;

use crate::prelude::*;

/// A gateway whose one route has `patch` laid over it.
async fn before(platform: &Platform, site: &Site, patch: Value) -> Gateway {
    let mut route = site.route(patient());
    reaper_tests::merge(&mut route, patch);
    Gateway::start(platform, json!({ "routes": [route] })).await
}

async fn listen() -> (TcpListener, String) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    (listener, url)
}

#[tokio::test]
async fn a_forwarded_host_is_kept_only_if_it_is_the_routes_own() {
    let platform = Platform::new().await;
    let site = platform.site(shop()).await;
    let domains = json!({ "domains": ["shop.test", "www.shop.test", "*.pr.test"] });
    let gateway = before(&platform, &site, domains).await;
    for (given, expected) in [
        ("Shop.test:8443", "Shop.test:8443"),
        ("www.shop.test", "www.shop.test"),
        ("other.example", "shop.test"),
        ("one.pr.test", "shop.test"),
        ("www.shop.test, other.example", "shop.test"),
        ("www.shop.test:1@other.example", "shop.test"),
    ] {
        let headers = format!(
            "host: shop.test\r\nx-forwarded-host: {given}\r\nforwarded: for=x;host=\"{given}\""
        );
        let seen = &gateway.echo("/echo", &headers).await["headers"];
        assert_eq!(seen["x-forwarded-host"], expected);
        assert_eq!(seen["forwarded"].is_string(), given == expected, "{given}");
    }
    let redirect =
        gateway.get_with(&site, "/redirect", ("x-forwarded-host", "other.example")).await;
    assert_eq!(redirect.headers()["location"], "http://shop.test/login?next=%2f");

    for hosts in
        ["shop.test\r\nhost: other.example", "shop.test:1@other.example", "other.example/.pr.test"]
    {
        let request = format!("GET / HTTP/1.1\r\nconnection: close\r\nhost: {hosts}\r\n\r\n");
        assert_eq!(&gateway.raw(&request).await[9..12], "400", "{hosts}");
    }
}

#[tokio::test]
async fn an_app_that_compares_origin_with_host_gets_a_suggestion_that_mends_it() {
    let sign_in = async |headers: HeaderMap| {
        let own = format!("http://{}", headers["host"].to_str().unwrap());
        if headers["origin"] == own { StatusCode::OK } else { StatusCode::FORBIDDEN }
    };
    let platform = Platform::new().await;
    let router = reaper_tests::site::router().route("/login", post(sign_in));
    let site = platform.site_serving(shop(), router).await;
    let mut gateway = before(&platform, &site, json!({})).await;
    let post_from = async |gateway: &Gateway, origin| {
        let request = gateway.request(Method::POST, &site, "/login").header("origin", origin);
        request.send().await.unwrap().status()
    };
    let is_suggested = async |gateway: &Gateway| {
        gateway.page("/routes/shop").await.contains("set rewrite_origin = true")
    };
    assert_eq!(post_from(&gateway, "http://other.example").await, 403);
    sleep(secs(1)).await;
    assert!(!is_suggested(&gateway).await);
    assert_eq!(post_from(&gateway, "http://shop.test").await, 403);
    until("it is suggested", async || is_suggested(&gateway).await).await;

    gateway.setup.config["routes"][0]["rewrite_origin"] = json!(true);
    gateway.setup.write();
    until("it is not suggested", async || !is_suggested(&gateway).await).await;
    assert_eq!(post_from(&gateway, "http://shop.test").await, 200);
    for other in ["http://other.example", "https://shop.test", "http://shop.test:81", "null"] {
        assert_eq!(post_from(&gateway, other).await, 403, "{other}");
    }
    for (given, expected) in [
        ("http://shop.test/form?a=1", format!("{}/form?a=1", site.url)),
        ("http://shop.test.example/", "http://shop.test.example/".to_owned()),
    ] {
        let seen = gateway.echo("/echo", &format!("host: shop.test\r\nreferer: {given}")).await;
        assert_eq!(seen["headers"]["referer"], expected);
        assert_eq!(seen["headers"]["x-forwarded-host"], Value::Null);
    }
}

#[tokio::test]
async fn a_redirect_under_the_base_path_does_not_double_it() {
    let platform = Platform::new().await;
    let router = Router::new().route("/base/first", get(Redirect::to("/base/next")));
    let site = platform.site_serving(shop(), router).await;
    let gateway =
        before(&platform, &site, json!({ "targets": [format!("{}/base", site.url)] })).await;
    assert_eq!(gateway.get(&site, "/first").await.headers()["location"], "/next");
}

#[tokio::test]
async fn only_a_read_is_sent_again_when_the_target_closes_a_kept_connection() {
    let (listener, url) = listen().await;
    let unanswered = Arc::new(AtomicUsize::new(0));
    let counter = unanswered.clone();
    tokio::spawn(async move {
        while let Ok((mut stream, _)) = listener.accept().await {
            let counter = counter.clone();
            tokio::spawn(async move {
                _ = stream.read(&mut [0; 4096]).await;
                _ = stream.write_all(b"HTTP/1.1 204 No Content\r\n\r\n").await;
                if stream.read(&mut [0; 4096]).await.is_ok_and(|length| length > 0) {
                    counter.fetch_add(1, Relaxed);
                }
            });
        }
    });
    let platform = Platform::new().await;
    let routes = json!([{ "id": "shop", "domains": ["shop.test"], "targets": [url] }]);
    let gateway = Gateway::start(&platform, json!({ "routes": routes })).await;
    let requests = "GET / HTTP/1.1\r\nhost: shop.test\r\n\r\n".repeat(2)
        + "POST / HTTP/1.1\r\nhost: shop.test\r\nconnection: close\r\n\r\n";
    let responses = gateway.raw(&requests).await;
    let statuses: Vec<_> = responses.split("HTTP/1.1 ").skip(1).map(|rest| &rest[..3]).collect();
    assert_eq!((statuses, unanswered.load(Relaxed)), (vec!["204", "204", "502"], 2));
}

#[tokio::test]
async fn a_connection_to_the_target_is_kept_between_clicks() {
    let peer = async |peer: axum::extract::ConnectInfo<std::net::SocketAddr>| peer.to_string();
    let service =
        Router::new().fallback(peer).into_make_service_with_connect_info::<std::net::SocketAddr>();
    let (listener, url) = listen().await;
    tokio::spawn(axum::serve(listener, service).into_future());
    let platform = Platform::new().await;
    let routes = json!([{ "id": "shop", "domains": ["127.0.0.1"], "targets": [url] }]);
    let gateway = Gateway::start(&platform, json!({ "routes": routes })).await;
    let browser = reqwest::Client::builder().tls_certs_only([]).build().unwrap();
    let click = async || {
        let response = browser.get(format!("http://127.0.0.1:{}/", gateway.port)).send().await;
        response.unwrap().text().await.unwrap()
    };
    let first = click().await;
    sleep(secs(31)).await;
    assert_eq!(click().await, first);
}

#[tokio::test]
async fn grpc_reaches_a_target_that_speaks_only_http2_from_sleep() {
    let (listener, url) = listen().await;
    tokio::spawn(async move {
        let call = async |request: Request<Incoming>| {
            let authority = Bytes::from(request.uri().authority().unwrap().to_string());
            let trailers = HeaderMap::from_iter([("grpc-status".parse().unwrap(), 0.into())]);
            let body = Full::new(authority).with_trailers(std::future::ready(Some(Ok(trailers))));
            Ok::<_, hyper::Error>(Response::new(body))
        };
        while let Ok((stream, _)) = listener.accept().await {
            let server = http2::Builder::new(TokioExecutor::new());
            tokio::spawn(server.serve_connection(TokioIo::new(stream), service_fn(call)));
        }
    });
    for (preserve_host, expected) in [(false, &url[7..]), (true, "shop.test")] {
        let platform = Platform::new().await;
        let site = platform.site(shop().stopped()).await;
        let gateway =
            before(&platform, &site, json!({ "targets": [url], "preserve_host": preserve_host }))
                .await;
        gateway.reaches(&site, "Down").await;
        let stream = TokioIo::new(gateway.connect().await);
        let handshake = hyper::client::conn::http2::handshake(TokioExecutor::new(), stream);
        let (mut client, connection) = handshake.await.unwrap();
        tokio::spawn(connection);
        let call = Request::post("http://shop.test/shop.Orders/List")
            .header("content-type", "application/grpc")
            .header("te", "trailers")
            .body(Full::new(Bytes::from_static(&[0; 5])));
        let reply = client.send_request(call.unwrap()).await.unwrap().collect().await.unwrap();
        assert_eq!(reply.trailers().unwrap()["grpc-status"], "0");
        assert_eq!(
            (reply.to_bytes(), platform.counts(&site)),
            (expected.to_owned().into(), (1, 0))
        );
    }
}

#[tokio::test]
async fn an_upload_that_stops_arriving_lets_the_app_sleep() {
    let (platform, site, gateway) =
        stage_with(shop(), json!({}), json!({ "tuning": { "stall_timeout": 2 } })).await;
    let response = gateway
        .raw("PUT /upload HTTP/1.1\r\nhost: shop.test\r\ncontent-length: 9\r\n\r\nabc")
        .await;
    assert_eq!(&response[9..12], "408");
    platform.reaches(&site, (0, 1)).await;
}

#[tokio::test]
async fn scripts_on_other_origins_can_read_the_json_and_nothing_else() {
    let app = App { boot_time: secs(600), ..shop().stopped() };
    let (_platform, site, gateway) = stage(app, json!({ "api_behavior": "unavailable" })).await;
    let from_front = async |request: reqwest::RequestBuilder| {
        request.header("origin", "https://front.test").send().await.unwrap().headers().clone()
    };
    let call = from_front(gateway.request(Method::GET, &site, "/orders")).await;
    assert_eq!(call["access-control-allow-origin"], "https://front.test");
    assert_eq!(call["access-control-expose-headers"], "retry-after, clevercloud-reaper-status");
    for request in [
        gateway
            .request(Method::OPTIONS, &site, "/orders")
            .header("access-control-request-method", "PUT"),
        gateway.request(Method::GET, &site, "/").header("accept", "text/html"),
        gateway.admin(Method::GET, "/api/apps"),
    ] {
        assert_eq!(from_front(request).await.get("access-control-allow-origin"), None);
    }
}

#[tokio::test]
async fn only_a_navigation_gets_the_page() {
    let app = App { boot_time: secs(600), ..shop().stopped() };
    let (_platform, site, gateway) = stage(app, json!({ "api_behavior": "unavailable" })).await;
    for (name, value, gets_page) in [
        ("sec-fetch-mode", "navigate", true),
        ("sec-fetch-mode", "cors", false),
        ("user-agent", "Mozilla/5.0 (X11; Linux x86_64) Firefox/140.0", true),
        ("user-agent", "Java/21", false),
    ] {
        let request = gateway.request(Method::GET, &site, "/orders").header(name, value);
        let response = request.header("accept", "text/html, */*; q=0.01").send().await.unwrap();
        assert_eq!(response.headers()["content-type"] != "application/json", gets_page, "{value}");
    }
}
