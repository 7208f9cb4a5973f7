//! Sending a request through the gate to its target, and the response back.

use std::sync::Arc;

use bytes::Bytes;
use http::{
    HeaderMap, HeaderValue, Method, Request, Response, StatusCode, Uri,
    header::{HOST, TRAILER},
    request::Parts,
};
use http_body::Body as _;
use http_body_util::Either;
use hyper::body::Incoming;
use reaper_core::{CallerAddress, Route, Target, header::is_platform_refusal};
use reaper_tower::{Gate, ReadAhead, ReaperBody, Visit};
use tower_http::timeout::{TimeoutBody, TimeoutError};

use super::{
    Body, Peer, answer, forwarded,
    framing::Framing,
    headers,
    hosts::Upstream,
    pool::{Reuse, SendError},
    streams,
};

type RequestBody = axum::body::Body;

/// A request's way: from whom, and along which route.
pub(super) struct Forwarding {
    pub peer: Arc<Peer>,
    pub upstream: Arc<Upstream>,
    /// The request's own `Host`.
    pub host: HeaderValue,
}

enum Failure {
    NoTarget,
    BadPath,
    Send(SendError),
}

impl Forwarding {
    /// Takes a request through the gate to its app.
    pub async fn serve(self, mut request: Request<Incoming>) -> Response<Body> {
        let live = self.upstream.route.clone();
        if live.route().reaper.as_ref().is_some_and(|slot| slot.config.need_address())
            && let Some(address) = self.peer.hop.caller(request.headers())
        {
            request.extensions_mut().insert(CallerAddress(address));
        }
        let served = Gate::serve(&live, request, |request, visit| self.deliver(request, visit));
        served.await.unwrap_or_else(|answer| reapers_answer(*answer))
    }

    fn route(&self) -> &Route {
        self.upstream.route.route()
    }

    async fn deliver(
        self,
        request: Request<ReadAhead<Incoming>>,
        mut visit: Visit,
    ) -> Response<Body> {
        let (head, body) = request.into_parts();
        if !(matches!(head.method, Method::GET | Method::HEAD) && body.is_end_stream()) {
            return Box::pin(self.deliver_once(head, body, visit)).await;
        }
        // The original goes out, since it has room for more headers and a copy has none.
        let spare = head.clone();
        match self.forward(head, RequestBody::empty(), &mut visit, Reuse::Any).await {
            Ok(response) if !is_platform_refusal(response.status(), response.headers()) => response,
            first => Box::pin(self.repeat(spare, first, visit)).await,
        }
    }

    async fn deliver_once(
        &self,
        head: Parts,
        body: ReadAhead<Incoming>,
        mut visit: Visit,
    ) -> Response<Body> {
        let body = if body.is_end_stream() {
            RequestBody::empty()
        } else if Framing::is_grpc(&head) {
            // A stream of calls may rightly be quiet.
            RequestBody::new(body)
        } else {
            RequestBody::new(TimeoutBody::new(self.peer.proxy.stall_timeout, body))
        };
        let sent = self.forward(head.clone(), body, &mut visit, Reuse::Careful).await;
        sent.unwrap_or_else(|failure| self.failure_answer(&head, failure, &visit))
    }

    /// For a `GET` or `HEAD` whose first try met a closing connection, or a stopped app.
    async fn repeat(
        &self,
        head: Parts,
        mut outcome: Result<Response<Body>, Failure>,
        mut visit: Visit,
    ) -> Response<Body> {
        if matches!(&outcome, Err(Failure::Send(error)) if error.was_on_reused_connection) {
            outcome =
                self.forward(head.clone(), RequestBody::empty(), &mut visit, Reuse::Never).await;
        }
        let is_refusal =
            |response: &Response<_>| is_platform_refusal(response.status(), response.headers());
        // Someone else may have stopped the app a moment ago.
        if outcome.as_ref().is_ok_and(is_refusal)
            && let Some(verdict) = Gate::after_refusal(&self.upstream.route, &head).await
        {
            drop(outcome);
            visit = match verdict.await {
                Ok(visit) => visit,
                Err(answer) => return reapers_answer(*answer),
            };
            outcome =
                self.forward(head.clone(), RequestBody::empty(), &mut visit, Reuse::Never).await;
        }
        outcome.unwrap_or_else(|failure| self.failure_answer(&head, failure, &visit))
    }

