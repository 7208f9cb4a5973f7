//! The reverse proxy: find the route, pass the gate, forward.

mod forward;
mod forwarded;
mod framing;
mod headers;
mod hosts;
mod links;
mod pool;
mod streams;

use std::{borrow::Cow, convert::Infallible, sync::Arc, time::Duration};

use bytes::Bytes;
use http::{
    HeaderValue, Method, Request, Response, StatusCode,
    header::{CACHE_CONTROL, CONTENT_TYPE, HOST},
    request::Parts,
};
use http_body_util::Either;
use hyper::{
    body::Incoming,
    service::{Service, service_fn},
};
use ipnet::IpNet;
use parking_lot::Mutex;
use reaper_core::{CallerAddress, Domain, Reaper, RouteReader, header::ScriptOrigin};
use reaper_tower::ReaperBody;
use tokio_util::task::TaskTracker;
use tower::ServiceExt;

use self::{
    forward::Forwarding,
    forwarded::Hop,
    headers::tokens,
    hosts::{Hosts, Upstream},
    pool::Pool,
};
use crate::{config::Config, logs::AccessLog, seats::Seat, server::Accepted};

type Body = Either<ReaperBody<Incoming>, axum::body::Body>;

pub struct Proxy {
    reaper: Reaper,
    /// The newest index, which the runtimes copy.
    hosts: Mutex<Arc<Hosts>>,
    /// One of each for each runtime, so that no lock is contended.
    finders: Vec<Mutex<Finder>>,
    pools: Vec<Arc<Pool>>,
    admin: Option<(Domain, axum::Router)>,
    health_path: String,
    trusted_proxies: Vec<IpNet>,
    stall_timeout: Duration,
    access_log: Option<AccessLog>,
    /// Put on each request, to know it again if it loops back.
    mark: HeaderValue,
    tunnels: TaskTracker,
}

/// Aligned so that two threads share no cache line.
#[repr(align(128))]
struct Finder {
    routes: RouteReader,
    hosts: Arc<Hosts>,
}

/// One client's connection.
struct Peer {
    proxy: Arc<Proxy>,
    runtime: usize,
    hop: Hop,
    seat: Seat,
}

/// What a proxy is given, beside its settings.
pub struct Means {
    pub admin: Option<axum::Router>,
    pub access_log: Option<AccessLog>,
    pub tunnels: TaskTracker,
    pub runtimes: usize,
    pub max_idle_connections: usize,
}

impl Proxy {
    pub fn new(reaper: &Reaper, config: &Config, means: Means) -> anyhow::Result<Arc<Self>> {
        let hosts = Arc::new(Hosts::new(reaper.routes()));
        let finder = |_| Mutex::new(Finder { routes: reaper.route_reader(), hosts: hosts.clone() });
        let mark = format!("reaper-{:08x}", uuid::Uuid::new_v4().as_fields().0);
        Ok(Arc::new(Self {
            reaper: reaper.clone(),
            finders: (0..means.runtimes).map(finder).collect(),
            hosts: Mutex::new(hosts),
            pools: Pool::several(means.runtimes, means.max_idle_connections)?,
            admin: config.admin_domain.clone().zip(means.admin),
            health_path: config.health_path.clone(),
            trusted_proxies: config.trusted_proxies.clone(),
            stall_timeout: config.stall_timeout,
            access_log: means.access_log,
            // A static value is cloned with no count that threads share.
            mark: HeaderValue::from_static(mark.leak()),
            tunnels: means.tunnels,
        }))
    }

    pub fn connection(
        self: &Arc<Self>,
        Accepted { address, runtime, seat }: Accepted,
    ) -> impl Service<
        Request<Incoming>,
        Response = Response<Body>,
        Error = Infallible,
        Future: Send + 'static,
    > + use<> {
        let ip = address.ip().to_canonical();
        let hop = Hop {
            address: ip.to_string().try_into().unwrap_or(HeaderValue::from_static("unknown")),
            is_trusted: self.trusted_proxies.iter().any(|network| network.contains(&ip)),
        };
        let peer = Arc::new(Peer { proxy: self.clone(), runtime, hop, seat });
        service_fn(move |request| peer.clone().handle(request))
    }

    fn find(&self, runtime: usize, host: &str, path: &str) -> Option<Arc<Upstream>> {
        let Finder { routes, hosts } = &mut *self.finders[runtime].lock();
        if !std::ptr::eq(&*hosts.table, routes.current()) {
            let mut newest = self.hosts.lock();
            let table = self.reaper.routes();
            if !Arc::ptr_eq(&newest.table, &table) {
                *newest = Arc::new(Hosts::new(table));
            }
            *hosts = newest.clone();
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
        let (mut head, body) = request.into_parts();
        let is_head = head.method == Method::HEAD;
        let response = match self.destination(&head) {
            Destination::Route(upstream, host) => {
                let log = self.proxy.access_log.as_ref();
                let entry = log.map(|log| log.begin(&head, &host, self.hop.caller(&head.headers)));
                let forwarding = Forwarding { peer: self, upstream, host };
                let response = forwarding.serve(Request::from_parts(head, body)).await;
                if let Some(entry) = entry {
                    entry.finish(&response);
                }
                response
            }
            Destination::Admin(admin) => {
                if let Some(address) = self.hop.caller(&head.headers) {
                    head.extensions.insert(CallerAddress(address));
                }
                Box::pin(admin.oneshot(Request::from_parts(head, body))).await?.map(Either::Right)
            }
            Destination::Here(status, json) => answer(&head, status, json),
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
        let authority = authority(head);
        let host = authority.as_ref().and_then(|authority| hosts::bare(authority.to_str().ok()?));
        let (Some(authority), Some(host)) = (&authority, host) else {
            return Destination::Here(
                StatusCode::BAD_REQUEST,
                r#"{"error":"the request must name one valid host"}"#,
            );
        };
        let mut host = Cow::from(host);
        if host.bytes().any(|byte| byte.is_ascii_uppercase()) {
            host.to_mut().make_ascii_lowercase();
        }
        if let Some((_, admin)) = proxy.admin.as_ref().filter(|(domain, _)| domain.host() == host) {
            return Destination::Admin(admin.clone());
        }
        match proxy.find(self.runtime, &host, head.uri.path()) {
            Some(upstream) => Destination::Route(upstream, authority.clone()),
            None => Destination::Here(
                StatusCode::NOT_FOUND,
                r#"{"error":"no route has this host and path"}"#,
            ),
        }
    }
}

/// With two `Host` headers, a proxy in front and the gateway might each believe another.
fn authority(head: &Parts) -> Option<HeaderValue> {
    let mut hosts = head.headers.get_all(HOST).iter();
    match (head.uri.authority(), hosts.next(), hosts.next()) {
        (_, _, Some(_)) => None,
        (Some(authority), ..) => authority.as_str().parse().ok(),
        (None, host, None) => host.cloned(),
    }
}

fn answer(head: &Parts, status: StatusCode, json: &'static str) -> Response<Body> {
    let mut response = Response::new(Either::Left(Bytes::from_static(json.as_bytes()).into()));
    *response.status_mut() = status;
    let headers = response.headers_mut();
    headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    headers.insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
    // Only a 502 stands in an app's place.
    if status == StatusCode::BAD_GATEWAY
        && let Some(origin) = ScriptOrigin::of(&head.method, &head.headers)
    {
        origin.allow(headers);
    }
    response
}
