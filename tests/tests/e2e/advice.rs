//! Dry-run's count and the advice, against what the same traffic really saves, on a virtual clock.

use std::time::Duration;

use http::{Request, StatusCode};
use reaper_core::{
    Clock, Options, Reaper, Settings, Timestamp, Tuning, Tz, VirtualClock,
    admin::{Admin, Caller},
    async_trait,
    store::{MemoryStore, Store},
};
use reaper_tests::one_app::{OneApp, send};

use crate::prelude::*;

/// A Monday, at midnight in UTC.
const MONDAY: Timestamp = Timestamp(1_799_020_800_000);
const DAY: Duration = Duration::from_hours(24);

/// No wait is shorter than ten seconds, so that a week takes few steps.
struct Coarse(VirtualClock);

#[async_trait]
impl Clock for Coarse {
    fn now(&self) -> Timestamp {
        self.0.now()
    }

    async fn sleep(&self, span: Duration) {
        self.0.sleep(span.max(secs(10))).await;
    }
}

struct Week {
    cloud: OneApp,
    store: MemoryStore,
    options: Options,
    reaper: Reaper,
}

fn settings() -> Settings {
    Settings::from_json(&json!({ "app_id": "app_1", "ready_delay": 0 }), &Settings::default())
        .unwrap()
}

/// People in office hours, and a crawler and a link preview at any time.
fn traffic() -> Vec<(Timestamp, &'static str, &'static str)> {
    let mut dice = fastrand::Rng::with_seed(14);
    let mut requests = Vec::new();
    for day in 0..7 {
        let midnight = MONDAY + DAY * day;
        for _ in 0..if day < 5 { 5 } else { 0 } {
            let visit = midnight + secs(dice.u64(9 * 3600..17 * 3600));
            requests.extend((0..4).map(|click| (visit + secs(click * 70), "/orders", "curl/8")));
        }
        for (agent, count) in [("Googlebot/2.1", 20), ("WhatsApp/2", 2)] {
            requests.extend(
                (0..count).map(|_| (midnight + secs(dice.u64(..86_400)), "/secret-path", agent)),
            );
        }
    }
    requests.sort();
    requests
}

impl Week {
    fn begin(dry_run: bool) -> Self {
        let clock = VirtualClock::starting_at(MONDAY);
        let tuning = Tuning {
            sweep_interval: secs(900),
            report_interval: secs(20),
            node_timeout: secs(120),
            ..Tuning::default()
        };
        let options = Options { tuning, dry_run, timezone: Tz::UTC, ..Options::default() };
        let cloud = OneApp::new(clock);
        let store = MemoryStore::with_clock(clock);
        let reaper = cloud.reaper(Coarse(clock), options.clone(), &settings(), store.clone());
        Self { cloud, store, options, reaper }
    }

    async fn live_until(&self, end: Timestamp) {
        let clock = self.cloud.clock;
        let span = clock.now()..end;
        for (at, path, agent) in traffic().into_iter().filter(|(at, ..)| span.contains(at)) {
            clock.sleep(at.since(clock.now())).await;
            let request = Request::get(path).header("user-agent", agent);
            send(&self.reaper, request.body(StatusCode::OK).unwrap()).await;
        }
        clock.sleep(end.since(clock.now())).await;
    }

    async fn restart(&mut self) {
        self.reaper.shutdown().await;
        self.reaper = self.cloud.reaper(
            Coarse(self.cloud.clock),
            self.options.clone(),
            &settings(),
            self.store.clone(),
        );
    }

    fn admin(&self) -> Admin {
        self.reaper.admin(Caller::super_admin("ops")).unwrap()
    }

    async fn advice(&self) -> Value {
        json!(self.admin().advice(&OneApp::id()).await.unwrap())
    }

    /// What the advice says that the present settings save in a week.
    async fn advised_saving(&self) -> f64 {
        self.advice().await["choices"][0]["saved_per_month"].as_f64().unwrap() * 7.0 / 30.0
    }

    /// What was saved, and what would have been.
    fn savings(&self) -> (f64, f64) {
        let savings = json!(self.admin().savings().unwrap());
        let amount = |value: &Value| value.as_f64().unwrap_or_else(|| panic!("{savings}"));
        (amount(&savings["total"]), amount(&savings["would_have_saved"]))
    }
}

#[tokio::test(start_paused = true)]
async fn a_week_of_dry_run_predicts_the_real_saving_across_a_restart_and_the_advice_agrees() {
    let mut dry = Week::begin(true);
    dry.live_until(MONDAY + DAY * 2).await;
    let early = dry.advice().await;
    assert!(early["message"].as_str().unwrap().contains("too little history"), "{early}");
    dry.restart().await;
    dry.live_until(MONDAY + DAY * 7).await;
    let (really_saved_in_dry_run, predicted) = dry.savings();
    let advised_in_dry_run = dry.advised_saving().await;
    assert_eq!((really_saved_in_dry_run, dry.cloud.commands.lock().len()), (0.0, 0));
    dry.reaper.shutdown().await;

    let live = Week::begin(false);
    live.live_until(MONDAY + DAY * 7).await;
    let (saved, withheld) = live.savings();
    assert_eq!(withheld, 0.0);
    assert!((60.0..80.0).contains(&saved), "{saved}");
    let figures = [predicted, advised_in_dry_run, live.advised_saving().await];
    println!("saved {saved}; dry-run and advice said {figures:?}");
    assert!(figures.iter().all(|figure| (figure / saved - 1.0).abs() < 0.02));
}

#[tokio::test(start_paused = true)]
async fn the_hours_of_use_spare_the_waits_and_can_be_applied_and_no_path_is_archived() {
    let week = Week::begin(false);
    week.live_until(MONDAY + DAY * 7).await;
    let advice = week.admin().advice(&OneApp::id()).await.unwrap();
    let choices = &advice.advice.choices;
    let names: Vec<_> = choices.iter().map(|choice| (choice.name, choice.is_present)).collect();
    assert_eq!(
        names,
        [
            ("present", true),
            ("15 min", false),
            ("1 h", true),
            ("4 h", false),
            ("hours of use", false)
        ]
    );
    let [short, long, hours] = [1, 3, 4].map(|index| choices[index].forecast);
    assert!(short.asleep_share > long.asleep_share && short.waits_per_week > long.waits_per_week);
    assert!(hours.waits_per_week < long.waits_per_week, "{choices:?}");
    let ranges = choices[4].must_be_up_at.clone();
    assert_eq!(ranges.as_ref().unwrap()[0].days().to_string(), "mon-fri");

    week.admin().follow_advice(&OneApp::id(), secs(900), ranges).await.unwrap();
    assert_eq!(week.advice().await["choices"][4]["is_present"], true);

    let archive = week.store.scan("activity/").await.unwrap();
    assert!((35..=168).contains(&archive.len()), "{} rows", archive.len());
    assert!(!format!("{archive:?}").contains("secret-path"));
}
