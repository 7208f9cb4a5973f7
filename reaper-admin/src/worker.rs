//! A worker's link to the leaders, over their admin API.

use std::{
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
    time::Duration,
};

use async_trait::async_trait;
use reaper_core::{
    link::{Link, LinkError, Receipt, Report, Update},
    store::Revision,
};
use reqwest::{Client, RequestBuilder, Url};
use secrecy::{ExposeSecret, SecretString};
use serde::de::DeserializeOwned;

/// Talks to whichever leader answers, and stays with it until it fails.
#[derive(Debug)]
pub struct HttpLink {
    client: Client,
    leaders: Vec<String>,
    current: AtomicUsize,
    id: String,
    secret: SecretString,
}

/// Why an [`HttpLink`] could not be made.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum LinkSetupError {
    /// The list of leaders is empty, or has something else in it.
    #[error(
        "expected the addresses of one or more leaders' APIs, such as \"http://leader-1:8081/api\", without credentials"
    )]
    Leaders,
    /// TLS could not be set up.
    #[error("the HTTP client could not be set up")]
    Http(#[from] reqwest::Error),
}

impl HttpLink {
    /// A link to the APIs at `leaders`, with a worker's key.
    pub fn new(
        leaders: &[impl AsRef<str>],
        id: &str,
        secret: impl Into<SecretString>,
    ) -> Result<Self, LinkSetupError> {
        let fits = |url: &Url| matches!(url.scheme(), "http" | "https") && url.password().is_none();
        let base = |url: &str| {
            Some(Url::parse(url).ok().filter(fits)?.as_str().trim_end_matches('/').to_owned())
        };
        let leaders: Option<Vec<_>> = leaders.iter().map(|url| base(url.as_ref())).collect();
        // A leader answers a poll within a second, so a longer silence means that it is gone.
        let client = Client::builder()
            .connect_timeout(Duration::from_secs(2))
            .read_timeout(Duration::from_secs(8));
        Ok(Self {
            leaders: leaders
                .filter(|leaders| !leaders.is_empty())
                .ok_or(LinkSetupError::Leaders)?,
            client: client.build()?,
            current: AtomicUsize::new(0),
            id: id.to_owned(),
            secret: secret.into(),
        })
    }

    async fn ask<T: DeserializeOwned>(
        &self,
        request: impl Fn(&str) -> RequestBuilder,
    ) -> Result<T, LinkError> {
        let first = self.current.load(Relaxed);
        let mut failures = Vec::new();
        for (index, leader) in
            self.leaders.iter().enumerate().cycle().skip(first).take(self.leaders.len())
        {
            let request = request(leader).basic_auth(&self.id, Some(self.secret.expose_secret()));
            match async { request.send().await?.error_for_status()?.json().await }.await {
                Ok(answer) => {
                    self.current.store(index, Relaxed);
                    return Ok(answer);
                }
                Err(error) => failures.push(format!("{leader}: {}", error.without_url())),
            }
        }
        Err(LinkError(failures.join("; ")))
    }
}

#[async_trait]
impl Link for HttpLink {
    async fn report(&self, report: &Report) -> Result<Receipt, LinkError> {
        self.ask(|leader| self.client.post(format!("{leader}/cluster/report")).json(report)).await
    }

    async fn follow(&self, since: Revision) -> Result<Update, LinkError> {
        self.ask(|leader| self.client.get(format!("{leader}/cluster/changes?since={since}"))).await
    }
}
