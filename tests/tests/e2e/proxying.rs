//! The gateway as a proxy.

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http::{HeaderMap, Request};
use http_body_util::{BodyExt, Full};
use hyper_util::rt::{TokioExecutor, TokioIo};
use reaper_tests::cases::the_stop_comes_a_grace_period_later;

use crate::prelude::*;

#[tokio::test]
async fn a_request_passes_as_it_was_sent() {
    let (_platform, site, gateway) = stage(shop(), patient()).await;
    let headers = "host: Shop.Test.:8080\r\nconnection: x-hop\r\nx-hop: 1\r\nkeep-alive: 5\r\nx-forwarded-proto: https\r\nx-kept: 1";
    let seen = gateway.echo("//a%2fb/../%7e?q=%2F+x&&", headers).await;
    assert_eq!(seen["uri"], "//a%2fb/../%7e?q=%2F+x&&");
    let mut headers = seen["headers"].as_object().unwrap().clone();
    headers.remove("cdn-loop").unwrap();
    let expected = json!({
        "host": site.url.trim_start_matches("http://"),
        "x-forwarded-for": "127.0.0.1",
        "x-forwarded-host": "Shop.Test.:8080",
        "x-forwarded-proto": "https",
        "x-kept": "1",
    });
    assert_eq!(json!(headers), expected);

    let redirect = gateway.get_with(&site, "/redirect", ("x-forwarded-proto", "https")).await;
    assert_eq!(redirect.headers()["location"], "https://shop.test/login?next=%2f");
    assert_eq!(redirect.headers()["set-cookie"], "a=1; Domain=shop.test");
}

#[tokio::test]
async fn a_stranger_cannot_say_who_it_forwards_for() {
    let (_platform, _, gateway) =
        stage_with(shop(), patient(), json!({ "trusted_proxies": ["192.0.2.0/24"] })).await;
    let lies = "host: shop.test\r\nx-forwarded-for: 192.0.2.9\r\nx-forwarded-proto: https\r\nx-forwarded-host: bank.test\r\nforwarded: for=x";
    let seen = &gateway.echo("/echo", lies).await["headers"];
    let said = ["x-forwarded-for", "x-forwarded-proto", "x-forwarded-host", "forwarded"]
        .map(|name| seen[name].as_str());
    assert_eq!(said, [Some("127.0.0.1"), Some("http"), Some("shop.test"), None]);
}

#[tokio::test]
async fn the_most_specific_domain_wins_and_targets_take_turns() {
    let platform = Platform::new().await;
    let url = platform.site(shop()).await.url;
    let route = |id: &str, domain: &str| json!({ "id": id, "domains": [domain], "targets": [format!("{url}/{id}")] });
    let mut setup = Setup::new(&platform, json!({}));
    setup.config["routes"] = json!([
        route("wild", "*.a.test"),
        route("deep", "*.b.a.test"),
        route("exact", "x.a.test"),
        route("api", "x.a.test/api"),
        { "id": "two", "domains": ["two.test"], "targets": [format!("{url}/1"), format!("{url}/2")], "preserve_host": true },
        { "id": "loop", "domains": ["loop.test"], "targets": [format!("http://127.0.0.1:{}", setup.front.port)], "preserve_host": true },
    ]);
    setup.write();
    let gateway = setup.start().await;
    for (host, path, expected) in [
        ("y.a.test", "/", "/wild/"),
        ("c.b.a.test", "/", "/deep/"),
        ("x.a.test", "/apiary", "/exact/apiary"),
        ("x.a.test", "/api/v1", "/api/api/v1"),
        ("two.test", "/", "/1/"),
        ("two.test", "/", "/2/"),
    ] {
        assert_eq!(gateway.echo(path, &format!("host: {host}")).await["uri"], expected);
    }
    assert_eq!(gateway.echo("/", "host: two.test").await["headers"]["host"], "two.test");
    for (host, path, status) in
        [("a.test", "/", "404"), ("loop.test", "/", "508"), ("any", "/_reaper/health", "200")]
    {
        let response = gateway
            .raw(&format!("GET {path} HTTP/1.1\r\nhost: {host}\r\nconnection: close\r\n\r\n"))
            .await;
        assert_eq!(&response[9..12], status, "{host}");
    }
}

