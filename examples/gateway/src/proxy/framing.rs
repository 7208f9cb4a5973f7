//! From the way that a request came in to the way that it goes out.

use http::{
    HeaderValue, Version,
    header::{CONNECTION, CONTENT_LENGTH, CONTENT_TYPE, TE, TRAILER, UPGRADE},
    request::Parts,
};
use hyper::upgrade::OnUpgrade;

use super::{
    headers::{self, tokens},
    hosts::Endpoint,
    pool::Protocol,
};

pub struct Framing {
    pub is_from_http2: bool,
    pub asks_for_trailers: bool,
    /// The client's side of an upgrade, if it asks for one.
    pub upgrade: Option<OnUpgrade>,
    pub protocol: Protocol,
}

impl Framing {
    /// Not gRPC-Web, which is made for HTTP/1.1.
    pub fn is_grpc(head: &Parts) -> bool {
        let subtype =
            || head.headers.get(CONTENT_TYPE)?.as_bytes().strip_prefix(b"application/grpc");
        head.version == Version::HTTP_2 && subtype().is_some_and(|rest| !rest.starts_with(b"-"))
    }

    /// Replaces the headers that concern the client's connection with those for the next one.
    pub fn replace(head: &mut Parts, has_body: bool, endpoint: &Endpoint) -> Self {
        let is_grpc = Self::is_grpc(head);
        let is_from_http2 = std::mem::take(&mut head.version) == Version::HTTP_2;
        let headers = &mut head.headers;
        let asks_for_trailers =
            tokens(headers, &TE).any(|coding| coding.eq_ignore_ascii_case("trailers"));
        // An upgrade to h2c would carry any number of requests past the gate.
        let upgrade = head
            .extensions
            .remove::<OnUpgrade>()
            .filter(|_| !tokens(headers, &UPGRADE).any(|name| name.eq_ignore_ascii_case("h2c")))
            .and_then(|upgrade| Some((upgrade, headers.get(UPGRADE)?.clone())));

        headers::drop_hop_by_hop(headers);
        if is_from_http2 {
            headers::join_cookies(headers);
        }
        if is_from_http2 || asks_for_trailers {
            headers.insert(TE, HeaderValue::from_static("trailers"));
        }
        if has_body && (headers.contains_key(TRAILER) || !headers.contains_key(CONTENT_LENGTH)) {
            headers::set_chunked(headers);
        }
        let upgrade = upgrade.map(|(upgrade, wanted)| {
            headers.insert(UPGRADE, wanted);
            headers.insert(CONNECTION, HeaderValue::from_static("upgrade"));
            upgrade
        });
        // Without TLS there is no asking a target whether it speaks HTTP/2, so only gRPC assumes it.
        let prefers_http2 = is_grpc || (asks_for_trailers && endpoint.is_secure());
        let protocol =
            if prefers_http2 && upgrade.is_none() { Protocol::Http2 } else { Protocol::Http1 };
        Self { is_from_http2, asks_for_trailers, upgrade, protocol }
    }
}
