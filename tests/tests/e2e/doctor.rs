//! `reaper-gateway doctor`.

use futures_util::future::join_all;
use reaper_clevercloud::simulator::{APP_SECRET, TOKEN};
use reaper_tests::{
    gateway::{ADMIN, Output, command, run_command},
    postgres::Postgres,
    process::{Process, binary},
};

use crate::prelude::*;

async fn doctor(platform: &Platform, setup: &Setup, options: &str) -> Output {
    let file = setup.file();
    let mut arguments = vec!["doctor", "--config", file.to_str().unwrap()];
    arguments.extend(options.split_whitespace());
    let output = run_command(platform, &arguments, &[]).await;
    for secret in [TOKEN, APP_SECRET, ADMIN.1, "pg-5ecret", "hook-5ecret"] {
        assert!(!format!("{output:?}").contains(secret), "{output:?}");
    }
    output
}

async fn with_site(quirks: Quirks, app: App) -> (Platform, Site, Setup) {
    let platform = Platform::with(quirks).await;
    let site = platform.site(app).await;
    let setup = Setup::new(
        &platform,
        json!({ "routes": [site.route(patient())], "tuning": { "resend_after": 5 } }),
    );
    (platform, site, setup)
}

fn says(output: &Output, succeeds: bool, lines: &[&str]) {
    let has_all = lines.iter().all(|line| output.stdout.contains(line));
    assert!(output.has_succeeded == succeeds && has_all, "{}{}", output.stdout, output.stderr);
}

#[tokio::test]
async fn it_names_what_it_finds_and_changes_nothing() {
    let app = App { domains: vec!["shop.example.com".into()], runs_crons: true, ..shop() };
    let (platform, site, mut setup) = with_site(Quirks::default(), app).await;
    let hook = Webhook::start().await;
    setup.config["alert_webhook"] =
        json!({ "url": format!("{}?hook-5ecret", hook.url), "format": "discord" });
    setup.write();
    let found = [
        "SQLite, not used yet",
        "answers 200 OK",
        "€16.00 a month",
        "warn  domains: the app itself still has",
        "shop.example.com. Requests there bypass the gateway",
        "warn  it runs crons",
    ];
    says(&doctor(&platform, &setup, "").await, true, &found);
    assert_eq!((setup.folder.path().read_dir().unwrap().count(), hook.posts().len()), (1, 0));
    says(&doctor(&platform, &setup, "--alert").await, true, &["has accepted a test"]);
    assert!(hook.posts()[0]["content"].as_str().unwrap().contains("a test"));
    says(&doctor(&platform, &setup, "--cycle shop").await, false, &["it was not confirmed"]);
    assert_eq!(platform.counts(&site), (0, 0));

    let mut gateway = setup.start().await;
    says(&doctor(&platform, &gateway.setup, "").await, true, &["SQLite, at schema 1"]);
    gateway.terminate().await;
    let mut setup = gateway.setup;
    let server = Postgres::start();
    setup.config["store"] = json!(server.url());
    setup.config["alert_webhook"] = json!("http://127.0.0.1:1/hook-5ecret");
    setup.config["routes"][0]["reaper"]["needs"] = json!(["app_typo"]);
    setup.write();
    platform.set_fault(Some(Fault::LogsDown));
    let found = ["PostgreSQL, not used yet", "FAIL  alerts", "FAIL  needs", "FAIL  access log"];
    says(&doctor(&platform, &setup, "--alert").await, false, &found);
    assert_eq!(server.sql("SELECT count(*) FROM pg_tables WHERE schemaname = 'public'"), "0");
    platform.set_fault(Some(Fault::TokenExpired));
    says(&doctor(&platform, &setup, "").await, false, &["FAIL  token: the cloud refused"]);
}

#[tokio::test]
async fn a_cycle_passes_under_each_quirk() {
    let usual = Quirks::default();
    let all = [
        usual,
        Quirks::contrary(),
        Quirks { listing_lag: secs(3), ..usual },
        Quirks { state_lag: secs(4), ..usual },
        Quirks { balancer_lag: secs(4), ..usual },
        Quirks { balancer_lag: secs(4), marks_refusals: false, ..usual },
        Quirks { refuses_with_404: false, ..usual },
        Quirks { failed_start_goes_down: true, ..usual },
        Quirks { stop_cancels: true, ..usual },
        Quirks { failed_commit_sticks: true, ..usual },
        Quirks { old_spellings: true, ..usual },
        Quirks { cancel_replaces_entry: true, ..usual },
    ];
    let cycle = async |quirks: Quirks| {
        let (platform, site, setup) = with_site(quirks, shop()).await;
        let output = doctor(&platform, &setup, "--cycle shop --yes").await;
        says(
            &output,
            true,
            &["that is the boot time", "the commit is unchanged", "shop is running again"],
        );
        assert_eq!(
            output.stdout.contains("set ready_path"),
            quirks.refuses_with_404 && !quirks.marks_refusals
        );
        assert_eq!(
            (platform.counts(&site), platform.answering_since(&site.id).is_some()),
            ((1, 1), true)
        );
    };
    join_all(all.map(cycle)).await;
}

#[tokio::test]
async fn a_cycle_fails_loudly_on_a_broken_app_and_then_refuses() {
    let (platform, site, setup) =
        with_site(Quirks::default(), App { broken: true, ..shop() }).await;
    says(
        &doctor(&platform, &setup, "--cycle shop --yes").await,
        false,
        &["had failed", "SHOP MAY BE DOWN"],
    );
    says(
        &doctor(&platform, &setup, "--cycle shop --yes").await,
        false,
        &["its last deployment failed"],
    );
    assert_eq!(platform.counts(&site), (1, 1));
}

#[tokio::test]
async fn an_interrupted_cycle_leaves_the_app_running() {
    let (platform, site, setup) =
        with_site(Quirks::default(), App { stop_time: secs(4), ..shop() }).await;
    let mut doctor = command(binary("reaper-gateway"), platform.url());
    let mut process = Process::spawn(
        doctor.args(["doctor", "--cycle", "shop", "--yes", "--config"]).arg(setup.file()),
    );
    platform.reaches(&site, (0, 1)).await;
    process.signal("INT");
    assert!(!process.exit().await.success());
    assert_eq!(
        (platform.counts(&site), platform.answering_since(&site.id).is_some()),
        ((1, 1), true)
    );
}

#[tokio::test]
async fn a_needed_app_is_checked_and_no_rule_gives_it_a_route() {
    let (platform, site, mut setup) = with_site(Quirks::default(), shop()).await;
    let worker = platform.add(App { runs_crons: true, ..App::named("worker") });
    setup.config["routes"][0]["reaper"]["needs"] = json!([worker]);
    setup.config["discover"] =
        json!([{ "match": "*", "domain": "{name}.test", "target": site.url }]);
    setup.write();
    let found = ["apps that get a route: 0", "An app that another needs", "warn  it runs crons"];
    says(&doctor(&platform, &setup, "").await, true, &found);
    says(&doctor(&platform, &setup, "--cycle worker --yes").await, false, &[]);
    assert!(platform.commands(&worker).stops.is_empty());
}
