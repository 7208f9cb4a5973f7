//! Two leaders and a worker on one PostgreSQL of five connections.

use std::{
    sync::atomic::{AtomicBool, AtomicU16, Ordering::Relaxed},
    time::Instant,
};

use futures_util::future::join_all;
use reaper_tests::{cases::Front, gateway::WORKER, postgres::Postgres};

use crate::prelude::*;

struct Cluster {
    platform: Platform,
    sites: Vec<Site>,
    /// Two leaders, then the worker.
    nodes: Vec<Gateway>,
    postgres: Postgres,
}

impl Cluster {
    async fn start(apps: &[(App, Value)], tuning: Value) -> Self {
        let platform = Platform::new().await;
        let postgres = Postgres::start();
        let sites = join_all(apps.iter().map(|(app, _)| platform.site(app.clone()))).await;
        let routes: Vec<_> = sites
            .iter()
            .zip(apps)
            .map(|(site, (_, settings))| site.route(settings.clone()))
            .collect();
        let leader = || {
            Setup::new(
                &platform,
                json!({ "routes": routes, "store": postgres.url(), "tuning": tuning }),
            )
        };
        let mut setups = vec![leader(), leader()];
        let leaders: Vec<_> = setups
            .iter()
            .map(|setup| format!("http://127.0.0.1:{}/api", setup.admin_port))
            .collect();
        let worker = json!({ "leaders": leaders, "id": WORKER.0, "secret": WORKER.1 });
        setups.push(Setup::new(
            &platform,
            json!({ "routes": routes, "worker": worker, "tuning": tuning }),
        ));
        setups[2].env.push(("CLEVER_CLOUD_API_TOKEN", String::new()));
        let this = Self {
            nodes: join_all(setups.into_iter().map(Setup::start)).await,
            platform,
            sites,
            postgres,
        };
        this.is_whole().await;
        this
    }

    async fn is_whole(&self) {
        let count = async || {
            self.nodes[0].call("GET /overview", Value::Null).await.1["nodes"]
                .as_array()
                .map(Vec::len)
        };
        until("three nodes are registered", async || count().await == Some(3)).await;
    }

    async fn all_see(&self, site: &Site, status: &str) {
        join_all(self.nodes.iter().map(|node| node.reaches(site, status))).await;
    }

    async fn holds_lease(&self, index: usize) -> bool {
        let nodes = self.nodes[index].read("/overview").await["nodes"].clone();
        nodes
            .as_array()
            .unwrap()
            .iter()
            .any(|node| node["this_node"] == true && node["holds_lease"] == true)
    }
}

#[tokio::test]
async fn a_stream_on_any_node_keeps_the_app_up_and_wakes_on_all_give_one_start() {
    let cluster = Cluster::start(&[(shop(), json!({}))], json!({})).await;
    let site = &cluster.sites[0];
    let platform = &cluster.platform;
    cluster.all_see(site, "Down").await;
    join_all(cluster.nodes.iter().map(|node| node.serves(site))).await;
    for node in &cluster.nodes {
        let ticks = node.get(site, "/ticks/20").await.text().await.unwrap();
        assert_eq!((ticks.matches("tick").count(), platform.counts(site)), (20, (1, 1)));
    }
    platform.reaches(site, (1, 2)).await;
    for action in ["_wake", "_reap", "_reset"] {
        assert_eq!(cluster.nodes[2].act(site, action).await.0, 400);
    }
}

#[tokio::test]
async fn a_wake_outlives_the_holder_of_the_lease() {
    // With the default time-out, the lease takes as long to move as it ever does.
    let mut cluster = Cluster::start(
        &[(App { boot_time: secs(4), ..shop().stopped() }, patient())],
        json!({ "node_timeout": 30 }),
    )
    .await;
    let site = cluster.sites[0].clone();
    cluster.all_see(&site, "Down").await;
    let holder = usize::from(cluster.holds_lease(1).await);
    let held = [&cluster.nodes[1 - holder], &cluster.nodes[2]].map(|node| {
        let front = Front::clone(node);
        let site = site.clone();
        tokio::spawn(async move { front.serves(&site).await })
    });
    cluster.platform.reaches(&site, (1, 0)).await;
    cluster.nodes[holder].process.kill();
    let killed = Instant::now();
    until("the lease moves", async || cluster.holds_lease(1 - holder).await).await;
    assert!(killed.elapsed() < secs(15));
    join_all(held).await.into_iter().for_each(Result::unwrap);
    assert_eq!(cluster.platform.counts(&site), (1, 0));
}

