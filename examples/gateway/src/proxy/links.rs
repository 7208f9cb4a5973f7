//! Pointing a response's redirects, links and cookies at the address that the caller used.

use http::{
    HeaderMap, HeaderValue,
    header::{CONTENT_LOCATION, LINK, LOCATION, REFRESH, SET_COOKIE},
};
use reaper_core::Target;

use super::hosts::bare;

/// The address that the caller used.
pub struct Public {
    pub is_secure: bool,
    /// Each proxy in a chain may add an item; the first is the caller's.
    pub hosts: HeaderValue,
}

/// What comes before a URL's path.
#[derive(Clone, Copy)]
pub struct Origin<'a> {
    /// Empty in `//host/path`.
    scheme: &'a str,
    authority: &'a str,
}

/// Also gives the rest of the URL. `None` for a relative one, or one that is not on the web.
pub fn split_origin(url: &str) -> Option<(Origin<'_>, &str)> {
    let (scheme, rest) = url.split_once("//")?;
    let is_web = ["", "http:", "https:"].iter().any(|web| web.eq_ignore_ascii_case(scheme));
    let (authority, rest) = rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len()));
    is_web.then_some((Origin { scheme: scheme.trim_end_matches(':'), authority }, rest))
}

impl Origin<'_> {
    /// On either scheme: an app behind a balancer may not know which one is in use.
    fn is_on(self, authority: &str) -> bool {
        fn without_usual_port(authority: &str) -> &str {
            authority.trim_end_matches(":80").trim_end_matches(":443")
        }
        without_usual_port(self.authority).eq_ignore_ascii_case(without_usual_port(authority))
    }
}

impl Public {
    fn scheme(&self) -> &'static str {
        if self.is_secure { "https" } else { "http" }
    }

    fn authority(&self) -> &str {
        let hosts = self.hosts.to_str().unwrap_or_default();
        hosts.split(',').next().unwrap_or_default().trim()
    }

    /// Whether scheme, host and port are all the same.
    pub fn is(&self, origin: Origin<'_>) -> bool {
        let usual_port = if self.is_secure { ":443" } else { ":80" };
        let [own, other] =
            [self.authority(), origin.authority].map(|text| text.trim_end_matches(usual_port));
        origin.scheme.eq_ignore_ascii_case(self.scheme()) && own.eq_ignore_ascii_case(other)
    }

    /// The same, for an `Origin` header.
    pub fn is_origin(&self, header: &HeaderValue) -> bool {
        let origin = header.to_str().ok().and_then(split_origin);
        origin.is_some_and(|(origin, rest)| rest.is_empty() && self.is(origin))
    }

    /// Replaces the target's host, and takes its base path away.
    pub fn rewrite(&self, headers: &mut HeaderMap, target: &Target) {
        for (name, value) in headers.iter_mut() {
            let rewrite = match *name {
                LOCATION | CONTENT_LOCATION => Self::url,
                REFRESH => Self::refresh,
                LINK => Self::links,
                SET_COOKIE => Self::cookie,
                _ => continue,
            };
            let text = str::from_utf8(value.as_bytes()).ok();
            let rewritten = text.and_then(|text| rewrite(self, text, target));
            if let Some(rewritten) = rewritten.and_then(|text| text.try_into().ok()) {
                *value = rewritten;
            }
        }
    }

    fn url(&self, url: &str, target: &Target) -> Option<String> {
        let Some((origin, rest)) = split_origin(url) else {
            let path = under_base(url, target)?;
            return Some(match path.as_bytes() {
                // A browser would take what follows for a host.
                [b'/', b'/' | b'\\', ..] => format!("/.{path}"),
                [b'/', ..] => path.to_owned(),
                _ => format!("/{path}"),
            });
        };
        let path = under_base(rest, target);
        if origin.is_on(target.authority().as_str()) {
            Some(format!("{}://{}{}", self.scheme(), self.authority(), path.unwrap_or(rest)))
        } else if origin.is_on(self.authority()) {
            Some(format!("{}{}", url.strip_suffix(rest)?, path?))
        } else {
            None
        }
    }

    /// `5; url=/next`
    fn refresh(&self, refresh: &str, target: &Target) -> Option<String> {
        let (before, url) = refresh.split_once('=')?;
        let url = self.url(url.trim().trim_matches(['"', '\'']), target)?;
        Some(format!("{before}={url}"))
    }

    /// `</page/2>; rel="next", </page/9>; rel="last"`
    fn links(&self, links: &str, target: &Target) -> Option<String> {
        let rewrite = |part: &str| {
            let (url, rest) = part.split_once('>')?;
            Some(format!("{}>{rest}", self.url(url, target)?))
        };
        let parts = links.split('<').map(|part| rewrite(part).unwrap_or_else(|| part.to_owned()));
        Some(parts.collect::<Vec<_>>().join("<"))
    }

    fn cookie(&self, cookie: &str, target: &Target) -> Option<String> {
        let rewrite = |attribute: &str| {
            let (name, value) = attribute.split_once('=')?;
            let (name, value) = (name.trim(), value.trim());
            if name.eq_ignore_ascii_case("path") {
                let path = under_base(value, target)?;
                return Some(format!(" Path={}", if path.is_empty() { "/" } else { path }));
            }
            let names_target = name.eq_ignore_ascii_case("domain")
                && value.trim_start_matches('.').eq_ignore_ascii_case(target.authority().host());
            bare(self.authority()).filter(|_| names_target).map(|host| format!(" Domain={host}"))
        };
        let (pair, attributes) = cookie.split_once(';')?;
        let attributes = attributes.split(';');
        let attributes = attributes.map(|each| rewrite(each).unwrap_or_else(|| each.to_owned()));
        Some(format!("{pair};{}", attributes.collect::<Vec<_>>().join(";")))
    }
}

