//! The reverse proxy: find the route, pass the gate, forward.

mod clients;
mod forward;
mod headers;
mod hosts;
mod streams;

use std::{
    borrow::Cow,
    convert::Infallible,
    net::SocketAddr,
    sync::{Arc, Mutex},
    time::Duration,
};

use arc_swap::ArcSwap;
use bytes::Bytes;
use http::{
    HeaderValue, Method, Request, Response, StatusCode,
    header::{CACHE_CONTROL, CONTENT_TYPE, HOST},
    request::Parts,
};

use http_body_util::{Either, Empty};
use hyper::{
    body::Incoming,
    service::{Service, service_fn},
};
use ipnet::IpNet;
use reaper_core::{Domain, Reaper};
use reaper_tower::ReaperBody;
use tokio_util::task::TaskTracker;
use tower::ServiceExt;

use self::{
    clients::Clients,
    headers::tokens,
    hosts::{Hosts, Upstream},
};
use crate::config::Config;

type Body = Either<ReaperBody<Incoming>, axum::body::Body>;

/// The client's body, or none for a request that is sent again.
type RequestBody = Either<Incoming, Empty<Bytes>>;

pub struct Proxy {
    reaper: Reaper,
    hosts: ArcSwap<Hosts>,
    reindexing: Mutex<()>,
    /// One for each runtime.
    clients: Vec<Clients>,
    admin: Option<(Domain, axum::Router)>,
    health_path: String,
    trusted_proxies: Vec<IpNet>,
    stall_timeout: Duration,
    /// Put on each request, to know it again if it loops back.
    mark: HeaderValue,
    tunnels: TaskTracker,
}

/// One client's connection.
struct Peer {
    proxy: Arc<Proxy>,
    runtime: usize,
    address: HeaderValue,
    is_trusted: bool,
}

impl Proxy {
    pub fn new(
        reaper: &Reaper,
        config: &Config,
        admin: Option<axum::Router>,
        tunnels: TaskTracker,
        runtimes: usize,
    ) -> anyhow::Result<Arc<Self>> {
        Ok(Arc::new(Self {
            reaper: reaper.clone(),
            hosts: ArcSwap::from_pointee(Hosts::new(reaper.routes())),
            reindexing: Mutex::default(),
            clients: Clients::several(runtimes)?,
            admin: config.admin_domain.clone().zip(admin),
            health_path: config.health_path.clone(),
            trusted_proxies: config.trusted_proxies.clone(),
            stall_timeout: config.stall_timeout,
            mark: format!("reaper-{:08x}", uuid::Uuid::new_v4().as_fields().0).try_into()?,
            tunnels,
        }))
    }

    pub fn connection(
        self: &Arc<Self>,
        address: SocketAddr,
        runtime: usize,
    ) -> impl Service<
        Request<Incoming>,
        Response = Response<Body>,
        Error = Infallible,
        Future: Send + 'static,
    > + use<> {
        let ip = address.ip().to_canonical();
        let peer = Arc::new(Peer {
            proxy: self.clone(),
            runtime,
            address: ip.to_string().try_into().unwrap_or(HeaderValue::from_static("unknown")),
            is_trusted: self.trusted_proxies.iter().any(|network| network.contains(&ip)),
        });
        service_fn(move |request| peer.clone().handle(request))
    }

    fn find(&self, host: &str, path: &str) -> Option<Arc<Upstream>> {
        let is_current = |hosts: &Hosts| Arc::ptr_eq(&hosts.table, &self.reaper.routes());
        let mut hosts = self.hosts.load();
        if !is_current(&hosts) {
            let _one_at_a_time = self.reindexing.lock();
            if !is_current(&self.hosts.load()) {
                self.hosts.store(Arc::new(Hosts::new(self.reaper.routes())));
            }
            hosts = self.hosts.load();
        }
        hosts.find(host, path).cloned()
    }
}

enum Destination {
    Route(Arc<Upstream>, HeaderValue),
    Admin(axum::Router),
    Here(StatusCode, &'static str),
}

impl Peer {
    async fn handle(
        self: Arc<Self>,
        request: Request<Incoming>,
    ) -> Result<Response<Body>, Infallible> {
        let (head, body) = request.into_parts();
        let is_head = head.method == Method::HEAD;
        let response = match self.destination(&head) {
            Destination::Route(upstream, host) => self.serve(head, body, &upstream, host).await,
            Destination::Admin(admin) => {
                Box::pin(admin.oneshot(Request::from_parts(head, body))).await?.map(Either::Right)
            }
            Destination::Here(status, text) => answer(status, text),
        };
        // Over HTTP/2, hyper would send the body of the gateway's own answers.
        Ok(if is_head { response.map(|_| Either::Left(Bytes::new().into())) } else { response })
    }

    fn destination(&self, head: &Parts) -> Destination {
        let proxy = &self.proxy;
        if head.uri.path() == proxy.health_path {
            return Destination::Here(StatusCode::OK, r#"{"healthy":true}"#);
        } else if head.method == Method::CONNECT {
            return Destination::Here(
                StatusCode::METHOD_NOT_ALLOWED,
                r#"{"error":"this is not a forward proxy"}"#,
            );
        } else if tokens(&head.headers, &headers::LOOP).any(|mark| mark == proxy.mark) {
            return Destination::Here(
                StatusCode::LOOP_DETECTED,
                r#"{"error":"the route's target leads back to the gateway"}"#,
            );
        }
        let authority = head.uri.authority().and_then(|authority| authority.as_str().parse().ok());
        let Some(authority) = authority.or_else(|| head.headers.get(HOST).cloned()) else {
            return Destination::Here(
                StatusCode::BAD_REQUEST,
                r#"{"error":"the request names no host"}"#,
            );
        };
        let mut host = Cow::from(hosts::bare(authority.to_str().unwrap_or_default()));
        if host.bytes().any(|byte| byte.is_ascii_uppercase()) {
            host.to_mut().make_ascii_lowercase();
        }
        if let Some((_, admin)) = proxy.admin.as_ref().filter(|(domain, _)| domain.host() == host) {
            return Destination::Admin(admin.clone());
        }
        match proxy.find(&host, head.uri.path()) {
            Some(upstream) => Destination::Route(upstream, authority),
            None => Destination::Here(
                StatusCode::NOT_FOUND,
                r#"{"error":"no route has this host and path"}"#,
            ),
        }
    }
}

fn answer(status: StatusCode, json: &'static str) -> Response<Body> {
    let mut response = Response::new(Either::Left(Bytes::from_static(json.as_bytes()).into()));
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    response.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
    response
}
