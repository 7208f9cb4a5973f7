//! Calling a running gateway's admin API.

use std::time::Duration;

use anyhow::{Context, bail};
use reqwest::{Client, Method, StatusCode, Url, header::X_CONTENT_TYPE_OPTIONS, redirect};
use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;

use crate::{
    config::{variable, web_url},
    terminal::plain,
};

const USUAL_URL: &str = "http://127.0.0.1:8081";
/// Longer than a stop by hand may take.
const TIMEOUT: Duration = Duration::from_secs(90);

pub struct Api {
    client: Client,
    base: Url,
    id: String,
    secret: SecretString,
}

/// The gateway's own refusal.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
struct Refusal {
    status: StatusCode,
    message: String,
}

impl Api {
    pub fn from_env() -> anyhow::Result<Self> {
        let base = web_url(variable("REAPER_URL").as_deref().unwrap_or(USUAL_URL))
            .context("REAPER_URL")?;
        let key = variable("REAPER_KEY").unwrap_or_default();
        let (id, secret) =
            key.split_once(':').context("set REAPER_KEY to an admin key, written as id:secret")?;
        let client = Client::builder()
            .redirect(redirect::Policy::none())
            .connect_timeout(Duration::from_secs(10));
        Ok(Self { client: client.build()?, base, id: id.to_owned(), secret: secret.into() })
    }

    pub async fn get(&self, path: &[&str]) -> anyhow::Result<Value> {
        self.call(Method::GET, path, &[], TIMEOUT).await
    }

    pub async fn post(&self, path: &[&str], query: &[(&str, &str)]) -> anyhow::Result<Value> {
        self.call(Method::POST, path, query, TIMEOUT).await
    }

    /// `wait` is how long the gateway may take on purpose.
    pub async fn post_and_wait(&self, path: &[&str], wait: Duration) -> anyhow::Result<Value> {
        self.call(Method::POST, path, &[("wait", "true")], wait + TIMEOUT).await
    }

    async fn call(
        &self,
        method: Method,
        path: &[&str],
        query: &[(&str, &str)],
        timeout: Duration,
    ) -> anyhow::Result<Value> {
        let mut url = self.base.clone();
        let has_api = url.path().trim_end_matches('/').ends_with("/api");
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().extend((!has_api).then_some("api")).extend(path);
        }
        // The address may hold a password.
        let gateway = url.origin().ascii_serialization();
        let request = self.client.request(method, url).query(query).timeout(timeout);
        let sent = request.basic_auth(&self.id, Some(self.secret.expose_secret())).send().await;
        let response = match sent {
            Ok(response) => response,
            Err(error) => {
                let error = anyhow::Error::new(error.without_url());
                bail!(
                    "no answer from {gateway} ({}). Is the gateway running, and is REAPER_URL its admin address?",
                    error.root_cause()
                );
            }
        };
        let status = response.status();
        // The gateway's main port also answers 404 in JSON, but without this header.
        let is_other_port = status == StatusCode::NOT_FOUND
            && !response.headers().contains_key(X_CONTENT_TYPE_OPTIONS);
        let body: Option<Value> = response.json().await.ok().filter(|_| !is_other_port);
        match body {
            Some(body) if status.is_success() => Ok(body),
            _ if status == StatusCode::UNAUTHORIZED => {
                bail!("{gateway} does not accept REAPER_KEY")
            }
            Some(body) if body["error"].is_string() => {
                let parts =
                    [&body["error"], &body["error_cause"]].into_iter().filter_map(Value::as_str);
                Err(Refusal { status, message: plain(&parts.collect::<Vec<_>>().join(": ")) }
                    .into())
            }
            _ => bail!(
                "{gateway} answered {status}, which is not the admin API's answer. Check REAPER_URL"
            ),
        }
    }
}

/// Whether the gateway has refused a call with this status.
pub fn is_refusal(error: &anyhow::Error, status: StatusCode) -> bool {
    error.downcast_ref().is_some_and(|refusal: &Refusal| refusal.status == status)
}
