//! From a request's host and path to its route.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use http::{HeaderValue, uri::Scheme};
use reaper_core::{DomainIndex, LiveRoute, RouteTable, Target};

/// An index of one [`RouteTable`].
pub struct Hosts {
    pub table: Arc<RouteTable>,
    upstreams: DomainIndex<Arc<Upstream>>,
}

pub struct Upstream {
    pub route: Arc<LiveRoute>,
    endpoints: Box<[Endpoint]>,
    turn: AtomicUsize,
}

/// A target, in the forms that each request needs.
pub struct Endpoint {
    pub target: Target,
    /// Its scheme and authority.
    pub origin: Arc<str>,
    pub host: HeaderValue,
}

impl Endpoint {
    fn new(target: &Target) -> Option<Self> {
        Some(Self {
            target: target.clone(),
            origin: format!("{}://{}", target.scheme(), target.authority()).into(),
            host: target.authority().as_str().parse().ok()?,
        })
    }

    pub fn is_secure(&self) -> bool {
        *self.target.scheme() == Scheme::HTTPS
    }
}

impl Upstream {
    fn new(route: &Arc<LiveRoute>) -> Self {
        let endpoints = route.route().targets.iter().filter_map(Endpoint::new).collect();
        Self { endpoints, route: route.clone(), turn: AtomicUsize::new(0) }
    }

    /// The targets take turns.
    pub fn next_endpoint(&self) -> Option<&Endpoint> {
        match &*self.endpoints {
            [] => None,
            [only] => Some(only),
            several => several.get(self.turn.fetch_add(1, Relaxed) % several.len()),
        }
    }
}

impl Hosts {
    pub fn new(table: Arc<RouteTable>) -> Self {
        let entries = table.iter().flat_map(|route| {
            let upstream = Arc::new(Upstream::new(route));
            route.route().domains.iter().map(move |domain| (domain.clone(), upstream.clone()))
        });
        Self { upstreams: entries.collect(), table }
    }

    pub fn find(&self, host: &str, path: &str) -> Option<&Arc<Upstream>> {
        self.upstreams.find(host, path)
    }
}

/// The host in a `Host` header, without its port and final dot; `None` if it is anything else.
pub fn bare(authority: &str) -> Option<&str> {
    let (host, port) = match authority.rsplit_once(':') {
        Some((host, port)) if !port.ends_with(']') => (host, port),
        _ => (authority, ""),
    };
    let is_host_byte =
        |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'.' | b'-' | b'_');
    let is_host = match host.strip_prefix('[').and_then(|host| host.strip_suffix(']')) {
        Some(address) => address.parse::<std::net::Ipv6Addr>().is_ok(),
        None => !host.is_empty() && host.bytes().all(is_host_byte),
    };
    let is_port = port.bytes().all(|byte| byte.is_ascii_digit());
    (is_host && is_port).then(|| host.strip_suffix('.').unwrap_or(host))
}
