//! The domains on which an app can be reached without passing through the reaper.

use crate::model::{AppId, Domain, Route};

/// Those of an app's `domains` whose requests cannot be the reaper's own, in order.
///
/// `routes` are all that lead to the app, and `is_needed` says whether another app `needs` it.
pub fn unwatched_domains<'a>(
    app: &AppId,
    mut domains: Vec<Domain>,
    routes: impl IntoIterator<Item = &'a Route> + Clone,
    is_needed: bool,
) -> Vec<Domain> {
    let sent_hosts = hosts_sent_by(routes.clone());
    let lacks_target = |route: &Route| route.targets.is_empty() && route.managed_app().is_some();
    // Other apps call it there. And so, presumably, does a host that names no target.
    let default_is_exempt = is_needed || routes.into_iter().any(lacks_target);
    domains.retain(|domain| {
        let is_default = domain.default_app().as_ref() == Some(app);
        let is_sent = sent_hosts.iter().any(|sent| sent.covers_host(domain.host()));
        !(is_sent || (is_default && default_is_exempt))
    });
    domains.sort();
    domains
}

/// The hosts under which the reaper's own requests reach the app.
pub(crate) fn hosts_sent_by<'a>(routes: impl IntoIterator<Item = &'a Route>) -> Vec<Domain> {
    let hosts = |route: &Route| {
        if route.preserve_host {
            route.domains.clone()
        } else {
            route.targets.iter().filter_map(|target| target.host().parse().ok()).collect()
        }
    };
    routes.into_iter().flat_map(hosts).collect()
}
