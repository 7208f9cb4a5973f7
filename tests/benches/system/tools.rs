//! Instruments, and installs of any size.

use std::{fs, time::Instant};

use reaper_clevercloud::simulator::App;
use reaper_tests::{
    gateway::{Gateway, Setup},
    merge,
    process::Process,
    site::{Platform, Site},
    until,
};
use serde_json::{Value, json};

/// A target for apps that get no request.
pub const NOWHERE: &str = "http://127.0.0.1:1";

pub fn heading(columns: &[&str]) {
    println!("\n| {} |\n|{}", columns.join(" | "), "---|".repeat(columns.len()));
}

/// User and system time of all its threads, in seconds.
pub fn cpu(process: &Process) -> f64 {
    let threads = fs::read_dir(format!("/proc/{}/task", process.id())).unwrap().flatten();
    let spent = |thread: fs::DirEntry| {
        fs::read_to_string(thread.path().join("schedstat"))
            .ok()?
            .split(' ')
            .next()?
            .parse::<f64>()
            .ok()
    };
    threads.filter_map(spent).sum::<f64>() / 1e9
}

/// The share of one core that it uses over the next `seconds`, in percent.
pub async fn load(process: &Process, seconds: u64) -> f64 {
    let before = cpu(process);
    tokio::time::sleep(reaper_tests::secs(seconds)).await;
    (cpu(process) - before) / seconds as f64 * 100.0
}

/// `VmRSS` or `VmHWM`, in MiB.
pub fn memory(process: &Process, field: &str) -> f64 {
    let status = fs::read_to_string(format!("/proc/{}/status", process.id())).unwrap();
    status
        .lines()
        .find(|line| line.starts_with(field))
        .unwrap()
        .split_whitespace()
        .nth(1)
        .unwrap()
        .parse::<f64>()
        .unwrap()
        / 1024.0
}

pub fn ms(since: Instant) -> f64 {
    since.elapsed().as_secs_f64() * 1e3
}

/// Polls without a pause, for timing.
pub async fn spin(mut holds: impl AsyncFnMut() -> bool) {
    let began = Instant::now();
    while !holds().await {
        assert!(began.elapsed().as_secs() < 180, "it never happened");
        tokio::time::sleep(std::time::Duration::from_millis(1)).await;
    }
}

/// `count` apps named `app0`, `app1`, … that all have `url` for a target.
pub fn fleet(platform: &Platform, count: usize, like: &App, url: &str) -> Vec<Site> {
    let site = |name: String| Site {
        id: platform.add(App { name: name.clone(), ..like.clone() }),
        name,
        url: url.to_owned(),
    };
    (0..count).map(|number| site(format!("app{number}"))).collect()
}

/// A gateway with the default tuning, and on each route the two usual filters.
pub fn setup(platform: &Platform, sites: &[Site], settings: Value, config: Value) -> Setup {
    let filters = json!([{ "source": "path", "regex": "^/health$" }, { "source": "user_agent", "regex": "UptimeRobot|Pingdom" }]);
    let mut usual = json!({ "grace_period": 3600, "monitoring_filters": filters });
    merge(&mut usual, settings);
    let mut setup = Setup::new(platform, json!({ "tuning": null }));
    setup.config["routes"] = sites.iter().map(|site| site.route(usual.clone())).collect();
    merge(&mut setup.config, config);
    setup.write();
    setup
}

pub async fn knows_every_app(gateway: &Gateway) {
    let is_known = |counts: &Value| {
        counts["WaitingForInit"] == 0 && (counts["Up"] != 0 || counts["Down"] != 0)
    };
    until("every app is known", async || {
        // Counting takes longer the more apps there are, so the gateway gets a rest to match.
        let asked = Instant::now();
        let is_done = is_known(&gateway.call("GET /overview", Value::Null).await.1["counts"]);
        if !is_done {
            tokio::time::sleep(asked.elapsed().min(reaper_tests::secs(1) / 10) * 4).await;
        }
        is_done
    })
    .await;
}
