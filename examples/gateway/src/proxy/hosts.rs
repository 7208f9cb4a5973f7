//! From a request's host and path to its route.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use http::HeaderValue;
use reaper_core::{DomainIndex, LiveRoute, RouteTable, Target};

/// An index of one [`RouteTable`].
pub struct Hosts {
    pub table: Arc<RouteTable>,
    upstreams: DomainIndex<Arc<Upstream>>,
}

pub struct Upstream {
    pub route: Arc<LiveRoute>,
    /// The `Host` header for each target.
    hosts: Box<[HeaderValue]>,
    turn: AtomicUsize,
}

impl Upstream {
    fn new(route: &Arc<LiveRoute>) -> Self {
        let hosts = route
            .route()
            .targets
            .iter()
            .filter_map(|target| target.authority().as_str().parse().ok());
        Self { hosts: hosts.collect(), route: route.clone(), turn: AtomicUsize::new(0) }
    }

    /// The targets take turns.
    pub fn next_target(&self) -> Option<(&Target, &HeaderValue)> {
        let index = if self.hosts.len() > 1 {
            self.turn.fetch_add(1, Relaxed) % self.hosts.len()
        } else {
            0
        };
        self.route.route().targets.get(index).zip(self.hosts.get(index))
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

/// A `Host` without its port and final dot.
pub fn bare(authority: &str) -> &str {
    let host = authority
        .rsplit_once(':')
        .filter(|(_, port)| !port.ends_with(']'))
        .map_or(authority, |(host, _)| host);
    host.strip_suffix('.').unwrap_or(host)
}