#[tokio::test]
async fn http2_finds_its_route_and_trailers_pass_both_ways() {
    let (_platform, _, gateway) = stage(shop().stopped(), patient()).await;
    let handshake = hyper::client::conn::http2::handshake(
        TokioExecutor::new(),
        TokioIo::new(gateway.connect().await),
    );
    let (mut client, connection) = handshake.await.unwrap();
    tokio::spawn(connection);
    for (host, status) in [("shop.test", 503), ("unknown.test", 404)] {
        let head = Request::head(format!("http://{host}/"))
            .header("accept", "text/html")
            .body(Default::default());
        let response = client.send_request(head.unwrap()).await.unwrap();
        assert_eq!(
            (response.status().as_u16(), response.collect().await.unwrap().to_bytes().len()),
            (status, 0)
        );
    }
    let trailers = HeaderMap::from_iter([("signature".parse().unwrap(), "7".parse().unwrap())]);
    let body = Full::new(Bytes::from("abc")).with_trailers(std::future::ready(Some(Ok(trailers))));
    let body =
        BodyExt::boxed(http_body_util::StreamBody::new(http_body_util::BodyStream::new(body)));
    let request = Request::post("http://shop.test/echo")
        .header("trailer", "signature")
        .header("cookie", "a=1")
        .header("cookie", "b=2");
    let seen = client
        .send_request(request.body(body).unwrap())
        .await
        .unwrap()
        .collect()
        .await
        .unwrap()
        .to_bytes();
    let seen: Value = serde_json::from_slice(&seen).unwrap();
    assert_eq!(
        json!([seen["length"], seen["trailers"], seen["headers"]["cookie"]]),
        json!([3, { "signature": "7" }, "a=1; b=2"])
    );

    let request = Request::get("http://shop.test/trailers").body(Default::default()).unwrap();
    let response = client.send_request(request).await.unwrap().collect().await.unwrap();
    assert_eq!(response.trailers().unwrap()["checksum"], "42");
    let response = gateway.raw("GET /trailers HTTP/1.1\r\nhost: shop.test\r\nte: trailers\r\nconnection: close\r\n\r\n",
    )
    .await;
    assert!(response.ends_with("0\r\nchecksum: 42\r\n\r\n"), "{response}");
}

#[tokio::test]
async fn a_slow_upload_is_not_cut() {
    let (platform, site, gateway) = stage(shop(), json!({})).await;
    let drip = stream::iter(0..13).then(async |_| {
        sleep(secs(1) / 2).await;
        Ok::<_, std::io::Error>("x")
    });
    let response = gateway
        .request(Method::PUT, &site, "/upload")
        .body(reqwest::Body::wrap_stream(drip))
        .send()
        .await;
    assert_eq!(response.unwrap().json::<Value>().await.unwrap()["length"], 13);
    the_stop_comes_a_grace_period_later(&platform, &site).await;
}

#[tokio::test]
async fn clients_that_abort_or_never_read_leak_no_count() {
    let (platform, site, gateway) =
        stage_with(shop(), json!({}), json!({ "tuning": { "stall_timeout": 2 } })).await;
    drop(gateway.get(&site, "/ticks/1000").await);
    let _never_read = gateway.get(&site, "/endless").await;
    let http2 = reqwest::Client::builder()
        .http2_prior_knowledge()
        .resolve("shop.test", ([127, 0, 0, 1], 0).into());
    let url = format!("http://shop.test:{}/endless", gateway.port);
    let stalled = http2.build().unwrap().get(url).send().await.unwrap();
    platform.reaches(&site, (0, 1)).await;
    assert!(stalled.bytes().await.is_err(), "a part passed for the whole");
}

#[tokio::test]
async fn heads_that_are_too_slow_or_too_large_are_refused() {
    let (_platform, _, gateway) = stage(shop(), patient()).await;
    let huge = format!("GET / HTTP/1.1\r\nhost: shop.test\r\nx: {}", "a".repeat(64 * 1024));
    let all = async {
        tokio::join!(
            gateway.raw(""),
            gateway.raw("GET / HTTP/1.1\r\nho"),
            gateway.raw(&huge[..64 * 1024])
        )
    };
    let (mute, slow, huge) = tokio::time::timeout(secs(30), all).await.unwrap();
    assert_eq!([mute.as_str(), slow.as_str(), &huge[..12]], ["", "", "HTTP/1.1 431"]);
}
