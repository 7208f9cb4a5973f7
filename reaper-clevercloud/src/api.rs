//! One authenticated call, and what each way of failing says about whether it took effect.

use std::time::Duration;

use reaper_core::cloud::CloudError;
use reqwest::{
    Client, ClientBuilder, Method, RequestBuilder, StatusCode, Url, header::CONTENT_LENGTH,
    redirect,
};
use secrecy::{ExposeSecret, SecretString};
use serde::de::DeserializeOwned;
use serde_json::Value;

const NEVER_DEPLOYED: u64 = 4014;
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

    pub async fn command(&self, method: Method, path: &str) -> Result<Vec<u8>, CloudError> {
        self.send(self.unpooled.request(method, self.url(path)).header(CONTENT_LENGTH, 0)).await
    }

    fn url(&self, path: &str) -> String {
        format!("{}{path}", self.base.as_str().trim_end_matches('/'))
    }

    async fn send(&self, request: RequestBuilder) -> Result<Vec<u8>, CloudError> {
        let response =
            request.bearer_auth(self.token.expose_secret()).send().await.map_err(transport)?;
        let status = response.status();
        let body = response.bytes().await.map_err(transport)?;
        if status.is_success() { Ok(body.into()) } else { Err(self.refusal(status, &body)) }
    }

    /// The body may be v2's envelope, v4's, plain text or a proxy's page.
    fn refusal(&self, status: StatusCode, body: &[u8]) -> CloudError {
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
        match (status.as_u16(), body["id"].as_u64()) {
            (_, Some(NEVER_DEPLOYED)) => CloudError::NeverDeployed,
            (401, _) => CloudError::Unauthorized,
            (429, _) | (403, Some(403)) => CloudError::RateLimited,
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
