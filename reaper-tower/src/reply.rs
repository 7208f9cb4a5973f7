//! The answers given in an app's place, as HTTP.

use std::time::Duration;

use bytes::Bytes;
use http::{
    HeaderValue, Response, StatusCode,
    header::{CACHE_CONTROL, CONTENT_LENGTH, CONTENT_TYPE, RETRY_AFTER},
};
use reaper_core::{AppId, Reply, ReplyKind, header, waiting_page};
use serde_json::json;

const RETRY_SECONDS: HeaderValue = HeaderValue::from_static("30");

/// A response extension, for the host's logs, on each request that was held or answered.
///
/// A request that went straight through has none: adding one would cost it an allocation.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Outcome {
    /// The app.
    pub app: AppId,
    /// The answer given in its place; `None` if the request was forwarded in the end.
    pub answer: Option<ReplyKind>,
    /// How long the request waited.
    pub held: Duration,
}

/// Not every server leaves out the body of an answer to `HEAD` by itself.
pub(crate) fn respond(reply: &Reply, is_head: bool) -> Response<Bytes> {
    let status = reply.status.as_str();
    let settings = reply.route.reaper.as_ref().map(|slot| &slot.config);
    let ready_delay = settings
        .filter(|settings| settings.ready_path.is_none())
        .map(|settings| settings.ready_delay);
    let state = || json!({ "status": status, "ready_delay_ms": ready_delay.unwrap_or_default().as_secs() * 1000 });
    let error = |error| json!({ "error": error, "status": status }).to_string();
    let unavailable = StatusCode::SERVICE_UNAVAILABLE;
    let (code, body) = match reply.kind {
        ReplyKind::Status | ReplyKind::Ready => (StatusCode::OK, state().to_string()),
        ReplyKind::NotReady => (unavailable, state().to_string()),
        ReplyKind::Monitoring => {
            (StatusCode::OK, json!({ "monitoring": true, "status": status }).to_string())
        }
        ReplyKind::Page => (unavailable, waiting_page::render(reply)),
        ReplyKind::Asleep => (unavailable, error("the application sleeps until someone uses it")),
        ReplyKind::Failed => (unavailable, error("the application could not be started")),
        ReplyKind::TimedOut => {
            (StatusCode::GATEWAY_TIMEOUT, error("the application did not wake up in time"))
        }
        _ => (unavailable, error("the application is waking up, retry later")),
    };
    let length = body.len();
    let mut response = Response::new(if is_head { Bytes::new() } else { body.into() });
    *response.status_mut() = code;
    let headers = response.headers_mut();
    headers.insert(header::STATUS, HeaderValue::from_static(status));
    headers.insert(CONTENT_LENGTH, length.into());
    headers.insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
    headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    if code == unavailable {
        headers.insert(RETRY_AFTER, RETRY_SECONDS);
        headers.insert("x-robots-tag", HeaderValue::from_static("noindex"));
    }
    if reply.kind == ReplyKind::Page {
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("text/html; charset=utf-8"));
    } else if let Some(origin) = &reply.script_origin {
        origin.allow(headers);
    }
    response.extensions_mut().insert(Outcome {
        app: reply.app.clone(),
        answer: Some(reply.kind),
        held: reply.held,
    });
    response
}
