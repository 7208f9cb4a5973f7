//! What goes wrong around the gateway: its log, its files and its limits.

use std::{fs, os::unix::fs::symlink};

use futures_util::future::join_all;
use reaper_tests::{gateway::run_command, process::free_port};

use crate::prelude::*;

fn dead_route(id: &str) -> Value {
    let target = format!("http://127.0.0.1:{}", free_port());
    json!({ "id": id, "domains": [format!("{id}.test")], "targets": [target] })
}

async fn status(front: &reaper_tests::cases::Front, host: &str, path: &str) -> String {
    let request = format!("GET {path} HTTP/1.1\r\nhost: {host}\r\nconnection: close\r\n\r\n");
    front.raw(&request).await[9..12].to_owned()
}

#[tokio::test]
async fn serving_goes_on_when_the_logs_reader_leaves_or_stops_reading() {
    // The reader of `closed` leaves at once. The gateway itself holds `full` open, and never reads.
    let scripts = [
        r#"cd "$0"; mkfifo closed; true < closed & exec "$@" > closed 2>&1"#,
        r#"cd "$0"; mkfifo full; exec "$@" 1<> full 2>&1"#,
    ];
    let platform = Platform::new().await;
    let routes: Vec<_> = (0..600).map(|index| {
        let id = format!("dead{index}");
        json!({ "id": id, "domains": [format!("{id}.test")], "targets": ["http://127.0.0.1:1"] })
    }).collect();
    for script in scripts {
        let setup = Setup::new(&platform, json!({ "routes": routes, "access_log": "-" }));
        let folder = setup.folder.path().to_str().unwrap();
        let mut process = setup.spawn_under(&["/bin/sh", "-c", script, folder]);
        process.listens(setup.front.port).await;
        for index in 0..routes.len() {
            assert_eq!(status(&setup.front, &format!("dead{index}.test"), "/").await, "502");
        }
        process.signal("TERM");
        assert!(process.exit().await.success());
    }
}

#[tokio::test]
async fn a_repeated_error_is_counted() {
    let platform = Platform::new().await;
    let mut gateway = Gateway::start(&platform, json!({ "routes": [dead_route("dead")] })).await;
    for _ in 0..1000 {
        assert_eq!(status(&gateway, "dead.test", "/").await, "502");
    }
    gateway.terminate().await;
    let log = gateway.process.log();
    let count =
        |line: &str| line.split_once("repeats=").map_or(1, |(_, count)| count.parse().unwrap());
    let counts: Vec<u32> =
        log.lines().filter(|line| line.contains("cannot forward")).map(count).collect();
    assert!(counts.len() < 10 && counts.iter().sum::<u32>() == 1000, "{log}");
}

