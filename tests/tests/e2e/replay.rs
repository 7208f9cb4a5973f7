//! A replay against the real layer and engine, on a virtual clock.

use std::time::Duration;

use http::{Request, StatusCode};
use reaper_core::{
    Clock, Options, Settings, Timestamp, Tuning, Tz, VirtualClock,
    replay::{Assumptions, Classifier, PastRequest, Replay, RequestResult},
    store::MemoryStore,
};
use reaper_tests::one_app::{BOOT, OneApp, send};

use crate::prelude::*;

/// Requests are whole steps apart, and no period ends near a step.
const STEP: Duration = secs(120);
const BROWSER: &str = "Mozilla/5.0 (X11; Linux x86_64) Firefox/140.0";
/// A method, a path, a user agent, and the app's answer.
const REQUESTS: [(&str, &str, &str, u16); 9] = [
    ("GET", "/", "curl/8", 200),
    ("GET", "/", "curl/8", 200),
    ("GET", "/", "WhatsApp/2", 200),
    ("GET", "/missing", "curl/8", 404),
    ("GET", "/", BROWSER, 200),
    ("GET", "/.env", "curl/8", 200),
    ("GET", "/post", "Googlebot/2.1", 200),
    ("HEAD", "/", "UptimeRobot/2.0", 200),
    ("POST", "/hook", "curl/8", 200),
];

#[tokio::test(start_paused = true)]
async fn a_replay_agrees_with_the_layer_and_the_engine_on_every_request() {
    let clock = VirtualClock::starting_at(Timestamp(1_800_000_000_000));
    let start = clock.now();
    let table =
        json!({ "app_id": "app_1", "grace_period": 900, "brief_period": 140, "ready_delay": 0 });
    let settings = Settings::from_json(&table, &Settings::default()).unwrap();
    let assumed = Assumptions { span: start..start, zone: Tz::UTC, boot: BOOT, hourly: None };
    let mut replay = Replay::new(&settings, &assumed);
    let mut classifier = Classifier::new(settings.clone());
    let cloud = OneApp::new(clock);
    let tuning = Tuning { sweep_interval: secs(600), ..Tuning::default() };
    let options = Options { tuning, ..Options::default() };
    let reaper = cloud.reaper(clock, options, &settings, MemoryStore::with_clock(clock));

    let mut dice = fastrand::Rng::with_seed(13);
    let mut at = start;
    for _ in 0..250 {
        at = at + STEP * dice.u32(1..4);
        clock.sleep(at.since(clock.now())).await;
        let (method, path, agent, status) = REQUESTS[dice.usize(..REQUESTS.len())];
        let status = StatusCode::from_u16(status).unwrap();
        let accept = if agent == BROWSER { "text/html" } else { "*/*" };
        let request = Request::builder().method(method).uri(path).header("user-agent", agent);
        let request = request.header("accept", accept).body(status).unwrap();
        let head = (&request).into();
        let past = PastRequest { at, head, status, has_known_sender: true };
        let expected = replay.take(at, classifier.effect_of(past));
        let result = match send(&reaper, request).await {
            None => RequestResult::Passed,
            Some(outcome) if outcome.answer.is_none() => RequestResult::Waited,
            Some(_) => RequestResult::TurnedAway,
        };
        assert_eq!(result, expected, "{method} {path} from {agent}, after {:?}", at.since(start));
    }

    let end = clock.now();
    let totals = replay.finish(end);
    let commands = cloud.commands.lock();
    let sleeps =
        commands.chunks(2).map(|pair| pair.get(1).map_or(end, |start| start.1).since(pair[0].1));
    let asleep: Duration = sleeps.sum();
    assert_eq!(totals.wakes, commands.len() as u64 / 2);
    assert!(totals.wakes > 20, "{totals:?}");
    assert!(
        asleep.abs_diff(totals.asleep()) < secs(5) * commands.len() as u32,
        "{asleep:?} {totals:?}"
    );
}
