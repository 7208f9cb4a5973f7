//! What a request's headers give away.

use http::{
    HeaderMap, HeaderName, HeaderValue,
    header::{ACCEPT, HOST, ORIGIN, REFERER, UPGRADE, USER_AGENT},
};

use super::senders::Sender;
use crate::model::RequestHead;

/// A header with one of these in its name proves who the caller is, or signs a webhook.
const CREDENTIALS: [&str; 7] =
    ["authorization", "cookie", "token", "api-key", "apikey", "signature", "secret"];
/// Crawlers that sign their requests use the bare name, and add this one.
const SIGNED_CRAWLER: &str = "signature-agent";

#[derive(Clone, Copy, Debug)]
pub(super) struct Signals {
    pub sender: Sender,
    pub has_credentials: bool,
    /// It asks for a page to show.
    pub is_navigation: bool,
    /// A WebSocket or a stream of events.
    pub is_socket: bool,
    /// One of the site's own pages has caused it.
    pub is_from_own_page: bool,
    /// A page's script has sent it, on whatever site.
    pub is_from_script: bool,
}

impl Signals {
    pub fn of(head: RequestHead<'_>) -> Self {
        let headers = head.headers;
        let upgrades = headers.contains_key(UPGRADE);
        let is_credential =
            |name: &HeaderName| CREDENTIALS.iter().any(|word| name.as_str().contains(word));
        Self {
            sender: Sender::of(user_agent(headers)),
            has_credentials: headers.keys().any(is_credential)
                && !headers.contains_key(SIGNED_CRAWLER),
            is_navigation: is_navigation(head),
            is_socket: upgrades || accepts(headers, "text/event-stream"),
            is_from_own_page: is_from_own_page(head),
            is_from_script: headers.contains_key(ORIGIN),
        }
    }
}

pub(super) fn user_agent(headers: &HeaderMap) -> &[u8] {
    headers.get(USER_AGENT).map_or(&[], HeaderValue::as_bytes)
}

pub(super) fn is_navigation(head: RequestHead<'_>) -> bool {
    head.is_read() && !head.headers.contains_key(UPGRADE) && accepts(head.headers, "text/html")
}

fn is_from_own_page(head: RequestHead<'_>) -> bool {
    let text = |name: &str| head.headers.get(name)?.to_str().ok();
    // Browsers send this only to secure sites. Elsewhere the `Referer` has to do.
    if let Some(site) = text("sec-fetch-site") {
        return matches!(site, "same-origin" | "same-site");
    }
    let referring_host = text(REFERER.as_str())
        .and_then(|referer| referer.split_once("://")?.1.split(['/', '?']).next());
    let own_hosts = [
        text(HOST.as_str()),
        text("x-forwarded-host"),
        head.uri.authority().map(|authority| authority.as_str()),
    ];
    referring_host.is_some_and(|referring| {
        own_hosts.into_iter().flatten().any(|own| own.eq_ignore_ascii_case(referring))
    })
}

fn accepts(headers: &HeaderMap, media_type: &str) -> bool {
    let values = headers.get_all(ACCEPT).iter().filter_map(|value| value.to_str().ok());
    values.flat_map(|value| value.split(',')).any(|range| {
        let mut parts = range.split(';').map(str::trim);
        let refuses = |part: &str| {
            part.strip_prefix(['q', 'Q']).and_then(|q| q.strip_prefix('=')?.parse().ok())
                == Some(0.0)
        };
        parts.next().is_some_and(|media| media.eq_ignore_ascii_case(media_type))
            && !parts.any(refuses)
    })
}