#[tokio::test]
async fn the_access_log_keeps_no_secret_and_estimate_reads_it() {
    let (platform, site, mut gateway) =
        stage_with(shop(), patient(), json!({ "access_log": "access.log" })).await;
    let path = gateway.setup.folder.path().join("access.log");
    gateway.serves(&site).await;
    until("it is logged", async || fs::metadata(&path).unwrap().len() > 0).await;
    fs::rename(&path, path.with_extension("1")).unwrap();
    sleep(secs(1)).await;
    let request = gateway.request(Method::GET, &site, "/reset?page=2&access_token=5ecret");
    request
        .header("user-agent", r#"a" "b"#)
        .header("referer", "http://shop.test/?code=5ecret")
        .send()
        .await
        .unwrap();
    gateway.terminate().await;

    let line = fs::read_to_string(&path).unwrap();
    assert!(line.starts_with("127.0.0.1 - - ["), "{line}");
    assert!(line.contains(r#" +0000] "GET /reset?page=2&access_token=- HTTP/1.1" 200 "#), "{line}");
    assert!(
        line.ends_with(concat!(r#" "http://shop.test/?code=-" "a\" \"b" shop.test"#, "\n")),
        "{line}"
    );
    // A forecast needs more than a moment's traffic.
    fs::write(&path, line.replacen("/20", "/19", 1) + &line).unwrap();
    let estimate =
        run_command(&platform, &["estimate", "--json", "--log", path.to_str().unwrap()], &[]).await;
    assert!(
        estimate.has_succeeded && !estimate.stderr.contains("could not be read"),
        "{estimate:?}"
    );
}

#[tokio::test]
async fn a_crowd_leaves_file_descriptors_for_the_wake_and_the_health_path() {
    rlimit::increase_nofile_limit(1 << 14).unwrap();
    let platform = Platform::new().await;
    let site = platform.site(App { boot_time: secs(12), ..shop().stopped() }).await;
    let setup = Setup::new(&platform, json!({ "routes": [site.route(patient())] }));
    let process = setup.spawn_under(&["/bin/sh", "-c", r#"ulimit -n 1024; exec "$@""#, "sh"]);
    let mut gateway = Gateway { process, setup };
    gateway.serving().await;
    gateway.reaches(&site, "Down").await;
    // As a browser does, each keeps its connection open after the answer.
    let visit = async || {
        let mut connection = gateway.connect().await;
        connection.write_all(b"GET /orders HTTP/1.1\r\nhost: shop.test\r\n\r\n").await.unwrap();
        let mut start = [0; 12];
        connection.read_exact(&mut start).await.unwrap();
        let is_up =
            platform.answering_since(&site.id).is_some_and(|at| at <= std::time::Instant::now());
        ((start, is_up), connection)
    };
    let health = async {
        gateway.shows(&site, "held", 320).await;
        status(&gateway, "any", "/_reaper/health").await
    };
    let (visits, health) = tokio::join!(join_all((0..1100).map(|_| visit())), health);
    let count = |expected| visits.iter().filter(|(seen, _)| *seen == expected).count();
    assert_eq!([count((*b"HTTP/1.1 200", true)), count((*b"HTTP/1.1 503", false))], [320, 780]);
    assert_eq!((health.as_str(), platform.counts(&site)), ("200", (1, 0)));
}

#[tokio::test]
async fn wrong_passwords_are_logged_and_limited_but_a_right_one_always_works() {
    let (_platform, _, gateway) = stage(shop(), patient()).await;
    let ask = || gateway.client.get(gateway.admin_url("/api/apps"));
    for tries in 1..=100 {
        let response = ask().basic_auth("ops", Some("gue55")).send().await.unwrap();
        assert_eq!(response.status(), if tries > 20 { 429 } else { 401 });
    }
    assert_eq!(ask().send().await.unwrap().status(), 401);
    gateway.read("/apps").await;
    gateway.process.says("wrong admin credentials caller=127.0.0.1 in_this_minute=100").await;
    let log = gateway.process.log();
    assert_eq!((log.matches("wrong admin").count(), log.contains("gue55")), (4, false));
}

#[tokio::test]
async fn a_file_of_the_same_date_and_size_is_reloaded_when_a_symlink_moves() {
    let platform = Platform::new().await;
    let setup = Setup::new(&platform, json!({ "routes": [dead_route("first")] }));
    let text = fs::read_to_string(setup.file()).unwrap();
    let (file, folder) = (setup.file(), setup.folder.path().to_owned());
    let swap_in = |name: &str| {
        fs::write(folder.join(name), text.replace("first", name)).unwrap();
        fs::File::open(folder.join(name)).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
        symlink(name, folder.join("link")).unwrap();
        fs::rename(folder.join("link"), &file).unwrap();
    };
    swap_in("first");
    let gateway = setup.start().await;
    swap_in("other");
    until("it is served", async || status(&gateway, "other.test", "/").await == "502").await;
}

#[tokio::test]
async fn check_warns_of_routes_that_would_not_work_as_meant() {
    let platform = Platform::new().await;
    let reaper = json!({ "app_id": "app_1", "must_be_up_at": [{ "days": "mon", "start": "08:00", "end": "08:00" }] });
    let route = json!({ "id": "a", "domains": ["a.test"], "targets": ["http://a.cleverapps.io"], "preserve_host": true, "reaper": reaper });
    let setup = Setup::new(&platform, json!({ "routes": [route] }));
    let said = run_command(&platform, &["check", "--config", setup.file().to_str().unwrap()], &[])
        .await
        .stdout;
    for warning in ["use https://", "use rewrite_origin", "lasts 24 hours"] {
        assert!(said.contains(warning), "{said}");
    }
}
