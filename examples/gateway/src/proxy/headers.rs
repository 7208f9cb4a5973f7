//! The headers that a proxy must drop, set and rewrite.

use std::net::IpAddr;

use http::{
    HeaderMap, HeaderName, HeaderValue, Uri,
    header::{self, CONNECTION, COOKIE, LOCATION, SET_COOKIE},
    uri::Scheme,
};

use reaper_core::Target;

use super::hosts::bare;

static FOR: HeaderName = HeaderName::from_static("x-forwarded-for");
static PROTO: HeaderName = HeaderName::from_static("x-forwarded-proto");
static HOST: HeaderName = HeaderName::from_static("x-forwarded-host");
pub static LOOP: HeaderName = HeaderName::from_static("cdn-loop");

/// The comma-separated items of every line of a header.
pub fn tokens<'a>(
    headers: &'a HeaderMap,
    name: &HeaderName,
) -> impl Iterator<Item = &'a str> + use<'a> {
    headers
        .get_all(name)
        .into_iter()
        .filter_map(|value| value.to_str().ok())
        .flat_map(|line| line.split(','))
        .map(str::trim)
}

/// Removes the headers whose name `is_doomed`. A message has few headers and fewer of these,
/// so one pass over its names is cheaper than a look-up for each that it might have.
fn remove_where(headers: &mut HeaderMap, is_doomed: impl Fn(&str) -> bool) {
    while let Some(name) = headers.keys().find(|name| is_doomed(name.as_str())).cloned() {
        headers.remove(name);
    }
}

pub fn drop_hop_by_hop(headers: &mut HeaderMap) {
    let is_plain = |token: &&str| {
        token.eq_ignore_ascii_case("keep-alive") || token.eq_ignore_ascii_case("close")
    };
    let named: Vec<HeaderName> = tokens(headers, &CONNECTION)
        .filter(|t| !is_plain(t))
        .filter_map(|t| t.parse().ok())
        .collect();
    // Without its length, a body could be taken for the next request.
    named
        .into_iter()
        .filter(|name| name != header::CONTENT_LENGTH)
        .for_each(|name| _ = headers.remove(name));
    remove_where(headers, |name| {
        matches!(
            name,
            "connection"
                | "keep-alive"
                | "proxy-authenticate"
                | "proxy-authorization"
                | "proxy-connection"
                | "te"
                | "transfer-encoding"
                | "upgrade"
        )
    });
}

/// In HTTP/1.1, only a chunked body can have trailers, or an unknown length.
pub fn set_chunked(headers: &mut HeaderMap) {
    headers.remove(header::CONTENT_LENGTH);
    headers.insert(header::TRANSFER_ENCODING, HeaderValue::from_static("chunked"));
}

/// The address that the caller used.
pub struct Public {
    scheme: HeaderValue,
    host: HeaderValue,
}

/// Keeps what a trusted proxy says of the caller, and says it afresh otherwise.
pub fn set_forwarded(
    headers: &mut HeaderMap,
    peer: &HeaderValue,
    is_trusted: bool,
    host: &HeaderValue,
) -> Public {
    if !is_trusted {
        remove_where(headers, |name| {
            name.starts_with("x-forwarded-") || matches!(name, "forwarded" | "x-real-ip")
        });
    }
    headers.entry(&FOR).or_insert_with(|| peer.clone());
    Public {
        scheme: headers.entry(&PROTO).or_insert(HeaderValue::from_static("http")).clone(),
        host: headers.entry(&HOST).or_insert_with(|| host.clone()).clone(),
    }
}

/// Behind a trusted proxy, the last address that it has added: the caller can write the others.
pub fn caller(headers: &HeaderMap, peer: &HeaderValue, is_trusted: bool) -> Option<IpAddr> {
    let forwarded = headers.get_all(&FOR).iter().next_back().filter(|_| is_trusted);
    forwarded.unwrap_or(peer).to_str().ok()?.rsplit(',').next()?.trim().parse().ok()
}

