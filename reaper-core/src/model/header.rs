//! The HTTP headers that the reaper reads and writes.

/// On a request: `status` asks for the app's state, `poll` also wakes it.
pub const REAPER: &str = "clevercloud-reaper";

/// On every answer given in the app's place: the app's state.
pub const STATUS: &str = "clevercloud-reaper-status";

/// On the platform's own health checks.
pub const MONITORING: &str = "x-clevercloud-monitoring";

/// On the 404 that the platform's balancer gives for an app that is not running.
pub const PLATFORM_404: &str = "x-clevercloudupgrade";
