//! The demo's apps and their routes.

use std::time::Duration;

use axum::{Router, response::Html};
use reaper_clevercloud::simulator::{App, Simulator};
use reaper_core::Route;
use serde_json::{Value, json};

pub struct DemoApp {
    pub route: Route,
    pub about: &'static str,
    /// On a working day of the simulated past.
    pub visits_a_day: u32,
}

pub async fn create(simulator: &Simulator) -> anyhow::Result<Vec<DemoApp>> {
    let office_hours = json!([{ "days": "mon-fri", "start": "08:30", "end": "19:00" }]);
    let monitors = json!([{ "source": "user_agent", "regex": "UptimeRobot|Pingdom" }]);
    let app = |name, min, seconds| App {
        min,
        max: min,
        boot_time: Duration::from_secs(seconds),
        domains: vec![format!("{name}.example.com")],
        ..App::named(name)
    };
    let specs: [(App, Value, _, _); 5] = [
        (
            app("shop-staging", (2, "M"), 5),
            json!({ "grace_period": 10, "monitoring_filters": monitors }),
            "sleeps after 10 s",
            3,
        ),
        (
            app("docs-preview", (1, "S"), 3),
            json!({ "grace_period": "2m", "ready_path": "/" }),
            "sleeps after 2 min",
            2,
        ),
        (
            app("back-office", (1, "L"), 8),
            json!({ "grace_period": 20, "must_be_up_at": office_hours }),
            "up in Paris office hours",
            1,
        ),
        (
            App { broken: true, ..app("review-1042", (1, "XS"), 4) },
            json!({ "grace_period": 15 }),
            "fails to start",
            1,
        ),
        (
            app("marketing-site", (1, "XS"), 3),
            json!({ "enabled": false, "grace_period": 15 }),
            "reaper off: enable it in the console",
            0,
        ),
    ];
    let mut apps = Vec::new();
    for (app, mut reaper, about, visits_a_day) in specs {
        let name = app.name.clone();
        let id = simulator.add(app);
        let page = format!(
            "<!doctype html><title>{name}</title><h1>{name} is awake</h1><p>Leave it alone, and it sleeps again."
        );
        let target = simulator.serve(&id, Router::new().fallback(Html(page))).await?;
        reaper["app_id"] = json!(id);
        reaper["ready_delay"] = json!(0);
        let route = json!({ "id": name, "domains": [format!("{name}.example.com")], "targets": [target], "reaper": reaper });
        apps.push(DemoApp { route: serde_json::from_value(route)?, about, visits_a_day });
    }
    Ok(apps)
}
