//! Asking a route's target, as the reaper does while an app starts, but keeping what it said.

use std::{fmt, time::Duration};

use anyhow::Context;
use http::{Method, StatusCode, header::HOST};
use reaper_core::{Route, cloud::Answer, header::is_platform_refusal};
use reqwest::{Client, redirect};

#[derive(Clone)]
pub struct Balancer(Client);

#[derive(Clone, PartialEq)]
pub enum Reply {
    Response { status: StatusCode, is_marked: bool, answer: Answer },
    None { cause: String },
}

impl Balancer {
    pub fn new() -> anyhow::Result<Self> {
        let client = Client::builder()
            .user_agent(concat!("reaper/", env!("CARGO_PKG_VERSION")))
            .redirect(redirect::Policy::none())
            .pool_max_idle_per_host(0)
            .timeout(Duration::from_secs(10));
        Ok(Self(client.build().context("the HTTP client could not be set up")?))
    }

    pub async fn ask(&self, route: &Route) -> Reply {
        let Some(target) = route.targets.first() else {
            return Reply::None { cause: "there is no target".to_owned() };
        };
        let (method, path) =
            ready_path(route).map_or((Method::HEAD, "/"), |path| (Method::GET, path));
        let mut request = self.0.request(method, format!("{target}{path}"));
        if let Some(domain) =
            route.domains.iter().find(|domain| route.preserve_host && !domain.is_wildcard())
        {
            request = request.header(HOST, domain.host());
        }
        match request.send().await {
            Ok(response) => Reply::Response {
                status: response.status(),
                is_marked: is_platform_refusal(response.status(), response.headers()),
                answer: Answer::of(response.status(), response.headers()),
            },
            Err(error) => Reply::None {
                cause: anyhow::Error::new(error.without_url()).root_cause().to_string(),
            },
        }
    }
}

fn ready_path(route: &Route) -> Option<&str> {
    route.reaper.as_ref()?.config.ready_path.as_deref()
}

impl Reply {
    /// Whether the reaper would let requests through on this.
    pub fn shows_ready(&self, route: &Route) -> bool {
        let least = if ready_path(route).is_some() { Answer::Success } else { Answer::NotFound };
        matches!(self, Self::Response { answer, .. } if *answer >= least)
    }

    pub fn is_marked(&self) -> bool {
        matches!(self, Self::Response { is_marked: true, .. })
    }
}

impl fmt::Display for Reply {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Response { status, is_marked: true, .. } => {
                write!(f, "{status}, marked as the platform's own")
            }
            Self::Response { status, .. } => status.fmt(f),
            Self::None { cause } => write!(f, "nothing ({cause})"),
        }
    }
}
