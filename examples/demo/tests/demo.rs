//! The demo, as the README says to run it.

#![allow(clippy::unwrap_used, reason = "these are tests")]

use std::process::Command;

use reaper_tests::{cases::Front, process::Process};
use serde_json::Value;

#[tokio::test]
async fn the_demo_has_a_past_and_an_app_that_sleeps_and_wakes() {
    let demo = Process::spawn(Command::new(env!("CARGO_BIN_EXE_reaper-demo")).env_clear());
    demo.says("sign in").await;
    let log = demo.log();
    let words = |name: &str| {
        log.lines().find(|line| line.contains(name)).unwrap().split_whitespace().collect::<Vec<_>>()
    };
    let shop = words("shop-staging")[1];
    let console = words("sign in");
    let client = Front::on(0).client;
    let read = async |path: &str| {
        client
            .get(format!("{}{path}", console[2]))
            .basic_auth("demo", console.last())
            .send()
            .await
            .unwrap()
    };
    let savings: Value = read("api/savings").await.json().await.unwrap();
    assert!(
        savings["last_30_days"].as_array().unwrap()[1..29]
            .iter()
            .all(|day| day["saved"].as_f64() > Some(0.0)),
        "{savings}"
    );
    assert!(read("").await.text().await.unwrap().contains("simulated"));
    let page = read("routes/shop-staging").await.text().await.unwrap();
    assert!(page.contains("Waits a week") && page.contains("follow_advice"), "{page}");
    let detect = client.post(format!("{}api/routes/marketing-site/_detect", console[2]));
    let detected = detect.basic_auth("demo", console.last()).send().await.unwrap();
    assert_eq!(detected.json::<Value>().await.unwrap()["name"], "marketing-site");
    demo.says("shop-staging    Down").await;
    demo.says("sleeps on: a ").await;
    assert!(client.get(shop).send().await.unwrap().text().await.unwrap().contains("is awake"));
}
