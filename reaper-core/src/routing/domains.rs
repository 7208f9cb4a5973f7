//! Finding a route by a request's host and path.

use std::cmp::Reverse;

use foldhash::HashMap;

use crate::model::Domain;

/// Finds the value of the domain that fits a request best.
///
/// ```
/// use reaper_core::DomainIndex;
///
/// let domains = [("*.example.com".parse()?, "any"), ("shop.example.com/api".parse()?, "api")];
/// let index = DomainIndex::from_iter(domains);
/// assert_eq!(index.find("shop.example.com", "/api/orders"), Some(&"api"));
/// assert_eq!(index.find("shop.example.com", "/apiary"), Some(&"any"));
/// # Ok::<(), reaper_core::Invalid>(())
/// ```
#[derive(Clone, Debug)]
pub struct DomainIndex<T> {
    /// By host, or for a wildcard by what follows its `*`. The longest path comes first.
    by_host: HashMap<Box<str>, Vec<(Domain, T)>>,
}

impl<T> DomainIndex<T> {
    /// The exact host wins, then the longest wildcard, then the longest path. `host` must be in
    /// lower case, with no port.
    pub fn find(&self, host: &str, path: &str) -> Option<&T> {
        let wildcards = host.match_indices('.').map(|(dot, _)| &host[dot..]);
        let hosts = std::iter::once(host).chain(wildcards);
        let mut entries = hosts.filter_map(|host| self.by_host.get(host)).flatten();
        entries.find(|(domain, _)| domain.covers_path(path)).map(|(_, value)| value)
    }
}

impl<T> FromIterator<(Domain, T)> for DomainIndex<T> {
    fn from_iter<I: IntoIterator<Item = (Domain, T)>>(domains: I) -> Self {
        let mut by_host = HashMap::<Box<str>, Vec<_>>::default();
        for (domain, value) in domains {
            let entries = by_host.entry(domain.host().trim_start_matches('*').into()).or_default();
            // Most hosts have one entry, and there can be very many hosts.
            entries.reserve_exact(1);
            entries.push((domain, value));
        }
        for entries in by_host.values_mut() {
            entries.sort_by_key(|(domain, _)| Reverse(domain.path().len()));
        }
        Self { by_host }
    }
}
