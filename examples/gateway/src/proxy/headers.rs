//! The headers that concern one connection only.

use http::{
    HeaderMap, HeaderName, HeaderValue,
    header::{self, CONNECTION, COOKIE},
};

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
pub fn remove_where(headers: &mut HeaderMap, is_doomed: impl Fn(&str) -> bool) {
    while let Some(name) = headers.keys().find(|name| is_doomed(name.as_str())).cloned() {
        headers.remove(name);
    }
}

pub fn drop_hop_by_hop(headers: &mut HeaderMap) {
    if !headers.keys().any(|name| is_hop_by_hop(name.as_str())) {
        return;
    }
    let is_plain = |token: &&str| {
        token.eq_ignore_ascii_case("keep-alive") || token.eq_ignore_ascii_case("close")
    };
    let named: Vec<HeaderName> = tokens(headers, &CONNECTION)
        .filter(|token| !is_plain(token))
        .filter_map(|token| token.parse().ok())
        .collect();
    // Without its length, a body could be taken for the next request.
    for name in named.into_iter().filter(|name| name != header::CONTENT_LENGTH) {
        headers.remove(name);
    }
    remove_where(headers, is_hop_by_hop);
}

fn is_hop_by_hop(name: &str) -> bool {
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
}

/// In HTTP/1.1, only a chunked body can have trailers, or an unknown length.
pub fn set_chunked(headers: &mut HeaderMap) {
    headers.remove(header::CONTENT_LENGTH);
    headers.insert(header::TRANSFER_ENCODING, HeaderValue::from_static("chunked"));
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
