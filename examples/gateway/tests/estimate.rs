//! `reaper-gateway estimate`, on made-up logs.

#![allow(clippy::unwrap_used, reason = "a test")]

use std::{
    fs::File,
    io::Write,
    process::{Command, Output},
};

use flate2::write::GzEncoder;
use serde_json::{Value, json};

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
        (&b"\x1f\x8b\x08 packed"[..], &[][..], "shop.log"),
        (b"listen = 8080\n", &[], "Combined or Common Log Format"),
        (LOG.as_bytes(), &["--cost-per-month", "14,40"], "such as 14.40"),
        (b"", &[], "has no request"),
        (LOG.as_bytes(), &["--settings", r#"{"grace": 1}"#], "grace"),
    ] {
        let (output, _) = estimate(log, arguments);
        assert!(!output.status.success());
        assert!(String::from_utf8_lossy(&output.stderr).contains(cause), "{output:?}");
    }
}

/// Visits at 0:00, 5:00 and 10:00, which leave eight hours of sleep.
fn visits(format: impl Fn(u32) -> String) -> Vec<String> {
    [0, 5, 10].map(format).into()
}

fn common(hour: u32) -> String {
    format!("192.0.2.1 - - [04/Jan/2027:{hour:02}:00:00 +0000] \"GET /orders HTTP/1.1\" 200 9\n")
}

fn entry(hour: u32) -> Value {
    json!({
        "date": format!("2027-01-04T{hour:02}:00:00.000Z"),
        "source": { "ip": "192.0.2.1" },
        "http": { "request": { "method": "GET", "path": "/orders" }, "response": { "statusCode": 200 } },
    })
}

fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn every_format_gives_the_same_figures() {
    let array = json!([0, 5, 10].map(entry));
    let text = visits(common).concat();
    let utf_16 = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let logs: [Vec<u8>; 9] = [
        text.clone().into(),
        text.replace(" HTTP/1.1", "").into(),
        text.replace(" 9\n", " 9 \"-\" \"curl/8 \\\"x\\\"\" 0.003\r\n")
            .replace("192.", "shop.test:80 192.")
            .into(),
        utf_16,
        visits(common).iter().flat_map(|line| gzip(line)).collect(),
        array.to_string().into(),
        format!("{array:#}\n").into(),
        visits(|hour| format!("{:#}\n", entry(hour))).concat().replace('\n', "\r\n").into(),
        visits(|hour| format!("{}\n", entry(hour))).concat().into(),
    ];
    for log in logs {
        let (output, _) = estimate(&log, &["--boot", "0", "--cost-per-month", "30"]);
        let app = app(&output);
        let figures = ["requests", "unreadable_lines", "asleep_share", "saved_per_month"]
            .map(|field| &app[field]);
        assert_eq!(json!(figures), json!([3, 0, 0.8, 24.0]), "{}", String::from_utf8_lossy(&log));
    }
}

#[test]
fn lines_that_cannot_be_read_are_counted() {
    let cut_short = visits(|hour| format!("{}\n", entry(hour))).concat() + "{\"date\": \"20";
    for log in [visits(common).join("\n") + "oops\n", cut_short] {
        let app = app(&estimate(log.as_bytes(), &[]).0);
        assert_eq!((&app["requests"], &app["unreadable_lines"]), (&json!(3), &json!(1)));
        assert!(app["warnings"][0].as_str().unwrap().contains("1 line of shop.log"), "{app}");
    }
}

#[test]
fn rotated_files_in_any_order_are_one_app_and_standard_input_is_another() {
    let folder = tempfile::tempdir().unwrap();
    let files = [
        ("shop.log.1", common(5).into()),
        ("shop.log", Vec::new()),
        ("shop.log.2.gz", gzip(&common(0))),
        ("shop.log-20270104", common(10).into()),
    ];
    for (name, bytes) in &files {
        std::fs::write(folder.path().join(name), bytes).unwrap();
    }
    let output = Command::new(env!("CARGO_BIN_EXE_reaper-gateway"))
        .current_dir(&folder)
        .args(["estimate", "--json", "--boot", "0", "--log", "-"])
        .args(files.map(|(name, _)| name))
        .stdin(File::open(folder.path().join("shop.log.2.gz")).unwrap())
        .output()
        .unwrap();
    let apps = &serde_json::from_slice::<Value>(&output.stdout).unwrap()["apps"];
    let figures =
        [0, 1].map(|index| ["name", "requests", "asleep_share"].map(|field| &apps[index][field]));
    assert_eq!(json!(figures), json!([["stdin", 1, 0.0], ["shop", 3, 0.8]]));
}