#[tokio::test]
async fn without_postgres_awake_apps_are_served_and_sleeping_ones_are_woken() {
    let apps =
        [(shop(), json!({ "grace_period": 3 })), (App::named("asleep").stopped(), patient())];
    let mut cluster = Cluster::start(&apps, json!({})).await;
    let awake = cluster.sites[0].clone();
    let asleep = cluster.sites[1].clone();
    cluster.all_see(&asleep, "Down").await;
    cluster.nodes[0].serves(&awake).await;
    let before = cluster.platform.counts(&awake);
    cluster.postgres.stop();
    let worker = Front::clone(&cluster.nodes[2]);
    let site = asleep.clone();
    let held = tokio::spawn(async move { worker.serves(&site).await });
    cluster.nodes[1].crash_and_restart().await;
    for pause in [0, 6, 0] {
        sleep(secs(pause)).await;
        join_all((0..60).map(|turn| cluster.nodes[turn % 3].serves(&awake))).await;
    }
    held.await.unwrap();
    assert_eq!(cluster.platform.counts(&awake), before);
    cluster.postgres.resume();
    assert_eq!(cluster.platform.counts(&asleep), (1, 0));
    cluster.platform.reaches(&awake, (before.0, before.1 + 1)).await;
}

#[tokio::test]
async fn a_rolling_replacement_under_load_loses_no_request_sleep_or_edit() {
    let mut cluster = Cluster::start(
        &[(shop(), json!({ "grace_period": 4 })), (App::named("idle"), patient())],
        json!({}),
    )
    .await;
    let busy = cluster.sites[0].clone();
    let idle = cluster.sites[1].clone();
    cluster.nodes[0].serves(&busy).await;
    let before = cluster.platform.counts(&busy);
    cluster.nodes[0]
        .ok("PUT /routes/idle/reaper", json!({ "config": { "api_behavior": "unavailable" } }))
        .await;
    cluster.nodes[1]
        .ok("PUT /routes/stored", json!({ "domains": ["stored.test"], "targets": [busy.url] }))
        .await;
    assert_eq!(cluster.nodes[1].act(&idle, "_reap").await.0, 200);
    cluster.all_see(&idle, "Down").await;
    let savings = format!("/apps/{}/savings", idle.id);
    let since = cluster.nodes[0].read(&savings).await["current"]["since"].clone();

    // A balancer that takes a node out, and lets its requests finish, before it is replaced.
    let (fronts, done): (Vec<_>, _) =
        (cluster.nodes.iter().map(|node| Front::clone(node)).collect(), AtomicBool::new(false));
    let out = AtomicU16::new(0);
    let switching = tokio::sync::Mutex::new(());
    let load = async {
        for front in fronts.iter().cycle().take_while(|_| !done.load(Relaxed)) {
            let _in_flight = switching.lock().await;
            if front.port != out.load(Relaxed) {
                join_all((0..4).map(|_| front.serves(&busy))).await;
            }
        }
    };
    let replace = async {
        for node in &mut cluster.nodes {
            out.store(node.port, Relaxed);
            drop(switching.lock().await);
            node.terminate().await;
            node.crash_and_restart().await;
            sleep(secs(2)).await;
        }
        done.store(true, Relaxed);
    };
    tokio::join!(load, replace);

    cluster.is_whole().await;
    let savings = cluster.nodes[1].read(&savings).await;
    assert_eq!(json!([savings["sleeps"], savings["current"]["since"]]), json!([1, since]));
    assert_eq!((cluster.platform.counts(&busy), cluster.platform.counts(&idle)), (before, (0, 1)));
    let stored = Site { name: "stored".to_owned(), ..busy };
    join_all(cluster.nodes.iter().map(|node| node.serves(&stored))).await;
    assert_eq!(cluster.nodes[2].get(&idle, "/").await.status(), 503);
}

#[tokio::test]
async fn a_silent_node_blocks_stops_until_it_times_out_and_counts_as_a_last_request() {
    let cluster =
        Cluster::start(&[(shop(), json!({ "grace_period": 3 }))], json!({ "node_timeout": 6 }))
            .await;
    let site = &cluster.sites[0];
    cluster.nodes[0].serves(site).await;
    let (starts, stops) = cluster.platform.counts(site);
    cluster.nodes[2].process.signal("STOP");
    let silenced = Instant::now();
    cluster.platform.reaches(site, (starts, stops + 1)).await;
    // Its last report may be a second older than the silence.
    assert!(
        cluster.platform.commands(&site.id).stops[stops] >= silenced + secs(6 + 3) - secs(3) / 2
    );
    cluster.nodes[2].process.signal("CONT");
    cluster.is_whole().await;
    cluster.all_see(site, "Down").await;
    cluster.nodes[2].serves(site).await;
}

#[tokio::test]
async fn hosted_on_clever_cloud_it_takes_the_add_on_and_the_port() {
    let platform = Platform::new().await;
    let postgres = Postgres::start();
    let mut setup = Setup::new(&platform, json!({ "listen": null }));
    setup.env = vec![
        ("CC_DEPLOYMENT_ID", "1".into()),
        ("POSTGRESQL_ADDON_URI", postgres.url()),
        ("PORT", setup.front.port.to_string()),
    ];
    let gateway = setup.start().await;
    gateway.ok("PUT /kill-switch", json!({ "enabled": true })).await;
    assert_eq!(postgres.sql("SELECT count(*) FROM reaper_records WHERE key = 'kill-switch'"), "1");
}
