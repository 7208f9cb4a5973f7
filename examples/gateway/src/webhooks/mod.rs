//! Posting alerts and transitions. Each hook has its own queue, which never holds the engine up.

mod format;

use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use reaper_core::{Event, Reaper, admin::Caller};
use reqwest::{Client, StatusCode, Url};
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio_util::task::TaskTracker;

pub use self::format::AlertFormat;
use crate::config::Config;

const QUEUE_LENGTH: usize = 1000;
const RETRIES: usize = 6;

#[derive(Clone, PartialEq)]
pub struct AlertWebhook {
    pub url: Url,
    pub format: AlertFormat,
}

impl AlertWebhook {
    /// Posts one alert, once.
    pub async fn send_test(&self) -> anyhow::Result<()> {
        let text = "This is a test of the reaper's alerts. Nothing needs attention.";
        let alert = json!({ "text": text, "kind": "test", "app_id": null, "app_name": null, "cause": text, "routes": [] });
        Ok(post(&client()?, &self.url, &self.format.body(alert)).await?)
    }
}

fn client() -> reqwest::Result<Client> {
    Client::builder().timeout(Duration::from_secs(10)).build()
}

async fn post(client: &Client, url: &Url, body: &Value) -> reqwest::Result<()> {
    let posted = async { client.post(url.clone()).json(body).send().await?.error_for_status() };
    // The address of a webhook is its secret.
    posted.await.map(drop).map_err(reqwest::Error::without_url)
}

/// The tasks end once the reaper has shut down and their queues are empty.
pub fn spawn(reaper: &Reaper, config: &Config) -> anyhow::Result<TaskTracker> {
    let tasks = TaskTracker::new();
    tasks.close();
    let is_wanted = config.alert_webhook.is_some() || config.event_webhook.is_some();
    let Some(admin) = reaper.admin(Caller::host()).ok().filter(|_| is_wanted) else {
        return Ok(tasks);
    };
    let client = client()?;
    let hook = |name, url: Option<&Url>| {
        let (queue, waiting) = mpsc::channel(QUEUE_LENGTH);
        tasks.spawn(deliver(name, client.clone(), url?.clone(), waiting));
        Some(queue)
    };
    let alerts = hook("alert_webhook", config.alert_webhook.as_ref().map(|hook| &hook.url));
    let format = config.alert_webhook.as_ref().map_or(AlertFormat::Json, |hook| hook.format);
    let transitions = hook("event_webhook", config.event_webhook.as_ref());
    let mut events = admin.events()?.until_shutdown();
    tasks.spawn(async move {
        while let Some(event) = events.next().await {
            let (queue, body) = match event {
                Event::Alert(alert) => (&alerts, format.body(json!(alert))),
                Event::Transition(change) if change.is_local => (&transitions, json!(change)),
                Event::Missed(count) => {
                    tracing::warn!(count, "some events came too fast for the webhooks");
                    continue;
                }
                _ => continue,
            };
            if queue.as_ref().is_some_and(|queue| queue.try_send(body).is_err()) {
                tracing::warn!("a webhook is {QUEUE_LENGTH} posts behind; one is dropped");
            }
        }
    });
    Ok(tasks)
}

async fn deliver(name: &'static str, client: Client, url: Url, mut waiting: mpsc::Receiver<Value>) {
    let may_pass = |error: &reqwest::Error| {
        error.status().is_none_or(|status| {
            status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS
        })
    };
    while let Some(body) = waiting.recv().await {
        let post = || post(&client, &url, &body);
        let pauses = ExponentialBuilder::new()
            .with_max_times(RETRIES)
            .with_max_delay(Duration::from_secs(30));
        if let Err(error) = post.retry(pauses).when(may_pass).await {
            tracing::error!(%error, "a post to {name} is given up");
        }
    }
}