/// What follows the target's base path, if it has one and `path` begins with it.
fn under_base<'a>(path: &'a str, target: &Target) -> Option<&'a str> {
    let rest = path.strip_prefix(target.path()).filter(|_| !target.path().is_empty())?;
    (rest.is_empty() || rest.starts_with(['/', '?', '#'])).then_some(rest)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn public() -> Public {
        Public { is_secure: true, hosts: "shop.test:8443, other.test".parse().unwrap() }
    }

    #[test]
    fn only_what_names_the_target_or_its_base_path_is_rewritten() {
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
            (LOCATION, "/base/next", "/next"),
            (LOCATION, "/base?x=1", "/?x=1"),
            (LOCATION, "/basement", "/basement"),
            (LOCATION, "/base//other.test", "/.//other.test"),
            (LOCATION, "https://shop.test:8443/base/next", "https://shop.test:8443/next"),
            (LOCATION, "https://other.test/base/next", "https://other.test/base/next"),
            (CONTENT_LOCATION, "/base/1", "/1"),
            (REFRESH, "5; url=/base/next?a=1", "5; url=/next?a=1"),
            (LINK, "</base/2>; rel=next, <//cdn.test/base>", "</2>; rel=next, <//cdn.test/base>"),
            (SET_COOKIE, "a=1; domain=.App.example; Secure", "a=1; Domain=shop.test; Secure"),
            (SET_COOKIE, "a=1; path=/base; Secure", "a=1; Path=/; Secure"),
            (SET_COOKIE, "path=/base; Path=/base/admin", "path=/base; Path=/admin"),
            (
                SET_COOKIE,
                "domain=app.example; Domain=other.test",
                "domain=app.example; Domain=other.test",
            ),
        ] {
            let mut headers = HeaderMap::from_iter([(name.clone(), given.parse().unwrap())]);
            public().rewrite(&mut headers, &target);
            assert_eq!(headers[name], expected);
        }
    }

    #[test]
    fn an_origin_is_the_public_one_only_if_all_of_it_is() {
        let is_own = |origin: &str| public().is_origin(&origin.parse().unwrap());
        assert!(is_own("https://Shop.test:8443"));
        for other in [
            "http://shop.test:8443",
            "https://shop.test",
            "https://shop.test:8443/",
            "https://shop.test:8443.other.test",
            "https://other.test",
            "//shop.test:8443",
            "null",
        ] {
            assert!(!is_own(other), "{other}");
        }
    }
}
