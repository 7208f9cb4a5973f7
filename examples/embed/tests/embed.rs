//! The example, with a real child process.

#![allow(clippy::unwrap_used, reason = "these are tests")]

use reaper_tests::{
    gateway::{Setup, command},
    process::{Process, binary, free_port},
    site::Platform,
    until,
};
use serde_json::json;

#[tokio::test]
async fn the_core_alone_runs_a_local_process_while_it_is_used() {
    // Any server will do as the process; a gateway with no routes is at hand.
    let platform = Platform::new().await;
    let port = free_port();
    let inner = Setup::new(&platform, json!({ "store": "memory" }));
    let mut example = command(env!("CARGO_BIN_EXE_reaper-example-embed").into(), platform.url());
    example.args([
        format!("127.0.0.1:{port}"),
        format!("127.0.0.1:{}", inner.front.port),
        "1".to_owned(),
    ]);
    let mut process = Process::spawn(
        example.arg(binary("reaper-gateway")).args(["run", "--config"]).arg(inner.file()),
    );
    process.says("listening").await;
    for round in 1..=2 {
        let health =
            inner.front.client.get(format!("http://127.0.0.1:{port}/_reaper/health")).send().await;
        assert_eq!(health.unwrap().status(), 200);
        until("it is stopped", async || process.log().matches("Stop: Succeeded").count() == round)
            .await;
        assert_eq!(process.log().matches("Start: Succeeded").count(), round);
    }
    process.signal("INT");
    assert!(process.exit().await.success());
}
