//! What the app is told of the caller, and of the address that the caller used.

use std::net::IpAddr;

use http::{
    HeaderMap, HeaderName, HeaderValue,
    header::{FORWARDED, ORIGIN, REFERER},
};
use reaper_core::Route;

use super::{
    headers::remove_where,
    hosts::{Endpoint, bare},
    links::{Public, split_origin},
};

static FOR: HeaderName = HeaderName::from_static("x-forwarded-for");
static PROTO: HeaderName = HeaderName::from_static("x-forwarded-proto");
static HOST: HeaderName = HeaderName::from_static("x-forwarded-host");

/// The other end of a client's connection.
pub struct Hop {
    pub address: HeaderValue,
    pub is_trusted: bool,
}

impl Hop {
    /// Behind a trusted proxy, the last address that it has added: the caller can write the others.
    pub fn caller(&self, headers: &HeaderMap) -> Option<IpAddr> {
        let forwarded = headers.get_all(&FOR).iter().next_back().filter(|_| self.is_trusted);
        forwarded.unwrap_or(&self.address).to_str().ok()?.rsplit(',').next()?.trim().parse().ok()
    }

    /// Keeps what a trusted proxy says of the caller, and says it afresh otherwise.
    pub fn set_forwarded(
        &self,
        headers: &mut HeaderMap,
        host: &HeaderValue,
        route: &Route,
    ) -> Public {
        let is_about_caller = |name: &str| {
            name.starts_with("x-forwarded-") || matches!(name, "forwarded" | "x-real-ip")
        };
        if !self.is_trusted {
            remove_where(headers, is_about_caller);
        } else if headers.keys().any(|name| name == HOST || name == FORWARDED) {
            drop_foreign_hosts(headers, host, route);
        }
        headers.entry(&FOR).or_insert_with(|| self.address.clone());
        // Each proxy in a chain may add an item; the first is the caller's.
        let scheme =
            headers.entry(&PROTO).or_insert(const { HeaderValue::from_static("http") }).as_bytes();
        let starts_with = |word: &[u8]| {
            scheme.get(..word.len()).is_some_and(|start| start.eq_ignore_ascii_case(word))
        };
        Public {
            is_secure: starts_with(b"https") || starts_with(b"wss"),
            hosts: headers.entry(&HOST).or_insert_with(|| host.clone()).clone(),
        }
    }
}

/// A balancer passes on whatever the visitor wrote there, and apps build links from it.
fn drop_foreign_hosts(headers: &mut HeaderMap, own: &HeaderValue, route: &Route) {
    let own = own.to_str().ok().and_then(bare);
    let listed = || route.domains.iter().filter(|domain| !domain.is_wildcard());
    let is_known = |authority: &str| {
        bare(authority.trim()).is_some_and(|host| {
            let mut known = listed().map(|domain| domain.host()).chain(own);
            known.any(|known| known.eq_ignore_ascii_case(host))
        })
    };
    let is_sound_pair = |pair: &str| match pair.split_once('=') {
        Some((key, value)) if key.trim().eq_ignore_ascii_case("host") => {
            let value = value.trim();
            let unquoted = value.strip_prefix('"').and_then(|value| value.strip_suffix('"'));
            is_known(unquoted.unwrap_or(value))
        }
        _ => true,
    };
    keep_only_if(headers, &HOST, |line| line.split(',').all(is_known));
    keep_only_if(headers, &FORWARDED, |line| line.split([',', ';']).all(is_sound_pair));
}

fn keep_only_if(headers: &mut HeaderMap, name: &HeaderName, is_sound: impl Fn(&str) -> bool) {
    if !headers.get_all(name).iter().all(|line| line.to_str().is_ok_and(&is_sound)) {
        headers.remove(name);
    }
}

/// Makes a request from the site's own pages look as if the browser had been on the target.
/// Any other origin stays, so that the app's own check still refuses it.
pub fn rewrite_origin(headers: &mut HeaderMap, public: &Public, endpoint: &Endpoint) {
    headers.remove(&HOST);
    headers.remove(FORWARDED);
    if headers.get(ORIGIN).is_some_and(|origin| public.is_origin(origin))
        && let Ok(origin) = endpoint.origin.parse()
    {
        headers.insert(ORIGIN, origin);
    }
    let referer = headers.get(REFERER).and_then(|referer| split_origin(referer.to_str().ok()?));
    if let Some((origin, rest)) = referer
        && public.is(origin)
        && let Ok(referer) = format!("{}{rest}", endpoint.target).try_into()
    {
        headers.insert(REFERER, referer);
    }
}
