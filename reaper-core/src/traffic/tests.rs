use std::time::Duration;

use http::Request;
use parking_lot::Mutex;

use super::{claim::Claim, repeats::Repeats, *};
use crate::model::{
    Settings, Timestamp, Traffic,
    TrafficClass::{self, Noise, Real, Unproven},
};

const CHROME: (&str, &str) =
    ("user-agent", "Mozilla/5.0 (X11; Linux x86_64) Chrome/140.0 Safari/537.36");
const HEADLESS: (&str, &str) = ("user-agent", "Mozilla/5.0 (X11) HeadlessChrome/140.0");
const PHONE: (&str, &str) = ("user-agent", "Mozilla/5.0 (Linux; Android 13; CUBOT X70) Chrome/140");
const CURL: (&str, &str) = ("user-agent", "curl/8.5.0");
const CRAWLER: (&str, &str) =
    ("user-agent", "Mozilla/5.0 (compatible; NewBot/1.0; +https://bot.example)");
const CHAT_BOT: (&str, &str) = ("user-agent", "release-bot/2");
const PREVIEW: (&str, &str) = ("user-agent", "Slackbot-LinkExpanding 1.0 (+https://chat.example)");
const MONITOR: (&str, &str) = ("user-agent", "Uptime-Kuma/1.23");
const HTML: (&str, &str) = ("accept", "text/html,*/*;q=0.8");
const OWN_PAGE: (&str, &str) = ("referer", "http://shop.test/cart");
const COOKIE: (&str, &str) = ("cookie", "a=b");
const TOKEN: (&str, &str) = ("authorization", "Bearer x");

type Headers<'a> = &'a [(&'a str, &'a str)];

fn request(line: &str, headers: Headers<'_>) -> Request<()> {
    let (method, uri) = line.split_once(' ').unwrap();
    let builder = Request::builder().method(method).uri(uri).header("host", "shop.test");
    headers
        .iter()
        .fold(builder, |builder, &(name, value)| builder.header(name, value))
        .body(())
        .unwrap()
}

#[derive(Default)]
struct App {
    settings: Settings,
    repeats: Mutex<Repeats>,
}

impl App {
    fn judge(&self, minute: i64, line: &str, headers: Headers<'_>) -> (Claim, WhileAsleep) {
        let request = request(line, headers);
        let head = (&request).into();
        let claim =
            Judgement::new(&self.settings, head, &self.repeats, || Timestamp(minute * 60_000))
                .claim;
        (claim, WhileAsleep::of(claim, &self.settings, head))
    }
}

