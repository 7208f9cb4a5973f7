//! `reaper-gateway estimate`, on made-up logs.

#![allow(clippy::unwrap_used, reason = "a test")]

use std::process::{Command, Output};

use serde_json::Value;

const LOG: &str = r#"192.0.2.1 - - [04/Jan/2027:00:00:00 +0000] "GET / HTTP/1.1" 200 9 "-" "Googlebot/2.1"
192.0.2.2 - - [04/Jan/2027:03:00:00 +0000] "GET / HTTP/1.1" 200 9 "-" "Mozilla/5.0 Chrome/140"
192.0.2.3 - - [04/Jan/2027:05:00:01 +0000] "GET /a.css HTTP/1.1" 200 9 "https://shop.test/" "Mozilla/5.0 Firefox/140"
192.0.2.3 - - [04/Jan/2027:06:00:00 +0100] "GET / HTTP/1.1" 200 9 "-" "Mozilla/5.0 Firefox/140"
192.0.2.4 - - [04/Jan/2027:05:30:00 +0000] "\x16\x03\x01" 400 0 "-" "-"
192.0.2.5 - - [04/Jan/2027:10:00:00 +0000] "GET /.env HTTP/1.1" 404 9 "-" "-"
"#;

/// Also gives the first word of each line of the explanation.
fn estimate(log: &[u8], arguments: &[&str]) -> (Output, Vec<String>) {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("shop.log"), log).unwrap();
    let output = Command::new(env!("CARGO_BIN_EXE_reaper-gateway"))
        .current_dir(&folder)
        .args(["estimate", "--log", "shop.log", "--json", "--explain", "why.txt"])
        .args(arguments)
        .output()
        .unwrap();
    let why = std::fs::read_to_string(folder.path().join("why.txt")).unwrap_or_default();
    (output, why.lines().map(|line| line.split(' ').next().unwrap().to_owned()).collect())
}

fn app(output: &Output) -> Value {
    serde_json::from_slice::<Value>(&output.stdout).unwrap()["apps"][0].clone()
}

#[test]
fn only_the_browser_that_loads_a_pages_resources_wakes_the_app() {
    let saved_on_windows = format!("\u{feff}{}", LOG.replace('\n', "\r\n"));
    for log in [LOG, &saved_on_windows, &LOG.replace('\n', "\r")] {
        let (output, fates) = estimate(log.as_bytes(), &["--boot", "6m"]);
        assert_eq!(
            fates,
            ["passed", "turned_away", "waited", "waited", "turned_away", "turned_away"]
        );
        let app = app(&output);
        // Awake for the first hour, then for a boot and an hour, out of ten.
        assert!((app["asleep_share"].as_f64().unwrap() - 0.79).abs() < 1e-9, "{app}");
        assert_eq!(app["name"], "shop");
        for (field, count) in [("requests", 6), ("wakes", 1), ("visits", 1), ("visits_waited", 1)] {
            assert_eq!(app[field], count, "{field}");
        }
    }
}

#[test]
fn settings_apply_ranges_included() {
    let all = estimate(LOG.as_bytes(), &["--settings", r#"{"traffic": "all"}"#]).0;
    assert_eq!(app(&all)["wakes"], 3);
    let range = r#"{"timezone": "UTC", "must_be_up_at": {"start": "2:00", "end": "11:00"}}"#;
    let (output, fates) = estimate(LOG.as_bytes(), &["--settings", range, "--boot", "0"]);
    assert_eq!(app(&output)["asleep_share"], 0.1);
    assert_eq!(fates[1], "passed");
}

#[test]
fn what_is_no_log_or_no_setting_is_refused_with_its_cause() {
    for (log, arguments, cause) in [
        (&b"\x1f\x8b\x08 packed"[..], &[][..], "unpack it"),
        (b"", &[], "has no request"),
        (LOG.as_bytes(), &["--settings", r#"{"grace": 1}"#], "grace"),
    ] {
        let (output, _) = estimate(log, arguments);
        assert!(!output.status.success());
        assert!(String::from_utf8_lossy(&output.stderr).contains(cause), "{output:?}");
    }
}
