//! Large installs: the engine, the admin API, and the store's load in a cluster.

use std::time::Instant;

use chrono::{Datelike, Days};
use futures_util::future::join_all;
use http::Method;
use reaper_clevercloud::simulator::App;
use reaper_core::{
    Clock, SystemClock,
    store::{Batch, Shelf, Store, Write},
};
use reaper_store_sqlite::SqliteStore;
use reaper_tests::{
    gateway::{Gateway, WORKER},
    median,
    postgres::Postgres,
    secs,
    site::{Platform, Site},
};
use serde_json::{Map, Value, json};
use tokio::time::sleep;

use crate::tools::{NOWHERE, fleet, heading, knows_every_app, load, memory, ms, setup, spin};

pub async fn engine() {
    heading(&[
        "Apps",
        "all known, first start ms",
        "serving, restart ms",
        "MiB",
        "peak MiB",
        "idle % of a core",
        "cloud calls in 30 s",
        "visitor to start ms",
        "reload ms",
    ]);
    for (count, on_postgres, is_discovered) in [
        (100, false, false),
        (10_000, false, false),
        (10_000, false, true),
        (10_000, true, false),
        (10_000, true, true),
        (100_000, false, false),
        (100_000, true, false),
    ] {
        let platform = Platform::new().await;
        let postgres = on_postgres.then(Postgres::start);
        let sites = fleet(
            &platform,
            count,
            &App { boot_time: secs(900), ..App::named("").stopped() },
            NOWHERE,
        );
        let store = json!({ "store": postgres.as_ref().map(Postgres::url) });
        let mut setup = setup(&platform, &sites, json!({}), store);
        if is_discovered {
            let mut settings = setup.config["routes"].take()[0]["reaper"].take();
            settings["app_id"].take();
            setup.config["discover"] = json!([{ "match": "app*", "domain": "{name}.test", "target": NOWHERE, "reaper": settings }]);
            setup.write();
        }
        let began = Instant::now();
        let mut gateway = setup.start().await;
        knows_every_app(&gateway).await;
        let first = ms(began);
        let last = format!("/apps/{}/savings", sites[count - 1].id);
        spin(async || gateway.read(&last).await["cost"].is_object()).await;

        gateway.terminate().await;
        let began = Instant::now();
        gateway.process = gateway.setup.spawn();
        gateway.serving().await;
        gateway.reaches(&sites[count - 1], "Down").await;
        let restart = ms(began);
        sleep(secs(2 + count as u64 / 15_000)).await;
        let calls = platform.calls();
        let idle = load(&gateway.process, 30).await;
        let calls = platform.calls() - calls;
        let resident = memory(&gateway.process, "VmRSS");
        let peak = memory(&gateway.process, "VmHWM");

        let mut wakes = Vec::new();
        for site in &sites[..5] {
            sleep(secs(3) / 2).await;
            let asked = Instant::now();
            gateway.get_with(site, "/", ("accept", "text/html")).await;
            spin(async || platform.counts(site).0 == 1).await;
            wakes.push(ms(asked));
        }
        if is_discovered {
            gateway.setup.config["discover"][0]["domain"] = json!("{name}.moved.test");
        } else {
            gateway.setup.config["routes"][0]["domains"] = json!(["app0.moved.test"]);
        }
        gateway.setup.write();
        let began = Instant::now();
        let moved = Site { name: "app0.moved".to_owned(), ..sites[0].clone() };
        gateway.process.signal("HUP");
        spin(async || !gateway.status(&moved).await.is_empty()).await;
        let store = if on_postgres { "PostgreSQL" } else { "SQLite" };
        let origin = if is_discovered { ", discovered" } else { "" };
        let wake = median(wakes);
        let reload = ms(began);
        println!(
            "| {count}, {store}{origin} | {first:.0} | {restart:.0} | {resident:.0} | {peak:.0} | {idle:.2} | {calls} | {wake:.0} | {reload:.0} |"
        );
    }
}

/// What 400 days of nightly sleeps leave in the store, and a full history.
fn past(site: &Site) -> impl Iterator<Item = Write> {
    let today = SystemClock.now().utc().date_naive();
    let dates = (0..400).map(|days| today - Days::new(days));
    let days: Map<_, _> =
        dates.clone().take(30).map(|date| (date.to_string(), json!(0.266_666_666_7))).collect();
    let months: Map<_, _> =
        dates.map(|date| (date.with_day(1).unwrap().to_string(), json!(8.123_456_789))).collect();
    let ledger = json!({ "sleeps": 400, "slept_ms": 17_280_000_000_u64, "books": { "EUR": { "days": days, "months": months } } });
    let transition = json!({ "app_id": site.id, "from": "Up", "to": "Down", "cause": "the app is stopped", "at": SystemClock.now() });
    let row = json!({ "by": "node", "entry": { "transition": transition, "lasted_ms": 1, "alert": false, "sleep": null } });
    let write = |key, shelf, value: &Value| Write { key, shelf, value: Some(value.to_string()) };
    let history: Vec<_> = (2..=100)
        .map(|number| write(format!("history/{}/{number:012}", site.id), Shelf::Archive, &row))
        .collect();
    history.into_iter().chain([write(format!("ledger/{}", site.id), Shelf::Live, &ledger)])
}

