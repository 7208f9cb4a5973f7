//! The reaper on an existing axum service with one app behind it.
//!
//! It reads `LISTEN`, `ACCESS_TOKEN`, `TARGET` (the app's `https://app-<uuid>.cleverapps.io`) and
//! `CLEVER_CLOUD_API_TOKEN`. See `bin/fleet.rs` for many routes and the console.

use std::time::Duration;

use axum::{Router, body::Body, middleware};
use reaper_clevercloud::CleverCloud;
use reaper_core::{Reaper, Route, Settings, Target};
use reaper_example_axum::{Forwarder, authenticate, variable};
use reaper_store_sqlite::SqliteStore;
use reaper_tower::ReaperLayer;

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let (forwarder, target): (_, Target) = (Forwarder::new()?, variable("TARGET")?.parse()?);

    let (reaper, task) =
        Reaper::builder().leader(CleverCloud::from_env()?, SqliteStore::new("reaper.db"));
    tokio::spawn(task);
    let app_id = variable("TARGET_APP_ID").ok().map(|id| id.parse()).transpose()?;
    let settings =
        Settings { app_id, grace_period: Duration::from_secs(30 * 60), ..Settings::default() };
    let refused = reaper.declare([Route::new("app".parse()?).to(target.clone()).managed(settings)]);
    anyhow::ensure!(refused.is_empty(), "{refused:?}");

    // The last layer sees a request first: one without the token never wakes the app.
    let service = Router::new()
        .fallback(async move |request| forwarder.forward(&target, request).await)
        .layer(ReaperLayer::for_route(&reaper, "app".parse()?).reading_bodies(Body::new))
        .layer(middleware::from_fn_with_state(variable("ACCESS_TOKEN")?.into(), authenticate));

    let listener = tokio::net::TcpListener::bind(variable("LISTEN")?).await?;
    let draining = reaper.clone();
    let interrupted = async move {
        _ = tokio::signal::ctrl_c().await;
        draining.drain();
    };
    axum::serve(listener, service).with_graceful_shutdown(interrupted).await?;
    reaper.shutdown().await;
    Ok(())
}
