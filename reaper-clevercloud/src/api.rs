//! One authenticated call, and what each way of failing says about whether it took effect.

use std::{sync::Arc, time::Duration};

use backon::{ExponentialBuilder, Retryable};
use reaper_core::cloud::CloudError;
use reqwest::{
    Client, ClientBuilder, Method, RequestBuilder, Response, StatusCode, Url,
    header::{ACCEPT, CONTENT_LENGTH},
    redirect,
};
use secrecy::{ExposeSecret, SecretString};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::{sync::Mutex, time::Instant};

pub const SUMMARY: &str = "/v2/summary";
const NEVER_DEPLOYED: i64 = 4014;
/// With a 503: the API itself turned the call away, and not a proxy in front of it.
const SHED: i64 = -500;
/// A stream has heartbeats, by which its reader notices silence long before this.
const STREAM_TIMEOUT: Duration = Duration::from_hours(1);
/// With pauses from one second, that waits half a minute in all.
const BUSY_RETRIES: usize = 5;
const LONGEST_MESSAGE: usize = 200;

#[derive(Clone, Debug)]
pub struct Api {
    base: Url,
    token: SecretString,
    pooled: Client,
    /// For commands and probes. On a pooled connection that has died, a failure would leave it
    /// unclear whether a command was sent.
    pub unpooled: Client,
    /// For probes of gRPC servers, which may speak nothing else.
    pub http2_only: Client,
    /// Absent under an engine, which paces the calls itself.
    pace: Option<Arc<Pace>>,
}

#[derive(Debug)]
struct Pace {
    gap: Duration,
    next_call_at: Mutex<Instant>,
}

impl Pace {
    async fn wait_for_turn(&self) {
        let mut next_call_at = self.next_call_at.lock().await;
        tokio::time::sleep_until(*next_call_at).await;
        *next_call_at = Instant::now() + self.gap;
    }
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
        let unpooled = client().pool_max_idle_per_host(0).build()?;
        let http2_only = client().pool_max_idle_per_host(0).http2_prior_knowledge().build()?;
        Ok(Self { base, token, pooled, unpooled, http2_only, pace: None })
    }

    pub fn paced(self, calls_per_second: u32) -> Self {
        let gap = Duration::from_secs(1) / calls_per_second.max(1);
        Self {
            pace: Some(Arc::new(Pace { gap, next_call_at: Mutex::new(Instant::now()) })),
            ..self
        }
    }

    pub async fn get<T: DeserializeOwned>(
        &self,
        path: &str,
        query: &[(&str, &str)],
    ) -> Result<T, CloudError> {
        let response = self.read(|| self.pooled.get(self.url(path)).query(query)).await?;
        let body = response.bytes().await.map_err(transport)?;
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
        let request = self.unpooled.request(method, self.url(path)).query(query);
        let response = self.open(request.header(CONTENT_LENGTH, 0)).await?;
        Ok(response.bytes().await.map_err(transport)?.into())
    }

    /// Opens a stream of server-sent events, from after the one with this id.
    pub async fn stream(
        &self,
        path: &str,
        query: &[(&str, &str)],
        last_id: Option<&str>,
    ) -> Result<Response, CloudError> {
        let request = || {
            let request = self.pooled.get(self.url(path)).query(query).timeout(STREAM_TIMEOUT);
            let request = request.header(ACCEPT, "text/event-stream");
            match last_id {
                Some(id) => request.header("last-event-id", id),
                None => request,
            }
        };
        self.read(request).await
    }

    fn url(&self, path: &str) -> String {
        format!("{}{path}", self.base.as_str().trim_end_matches('/'))
    }

    /// A paced reading waits for its turn, and asks again if the API is too busy.
    async fn read(&self, request: impl Fn() -> RequestBuilder) -> Result<Response, CloudError> {
        let Some(pace) = &self.pace else { return self.open(request()).await };
        let attempt = || async {
            pace.wait_for_turn().await;
            self.open(request()).await
        };
        let is_busy =
            |error: &CloudError| matches!(error, CloudError::RateLimited | CloudError::Shed);
        attempt
            .retry(ExponentialBuilder::default().with_max_times(BUSY_RETRIES))
            .when(is_busy)
            .await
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
