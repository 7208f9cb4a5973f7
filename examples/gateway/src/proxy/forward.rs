//! Sending a request through the gate to its target, and the response back.

use bytes::Bytes;
use http::{
    HeaderValue, Method, Request, Response, StatusCode, Version,
    header::{CONNECTION, CONTENT_LENGTH, HOST, TE, TRAILER, UPGRADE},
    request::Parts,
};
use http_body::Body as _;
use http_body_util::{Either, Empty};
use hyper::{body::Incoming, upgrade::OnUpgrade};
use reaper_core::CallerAddress;
use reaper_core::header::is_platform_refusal;
use reaper_tower::{Gate, ReaperBody, Verdict, Visit};

use super::{
    Body, Peer, RequestBody, answer,
    headers::{self, tokens},
    hosts::Upstream,
    streams,
};

impl Peer {
    /// Takes a request through the gate to its app.
    pub(super) async fn serve(
        &self,
        mut head: Parts,
        body: Incoming,
        upstream: &Upstream,
        host: HeaderValue,
    ) -> Response<Body> {
        let slot = upstream.route.route().reaper.as_ref();
        if slot.is_some_and(|slot| slot.config.monitoring_filters.need_address())
            && let Some(address) = headers::caller(&head.headers, &self.address, self.is_trusted)
        {
            head.extensions.insert(CallerAddress(address));
        }
        let verdict = Gate::pass_to(&upstream.route, &head).await;
        let is_repeatable =
            matches!(head.method, Method::GET | Method::HEAD) && body.is_end_stream();
        let repeat = (is_repeatable && upstream.route.app().is_some()).then(|| head.clone());
        let request = Request::from_parts(head, Either::Left(body));
        let response = self.obey(verdict, request, upstream, &host).await;
        match repeat {
            Some(head) if is_platform_refusal(response.status(), response.headers()) => {
                Box::pin(self.wake_and_repeat(head, response, upstream, &host)).await
            }
            _ => response,
        }
    }

    /// Someone else may have stopped the app a moment ago.
    async fn wake_and_repeat(
        &self,
        head: Parts,
        refusal: Response<Body>,
        upstream: &Upstream,
        host: &HeaderValue,
    ) -> Response<Body> {
        let Some(verdict) = Gate::after_refusal(&upstream.route, &head).await else {
            return refusal;
        };
        drop(refusal);
        self.obey(
            verdict.await,
            Request::from_parts(head, Either::Right(Empty::new())),
            upstream,
            host,
        )
        .await
    }

    async fn obey(
        &self,
        verdict: Verdict,
        request: Request<RequestBody>,
        upstream: &Upstream,
        host: &HeaderValue,
    ) -> Response<Body> {
        match verdict {
            Ok(visit) => self.forward(request, upstream, host, visit).await,
            Err(answer) => answer.map(|bytes| Either::Left(bytes.into())),
        }
    }

    async fn forward(
        &self,
        mut request: Request<RequestBody>,
        upstream: &Upstream,
        host: &HeaderValue,
        visit: Visit,
    ) -> Response<Body> {
        let proxy = &*self.proxy;
        let route = upstream.route.route();
        let Some((target, target_host)) = upstream.next_target() else {
            return answer(StatusCode::BAD_GATEWAY, r#"{"error":"the route has no target"}"#);
        };
        let Ok(uri) = target.locate(request.uri()) else {
            return answer(StatusCode::BAD_REQUEST, r#"{"error":"the path cannot be forwarded"}"#);
        };
        *request.uri_mut() = uri;
        let is_http2 = std::mem::take(request.version_mut()) == Version::HTTP_2;
        let asks_for_trailers =
            tokens(request.headers(), &TE).any(|coding| coding.eq_ignore_ascii_case("trailers"));
        let upgrade = reframe(&mut request, is_http2, asks_for_trailers);
        let headers = request.headers_mut();
        let public = headers::set_forwarded(headers, &self.address, self.is_trusted, host);
        headers.insert(HOST, if route.preserve_host { host } else { target_host }.clone());
        headers.append(&headers::LOOP, proxy.mark.clone());

        // HTTP/2 has no upgrades, and no `Host` apart from the target's.
        let may_multiplex = asks_for_trailers && upgrade.is_none() && !route.preserve_host;
        let clients = &proxy.clients[self.runtime];
        let client = if may_multiplex { &clients.any_version } else { &clients.http1 };
        let mut response = match client.request(request).await {
            Ok(response) => response,
            Err(error) => {
                visit.saw(StatusCode::BAD_GATEWAY, &http::HeaderMap::new());
                tracing::warn!(route = %route.id, "cannot forward: {:#}", anyhow::Error::new(error));
                return answer(
                    StatusCode::BAD_GATEWAY,
                    r#"{"error":"the application does not answer"}"#,
                );
            }
        };
        visit.saw(response.status(), response.headers());
        if let Some(upgrade) =
            upgrade.filter(|_| response.status() == StatusCode::SWITCHING_PROTOCOLS)
        {
            proxy.tunnels.spawn(streams::tunnel(upgrade, hyper::upgrade::on(&mut response), visit));
            return response.map(|_| Either::Left(Bytes::new().into()));
        }
        *response.version_mut() = Version::default();
        headers::drop_hop_by_hop(response.headers_mut());
        public.rewrite(response.headers_mut(), target);
        if asks_for_trailers
            && !is_http2
            && !response.body().is_end_stream()
            && response.headers().contains_key(TRAILER)
        {
            headers::set_chunked(response.headers_mut());
        }
        response.map(|body| match ReaperBody::new(body, visit) {
            body if is_http2 && !body.is_end_stream() => {
                Either::Right(axum::body::Body::new(streams::watched(body, proxy.stall_timeout)))
            }
            body => Either::Left(body),
        })
    }
}

/// Replaces the headers that concern the client's connection with those for the next one.
/// Gives the client's side of an upgrade, if it asks for one.
fn reframe(
    request: &mut Request<RequestBody>,
    is_http2: bool,
    asks_for_trailers: bool,
) -> Option<OnUpgrade> {
    let has_body = !request.body().is_end_stream();
    let upgrade = request.extensions_mut().remove::<OnUpgrade>();
    let headers = request.headers_mut();
    // An upgrade to h2c would carry any number of requests past the gate.
    let protocol = upgrade.as_ref().and_then(|_| headers.get(UPGRADE).cloned());
    let protocol = protocol
        .filter(|_| !tokens(headers, &UPGRADE).any(|name| name.eq_ignore_ascii_case("h2c")));

    headers::drop_hop_by_hop(headers);
    if is_http2 {
        headers::join_cookies(headers);
    }
    if is_http2 || asks_for_trailers {
        headers.insert(TE, HeaderValue::from_static("trailers"));
    }
    if has_body && (headers.contains_key(TRAILER) || !headers.contains_key(CONTENT_LENGTH)) {
        headers::set_chunked(headers);
    }
    headers.insert(UPGRADE, protocol?);
    headers.insert(CONNECTION, HeaderValue::from_static("upgrade"));
    upgrade
}
