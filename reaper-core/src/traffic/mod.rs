//! What a request is to the reaper, judged by its head alone.

mod paths;

use http::{
    HeaderMap, Method,
    header::{ACCEPT, UPGRADE},
};

pub(crate) use self::paths::is_bot_path;
use crate::model::{ApiBehavior, Settings, header};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum RequestKind {
    /// It asks the reaper for the app's state.
    Status,
    /// The waiting page asks whether the app is ready.
    Poll,
    Monitoring,
    Traffic(WhileAsleep),
}

/// What a request that is traffic gets while its app sleeps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum WhileAsleep {
    Page,
    Unavailable,
    Hold,
}

/// The kind of a request that says in a header that it is not traffic.
#[inline]
pub(crate) fn marked_kind(headers: &HeaderMap) -> Option<RequestKind> {
    // Comparing a request's few names, mostly by their length, is cheaper than hashing two.
    let is_marked =
        headers.keys().any(|name| matches!(name.as_str(), header::REAPER | header::MONITORING));
    is_marked.then(|| read_marks(headers))?
}

#[cold]
fn read_marks(headers: &HeaderMap) -> Option<RequestKind> {
    let asks = |word: &[u8]| {
        headers.get_all(header::REAPER).iter().any(|v| v.as_bytes().eq_ignore_ascii_case(word))
    };
    if asks(b"status") {
        Some(RequestKind::Status)
    } else if asks(b"poll") {
        Some(RequestKind::Poll)
    } else {
        headers.contains_key(header::MONITORING).then_some(RequestKind::Monitoring)
    }
}

#[cold]
pub(crate) fn traffic_kind(
    settings: &Settings,
    method: &Method,
    headers: &HeaderMap,
) -> RequestKind {
    let navigates = matches!(*method, Method::GET | Method::HEAD) && !headers.contains_key(UPGRADE);
    RequestKind::Traffic(match settings.api_behavior {
        _ if settings.allow_waiting_page && navigates && accepts_html(headers) => WhileAsleep::Page,
        ApiBehavior::Unavailable => WhileAsleep::Unavailable,
        ApiBehavior::Hold => WhileAsleep::Hold,
    })
}

fn accepts_html(headers: &HeaderMap) -> bool {
    let values = headers.get_all(ACCEPT).iter().filter_map(|value| value.to_str().ok());
    values.flat_map(|value| value.split(',')).any(|range| {
        let mut parts = range.split(';').map(str::trim);
        let refuses = |part: &str| {
            part.strip_prefix(['q', 'Q']).and_then(|q| q.strip_prefix('=')?.parse().ok())
                == Some(0.0)
        };
        parts.next().is_some_and(|media| media.eq_ignore_ascii_case("text/html"))
            && !parts.any(refuses)
    })
}
