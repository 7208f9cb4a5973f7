//! The HTTP headers that the reaper reads and writes.

use http::{
    HeaderMap, HeaderValue, Method, StatusCode,
    header::{
        ACCESS_CONTROL_ALLOW_CREDENTIALS, ACCESS_CONTROL_ALLOW_ORIGIN,
        ACCESS_CONTROL_EXPOSE_HEADERS, ACCESS_CONTROL_REQUEST_METHOD, ORIGIN, VARY,
    },
};

/// On a request: `status` asks for the app's state, `poll` also wakes it.
/// `wait` is the waiting page's poll, which never reaches the app.
pub const REAPER: &str = "clevercloud-reaper";

/// The query of the hidden image by which the waiting page wakes the app, also without scripts.
pub const WAKE_QUERY: &str = "clevercloud-reaper=wake";

/// On every answer given in the app's place: the app's state.
pub const STATUS: &str = "clevercloud-reaper-status";

/// On the platform's own health checks.
pub const MONITORING: &str = "x-clevercloud-monitoring";

/// On the 404 or 503 that the platform's balancer gives for an app that is not running.
pub const PLATFORM_404: &str = "x-clevercloudupgrade";

/// Whether the platform gave this response because the app is not running.
#[inline]
pub fn is_platform_refusal(status: StatusCode, headers: &HeaderMap) -> bool {
    matches!(status.as_u16(), 404 | 503) && headers.contains_key(PLATFORM_404)
}

/// The origin of the script that sent a request, and may read an answer given in the app's place.
#[derive(Clone, Debug)]
pub struct ScriptOrigin(HeaderValue);

impl ScriptOrigin {
    /// A preflight has none, since only the app may approve one.
    #[inline]
    pub fn of(method: &Method, headers: &HeaderMap) -> Option<Self> {
        let is_preflight =
            method == Method::OPTIONS && headers.contains_key(ACCESS_CONTROL_REQUEST_METHOD);
        headers.get(ORIGIN).filter(|_| !is_preflight).cloned().map(Self)
    }

    /// Lets the script read the response that has these headers. It must hold nothing private.
    pub fn allow(&self, headers: &mut HeaderMap) {
        let exposed = HeaderValue::from_static("retry-after, clevercloud-reaper-status");
        // A script that sends cookies may not read an answer that is open to `*`.
        headers.insert(ACCESS_CONTROL_ALLOW_ORIGIN, self.0.clone());
        headers.insert(ACCESS_CONTROL_ALLOW_CREDENTIALS, HeaderValue::from_static("true"));
        headers.insert(ACCESS_CONTROL_EXPOSE_HEADERS, exposed);
        headers.insert(VARY, HeaderValue::from_static("origin"));
    }
}
