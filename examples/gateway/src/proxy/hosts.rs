//! From a request's host and path to its route.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use foldhash::HashMap;
use http::HeaderValue;
use reaper_core::{Domain, LiveRoute, RouteTable, Target};

/// An index of one [`RouteTable`].
#[derive(Default)]
pub struct Hosts {
    pub table: Arc<RouteTable>,
    /// By host, or for a wildcard by what follows its `*`. The longest path comes first.
    by_host: HashMap<Box<str>, Vec<(Domain, Arc<Upstream>)>>,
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
        let mut by_host = HashMap::<Box<str>, Vec<_>>::default();
        for route in table.iter() {
            let upstream = Arc::new(Upstream::new(route));
            for domain in &route.route().domains {
                let entries =
                    by_host.entry(domain.host().trim_start_matches('*').into()).or_default();
                entries.reserve_exact(1);
                entries.push((domain.clone(), upstream.clone()));
            }
        }
        for entries in by_host.values_mut() {
            entries.sort_by_key(|(domain, _)| std::cmp::Reverse(domain.path().len()));
        }
        Self { table, by_host }
    }

    /// The most specific wins: the exact host, then the longest wildcard, then the longest path.
    pub fn find(&self, host: &str, path: &str) -> Option<&Arc<Upstream>> {
        let wildcards = host.match_indices('.').map(|(dot, _)| &host[dot..]);
        let mut entries = std::iter::once(host)
            .chain(wildcards)
            .filter_map(|key| self.by_host.get(key))
            .flatten();
        entries.find(|(domain, _)| domain.covers_path(path)).map(|(_, upstream)| upstream)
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