/// HTTP/2 may split cookies over several lines; HTTP/1.1 may not.
pub fn join_cookies(headers: &mut HeaderMap) {
    let lines: Vec<_> = headers.get_all(COOKIE).iter().map(HeaderValue::as_bytes).collect();
    if lines.len() > 1
        && let Ok(joined) = HeaderValue::from_bytes(&lines.join(&b"; "[..]))
    {
        headers.insert(COOKIE, joined);
    }
}

impl Public {
    /// Points redirects and cookies that name the target at the address that the caller used.
    pub fn rewrite(&self, headers: &mut HeaderMap, target: &Target) {
        for (name, value) in headers.iter_mut() {
            let rewrite = match name {
                name if name == LOCATION => Self::location,
                name if name == SET_COOKIE => Self::cookie,
                _ => continue,
            };
            let rewritten = std::str::from_utf8(value.as_bytes())
                .ok()
                .and_then(|text| rewrite(self, text, target));
            if let Some(rewritten) = rewritten.and_then(|text| text.try_into().ok()) {
                *value = rewritten;
            }
        }
    }

    fn location(&self, location: &str, target: &Target) -> Option<String> {
        let (scheme, rest) =
            location.split_once("//").filter(|(scheme, _)| !scheme.contains(['/', '?', '#']))?;
        let (authority, rest) = rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len()));
        let origin: Uri =
            format!("{}//{authority}", if scheme.is_empty() { "http:" } else { scheme })
                .parse()
                .ok()?;
        let odd_port = |port: Option<u16>| port.filter(|port| ![80, 443].contains(port));
        let is_web = [Scheme::HTTP, Scheme::HTTPS].contains(origin.scheme()?);
        let is_target = origin.host()?.eq_ignore_ascii_case(target.authority().host())
            && odd_port(origin.port_u16()) == odd_port(target.authority().port_u16());
        let under_base = rest
            .strip_prefix(target.path())
            .filter(|rest| rest.is_empty() || rest.starts_with(['/', '?', '#']));
        let scheme = first(&self.scheme)?;
        let host = first(&self.host)?;
        (is_web && is_target).then(|| format!("{scheme}://{host}{}", under_base.unwrap_or(rest)))
    }

    fn cookie(&self, cookie: &str, target: &Target) -> Option<String> {
        let names_target = |attribute: &str| {
            attribute.split_once('=').is_some_and(|(name, domain)| {
                name.trim().eq_ignore_ascii_case("domain")
                    && domain
                        .trim()
                        .trim_start_matches('.')
                        .eq_ignore_ascii_case(target.authority().host())
            })
        };
        let mut parts: Vec<_> = cookie.split(';').collect();
        let ours = format!(" Domain={}", bare(first(&self.host)?));
        *parts.iter_mut().skip(1).find(|attribute| names_target(attribute))? = &ours;
        Some(parts.join(";"))
    }
}

/// Each proxy in a chain may add an item; the first is the caller's.
fn first(list: &HeaderValue) -> Option<&str> {
    list.to_str().ok()?.split(',').next().map(str::trim)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_names_the_target_is_rewritten() {
        let public = Public {
            scheme: "https, http".parse().unwrap(),
            host: "shop.test:8443".parse().unwrap(),
        };
        let target = "https://app.example/base".parse().unwrap();
        for (name, given, expected) in [
            (
                LOCATION,
                "http://APP.example:80/base/a%2f?b=//c#d",
                "https://shop.test:8443/a%2f?b=//c#d",
            ),
            (LOCATION, "//app.example?x", "https://shop.test:8443?x"),
            (LOCATION, "https://app.example/basement", "https://shop.test:8443/basement"),
            (LOCATION, "https://app.example.org/", "https://app.example.org/"),
            (LOCATION, "https://app.example:9000/", "https://app.example:9000/"),
            (LOCATION, "/next?to=https://app.example/", "/next?to=https://app.example/"),
            (SET_COOKIE, "a=1; domain=.App.example; Secure", "a=1; Domain=shop.test; Secure"),
            (
                SET_COOKIE,
                "domain=app.example; Domain=other.test",
                "domain=app.example; Domain=other.test",
            ),
        ] {
            let mut headers = HeaderMap::from_iter([(name.clone(), given.parse().unwrap())]);
            public.rewrite(&mut headers, &target);
            assert_eq!(headers[name], expected);
        }
    }
}
