//! The pooled connections to the targets.

use std::time::Duration;

use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::{
    client::legacy::{Client, connect::HttpConnector},
    rt::{TokioExecutor, TokioTimer},
};
use rustls::crypto::aws_lc_rs::default_provider;

use super::RequestBody;
use crate::server::KEEPALIVE;

/// Shorter than most servers keep an idle connection, so that it is this side that closes it.
const POOL_IDLE_TIME: Duration = Duration::from_secs(4);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

type HttpClient = Client<HttpsConnector<HttpConnector>, RequestBody>;

pub struct Clients {
    /// The usual way out. HTTP/2 would put all of a target's requests on one connection, where
    /// a hundred long streams keep every other request waiting.
    pub http1: HttpClient,
    /// For requests that ask for trailers, as gRPC does.
    pub any_version: HttpClient,
}

impl Clients {
    /// Sets that share their TLS settings, and no connection.
    pub fn several(count: usize) -> anyhow::Result<Vec<Self>> {
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        tcp.set_keepalive(Some(KEEPALIVE));
        tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
        let tls =
            || HttpsConnectorBuilder::new().with_provider_and_platform_verifier(default_provider());
        let http1 = tls()?.https_or_http().enable_http1().wrap_connector(tcp.clone());
        let any_version = tls()?.https_or_http().enable_all_versions().wrap_connector(tcp);
        let mut client = Client::builder(TokioExecutor::new());
        client.pool_timer(TokioTimer::new()).pool_idle_timeout(POOL_IDLE_TIME);
        client.set_host(false).http1_writev(false).http2_adaptive_window(true);
        let one = |_| Self {
            http1: client.build(http1.clone()),
            any_version: client.build(any_version.clone()),
        };
        Ok((0..count).map(one).collect())
    }
}
