//! The connections to the targets. Each runtime has a pool of its own.

use std::{
    sync::{Arc, Weak},
    time::{Duration, Instant},
};

use anyhow::anyhow;
use axum::body::Body;
use foldhash::HashMap;
use http::{
    Request, Response, Uri,
    header::{HOST, TRANSFER_ENCODING},
    uri::Scheme,
};
use hyper::{
    body::Incoming,
    client::conn::{http1, http2},
};
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::{
    client::legacy::connect::{Connection, HttpConnector},
    rt::{TokioExecutor, TokioTimer},
};
use parking_lot::Mutex;
use rustls::crypto::aws_lc_rs::default_provider;
use tower::ServiceExt;

use super::hosts::Endpoint;
use crate::server::KEEPALIVE;

/// Under the minute after which most balancers close an idle connection.
const IDLE_TIME: Duration = Duration::from_secs(50);
/// Under the two seconds after which some app servers do.
const SAFE_IDLE_TIME: Duration = Duration::from_secs(1);
const SWEEP_INTERVAL: Duration = Duration::from_secs(2);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Protocol {
    /// The usual way out. HTTP/2 would put all of a target's requests on one connection, where a
    /// hundred long streams keep every other request waiting.
    Http1,
    /// HTTP/2, unless the target declines it in the TLS handshake.
    Http2,
}

/// Which connection a request may take. An idle one may be closing just as the request is sent.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reuse {
    /// For a request that can be sent again.
    Any,
    /// For one that cannot: a new connection, where that is cheap and the idle ones are not recent.
    Careful,
    Never,
}

pub struct SendError {
    pub cause: anyhow::Error,
    pub was_on_reused_connection: bool,
}

pub struct Pool {
    http1_connector: HttpsConnector<HttpConnector>,
    http2_connector: HttpsConnector<HttpConnector>,
    max_idle: usize,
    idle: Mutex<Idle>,
}

#[derive(Default)]
struct Idle {
    by_origin: HashMap<Arc<str>, Connections>,
    http1_count: usize,
}

#[derive(Default)]
struct Connections {
    /// The most recent is last, and is taken first.
    http1: Vec<(http1::SendRequest<Body>, Instant)>,
    http2: Option<(http2::SendRequest<Body>, Instant)>,
    declines_http2: bool,
}

enum Sender {
    Http1(http1::SendRequest<Body>),
    Http2(http2::SendRequest<Body>),
}

impl Pool {
    /// Pools that share their TLS settings, and keep `max_idle` connections between them.
    pub fn several(count: usize, max_idle: usize) -> anyhow::Result<Vec<Arc<Self>>> {
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        tcp.set_keepalive(Some(KEEPALIVE));
        let tls =
            || HttpsConnectorBuilder::new().with_provider_and_platform_verifier(default_provider());
        let http1 = tls()?.https_or_http().enable_http1().wrap_connector(tcp.clone());
        let http2 = tls()?.https_or_http().enable_all_versions().wrap_connector(tcp);
        let one = |_| {
            let pool = Arc::new(Self {
                http1_connector: http1.clone(),
                http2_connector: http2.clone(),
                max_idle: max_idle.div_ceil(count),
                idle: Mutex::default(),
            });
            tokio::spawn(keep_sweeping(Arc::downgrade(&pool)));
            pool
        };
        Ok((0..count).map(one).collect())
    }

    /// Sends a request that has a `Host`, and whose URI is a path.
    pub async fn send(
        self: &Arc<Self>,
        endpoint: &Endpoint,
        mut request: Request<Body>,
        protocol: Protocol,
        mut reuse: Reuse,
    ) -> Result<Response<Incoming>, SendError> {
        loop {
            let idle = self.take(endpoint, protocol, reuse);
            let was_on_reused_connection = idle.is_some();
            let failed = |cause| SendError { cause, was_on_reused_connection };
            let sender = match idle {
                Some(sender) => sender,
                None => Box::pin(self.connect(endpoint, protocol)).await.map_err(failed)?,
            };
            let mut sender = match sender {
                Sender::Http1(sender) => sender,
                Sender::Http2(sender) => {
                    return Box::pin(send_over_http2(sender, endpoint, request))
                        .await
                        .map_err(failed);
                }
            };
            let mut error = match sender.try_send_request(request).await {
                Ok(response) => {
                    self.keep_once_free(&endpoint.origin, sender);
                    return Ok(response);
                }
                Err(error) => error,
            };
            let Some(unsent) = error.take_message().filter(|_| was_on_reused_connection) else {
                return Err(failed(error.into_error().into()));
            };
            request = unsent;
            reuse = Reuse::Never;
        }
    }

