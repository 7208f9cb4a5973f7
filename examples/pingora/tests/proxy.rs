//! The example's process, through the same cases as the gateway.

#![allow(clippy::unwrap_used, reason = "these are tests")]

use reaper_clevercloud::simulator::App;
use reaper_tests::{
    cases::Front,
    gateway::command,
    process::{Process, free_port},
    secs,
    site::{Platform, Site},
    until,
};
use serde_json::json;
use tempfile::TempDir;
use tokio::io::AsyncWriteExt;

async fn start(platform: &Platform, site: &Site) -> (Front, (Process, TempDir)) {
    let port = free_port();
    let folder = TempDir::new().unwrap();
    let mut command = command(env!("CARGO_BIN_EXE_reaper-example-pingora").into(), platform.url());
    command
        .env("LISTEN", format!("127.0.0.1:{port}"))
        .env("ROUTE", site.route(json!({})).to_string());
    let mut process = Process::spawn(command.current_dir(&folder));
    process.listens(port).await;
    (Front::on(port), (process, folder))
}

reaper_tests::proxy_cases!(start);

#[tokio::test]
async fn a_held_caller_that_leaves_is_noticed() {
    let platform = Platform::new().await;
    let site = platform.site(App { boot_time: secs(600), ..App::named("shop").stopped() }).await;
    let (front, _running) = start(&platform, &site).await;
    front.reaches(&site, "Down").await;
    let mut caller = front.connect().await;
    caller.write_all(b"GET / HTTP/1.1\r\nhost: shop.test\r\n\r\n").await.unwrap();
    platform.reaches(&site, (1, 0)).await;
    caller.shutdown().await.unwrap();
    until("the proxy hangs up too", async || {
        caller.try_read(&mut [0; 512]).is_ok_and(|read| read == 0)
    })
    .await;
}
