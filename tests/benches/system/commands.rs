//! The gateway's commands, from the start of their process to its end.

use std::{
    fs::File,
    io::{BufWriter, Write},
    path::Path,
    time::Instant,
};

use chrono::{DateTime, TimeDelta, Utc};
use reaper_clevercloud::simulator::{App, Logged};
use reaper_tests::{
    gateway::{ADMIN, run_command},
    median, secs,
    site::Platform,
};
use serde_json::json;

use crate::tools::{NOWHERE, fleet, heading, knows_every_app, ms, setup};

const USER_AGENTS: [&str; 3] = [
    "Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/156.0.0.0 Safari/537.36",
    "Mozilla/5.0 (compatible; ExampleBot/2.1; +https://bot.example/about)",
    "curl/8.11.0",
];

/// The median of `rounds` runs, in milliseconds.
async fn time(platform: &Platform, line: &[&str], env: &[(&str, &str)], rounds: usize) -> f64 {
    let mut times = Vec::new();
    for _ in 0..rounds {
        let began = Instant::now();
        let output = run_command(platform, line, env).await;
        times.push(ms(began));
        assert!(output.has_succeeded, "{output:?}");
    }
    median(times)
}

/// Thirty days of requests, from a thousand addresses and for ten thousand paths.
fn write_log(path: &Path, lines: i64, is_json: bool) {
    let mut file = BufWriter::new(File::create(path).unwrap());
    let first: DateTime<Utc> = "2026-11-01T00:00:00Z".parse().unwrap();
    for number in 0..lines {
        let at = first + TimeDelta::seconds(number * 30 * 86_400 / lines);
        let address = format!("10.0.{}.{}", number % 1000 / 250, number % 250);
        let path = format!("/catalogue/{}", number * 7919 % 10_000);
        let line = if is_json {
            let request = json!({ "method": "GET", "path": path, "host": "shop.test" });
            let http = json!({ "request": request, "response": { "statusCode": 200 } });
            json!({ "date": at.to_rfc3339(), "source": { "ip": address }, "http": http })
                .to_string()
        } else {
            let at = at.format("%d/%b/%Y:%H:%M:%S %z");
            let agent = USER_AGENTS[number as usize % USER_AGENTS.len()];
            format!(
                r#"{address} - - [{at}] "GET {path} HTTP/1.1" 200 512 "https://shop.test/" "{agent}""#
            )
        };
        writeln!(file, "{line}").unwrap();
    }
}

pub async fn estimate() {
    let platform = Platform::new().await;
    let folder = tempfile::tempdir().unwrap();
    let log = folder.path().join("shop.log");
    heading(&["estimate", "ms", "lines a second"]);
    for (lines, is_json) in
        [(1000, false), (1_000_000, false), (10_000_000, false), (1_000_000, true)]
    {
        write_log(&log, lines, is_json);
        let took = time(&platform, &["estimate", "--log", log.to_str().unwrap()], &[], 3).await;
        let format = if is_json { "JSON" } else { "Combined Log Format" };
        println!("| {lines} lines, {format} | {took:.0} | {:.0} |", lines as f64 * 1e3 / took);
    }
    for (apps, lines) in [(1, 100), (1, 300_000), (20, 10_000)] {
        let platform = Platform::new().await;
        let request =
            |number: u64| Logged::get("shop.test", "/orders", secs(number * 600_000 / lines));
        for site in fleet(&platform, apps, &App::named(""), NOWHERE) {
            platform.log(&site.id, (0..lines).rev().map(request));
        }
        let took = time(&platform, &["estimate"], &[], 1).await;
        println!("| from the cloud, apps × lines: {apps} × {lines} | {took:.0} | |");
    }
}

pub async fn terminal() {
    let lines = ["check", "status", "status app7", "savings", "wake app7 --wait", "sleep app8"];
    heading(&[&["Apps, ms"], &lines[..]].concat());
    for count in [100, 10_000] {
        let platform = Platform::new().await;
        let sites = fleet(&platform, count, &App::named(""), NOWHERE);
        let gateway = setup(&platform, &sites, json!({}), json!({})).start().await;
        knows_every_app(&gateway).await;
        let url = gateway.admin_url("");
        let key = format!("{}:{}", ADMIN.0, ADMIN.1);
        let file = gateway.setup.file();
        let env = [("REAPER_URL", url.as_str()), ("REAPER_KEY", key.as_str())];
        print!("| {count} |");
        for line in lines {
            let mut words: Vec<_> = line.split(' ').collect();
            if line == "check" {
                words.extend(["--config", file.to_str().unwrap()]);
            }
            print!(" {:.0} |", time(&platform, &words, &env, 5).await);
        }
        println!();
    }
}