    fn take(&self, endpoint: &Endpoint, protocol: Protocol, reuse: Reuse) -> Option<Sender> {
        if reuse == Reuse::Never {
            return None;
        }
        let Idle { by_origin, http1_count } = &mut *self.idle.lock();
        let connections = by_origin.get_mut(&endpoint.origin)?;
        if protocol == Protocol::Http2 && !connections.declines_http2 {
            let (sender, used_at) = connections.http2.as_mut()?;
            *used_at = Instant::now();
            return (!sender.is_closed()).then(|| Sender::Http2(sender.clone()));
        }
        let must_be_recent = reuse == Reuse::Careful && !endpoint.is_secure();
        let is_eligible =
            |(_, since): &mut (_, Instant)| !must_be_recent || since.elapsed() < SAFE_IDLE_TIME;
        while let Some((sender, _)) = connections.http1.pop_if(is_eligible) {
            *http1_count -= 1;
            if sender.is_ready() {
                return Some(Sender::Http1(sender));
            }
        }
        None
    }

    async fn connect(&self, endpoint: &Endpoint, protocol: Protocol) -> anyhow::Result<Sender> {
        let connector = match protocol {
            Protocol::Http1 => &self.http1_connector,
            Protocol::Http2 => &self.http2_connector,
        };
        let connecting = connector.clone().oneshot(endpoint.origin.parse()?);
        let connected = tokio::time::timeout(CONNECT_TIMEOUT, connecting).await;
        let stream = connected
            .map_err(|_| anyhow!("no connection within {CONNECT_TIMEOUT:?}"))?
            .map_err(anyhow::Error::from_boxed)?;
        let speaks_http2 = protocol == Protocol::Http2
            && (!endpoint.is_secure() || stream.connected().is_negotiated_h2());
        if speaks_http2 {
            let mut builder = http2::Builder::new(TokioExecutor::new());
            builder.timer(TokioTimer::new()).adaptive_window(true);
            let (sender, connection) = builder.handshake(stream).await?;
            tokio::spawn(connection);
            let mut idle = self.idle.lock();
            let connections = idle.by_origin.entry(endpoint.origin.clone()).or_default();
            connections.http2 = Some((sender.clone(), Instant::now()));
            return Ok(Sender::Http2(sender));
        }
        if protocol == Protocol::Http2 {
            let mut idle = self.idle.lock();
            idle.by_origin.entry(endpoint.origin.clone()).or_default().declines_http2 = true;
        }
        let (sender, connection) = http1::Builder::new().writev(false).handshake(stream).await?;
        tokio::spawn(connection.with_upgrades());
        Ok(Sender::Http1(sender))
    }

    /// A small response has arrived whole with its head, so its connection is free at once.
    fn keep_once_free(self: &Arc<Self>, origin: &Arc<str>, mut sender: http1::SendRequest<Body>) {
        if sender.is_ready() {
            return self.keep(origin, sender);
        }
        let (pool, origin) = (self.clone(), origin.clone());
        tokio::spawn(async move {
            if sender.ready().await.is_ok() {
                pool.keep(&origin, sender);
            }
        });
    }

    fn keep(&self, origin: &Arc<str>, sender: http1::SendRequest<Body>) {
        let Idle { by_origin, http1_count } = &mut *self.idle.lock();
        if *http1_count >= self.max_idle {
            return;
        }
        *http1_count += 1;
        let kept = (sender, Instant::now());
        match by_origin.get_mut(origin) {
            Some(connections) => connections.http1.push(kept),
            None => by_origin.entry(origin.clone()).or_default().http1.push(kept),
        }
    }

    fn sweep(&self) {
        let Idle { by_origin, http1_count } = &mut *self.idle.lock();
        by_origin.retain(|_, Connections { http1, http2, .. }| {
            http1.retain(|(sender, since)| !sender.is_closed() && since.elapsed() < IDLE_TIME);
            // Its open streams keep the connection until they end.
            http2.take_if(|(sender, used_at)| sender.is_closed() || used_at.elapsed() >= IDLE_TIME);
            !http1.is_empty() || http2.is_some()
        });
        *http1_count = by_origin.values().map(|connections| connections.http1.len()).sum();
    }
}

async fn keep_sweeping(pool: Weak<Pool>) {
    loop {
        tokio::time::sleep(SWEEP_INTERVAL).await;
        let Some(pool) = pool.upgrade() else { return };
        pool.sweep();
    }
}

/// HTTP/2 has the scheme and the host in the URI.
async fn send_over_http2(
    mut sender: http2::SendRequest<Body>,
    endpoint: &Endpoint,
    mut request: Request<Body>,
) -> anyhow::Result<Response<Incoming>> {
    request.headers_mut().remove(TRANSFER_ENCODING);
    let host = request.headers_mut().remove(HOST).unwrap_or_else(|| endpoint.host.clone());
    let mut uri = request.uri().clone().into_parts();
    uri.scheme = Some(Scheme::clone(endpoint.target.scheme()));
    uri.authority = Some(host.as_bytes().try_into()?);
    *request.uri_mut() = Uri::from_parts(uri)?;
    Ok(sender.send_request(request).await?)
}
