//! The HTTP headers that the reaper reads and writes.

use http::{HeaderMap, StatusCode};

/// On a request: `status` asks for the app's state, `poll` also wakes it.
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
