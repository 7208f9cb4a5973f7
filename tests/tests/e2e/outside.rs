//! What others do to an app, and what the cloud does to the reaper.

use futures_util::future::join_all;
use reaper_clevercloud::simulator::{APP_SECRET, TOKEN};

use crate::prelude::*;

#[tokio::test]
async fn an_app_started_from_the_console_sleeps_again_once() {
    let (platform, site, gateway) = stage(shop(), json!({})).await;
    gateway.reaches(&site, "Down").await;
    sleep(secs(3)).await;
    assert_eq!(platform.counts(&site), (0, 1));
    platform.deploy(&site.id);
    gateway.reaches(&site, "Up").await;
    platform.reaches(&site, (0, 2)).await;
}

#[tokio::test]
async fn a_fresh_deployment_gets_its_grace_period() {
    let (platform, site, gateway) =
        stage(App { boot_time: secs(6), ..shop() }, json!({ "grace_period": 3 })).await;
    let deployed = std::time::Instant::now() + secs(6);
    platform.deploy(&site.id);
    gateway.shows(&site, "stays_up_because", "deploying").await;
    platform.reaches(&site, (0, 1)).await;
    assert!(platform.commands(&site.id).stops[0] >= deployed + secs(3));
}

#[tokio::test]
async fn an_app_whose_last_deployment_failed_stays_up() {
    let (platform, site, gateway) =
        stage(App { broken: true, ..shop() }, json!({ "grace_period": 3 })).await;
    platform.deploy(&site.id);
    gateway.shows(&site, "stays_up_because", "deploy_failed").await;
    sleep(secs(4)).await;
    assert_eq!((gateway.act(&site, "_reap").await.0, platform.counts(&site)), (409, (0, 0)));
    assert_eq!(gateway.read("/overview").await["warnings"][0]["kind"], "deploy_failed");
    platform.change(&site.id, |app| app.broken = false);
    platform.deploy(&site.id);
    platform.reaches(&site, (0, 1)).await;
}

#[tokio::test]
async fn a_cancelled_start_goes_back_to_sleep() {
    let (platform, site, gateway) =
        stage(App { boot_time: secs(600), ..shop().stopped() }, patient()).await;
    gateway.act(&site, "_wake").await;
    platform.reaches(&site, (1, 0)).await;
    platform.cancel(&site.id);
    gateway.shows(&site, "cause", "its deployment was cancelled").await;
}

#[tokio::test]
async fn apps_that_must_be_left_alone_get_no_command() {
    let platform = Platform::new().await;
    let apps = [
        (App { forced_state: Some("MODERATED"), ..App::named("moderated") }, "moderated"),
        (App { task: true, ..App::named("task").stopped() }, "task"),
        (App::named("host"), "hosts this reaper"),
        (App { deployed: false, ..App::named("empty").stopped() }, "never deployed"),
        (App { deleted: true, ..App::named("gone") }, "does not show"),
    ];
    let sites = join_all(apps.clone().map(|(app, _)| platform.site(app))).await;
    let routes: Vec<_> = sites.iter().map(|site| site.route(json!({}))).collect();
    let mut setup = Setup::new(&platform, json!({ "routes": routes }));
    setup.env.push(("APP_ID", sites[2].id.to_string()));
    let gateway = setup.start().await;
    for (site, (_, cause)) in sites.iter().zip(apps) {
        gateway.act(site, "_wake").await;
        until(cause, async || gateway.app(site).await["cause"].as_str().unwrap().contains(cause))
            .await;
    }
    sleep(secs(3)).await;
    assert!(sites.iter().all(|site| platform.counts(site) == (0, 0)));
    assert_eq!(gateway.read("/overview").await["warnings"][0]["kind"], "app_missing");
}

#[tokio::test]
async fn a_start_accepted_behind_a_500_is_not_sent_again() {
    let tuning = json!({ "tuning": { "resend_after": 2 } });
    let (platform, site, gateway) =
        stage_with(App { boot_time: secs(6), ..shop().stopped() }, patient(), tuning).await;
    platform.set_fault(Some(Fault::CommandsAnswer500));
    gateway.serves(&site).await;
    assert_eq!(platform.counts(&site), (1, 0));
}

#[tokio::test]
async fn a_start_that_was_lost_or_refused_is_sent_again() {
    join_all([Fault::CommandsLost, Fault::CommandsRateLimited].map(async |fault| {
        let (platform, site, gateway) =
            stage_with(shop().stopped(), patient(), json!({ "tuning": { "resend_after": 2 } }))
                .await;
        platform.set_fault(Some(fault));
        let heal = async {
            gateway.process.says("a command was not accepted").await;
            platform.set_fault(None);
        };
        tokio::join!(gateway.serves(&site), heal);
        assert_eq!(platform.counts(&site), (1, 0));
    }))
    .await;
}

#[tokio::test]
async fn with_the_api_failing_awake_apps_are_served_and_none_is_stopped() {
    join_all([Fault::RateLimited, Fault::Down, Fault::TokenExpired].map(async |fault| {
        let (platform, site, gateway) = stage(shop(), json!({ "grace_period": 3 })).await;
        platform.set_fault(Some(fault));
        sleep(secs(6)).await;
        gateway.serves(&site).await;
        assert_eq!(gateway.app(&site).await["status"], "Up");
        assert_ne!(gateway.read("/overview").await["warnings"], json!([]));
        platform.set_fault(None);
        platform.reaches(&site, (0, 1)).await;
    }))
    .await;
}

#[tokio::test]
async fn with_the_token_expired_an_app_that_is_started_by_hand_is_served() {
    let (platform, site, gateway) =
        stage_with(shop().stopped(), patient(), json!({ "tuning": { "resend_after": 2 } })).await;
    platform.set_fault(Some(Fault::TokenExpired));
    platform.deploy(&site.id);
    gateway.serves(&site).await;
    assert_eq!(platform.counts(&site), (0, 0));
}

#[tokio::test]
async fn no_secret_reaches_the_log_or_the_store() {
    let platform = Platform::new().await;
    let site = platform.site(shop()).await;
    let hook = format!("{}/hook-5ecret", platform.url());
    let mut setup =
        Setup::new(&platform, json!({ "routes": [site.route(json!({}))], "event_webhook": hook }));
    setup.env.push(("RUST_LOG", "trace".to_owned()));
    let mut gateway = setup.start().await;
    gateway.shows(&site, "status", "Down").await;
    gateway.get_with(&site, "/path-5ecret", ("cookie", "cookie-5ecret")).await;
    gateway.process.says("is given up").await;
    gateway.terminate().await;
    let files = std::fs::read_dir(&gateway.setup.folder).unwrap().map(|file| file.unwrap().path());
    let stored: Vec<_> = files
        .filter(|path| *path != gateway.setup.file())
        .flat_map(|path| std::fs::read(path).unwrap())
        .collect();
    let everything = gateway.process.log() + &String::from_utf8_lossy(&stored);
    assert!(everything.contains("SHOULD_BE_UP"));
    for secret in [TOKEN, APP_SECRET, "5ecret"] {
        assert_eq!(everything.lines().find(|line| line.contains(secret)), None);
    }
}
