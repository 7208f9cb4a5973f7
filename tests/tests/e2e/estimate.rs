//! `reaper-gateway estimate` with a token, against figures worked out by hand.

use std::time::Duration;

use reaper_clevercloud::simulator::APP_SECRET;
use reaper_tests::gateway::run_command;

use crate::prelude::*;

fn hours_ago(hours: u64, path: &str) -> Logged {
    Logged::get("shop.test", path, Duration::from_hours(hours))
}

async fn estimate(platform: &Platform, arguments: &[&str]) -> Value {
    let arguments = [&["estimate", "--json", "--boot", "0"], arguments].concat();
    let output = run_command(platform, &arguments, &[]).await;
    assert!(output.has_succeeded, "{output:?}");
    assert!(!format!("{output:?}").contains(APP_SECRET));
    serde_json::from_str(&output.stdout).unwrap()
}

#[tokio::test]
async fn the_week_is_replayed_at_each_apps_price_through_a_stream_that_breaks() {
    let platform = Platform::new().await;
    let shop = platform.add(shop());
    let failed = Logged { status: 404, ..hours_ago(30, "/.env") };
    platform.log(&shop, [200, 100, 50, 20].map(|hours| hours_ago(hours, "/orders")));
    platform.log(&shop, [failed]);
    let idle = platform.add(App { min: (2, "XS"), max: (2, "XS"), ..App::named("idle") });
    platform.add(App::named("old").stopped());
    platform.set_fault(Some(Fault::LogsBreakAfter(2)));

    let report = estimate(&platform, &[]).await;
    let fields = ["app_id", "cost_per_month", "asleep_share", "saved_per_month", "waits_per_week"];
    let row = |index: usize| json!(fields.map(|field| &report["apps"][index][field]));
    // An XS costs 16 a month. Each app is up for the first of the 168 hours, and one after each visit.
    assert_eq!(row(0), json!([idle, 32.0, 0.994, 31.81, 0.0]));
    assert_eq!(row(1), json!([shop, 16.0, 0.9762, 15.62, 3.0]));
    assert_eq!(report["apps"][2]["saved_per_month"], Value::Null);
    assert_eq!(report["total"]["net_per_month"], 37.68);
    assert_eq!(report["apps"][1]["advice"]["choices"][3]["asleep_share"], 0.9048);
    assert!(platform.commands(&shop).stops.is_empty());

    let text = run_command(&platform, &["estimate", "--match", "s*"], &[]).await;
    assert!(text.stdout.contains("€16.00") && text.stdout.contains("cautious"), "{text:?}");
    assert!(!text.stdout.contains("idle") && text.stderr.contains("[1/1] shop"), "{text:?}");
}

#[tokio::test]
async fn each_sign_of_an_unfit_app_is_a_warning_and_a_log_that_cannot_be_read_gives_no_figure() {
    let platform = Platform::new().await;
    platform.add(App::named("untagged"));
    platform.add(App {
        tags: vec!["staging".to_owned()],
        variables: vec!["CC_WORKER_COMMAND_2", "CC_DISABLE_BUILD_CACHE_UPLOAD"],
        addon_variables: vec!["CC_PRE_RUN_HOOK"],
        sticky_sessions: true,
        max: (2, "XS"),
        tcp_ports: vec![5000],
        dependents: vec!["front".to_owned()],
        runs_crons: true,
        managed_addon: Some("keycloak"),
        ..shop()
    });
    platform.set_fault(Some(Fault::LogsDown));
    let report = estimate(&platform, &["--tag", "staging"]).await;
    let [app] = &report["apps"].as_array().unwrap()[..] else { panic!("{report}") };
    let warnings = app["warnings"].to_string();
    let signs = [
        "workers",
        "build cache",
        "CC_PRE_RUN_HOOK",
        "sticky",
        "TCP",
        "front",
        "crons",
        "keycloak",
        "log cannot be read",
    ];
    for sign in signs {
        assert!(warnings.contains(sign), "{sign}: {warnings}");
    }
    assert_eq!((&app["asleep_share"], &app["saved_per_month"]), (&Value::Null, &Value::Null));
}

#[tokio::test]
async fn a_steady_poller_is_named_with_a_filter_that_is_worth_what_it_says() {
    let platform = Platform::new().await;
    let shop = platform.add(shop());
    let poll = |address: &str, path: &'static str| {
        let address = address.to_owned();
        (0..336).map(move |step| Logged {
            address: address.clone(),
            ..Logged::get("shop.test", path, secs(step * 1800 + 60))
        })
    };
    platform.log(&shop, poll("192.0.2.7", "/health").chain(poll("192.0.2.8", "/orders")));
    platform.log(&shop, [hours_ago(50, "/orders")]);

    let report = estimate(&platform, &[]).await;
    assert_eq!(report["apps"][0]["asleep_share"], 0.0);
    let warning = report["apps"][0]["warnings"][0].as_str().unwrap();
    let filters = r#"[{ source = "path", regex = "^/health$" }, { source = "address", regex = '^192\.0\.2\.8$' }]"#;
    assert!(warning.contains(filters) && warning.contains("€15.81 more"), "{warning}");

    let filters = json!([{ "source": "path", "regex": "^/health$" }, { "source": "address", "regex": r"^192\.0\.2\.8$" }]);
    let settings = json!({ "monitoring_filters": filters }).to_string();
    let filtered = estimate(&platform, &["--settings", &settings]).await;
    assert_eq!(filtered["apps"][0]["saved_per_month"], 15.81);
}
