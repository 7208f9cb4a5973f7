//! What forwarding costs.

use std::time::Instant;

use axum::{body::Body, routing::get};
use bytes::Bytes;
use futures_util::{SinkExt, StreamExt};
use reaper_clevercloud::simulator::App;
use reaper_tests::{
    median,
    process::free_port,
    secs,
    site::{self, Platform, Site},
};
use serde_json::json;
use tokio_tungstenite::tungstenite::Message;

use crate::{
    peers::Peer,
    tools::{cpu, fleet, heading, setup},
};

/// Many short rounds, because a shared machine's speed drifts by more than the peers differ.
const ROUNDS: usize = 15;

pub async fn requests() {
    let platform = Platform::new().await;
    let keys = tempfile::tempdir().unwrap();
    let tls_port = free_port();
    let origin = Peer::origin(keys.path(), tls_port).await;
    let plain = format!("http://127.0.0.1:{}", origin.front.port);
    let tls = format!("https://127.0.0.1:{tls_port}");
    let crowd = Platform::new().await;
    let app = App::named("");
    let one = fleet(&platform, 1, &app, &plain);
    let many = fleet(&crowd, 10_000, &app, &plain);
    let usual = |platform, sites| setup(platform, sites, json!({}), json!({}));
    let over_tls = [Site { url: tls.clone(), ..one[0].clone() }];
    let certificate = keys.path().join("cert.pem").display().to_string();
    let mut secure = usual(&platform, &over_tls);
    secure.env.push(("SSL_CERT_FILE", certificate.clone()));
    let verified = format!(
        "proxy_ssl_verify on; proxy_ssl_name origin; proxy_ssl_trusted_certificate {certificate};"
    );
    let mut peers = vec![
        Peer::plain_nginx("nginx", &plain, "").await,
        Peer::gateway("reaper-gateway", usual(&platform, &one)).await,
        Peer::gateway("reaper-gateway, 10,000 routes, one busy", usual(&crowd, &many)).await,
        Peer::gateway("reaper-gateway, 10,000 routes, all busy", usual(&crowd, &many)).await,
        Peer::plain_nginx("nginx, TLS to the target", &tls, &verified).await,
        Peer::gateway("reaper-gateway, TLS to the target", secure).await,
        Peer::pingora(&platform, &one[0], false).await,
        Peer::pingora(&platform, &one[0], true).await,
    ];
    peers[3].hosts = many.len();
    peers.extend(Peer::traefik(&plain).await);
    tokio::time::sleep(secs(3)).await;

    let mut results = vec![Vec::new(); peers.len()];
    for _ in 0..ROUNDS {
        for (peer, results) in peers.iter().zip(&mut results) {
            results.push(peer.load(2, "*/*", true).await);
        }
    }
    heading(&["Proxy", "requests a second", "CPU µs a request", "times nginx's CPU"]);
    for (peer, rounds) in peers.iter().zip(&results) {
        let ratio = median(rounds.iter().zip(&results[0]).map(|(own, nginx)| own.1 / nginx.1));
        let rate = median(rounds.iter().map(|round| round.0));
        let cost = median(rounds.iter().map(|round| round.1));
        println!("| {} | {rate:.0} | {cost:.1} | {ratio:.2} |", peer.name);
    }

    let asleep = fleet(&platform, 1, &App { boot_time: secs(900), ..app.stopped() }, &plain);
    let peer = Peer::gateway(
        "asleep",
        setup(&platform, &asleep, json!({ "api_behavior": "unavailable" }), json!({})),
    )
    .await;
    for (answer, accept) in [("waiting page", "text/html"), ("503", "*/*")] {
        let (rate, cost) = peer.load(3, accept, false).await;
        println!("| reaper-gateway, the {answer} | {rate:.0} | {cost:.1} | |");
    }
}

pub async fn transfers() {
    const SIZE: usize = 100_000_000;
    let platform = Platform::new().await;
    let large = Bytes::from(vec![7; SIZE]);
    let served = large.clone();
    let swallow = async |body: Body| body.into_data_stream().count().await.to_string();
    let router = site::router().route("/large", get(async move || served).put(swallow));
    let site = platform.site_serving(App::named("app0"), router).await;
    let peers = [
        Peer::plain_nginx("nginx", &site.url, "proxy_buffering off; proxy_request_buffering off; proxy_buffer_size 64k; proxy_buffers 4 64k;").await,
        Peer::gateway("reaper-gateway", setup(&platform, std::slice::from_ref(&site), json!({}), json!({}))).await,
    ];
    let transfer = async |peer: &Peer, kind: &str| match kind {
        "100 MB down" => _ = peer.front.get(&site, "/large").await.bytes_stream().count().await,
        "100 MB up" => {
            let upload = peer.front.request(http::Method::PUT, &site, "/large").body(large.clone());
            upload.send().await.unwrap().error_for_status().unwrap();
        }
        _ => {
            let (count, size) =
                if kind.contains("64 KiB") { (1600, 1 << 16) } else { (100_000, 100) };
            let (mut sink, echoes) = peer.front.websocket(&site).await.split();
            let mut messages =
                futures_util::stream::repeat_with(|| Ok(Message::Binary(large.slice(..size))))
                    .take(count);
            let (sent, echoed) =
                tokio::join!(sink.send_all(&mut messages), echoes.take(count).count());
            assert!(sent.is_ok() && echoed == count);
        }
    };
    heading(&["Transfer", "nginx ms", "its CPU ms", "reaper-gateway ms", "its CPU ms"]);
    for kind in [
        "100 MB down",
        "100 MB up",
        "WebSocket, 1,600 echoes of 64 KiB",
        "WebSocket, 100,000 echoes of 100 B",
    ] {
        let mut results = [Vec::new(), Vec::new()];
        for (peer, turn) in (0..2 * ROUNDS).map(|turn| (&peers[turn % 2], turn % 2)) {
            let began = Instant::now();
            let before = cpu(&peer.process);
            transfer(peer, kind).await;
            results[turn].push([began.elapsed().as_secs_f64(), cpu(&peer.process) - before]);
        }
        let cells = results.iter().flat_map(|rounds| {
            [0, 1].map(|column| {
                format!("{:.0}", median(rounds.iter().map(|round| round[column] * 1e3)))
            })
        });
        println!("| {kind} | {} |", cells.collect::<Vec<_>>().join(" | "));
    }
}