#[test]
fn each_request_has_its_class_and_its_answer_while_asleep() {
    use WhileAsleep::{Page, PageOnly, Reassurance, Refusal};
    const HOLD: WhileAsleep = WhileAsleep::Hold;
    #[rustfmt::skip]
    let cases: &[(&str, Headers<'_>, u16, TrafficClass, WhileAsleep)] = &[
        ("GET /", &[CHROME, HTML], 200, Unproven, PageOnly),
        ("GET /", &[HEADLESS, HTML], 200, Unproven, PageOnly),
        ("GET /", &[PHONE, HTML], 200, Unproven, PageOnly),
        ("GET /robots.txt", &[CHROME, HTML], 200, Noise, PageOnly),
        ("GET /", &[CHROME, HTML, COOKIE], 404, Real, Page),
        ("GET /next", &[CHROME, HTML, OWN_PAGE], 200, Real, Page),
        ("GET /app.js", &[CHROME, OWN_PAGE], 304, Real, HOLD),
        ("GET /app.js", &[CHROME, ("sec-fetch-site", "same-origin")], 200, Real, HOLD),
        ("GET /app.js", &[CHROME, ("referer", "http://shop.test.example/")], 200, Unproven, HOLD),
        ("GET /api/items", &[CHROME, ("origin", "https://other.example")], 200, Real, HOLD),
        ("GET /live", &[CHROME, ("upgrade", "websocket")], 101, Real, HOLD),
        ("GET /", &[CURL], 200, Unproven, HOLD),
        ("GET /", &[CURL, HTML], 200, Unproven, HOLD),
        ("GET /dump.sql", &[], 200, Real, HOLD),
        ("GET /repo.git/info/refs", &[("user-agent", "git/2.45")], 200, Real, HOLD),
        ("GET /status", &[CHAT_BOT], 200, Real, HOLD),
        ("GET /admin", &[CURL], 401, Noise, HOLD),
        ("POST /cgi-bin/luci", &[CURL], 404, Noise, HOLD),
        ("POST /hook", &[CRAWLER], 200, Real, HOLD),
        ("POST /hook", &[MONITOR], 200, Real, HOLD),
        ("GET /post/1", &[PREVIEW], 200, Unproven, HOLD),
        ("GET /.well-known/acme-challenge/a", &[CRAWLER], 200, Unproven, HOLD),
        ("GET /post/1", &[CRAWLER, HTML], 200, Noise, Refusal),
        ("GET /post/1", &[CRAWLER, TOKEN], 200, Real, HOLD),
        ("GET /.env", &[CURL], 200, Noise, Refusal),
        ("GET /.git/config", &[CHROME], 200, Noise, Refusal),
                ("GET /api/.env", &[CURL], 200, Noise, Refusal),
        ("OPTIONS /", &[CRAWLER], 200, Noise, Refusal),
        ("GET /project/.git/info/refs", &[CURL], 200, Real, HOLD),
        ("GET /.vscode/settings.json", &[CHROME, OWN_PAGE], 200, Real, HOLD),
        ("GET /robots.txt", &[CHROME, HTML, OWN_PAGE], 200, Real, Page),
        ("GET /embed", &[CHROME, HTML, ("origin", "https://other.example")], 200, Real, Page),
        ("GET /tiles", &[("user-agent", "OpenMapTiles/3")], 200, Real, HOLD),
        ("GET /stock", &[("user-agent", "InventoryScanner/2.1")], 200, Real, HOLD),
        ("GET /report", &[("user-agent", "acme-uptime-report/1")], 200, Real, HOLD),
        ("HEAD /health", &[MONITOR, TOKEN], 200, Noise, Reassurance),
    ];
    for &(line, headers, status, class, answer) in cases {
        let (claim, given) = App::default().judge(0, line, headers);
        let found = (claim.class_after(status.try_into().unwrap()), given);
        assert_eq!(found, (class, answer), "{line} {headers:?}");
    }
}

#[test]
fn settings_can_count_everything_or_leave_a_browser_no_page_to_run() {
    let with = |settings| App { settings, ..App::default() };
    let all = with(Settings { traffic: Traffic::All, ..Settings::default() });
    assert_eq!(all.judge(0, "GET /robots.txt", &[CRAWLER]), (Claim::Proven, WhileAsleep::Hold));
    let no_page = with(Settings { allow_waiting_page: false, ..Settings::default() });
    for line in ["GET /", "GET /robots.txt"] {
        assert_eq!(no_page.judge(0, line, &[CHROME, HTML]).1, WhileAsleep::Hold);
    }
}

#[test]
fn a_tab_that_only_repeats_itself_is_forgotten_until_it_does_something_else() {
    for something_else in [("GET /other", &[CHROME, COOKIE][..]), ("GET /", &[CHROME, HTML])] {
        let forget_tabs_after = Some(Duration::from_secs(1800));
        let app = App {
            settings: Settings { forget_tabs_after, ..Settings::default() },
            ..App::default()
        };
        let poll = |minute: i64, sender| {
            let line = format!("GET /inbox?_={}", 1_800_000_000 + minute);
            app.judge(minute, &line, &[sender, COOKIE]).0
        };
        for minute in 0..40 {
            assert_eq!(poll(minute, CHROME) == Claim::Forgotten, minute >= 30);
            assert_eq!(poll(minute, CURL), Claim::Proven);
            let lookup = format!("GET /lookup?ean={}", 4_006_381_333_931 + minute);
            assert_eq!(app.judge(minute, &lookup, &[PHONE, COOKIE]).0, Claim::Proven);
            let widget = [HEADLESS, ("origin", "https://other.example")];
            assert_eq!(app.judge(minute, "GET /widget", &widget).0, Claim::Use);
        }
        assert_eq!(poll(500, CHROME), Claim::Forgotten);
        app.judge(501, something_else.0, something_else.1);
        assert_eq!(poll(502, CHROME), Claim::Proven);
        assert_eq!(poll(999, CHROME), Claim::Proven, "a click after a pause is no timer");
    }
}

#[test]
fn a_monitors_write_counts_until_it_has_repeated_for_an_hour() {
    let app = App::default();
    for minute in 0..90 {
        assert_eq!(app.judge(minute, "POST /check", &[MONITOR]).0 == Claim::Bot, minute >= 60);
    }
    assert_eq!(app.judge(90, "POST /alert", &[MONITOR]).0, Claim::Use);
    assert_eq!(app.judge(120, "POST /check", &[MONITOR]).0, Claim::Use);
}
