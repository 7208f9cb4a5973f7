//! The reverse proxy: find the route, pass the gate, forward.

mod clients;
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
    HeaderValue, Method, Request, Response, StatusCode, Version,
    header::{CACHE_CONTROL, CONNECTION, CONTENT_LENGTH, CONTENT_TYPE, HOST, TE, TRAILER, UPGRADE},
    request::Parts,
};
use http_body::Body as _;
use http_body_util::Either;
use hyper::{
    body::Incoming,
    service::{Service, service_fn},
    upgrade::OnUpgrade,
};
use ipnet::IpNet;
use reaper_core::{Domain, Reaper};
use reaper_tower::{Gate, ReaperBody, Visit};
use tokio_util::task::TaskTracker;
use tower::ServiceExt;

use self::{
    clients::Clients,
    headers::tokens,
    hosts::{Hosts, Upstream},
};
use crate::config::Config;

type Body = Either<ReaperBody<Incoming>, axum::body::Body>;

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
            hosts: ArcSwap::default(),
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
            Destination::Route(upstream, host) => match Gate::pass_to(&upstream.route, &head).await
            {
                Ok(visit) => {
                    self.forward(Request::from_parts(head, body), &upstream, host, visit).await
                }
                Err(answer) => answer.map(|bytes| Either::Left(bytes.into())),
            },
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

    async fn forward(
        &self,
        mut request: Request<Incoming>,
        upstream: &Upstream,
        host: HeaderValue,
        visit: Visit,
    ) -> Response<Body> {
        let (proxy, route) = (&*self.proxy, upstream.route.route());
        let Some((target, target_host)) = upstream.next_target() else {
            return answer(StatusCode::BAD_GATEWAY, r#"{"error":"the route has no target"}"#);
        };
        let Ok(uri) = target.locate(request.uri()) else {
            return answer(StatusCode::BAD_REQUEST, r#"{"error":"the path cannot be forwarded"}"#);
        };
        *request.uri_mut() = uri;
        let is_http2 = std::mem::take(request.version_mut()) == Version::HTTP_2;
        let asks_for_trailers =
            tokens(request.headers(), &TE).any(|coding| coding.eq_ignore_ascii_case("trailers"));
        let upgrade = reframe(&mut request, is_http2, asks_for_trailers);
        let headers = request.headers_mut();
        let public = headers::set_forwarded(headers, &self.address, self.is_trusted, &host);
        headers.insert(HOST, if route.preserve_host { host } else { target_host.clone() });
        headers.append(&headers::LOOP, proxy.mark.clone());

        // HTTP/2 has no upgrades, and no `Host` apart from the target's.
        let may_multiplex = asks_for_trailers && upgrade.is_none() && !route.preserve_host;
        let clients = &proxy.clients[self.runtime];
        let client = if may_multiplex { &clients.any_version } else { &clients.http1 };
        let mut response = match client.request(request).await {
            Ok(response) => response,
            Err(error) => {
                visit.saw(StatusCode::BAD_GATEWAY, &http::HeaderMap::new());
                tracing::warn!(route = %route.id, "cannot forward: {:#}", anyhow::Error::new(error));
                return answer(
                    StatusCode::BAD_GATEWAY,
                    r#"{"error":"the application does not answer"}"#,
                );
            }
        };
        visit.saw(response.status(), response.headers());
        if let Some(upgrade) =
            upgrade.filter(|_| response.status() == StatusCode::SWITCHING_PROTOCOLS)
        {
            proxy.tunnels.spawn(streams::tunnel(upgrade, hyper::upgrade::on(&mut response), visit));
            return response.map(|_| Either::Left(Bytes::new().into()));
        }
        *response.version_mut() = Version::default();
        headers::drop_hop_by_hop(response.headers_mut());
        public.rewrite(response.headers_mut(), target);
        if asks_for_trailers
            && !is_http2
            && !response.body().is_end_stream()
            && response.headers().contains_key(TRAILER)
        {
            headers::set_chunked(response.headers_mut());
        }
        response.map(|body| match ReaperBody::new(body, visit) {
            body if is_http2 && !body.is_end_stream() => {
                Either::Right(axum::body::Body::new(streams::watched(body, proxy.stall_timeout)))
            }
            body => Either::Left(body),
        })
    }
}

/// Replaces the headers that concern the client's connection with those for the next one.
/// Gives the client's side of an upgrade, if it asks for one.
fn reframe(
    request: &mut Request<Incoming>,
    is_http2: bool,
    asks_for_trailers: bool,
) -> Option<OnUpgrade> {
    let has_body = !request.body().is_end_stream();
    let upgrade = request.extensions_mut().remove::<OnUpgrade>();
    let headers = request.headers_mut();
    // An upgrade to h2c would carry any number of requests past the gate.
    let protocol = upgrade.as_ref().and_then(|_| headers.get(UPGRADE).cloned());
    let protocol = protocol
        .filter(|_| !tokens(headers, &UPGRADE).any(|name| name.eq_ignore_ascii_case("h2c")));

    headers::drop_hop_by_hop(headers);
    if is_http2 {
        headers::join_cookies(headers);
    }
    if is_http2 || asks_for_trailers {
        headers.insert(TE, HeaderValue::from_static("trailers"));
    }
    if has_body && (headers.contains_key(TRAILER) || !headers.contains_key(CONTENT_LENGTH)) {
        headers::set_chunked(headers);
    }
    headers.insert(UPGRADE, protocol?);
    headers.insert(CONNECTION, HeaderValue::from_static("upgrade"));
    upgrade
}

fn answer(status: StatusCode, json: &'static str) -> Response<Body> {
    let mut response = Response::new(Either::Left(Bytes::from_static(json.as_bytes()).into()));
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    response.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
    response
}
