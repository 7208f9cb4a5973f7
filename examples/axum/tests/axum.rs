//! Both programs, against the simulator.

#![allow(clippy::unwrap_used, reason = "these are tests")]

use axum::http::Method;
use reaper_clevercloud::simulator::App;
use reaper_tests::{
    cases::Front,
    gateway::command,
    process::{Process, free_port},
    secs,
    site::Platform,
    until,
};
use serde_json::json;
use tokio::time::sleep;

#[tokio::test]
async fn behind_authentication_a_refused_request_wakes_nothing() {
    for program in [env!("CARGO_BIN_EXE_reaper-example-axum"), env!("CARGO_BIN_EXE_fleet")] {
        let platform = Platform::new().await;
        let folder = tempfile::tempdir().unwrap();
        let port = free_port();
        let admin_port = free_port();
        let site = platform.site(App::named("shop").stopped()).await;
        let mut example = command(program.into(), platform.url());
        example
            .env("LISTEN", format!("127.0.0.1:{port}"))
            .env("ADMIN_LISTEN", format!("127.0.0.1:{admin_port}"));
        example.envs([
            ("ACCESS_TOKEN", "in"),
            ("ADMIN_TOKEN", "boss"),
            ("TARGET", &site.url),
            ("TARGET_APP_ID", site.id.as_str()),
        ]);
        let mut process = Process::spawn(example.current_dir(&folder));
        process.listens(port).await;
        let front = Front::on(port);
        if program.ends_with("fleet") {
            let admin = |method, path| {
                front.client.request(method, format!("http://127.0.0.1:{admin_port}{path}"))
            };
            assert_eq!(admin(Method::GET, "/reaper").send().await.unwrap().status(), 401);
            admin(Method::PUT, "/fleet")
                .bearer_auth("boss")
                .json(&[site.route(json!({ "grace_period": 3600 }))])
                .send()
                .await
                .unwrap();
            for path in ["/reaper", "/reaper/", "/reaper/routes/shop"] {
                let page = async || {
                    admin(Method::GET, path)
                        .bearer_auth("boss")
                        .send()
                        .await
                        .unwrap()
                        .text()
                        .await
                        .unwrap()
                };
                until("the console links under its prefix", async || {
                    page().await.contains("\"/reaper/routes/shop\"")
                })
                .await;
            }
        }
        let signed = || front.request(Method::GET, &site, "/").bearer_auth("in");
        let status = async || {
            signed()
                .header("clevercloud-reaper", "status")
                .send()
                .await
                .unwrap()
                .text()
                .await
                .unwrap()
        };
        until("it is known to sleep", async || status().await.contains("Down")).await;
        assert_eq!(front.get(&site, "/").await.status(), 401);
        sleep(secs(1)).await;
        assert_eq!(platform.counts(&site), (0, 0));
        assert_eq!(
            (signed().send().await.unwrap().status().as_u16(), platform.counts(&site)),
            (200, (1, 0))
        );
    }
}