/// 28 days in which every hour has six bursts of each class.
fn activity(site: &Site) -> impl Iterator<Item = Write> {
    let this_hour = SystemClock.now().0 / 3_600_000;
    (0..28 * 24).map(move |hours_ago| {
        let start = (this_hour - hours_ago - 1) * 3600;
        let bursts: Vec<_> = (0..6).map(|n| [start + n * 600, start + n * 600 + 120]).collect();
        let row = json!({ "real": bursts, "unproven": bursts, "noise": bursts });
        let key = format!("activity/{}/{hours_ago:03}", site.id);
        Write { key, shelf: Shelf::Archive, value: Some(row.to_string()) }
    })
}

pub async fn admin() {
    let platform = Platform::new().await;
    let sites = fleet(&platform, 10_000, &App::named(""), NOWHERE);
    let setup =
        setup(&platform, &sites, json!({ "must_be_up_at": [{ "days": "mon-fri" }] }), json!({}));
    let store = SqliteStore::new(setup.folder.path().join("reaper.db"));
    for some in sites.chunks(100) {
        store
            .commit(&Batch { expect: Vec::new(), writes: some.iter().flat_map(past).collect() })
            .await
            .unwrap();
    }
    let timed: Vec<_> = sites.iter().step_by(997).collect();
    let writes = timed.iter().copied().flat_map(activity).collect();
    store.commit(&Batch { expect: Vec::new(), writes }).await.unwrap();
    let began = Instant::now();
    let gateway = setup.start().await;
    knows_every_app(&gateway).await;
    heading(&["Admin, 10,000 apps with 400 days of savings", "median ms"]);
    println!("| starting on that store | {:.0} |", ms(began));
    sleep(secs(5)).await;
    let paths = "/api/apps/{id} /api/apps/{id}/history /api/apps/{id}/savings /api/savings /api/apps /api/routes /api/overview \
                 /api/apps/{id}/advice /api/savings.csv / /?sort=saved /?sort=reap_at /?q=app99 /routes/app0";
    for path in paths.split_whitespace() {
        let mut times = Vec::new();
        for site in &timed {
            let began = Instant::now();
            let response = gateway
                .admin(Method::GET, &path.replace("{id}", site.id.as_str()))
                .send()
                .await
                .unwrap();
            response.error_for_status().unwrap().bytes().await.unwrap();
            times.push(ms(began));
        }
        println!("| `{path}` | {:.1} |", median(times));
    }
    let began = Instant::now();
    gateway.ok("PUT /routes/new", json!({ "domains": ["new.test"], "targets": [NOWHERE] })).await;
    println!(
        "| `PUT /api/routes/{{id}}` | {:.1} |\n| the gateway's MiB | {:.0} |",
        ms(began),
        memory(&gateway.process, "VmRSS")
    );
}

pub async fn cluster() {
    let platform = Platform::new().await;
    let postgres = Postgres::start();
    let url = platform.site(App::named("origin")).await.url;
    let mut sites = fleet(&platform, 1000, &App::named(""), &url);
    let sleeper = |number| {
        platform
            .site(App { boot_time: secs(900), ..App::named(&format!("sleeper{number}")).stopped() })
    };
    sites.extend(join_all((0..21).map(sleeper)).await);
    let node = async |config: Value| -> Gateway {
        setup(&platform, &sites, json!({}), config).start().await
    };
    let leaders = [
        node(json!({ "store": postgres.url() })).await,
        node(json!({ "store": postgres.url() })).await,
    ];
    let worker = node(json!({ "worker": { "leaders": [leaders[1].admin_url("/api")], "id": WORKER.0, "secret": WORKER.1 } })).await;
    knows_every_app(&leaders[0]).await;
    sleep(secs(3)).await;

    postgres.as_superuser("ALTER SYSTEM SET log_statement = 'all'; ALTER SYSTEM SET log_parameter_max_length = 0; SELECT pg_reload_conf()");
    heading(&[
        "Two leaders and a worker, 1,000 apps",
        "requests a second",
        "SQL statements a minute",
    ]);
    let nodes = [&leaders[0], &leaders[1], &worker];
    let client = reqwest::Client::new();
    for (what, callers, pause) in [("idle", 0, 0), ("busy", 1, 5), ("busier", 12, 0)] {
        let statements = || postgres.log().matches("LOG:  execute").count();
        let before = statements();
        let began = Instant::now();
        let call = async |caller: usize| {
            let mut turn = 0;
            while began.elapsed() < secs(30) {
                let url = format!("http://127.0.0.1:{}/", nodes[(turn + caller) % 3].port);
                client
                    .get(url)
                    .header("host", sites[turn % 1000].host())
                    .send()
                    .await
                    .unwrap()
                    .bytes()
                    .await
                    .unwrap();
                turn += 1;
                if pause > 0 {
                    sleep(std::time::Duration::from_millis(pause)).await;
                }
            }
            turn
        };
        let (turns, ()) = tokio::join!(join_all((0..callers).map(call)), sleep(secs(30)));
        println!(
            "| {what} | {} | {} |",
            turns.iter().sum::<usize>() / 30,
            (statements() - before) * 2
        );
    }

    let mut lags = [Vec::new(), Vec::new()];
    for site in &sites[1000..] {
        let began = Instant::now();
        let heard = async |node: &Gateway| {
            spin(async || node.status(site).await == "WaitingForUp").await;
            ms(began)
        };
        let (_, leader, worker) =
            tokio::join!(leaders[0].act(site, "_wake"), heard(&leaders[1]), heard(&worker));
        lags[0].push(leader);
        lags[1].push(worker);
        sleep(secs(1) / 4).await;
    }
    let [leader, worker] = lags.map(median);
    heading(&["From a call on one leader to the change showing on", "median ms"]);
    println!("| the other leader | {leader:.1} |\n| that leader's worker | {worker:.1} |");
}
