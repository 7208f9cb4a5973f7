//! How soon a held request is let go, and what it costs while it waits.

use std::time::{Duration, Instant};

use futures_util::future::join_all;
use reaper_clevercloud::simulator::App;
use reaper_tests::{median, secs, site::Platform};
use serde_json::json;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    time::sleep,
};

use crate::tools::{fleet, heading, knows_every_app, load, memory, ms, setup, spin};

pub async fn latencies() {
    heading(&["Wake", "median ms", "worst ms"]);
    for (how, settings) in [
        ("with `ready_path`", json!({ "ready_path": "/" })),
        ("by default, less `ready_delay`", json!({})),
    ] {
        let platform = Platform::new().await;
        let mut dice = fastrand::Rng::new();
        let app = |number| App {
            boot_time: Duration::from_millis(dice.u64(3000..7000)),
            ..App::named(&format!("app{number}")).stopped()
        };
        let sites = join_all((0..31).map(app).map(|app| platform.site(app))).await;
        let gateway = setup(
            &platform,
            &sites,
            settings,
            json!({ "tuning": { "max_calls_per_second": 200 } }),
        )
        .start()
        .await;
        knows_every_app(&gateway).await;
        let lags = join_all(sites.iter().map(async |site| {
            gateway.serves(site).await;
            ms(platform.answering_since(&site.id).unwrap())
        }));
        report(&format!("From the app answering to the held response, {how}"), lags.await);
    }

    let platform = Platform::new().await;
    let sites = fleet(&platform, 509, &App::named("").stopped(), "http://127.0.0.1:1");
    let mut setup = setup(&platform, &sites, json!({}), json!({}));
    for route in &mut setup.config["routes"].as_array_mut().unwrap()[9..] {
        route["reaper"]["must_be_up_at"] = json!([{ "start": "0:00", "end": "24:00" }]);
    }
    setup.write();
    let gateway = setup.start().await;
    let mut lags = Vec::new();
    for site in &sites[..9] {
        sleep(secs(3)).await;
        let asked = Instant::now();
        gateway.get_with(site, "/", ("accept", "text/html")).await;
        spin(async || platform.counts(site).0 == 1).await;
        lags.push(ms(asked));
    }
    report("From a visitor to its start, while 500 ranges open", lags);
}

fn report(what: &str, lags: Vec<f64>) {
    println!(
        "| {what} | {:.0} | {:.0} |",
        median(lags.clone()),
        lags.into_iter().fold(0.0, f64::max)
    );
}

pub async fn held() {
    // A node holds at most a third of its limit on open files, which may be only 20,000.
    const HELD: usize = 6000;
    let platform = Platform::new().await;
    let app = |number| {
        platform.site(App { boot_time: secs(35), ..App::named(&format!("app{number}")).stopped() })
    };
    let sites = join_all((0..10).map(app)).await;
    let gateway = setup(&platform, &sites, json!({}), json!({})).start().await;
    knows_every_app(&gateway).await;
    let request = async |number: usize| {
        let mut caller = gateway.connect().await;
        caller
            .write_all(
                format!("GET / HTTP/1.1\r\nhost: app{}.test\r\n\r\n", number % 10).as_bytes(),
            )
            .await
            .unwrap();
        caller
    };
    let mut callers = join_all((0..10).map(request)).await;
    sleep(secs(9)).await;
    let small = memory(&gateway.process, "VmRSS");
    let calm = load(&gateway.process, 4).await;
    for number in 10..HELD {
        callers.push(request(number).await);
    }
    sleep(secs(11)).await;
    let large = memory(&gateway.process, "VmRSS");
    let crowded = load(&gateway.process, 4).await;
    let answers = join_all(callers.iter_mut().map(async |caller| {
        let mut status = [0; 12];
        caller.read_exact(&mut status).await.is_ok() && &status == b"HTTP/1.1 200"
    }));
    let served = answers.await.into_iter().filter(|&served| served).count();
    heading(&[
        "Held requests",
        "KiB each",
        "% of a core while they wait",
        "with ten held",
        "answered 200",
    ]);
    println!(
        "| {HELD} | {:.1} | {crowded:.2} | {calm:.2} | {served} |",
        (large - small) * 1024.0 / HELD as f64
    );
}
