//! What a request's headers give away.

use http::{
    HeaderMap, HeaderName, HeaderValue,
    header::{ACCEPT, AsHeaderName, HOST, ORIGIN, REFERER, SEC_WEBSOCKET_KEY, UPGRADE, USER_AGENT},
};

use super::senders::Sender;
use crate::model::RequestHead;

/// A header whose name ends in one of these says who the caller is. A webhook's signature is not
/// needed, since a webhook is a write; and crawlers sign their requests too.
const CREDENTIALS: [&str; 6] = ["authorization", "cookie", "token", "-key", "apikey", "secret"];

/// Files that a page loads to be shown.
const ASSET_EXTENSIONS: [&str; 14] = [
    "css", "js", "mjs", "png", "jpg", "jpeg", "gif", "svg", "webp", "avif", "ico", "woff", "woff2",
    "ttf",
];

static FETCH_SITE: HeaderName = HeaderName::from_static("sec-fetch-site");
static FETCH_MODE: HeaderName = HeaderName::from_static("sec-fetch-mode");
static FETCH_DESTINATION: HeaderName = HeaderName::from_static("sec-fetch-dest");
static FORWARDED_HOST: HeaderName = HeaderName::from_static("x-forwarded-host");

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
    /// That site is another, so the app never sees its page load.
    pub is_from_other_site: bool,
}

impl Signals {
    pub fn of(head: RequestHead<'_>) -> Self {
        let headers = head.headers;
        let upgrades = headers.contains_key(UPGRADE);
        let is_credential = |name: &HeaderName| {
            name != SEC_WEBSOCKET_KEY
                && CREDENTIALS.iter().any(|word| name.as_str().ends_with(word))
        };
        let origin = text(head, ORIGIN);
        let is_navigation = is_navigation(head) && origin.is_none();
        Self {
            sender: Sender::of(user_agent(headers)),
            has_credentials: headers.keys().any(is_credential),
            is_navigation,
            is_socket: upgrades || (!is_navigation && accepts(headers, "text/event-stream")),
            is_from_own_page: is_from_own_page(head),
            is_from_script: origin.is_some(),
            is_from_other_site: origin.is_some_and(|origin| !is_own(head, origin)),
        }
    }
}

pub(super) fn user_agent(headers: &HeaderMap) -> &[u8] {
    headers.get(USER_AGENT).map_or(&[], HeaderValue::as_bytes)
}

pub(super) fn is_navigation(head: RequestHead<'_>) -> bool {
    if !head.is_read() || head.headers.contains_key(UPGRADE) {
        return false;
    }
    if let Some(mode) = text(head, &FETCH_MODE) {
        return mode == "navigate";
    }
    let agent = user_agent(head.headers);
    (agent.is_empty() || agent.starts_with(b"Mozilla/")) && accepts(head.headers, "text/html")
}

/// Whether a browser asks for a style sheet, script, image or font that `page` names.
pub(super) fn is_asset_of(page: &str, head: RequestHead<'_>) -> bool {
    let file = head.uri.path().rsplit('/').next().unwrap_or_default();
    file.rsplit_once('.').is_some_and(|(_, extension)| ASSET_EXTENSIONS.contains(&extension))
        && text(head, &FETCH_DESTINATION) != Some("empty")
        && is_from_own_page(head)
        && page.contains(file)
}

fn is_from_own_page(head: RequestHead<'_>) -> bool {
    // Browsers send this only to secure sites. Elsewhere the `Referer` has to do.
    match text(head, &FETCH_SITE) {
        Some(site) => matches!(site, "same-origin" | "same-site"),
        None => text(head, REFERER).is_some_and(|referer| is_own(head, referer)),
    }
}

/// Whether `url` is on the host that the request was sent to.
fn is_own(head: RequestHead<'_>, url: &str) -> bool {
    let host = url.split_once("://").and_then(|(_, rest)| rest.split(['/', '?']).next());
    let own_hosts = [
        text(head, HOST),
        text(head, &FORWARDED_HOST),
        head.uri.authority().map(|authority| authority.as_str()),
    ];
    host.is_some_and(|host| {
        own_hosts.into_iter().flatten().any(|own| own.eq_ignore_ascii_case(host))
    })
}

fn text<'a>(head: RequestHead<'a>, name: impl AsHeaderName) -> Option<&'a str> {
    head.headers.get(name)?.to_str().ok()
}

fn accepts(headers: &HeaderMap, media_type: &str) -> bool {
    let values = headers.get_all(ACCEPT).iter().filter_map(|value| value.to_str().ok());
    values.flat_map(|value| value.split(',')).any(|range| {
        let (media, parameters) = range.split_once(';').unwrap_or((range, ""));
        let refuses = |part: &str| {
            part.trim().strip_prefix(['q', 'Q']).and_then(|q| q.strip_prefix('=')?.parse().ok())
                == Some(0.0)
        };
        media.trim_ascii().eq_ignore_ascii_case(media_type) && !parameters.split(';').any(refuses)
    })
}
