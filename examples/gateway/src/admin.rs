//! What the admin port serves.

use std::time::Duration;

use axum::{
    Extension, Router,
    http::{StatusCode, header::CONTENT_TYPE},
    routing::get,
};
use metrics_exporter_prometheus::PrometheusBuilder;
use reaper_admin::{AdminRouter, Keys};
use reaper_core::{Reaper, admin::Caller};

/// Where scripts that were written for the Otoroshi plugin look for the API.
const OTOROSHI_PREFIX: &str = "/api/extensions/cloud-apim/extensions/clevercloud-reaper";
const WAKE_BUCKETS: [f64; 10] = [1.0, 5.0, 15.0, 30.0, 45.0, 60.0, 90.0, 180.0, 300.0, 900.0];

pub fn router(reaper: &Reaper, keys: Keys) -> anyhow::Result<Router> {
    let metrics = PrometheusBuilder::new().set_buckets(&WAKE_BUCKETS)?.install_recorder()?;
    let upkeep = metrics.clone();
    tokio::spawn(async move {
        loop {
            tokio::time::sleep(Duration::from_secs(60)).await;
            upkeep.run_upkeep();
        }
    });
    let scrape = async move |Extension(caller): Extension<Caller>| {
        let refusal = (
            StatusCode::FORBIDDEN,
            "the metrics cover every team: use a key that can read them all",
        );
        caller
            .reads_everything()
            .then(|| ([(CONTENT_TYPE, "text/plain; version=0.0.4")], metrics.render()))
            .ok_or(refusal)
    };
    let admin = AdminRouter::new(reaper, keys);
    Ok(Router::new()
        .route("/healthz", get("ok\n"))
        .merge(admin.protect(Router::new().route("/metrics", get(scrape))))
        .nest(OTOROSHI_PREFIX, admin.api())
        .fallback_service(admin.router()))
}
