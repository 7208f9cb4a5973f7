//! The service that existed before the reaper: a forwarder and a check of credentials.

use std::sync::Arc;

use anyhow::Context;
use axum::{
    body::Body,
    extract::{Request, State},
    http::{StatusCode, header},
    middleware::Next,
    response::{IntoResponse, Response},
};
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::{
    client::legacy::{Client, connect::HttpConnector},
    rt::TokioExecutor,
};
use reaper_core::Target;
use subtle::ConstantTimeEq;

/// A variable of the environment that must be there.
pub fn variable(name: &str) -> anyhow::Result<String> {
    std::env::var(name).with_context(|| format!("{name} is not set"))
}

/// Sends requests on. It knows nothing of the reaper.
#[derive(Clone)]
pub struct Forwarder(Client<HttpsConnector<HttpConnector>, Body>);

impl Forwarder {
    /// A forwarder that trusts the system's certificates.
    pub fn new() -> anyhow::Result<Self> {
        let provider = rustls::crypto::aws_lc_rs::default_provider();
        let tls = HttpsConnectorBuilder::new().with_provider_and_platform_verifier(provider)?;
        Ok(Self(
            Client::builder(TokioExecutor::new()).build(tls.https_or_http().enable_http1().build()),
        ))
    }

    /// The target's response, or a 502.
    pub async fn forward(&self, target: &Target, mut request: Request) -> Response {
        let Ok(uri) = target.locate(request.uri()) else {
            return StatusCode::BAD_REQUEST.into_response();
        };
        *request.uri_mut() = uri;
        request.headers_mut().remove(header::HOST);
        request.headers_mut().remove(header::AUTHORIZATION);
        self.0.request(request).await.map_err(|_| StatusCode::BAD_GATEWAY).into_response()
    }
}

/// Whether the request has `Authorization: Bearer <token>`.
pub fn bears(headers: &header::HeaderMap, token: &str) -> bool {
    let given = headers
        .get(header::AUTHORIZATION)
        .and_then(|value| value.as_bytes().strip_prefix(b"Bearer "));
    given.is_some_and(|given| given.ct_eq(token.as_bytes()).into())
}

/// Middleware that refuses requests without the token.
pub async fn authenticate(State(token): State<Arc<str>>, request: Request, next: Next) -> Response {
    if bears(request.headers(), &token) {
        next.run(request).await
    } else {
        StatusCode::UNAUTHORIZED.into_response()
    }
}
