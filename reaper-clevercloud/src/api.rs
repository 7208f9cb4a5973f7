//! One authenticated call, and what each way of failing says about whether it took effect.

use std::time::Duration;

use reaper_core::cloud::CloudError;
use reqwest::{
    Client, ClientBuilder, Method, RequestBuilder, Response, StatusCode, Url,
    header::{ACCEPT, CONTENT_LENGTH},
    redirect,
};
use secrecy::{ExposeSecret, SecretString};
use serde::de::DeserializeOwned;
use serde_json::Value;

pub const SUMMARY: &str = "/v2/summary";
const NEVER_DEPLOYED: i64 = 4014;
/// With a 503: the API itself turned the call away, and not a proxy in front of it.
const SHED: i64 = -500;
/// A stream has heartbeats, by which its reader notices silence long before this.
const STREAM_TIMEOUT: Duration = Duration::from_hours(1);
const LONGEST_MESSAGE: usize = 200;

#[derive(Clone, Debug)]
pub struct Api {
    base: Url,
    token: SecretString,
    pooled: Client,
    /// For commands and probes. On a pooled connection that has died, a failure would leave it
    /// unclear whether a command was sent.
    pub unpooled: Client,
}

fn client() -> ClientBuilder {
    Client::builder()
        .user_agent(concat!("reaper/", env!("CARGO_PKG_VERSION")))
        .redirect(redirect::Policy::none())
        .connect_timeout(Duration::from_secs(10))
        .timeout(Duration::from_secs(30))
}

impl Api {
    pub fn new(base: Url, token: SecretString) -> reqwest::Result<Self> {
        let pooled = client().pool_idle_timeout(Duration::from_secs(45)).build()?;
        Ok(Self { base, token, pooled, unpooled: client().pool_max_idle_per_host(0).build()? })
    }

    pub async fn get<T: DeserializeOwned>(
        &self,
        path: &str,
        query: &[(&str, &str)],
    ) -> Result<T, CloudError> {
        let body = self.send(self.pooled.get(self.url(path)).query(query)).await?;
        // Not serde's own message, which may quote a secret from the reply.
        serde_json::from_slice(&body).map_err(|error| {
            CloudError::Unknown(format!(
                "the reply to {path} cannot be read ({:?} at byte {})",
                error.classify(),
                error.column()
            ))
        })
    }

    pub async fn command(
        &self,
        method: Method,
        path: &str,
        query: &[(&str, &str)],
    ) -> Result<Vec<u8>, CloudError> {
        self.send(
            self.unpooled.request(method, self.url(path)).query(query).header(CONTENT_LENGTH, 0),
        )
        .await
    }

    /// Opens a stream of server-sent events, from after the one with this id.
    pub async fn stream(
        &self,
        path: &str,
        query: &[(&str, &str)],
        last_id: Option<&str>,
    ) -> Result<Response, CloudError> {
        let mut request =
            self.pooled.get(self.url(path)).query(query).header(ACCEPT, "text/event-stream");
        if let Some(id) = last_id {
            request = request.header("last-event-id", id);
        }
        self.open(request.timeout(STREAM_TIMEOUT)).await
    }

    fn url(&self, path: &str) -> String {
        format!("{}{path}", self.base.as_str().trim_end_matches('/'))
    }

    async fn send(&self, request: RequestBuilder) -> Result<Vec<u8>, CloudError> {
        Ok(self.open(request).await?.bytes().await.map_err(transport)?.into())
    }

    async fn open(&self, request: RequestBuilder) -> Result<Response, CloudError> {
        let response =
            request.bearer_auth(self.token.expose_secret()).send().await.map_err(transport)?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        let is_summary = response.url().path().ends_with(SUMMARY);
        Err(self.refusal(status, &response.bytes().await.map_err(transport)?, is_summary))
    }

    /// The body may be v2's envelope, v4's, plain text or a proxy's page.
    fn refusal(&self, status: StatusCode, body: &[u8], is_summary: bool) -> CloudError {
        let body: Value = serde_json::from_slice(body).unwrap_or_default();
        let describe = || match body["message"].as_str().or(body["error"].as_str()) {
            Some(message) => {
                let message = message.replace(self.token.expose_secret(), "…");
                format!(
                    "{status}, {}",
                    message
                        .chars()
                        .filter(|c| !c.is_control())
                        .take(LONGEST_MESSAGE)
                        .collect::<String>()
                )
            }
            None => status.to_string(),
        };
        match (status.as_u16(), body["id"].as_i64()) {
            (_, Some(NEVER_DEPLOYED)) => CloudError::NeverDeployed,
            (503, Some(SHED)) => CloudError::Shed,
            (401, _) => CloudError::Unauthorized,
            (429, _) | (403, Some(403)) => CloudError::RateLimited,
            // The summary is the token's own, so no lack of rights in an organisation explains this.
            (403, _) if is_summary => CloudError::Unauthorized,
            (404, _) => CloudError::NotFound,
            (400..=499, _) if status != StatusCode::REQUEST_TIMEOUT => {
                CloudError::Refused(describe())
            }
            _ => CloudError::Unknown(describe()),
        }
    }
}

fn transport(error: reqwest::Error) -> CloudError {
    let unsent = error.is_connect() || error.is_builder();
    let error = error.without_url();
    let causes =
        std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
    let cause = causes.last().map(ToString::to_string).unwrap_or_default();
    if unsent { CloudError::Unreachable(cause) } else { CloudError::Unknown(cause) }
}
