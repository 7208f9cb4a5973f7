//! Real processes against the simulator, over loopback.

#![allow(clippy::unwrap_used, reason = "these are tests")]

mod admin;
mod advice;
mod bots;
mod bypass;
mod client;
mod clock;
mod cluster;
mod console;
mod console_forms;
mod console_pages;
mod discovery;
mod doctor;
mod durability;
mod edits;
mod estimate;
mod fixtures;
mod forwarding;
mod healing;
mod held_requests;
mod layer;
mod lifecycle;
mod outside;
mod ownership;
mod postgres;
mod proxying;
mod replay;
mod retention;
mod rights;
mod stored_data;
mod surroundings;
mod terminal;
mod waiting_page;

mod prelude {
    pub use reaper_clevercloud::simulator::{App, Fault, Logged, Quirks};
    pub use reaper_tests::{
        gateway::{Gateway, Setup},
        secs,
        site::{Platform, Site},
        until,
        webhook::Webhook,
    };
    pub use reqwest::Method;
    pub use serde_json::{Value, json};
    pub use tokio::{
        io::{AsyncReadExt, AsyncWriteExt},
        time::sleep,
    };

    /// One app behind one gateway.
    pub async fn stage(app: App, settings: Value) -> (Platform, Site, Gateway) {
        stage_with(app, settings, json!({})).await
    }

    /// It returns once the reaper knows whether the app runs.
    pub async fn stage_with(
        app: App,
        settings: Value,
        mut config: Value,
    ) -> (Platform, Site, Gateway) {
        let platform = Platform::new().await;
        let site = platform.site(app).await;
        config["routes"] = json!([site.route(settings)]);
        let gateway = Gateway::start(&platform, config).await;
        until("the app is known", async || gateway.app(&site).await["status"] != "WaitingForInit")
            .await;
        (platform, site, gateway)
    }

    pub fn shop() -> App {
        App::named("shop")
    }

    /// Settings under which the app does not fall asleep by itself.
    pub fn patient() -> Value {
        json!({ "grace_period": 3600 })
    }

    pub async fn status_and_json(response: reqwest::Response) -> (u16, Value) {
        (response.status().as_u16(), response.json().await.unwrap())
    }
}
