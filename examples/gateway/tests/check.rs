//! `reaper-gateway check`, on files as people save and type them.

#![allow(clippy::unwrap_used, reason = "these are tests")]

use std::process::Command;

const EXAMPLE: &str = include_str!("../reaper.example.toml");
const ROUTE: &str =
    "[[routes]]\nid = 'a'\ndomains = ['a.test']\ntargets = ['http://127.0.0.1:1']\n";

fn check(extension: &str, contents: impl AsRef<[u8]>) -> Result<String, String> {
    let file = tempfile::Builder::new().suffix(extension).tempfile().unwrap();
    std::fs::write(&file, contents).unwrap();
    let output = Command::new(env!("CARGO_BIN_EXE_reaper-gateway"))
        .env_clear()
        .args(["check", "--config"])
        .arg(file.path())
        .output();
    let output = output.unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let clean = check(".toml", EXAMPLE).unwrap();
    assert!(clean.contains(r#""grace_period":1800"#) && clean.contains("Pingdom"), "{clean}");
    let utf16: Vec<_> =
        format!("\u{feff}{EXAMPLE}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let json = serde_json::to_string_pretty(&EXAMPLE.parse::<toml::Table>().unwrap()).unwrap();
    for (extension, saved) in [
        (".toml", format!("\u{feff}{}", EXAMPLE.replace('\n', "\r\n")).into_bytes()),
        (".TOML", utf16),
        (
            ".toml",
            EXAMPLE.replace("\"08:30\"", "08:30:00").replace("mon-fri", "Mon-Fri").into_bytes(),
        ),
        (".json", format!("\u{feff}{json}").into_bytes()),
    ] {
        assert_eq!(check(extension, saved).as_ref(), Ok(&clean));
    }
    assert_eq!(check(".toml", "").as_deref(), Ok("ok: 0 routes\n"));
}

#[test]
fn a_mistake_is_named_and_no_secret_is_shown() {
    let key = "[[admin.keys]]\nid = 'ops'\n";
    for (written, complaint) in [
        (
            format!("{ROUTE}[routes.reaper]\ngrace_periode = 5"),
            "route `a`: reaper.grace_periode: unknown key",
        ),
        (format!("{ROUTE}{ROUTE}"), "route `a`: id: another route has this id"),
        (
            format!("{ROUTE}{}", ROUTE.replace("'a'", "'b'")),
            "route `b`: domains: route `a` also has a.test",
        ),
        (
            ROUTE.replace("a.test", "https://a.test"),
            "route `a`: domains[0]: expected an ASCII domain",
        ),
        (
            ROUTE.replace("http://", "http://me:5ecret@"),
            "route `a`: targets[0]: a target cannot carry",
        ),
        (ROUTE.replace("id = 'a'\n", ""), "routes[0].id: is required"),
        (ROUTE.replace("[[routes]]", "[routes]"), "each entry begins with [[routes]]"),
        ("dry-run = true".to_owned(), "unknown field `dry-run`"),
        ("dry_run = 'true'".to_owned(), "dry_run: invalid type"),
        (
            "[tuning]\nsweep_interval = 0".to_owned(),
            "tuning.sweep_interval: expected at least 1 second",
        ),
        ("[defaults]\napp_id = 'app_1'".to_owned(), "defaults.app_id"),
        ("store = 'mysql://me:5ecret@db'".to_owned(), "store: expected"),
        (
            "alert_webhook = 'hooks.test/5ecret'".to_owned(),
            "alert_webhook: expected an http or https URL",
        ),
        ("[admin]".to_owned(), "at least one key"),
        (format!("{key}secret = '5ecret'"), "key `ops`: needs exactly one of"),
        (format!("{key}super_admin = true\nsecret = '…'"), "is only a placeholder"),
        (format!("{ROUTE}[routes.reaper]\nwaiting_page = 'page.html'"), "not the name of a file"),
        (ROUTE.replace("http://", ""), "begins with http://"),
        (format!("{key}secret = 5ecret"), "at line 3"),
        (format!("{key}secret = ['5ecret']"), "admin.keys[0].secret: expected text"),
    ] {
        let error = check(".toml", written).unwrap_err();
        assert!(error.contains(complaint) && !error.contains("5ecret"), "{error}");
    }
    assert!(check(".toml", b"# caf\xe9").unwrap_err().contains("save it as UTF-8"));
    assert!(
        check(".json", r#"{"dry_run": true, "dry_run": false}"#)
            .unwrap_err()
            .contains("`dry_run` is given twice")
    );
}

#[test]
fn a_route_that_names_one_app_and_leads_to_another_is_pointed_out() {
    let uuid = "0f4c2b0e-1a2b-4c3d-8e9f-0123456789ab";
    let route = ROUTE.replace("http://127.0.0.1:1", &format!("https://app-{uuid}.cleverapps.io"));
    let naming = |app: &str| check(".toml", format!("{route}reaper.app_id = '{app}'")).unwrap();
    assert!(naming("app_1").contains("warning: it stops and starts app_1"));
    assert!(!naming(&format!("app_{uuid}")).contains("warning"));
}

#[test]
fn a_filter_that_fits_every_visitor_is_pointed_out() {
    let with = |regex: &str| {
        let filter =
            format!("reaper.monitoring_filters = [{{ source = 'path', regex = '{regex}' }}]");
        check(".toml", format!("{ROUTE}{filter}")).unwrap()
    };
    assert!(with("^/").contains("warning: the filter `^/` matches every visitor"));
    assert!(!with("^/$").contains("every visitor"));
}

#[test]
fn the_toml_in_the_manual_is_accepted() {
    let pages = [
        include_str!("../../../docs/gateway.md"),
        include_str!("../../../docs/settings.md"),
        include_str!("../../../docs/clustering.md"),
        include_str!("../../../docs/review-apps.md"),
        include_str!("../../../docs/getting-started.md"),
        include_str!("../../../docs/staging-system.md"),
    ];
    let blocks: Vec<_> = pages
        .iter()
        .flat_map(|page| page.split("```toml").skip(1))
        .filter_map(|rest| rest.split("```").next())
        .collect();
    assert_eq!(blocks.len(), 8);
    blocks.into_iter().for_each(|block| _ = check(".toml", block).unwrap());
}