    /// A response takes the visit with it.
    async fn forward(
        &self,
        mut head: Parts,
        body: RequestBody,
        visit: &mut Visit,
        reuse: Reuse,
    ) -> Result<Response<Body>, Failure> {
        let Peer { proxy, hop, runtime, .. } = &*self.peer;
        let route = self.route();
        let endpoint = self.upstream.next_endpoint().ok_or(Failure::NoTarget)?;
        locate(&mut head.uri, &endpoint.target).map_err(|_| Failure::BadPath)?;
        let framing = Framing::replace(&mut head, !body.is_end_stream(), endpoint);
        let public = hop.set_forwarded(&mut head.headers, &self.host, route);
        let is_origin_checked = framing.upgrade.is_some() || !head.method.is_safe();
        let is_from_own_origin = is_origin_checked
            && head
                .headers
                .get(http::header::ORIGIN)
                .is_some_and(|origin| public.is_origin(origin));
        if route.rewrite_origin && !route.preserve_host {
            forwarded::rewrite_origin(&mut head.headers, &public, endpoint);
        }
        let host = if route.preserve_host { &self.host } else { &endpoint.host };
        head.headers.insert(HOST, host.clone());
        head.headers.append(&headers::LOOP, proxy.mark.clone());

        let request = Request::from_parts(head, body);
        let sent = proxy.pools[*runtime].send(endpoint, request, framing.protocol, reuse);
        let mut response = sent.await.map_err(Failure::Send)?;

        let visit = std::mem::replace(visit, Visit::UNCOUNTED);
        visit.saw(response.status(), response.headers());
        if is_from_own_origin && response.status() == StatusCode::FORBIDDEN {
            proxy.reaper.note_refused_origin(&route.id);
        }
        if let Some(client) =
            framing.upgrade.filter(|_| response.status() == StatusCode::SWITCHING_PROTOCOLS)
        {
            let app = hyper::upgrade::on(&mut response);
            proxy.tunnels.spawn(streams::tunnel(client, app, visit, self.peer.seat.clone()));
            return Ok(response.map(|_| Either::Left(Bytes::new().into())));
        }
        *response.version_mut() = Default::default();
        headers::drop_hop_by_hop(response.headers_mut());
        public.rewrite(response.headers_mut(), &endpoint.target);
        if framing.asks_for_trailers
            && !framing.is_from_http2
            && !response.body().is_end_stream()
            && response.headers().contains_key(TRAILER)
        {
            headers::set_chunked(response.headers_mut());
        }
        Ok(response.map(|body| match ReaperBody::new(body, visit) {
            body if framing.is_from_http2 && !body.is_end_stream() => {
                Either::Right(axum::body::Body::new(streams::watched(body, proxy.stall_timeout)))
            }
            body => Either::Left(body),
        }))
    }

    fn failure_answer(&self, head: &Parts, failure: Failure, visit: &Visit) -> Response<Body> {
        let (status, json) = match failure {
            Failure::NoTarget => {
                (StatusCode::BAD_GATEWAY, r#"{"error":"the route has no target"}"#)
            }
            Failure::BadPath => {
                (StatusCode::BAD_REQUEST, r#"{"error":"the path cannot be forwarded"}"#)
            }
            Failure::Send(error) if error.cause.chain().any(|cause| cause.is::<TimeoutError>()) => {
                (
                    StatusCode::REQUEST_TIMEOUT,
                    r#"{"error":"the request's body has stopped arriving"}"#,
                )
            }
            Failure::Send(error) => {
                visit.saw(StatusCode::BAD_GATEWAY, &HeaderMap::new());
                tracing::warn!(route = %self.route().id, "cannot forward: {:#}", error.cause);
                (StatusCode::BAD_GATEWAY, r#"{"error":"the application does not answer"}"#)
            }
        };
        answer(head, status, json)
    }
}

fn reapers_answer(answer: Response<Bytes>) -> Response<Body> {
    answer.map(|bytes| Either::Left(bytes.into()))
}

/// Leaves the path and query as the target takes them. Most are that already.
fn locate(uri: &mut Uri, target: &Target) -> Result<(), http::Error> {
    if uri.authority().is_some() || !target.path().is_empty() {
        *uri = target.locate(uri)?.into_parts().path_and_query.map(Uri::from).unwrap_or_default();
    }
    Ok(())
}
